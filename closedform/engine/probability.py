"""The probability of an event, as a float that knows how accurate it is."""

import math

from closedform.engine.marginals.base import Marginal
from closedform.engine.notation import number
from closedform.errors import NoClosedForm

# With no hit in n draws, a probability is below this over n, with 95% confidence.
_RULE_OF_THREE = 3


class Probability(float):
    """A float that prints only the digits that it has earned.

    Attributes
    ----------
    source : str
        "closed form", "numerical" or "draws".
    error : float
        How far off it may be: 0, the error of the integration, or the draws' standard error.
    """

    source: str = "closed form"
    error: float = 0.0

    @classmethod
    def of(cls, event: Marginal) -> "Probability":
        """Take the probability of the value 1 from the marginal of a single event."""
        result = cls(event.pmf(1).item())
        result.source = event.source
        result.error = max(float(event.standard_error().item()), event.error**2)
        if event.sample_size and result == 0:
            raise NoClosedForm(
                "the event could not be integrated, and it held in none of "
                f"{event.sample_size:,} draws",
                f"Its probability is likely below {_RULE_OF_THREE / event.sample_size:.0e}.",
            )
        if event.sample_size and result == 1:
            result.error = 1 / event.sample_size
        return result

    def __repr__(self) -> str:
        if not self.error:
            return float.__repr__(self)
        if self < self.error and self.source == "numerical":
            return f"below {10 ** math.ceil(math.log10(2 * self.error)):g} (numerical)"
        kind = "from draws, standard error" if self.source == "draws" else "numerical, error about"
        return f"{number(self, self.error)} ({kind} {self.error:.0e})"
