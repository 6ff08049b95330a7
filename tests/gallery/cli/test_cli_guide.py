"""The homework guide, followed from top to bottom."""

import re
from pathlib import Path

from tests.gallery.cli.submissions import write_class

GUIDE = Path(__file__).parents[3] / "docs/homework.md"


def test_the_guides_commands_print_what_it_shows(command):
    blocks = re.findall(r"^```(\S+)[^\n]*\n(.*?)^```", GUIDE.read_text("utf-8"), re.S | re.M)
    write_class("class")
    ran = 0
    for kind, body in blocks:
        if kind == "{code-block}":  # a file, named by its caption
            name, text = re.fullmatch(r":caption: (\S+)\n\n(.*)", body, re.S).groups()
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text, "utf-8")
        elif kind == "diff":  # an edit of the file that `new` wrote
            script = Path("hw1.py").read_text("utf-8")
            for old, new in re.findall(r"^-(.*)\n((?:\+.*\n)+)", body, re.M):
                assert script.count(old) == 1
                script = script.replace(old, re.sub(r"^\+", "", new.rstrip(), flags=re.M))
            Path("hw1.py").write_text(script, "utf-8")
        elif kind == "console":
            for line, shown in re.findall(
                r"^\$ bayes-gallery (.*)\n((?:(?!\$ ).*\n)*)", body, re.M
            ):
                outcome = command(line)
                expected = 2 if "error" in shown else 1 if "disagree" in shown else 0
                assert outcome.status == expected
                for piece in shown.split("..."):
                    assert " ".join(piece.split()) in " ".join((outcome.out + outcome.err).split())
                ran += 1
    assert ran == GUIDE.read_text("utf-8").count("$ bayes-gallery") > 5
