"""Random expressions in a program's variables, written as source text.

Every expression has a kind, so that it can be made to suit a parameter: "real", "positive", "unit"
(a probability), "whole" (an integer) or "flag" (true or false).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from random import Random

CONSTANTS: dict[str, Sequence[float]] = {
    "real": (-2, -0.5, 0, 0, 0.3, 1, 2.5, 4),
    "positive": (0.5, 0.8, 1, 1, 1.5, 2, 2, 3, 5, 10),
    "unit": (0.03, 0.1, 0.25, 0.3, 0.5, 0.5, 0.7, 0.95),
    "count": (3, 6, 10, 20),
}

# How to turn an expression of one kind into another. A repeated entry is a likelier one.
# fmt: off
CONVERSIONS = {
    ("real", "real"): [
        "{x}", "2 * {x} + 1", "-{x}", "{x} / 3", "{x} ** 2", "abs({x})", "pt.tanh({x})",
        "pt.maximum({x}, 0)", "pt.clip({x}, -1, 2)", "{x} - 0.5",
    ],
    ("real", "positive"): [
        "pt.exp({x})", "pt.exp({x} / 2)", "pt.softplus({x})", "pt.log(1 + pt.exp({x}))",
        "abs({x}) + 0.5", "1 + {x} ** 2",
    ],
    ("real", "unit"): [
        "pm.math.invlogit({x})", "pm.math.sigmoid(2 * {x})", "1 / (1 + pt.exp(-{x}))",
        "1 / (1 + pt.exp(-{x}))", "pt.exp({x}) / (1 + pt.exp({x}))", "pm.math.invprobit({x})",
        "1 - pt.exp(-pt.exp({x}))", "pt.clip({x}, 0.1, 0.9)",
    ],
    ("positive", "real"): ["{x}", "pt.log({x})", "{x} - 2", "1 / {x}", "pt.sqrt({x})"],
    ("positive", "positive"): [
        "2.5 * {x}", "1 / {x}", "{x} + 1", "{x} ** 2", "pt.sqrt({x})", "{x} / 4", "{x} ** -0.5",
        "pt.minimum({x}, 3)",
    ],
    ("positive", "unit"): ["{x} / (1 + {x})", "1 - pt.exp(-{x})", "pt.exp(-{x} / 4)"],
    ("unit", "real"): ["{x}", "10 * {x} - 3", "pm.math.logit({x})", "pt.log({x})"],
    ("unit", "positive"): ["{x}", "10 * {x}", "{x} / (1 - {x})", "1 / {x}", "-pt.log({x})"],
    ("unit", "unit"): [
        "1 - {x}", "1 - {x}", "{x} ** 2", "{x} / 2", "0.9 * {x} + 0.05 * (1 - {x})",
        "1 - (1 - {x}) ** 8", "2 * {x} * (1 - {x})",
    ],
    ("whole", "real"): ["{x}", "{x}", "{x} / 10 - 0.3", "2 * {x} - 1", "{x} % 2", "{x} // 2"],
    ("whole", "positive"): ["abs({x}) + 1", "0.5 + {x} ** 2 / 4", "pt.sqrt(abs({x}) + 1)"],
    ("whole", "unit"): ["1 / (2 + abs({x}))", "1 - 0.7 ** (abs({x}) + 1)"],
}
# fmt: on


@dataclass(frozen=True)
class Term:
    """An expression. `length` is 0 for a scalar. `low` and `high` bound a whole number."""

    text: str
    kind: str
    length: int = 0
    low: float = -inf
    high: float = inf

    @property
    def operand(self) -> str:
        """The text, in brackets unless it is a plain name."""
        return self.text if self.text.isidentifier() else f"({self.text})"

    def rewritten(self, template: str, kind: str, low: float = -inf, high: float = inf) -> "Term":
        """The template with this expression in place of `{x}`."""
        return Term(template.replace("{x}", self.operand), kind, self.length, low, high)


class Expressions:
    """Makes the random choices in a program's expressions.

    With `ragged`, an array's length may depend on the values of the unknowns.
    """

    def __init__(self, random: Random, ragged: bool) -> None:
        self.random, self.ragged = random, ragged

    def chance(self, probability: float) -> bool:
        """True with this probability."""
        return self.random.random() < probability

    def constant(self, kind: str) -> str:
        """A number of this kind."""
        return str(self.random.choice(CONSTANTS[kind]))

    def constants(self, kind: str, length: int) -> str:
        """A list of numbers of this kind."""
        return f"[{', '.join(self.constant(kind) for _ in range(length))}]"

    def parameter(self, terms: Sequence[Term], kind: str, length: int) -> Term:
        """An expression of this kind in all of the terms: a scalar, or a vector of this length."""
        first, *others = (self.shaped(term, length) for term in terms)
        result = self.converted(first, kind)
        for other in others:
            result = self.combined(result, other, kind, length)
        if length and not result.length and kind != "count" and self.chance(0.25):
            result = self.with_covariate(result, kind, length)
        return result

    def shaped(self, term: Term, length: int) -> Term:
        """The term as a scalar or as a vector of this length."""
        if not term.length:
            return term
        if term.length == length and self.chance(0.65):
            if term.kind == "whole" and self.chance(0.15):
                return term.rewritten("pt.cumsum({x})", "whole", *_sum_bounds(term, partial=True))
            return term if self.chance(0.85) else replace(term, text=f"{term.operand}[::-1]")
        if length and self.chance(0.4):
            groups = [self.random.randrange(term.length) for _ in range(length)]
            return replace(term, text=f"{term.operand}[np.array({groups})]", length=length)
        return replace(self.reduced(term), length=0)

    def reduced(self, term: Term) -> Term:
        """One number from a vector."""
        low, high, size = term.low, term.high, term.length
        same = [f"{{x}}[{self.random.randrange(size)}]", "{x}[-1]", "{x}.max()", "{x}.min()"]
        options = [term.rewritten(template, term.kind, low, high) for template in same]
        weights = self.constants("real", size)
        options.append(term.rewritten(f"pt.dot({{x}}, np.array({weights}))", "real"))
        options.append(term.rewritten("{x}[0] - {x}[1]", "real"))
        if term.kind != "whole":
            options += [term.rewritten("{x}.mean()", term.kind)] * 2
            options.append(term.rewritten("{x}.sum()", "real"))
            options.append(term.rewritten("({x} > 0.37).sum()", "whole", 0, size))
            return self.random.choice(options)
        state = self.state(term)
        mask = [True] + [self.chance(0.5) for _ in range(size - 1)]
        options += [term.rewritten("{x}.sum()", "whole", *_sum_bounds(term))] * 4
        options += [
            term.rewritten("{x}.any()", "flag"),
            term.rewritten("{x}.all()", "flag"),
            term.rewritten(f"pt.any(pt.eq({{x}}, {state}))", "flag"),
            term.rewritten("pt.eq({x}[0], {x}[1])", "flag"),
            term.rewritten("{x}.mean()", "real"),
            term.rewritten("{x}.prod()", "whole"),
            term.rewritten("pt.argmax({x})", "whole", 0, size - 1),
            term.rewritten("pt.sort({x})[1]", "whole", low, high),
            term.rewritten(f"pt.eq({{x}}, {state}).sum()", "whole", 0, size),
            term.rewritten(f"{{x}}[np.array({mask})].sum()", "whole", *_sum_bounds(term, True)),
        ]
        if self.ragged:
            options += 4 * [
                term.rewritten(f"{{x}}[pt.eq({{x}}, {state})].size", "whole", 0, size),
                term.rewritten(f"{{x}}[{{x}} >= {state}].sum()", "whole", *_sum_bounds(term, True)),
                term.rewritten("pt.unique({x}).size", "whole", 1, size),
            ]
        return self.random.choice(options)

    def state(self, term: Term) -> int:
        """One of the smaller values that a whole number can take."""
        low = int(max(term.low, -2))
        return self.random.randint(low, max(low, int(min(term.high, low + 5))))

    def condition(self, term: Term) -> Term:
        """Something about the term that is true or false."""
        if term.kind == "flag" or ((term.low, term.high) == (0, 1) and self.chance(0.7)):
            return term
        if term.kind == "whole":
            forms = ["pt.eq({x}, N)", "pt.neq({x}, N)", "{x} > N", "{x} <= N", "pt.eq({x} % 2, 0)"]
            form = self.random.choice(forms).replace("N", str(self.state(term)))
            return term.rewritten(form, "flag")
        # The thresholds are not round, so that rounding never decides a comparison.
        forms = ["{x} > 0.37", "{x} < 0.613", "({x} > 0.413) & ({x} < 0.437)"]
        return term.rewritten(self.random.choices(forms, [4, 4, 1])[0], "flag")

    def converted(self, term: Term, kind: str) -> Term:
        """A function of the term whose values are of this kind."""
        if kind == "count":
            return self.count(term)
        if term.kind == kind and self.chance(0.65):
            return term
        is_small = term.kind == "whole" and term.low >= 0 and term.high <= 12
        if is_small and self.chance(0.45):
            return self.looked_up(term, kind)
        if term.kind == "flag" or self.chance(0.4 if term.kind == "whole" else 0.07):
            return self.switched(term, kind)
        return term.rewritten(self.random.choice(CONVERSIONS[term.kind, kind]), kind)

    def count(self, term: Term) -> Term:
        """A number of trials. Students also put a continuous unknown there."""
        if term.kind == "whole":
            forms = ["{x}", "{x}", "{x} + 2", "2 * {x}"] if term.low >= 0 else ["abs({x})"]
            return term.rewritten(self.random.choice(forms), "whole", 0)
        if term.kind == "positive" and self.chance(0.6):
            return term.rewritten("5 * {x}", "positive")
        return self.switched(term, "count")

    def looked_up(self, term: Term, kind: str) -> Term:
        """A table's entry, where now and then the table is too short for its index."""
        first = int(term.low) if self.chance(0.7) else 0
        size = int(term.high) - first + 1 - self.chance(0.06)
        index = f"{{x}} - {first}" if first else "{x}"
        return term.rewritten(f"pt.as_tensor({self.constants(kind, max(size, 1))})[{index}]", kind)

    def switched(self, term: Term, kind: str) -> Term:
        """One of two constants, picked by a condition on the term."""
        first, second = self.random.sample(sorted(set(CONSTANTS[kind])), 2)
        forms = [
            f"pt.switch({{x}}, {first}, {second})",
            f"pm.math.switch({{x}}, {first}, {second})",
            f"{first} * {{x}} + {second} * (1 - {{x}})",
        ]
        forms += {
            "real": ["pt.switch({x}, 100, 20) * 2 - 195"],
            "positive": ["pt.switch({x}, 200, 2)"],
            "unit": ["pt.switch({x}, 0.95, 0.02)", "pt.switch({x}, 1.0, 0.3)"],
        }.get(kind, [])
        return self.condition(term).rewritten(self.random.choice(forms), _result_kind(kind))

    def combined(self, first: Term, other: Term, kind: str, length: int) -> Term:
        """An expression of this kind in the first term, which has that kind, and another."""
        size = max(first.length, other.length)
        if length and other.kind != "flag" and not other.length and self.chance(0.12):
            before = f"np.arange({length}) + 0.013 < {other.operand}"
            text = f"pt.switch({before}, {first.text}, {self.constant(kind)})"
            return Term(text, first.kind, length)
        if other.kind == "flag" or self.chance(0.35 if other.kind == "whole" else 0.08):
            text = f"pt.switch({self.condition(other).text}, {first.text}, {self.constant(kind)})"
            return Term(text, first.kind, size)
        second = self.converted(other, kind)
        if kind == "real" and length and not second.length and self.chance(0.5):
            second, size = self.with_covariate(second, kind, length), length
        forms = {
            "real": ["{a} + {b}", "{a} + {b}", "{a} - {b}", "{a} * {b}", "pt.maximum({a}, {b})"],
            "positive": ["{a} * {b}", "{a} + {b}", "{a} / {b}"],
            "unit": ["{a} * {b}", "({a} + {b}) / 2", "1 - (1 - {a}) * (1 - {b})"],
            "count": ["{a} + {b}", "pt.maximum({a}, {b})"],
        }[kind]
        text = self.random.choice(forms).format(a=first.operand, b=second.operand)
        return Term(text, _result_kind(kind), size)

    def with_covariate(self, term: Term, kind: str, length: int) -> Term:
        """The term times a known vector, such as a predictor or an exposure."""
        values = [self.random.choice(CONSTANTS[kind]) for _ in range(length)]
        if kind == "real" and self.chance(0.12):
            values[-1] = 60
        return Term(f"{term.operand} * np.array({values})", kind, length)


def _result_kind(kind: str) -> str:
    return "whole" if kind == "count" else kind


def _sum_bounds(term: Term, partial: bool = False) -> tuple[float, float]:
    """The bounds of the sum of a vector of whole numbers, or of some of its elements."""
    low, high = term.low * term.length, term.high * term.length
    return (min(low, 0), max(high, 0)) if partial else (low, high)
