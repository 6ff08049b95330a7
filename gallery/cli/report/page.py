"""One self-contained HTML page to hand in."""

import argparse
import base64
import io
import platform
import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.pyplot as plt

import closedform as cf
from closedform import plots
from gallery.cli.analysis import Result

PACKAGES = ("bayes-gallery", "pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy")


def render(results: list[Result], options: argparse.Namespace) -> str:
    """Return the page. The template escapes every text, so names in the data stay text."""
    source = Path(__file__).with_name("report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    seed = [] if "--seed" in options.words else ["--seed", str(options.seed)]
    return template.render(
        sections=[(each, each.display and _parts(each, each.display.names)) for each in results],
        command=shlex.join(["bayes-gallery", *options.words, *seed]),
        versions={"Python": platform.python_version()} | {name: version(name) for name in PACKAGES},
    )


def _parts(result: Result, names: list[str]) -> dict[str, Any]:
    """Return what the page shows of one model's variables, beyond what the terminal does."""
    model, posterior, comparison = result.model, result.posterior, result.comparison

    def estimates() -> str:
        found = cf.estimates(model, draws=result.draws if result.sampled else None)
        return str(replace(found, labels={k: v for k, v in found.labels.items() if k in names}))

    def figure() -> Any:
        chosen = names if hasattr(model, "auxiliary") else None
        return comparison.plot(chosen) if comparison else plots.plot_posterior(posterior, chosen)

    def predictive() -> Any:
        return plots.plot_predictive_check(model, result.draws, random_seed=result.seed)

    return {
        "steps": _attempt(lambda: str(posterior.explain())) if posterior is not None else None,
        "estimates": _attempt(estimates),
        "figure": _attempt(lambda: _picture(figure())),
        "predictive": _attempt(lambda: _picture(predictive())),
    }


def _attempt(make: Callable[[], str]) -> dict[str, str]:
    """Return a part or why there is none, so that one part does not cost the whole page."""
    try:
        return {"value": make()}
    except Exception as error:
        print(f"bayes-gallery: the report lacks a part: {error}", file=sys.stderr)
        return {"lacking": str(error)}


def _picture(figure: Any) -> str:
    """Return the figure as a data URL. A PNG, unlike an SVG, cannot hold markup."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=144, bbox_inches="tight")
    plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
