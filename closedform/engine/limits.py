"""How large a model may be. Past these sizes it is refused before the memory is taken."""

import math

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
# Numbers computed over all outer points; the limit is about a minute's work.
WORK = 10**10
# The part of that which the Sobol rule may plan for, to leave time for the marginals after it.
SOBOL_WORK = 6 * 10**9
# Numbers held at once while outer points are worked through.
CHUNK = 2_000_000


def require(needed: float, limit: int, what: str) -> None:
    """Refuse if `needed` is past `limit`; `what` has a {} where the number goes."""
    if needed > limit:
        amount = f"{int(needed):,}" if needed < 1e12 else f"about 1e{int(math.log10(needed))}"
        raise NoClosedForm(f"{what.replace('{}', amount, 1)}, and the limit is {limit:,}")
