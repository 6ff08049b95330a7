"""The evidence for a model, and the ranking of models by it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from threading import Timer

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import softmax

from closedform.engine.posterior import exact
from closedform.errors import AuditFailed, ImpossibleData, InvalidModel, NoClosedForm
from closedform.graph.guard import improper_priors, outside_change
from closedform.graph.reader import require_valid_shapes
from closedform.sampling.intended import intended_model
from closedform.sampling.mixtures import mixture_evidence
from closedform.sampling.relabel.labels import exchangeable
from closedform.sampling.report import Reporter
from closedform.selection import loo, smc
from closedform.selection.observations import require_same_data
from closedform.threads import one_at_a_time

# A ranking names the model that it is working on once that has taken so many seconds.
_SILENT_SECONDS = 1


@dataclass(frozen=True, repr=False)
class Evidence:
    """The probability, or density, of the data under a model.

    Attributes
    ----------
    log : float
        Its natural logarithm, with all constants.
    error : float
        The error of `log`: 0 for a closed form, else a numerical or a standard error.
    method : str
        How it was found.
    """

    log: float
    error: float
    method: str

    def __float__(self) -> float:
        return self.log

    def __repr__(self) -> str:
        if not self.error:
            return f"log evidence {self.log:.6f} ({self.method})"
        # The digits end with the first that the error makes uncertain.
        decimals = int(np.clip(-np.floor(np.log10(self.error)), 0, 6))
        return f"log evidence {self.log:.{decimals}f} +/- {self.error:.1g} ({self.method})"


@one_at_a_time
def evidence(
    model: pm.Model | None = None, *, random_seed: int | None = None, method: str = "auto"
) -> Evidence:
    r"""The evidence :math:`p(y) = \int p(y \mid \theta)\, p(\theta)\, d\theta`.

    Parameters
    ----------
    model : pymc.Model, optional
        Defaults to the enclosing ``with pm.Model()``. It need not have parameters.
    random_seed : int, optional
        Seeds sequential Monte Carlo (SMC) and bridge sampling.
    method : {"auto", "exact", "smc"}
        By default the evidence is exact where possible, and else estimated by PyMC's SMC, or for
        a mixture with exchangeable components by bridge sampling.

    Raises
    ------
    ValueError
        If a prior is improper or cut by a transform, which leaves the evidence undefined, or if
        an estimate is too rough for its error to be trusted.
    """
    if method not in ("auto", "exact", "smc"):
        raise ValueError(f"method must be 'auto', 'exact' or 'smc', not {method!r}.")
    if model is not None and not isinstance(model, pm.Model):
        raise TypeError(f"evidence takes a pm.Model, not {type(model).__name__}.")
    model = pm.modelcontext(model)
    require_valid_shapes(model)
    if improper := improper_priors(model):
        raise ValueError(
            f"The prior of {improper[0]!r} is improper, so the evidence is undefined. "
            "Give it a proper prior."
        )
    if reason := getattr(model, "no_evidence", None):
        raise ValueError(f"This model's evidence would mean nothing: {reason}.")
    if method != "exact" and (change := outside_change(model)):
        raise ValueError("{}, so the evidence would be wrong. {}.".format(*change))
    if method == "smc" and model.free_RVs:
        return _by_smc(model, random_seed)
    try:
        posterior = exact(model)
    except ImpossibleData:
        return Evidence(-np.inf, 0.0, "the data are impossible")
    except NoClosedForm as refusal:
        if method == "exact" or isinstance(refusal, AuditFailed | InvalidModel):
            raise
    else:
        if posterior.log_evidence is None:
            raise ValueError(f"The evidence is undefined, because {posterior.no_evidence}.")
        return Evidence(float(posterior.log_evidence), float(posterior.error), posterior.method)
    if not model.free_RVs:
        return Evidence(float(intended_model(model).compile_logp()({})), 0.0, "no parameters")
    # SMC's particles can lose some of a mixture's K! equal peaks.
    if not model.discrete_value_vars and exchangeable(model):
        log, error = mixture_evidence(model, random_seed=random_seed)
        return Evidence(float(log), float(error), "bridge sampling over all labellings")
    return _by_smc(model, random_seed)


@one_at_a_time
def rank(
    models: Mapping[str, pm.Model],
    *,
    by: str = "evidence",
    prior: Mapping[str, float] | None = None,
    random_seed: int | None = None,
    check_data: bool = True,
    progressbar: bool | None = None,
) -> pd.DataFrame:
    """Rank models of the same data by their evidence, or by how well they predict.

    Parameters
    ----------
    models : dict
        The models by name.
    by : {"evidence", "loo"}
        "loo" is ArviZ's leave-one-out cross-validation. It depends little on a vague prior, and
        also suits one that is improper or taken from the data.
    prior : dict, optional
        Their prior weights by name. By default they are equally likely.
    random_seed : int, optional
        For the models that have no exact answer.
    check_data : bool
        Whether to refuse models that do not observe the same values. Turn it off only where two
        forms of the data have the same probability, such as 6 heads and the counts (6, 4).
    progressbar : bool, optional
        False is silent. By default a model that takes over a second is named on standard error.

    Returns
    -------
    pandas.DataFrame
        A row per model, the most probable first: ``log_evidence``, its ``error``, the
        ``bayes_factor`` against the highest evidence, the posterior ``probability``, ``method``.

        By "loo", the best first: ``elpd``, the sum of each observation's log probability given the
        others, with its Monte Carlo ``error`` and its standard error ``se`` over data sets;
        ``elpd_diff`` from the best, with its standard error ``dse``; the effective number of
        parameters ``p``; the stacking ``weight``; whether the estimate is ``reliable``; ``method``.
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError('rank takes the models by name, as in {"fair": fair, "biased": biased}.')
    for name, model in models.items():
        if not isinstance(model, pm.Model):
            raise TypeError(f"{name!r} must be a pm.Model, not {type(model).__name__}.")
    if by not in ("evidence", "loo"):
        raise ValueError(f"by must be 'evidence' or 'loo', not {by!r}.")
    if by == "loo" and prior is not None:
        raise ValueError("prior weighs the evidence, so it cannot be given with by='loo'.")
    weights = _prior_weights(list(models), prior)
    if check_data:
        require_same_data(models)
    if by == "loo":
        if check_data:
            loo.require_same_order(models)
        scores = _for_each(loo.score, models, random_seed, Reporter(progressbar))
        return loo.table(dict(zip(models, scores, strict=True)))
    results = _for_each(evidence, models, random_seed, Reporter(progressbar))
    logs = np.array([each.log for each in results])
    with np.errstate(divide="ignore"):
        joint = logs + np.log(weights)
    if np.all(joint == -np.inf):
        raise ImpossibleData("The data are impossible under every one of the models.")
    table = pd.DataFrame(
        {
            "log_evidence": logs,
            "error": [each.error for each in results],
            "bayes_factor": np.exp(logs - logs.max()),
            "probability": softmax(joint),
            "method": [each.method for each in results],
        },
        index=list(models),
    )
    return table.iloc[np.argsort(-joint, kind="stable")]


def _for_each[Result](
    judge: Callable[..., Result],
    models: Mapping[str, pm.Model],
    random_seed: int | None,
    reporter: Reporter,
) -> list[Result]:
    """Judge each model with a seed of its own, and name the model in any refusal."""
    seeds = np.random.default_rng(random_seed).integers(2**32, size=len(models))
    results: list[Result] = []
    for (name, model), seed in zip(models.items(), seeds, strict=True):
        message = f"Working on model {name!r}, {len(results) + 1} of {len(models)}."
        progress = Timer(_SILENT_SECONDS, reporter.say, [message])
        progress.start()
        try:
            results.append(judge(model, random_seed=int(seed)))
        except NoClosedForm as error:
            raise type(error)(f"Model {name!r}: {error.reason}", error.advice) from error
        except ValueError as error:
            raise ValueError(f"Model {name!r}: {error}") from error
        finally:
            progress.cancel()
    return results


def _prior_weights(names: list[str], prior: Mapping[str, float] | None) -> np.ndarray:
    if prior is None:
        return np.ones(len(names))
    if not isinstance(prior, Mapping) or set(prior) != set(names):
        raise ValueError(f"prior must give a weight to each of {names}, and to nothing else.")
    weights = np.array([prior[name] for name in names], dtype=float)
    if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError("The weights in prior must be finite, at least 0, and not all 0.")
    return weights


def _by_smc(model: pm.Model, random_seed: int | None) -> Evidence:
    return Evidence(*smc.log_evidence(model, random_seed), smc.METHOD)
