"""A quick version of `make calibrate`."""

from benchmarks.calibrate import FAULTS, calibrate, report


def test_right_runs_agree_and_spoiled_ones_are_caught():
    rows = calibrate(runs=16, first_seed=0, processes=1)
    assert set(rows["right"]) == {"agree"}
    for fault in FAULTS:
        assert set(rows[fault].dropna()) == {"disagree"}
    assert "| **All** | 16 | 0 | 0 |" in report(rows)
