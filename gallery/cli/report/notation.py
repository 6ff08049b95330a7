"""A model as the blackboard would have it, with the numbers that its priors ended up with.

PyMC's own ``str_repr`` shows ``Gamma(1, <constant>)`` and ``f(variance)``, which hides the prior.
"""

import re
from itertools import groupby, repeat
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.distribution import PartialObservedRV
from pytensor.compile.mode import Mode
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise

# Each operator's sign, and how tightly it binds. An operand that must bind more tightly than its
# operator, as on the right of a minus, asks for half a level more.
OPERATORS = {
    "LT": ("<", 0), "LE": ("<=", 0), "GT": (">", 0), "GE": (">=", 0), "EQ": ("==", 0),
    "Add": ("+", 1), "Sub": ("-", 1),
    "Mul": ("*", 2), "TrueDiv": ("/", 2), "Dot": ("@", 2),
    "Pow": ("**", 3),
}  # fmt: skip
POWER_LEVEL = OPERATORS["Pow"][1]
# What is indexed or transposed binds more tightly than any operator.
TIGHTEST = POWER_LEVEL + 1
FUNCTIONS = ("Sqrt", "Exp", "Log", "Sigmoid", "Switch", "Abs", "Sum", "XOR")
RESHAPES = ("Alloc", "Cast", "DimShuffle", "Identity", "ScalarFromTensor", "SpecifyShape", "ViewOp")
# Where a reader could take a parameter for another. The graph holds a "rate" as a scale.
LABELS = {
    "Gamma": ("shape", "rate"),
    "Exponential": ("rate",),
    "InverseGamma": ("shape", "scale"),
    "Normal": ("mu", "sigma"),
    "Wishart": ("nu", "scale_chol"),
}
# An expression that is longer (two lines of a terminal) or deeper than this is written as f(...).
LONGEST, DEEPEST = 160, 10
# An array with more values than this is shown by its shape.
MOST_VALUES = 12
# A number with no more digits than this was typed, and is not the result of arithmetic.
TYPED_DIGITS = 10
# Of more lines than this that differ only in these counters, the middle is left out.
MOST_ALIKE = 12
COUNTERS = r"(?<=[a-z_])\d+\b|observed: .*"


def describe(model: pm.Model) -> list[str]:
    """Return a line for each variable, then one for the settings that the factory recorded."""
    lines = []
    for name, variable in model.named_vars.items():
        if variable in model.basic_RVs:
            lines += distribution_lines(model, [variable])
        elif variable in model.deterministics:
            lines.append(f"{name} = {_expression(variable, model, top=True)}")
        elif variable in model.potentials:
            lines.append(f"log density += {_expression(variable, model, top=True)}")
    lines = _without_repeats(lines)
    if settings := getattr(model, "settings", None):
        lines.append("with " + ", ".join(f"{k} = {_numbers(v)}" for k, v in settings.items()))
    return lines


def _without_repeats(lines: list[str]) -> list[str]:
    """Shorten what a loop has made, such as a Markov chain's steps, to its first and last lines."""
    runs = [list(run) for _, run in groupby(lines, lambda x: re.sub(COUNTERS, "", x))]
    return [
        x for run in runs for x in (run if len(run) <= MOST_ALIKE else [run[0], "...", run[-1]])
    ]


def distribution_lines(model: pm.Model, variables: list[Any]) -> list[str]:
    """Return a line such as ``p ~ Beta(2, 2)`` for each of these random variables."""
    lines = []
    for variable in variables:
        line = f"{variable.name} ~ {_distribution(variable, model)}"
        if variable in model.observed_RVs:
            line += f", observed: {_numbers(_evaluate(model.rvs_to_values[variable]))}"
        lines.append(line)
    return lines


def _distribution(variable: Any, model: pm.Model) -> str:
    node = variable.owner
    if isinstance(node.op, PartialObservedRV):  # PyMC splits data with gaps into two variables
        return f"part of {_distribution(node.inputs[0], model)}"
    family = getattr(node.op, "_print_name", [type(node.op).__name__])[0]
    try:
        parameters = node.op.dist_params(node)
    except (AttributeError, ValueError):  # some, such as Truncated, do not say which they are
        return f"{family}(...)"
    if family == "HalfNormal":  # the graph has a location too, which PyMC fixes at 0
        parameters = parameters[1:]
    texts = []
    for label, parameter in zip(LABELS.get(family) or repeat(""), parameters, strict=False):
        text = _expression(_inverse(parameter) if label == "rate" else parameter, model)
        texts.append(f"{label}={text}" if label else text)
    return f"{family}({', '.join(texts)})"


def _inverse(scale: Any) -> Any:
    while _operation(scale) in RESHAPES and not scale.name:
        scale = scale.owner.inputs[0]
    return scale.owner.inputs[0] if _operation(scale) == "Reciprocal" else 1.0 / scale


def _operation(variable: Any) -> str:
    op: Any = variable.owner.op if variable.owner else None
    # A sum over an axis has a scalar op too, but is not that op.
    inner = op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)
    return type(inner).__name__


def _expression(
    variable: Any, model: pm.Model, binds: float = -1, depth: int = 0, *, top: bool = False
) -> str:
    """Write the expression out where it is short and plain, else as f(its variables)."""
    named = {*model.basic_RVs, *model.deterministics} - ({variable} if top else set())
    if variable in named:
        return variable.name
    above = list(ancestors([variable], blockers=named))
    parents = [each.name for each in above if each in named]
    is_random = any(each.owner and hasattr(each.owner.op, "dist_params") for each in above)
    if not parents and not is_random:
        text = _numbers(_evaluate(variable))
        return f"({text})" if text.startswith("-") and binds > POWER_LEVEL else text
    op, inputs, text = variable.owner.op, variable.owner.inputs, ""
    operation = _operation(variable)

    def inner(operand: Any, binds: float = -1) -> str:
        return _expression(operand, model, binds, depth + 1)

    is_rounded = operation == "Cast" and "float" in inputs[0].dtype and "int" in variable.dtype
    if depth > DEEPEST or is_rounded:
        pass
    elif hasattr(op, "dist_params"):  # a mixture's component
        text = _distribution(variable, model)
    elif operation in RESHAPES:
        order = [axis for axis in getattr(op, "new_order", ()) if axis != "x"]
        is_transposed = order != sorted(order)
        text = f"{inner(inputs[0], TIGHTEST)}.T" if is_transposed else inner(inputs[0], binds)
    elif operation == "Second":  # the second, broadcast to the first's shape
        text = inner(inputs[1], binds)
    elif operation.endswith("Subtensor") and len(inputs) == 2 and op.idx_list == (0,):
        text = f"{inner(inputs[0], TIGHTEST)}[{inner(inputs[1])}]"
    elif operation == "Subtensor" and op.idx_list == (slice(0, None),):
        text = f"{inner(inputs[0], TIGHTEST)}[{inner(inputs[1])}:]"
    elif operation == "MakeVector":
        items = list(map(inner, inputs))
        text = (
            f"[{', '.join(items if len(items) <= MOST_VALUES else [items[0], '...', items[-1]])}]"
        )
    elif operation == "Neg":
        text = f"-{inner(inputs[0], POWER_LEVEL)}"
        text = f"({text})" if binds > POWER_LEVEL else text
    elif operation in FUNCTIONS:
        text = f"{operation.lower()}({', '.join(map(inner, inputs))})"
    elif operation in OPERATORS:
        sign, level = OPERATORS[operation]
        first = inner(inputs[0], level + 0.5 * (sign == "**"))
        terms = [first, *(inner(operand, level + 0.5) for operand in inputs[1:])]
        text = f" {sign} ".join([t for t in terms if sign != "*" or t != "1"] or ["1"])
        text = f"({text})" if level < binds else text
    return text if 0 < len(text) <= LONGEST else f"f({', '.join(sorted(parents))})"


def _evaluate(constant: Any) -> np.ndarray:
    """Evaluate without compiling, which would take longer than the whole exact answer."""
    if hasattr(constant, "data"):
        return constant.data
    return constant.eval(mode=Mode(linker="py", optimizer=None))


def _numbers(values: Any) -> str:
    array = np.squeeze(values)
    if array.dtype.kind not in "biuf":
        return str(values)
    if array.size == 1:
        value = array.item()
        if isinstance(value, bool):  # as 1 and 0, a mask would read as a list of positions
            return str(value)
        # A mean of 1e9 may matter to its last digit, and so may a number that was typed.
        in_full = 1e6 <= abs(value) < 1e15 or float(f"{value:.{TYPED_DIGITS}g}") == value
        return f"{value:.15g}" if in_full and abs(value) < 1e15 else f"{value:.6g}"
    if array.size > MOST_VALUES:
        each = f", all {_numbers(array.flat[0])}" if (array == array.flat[0]).all() else ""
        return f"[{' x '.join(f'{size:,}' for size in array.shape)} values{each}]"
    return f"[{', '.join(map(_numbers, array))}]"
