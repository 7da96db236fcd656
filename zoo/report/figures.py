"""The map, and observed against predicted."""

import textwrap

import numpy as np
import pandas as pd
import rasterio
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from zoo.data.grid import Grid
from zoo.data.ground import ground_points, parse_crs
from zoo.report.style import INSIDE, OUTSIDE, VALUES, WIDTHS, labelled, styled_figure
from zoo.runtime.files import PathLike
from zoo.validation.metrics import coverage, scores

_MOST_PIXELS_ACROSS = 1000
_MOST_POINTS = 5000


def plot_map(path: PathLike) -> Figure:
    """A map's prediction and, if it has bounds, the width of its interval."""
    with rasterio.open(path) as dataset:
        shrink = max(1, max(dataset.shape) / _MOST_PIXELS_ACROSS)
        shape = tuple(max(1, round(side / shrink)) for side in dataset.shape)
        bands = dict(zip(dataset.descriptions, dataset.read(out_shape=shape), strict=True))
        grid = Grid(parse_crs(dataset.crs), dataset.transform, *dataset.shape)
        tags, unit = dataset.tags(), dataset.units[0]
    target = tags.get("target", "value")
    panels = [(f"Predicted {target}", bands["prediction"], VALUES)]
    if "upper" in bands:
        title = f"Width of the {100 * float(tags['interval_level']):g}% interval"
        panels.append((title, bands["upper"] - bands["lower"], WIDTHS))

    cell_height, cell_width = _cell_sides(grid)
    tallness = grid.height * cell_height / (grid.width * cell_width)
    with styled_figure(5.6 * len(panels), np.clip(4.6 * tallness, 1.5, 8) + 0.5) as figure:
        for axes, (title, values, colours) in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            low, high = np.nanpercentile(values, [1, 99]) if np.isfinite(values).any() else (0, 1)
            if high - low < 1e-3 * abs(high):  # rounding noise must not look like a pattern
                low, high = high - abs(high) / 2, high + abs(high) / 2
            image = axes.imshow(
                values[:: 1 if grid.transform.e < 0 else -1],
                cmap=colours,
                vmin=low,
                vmax=high,
                extent=(0, grid.width * cell_width, 0, grid.height * cell_height),
                interpolation="nearest",
            )
            axes.set(title=title)
            axes.set_axis_off()
            figure.colorbar(image, label=unit or "", shrink=0.8, extend="both")
            _scale_bar(axes, grid.width * cell_width)
    return figure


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


def _cell_sides(grid: Grid) -> np.ndarray:
    """The ground height and width, in metres, of the middle cell."""
    steps = np.add([[0, 1, 0], [0, 0, 1]], [[grid.height // 2], [grid.width // 2]])
    points = ground_points(*grid.coordinates(*steps), grid.crs)
    return np.nan_to_num(np.linalg.norm(points[1:] - points[0], axis=1), nan=1, posinf=1)


def _scale_bar(axes: Axes, metres_across: float) -> None:
    power = 10 ** np.floor(np.log10(metres_across / 4))
    length = max(step * power for step in (1, 2, 5) if step * power <= metres_across / 4)
    label = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
    bar = AnchoredSizeBar(
        axes.transData,
        length,
        label,
        "upper left",
        frameon=False,
        sep=3,
        borderpad=0.2,
        size_vertical=metres_across / 250,
        bbox_to_anchor=(0, 0),
        bbox_transform=axes.transAxes,
    )
    axes.add_artist(bar)
