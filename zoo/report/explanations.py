"""Pictures of SHAP values, permutation importance and saliency."""

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from zoo.data.schema import as_classes
from zoo.explanation.shapley import ShapValues
from zoo.report.style import GREY, INSIDE, VALUES, labelled, rows_figure, short, styled_figure
from zoo.runtime.errors import InputError, choices

_MOST_FEATURES, _MOST_LINES, _MOST_GROUPS = 15, 100, 16
# By column: its label in full, and in short.
_MEASURES = {
    "rmse_rise": ("Rise in held-out RMSE when shuffled", "Rise in RMSE"),
    "saliency": ("Mean absolute gradient, for one SD of the band", "Saliency"),
}


def plot_shap_bars(shap: ShapValues, unit: str | None = None) -> Figure:
    """The mean absolute SHAP value of the leading features."""
    importance = shap.importance[:_MOST_FEATURES]
    with rows_figure(importance.index) as (figure, axes):
        axes.barh(range(len(importance)), importance, color=INSIDE)
        axes.set(xlabel=labelled("Mean absolute SHAP value", unit))
    return figure


def plot_shap_beeswarm(shap: ShapValues, unit: str | None = None) -> Figure:
    """A dot for each plot and feature, coloured by the feature's rank. Classes are grey."""
    names, random = shap.importance.index[:_MOST_FEATURES], np.random.default_rng(0)
    step = np.ptp(shap.values[names].to_numpy()) / 100 or 1
    with rows_figure(names) as (figure, axes):
        axes.axvline(0, color=GREY, lw=0.8)
        for place, name in enumerate(names):
            order = random.permutation(len(shap.values))
            values = shap.values[name].iloc[order].reset_index(drop=True)
            # Dots of about one value stack up, alternately above and below the line.
            rank = values.groupby(values // step).cumcount()
            offset = (rank + 1) // 2 * (-1.0) ** rank
            offset *= 0.4 / max(4, offset.abs().max())
            column = shap.features.get(name)
            colouring: dict = {"color": GREY}
            if column is not None and column.dtype.kind in "biuf":
                ranks = column.iloc[order].rank(pct=True).to_numpy(float, na_value=np.nan)
                colouring = {"color": _colours(ranks)}
            axes.scatter(values, place + offset, 6, lw=0, **colouring)
        axes.set(xlabel=labelled("SHAP value", unit))
        bar = figure.colorbar(
            ScalarMappable(cmap=VALUES), ax=axes, aspect=35, label="Feature value"
        )
        bar.set_ticks([0, 1], labels=["low", "high"])
    return figure


def plot_shap_dependence(
    shap: ShapValues, features: list[str] | None = None, unit: str | None = None
) -> Figure:
    """SHAP values against their feature's values: by default for the six leading features."""
    known = [name for name in shap.importance.index if name in shap.features]
    for name in set(features or ()) - set(known):
        raise InputError(f"No feature is named {name!r}. {choices(name, known)}")
    names = features or known[:6]
    rows = -(-len(names) // 3)
    with styled_figure(8.4, 0.3 + 2.3 * rows) as figure:
        panels = figure.subplots(rows, min(3, len(names)), sharey=True, squeeze=False).ravel()
        for axes, name in zip(panels, names, strict=False):
            x = shap.features[name]
            if x.dtype.kind not in "biuf":
                classes = as_classes(x)
                x = classes.codes + np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
                labels = [short(label, 8) for label in classes.categories]
                every = 1 + len(labels) // 8
                axes.set_xticks(range(0, len(labels), every), labels[::every])
            else:
                axes.locator_params("x", nbins=4)
            axes.axhline(0, color=GREY, lw=0.8)
            axes.scatter(x, shap.values[name], 7, INSIDE, alpha=0.6, lw=0)
            axes.set(xlabel=short(name))
        for axes in panels[len(names) :]:
            axes.set_axis_off()
        figure.supylabel(labelled("SHAP value", unit), fontsize=9)
    return figure


def plot_shap_decision(shap: ShapValues, unit: str | None = None) -> Figure:
    """For up to 100 plots, the way from the base value, at the bottom, to the prediction."""
    names = list(shap.importance.index)
    values = shap.values.sample(min(len(shap.values), _MOST_LINES), random_state=0)[names]
    steps = values.to_numpy()
    if len(names) > _MOST_FEATURES:
        kept = _MOST_FEATURES - 1
        steps = np.column_stack([steps[:, :kept], steps[:, kept:].sum(axis=1)])
        names = [*names[:kept], f"{len(names) - kept} others"]
    ways = shap.base + np.pad(steps[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
    heights = np.broadcast_to(np.arange(len(names), -1, -1) - 0.5, ways.shape)
    with rows_figure(names) as (figure, axes):
        axes.axvline(shap.base, color=GREY, lw=0.8)
        lines = LineCollection([*np.stack([ways, heights], axis=-1)], cmap=VALUES, lw=0.8)
        lines.set_array(ways[:, -1])
        axes.add_collection(lines)
        axes.autoscale(axis="x")
        axes.set(xlabel=labelled("Prediction", unit), ylim=(len(names) - 0.5, -0.5))
    return figure


def plot_importance(importance: pd.DataFrame, unit: str | None = None) -> Figure:
    """Permutation importance over all plots, with its SD over the shuffles; or a saliency."""
    table = importance[importance["group"] == "all"][:_MOST_FEATURES]
    column = next(name for name in _MEASURES if name in table)
    with rows_figure(table["feature"]) as (figure, axes):
        axes.barh(range(len(table)), table[column], xerr=table.get(f"{column}_sd"), color=INSIDE)
        axes.set(xlabel=labelled(_MEASURES[column][0], unit))
    return figure


def plot_importance_by_group(importance: pd.DataFrame, unit: str | None = None) -> Figure:
    """Permutation importance, or saliency, within each of the largest groups."""
    groups = importance["group"].unique()[: 1 + _MOST_GROUPS]
    features = importance["feature"].unique()[:_MOST_FEATURES]
    column = next(name for name in _MEASURES if name in importance)
    table = importance.pivot_table(column, "feature", "group").loc[features, groups]
    with rows_figure(features) as (figure, axes):
        image = axes.imshow(table.clip(lower=0), cmap="Blues", vmin=0, aspect="auto")
        axes.set_xticks(range(len(groups)), [short(group, 14) for group in groups], rotation=90)
        axes.set(xlabel="Group")
        figure.colorbar(image, label=labelled(_MEASURES[column][1], unit), aspect=35)
    return figure


def _colours(shares: np.ndarray) -> np.ndarray:
    colours = ScalarMappable(cmap=VALUES).get_cmap()
    return colours.with_extremes(bad=GREY)(shares)
