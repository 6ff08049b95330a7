"""``check``: the verdict on every model in the user's files, or their marks against a solution."""

import argparse
from pathlib import Path

from gallery.cli.errors import BadInput
from gallery.cli.report import grades, output, targets
from gallery.cli.report.result import Result


def check_command(options: argparse.Namespace) -> int:
    """Check each file in a process of its own; one that is broken does not stop the rest."""
    files = _find_files(options.files, options.against)
    targets.check_targets(options, [*files, *filter(None, [options.against])])

    from gallery.cli import checking  # imports PyMC, once for all the files' processes

    results: list[Result] = []
    with output.only_json(options):
        solution = checking.read_solution(options) if options.against else None
        imported = set(solution.imported) if solution else set()
        without_model = []
        for file in files:
            checked = checking.check_file(file, options, solution)
            imported |= checked.imported
            results += checked.results
            if not checked.results:
                without_model.append(file)
        for file in without_model:
            # In a folder it is most likely a module for the others, but no student goes unmarked.
            is_marking = options.against or options.grades
            if file.resolve() in imported or not (file in options.files or is_marking):
                print(f"Skipped {file}: it makes no PyMC model.\n")
            else:
                reason = "The file makes no PyMC model; write `with pm.Model() as model:`."
                results.append(Result(None, file, "error", reason))
                output.show(results[-1], options)
        if not results:
            raise BadInput("found no PyMC model in any file")
        results.sort(key=lambda result: files.index(result.file))  # type: ignore[arg-type]
        if len(results) > 1:
            output.show_summary(results)
        if options.grades:
            targets.replace_whole(options.grades, grades.sheet(results))
    return output.finish(results, options, as_list=True)


def _find_files(given: list[Path], solution: Path | None) -> list[Path]:
    """Return the files to check, each once, and without the solution."""
    files: dict[Path, Path] = {}
    for path in given:
        for file in _in_folder(path) if path.is_dir() else [path]:
            files.setdefault(file.resolve(), file)
    if solution:
        files.pop(solution.resolve(), None)
        if not files:
            raise BadInput(f"there is no file to mark but the solution, {solution}")
    return list(files.values())


def _in_folder(path: Path) -> list[Path]:
    """Return a folder's scripts and notebooks, outside hidden folders and virtual environments."""
    files = []
    for folder, inner, names in path.walk():
        inner[:] = [n for n in inner if n[0] != "." and not (folder / n / "pyvenv.cfg").exists()]
        visible = [folder / name for name in names if name[0] != "."]
        files += [file for file in visible if file.suffix.lower() in (".py", ".ipynb")]
    if not files:
        raise BadInput(f"{path} holds no .py or .ipynb file")
    return sorted(files)
