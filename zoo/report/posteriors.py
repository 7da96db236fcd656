"""Pictures of a Bayesian model's posterior."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.models.posterior import INTERCEPT, POPULATION, Posterior
from zoo.report.style import COLOURS, INSIDE, OUTSIDE, labelled, short, styled_figure
from zoo.runtime.errors import InputError, choices

_MOST_PARAMETERS, _MOST_GROUPS, _MOST_TERMS = 6, 30, 4


def plot_traces(posterior: Posterior, parameters: Sequence[str] | None = None) -> Figure:
    """Each chain's draws, by default of the leading parameters and the one that mixed worst."""

    def draw(axes: Axes, chains: np.ndarray) -> None:
        axes.plot(chains.T, lw=0.3, alpha=0.7)

    return _by_parameter(posterior, parameters, draw, "Draw")


def plot_posteriors(posterior: Posterior, parameters: Sequence[str] | None = None) -> Figure:
    """Each chain's histogram, of the same parameters as in `plot_traces`."""

    def draw(axes: Axes, chains: np.ndarray) -> None:
        low, high = np.quantile(chains, [0.001, 0.999])
        axes.hist(chains.T, 24, range=(low, high), histtype="step")
        axes.set_yticks([])

    return _by_parameter(posterior, parameters, draw, "Value, on the standardised scale")


def plot_group_effects(posterior: Posterior, unit: str | None = None) -> Figure:
    """The groups' intercepts and slopes, with 90% credible intervals. Of many, every few."""
    effects = posterior.effects.set_index(["term", "group"])
    own = effects.drop(index=POPULATION, level="group")
    terms, groups = (
        own.index.unique("term")[:_MOST_TERMS],
        own["mean"][INTERCEPT].sort_values().index,
    )
    groups = groups[np.unique(np.linspace(0, len(groups) - 1, _MOST_GROUPS).round().astype(int))]
    with styled_figure(8.4, 1.5 + 0.22 * max(4, len(groups))) as figure:
        panels = figure.subplots(1, len(terms), sharey=True, squeeze=False)[0]
        for axes, term in zip(panels, terms, strict=True):
            table, whole = own.loc[term].loc[groups], effects.loc[term, POPULATION]
            axes.axvline(whole["mean"], color=OUTSIDE, ls="--", lw=1, label="population")
            axes.hlines(range(len(groups)), table["q5"], table["q95"], color=INSIDE)
            axes.plot(table["mean"], range(len(groups)), "o", color=INSIDE, ms=4)
            name = (
                "At the features' means" if term == INTERCEPT else f"Per unit of {short(term, 14)}"
            )
            axes.set(xlabel=labelled(name, unit), ylim=(-0.6, len(groups) - 0.4))
            axes.locator_params("x", nbins=5)
        panels[0].set_yticks(range(len(groups)), map(short, groups))
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right")
    return figure


def _by_parameter(
    posterior: Posterior,
    names: Sequence[str] | None,
    draw: Callable[[Axes, np.ndarray], None],
    label: str,
) -> Figure:
    known, names = list(posterior.chains), [names] if isinstance(names, str) else names
    for name in set(names or ()) - set(known):
        raise InputError(f"No parameter is named {name!r}. {choices(name, known)}")
    worst = known[int(np.argmin(posterior.summary["ess_bulk"]))]
    names = (
        names
        or [*dict.fromkeys([*known[: _MOST_PARAMETERS - 1], worst, *known])][:_MOST_PARAMETERS]
    )
    rows = -(-len(names) // 2)
    with styled_figure(5.6, 0.4 + 1.4 * rows) as figure:
        panels = figure.subplots(rows, min(2, len(names)), squeeze=False).ravel()
        for axes, name in zip(panels, names, strict=False):
            axes.set_prop_cycle(color=COLOURS)
            draw(axes, posterior.chains[name])
            axes.set(title=short(name))
        for axes in panels[len(names) :]:
            axes.set_axis_off()
        figure.supxlabel(label, fontsize=9)
    return figure
