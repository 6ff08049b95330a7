"""The list of outer rules."""

from contextlib import suppress

from closedform.engine.outer.enumeration import Enumeration
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.quadrature import Quadrature
from closedform.engine.outer.rule import OuterRule, TooManyNodes
from closedform.engine.outer.sobol.rule import SobolSampling

# In order of preference: the first that can take a part's continuous scalars is used.
RULES: list[type[OuterRule]] = [Enumeration, Quadrature, SobolSampling]


def integrate(integrand: Integrand) -> OuterRule:
    """Apply the first rule that takes the integrand, and does not run out of nodes."""
    *earlier, last = (rule for rule in RULES if rule.takes(integrand))
    for rule in earlier:
        with suppress(TooManyNodes):
            return rule(integrand)
        integrand.work.spent = 0
    return last(integrand)
