"""The options with which ``check`` marks files against a solution."""

import argparse
from pathlib import Path


def add_marking_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--against`` and ``--grades`` to the parser of ``check``."""
    group = parser.add_argument_group("marking")
    group.add_argument(
        "--against",
        type=Path,
        metavar="SOLUTION",
        help="agree only with files that have this file's posterior and make its claims, rightly",
    )
    group.add_argument(
        "--grades", type=Path, metavar="OUT.csv", help="write a sheet with a row for each file"
    )
