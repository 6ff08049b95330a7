"""Writes a random PyMC program from a seed, small enough for brute force to solve."""

from dataclasses import dataclass, field
from math import inf, isfinite, prod
from random import Random
from typing import Any

from fuzz.expressions import Expressions, Term
from fuzz.families import CONTINUOUS, DISCRETE, REAL, UNIT, Domain, Row, whole

HEADER = "import numpy as np\nimport pymc as pm\nimport pytensor.tensor as pt\n"
# The fewest states at which brute force cuts off a count that has no upper bound.
COUNT_STATES = 330
# The percentage of programs with each number of continuous scalars. More than three lead to Sobol
# points or to an integral for each group, which take seconds.
DIMENSIONS = {0: 40, 1: 40, 2: 13, 3: 2, 4: 3, 5: 1, 6: 1}
# The joint discrete states that brute force can afford, by the number of continuous scalars.
MAX_STATES = {0: COUNT_STATES**2, 1: COUNT_STATES, 2: 6, 3: 1, 4: 16, 5: 8, 6: 4}
# Arrays whose length varies are evaluated one state at a time, so there must be few states.
MAX_RAGGED_STATES = 300


@dataclass(frozen=True)
class Unknown:
    """A free variable. `length` is 0 for a scalar, and a `simplex` is a vector that sums to 1."""

    name: str
    domain: Domain
    length: int = 0
    simplex: bool = False

    @property
    def axes(self) -> int:
        """The number of scalars that can vary independently."""
        return max(self.length, 1) - self.simplex

    @property
    def states(self) -> int:
        """The number of states that brute force lists, which is 1 if it is continuous."""
        if not self.domain.discrete:
            return 1
        return int(min(self.domain.high - self.domain.low + 1, COUNT_STATES)) ** self.axes


@dataclass
class Program:
    """The statements inside `with pm.Model()`, and what brute force needs to know about them."""

    lines: list[str] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    ragged: bool = False

    @property
    def source(self) -> str:
        """A script that builds the model."""
        return HEADER + "\nwith pm.Model() as model:\n" + "".join(f"    {x}\n" for x in self.lines)

    @property
    def dimension(self) -> int:
        """The number of continuous scalars."""
        return sum(x.axes for x in self.unknowns if not x.domain.discrete)

    def build(self) -> Any:
        """Run the script, and return its model."""
        namespace: dict[str, Any] = {}
        exec(self.source, namespace)
        return namespace["model"]


def write(seed: int) -> Program:
    """The program with this seed."""
    return _Writer(seed).write()


class _Writer:
    """Adds statements one at a time, keeping the unknowns within what brute force can afford."""

    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.dimension = self.random.choices(list(DIMENSIONS), list(DIMENSIONS.values()))[0]
        self.program = Program(ragged=self.dimension == 0 and self.random.random() < 0.15)
        self.expressions = Expressions(self.random, self.program.ragged)
        self.chance = self.expressions.chance
        self.terms: list[Term] = []
        self.unused: list[Term] = []

    def write(self) -> Program:
        if self.chance(0.07):
            self.observation("seen")
        discrete = self.random.choice(
            [1, 1, 2, 2, 3] if self.dimension == 0 else [0, 0, 0, 1, 1, 2]
        )
        plan = [True] * discrete + [False] * self.dimension
        self.random.shuffle(plan)
        for name, is_discrete in zip("abcdefgh", plan, strict=False):
            if is_discrete or self.program.dimension < self.dimension:
                self.unknown(name, is_discrete)
        if self.chance(0.2):
            self.deterministic("link", reused=True)
        for name in ("y", "w")[: self.random.choices([0, 1, 2], [8, 72, 20])[0]]:
            self.observation(name)
        if self.chance(0.06):
            self.potential()
        if self.chance(0.15):
            self.unknown("later", discrete=self.chance(0.7))
        for name in ("u", "v")[: self.random.choices([0, 1, 2], [45, 40, 15])[0]]:
            self.deterministic(name, reused=False)
        return self.program

    def fits(self, unknown: Unknown) -> bool:
        """Whether brute force can afford one more unknown, beside those still to come."""
        unknowns = [*self.program.unknowns, unknown]
        dimension = sum(x.axes for x in unknowns if not x.domain.discrete)
        if dimension > max(self.dimension, 0 if self.program.ragged else 2):
            return False
        limit = MAX_STATES[max(dimension, self.dimension)]
        return prod(x.states for x in unknowns) <= (
            MAX_RAGGED_STATES if self.program.ragged else limit
        )

    def parents(self, count: int) -> list[Term]:
        """Up to this many earlier variables, those that nothing has used yet first."""
        self.random.shuffle(self.unused)
        chosen, self.unused = self.unused[:count], self.unused[count:]
        others = [term for term in self.terms if term not in chosen]
        return chosen + self.random.sample(others, min(count - len(chosen), len(others)))

    def row(self, rows: list[Row], role: str, parents: list[Term]) -> Row:
        """A distribution, more likely one with a parameter that a parent fits as it is."""
        rows = [row for row in rows if role in row.roles and (row.slots or not parents)]
        kinds = {parent.kind for parent in parents}
        weights = [row.weight * (3 if kinds.intersection(row.slots) else 1) for row in rows]
        return self.random.choices(rows, weights)[0]

    def arguments(self, row: Row, parents: list[Term], length: int) -> list[str]:
        """The row's arguments, with each parent in some slot and constants in the rest."""
        assigned: list[list[Term]] = [[] for _ in row.slots]
        for parent in parents:
            weights = [4 if kind == parent.kind else 1 for kind in row.slots]
            self.random.choices(assigned, weights)[0].append(parent)
        # Scalars can be stacked, but not a scalar with a vector.
        length = 0 if "pt.stack" in row.arguments else length
        texts = [
            self.expressions.parameter(terms, kind, length).text
            if terms
            else self.expressions.constant(kind)
            for kind, terms in zip(row.slots, assigned, strict=True)
        ]
        return [row.filled(texts)] if row.arguments else []

    def define(self, term: Term, family: str, arguments: list[str]) -> None:
        call = ", ".join([f'"{term.text}"', *arguments])
        self.program.lines.append(f"{term.text} = pm.{family}({call})")
        self.terms.append(term)
        self.unused.append(term)

    def unknown(self, name: str, discrete: bool) -> None:
        if not discrete and name != "later" and self.chance(0.1) and self.multivariate(name):
            return
        has_parent = bool(self.terms) and (name == "later" or self.chance(0.4))
        parents = [self.random.choice(self.terms)] if has_parent else []
        # If none of these tries fits, the program goes without the variable.
        # What room is left may go to one vector, as the effects of groups do.
        room = self.dimension - self.program.dimension
        effects = [room, room, 3] if self.dimension > 3 and room > 1 else []
        for _ in range(20):
            row = self.row(DISCRETE if discrete else CONTINUOUS, "prior", parents)
            lengths = [0, 0, 0, 2, 3, 3, 4, 8] if discrete else [0, 0, 0, 2, *effects]
            unknown = Unknown(name, row.domain, self.random.choice(lengths))
            if self.fits(unknown):
                shape = [f"shape={unknown.length}"] if unknown.length else []
                arguments = self.arguments(row, parents, unknown.length) + shape
                self.program.unknowns.append(unknown)
                self.define(_term(name, row.domain, unknown.length), row.family, arguments)
                return

    def multivariate(self, name: str) -> bool:
        """Add a Dirichlet with what is drawn from it, or a bivariate Normal, if there is room."""
        size = self.random.choice([2, 3])
        unknown = Unknown(name, UNIT, size, True) if self.chance(0.7) else Unknown(name, REAL, 2)
        if self.program.dimension + unknown.axes > self.dimension:
            return False
        self.program.unknowns.append(unknown)
        term = _term(name, unknown.domain, unknown.length)
        if not unknown.simplex:
            matrix = f"{self.random.choice(['cov', 'tau'])}=np.array([[2, 0.8], [0.8, 1]])"
            self.define(term, "MvNormal", [self.expressions.constants("real", 2), matrix])
            return True
        self.define(
            term, "Dirichlet", [f"np.array({self.expressions.constants('positive', size)})"]
        )
        labels = Unknown(f"{name}_labels", whole(0, size - 1), self.random.choice([0, 3, 8]))
        counts = [self.random.randrange(6) for _ in range(size)]
        if self.chance(0.5) and self.fits(labels):
            self.program.unknowns.append(labels)
            shape = [f"shape={labels.length}"] if labels.length else []
            term = _term(labels.name, labels.domain, labels.length)
            self.define(term, "Categorical", [name, *shape])
        elif self.chance(0.7):
            call = f'"{name}_counts", {sum(counts)}, {name}, observed={counts}'
            self.program.lines.append(f"pm.Multinomial({call})")
        return True

    def observation(self, name: str) -> None:
        parents = self.parents(max(len(self.unused), self.random.choice([1, 1, 2])))
        lengths = [parent.length for parent in parents if parent.length]
        length = self.random.choice([0, 0, 1, 3, 4, 5, 8] + 4 * lengths)
        row = self.row(self.random.choice([CONTINUOUS, DISCRETE]), "likelihood", parents)
        arguments = self.arguments(row, parents, length)
        values = [self.datum(row) for _ in range(max(length, 1))]
        if length and row.domain.high == inf and self.chance(0.15):
            values[-1] = self.random.choice([30, 150, 1000])
        data = f"np.array({values})" if length else str(values[0])
        gap = Unknown(f"{name}_unobserved", row.domain, 1)
        has_atoms = row.family.startswith(("Censored", "Hurdle", "DiracDelta"))
        is_plain = True
        if length > 1 and not has_atoms and self.chance(0.1) and self.fits(gap):
            self.program.unknowns.append(gap)
            data, is_plain = f"np.array([np.nan, {str(values[1:])[1:]})", False
        elif length > 1 and self.chance(0.06):
            data, is_plain = f"{data}[:, None]", False
        elif length and self.chance(0.1):
            data = f'pm.Data("{name}_data", {data})'
        self.define(_term(name, row.domain, length), row.family, [*arguments, f"observed={data}"])
        # Data can be a parent of what follows, though that is the exception.
        if name != "seen" or not is_plain:
            self.unused.pop()
        if not is_plain or (name != "seen" and self.chance(0.85)):
            self.terms.pop()
        elif row.family.startswith(("Censored", "Hurdle")) and not row.domain.discrete:
            self.terms[-1] = Term(name, "real", length)

    def datum(self, row: Row) -> float:
        """A plausible observation, which is sometimes at an atom of the distribution."""
        low, high = row.domain.low, row.domain.high
        if row.domain.discrete:
            return self.random.randint(int(low), int(high) if isfinite(high) else int(low) + 5)
        if row.family.startswith(("Censored", "Hurdle")) and self.chance(0.3):
            return float(high if row.family == "Censored" else low)
        if isfinite(high):
            return round(low + (high - low) * self.random.uniform(0.03, 0.97), 2)
        if isfinite(low):
            return round(low + 0.05 + self.random.expovariate(0.7), 2)
        return round(self.random.gauss(1, 2), 2)

    def deterministic(self, name: str, reused: bool) -> None:
        count = min(len(self.terms), self.random.choice([1, 1, 2]))
        if not count:
            return
        parents = self.random.sample(self.terms, count)
        first = self.expressions.shaped(parents[0], parents[0].length)
        if first.kind == "whole" and first.high == inf and self.chance(0.3):
            term = first.rewritten(self.random.choice(["2.0 ** {x}", "1.1 ** {x}"]), "positive")
        elif self.chance(0.2):
            term = self.expressions.condition(first)
        elif first.text != parents[0].text and self.chance(0.6):
            term = first
        else:
            kind = self.random.choice(["real", "real", "positive", "unit"])
            term = self.expressions.parameter(parents, kind, parents[0].length)
        self.program.lines.append(f'{name} = pm.Deterministic("{name}", {term.text})')
        if reused and term.kind != "flag":
            self.terms.append(Term(name, term.kind, term.length, term.low, term.high))
            self.unused = [x for x in self.unused if x not in parents] + self.terms[-1:]

    def potential(self) -> None:
        if not self.terms:
            return
        parent = self.expressions.shaped(self.random.choice(self.terms), 0)
        if self.chance(0.6):
            text = f"pt.switch({self.expressions.condition(parent).text}, 0, -np.inf)"
        else:
            text = f"-abs({self.expressions.converted(parent, 'real').text}) / 2"
        self.program.lines.append(f'pm.Potential("constraint", {text})')


def _term(name: str, domain: Domain, length: int) -> Term:
    """A variable as an expression, with the narrowest kind that its domain allows."""
    if domain.discrete:
        return Term(name, "whole", length, domain.low, domain.high)
    kind = "unit" if domain == UNIT else "positive" if domain.low >= 0 else "real"
    return Term(name, kind, length)
