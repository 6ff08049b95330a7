"""``explore``: a lesson's figure with sliders, saved as a page that needs no network."""

import argparse
import io
import runpy
import warnings
from contextlib import redirect_stdout

from gallery.catalogue import lessons
from gallery.cli import factories
from gallery.cli.errors import BadInput, choose
from gallery.cli.report.targets import replace_whole


def explore_command(options: argparse.Namespace) -> int:
    """Run the lesson quietly, and save the figure that it calls `sliders`."""
    known = {x.name: x for x in lessons() if b"\nsliders = cf.explore(" in x.path.read_bytes()}
    lesson, path = known[choose(options.name, known, "lesson with sliders")], options.file
    if path.suffix.lower() not in (".html", ".htm"):
        raise BadInput(f"the figure is a web page, so give a name ending .html, not {path}")
    if not path.resolve().parent.is_dir():
        raise BadInput(f"there is no folder {path.parent}")
    factories.import_package()
    with redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*non-interactive")  # from plt.show()
        sliders = runpy.run_path(str(lesson.path), run_name="__main__")["sliders"]
    replace_whole(path, sliders.to_html().encode())
    return 0
