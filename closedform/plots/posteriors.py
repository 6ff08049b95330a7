"""Figures of a posterior, alone or with draws and claims."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING, Any

from closedform.engine.posterior import Posterior
from closedform.plots import canvas
from closedform.plots.overlay import draw_overlay
from closedform.plots.panels import draw_panel
from closedform.plots.subjects import Subject
from closedform.verdict.reference import unless_refused

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A longer vector gets one panel of intervals instead of a panel per element.
MOST_ELEMENTS = 6


def plot_posterior(
    posterior: Any, names: str | Sequence[str] | None = None, *, ax: Any = None
) -> "Figure":
    """Draw the prior, the likelihood and the exact posterior of each variable.

    The likelihood is posterior / prior, scaled so that its peak has the posterior's height. Where
    the model has other unknowns, they are thereby averaged out of it.

    Parameters
    ----------
    posterior : Posterior, or a dict or list of them
        From `closedform.exact`. Several are drawn over each other, each with its prior dotted and
        under its key in the legend, which shows how much the prior matters.
    names : str or list of str, optional
        Variables or single elements, such as ``"theta[0]"``. By default the free variables.
    ax : matplotlib.axes.Axes or a list of them, optional
        Where to draw, with one for each panel. By default a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if not isinstance(posterior, Posterior):
        return _overlaid(posterior, _listed(names), ax)
    names = _listed(names) or list(posterior.variables)
    return _figure(_exact_subjects(posterior, names), names, posterior, list(posterior), ax)


def scalar_subjects(posterior: Any, names: Sequence[str] | None, most: int) -> list[Subject]:
    """The first `most` single numbers among these variables and elements, each with its prior."""
    names = list(names or posterior.variables)
    subjects = _exact_subjects(posterior, names)
    chosen = [
        (subject, position)
        for name in names
        for subject in subjects.values()
        for position, label in enumerate(subject.labels)
        if name in (label, subject.name)
    ]
    found = {x for subject, position in chosen for x in (subject.name, subject.labels[position])}
    if missing := [name for name in names if name not in found]:
        raise ValueError(_not_there(missing[0], list(posterior)))
    if not chosen:
        raise ValueError("The model has no unknowns to plot.")
    prior = unless_refused(posterior.prior)
    return [replace(x, prior=_marginal(prior, x)).element(i) for x, i in chosen[:most]]


def _overlaid(posteriors: Any, names: list[str], ax: Any) -> "Figure":
    if not isinstance(posteriors, Mapping):
        posteriors = {f"posterior {i}": each for i, each in enumerate(posteriors, start=1)}
    if not posteriors or not all(isinstance(x, Posterior) for x in posteriors.values()):
        raise TypeError("Give the result of cf.exact(model), or a dict or list of such results.")
    by_label: dict[str, dict[str, Subject]] = {}
    for key, posterior in posteriors.items():
        for subject in scalar_subjects(posterior, names, canvas.MOST_PANELS):
            by_label.setdefault(subject.name, {})[str(key)] = subject
    figure, axes = canvas.panels(len(by_label), ax)
    colours = dict(zip(map(str, posteriors), cycle(canvas.PALETTE), strict=False))
    for each, subjects in zip(axes, by_label.values(), strict=False):
        draw_overlay(each, subjects, colours)
    canvas.add_legend(figure, None if ax is None else axes)
    return figure


def _exact_subjects(posterior: Any, names: list[str]) -> dict[str, Subject]:
    wanted = [name for name in posterior if any(_is_part(each, name) for each in names)]
    return {name: _exact_subject(posterior, name) for name in wanted}


def _not_there(name: str, known: list[str]) -> str:
    return f"There is no {name!r} to plot. The variables are {', '.join(known)}."


def plot_comparison(comparison: Any, names: str | Sequence[str] | None = None) -> "Figure":
    """Draw a comparison's prior, likelihood, draws, posterior and claims; see `Comparison.plot`."""
    subjects = {
        each.name: Subject(
            each.name, each.labels, each.shape, each.discrete, each.values, each.reference
        )
        for each in comparison.quantities
    }
    claimed = list(dict.fromkeys(claim.name for claim in comparison.claims))
    # The Deterministic that fills in missing data repeats the data and their unobserved part.
    telling = [
        each.name
        for each in comparison.quantities
        if not each.needs_labels and f"{each.name}_unobserved" not in subjects
    ]
    if comparison.posterior is not None:
        # A claim about a mixture's components is about them unsorted, as the exact posterior is.
        missing = [name for name in claimed if name not in subjects]
        subjects |= {name: _exact_subject(comparison.posterior, name) for name in missing}
    names = [
        f"sorted {name}" if name not in subjects and f"sorted {name}" in subjects else name
        for name in _listed(names) or claimed or telling or subjects
    ]
    known = list(subjects if comparison.quantities else comparison.posterior)
    for name in known:
        if name not in subjects and any(_is_part(each, name) for each in names):
            subjects[name] = _exact_subject(comparison.posterior, name)
    for claim in comparison.claims:
        if claim.name in subjects and claim.is_number:
            subjects[claim.name].claimed_means[claim.index] = claim.claimed.mean()
        elif claim.name in subjects:
            subjects[claim.name].claims[claim.index] = claim.claimed
    return _figure(subjects, names, comparison.posterior, known)


def _listed(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _is_part(label: str, name: str) -> bool:
    return label == name or label.startswith(f"{name}[")


def _exact_subject(posterior: Any, name: str) -> Subject:
    marginal = posterior[name]
    labels = posterior.solved.description.labels(name, marginal.shape)
    return Subject(name, labels, marginal.shape, marginal.discrete, exact=marginal)


def _figure(
    subjects: dict[str, Subject], names: list[str], posterior: Any, known: list[str], ax: Any = None
) -> "Figure":
    if not names:
        raise ValueError("The model has no unknowns to plot.")
    chosen: list[tuple[Subject, int | None]] = []
    small = [name for name in names if name in subjects and subjects[name].shape]
    small = [name for name in small if len(subjects[name].labels) <= MOST_ELEMENTS]
    room = canvas.MOST_PANELS - len(names)
    for name in names:
        if name in subjects:
            size = len(subjects[name].labels)
            if name in small and size - 1 <= max(room, 0):
                room -= size - 1
                chosen += [(subjects[name], position) for position in range(size)]
            else:
                chosen.append((subjects[name], None))
        elif owner := next((each for each in subjects.values() if name in each.labels), None):
            chosen.append((owner, owner.labels.index(name)))
        else:
            raise ValueError(_not_there(name, known))
    prior = None if posterior is None else unless_refused(posterior.prior)
    figure, axes = canvas.panels(len(chosen), ax)
    for each, (subject, position) in zip(axes, chosen, strict=False):
        if position is not None or not subject.shape:
            subject = replace(subject, prior=_marginal(prior, subject)).element(position or 0)
        draw_panel(each, subject)
    canvas.add_legend(figure, None if ax is None else axes)
    return figure


def _marginal(prior: Any, subject: Subject) -> Any:
    """A subject's prior, where it is exact and of the same kind as its posterior."""
    if prior is None or subject.exact is None or subject.name not in prior:
        return None
    marginal = unless_refused(lambda: prior[subject.name])
    if marginal is None or not marginal.exact or marginal.discrete != subject.discrete:
        return None
    return marginal
