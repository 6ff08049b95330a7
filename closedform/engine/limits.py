"""How large a model may be. Past these sizes it is refused before the memory is taken."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from closedform.errors import NoClosedForm

# Joint states of discrete variables that a continuous variable couples.
STATES = 2**20
# Entries in all the tables of one variable elimination.
TABLE_ENTRIES = 2**26
# Discrete elements in one network.
NETWORK_VARIABLES = 20_000
# Continuous scalars with no closed form, and how many of them a lattice can take.
SCALARS, LATTICE_SCALARS = 40, 3
# Unknowns in one linear-Gaussian block.
GAUSSIANS = 3_000
# Numbers computed, at about 3e8 a second: by one rule or for one marginal, by the Sobol rule, and
# by all the attempts to solve one part together.
WORK, SOBOL_WORK, TOTAL_WORK = 10**10, 6 * 10**9, 13 * 10**9
# Numbers held at once while outer points are worked through.
CHUNK = 2_000_000


def require(needed: float, limit: int, what: str) -> None:
    """Refuse if `needed` is past `limit`; `what` has a {} where the number goes."""
    if needed > limit:
        amount = f"{int(needed):,}" if needed < 1e12 else f"about 1e{int(math.log10(needed))}"
        raise NoClosedForm(f"{what.replace('{}', amount, 1)}, and the limit is {limit:,}")


@dataclass
class _Allowance:
    left: float
    refusal: NoClosedForm


_allowances: ContextVar[tuple[_Allowance, ...]] = ContextVar("allowances", default=())


@contextmanager
def at_most(numbers: float, refusal: NoClosedForm) -> Iterator[None]:
    """Make `spend` raise the refusal once the code inside has computed so many numbers."""
    token = _allowances.set((*_allowances.get(), _Allowance(numbers, refusal)))
    try:
        yield
    finally:
        _allowances.reset(token)


def spend(numbers: float) -> None:
    """Count work that is about to be done against every enclosing `at_most`."""
    for allowance in _allowances.get():
        allowance.left -= numbers
        if allowance.left < 0:
            raise allowance.refusal
