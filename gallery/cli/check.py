"""``check``: the verdict on every model in the user's files."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gallery.cli.analysis import Result, analyse
from gallery.cli.errors import BadInput
from gallery.cli.report import output
from gallery.cli.running import usercode


def check_command(options: argparse.Namespace) -> int:
    """Check each file in turn; one that is broken does not stop the rest."""
    files = {file: file == given for given in options.files for file in _files(given)}
    output.check_targets(options, list(files))
    results = []
    with output.only_json(options):
        for file, named in files.items():
            for result in _check(file, named, options):
                output.show(result, options)
                results.append(result)
        if not results:
            raise BadInput("found no PyMC model in any file")
        if len(results) > 1:
            print("Summary", *(f"  {_outcome(r):<13} {r.title}" for r in results), sep="\n")
            tally = Counter(map(_outcome, results))
            print(", ".join(f"{count} {outcome}" for outcome, count in tally.items()))
    return output.finish(results, options, as_list=True)


def _outcome(result: Result) -> str:
    return result.verdict or "solved"


def _files(path: Path) -> list[Path]:
    """Return the file, or a folder's scripts and notebooks outside hidden folders and venvs."""
    if not path.is_dir():
        return [path]
    files = []
    for folder, inner, names in path.walk():
        inner[:] = [n for n in inner if n[0] != "." and not (folder / n / "pyvenv.cfg").exists()]
        files += [folder / n for n in names if n[0] != "." and n.endswith((".py", ".ipynb"))]
    if not files:
        raise BadInput(f"{path} holds no .py or .ipynb file")
    return sorted(files)


def _check(file: Path, named: bool, options: argparse.Namespace) -> Iterator[Result]:
    """Yield a result for each of the file's models, or one that says why there is none."""
    try:
        models = usercode.run(file, options.timeout)
        if not models and named:
            raise BadInput(f"{file} makes no PyMC model; write `with pm.Model() as model:`")
    except BadInput as error:
        yield Result(None, file, error=str(error))
        return
    if not models:  # in a folder, most likely a module that the others import
        print(f"Skipped {file}: it makes no PyMC model.\n")
    for name, (model, claim) in models.items():
        yield analyse(model, options, name=name, file=file, claim=claim)
