"""The list of outer rules."""

from closedform.engine.outer.enumeration import Enumeration
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.quadrature import Quadrature
from closedform.engine.outer.rule import OuterRule

# In order of preference: the first that can take a part's continuous scalars is used.
RULES: list[type[OuterRule]] = [Enumeration, Quadrature]


def max_scalars() -> int:
    """Give the largest number of continuous scalars that any rule can take."""
    return max(rule.max_scalars for rule in RULES)


def integrate(integrand: Integrand) -> OuterRule:
    """Apply the first rule that can take the integrand's continuous scalars."""
    return next(rule for rule in RULES if len(integrand.axes) <= rule.max_scalars)(integrand)
