"""The evidence for a model, and the ranking of models by it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.graph.traversal import ancestors
from scipy.special import softmax

import closedform as cf
from closedform.sampling.mixtures import mixture_evidence
from closedform.sampling.relabel.labels import exchangeable
from closedform.selection import smc
from closedform.verdict.quantities import observed_values

IMPROPER = ("FlatRV", "HalfFlatRV", "ICARRV")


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
        error = f" +/- {self.error:.2g}" if self.error else ""
        return f"log evidence {self.log:.6f}{error} ({self.method})"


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
        If a prior is improper, which leaves the evidence undefined.
    """
    if method not in ("auto", "exact", "smc"):
        raise ValueError(f"method must be 'auto', 'exact' or 'smc', not {method!r}.")
    if model is not None and not isinstance(model, pm.Model):
        raise TypeError(f"evidence takes a pm.Model, not {type(model).__name__}.")
    model = pm.modelcontext(model)
    for variable in model.free_RVs:
        # Also inside a distribution, such as a random walk's start.
        inner = ancestors([variable], blockers=set(model.basic_RVs) - {variable})
        if any(each.owner and type(each.owner.op).__name__ in IMPROPER for each in inner):
            raise ValueError(
                f"The prior of {variable.name!r} is improper, so the evidence is undefined. "
                "Give it a proper prior."
            )
    if method == "smc" and model.free_RVs:
        return _by_smc(model, random_seed)
    try:
        posterior = cf.exact(model)
    except cf.ImpossibleData:
        return Evidence(-np.inf, 0.0, "the data are impossible")
    except cf.NoClosedForm:
        if method == "exact":
            raise
        if not model.free_RVs:
            return Evidence(float(model.compile_logp()({})), 0.0, "no parameters")
        # SMC's particles can lose some of a mixture's K! equal peaks.
        if not model.discrete_value_vars and exchangeable(model):
            smc.require_normalised(model)
            log, error = mixture_evidence(model, random_seed=random_seed)
            return Evidence(float(log), float(error), "bridge sampling over all labellings")
        return _by_smc(model, random_seed)
    if posterior.log_evidence is None:
        raise ValueError("A prior is improper, so the evidence is undefined. Use a proper one.")
    return Evidence(float(posterior.log_evidence), float(posterior.error), posterior.method)


def rank(
    models: Mapping[str, pm.Model],
    *,
    prior: Mapping[str, float] | None = None,
    random_seed: int | None = None,
    check_data: bool = True,
) -> pd.DataFrame:
    """Rank models of the same data by their evidence.

    Parameters
    ----------
    models : dict
        The models by name.
    prior : dict, optional
        Their prior weights by name. By default they are equally likely.
    random_seed : int, optional
        For the models that have no exact answer.
    check_data : bool
        Whether to refuse models that do not observe the same values. Turn it off only where two
        forms of the data have the same probability, such as 6 heads and the counts (6, 4).

    Returns
    -------
    pandas.DataFrame
        A row per model, the most probable first: ``log_evidence``, its ``error``, the
        ``bayes_factor`` against the highest evidence, the posterior ``probability``, ``method``.
    """
    if not isinstance(models, Mapping) or not models:
        raise TypeError('rank takes the models by name, as in {"fair": fair, "biased": biased}.')
    for name, model in models.items():
        if not isinstance(model, pm.Model):
            raise TypeError(f"{name!r} must be a pm.Model, not {type(model).__name__}.")
    weights = _prior_weights(list(models), prior)
    if check_data:
        _require_same_data(models)
    seeds = np.random.default_rng(random_seed).integers(2**32, size=len(models))
    results = []
    for (name, model), seed in zip(models.items(), seeds, strict=True):
        try:
            results.append(evidence(model, random_seed=int(seed)))
        except ValueError as error:
            raise ValueError(f"Model {name!r}: {error}") from error
    logs = np.array([each.log for each in results])
    with np.errstate(divide="ignore"):
        joint = logs + np.log(weights)
    if np.all(joint == -np.inf):
        raise cf.ImpossibleData("The data are impossible under every one of the models.")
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


def _prior_weights(names: list[str], prior: Mapping[str, float] | None) -> np.ndarray:
    if prior is None:
        return np.ones(len(names))
    if not isinstance(prior, Mapping) or set(prior) != set(names):
        raise ValueError(f"prior must give a weight to each of {names}, and to nothing else.")
    weights = np.array([prior[name] for name in names], dtype=float)
    if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError("The weights in prior must be finite, at least 0, and not all 0.")
    return weights


def _require_same_data(models: Mapping[str, pm.Model]) -> None:
    """Evidences compare only as probabilities of one event. Names and grouping may differ."""
    data, discrete = {}, {}
    for name, model in models.items():
        values = observed_values(model)
        data[name] = np.sort(np.concatenate([[], *map(np.ravel, values)]))
        discrete[name] = sum(
            value.size
            for variable, value in zip(model.observed_RVs, values, strict=True)
            if np.dtype(variable.dtype).kind != "f"
        )
        if model.potentials:
            warnings.warn(
                f"Model {name!r} has a Potential. It counts as part of the likelihood, and rank "
                "cannot see which data it holds.",
                stacklevel=3,
            )
        elif not values:
            raise ValueError(f"Model {name!r} observes no data, so there is nothing to rank it by.")
    first, *others = [name for name in models if not models[name].potentials] or [""]
    for name in others:
        sizes = len(data[first]), len(data[name])
        if sizes[0] != sizes[1] or not np.allclose(data[first], data[name], rtol=1e-14, atol=0):
            how = "the values differ" if sizes[0] == sizes[1] else "{} and {} values".format(*sizes)
            raise ValueError(
                f"Models {first!r} and {name!r} do not observe the same data ({how}), so their "
                "evidences cannot be compared. A count and the sequence behind it are different "
                "data, as are values and their logarithms."
            )
        if discrete[first] != discrete[name]:
            warnings.warn(
                f"Of {first!r} and {name!r}, one gives the data a probability and the other a "
                "density. They compare only if the density is nearly flat over a step of 1.",
                stacklevel=3,
            )


def _by_smc(model: pm.Model, random_seed: int | None) -> Evidence:
    return Evidence(*smc.log_evidence(model, random_seed), smc.METHOD)
