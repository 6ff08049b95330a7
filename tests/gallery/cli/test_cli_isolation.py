"""``check`` runs each file in a process of its own, forked or spawned."""

import subprocess
import sys
import time
from pathlib import Path

import arviz as az
import psutil
import pytest

from gallery.cli.running import process
from tests.gallery.cli.submissions import write

EXACT = "--method exact --json"
GOOD = """\
import pymc as pm
with pm.Model() as model:
    pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=1000.1)
"""
ENDLESS = "while True:\n    try:\n        int(input())\n    except:\n        pass\n"
STARTS_CHILD = """\
import pathlib, subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
pathlib.Path("draft").write_text(str(child.pid))
pathlib.Path("draft").rename("child.pid")
"""


def soon(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.1)
    return False


def child_is_gone():
    try:
        return psutil.Process(int(Path("child.pid").read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import os\nos._exit(0)", "line 2: os._exit(0)\nPython was ended (exit status 0)"),
        (
            "import ctypes, faulthandler\nfaulthandler.disable()\nctypes.string_at(0)",
            "line 3: ctypes.string_at(0)\nPython crashed",
        ),
        ("input()", "EOFError"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        (ENDLESS, "line 1: while True:\nIt was still running after 5 s"),
    ],
)
def test_a_file_cannot_end_or_hold_up_the_run(command, code, message):
    write("a.py", code)
    write("b.py", GOOD)
    outcome = command(f"check a.py b.py {EXACT} --timeout 5")
    broken, good = outcome.json
    assert (outcome.status, broken["verdict"]) == (2, "error")
    assert message in broken["reason"]
    assert good["variables"]["mu"]["mean"] == pytest.approx(500.05)


@pytest.mark.parametrize("ending", [GOOD, "import os\nos._exit(0)"])
def test_a_files_child_processes_are_stopped(command, ending):
    write("a.py", STARTS_CHILD + ending)
    command(f"check a.py {EXACT}")
    assert soon(child_is_gone)


def test_nothing_is_left_running_when_the_command_is_killed(command):
    write("a.py", STARTS_CHILD + "import time\ntime.sleep(600)")
    with subprocess.Popen([sys.executable, "-m", "gallery.cli", "check", "a.py"]) as running:
        started = soon(Path("child.pid").exists)
        running.kill()
    assert started and soon(child_is_gone)


def test_settings_and_patches_do_not_reach_the_next_file(command):
    write("a.py", "import pytensor\npytensor.config.floatX = 'float32'\n" + GOOD + "pm.Normal = 0")
    write("b.py", GOOD)
    single, double = (each["variables"]["mu"]["mean"] for each in command(f"check . {EXACT}").json)
    assert single == pytest.approx(500.05, rel=1e-6)
    assert double == pytest.approx(500.05, rel=1e-12)


def test_a_file_may_use_a_pool_of_processes(command):
    pool = "import multiprocessing\nwith multiprocessing.Pool(1) as pool:\n    pool.map(abs, [1])\n"
    write("a.py", pool + GOOD)
    outcome = command(f"check a.py {EXACT}")
    assert outcome.status == 0 and "errors" not in outcome.json[0]


def test_each_student_has_their_own_modules_and_files(command):
    for student, heads in (("first", 1), ("second", 2)):
        write(f"{student}/models.py", f"FLIPS = {10 * heads}")
        write(f"{student}/helper.py", f"A = {heads}")
        write(f"{student}/heads.txt", str(heads))
        write(
            f"{student}/hw.py",
            "from helper import A\nfrom models import FLIPS\n"
            "from models.beta_binomial import beta_binomial\n"
            "m = beta_binomial(int(open('heads.txt').read()), FLIPS, a=A)",
        )
    outcome = command(f"check . {EXACT} --save all.nc --seed 1")
    assert [each["exact"]["posterior"]["p"] for each in outcome.json] == [
        "Beta(2, 11)",
        "Beta(4, 20)",
    ]
    second = az.from_netcdf("all.nc")["model_2"]
    assert second.attrs["model"] == f"{Path('second/hw.py')}: m"
    assert float(second.posterior["p"].mean()) == pytest.approx(4 / 24, abs=0.005)


def test_the_way_that_windows_takes(command, monkeypatch):
    monkeypatch.setattr(process, "START_METHOD", "spawn")
    write("solution.py", GOOD + "claim = {'mu': 500.05}")
    write("a.py", STARTS_CHILD + ENDLESS)
    write("b.py", GOOD + "claim = {'mu': 500.05}")
    outcome = command("check . --against solution.py --json --timeout 5")
    assert [each["verdict"] for each in outcome.json] == ["error", "agree"]
    assert "still running after 5 s" in outcome.json[0]["reason"]
    assert soon(child_is_gone)
