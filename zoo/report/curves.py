"""The error along a search, and against the number of features."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter

from zoo.report.style import GREY, INSIDE, OUTSIDE, labelled, styled_figure


def plot_convergence(history: pd.DataFrame, unit: str | None = None) -> Figure:
    """A search's trials, the mean of each generation, and the best so far."""
    trial, dropped = history["trial"], history["state"] != "complete"
    means = history.groupby("generation")["rmse"].transform("mean")
    with styled_figure(6.4, 4) as figure:
        axes = figure.subplots()
        for rows, marker, label in [
            (~dropped, "o", "trial"),
            (dropped, "x", "cut short, estimated"),
        ]:
            if rows.any():
                axes.plot(trial[rows], history["rmse"][rows], marker, c=GREY, ms=3.5, label=label)
        axes.step(trial, means, where="mid", color=OUTSIDE, label="population mean")
        axes.step(trial, history["best"], where="post", color=INSIDE, lw=2, label="best so far")
        # A few dreadful trials must not flatten the rest.
        low, high = history["best"].min(), max(means.max(), history["best"].max())
        if high > low:
            axes.set_ylim(low - 0.05 * (high - low), high + 0.3 * (high - low))
        axes.set(xlabel="Trial", ylabel=labelled("RMSE in the search", unit))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        figure.legend(loc="outside upper center", ncols=4)
    return figure


def plot_selection(scores: pd.DataFrame, unit: str | None = None) -> Figure:
    """The out-of-fold error for each number of features, and the number chosen."""
    sizes, chosen = scores["n_features"], scores[scores["chosen"]]
    with styled_figure(6.4, 4) as figure:
        axes = figure.subplots()
        axes.plot(sizes, scores["rmse"], "o-", color=INSIDE, ms=4)
        axes.plot(chosen["n_features"], chosen["rmse"], "o", color=OUTSIDE, ms=9, label="chosen")
        if sizes.max() > 30:
            axes.set_xscale("log")
            axes.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
        axes.set_xticks(sizes[:: 1 + len(sizes) // 16])
        axes.set(xlabel="Number of features", ylabel=labelled("RMSE on inner folds", unit))
        axes.legend()
    return figure
