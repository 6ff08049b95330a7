"""The list of outer rules."""

from closedform.engine.outer.enumeration import Enumeration
from closedform.engine.outer.integrand import Integrand
from closedform.engine.outer.quadrature import Quadrature
from closedform.engine.outer.rule import OuterRule
from closedform.engine.outer.sobol.rule import SobolSampling

# In order of preference: the first that can take a part's continuous scalars is used.
RULES: list[type[OuterRule]] = [Enumeration, Quadrature, SobolSampling]


def integrate(integrand: Integrand) -> OuterRule:
    """Apply the first rule that can take the integrand's continuous scalars."""
    return next(rule for rule in RULES if rule.takes(integrand))(integrand)
