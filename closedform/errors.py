"""The library's refusals."""

from collections.abc import Iterator
from contextlib import contextmanager


class NoClosedForm(Exception):
    """The model has no exact answer that can be vouched for.

    The message names the variable, the reason and what to do; `reason` holds the first two.
    """

    def __init__(self, reason: str, advice: str = "Sample it with cf.sample(model).") -> None:
        super().__init__(reason, advice)
        self.reason = reason
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.reason}. {self.advice}"


class ImpossibleData(ValueError):
    """The observed data have probability zero under the model, so there is no posterior."""


class InvalidClaim(TypeError, ValueError):
    """A claim cannot be read, or does not fit the model's names and shapes."""


class NoMode(ValueError):
    """The density has no single highest point: it is unbounded or flat."""


class InvalidModel(NoClosedForm, ValueError):
    """PyMC itself rejects the model, for instance for its shapes, so no route has an answer."""

    def __init__(self, reason: str, advice: str = "Check the model.") -> None:
        super().__init__(reason, advice)


class ImproperPosterior(InvalidModel):
    """The model's density does not integrate to anything finite, so there is no posterior."""


class AuditFailed(NoClosedForm):
    """A result of ours contradicts PyMC's own evaluation of the model, so it is withheld."""

    def __init__(
        self,
        reason: str,
        advice: str = "This is a bug in closedform, not in your model: please report it.",
    ) -> None:
        super().__init__(reason, advice)


@contextmanager
def or_else(*also: type[Exception]) -> Iterator[None]:
    """Leave the block if it has no closed form, so that another route can be tried after it.

    An invalid model and a failed audit are final, since no other route would mend them.
    """
    passed_over: tuple[type[Exception], ...] = (NoClosedForm, *also)
    try:
        yield
    except (InvalidModel, AuditFailed):
        raise
    except passed_over:
        return
