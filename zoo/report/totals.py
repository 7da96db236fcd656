"""Pictures of zone totals."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from zoo.report.maps import Overview, draw_panels
from zoo.report.style import INSIDE, OUTSIDE, labelled, rows_figure, short, styled_figure
from zoo.report.words import amount, scaled, with_interval
from zoo.runtime.files import PathLike

MOST_ZONES = 25


def plot_totals(totals: pd.DataFrame, column: str = "mean") -> Figure:
    """The "mean" or the "total" of the largest zones, with its interval."""
    table = largest_zones(totals if column == "mean" or len(totals) == 1 else totals[1:])
    with rows_figure(table["zone"]) as (figure, axes):
        for marker, colour, rows, label in _kinds(table):
            values, errors, unit = _estimates(table, column)
            places = np.flatnonzero(rows)
            axes.errorbar(
                values[rows], places, xerr=errors[:, rows], fmt=marker, c=colour, ms=4, label=label
            )
        axes.set(xlabel=labelled(f"{column.capitalize()}, with its interval", unit))
        axes.grid(axis="x", color="0.92")
        _legend(axes)
    return figure


def plot_summary(path: PathLike, totals: pd.DataFrame) -> Figure:
    """One picture of a study: its map, the width of its interval, and its totals."""
    overview, whole = Overview.read(path), totals.iloc[0]
    column = "total" if np.isfinite(whole["total"]) else "mean"
    table, (width, height) = (
        largest_zones(totals[1:] if len(totals) > 1 else totals),
        overview.inches,
    )
    with styled_figure(2 * width, height + 2.6) as figure:
        above, below = figure.subfigures(2, squeeze=False, height_ratios=[height, 2.6])[:, 0]
        draw_panels(above, overview, overview.value_panels[:2])
        axes = below.subplots()
        values, errors, unit = _estimates(table, column)
        for _, colour, rows, label in _kinds(table):
            axes.bar(
                np.flatnonzero(rows),
                values[rows],
                0.7,
                yerr=errors[:, rows],
                fc=colour,
                label=label,
            )
        room = max(4, 110 // len(table))
        names = [textwrap.fill(short(zone, 2 * room), room) for zone in table["zone"]]
        axes.set_xticks(range(len(table)), names)
        axes.set(xlabel="Zone", ylabel=labelled(column.capitalize(), unit))
        axes.set_title(
            f"{column.capitalize()} over {amount(whole['mapped_ha'], 'ha')}: "
            f"{with_interval(whole, column)}",
            loc="left",
            fontweight="bold",
        )
        _legend(axes)
    return figure


def largest_zones(totals: pd.DataFrame, most: int = MOST_ZONES) -> pd.DataFrame:
    """Those with the most mapped area, in their own order."""
    mapped = totals[totals["mapped_ha"].fillna(1) > 0]
    return mapped.loc[mapped["mapped_ha"].fillna(1).nlargest(most).index.sort_values()]


def _estimates(table: pd.DataFrame, column: str) -> tuple[np.ndarray, np.ndarray, str]:
    values, lower, upper = (table[column + end].to_numpy(float) for end in ("", "_lower", "_upper"))
    unit = table[f"{column}_unit"].iloc[0]
    factor, unit = scaled(np.nanmax(np.abs(values), initial=0), unit)
    return values / factor, np.abs([values - lower, upper - values]) / factor, unit


def _kinds(table: pd.DataFrame) -> list[tuple[str, str, np.ndarray, str | None]]:
    doubtful = table["note"].fillna("").str.contains("outside applicability").to_numpy()
    kinds = [
        ("o", INSIDE, ~doubtful, None),
        ("s", OUTSIDE, doubtful, "over a fifth outside applicability"),
    ]
    return [kind for kind in kinds if kind[2].any()]


def _legend(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
