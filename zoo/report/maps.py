"""Pictures of maps, with units and a scale bar."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import rasterio
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure, SubFigure
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from zoo.data.grid import Grid
from zoo.data.ground import ground_points, parse_crs, reproject_points
from zoo.data.schema import place_of
from zoo.report.style import DIFFERENCES, OUTSIDE, VALUES, WIDTHS, styled_figure
from zoo.runtime.errors import InputError, listing
from zoo.runtime.files import PathLike

_MOST_PIXELS_ACROSS = 1000
_MOST_POINTS = 5000


@dataclass(frozen=True)
class Overview:
    """A map's bands, shrunk to the size of a picture."""

    bands: dict[str, np.ndarray]
    grid: Grid
    tags: dict[str, str]
    unit: str | None

    @classmethod
    def read(cls, path: PathLike, needs: Sequence[str] = ()) -> Overview:
        with rasterio.open(path) as dataset:
            if absent := [name for name in needs if name not in dataset.descriptions]:
                raise InputError(f"{path} has no band {listing(absent)}. Give one of our maps.")
            shrink = max(1, max(dataset.shape) / _MOST_PIXELS_ACROSS)
            shape = tuple(max(1, round(side / shrink)) for side in dataset.shape)
            bands = dict(zip(dataset.descriptions, dataset.read(out_shape=shape), strict=True))
            grid = Grid(parse_crs(dataset.crs), dataset.transform, *dataset.shape)
            return cls(bands, grid, dataset.tags(), dataset.units[0])

    @property
    def metres(self) -> tuple[float, float]:
        """The ground width and height, by the middle cell's."""
        grid = self.grid
        steps = np.add([[0, 1, 0], [0, 0, 1]], [[grid.height // 2], [grid.width // 2]])
        points = ground_points(*grid.coordinates(*steps), grid.crs)
        sides = np.nan_to_num(np.linalg.norm(points[1:] - points[0], axis=1), nan=1, posinf=1)
        return sides[1] * grid.width, sides[0] * grid.height

    @property
    def inches(self) -> tuple[float, float]:
        """The size of one panel."""
        width, height = self.metres
        return 5.6, float(np.clip(4.6 * height / width, 1.5, 8) + 0.5)

    @property
    def value_panels(self) -> list[tuple[str, np.ndarray, str, str | None]]:
        target, bands = self.tags.get("target", "value"), self.bands
        if {"mean", "sd"} <= bands.keys():
            return [
                (f"Mean {target} of the refits", bands["mean"], VALUES, self.unit),
                ("SD of the refits (model variance only)", bands["sd"], WIDTHS, self.unit),
            ]
        if "difference" in bands:
            return [("Map minus reference", bands["difference"], DIFFERENCES, self.unit)]
        panels = [(f"Predicted {target}", next(iter(bands.values())), VALUES, self.unit)]
        if "upper" in bands:
            title = f"Width of the {100 * float(self.tags['interval_level']):g}%"
            kinds = {"": "prediction interval", "credible_": "credible interval of the mean"}
            panels += [
                (f"{title} {kind}", bands[f"{at}upper"] - bands[f"{at}lower"], WIDTHS, self.unit)
                for at, kind in kinds.items()
                if f"{at}upper" in bands
            ]
        return panels

    def draw(
        self, axes: Axes, title: str, values: np.ndarray, colours: str, unit: str | None
    ) -> None:
        low, high = np.nanpercentile(values, [1, 99]) if np.isfinite(values).any() else (0, 1)
        if colours == DIFFERENCES:
            high = max(-low, high) or 1
            low = -high
        elif high - low < 1e-3 * abs(high):  # rounding noise must not look like a pattern
            low, high = high - abs(high) / 2, high + abs(high) / 2
        image = self.show(axes, title, values, cmap=colours, vmin=low, vmax=high)
        axes.figure.colorbar(image, ax=axes, label=unit or "", shrink=0.8, extend="both")

    def show(self, axes: Axes, title: str, values: np.ndarray, **colouring: Any) -> Any:
        width, height = self.metres
        image = axes.imshow(
            values[:: 1 if self.grid.transform.e < 0 else -1],
            extent=(0, width, 0, height),
            interpolation="nearest",
            **colouring,
        )
        axes.set(title=title)
        axes.set_axis_off()
        _scale_bar(axes, width)
        return image


def plot_map(path: PathLike, panel: int | None = None) -> Figure:
    """A map's prediction (panel 0), and the width of each kind of interval that it has."""
    overview = Overview.read(path)
    panels, (width, height) = overview.value_panels, overview.inches
    panels = panels if panel is None else [panels[panel]]
    with styled_figure(width * len(panels), height) as figure:
        draw_panels(figure, overview, panels)
    return figure


def draw_panels(figure: Figure | SubFigure, overview: Overview, panels: list) -> None:
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        overview.draw(axes, *panel)


def plot_applicability(path: PathLike, X: pd.DataFrame | None = None) -> Figure:
    """The cells outside the area of applicability, and the plots of `X` if it is given."""
    overview = Overview.read(path, ["applicable"])
    with styled_figure(*overview.inches) as figure:
        axes, inside = figure.subplots(), "0.85"
        # A picture's pixel may hold several cells, and shows their share.
        colours = LinearSegmentedColormap.from_list("share", [OUTSIDE, inside])
        overview.show(
            axes, "Applicability", overview.bands["applicable"], cmap=colours, vmin=0, vmax=1
        )
        handles: list = [Patch(color=inside, label="inside"), Patch(color=OUTSIDE, label="outside")]
        if X is not None:
            x, y = place_of(X.sample(min(len(X), _MOST_POINTS), random_state=0))
            grid, (width, height) = overview.grid, overview.metres
            assert grid.crs is not None
            rows, columns = grid.positions(
                *reproject_points(x, y, parse_crs(X.attrs["crs"]), grid.crs)
            )
            up = 1 - rows / grid.height if grid.transform.e < 0 else rows / grid.height
            handles += axes.plot(
                columns / grid.width * width, up * height, "k.", ms=2, label="plot"
            )
            axes.set(xlim=(0, width), ylim=(0, height))
        figure.legend(handles=handles, loc="outside lower right", ncols=3)
    return figure


def plot_dissimilarity(path: PathLike) -> Figure:
    """How unlike the plots each cell is."""
    overview = Overview.read(path, ["dissimilarity"])
    title = f"Dissimilarity (outside above {float(overview.tags['dissimilarity_threshold']):.2g})"
    with styled_figure(*overview.inches) as figure:
        unit = "mean distances between plots"
        overview.draw(figure.subplots(), title, overview.bands["dissimilarity"], "cividis", unit)
    return figure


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
