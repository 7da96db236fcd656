"""Several models' out-of-fold predictions, side by side."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from zoo.report.style import COLOURS, GREY, INSIDE, labelled, short, styled_figure
from zoo.validation.loop import errors_by_model

_MOST_MODELS, _MOST_SETS = 8, 15
_CORRELATIONS = np.array([0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])


def plot_taylor(predictions: Mapping[str, pd.DataFrame], unit: str | None = None) -> Figure:
    """Each model's correlation with the observations as an angle, and its SD as a radius.

    Its distance from the observed point is its RMSE without the bias. `predictions` has a table of
    `observed` and `prediction` for each model. A negative correlation is drawn as 0.
    """
    observed = next(iter(predictions.values()))["observed"]
    spread, most = observed.std(), max(t["prediction"].std() for t in predictions.values())
    edge = 1.2 * max(spread, most)
    with styled_figure(5.8, 4.4) as figure:
        axes = figure.add_subplot(projection="polar")
        axes.set(thetalim=(0, np.pi / 2), rlim=(0, edge), xlabel=labelled("\nSD", unit))
        axes.set_xticks(np.arccos(_CORRELATIONS), [f"{each:g}" for each in _CORRELATIONS])
        axes.grid(color="0.9")
        axes.text(np.pi / 4, 1.18 * edge, "Correlation", rotation=-45, ha="center", va="center")
        angles, radii = np.meshgrid(np.linspace(0, np.pi / 2, 40), np.linspace(0, edge, 40))
        errors = np.hypot(radii * np.cos(angles) - spread, radii * np.sin(angles))
        rings = axes.contour(angles, radii, errors, 4, colors=GREY, linewidths=0.6, linestyles="--")
        axes.clabel(rings, fontsize=7, fmt="%g")
        axes.plot(0, spread, "k*", ms=11, label="observed", clip_on=False)
        styles = zip(predictions.items(), cycle(COLOURS), cycle("osD^vP<X>"))
        for (name, table), colour, marker in styles:
            sd = table["prediction"].std()
            r = table["prediction"].corr(table["observed"]) if sd > 1e-9 * spread else 0
            angle = np.arccos(np.clip(r, 0, 1))
            axes.plot(angle, sd, marker, color=colour, label=short(name), clip_on=False)
        figure.legend(loc="outside right center")
    return figure


def plot_upset(
    predictions: Mapping[str, pd.DataFrame], tolerance: float | None = None, unit: str | None = None
) -> Figure:
    """How many plots each combination of models, and no other, predicts within the tolerance.

    By default that is the best model's median absolute error.
    """
    errors = errors_by_model(predictions).abs()
    errors = errors[errors.mean().nsmallest(_MOST_MODELS).index]
    tolerance = float(errors.iloc[:, 0].median()) if tolerance is None else tolerance
    good = errors <= tolerance
    sets, counts = np.unique(good, axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST_SETS]
    sets, counts, rows = sets[order], counts[order], good.shape[1]
    with styled_figure(5.8, 2.8 + 0.22 * rows) as figure:
        bars, dots = figure.subplots(2, sharex=True, height_ratios=[2.4, 0.22 * rows + 0.1])
        bars.bar_label(bars.bar(range(len(counts)), counts, color=INSIDE), fontsize=7)
        bars.set(ylabel="Plots", title=f"Within {tolerance:.3g} {unit or ''}".strip())
        bars.tick_params(bottom=False)
        x, y = np.indices(sets.shape)
        dots.scatter(x, y, 36, np.where(sets.ravel(), "0.1", "0.88"), zorder=2)
        for place, members in enumerate(map(np.flatnonzero, sets)):
            dots.plot([place] * len(members), members, color="0.1", lw=1, zorder=3)
        dots.set_yticks(range(rows), [f"{short(n)} ({count})" for n, count in good.sum().items()])
        dots.set(xticks=[], ylim=(rows - 0.5, -0.5), frame_on=False)
        dots.tick_params(left=False)
    return figure
