"""Pictures of a change of stock: its map, its modes, and how it follows the first stock."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from zoo.dynamics.change.modes import MODES
from zoo.mapping.totals.table import Density
from zoo.report.maps import Overview
from zoo.report.style import COLOURS, DIFFERENCES, GREY, labelled, rows_figure, styled_figure
from zoo.report.totals import largest_zones
from zoo.runtime.files import PathLike

_COLOURS = dict(zip(MODES, ["0.82", COLOURS[2], COLOURS[4], COLOURS[0], COLOURS[1]], strict=True))


def change_drawings(change: Any) -> dict[str, Callable[[], Figure]]:
    return {
        "change": partial(plot_change, change.map),
        "modes": partial(plot_change_by_mode, change.table),
        "baseline": partial(plot_change_against_baseline, change.map),
    }


def plot_change(path: PathLike) -> Figure:
    """The map of the change, and of each cell's mode if there was a cover."""
    overview = Overview.read(path, ["change"])
    (width, height), count = overview.inches, 1 + ("mode" in overview.bands)
    with styled_figure(width * count, height) as figure:
        first, *others = figure.subplots(1, count, squeeze=False)[0]
        title = f"Change of stock, {overview.tags['from']} to {overview.tags['to']}"
        overview.draw(first, title, overview.bands["change"], DIFFERENCES, overview.unit)
        for axes in others:
            colours = ListedColormap(list(_COLOURS.values()))
            overview.show(axes, "Mode", overview.bands["mode"], cmap=colours, vmin=-0.5, vmax=4.5)
            patches = [Patch(color=c, label=mode.replace("_", " ")) for mode, c in _COLOURS.items()]
            axes.legend(handles=patches, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def plot_change_by_mode(table: pd.DataFrame) -> Figure:
    """Each zone's mean gains and losses by mode, and their sum with its interval."""
    table, unit = largest_zones(table), next(iter(table["mean_unit"].dropna()), None)
    places, net = np.arange(len(table)), table["change_mean"].to_numpy(float)
    per_area = Density.of(unit).hectares / table["mapped_ha"]
    with rows_figure(table["zone"]) as (figure, axes):
        gains, losses = np.zeros((2, len(table)))
        for mode in (mode for mode in (*MODES[1:], MODES[0]) if mode in table):
            values = (table[mode] * per_area).to_numpy(float)
            left, label = np.where(values < 0, losses, gains), mode.replace("_", " ")
            axes.barh(places, values, 0.7, left, color=_COLOURS[mode], label=label)
            gains, losses = gains + values.clip(min=0), losses + values.clip(max=0)
        bounds = table[["change_mean_lower", "change_mean_upper"]].to_numpy(float).T
        axes.errorbar(net, places, xerr=np.abs(bounds - net), fmt="ko", ms=3, lw=1, label="net")
        axes.axvline(0, color=GREY, lw=0.8)
        axes.use_sticky_edges = False
        axes.set(xlabel=labelled("Change of stock", unit))
        figure.legend(loc="outside upper right", ncols=3)
    return figure


def plot_change_against_baseline(path: PathLike) -> Figure:
    """How many cells have each first stock and change, and the mean change along the first."""
    overview = Overview.read(path, ["change", "before"])
    cells = pd.DataFrame({name: overview.bands[name].ravel() for name in ("before", "change")})
    cells = cells.dropna()
    with styled_figure(5.6, 4) as figure:
        axes = figure.subplots()
        if len(cells):
            counts = axes.hexbin(cells["before"], cells["change"], gridsize=45, bins="log", lw=0.1)
            figure.colorbar(counts, label="cells")
            means = cells.groupby(cells["before"].rank(pct=True) // 0.0501).mean()
            axes.plot(means["before"], means["change"], color=COLOURS[1], label="mean change")
            axes.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0)
        axes.axhline(0, color=GREY, lw=0.8)
        axes.set(
            xlabel=labelled(f"Stock, {overview.tags['from']}", overview.unit),
            ylabel=labelled(f"Change to {overview.tags['to']}", overview.unit),
        )
    return figure
