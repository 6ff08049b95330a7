"""What is added to the syntax tree of a user's code, and what is read from it."""

import ast
import re

# The names under which the code finds the two hooks that `instrument` makes it call.
STATEMENT_HOOK, SCOPE_HOOK = "__check_statement__", "__check_scope__"
# `claim`, `claims`, `my_claim`, `claim2` and the like.
CLAIM_NAME = re.compile(r"(\w+_)?claims?(_\w+|\d+)?", re.IGNORECASE)
SCOPES = (ast.FunctionDef, ast.ClassDef)


def instrument(tree: ast.Module, piece: str) -> ast.Module:
    """Add the hooks to the tree, in place, and return it.

    Each statement outside a function, loop or ``try`` runs inside the context manager
    ``STATEMENT_HOOK(piece, line, inside_with)``, which can let the code go on after an error. A
    function or class that sets a claim first calls ``SCOPE_HOOK()``, which keeps its variables.
    """
    for node in ast.walk(tree):
        if isinstance(node, SCOPES) and any(map(_stores_claim, ast.walk(node))):
            start = int(ast.get_docstring(node) is not None)
            node.body.insert(start, ast.copy_location(ast.Expr(_call(SCOPE_HOOK)), node))
    start = int(ast.get_docstring(tree) is not None)
    tree.body[start:] = [_guarded(each, piece, inside_with=False) for each in tree.body[start:]]
    return ast.fix_missing_locations(tree)


def _guarded(statement: ast.stmt, piece: str, inside_with: bool) -> ast.stmt:
    if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
        return statement  # Python wants it first and bare
    if isinstance(statement, ast.With):
        statement.body = [_guarded(each, piece, True) for each in statement.body]
    elif isinstance(statement, ast.If):
        statement.body = [_guarded(each, piece, inside_with) for each in statement.body]
        statement.orelse = [_guarded(each, piece, inside_with) for each in statement.orelse]
    hook = _call(STATEMENT_HOOK, piece, statement.lineno, inside_with)
    return ast.copy_location(ast.With([ast.withitem(hook)], [statement]), statement)


def _call(function: str, *constants: str | int) -> ast.Call:
    return ast.Call(ast.Name(function, ast.Load()), [ast.Constant(each) for each in constants], [])


def _stores_claim(node: ast.AST) -> bool:
    is_store = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    return is_store and bool(CLAIM_NAME.fullmatch(node.id))  # type: ignore[attr-defined]


def claim_lines(tree: ast.Module) -> list[int]:
    """Return the lines that plainly write out a claim, whether or not they ever run.

    These give `claim` or `claims` a dict with entries, or give `claim` a SciPy distribution.
    """
    lines = []
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword):
            names = {node.arg}
        elif isinstance(node, ast.Assign):
            names = {ast.unparse(target) for target in node.targets}
        elif isinstance(node, ast.AnnAssign):
            names = {ast.unparse(node.target)}
        else:
            continue
        value = node.value or node.annotation  # type: ignore[union-attr]  # a colon typed for =
        is_dict = isinstance(value, ast.Dict) and bool(value.keys)
        is_call = isinstance(value, ast.Call) and "stats." in ast.unparse(value.func)
        if ("claim" in names and (is_dict or is_call)) or ("claims" in names and is_dict):
            lines.append(node.lineno)
    return sorted(lines)


def claim_targets(tree: ast.Module) -> dict[int, str]:
    """Return the lines that set `claim` or an entry of it, each with the text of what it sets."""
    return {
        node.lineno: text
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign)
        for text in map(ast.unparse, node.targets)
        if re.fullmatch(r"claim(\[.*\])?", text)
    }


def rest_of_block(tree: ast.Module, line: int) -> list[ast.stmt]:
    """Return the statements of the ``with`` blocks around a line, from that line's own onwards."""
    return [
        statement
        for block in ast.walk(tree)
        if isinstance(block, ast.With) and block.lineno <= line <= (block.end_lineno or line)
        for statement in block.body
        if (statement.end_lineno or line) >= line
    ]


def adds_variable(statement: ast.stmt) -> bool:
    """Return whether a statement looks as if it adds to a model, as ``pm.Beta("p", ...)`` does."""
    for call in ast.walk(statement):
        if isinstance(call, ast.Call):
            function = ast.unparse(call.func).rpartition(".")[2]
            observes = any(keyword.arg == "observed" for keyword in call.keywords)
            if observes or (function[:1].isupper() and function != "DataFrame"):
                return True
    return False
