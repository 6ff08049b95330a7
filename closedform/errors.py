"""The library's refusals."""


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


class NoMode(ValueError):
    """The density has no single highest point: it is unbounded or flat."""
