"""The command, run in this process in an empty folder."""

import json
import shlex
from dataclasses import dataclass

import pytest

from gallery.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capfd.readouterr())

    return run


@pytest.fixture
def replace_call(monkeypatch):
    """Replace cf.exact or cf.sample, also for the library's own calls of it."""
    inner = {
        "exact": "closedform.engine.posterior.exact",
        "sample": "closedform.sampling.run.sample_without_warning",
    }

    def replace(name, function):
        monkeypatch.setattr(f"closedform.{name}", function)
        monkeypatch.setattr(inner[name], function)

    return replace
