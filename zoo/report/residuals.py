"""Predictions against observations, and the structure of their errors."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from zoo.assessment.diagnostics import Diagnostics
from zoo.report.style import DIFFERENCES, GREY, INSIDE, OUTSIDE, labelled, short, styled_figure
from zoo.runtime.errors import InputError
from zoo.validation.metrics import coverage, scores

_MOST_POINTS, _MOST_FEATURES = 5000, 30


def plot_observed_predicted(
    predictions: pd.DataFrame, scheme: str, target: str = "value", unit: str | None = None
) -> Figure:
    """Out-of-fold predictions against observations, marked by whether their interval held."""
    observed, predicted = predictions["observed"], predictions["prediction"]
    score = scores(observed, predicted)
    covered = coverage(observed, predictions["lower"], predictions["upper"])
    shown = predictions.sample(min(len(predictions), _MOST_POINTS), random_state=0)
    held = shown["observed"].between(shown["lower"], shown["upper"])
    with styled_figure(5.2, 5.5) as figure:
        axes = figure.subplots()
        for rows, colour, marker, label in [
            (shown[held], INSIDE, "o", f"inside its interval ({covered:.1%})"),
            (shown[~held], OUTSIDE, "^", "outside"),
        ]:
            size = np.clip(300 / np.sqrt(len(shown)), 4, 25)
            axes.scatter(
                "prediction",
                "observed",
                s=size,
                color=colour,
                marker=marker,
                alpha=0.6,
                lw=0,
                label=label,
                data=rows,
            )
        ends = np.array(
            [min(observed.min(), predicted.min()), max(observed.max(), predicted.max())]
        )
        ends += np.array([-0.03, 0.03]) * (np.ptp(ends) or 1)
        axes.plot(ends, ends, color="0.3", lw=0.8, label="1:1")
        headline = f"RMSE {score['rmse']:.3g}, bias {score['bias']:.2g}, R² {score['r2']:.2f}"
        axes.set(
            xlim=ends,
            ylim=ends,
            aspect="equal",
            xlabel=labelled(f"Predicted {target}, out of fold", unit),
            ylabel=labelled(f"Observed {target}", unit),
            title=f"{headline}\n{textwrap.fill(scheme, 70)}",
        )
        figure.legend(loc="outside lower center", ncols=3, markerscale=1.5)
    return figure


def plot_saturation(diagnostics: Diagnostics, unit: str | None = None) -> Figure:
    """The mean prediction in each tenth of the observed values. A flat top is saturation."""
    tenths = diagnostics.saturation
    with styled_figure(5.2, 4) as figure:
        axes = figure.subplots()
        axes.plot(tenths["observed"], tenths["observed"], color=GREY, lw=0.8, label="1:1")
        axes.plot(tenths["observed"], tenths["predicted"], "o-", color=INSIDE, label="the model")
        axes.set(
            xlabel=labelled("Observed, mean of each tenth", unit),
            ylabel=labelled("Mean prediction", unit),
        )
        axes.legend()
    return figure


def plot_variogram(diagnostics: Diagnostics, unit: str | None = None) -> Figure:
    """The residuals' variogram, with Moran's I. A rise with distance is spatial correlation."""
    table, moran = diagnostics.variogram, diagnostics.moran
    if table is None or moran is None or table.empty:
        raise InputError("A variogram needs coordinates, and a dozen plots in different places.")
    with styled_figure(5.2, 4) as figure:
        axes = figure.subplots()
        sizes = 12 + 60 * np.sqrt(table["pairs"] / table["pairs"].max())
        axes.scatter(table["distance"] / 1000, table["semivariance"], sizes, INSIDE)
        axes.set_xscale("log")
        axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        axes.set(
            ylim=(0, 1.15 * table["semivariance"].max() or 1),
            xlabel="Distance between plots (km); larger dots have more pairs",
            ylabel=labelled("Semivariance of residuals", unit and f"{unit}, squared"),
            title=f"Moran's I {moran.i:.3f}, p = {moran.p:.3f}",
        )
    return figure


def plot_errors_along(
    diagnostics: Diagnostics, features: list[str] | None = None, unit: str | None = None
) -> Figure:
    """RMSE, bias and coverage in each quartile, or class, of up to nine features."""
    errors = diagnostics.errors[diagnostics.errors["kind"] == "feature"]
    names = [name for name in features or errors["by"].unique() if name in set(errors["by"])][:9]
    rows = -(-len(names) // 3)
    with styled_figure(8.4, 0.6 + 2.1 * rows) as figure:
        panels = figure.subplots(rows, min(3, len(names)), sharey=True, squeeze=False).ravel()
        for axes, name in zip(panels, names, strict=False):
            own = errors[errors["by"] == name][:8]
            x = np.arange(len(own))
            axes.axhline(0, color=GREY, lw=0.8)
            axes.plot(x, own["rmse"], "o-", color=INSIDE, label="RMSE")
            axes.plot(x, own["bias"], "s--", color=OUTSIDE, label="bias")
            labels = [
                f"{short(row.bin, 8) if np.isnan(row.middle) else format(row.middle, '.5g')}\n"
                + f"{row.coverage:.0%}" * bool(np.isfinite(row.coverage))
                for row in own.itertuples()
            ]
            axes.set_xticks(x, labels)
            axes.set(title=short(name), xlim=(-0.4, len(own) - 0.6))
        for axes in panels[len(names) :]:
            axes.set_axis_off()
        figure.supylabel(unit or "", fontsize=9)
        figure.supxlabel("Each quartile's median or each class, and its coverage", fontsize=9)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


def plot_correlations(diagnostics: Diagnostics, features: list[str] | None = None) -> Figure:
    """The correlations among up to 30 numeric features."""
    table = diagnostics.correlations
    names = [name for name in features or table if name in table][:_MOST_FEATURES]
    side = max(3.4, 2 + 0.17 * len(names))
    with styled_figure(side + 0.8, side) as figure:
        axes = figure.subplots()
        image = axes.imshow(table.loc[names, names], cmap=DIFFERENCES, vmin=-1, vmax=1)
        axes.set_xticks(range(len(names)), map(short, names), rotation=90)
        axes.set_yticks(range(len(names)), map(short, names))
        figure.colorbar(image, label="Pearson's r", shrink=0.8)
    return figure


def plot_agreement(pairs: pd.DataFrame, unit: str | None = None) -> Figure:
    """A `map` against its `reference`: as a scatter, and as Bland and Altman's differences."""
    difference, mean = pairs["map"] - pairs["reference"], (pairs["map"] + pairs["reference"]) / 2
    shown = pairs.sample(min(len(pairs), _MOST_POINTS), random_state=0).index
    dots = {"s": np.clip(300 / np.sqrt(len(shown)), 4, 25), "c": INSIDE, "alpha": 0.5, "lw": 0}
    with styled_figure(9.6, 4.6) as figure:
        left, right = figure.subplots(1, 2)
        left.scatter(pairs["map"][shown], pairs["reference"][shown], **dots)
        left.axline((mean.mean(), mean.mean()), slope=1, color="0.3", lw=0.8)
        left.set(xlabel=labelled("Map", unit), ylabel=labelled("Reference", unit))
        left.set_aspect("equal", "datalim")
        right.scatter(mean[shown], difference[shown], **dots)
        right.axhline(difference.mean(), color=OUTSIDE, label="mean difference")
        for sign, label in [(1, "95% limits of agreement"), (-1, None)]:
            limit = difference.mean() + sign * 1.96 * difference.std()
            right.axhline(limit, color=OUTSIDE, ls="--", lw=1, label=label)
        right.set(
            xlabel=labelled("Mean of the two", unit), ylabel=labelled("Map minus reference", unit)
        )
        figure.legend(loc="outside upper right", ncols=2)
    return figure
