"""The options that settle how a file is read."""

import argparse
import codecs
import re
from typing import NoReturn

from gallery.cli.errors import BadInput

# "tabs" and "space" take a run of them as one, as in a table that was aligned by eye.
SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "space": " ", "tabs": "\t"}
DATE_ORDERS = {"day-first": "%d %m %Y", "month-first": "%m %d %Y", "year-first": "%Y %m %d"}


def ask(doubt: str, *answers: str) -> NoReturn:
    """Stop reading, and say what is unclear and which option gives each answer."""
    raise BadInput(f"{doubt}. Give {', or '.join(answers)}")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options to the parser of ``fit``."""
    add = parser.add_argument_group("reading FILE", "Needed only if a message asks.").add_argument
    yes_or_no = argparse.BooleanOptionalAction
    add("--sheet", help="of a workbook (default: the first)")
    add("--encoding", type=_encoding, default="utf-8", help="of a text file (default: UTF-8)")
    add("--separator", choices=SEPARATORS, help="between cells; space and tabs may be repeated")
    add("--quotes", action=yes_or_no, help='whether " encloses text, or is a character like any')
    add("--header", type=_header, metavar="ROW", help="the row of column names, or none")
    add("--row-names", action=yes_or_no, help="whether rows start with a name that has no header")
    for option, text in (("--skip-rows", "to leave out"), ("--keep-rows", "that are data")):
        add(option, type=_rows, action="extend", default=[], metavar="ROWS", help=f"{text}: 2,7-9")
    add("--totals", choices=["keep", "drop"], help="what to do with rows that look like totals")
    for option, value, text in (
        ("--missing", "TEXT", "one more spelling of a missing value, such as -999"),
        ("--not-missing", "TEXT", "a name that only looks like a missing value, such as NA"),
        ("--fill-down", "COLUMN", "a column whose empty cells repeat the cell above"),
    ):
        add(option, action="append", default=[], metavar=value, help=text)
    add("--decimal", choices=["point", "comma"], help="the decimal mark, where 1,234 is unclear")
    add("--dates", choices=DATE_ORDERS, help="where 01/02/03 is unclear")
    add("--year", type=int, help="of dates that have none, such as 31.01")
    add("--similar-names", choices=["merge", "keep"], help="for names like Male and male")


def _encoding(name: str) -> codecs.CodecInfo:
    try:
        "text".encode(name)  # unlike lookup, this refuses codecs that are not for text
    except (LookupError, UnicodeError):
        raise argparse.ArgumentTypeError(f"{name} is not an encoding that Python knows") from None
    return codecs.lookup(name)


def _header(text: str) -> int:
    """Return the header's row, or 0 if there is none."""
    if text != "none" and not text.isdecimal():
        raise argparse.ArgumentTypeError("must be a row's number, or none")
    return 0 if text == "none" else int(text)


def _rows(text: str) -> list[int]:
    if not re.fullmatch(r"\d{1,7}(-\d{1,7})?(,\d{1,7}(-\d{1,7})?)*", text):
        raise argparse.ArgumentTypeError("must be rows' numbers, such as 2,7-9")
    spans = [sorted(map(int, span.split("-"))) for span in text.split(",")]
    return [row for span in spans for row in range(span[0], span[-1] + 1)]
