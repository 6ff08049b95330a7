"""The parts of the report that the terminal does not show: steps, estimates and figures."""

import base64
import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import matplotlib.pyplot as plt

import closedform as cf
from closedform import plots
from gallery.cli.analysis import Analysis
from gallery.cli.errors import own_up

# Twice the usual density of a screen, so that figures stay sharp in print.
DOTS_PER_INCH = 144


def page_parts(analysis: Analysis, names: list[str]) -> dict[str, Any]:
    """Return the parts for the variables in `names`, each as its `value` or why it is `lacking`."""
    model, posterior, comparison = analysis.model, analysis.posterior, analysis.comparison

    def steps() -> str:
        return posterior.explain().to_html()

    def estimates() -> str:
        draws = analysis.draws if analysis.sampled else None
        found = cf.estimates(model, draws=draws, posterior=posterior or analysis.refusal)
        labels = {name: rows for name, rows in found.labels.items() if name in names}
        return replace(found, labels=labels)._repr_html_()

    def figure() -> str:
        chosen = names if hasattr(model, "auxiliary") else None
        drawn = comparison.plot(chosen) if comparison else plots.plot_posterior(posterior, chosen)
        return _data_url(drawn)

    def predictive() -> str:
        return _data_url(
            plots.plot_predictive_check(model, analysis.draws, simulated=analysis.replicates)
        )

    def fit() -> str:
        return _data_url(model.plot_fit(analysis.draws))

    no_steps = posterior is None and _why_not_exact(analysis.refusal)
    no_unknowns = not model.free_RVs and "the model has no unknowns"
    no_data = not analysis.replicates and "the model's data, if any, cannot be simulated from it"
    return {
        "steps": _attempt(steps, no_steps),
        "estimates": _attempt(estimates, no_unknowns),
        "figure": _attempt(figure, no_unknowns),
        "predictive": _attempt(predictive, no_unknowns or no_data),
        "fit": _attempt(fit, False) if hasattr(model, "plot_fit") else None,
        "interval": (f"{100 * analysis.ci_prob:g}%", *analysis.bounds),
        "sampler": _sampler(analysis),
        "numerical_error": None if posterior is None else posterior.error,
    }


def _why_not_exact(refusal: Any) -> str:
    if refusal is None:
        return "--method mcmc does not look for the exact answer"
    return f"there is no exact answer: {refusal.reason}"


def _sampler(analysis: Analysis) -> dict[str, Any] | None:
    if not analysis.sampled or analysis.comparison.diagnostics is None:
        return None
    return {
        "method": analysis.draws.attrs.get("method", "unknown"),
        "sizes": dict(analysis.draws["posterior"].sizes),
        "health": analysis.comparison.diagnostics,
    }


def _attempt(make: Callable[[], str], obstacle: str | bool) -> dict[str, str]:
    """Return a part or why there is none, so that one part does not cost the whole page."""
    if isinstance(obstacle, str):
        return {"lacking": f"{obstacle}."}
    try:
        return {"value": make()}
    except Exception as error:
        is_refusal = isinstance(error, cf.NoClosedForm | cf.NoMode)
        if is_refusal and not isinstance(error, cf.AuditFailed):
            return {"lacking": f"{getattr(error, 'reason', error)}."}
        return {"lacking": own_up(error)}


def _data_url(figure: Any) -> str:
    """Return the figure as a data URL. A PNG, unlike an SVG, cannot hold markup."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH, bbox_inches="tight")
    plt.close(figure)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
