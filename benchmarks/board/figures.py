"""The leaderboard's picture: mean ranks, and accuracy against time."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from board.peers import PEERS
from zoo.report.style import COLOURS, GREY, short, styled_figure

# Further behind, a model would squeeze all the others into a line.
_MOST_BEHIND = 20
_CORNERS = [(x, y, side) for y in (2, -2, -9, 8) for x, side in [(5, "left"), (-5, "right")]]


def plot_standings(table: pd.DataFrame) -> Figure:
    colours = pd.Series([COLOURS[name in PEERS] for name in table.index], table.index)
    with styled_figure(10.5, max(3.5, 1 + 0.19 * len(table))) as figure:
        ranks, costs = figure.subplots(1, 2, width_ratios=(2, 3))
        rows = range(len(table))
        ranks.hlines(rows, table["rank_lower"], table["rank_upper"], [*colours])
        ranks.scatter(table["rank"], rows, 18, colours)
        ranks.set_yticks(rows, map(short, table.index))
        ranks.set(ylim=(len(table) - 0.4, -0.6), xlabel="Mean rank, with its 90% interval")
        ranks.set_title("Rank, with peers in orange" if PEERS.keys() & {*table.index} else "Rank")
        _plot_costs(costs, table, colours)
    return figure


def _plot_costs(axes: Axes, table: pd.DataFrame, colours: pd.Series) -> None:
    behind = 100 * (table["rmse_ratio"] - 1)
    shown = table.assign(behind=behind)[behind < _MOST_BEHIND].sort_values("fit_s")
    front = shown[shown["behind"] == shown["behind"].cummin()]
    axes.step(front["fit_s"], front["behind"], where="post", color=GREY, linewidth=0.8, zorder=0)
    axes.scatter(shown["fit_s"], shown["behind"], 18, colours[shown.index])
    axes.set(xscale="log", xlabel="Seconds to fit, on one core", ylabel="RMSE above the best, %")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: f"{seconds:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.margins(0.17, 0.08)
    axes.set_title(f"Accuracy against time, of those within {_MOST_BEHIND}%")
    axes.figure.draw_without_rendering()
    points = axes.transData.transform(shown[["fit_s", "behind"]])
    taken = [Bbox([point - 3, point + 3]) for point in points]
    for name, row in shown.iterrows():
        label = axes.annotate(short(name), row[["fit_s", "behind"]], (0, 0), size=7.5)
        label.set(anncoords="offset points", color=colours[name], in_layout=False)
        for x, y, side in _CORNERS:
            label.set(position=(x, y), horizontalalignment=side)
            if not label.get_window_extent().count_overlaps(taken):
                break
        taken.append(label.get_window_extent())
