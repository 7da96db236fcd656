"""Pictures of a model's sensitivity."""

import numpy as np
from matplotlib.figure import Figure

from zoo.assessment.sensitivity import Sensitivity
from zoo.report.style import GREY, INSIDE, OUTSIDE, labelled, rows_figure, styled_figure
from zoo.runtime.errors import InputError

_MOST_BARS = 15
# For each test: the column to draw, its label, and how an amount reads.
_TORNADOES = {
    "feature": ("mean_change", "Mean change in the prediction", "{:+g} SD"),
    "weight": ("rmse_change", "Change in held-out RMSE", "weight {:+.0%}"),
}


def plot_tornado(
    sensitivity: Sensitivity, test: str = "feature", unit: str | None = None
) -> Figure:
    """What raising and lowering each "feature", or each member's "weight", does."""
    own = sensitivity.runs[sensitivity.runs["test"] == test]
    if own.empty or test not in _TORNADOES:
        raise InputError(f"There is no tornado for the test {test!r}. Run 'feature' or 'weight'.")
    column, label, amounts = _TORNADOES[test]
    table = own.pivot_table(column, "subject", "amount")
    table = table.loc[table.abs().max(axis=1).nlargest(_MOST_BARS).index]
    with rows_figure(table.index) as (figure, axes):
        for (amount, values), colour, shift in zip(
            table.items(), (OUTSIDE, INSIDE), (0.18, -0.18), strict=True
        ):
            places = np.arange(len(table)) + shift
            axes.barh(places, values, 0.36, color=colour, label=amounts.format(amount))
        axes.axvline(0, color=GREY, lw=0.8)
        axes.set(xlabel=labelled(label, unit))
        axes.locator_params("x", nbins=5)
        figure.legend(loc="outside upper right", ncols=2)
    return figure


def plot_robustness(sensitivity: Sensitivity, unit: str | None = None) -> Figure:
    """The RMSE of each random run, with noise added and with values missing."""
    runs = sensitivity.runs
    panels = [("noise", "Noise, in SDs", "{:g}"), ("missing", "Values missing", "{:.0%}")]
    with styled_figure(5.6, 3.6) as figure:
        both = figure.subplots(1, 2, sharey=True)
        for axes, (test, label, amounts) in zip(both, panels, strict=True):
            by_amount = runs[runs["test"] == test].groupby("amount")["rmse"]
            for place, (_, rmse) in enumerate(by_amount):
                across = place + np.linspace(-0.2, 0.2, len(rmse))
                axes.plot(across, rmse, "o", color=INSIDE, ms=3.5, alpha=0.7)
            axes.set_xticks(range(len(by_amount)), [amounts.format(a) for a in by_amount.groups])
            axes.axhline(runs["rmse"][0], color=OUTSIDE, ls="--", lw=1, label="unchanged")
            axes.set(xlabel=label)
        both[0].set(ylabel=labelled("Held-out RMSE", unit))
        both[0].legend()
    return figure


def plot_learning_curve(sensitivity: Sensitivity, unit: str | None = None) -> Figure:
    """The held-out error by the number of training plots, and what more might give."""
    curve = sensitivity.learning_curve
    measured = curve[~curve["projected"]]
    with styled_figure(5.6, 3.8) as figure:
        axes = figure.subplots()
        if curve["projected"].any():
            ahead = curve[len(measured) - 1 :]
            axes.plot("n_plots", "rmse", "o--", c=OUTSIDE, mfc="w", label="projected", data=ahead)
        axes.plot("n_plots", "rmse", "o-", color=INSIDE, label="measured", data=measured)
        axes.set_xscale("log")
        axes.set_xticks(curve["n_plots"], [f"{count:,}" for count in curve["n_plots"]], rotation=45)
        axes.minorticks_off()
        axes.set(xlabel="Training plots", ylabel=labelled("Held-out RMSE", unit))
        axes.legend()
    return figure
