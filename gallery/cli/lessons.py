"""The commands ``list``, which shows the lessons and models, and ``run``, which runs lessons."""

import argparse
import runpy
import sys
import traceback
import warnings
from pathlib import Path

from gallery.catalogue import Lesson, lessons
from gallery.cli import factories
from gallery.cli.errors import BadInput, choose

# Sharp on a screen and on a slide, in files of modest size.
DOTS_PER_INCH = 120


def list_command(options: argparse.Namespace) -> int:
    """Print the lessons by lecture, then the models."""
    sections: dict[str, dict[str, str]] = {}
    for lesson in lessons():
        sections.setdefault(lesson.lecture, {})[lesson.name] = lesson.title
    with_data = factories.factories(with_data=True)
    for name, factory in factories.factories().items():
        heading = "Models for fit and new" if name in with_data else "Models for new"
        sections.setdefault(heading, {})[name] = factory.summary.partition(": ")[0].rstrip(".")
    for heading, entries in sections.items():
        print(heading, *(f"  {name:<23} {text}" for name, text in entries.items()), "", sep="\n")
    print("Run a lesson with: bayes-gallery run NAME")
    return 0


def run_command(options: argparse.Namespace) -> int:
    """Run lessons in turn; one that fails does not stop the rest."""
    if bool(options.names) == options.all:
        raise BadInput("name lessons or give --all, one of the two; bayes-gallery list shows them")
    known = {lesson.name: lesson for lesson in lessons()}
    chosen = [known[choose(name, known, "lesson")] for name in options.names or known]
    options.out.mkdir(parents=True, exist_ok=True)
    factories.import_package()
    failed = []
    for number, lesson in enumerate(chosen, start=1):
        print(f"\n[{number}/{len(chosen)}] {lesson.name}: {lesson.title}\n", flush=True)
        try:
            _run(lesson, options.out)
        except BrokenPipeError:
            raise
        except Exception:
            traceback.print_exc()
            failed.append(lesson.name)
    if failed:
        print(f"bayes-gallery: these lessons failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


def _run(lesson: Lesson, folder: Path) -> None:
    """Run one lesson's script and save the figures that it leaves open."""
    import matplotlib.pyplot as plt

    plt.close("all")
    with plt.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*non-interactive")  # from plt.show()
        runpy.run_path(str(lesson.path), run_name="__main__")
        for count, number in enumerate(plt.get_fignums(), start=1):
            path = folder / f"{lesson.name}-{count}.png"
            plt.figure(number).savefig(path, dpi=DOTS_PER_INCH, bbox_inches="tight")
            print(f"Saved {path}", flush=True)
