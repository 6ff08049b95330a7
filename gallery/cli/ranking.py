"""``fit --components 1,2,3``: ranks a mixture for each number, before the best one is fitted."""

import warnings
from typing import Any

import pandas as pd

import closedform as cf
from gallery.cli.errors import BadInput

# A difference in elpd is noise if it is below this, or within this many of its standard errors
# (Sivula et al., Uncertainty in Bayesian leave-one-out cross-validation based model comparison).
SMALL_DIFFERENCE, STANDARD_ERRORS = 4, 2


def choose(models: dict[int, Any], seed: int) -> tuple[int, pd.DataFrame, list[str]]:
    """Return the number of components to go on with, the ranking, and lines that explain both.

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
        shown = table[["elpd", "error", "elpd_diff", "dse"]].round(1)
        noise = (STANDARD_ERRORS * table["dse"]).clip(lower=SMALL_DIFFERENCE)
        best = int(table.index[-table["elpd_diff"] <= noise].min())
        reason = "the fewest whose elpd is not clearly below the best"
    return (
        best,
        table,
        [
            heading,
            shown.reset_index().to_string(index=False, na_rep="unknown"),
            *(str(each.message) for each in doubts if str(each.message).startswith("The elpd")),
            f"Going on with --components {best}, {reason}.",
        ],
    )
