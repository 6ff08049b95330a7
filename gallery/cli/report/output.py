"""Results as text, JSON and NetCDF."""

import argparse
import json
import math
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from gallery.cli.errors import BadInput, exit_status

if TYPE_CHECKING:
    from gallery.cli.analysis import Result

SUFFIXES = {"report": (".html", ".htm"), "save": (".nc", ".nc4", ".netcdf")}
SUMMARY = ["mean", "sd", "eti89_lb", "eti89_ub"]


def check_targets(options: argparse.Namespace, inputs: list[Path]) -> None:
    """Refuse, before the work is done, a file that cannot or must not be written."""
    taken = {path.resolve() for path in inputs}
    for option, suffixes in SUFFIXES.items():
        if (path := getattr(options, option)) is None:
            continue
        # As in `check --report hw1.py hw2.py`, where the report's own name was forgotten.
        if path.resolve() in taken or (path.exists() and path.suffix.lower() not in suffixes):
            raise BadInput(f"--{option} would overwrite {path}; give a name ending {suffixes[0]}")
        folder = path.resolve().parent
        if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise BadInput(f"--{option} {path} is not a file in a folder that you can write to")
        taken.add(path.resolve())


def only_json(options: argparse.Namespace) -> AbstractContextManager[Any]:
    """Under ``--json``, send whatever else gets printed to standard error."""
    return redirect_stdout(sys.stderr if options.json else sys.stdout)


def show(result: "Result", options: argparse.Namespace) -> None:
    """Print the model, its exact answer, the sampled one and the verdict."""
    if options.json:
        return
    sections = [[f"== {result.title} ==", *(f"  {line}" for line in result.notation)]]
    if result.display is None:
        sections.append([f"Error: {result.error}"])
    else:
        sections += [result.display.exact, [result.display.text]]
        if result.sampled:
            sections[-1].append(f"Seed: {result.seed}")
    print(*("\n".join(lines) for lines in sections if any(lines)), sep="\n\n", end="\n\n")
    sys.stdout.flush()


def finish(results: list["Result"], options: argparse.Namespace, *, as_list: bool) -> int:
    """Print the JSON, write the files that were asked for, and return the exit status."""
    if options.json:
        records = [_plain(_record(result)) for result in results]
        print(json.dumps(records if as_list else records[0], indent=2, allow_nan=False), flush=True)
    with only_json(options):
        if options.save:
            _save([result for result in results if not result.error], options.save)
        if options.report:
            from gallery.cli.report.page import render

            page = render(results, options)
            replace_whole(options.report, lambda path: path.write_text(page, "utf-8", "replace"))
    return exit_status(result.verdict for result in results)


def replace_whole(target: Path, write: Callable[[Path], object]) -> None:
    """Write beside the target and then rename, so that an interrupted write harms nothing."""
    full = target.resolve()
    with TemporaryDirectory(dir=full.parent, prefix=".bayes-gallery-") as folder:
        draft = Path(folder) / full.name
        write(draft)
        if full.exists():
            draft.chmod(full.stat().st_mode)
        draft.replace(full)
    print(f"Wrote {target}")


def _save(results: list["Result"], target: Path) -> None:
    """Write one model's draws, or those of several in groups model_1, model_2 and so on."""
    import xarray as xr

    trees: dict[str, xr.DataTree] = {}
    for result in results:
        if result.model.free_RVs:
            tree = trees[f"model_{len(trees) + 1}"] = result.draws.copy()
            tree.attrs |= {"model": result.title, "seed": result.seed}
    if not trees:
        raise BadInput(f"there are no draws to write to {target}")
    whole = trees["model_1"] if len(trees) == 1 else xr.DataTree.from_dict(trees)
    try:
        replace_whole(target, lambda path: whole.to_netcdf(path, engine="h5netcdf"))
    except (ValueError, TypeError) as error:
        raise BadInput(f"the draws cannot be written as NetCDF: {error}") from None


def _record(result: "Result") -> dict[str, Any]:
    """Return the JSON record. Its values are exact where there are such, and else sampled."""
    record: dict[str, Any] = {
        "file": result.file and str(result.file),
        "model": result.name,
        "variables": {},
        "log_evidence": None,
        "verdict": result.verdict,
        "reason": result.error or (result.comparison and result.comparison.reason),
    }
    if result.display is None:
        return record
    variables = record["variables"]
    if result.exact_table is not None:
        for label, row in result.exact_table.iterrows():
            variables[label] = {**row, "source": row.get("source", "exact")}
        record["log_evidence"] = result.posterior.log_evidence
        record["exact"] = {
            "method": result.posterior.method,
            "error": result.posterior.error,
            "posterior": result.display.forms,
        }
    if result.sampled:
        columns = [*SUMMARY, "ess_bulk", "ess_tail", "r_hat"]
        for label, row in result.comparison.table[columns].iterrows():
            variables.setdefault(label, {**row[SUMMARY], "source": "mcmc"})["mcmc"] = dict(row)
        if result.comparison.diagnostics is not None:
            record["diagnostics"] = dict(vars(result.comparison.diagnostics))
    extras = {"no_exact_answer": result.refusal, "notation": result.notation, "notes": result.notes}
    return record | {"seed": result.seed} | {key: value for key, value in extras.items() if value}


def _plain(value: Any) -> Any:
    """Return the value in JSON's types, which have no infinity and no NaN."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
