import runpy
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pytest

from gallery.catalogue import lessons


@pytest.fixture
def lesson(capsys, monkeypatch):
    """Run a lesson by name, check its figures, and return its variables and what it `printed`."""
    plt.switch_backend("agg")
    plt.close("all")
    monkeypatch.setattr(plt, "show", lambda: None)

    def run(name):
        (path,) = [each.path for each in lessons() if each.name == name]
        variables = runpy.run_path(str(path), run_name="__main__")
        assert plt.get_fignums(), "a lesson draws a figure"
        for figure in map(plt.figure, plt.get_fignums()):
            # Drawing is what finds a label that cannot be typeset.
            figure.canvas.draw()
            for axis in figure.axes:
                if axis.axison and axis.get_visible():
                    assert axis.get_xlabel() or axis.get_title(), "every panel says what it shows"
        return SimpleNamespace(**variables, printed=capsys.readouterr().out)

    yield run
    plt.close("all")
