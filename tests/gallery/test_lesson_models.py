"""Every lesson shows its model, and that code is its factory's."""

import ast

import pytest

from gallery.catalogue import lessons
from gallery.cli.factories import FOLDER

# The number of models that a lesson writes for itself. The lesson's own test checks their answers.
OWN_MODELS = {"gaussian-mean": 1, "when-mcmc-fails": 1}


def is_model(node):
    return isinstance(node, ast.With) and ast.unparse(node.items[0]).startswith("pm.Model(")


def code(node):
    """A statement without its comments, its layout, or the name that it gives a model."""
    if is_model(node):
        return "\n".join(map(ast.unparse, [node.items[0].context_expr, *node.body]))
    return ast.unparse(node)


def factory_models():
    """Each model in a factory's file, with the statements that lead up to it in its function."""
    for path in FOLDER.glob("*.py"):
        for function in ast.parse(path.read_bytes()).body:
            statements = function.body[1:] if isinstance(function, ast.FunctionDef) else []
            for place, node in enumerate(statements):
                if is_model(node):
                    yield code(node), set(map(code, statements[:place]))


FACTORY_MODELS = list(factory_models())


def models_of_no_factory(source):
    statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    written = set(map(code, statements))
    known = [model for model, leading in FACTORY_MODELS if leading <= written]
    return [code(node) for node in statements if is_model(node) and code(node) not in known]


@pytest.mark.parametrize("lesson", lessons(), ids=lambda lesson: lesson.name)
def test_a_lesson_shows_its_factorys_model(lesson):
    source = lesson.path.read_text("utf-8")
    assert any(map(is_model, ast.walk(ast.parse(source))))
    own = models_of_no_factory(source)
    assert len(own) == OWN_MODELS.get(lesson.name, 0), "\n\n".join(own)


@pytest.mark.parametrize(
    ("old", "new"), [("host[prize]", "guest[prize]"), ("others * liking", "others")]
)
def test_a_change_in_the_block_or_before_it_is_noticed(old, new):
    (lesson,) = [lesson for lesson in lessons() if lesson.name == "monty-hall"]
    assert models_of_no_factory(lesson.path.read_text("utf-8").replace(old, new))
