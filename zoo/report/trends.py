"""Pictures of trends: their map, and zones' means through time."""

import math
import textwrap

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from zoo.data.dates import Date
from zoo.data.zones import WHOLE
from zoo.report.maps import Overview
from zoo.report.style import COLOURS, DIFFERENCES, labelled, short, styled_figure
from zoo.runtime.errors import InputError, listing
from zoo.runtime.files import PathLike

MOST_PANELS = 48
_MOST_MARKERS = 40
_UNCLEAR = "0.8"
_OPTIONAL = {"mean_lower": np.nan, "mean_upper": np.nan, "extrapolated": False}


def plot_trend(path: PathLike) -> Figure:
    """Sen's slope in every cell, and again where it is significant after adjustment."""
    overview = Overview.read(path, ["sen_slope", "p_adjusted"])
    slopes, (width, height) = overview.bands["sen_slope"], overview.inches
    rate = float(overview.tags.get("false_discovery_rate", 0.05))
    clear, known = overview.bands["p_adjusted"] < rate, ~np.isnan(slopes)
    dates = overview.tags.get("dates", "").split(",")
    reach = np.percentile(np.abs(slopes[known]), 98) if known.any() else 0
    scale = {"cmap": DIFFERENCES, "vmin": -(reach or 1), "vmax": reach or 1}
    with styled_figure(2 * width - 1, height + 0.3) as figure:
        left, right = figure.subplots(1, 2)
        span = f", {dates[0]} to {dates[-1]}" if dates[0] else ""
        image = overview.show(left, f"Sen's slope{span}", slopes, **scale)
        colours = matplotlib.colormaps[DIFFERENCES](image.norm(slopes))
        colours[known & ~clear] = matplotlib.colors.to_rgba(_UNCLEAR)
        share = clear.sum() / max(known.sum(), 1)
        overview.show(right, f"Significant after adjustment: {share:.0%} of cells", colours)
        figure.colorbar(image, ax=[left, right], label=overview.unit, shrink=0.8, extend="both")
        label = f"not significant at a false discovery rate of {rate:.0%}"
        figure.legend(handles=[Patch(color=_UNCLEAR, label=label)], loc="outside lower right")
    return figure


def plot_series(table: pd.DataFrame, unit: str | None = None) -> Figure:
    """Each zone's `mean` by `time` in a panel of its own, with any `mean_lower` and `mean_upper`.

    Rows that are `extrapolated` are dashed. Of many zones, the largest are drawn.
    """
    if absent := [name for name in ("zone", "time", "mean") if name not in table]:
        raise InputError(f"The table has no column {listing(absent)}. Give totals by date.")
    table, n_zones = _arranged(table)
    if unit is None and "mean_unit" in table:
        unit = next(iter(table["mean_unit"].dropna()), None)
    zones = table.groupby("zone", sort=False)
    columns = min(len(zones), 3 if len(zones) <= 9 else 4 if len(zones) <= 16 else 6)
    columns = 2 if len(zones) == 4 else columns
    rows = math.ceil(len(zones) / columns)
    size = (6.4, 3.4) if len(zones) == 1 else (10, 0.7 + rows * (2.2 if columns < 4 else 1.35))
    with styled_figure(*size) as figure:
        panels = figure.subplots(rows, columns, squeeze=False).ravel()
        for place, (axes, (zone, own)) in enumerate(zip(panels, zones, strict=False)):
            _draw_zone(axes, own)
            _time_axis(axes, table["at"], 8 if columns == 1 else 5 if columns < 4 else 3)
            room = 110 // columns
            axes.set_title(textwrap.fill(short(zone, 2 * room), room), loc="left", fontsize=9)
            axes.tick_params(labelsize=8, labelbottom=place >= len(zones) - columns)
            axes.xaxis.get_offset_text().set(visible=place >= len(zones) - columns, fontsize=8)
        for axes in panels[len(zones) :]:
            axes.remove()
        figure.supylabel(labelled("Mean", unit), fontsize=9)
        notes = ["Each zone has its own scale."] * (len(zones) > 1)
        notes += [f"The {len(zones)} largest of {n_zones:,} zones."] * (n_zones > len(zones))
        figure.legend(
            handles=_key(table, " ".join(notes)), loc="outside upper right", ncols=5, fontsize=8
        )
    return figure


def _arranged(table: pd.DataFrame) -> tuple[pd.DataFrame, int]:
    """The zones to draw, with `at` as years or as days, and the number of zones with a mean."""
    times = table["time"].astype(str)
    try:
        dates = {text: Date.of(text) for text in times.unique()}
    except ValueError as error:
        raise InputError(f"In the column 'time', {error}. Write 2016 or 2020-07-31.") from None
    yearly = all(date.period == "year" for date in dates.values())
    table = table.assign(
        zone=table["zone"].astype(str),
        at=times.map({text: d.start.year if yearly else d.start for text, d in dates.items()}),
        **{name: value for name, value in _OPTIONAL.items() if name not in table},
    )
    mapped = table[table["mean"].notna()]
    if mapped.empty:
        raise InputError("No zone has a mean to draw. Check that the zones lie on the map.")
    sizes = mapped.assign(size=mapped.get("mapped_ha", 1)).groupby("zone", sort=False)["size"].max()
    kept = sizes.mask(sizes.index == WHOLE, np.inf).nlargest(MOST_PANELS).index
    return table[table["zone"].isin(kept)], len(sizes)


def _draw_zone(axes: Axes, rows: pd.DataFrame) -> None:
    rows = rows.sort_values("at")
    past, ahead = rows[~rows["extrapolated"]], rows[rows["extrapolated"]].dropna(subset="mean")
    for part, colour, dashes in (past, COLOURS[0], "-"), (ahead, COLOURS[1], "--"):
        at, mean, lower, upper = (part[n] for n in ("at", "mean", "mean_lower", "mean_upper"))
        # A value between two gaps has no line to show it.
        alone = (mean.shift(1).isna() & mean.shift(-1).isna()).to_numpy()
        marked = alone | (part is past and len(part) <= _MOST_MARKERS)
        width = 1.2 if len(part) <= 2 * _MOST_MARKERS else 0.7
        axes.plot(at, mean, dashes, c=colour, lw=width, marker="o", ms=2.5, markevery=marked)
        if lower.notna().any():
            axes.fill_between(at, lower, upper, color=colour, alpha=0.2, lw=0)
            axes.vlines(at[alone], lower[alone], upper[alone], colour, alpha=0.4)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(axis="y", color="0.92")
    axes.set_axisbelow(True)


def _time_axis(axes: Axes, at: pd.Series, most_ticks: int) -> None:
    if margin := (at.max() - at.min()) / 25:
        axes.set_xlim(at.min() - margin, at.max() + margin)
    if at.dtype.kind == "M":
        locator = AutoDateLocator(minticks=2, maxticks=most_ticks + 1)
        axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
    else:
        years = MaxNLocator(most_ticks, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
        axes.xaxis.set_major_locator(years)
        axes.ticklabel_format(axis="x", useOffset=False)


def _key(table: pd.DataFrame, note: str) -> list:
    level = f"{100 * table['level'].max():g}% " if "level" in table else ""
    handles: list = [Patch(color="none", label=note)] * bool(note)
    kinds = [("mean", "-", "interval"), ("extrapolation", "--", "prediction interval")]
    for ahead, (name, dashes, interval) in enumerate(kinds):
        rows, colour = table[table["extrapolated"] == bool(ahead)], COLOURS[ahead]
        if rows["mean"].notna().any():
            handles.append(Line2D([], [], c=colour, ls=dashes, lw=1.2, label=name))
        if rows["mean_lower"].notna().any():
            handles.append(Patch(color=colour, alpha=0.2, lw=0, label=level + interval))
    return handles
