"""``fit --components 1,2,3``: ranks a mixture for each number, before the best one is fitted."""

import warnings
from dataclasses import dataclass
from typing import Any

import pandas as pd

import closedform as cf
from gallery.cli.errors import BadInput

# A difference in elpd is noise if it is below this, or within this many of its standard errors
# (Sivula et al., Uncertainty in Bayesian leave-one-out cross-validation based model comparison).
SMALL_DIFFERENCE, STANDARD_ERRORS = 4, 2


@dataclass(frozen=True)
class Ranking:
    """The `best` number of components, the library's `table`, and what a reader is shown of it."""

    best: int
    table: pd.DataFrame
    heading: str
    cells: pd.DataFrame
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join([self.heading, self.cells.to_string(index=False), *self.notes])


def choose(models: dict[int, Any], seed: int) -> Ranking:
    """Rank the models, which are given by their number of components, and pick one.

    The models are ranked by their evidence if they have one, and else by cross-validation.
    """
    no_evidence = next(filter(None, (model.no_evidence for model in models.values())), None)
    named = {str(count): model for count, model in models.items()}
    with warnings.catch_warnings(record=True) as doubts:
        warnings.filterwarnings("always", "The elpd")
        try:
            table = cf.rank(named, by="loo" if no_evidence else "evidence", random_seed=seed)
        except cf.AuditFailed:
            raise
        except (cf.NoClosedForm, ValueError) as error:
            if not str(error).startswith("Model "):  # not a refusal that names its model
                raise
            raise BadInput(f"--components cannot be ranked. {error}") from None
    table = table.rename(index=int).rename_axis("components")
    best = int(table.index[0])
    if not no_evidence:
        heading = "Ranked by the evidence:"
        shown = table.drop(columns="bayes_factor").round({"log_evidence": 2, "error": 2})
        shown, reason = shown.round({"probability": 4}), "the most probable"
    else:
        heading = f"Ranked by leave-one-out cross-validation (no evidence: {no_evidence}):"
        shown = table[["elpd", "error", "elpd_diff", "dse"]]
        shown = shown.round({"elpd": 1, "error": 2, "elpd_diff": 1, "dse": 1})
        noise = (STANDARD_ERRORS * table["dse"]).clip(lower=SMALL_DIFFERENCE)
        best = int(table.index[-table["elpd_diff"] <= noise].min())
        reason = "the fewest whose elpd is not clearly below the best"
    notes = [str(each.message) for each in doubts if str(each.message).startswith("The elpd")]
    notes.append(f"Going on with --components {best}, {reason}.")
    return Ranking(
        best, table, heading, shown.astype(object).fillna("unknown").reset_index(), notes
    )
