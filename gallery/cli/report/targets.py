"""The files that the command writes: never over an input, and never left half written."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from gallery.cli.errors import BadInput
from gallery.cli.report import grades

# An existing file is replaced only if it has one of its option's endings.
SUFFIXES = {"report": (".html", ".htm"), "save": (".nc", ".nc4", ".netcdf"), "grades": (".csv",)}


def check_targets(options: argparse.Namespace, inputs: list[Path]) -> None:
    """Refuse, before the work is done, a file that cannot or must not be written."""
    taken = {path.resolve() for path in inputs}
    for option, suffixes in SUFFIXES.items():
        if (path := getattr(options, option, None)) is None:
            continue
        # As in `check --report hw1.py hw2.py`, where the report's own name was forgotten.
        if path.resolve() in taken or (path.is_file() and path.suffix.lower() not in suffixes):
            raise BadInput(f"--{option} would overwrite {path}; give a name ending {suffixes[0]}")
        folder = path.resolve().parent
        is_special = path.exists() and not path.is_file()
        if is_special or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise BadInput(f"--{option} {path} is not a file in a folder that you can write to")
        if option == "grades":
            if path.suffix.lower() not in suffixes:
                raise BadInput(f"--grades writes CSV, so give a name ending .csv, not {path}")
            # Any other CSV file may be the data that the students' code reads.
            if path.exists() and not grades.is_sheet(path):
                raise BadInput(
                    f"--grades would overwrite {path}, which is not a sheet that it wrote"
                )
        taken.add(path.resolve())


def replace_whole(target: Path, content: bytes | memoryview) -> None:
    """Write beside the target and then rename, so that a failed write harms nothing."""
    full = target.resolve()
    try:
        with TemporaryDirectory(dir=full.parent, prefix=".bayes-gallery-") as folder:
            draft = Path(folder) / full.name
            draft.write_bytes(content)
            if full.exists():
                draft.chmod(full.stat().st_mode)
            draft.replace(full)
    except OSError as error:
        raise BadInput(f"{target} could not be written: {error.strerror}") from None
    print(f"Wrote {target}")
