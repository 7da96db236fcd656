"""A map of XCO₂, and any other product, against ground stations."""

from itertools import cycle, product

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from zoo.mapping.agreement.pairs import AGAINST
from zoo.report.style import COLOURS, INSIDE, OUTSIDE, short, styled_figure
from zoo.validation.metrics import scores

_XCO2 = "XCO₂ (ppm)"


def plot_station_series(pairs: pd.DataFrame, against: str = "other product") -> Figure:
    """Each station's means through time, with the map, its interval and the other product."""
    stations = pairs.assign(date=pd.to_datetime(pairs["date"])).groupby("station")
    columns = 1 + (stations.ngroups > 4) + (stations.ngroups > 12)
    rows = -(-stations.ngroups // columns)
    with styled_figure(5.6 + 2.8 * columns, 0.9 + 2.1 * rows) as figure:
        panels = figure.subplots(rows, columns, sharex=True, squeeze=False).ravel()
        for axes, (name, own) in zip(panels, stations, strict=False):
            dots = {"data": own, "ls": "", "ms": np.clip(40 / np.sqrt(len(own)), 1.5, 5)}
            if "lower" in own and "upper" in own:
                ends = own["date"], own["lower"], own["upper"]
                axes.vlines(*ends, color=INSIDE, alpha=0.25, lw=1.5, label="map's interval")
            if AGAINST in own:
                axes.plot("date", AGAINST, marker="^", color=OUTSIDE, label=short(against), **dots)
            axes.plot("date", "map", marker="o", color=INSIDE, label="map", **dots)
            axes.plot("date", "reference", marker="x", mew=0.8, color="k", label="TCCON", **dots)
            axes.set(title=short(name), ylabel=_XCO2)
            axes.ticklabel_format(axis="y", useOffset=False)
            axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=9))
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
            if pairs["date"].nunique() == 1:  # else the axis would span years
                axes.set_xlim(own["date"].iloc[0] + pd.to_timedelta([-3, 3], "D"))
        for axes in panels[stations.ngroups :]:
            axes.set_axis_off()
        entries = panels[0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside upper right", ncols=4, markerscale=1.5)
    return figure


def plot_station_scatter(pairs: pd.DataFrame, against: str = "other product") -> Figure:
    """The map, and beside it the other product, against the stations' means."""
    titles = {"map": "Map"} | ({AGAINST: short(against)} if AGAINST in pairs else {})
    values = pairs[["reference", *titles]].to_numpy()
    ends = np.array([values.min(), values.max()]) + np.array([-0.05, 0.05]) * (np.ptp(values) or 1)
    stations = pairs.groupby("station")
    size = np.clip(300 / np.sqrt(len(pairs)), 4, 25)
    with styled_figure(0.4 + 4.6 * len(titles), 5.3 + 0.2 * (stations.ngroups // 4)) as figure:
        panels = figure.subplots(1, len(titles), squeeze=False)[0]
        for axes, (column, title) in zip(panels, titles.items(), strict=True):
            looks = cycle(product("o^sDv", COLOURS))
            for (name, own), (marker, colour) in zip(stations, looks, strict=False):
                points = own[column], own["reference"], size, colour
                axes.scatter(*points, marker=marker, alpha=0.6, lw=0, label=short(name, 16))
            axes.plot(ends, ends, color="0.3", lw=0.8)
            score = scores(pairs["reference"], pairs[column])
            axes.set(
                xlim=ends,
                ylim=ends,
                xlabel=f"{title}, {_XCO2}",
                ylabel=f"TCCON, {_XCO2}",
                title=f"RMSE {score['rmse']:.2f}, bias {score['bias']:+.2f}, n = {len(pairs):,}",
            )
            axes.ticklabel_format(useOffset=False)
        entries = panels[0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside lower center", ncols=4, markerscale=1.5)
    return figure
