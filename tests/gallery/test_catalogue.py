import ast
import subprocess
import sys

import pytest

from gallery.catalogue import COURSE, ROOT, lessons


def test_the_catalogue_lists_every_script_once():
    scripts = [path for folder in COURSE for path in (ROOT / folder).glob("*.py")]
    assert sorted(lesson.path for lesson in lessons()) == sorted(scripts)
    assert len({lesson.name for lesson in lessons()}) == 30


def test_a_lesson_knows_its_title_and_lecture():
    lesson = {lesson.name: lesson for lesson in lessons()}["monty-hall"]
    assert (lesson.title, lesson.lecture) == (
        "Monty Hall",
        "Lecture 1: probability and information",
    )


def test_the_site_and_the_command_give_a_lecture_one_title():
    for folder, (title, _) in COURSE.items():
        assert (ROOT / folder / "GALLERY_HEADER.rst").read_text().splitlines()[0] == title


def test_titles_are_read_without_heavy_imports():
    code = (
        "import sys; from gallery.catalogue import lessons; [each.title for each in lessons()];"
        "print({'numpy', 'pymc', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.name)
def test_a_lesson_is_seeded_and_ends_with_things_to_try(lesson):
    source = lesson.path.read_text(encoding="utf-8")
    assert source.partition("# Things to try\n")[2].count("\n# - ") in (2, 3)
    for call in ast.walk(ast.parse(source)):
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") in ("sample", "draw"):
            assert "random_seed" in [keyword.arg for keyword in call.keywords]
