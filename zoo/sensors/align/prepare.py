"""`zoo prepare align`: predictors of any grid and time step as one NetCDF file."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from zoo.data.cubes.writer import check_cube_path, write_cube
from zoo.data.dates import Date
from zoo.data.grid import Grid
from zoo.data.ground import reproject_points
from zoo.data.names import match_names
from zoo.data.options import as_names
from zoo.data.sources.base import Source
from zoo.data.stack import Stack
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, listing, warn
from zoo.runtime.files import PathLike
from zoo.runtime.progress import counted, log
from zoo.runtime.threads import job_limit
from zoo.sensors.align.area import output_grid
from zoo.sensors.align.diffusion import Diffusion, check_diffusion
from zoo.sensors.align.timeline import STEPS, output_dates
from zoo.sensors.align.tracks import Track, no_values

FILLS = ("interpolate", "diffusion", "none")
MOST_VALUES_IN_A_DATE = 2**27


@dataclass(frozen=True)
class Aligned(Shown):
    """A written cube. For each band, the share of its values that were filled, or left missing."""

    path: Path
    grid: Grid
    dates: tuple[Date, ...]
    filled: dict[str, float]
    missing: dict[str, float]

    def __fspath__(self) -> str:
        return str(self.path)


def prepare_align(
    rasters: Any,
    out: PathLike,
    *,
    bounds: str | Sequence[float] | None = None,
    resolution: float | None = None,
    like: PathLike | None = None,
    dates: str | Sequence[str] = (),
    step: str | None = None,
    fill: str = "interpolate",
    categorical: str | Sequence[str] = (),
    nodata: Sequence[str | float] = (),
    seed: int = 0,
    jobs: int | None = None,
    overwrite: bool = False,
) -> Aligned:
    """Put cubes, dated files and static rasters on one grid and one time axis, without gaps.

    Steps that are shorter than the output's are averaged. Longer ones are interpolated between
    their middles.

    Parameters
    ----------
    rasters
        Each as `[NAME=]FILE`, a glob, a path with `{year}` or `{date}`, or xarray data.
    bounds
        West, south, east and north in degrees. By default the area that all inputs cover.
    resolution
        In degrees, by default 0.1. Cell edges lie on its multiples.
    like
        A raster whose grid to use instead.
    dates
        Such as "2021" or "2021-03..2021-09". By default all that every input spans.
    step
        "day", "month" or "year". By default that of the most finely dated input.
    fill
        "interpolate" in time and space, "diffusion" for ForestDiffusion, or "none".
    categorical
        Bands of classes, which are never averaged.
    """
    for option, value, known in [("--fill", fill, FILLS), ("--step", step or "day", STEPS)]:
        if value not in known:
            raise InputError(f"{option} cannot be {value!r}. Choose from: {listing(known)}.")
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed cannot be {seed}. Give a whole number from 0 to {2**32 - 1}.")
    single = isinstance(rasters, str | os.PathLike) or hasattr(rasters, "dims")
    with job_limit(jobs), ExitStack() as closing:
        stacks = [
            closing.enter_context(Stack([raster], nodata=nodata, cubes=True))
            for raster in ([rasters] if single else rasters)
        ]
        files = [file for stack in stacks for file in stack.files]
        check_cube_path(out, overwrite, files if like is None else [*files, like])
        chosen = output_dates(stacks, as_names(dates), step)
        names = _distinct_names(stacks)
        classes = match_names(as_names(categorical), names, "--categorical", "the inputs' bands")
        sources = [source for stack in stacks for source in stack.sources]
        grid = output_grid(sources, bounds, resolution, like)
        _check_size(grid, names)
        if fill == "diffusion":
            dated_bands = sum(len(stack.names) for stack in stacks if stack.dates)
            check_diffusion(grid.height * grid.width * len(chosen) * dated_bands)
        for source in sources:
            _check_cover(source, grid, fill)
        for stack in stacks:
            stack.bind_nodata(names)
            stack.put_on(grid)
            stack.select(stack.names, classes)
        frames = _Frames(stacks, classes, fill)
        if fill == "diffusion":
            frames.fit(chosen, seed)
        tags = {"fill": fill}
        units = [band.unit for source in sources for band in source.bands]
        blocks = frames.blocks(chosen, f"Writing {Path(out).name}")
        write_cube(out, grid, names, chosen, blocks, units=units, tags=tags, overwrite=overwrite)
    filled, missing = (
        dict(zip(names, (each / len(chosen)).tolist(), strict=True))
        for each in (frames.filled, frames.missing)
    )
    return Aligned(Path(out), grid, tuple(chosen), filled, missing)


class _Frames:
    """All bands by date. `filled` and `missing` sum each band's shares over the dates written."""

    def __init__(self, stacks: Sequence[Stack], classes: Sequence[str], fill: str) -> None:
        self._owners = [(stack, name) for stack in stacks for name in stack.names]
        self.filled, self.missing = np.zeros((2, len(self._owners)))
        self._diffusion: Diffusion | None = None
        self._grid, self._fill = stacks[0].grid, fill
        self._tracks = []
        for stack in stacks:
            is_class = np.isin(stack.names, classes)
            # Drawn anew for each date, a static band would not stay static.
            drawn = ~is_class & (fill == "diffusion" and bool(stack.dates))
            self._tracks.append(Track(stack, is_class, ~drawn & (fill != "none")))

    def fit(self, dates: Sequence[Date], seed: int) -> None:
        log.info("Fitting ForestDiffusion on a sample of the predictors.")
        frames = (self._at(date)[0] for date in counted(dates, "Sampling"))
        self._diffusion = Diffusion(frames, dates, len(self._owners), seed)
        if len(self._diffusion.empty):
            raise no_values(*self._owners[self._diffusion.empty[0]])

    def blocks(self, dates: Sequence[Date], title: str) -> Iterator[tuple[int, Window, np.ndarray]]:
        for position, date in enumerate(counted(dates, title)):
            values, filled = self._at(date)
            self.filled += filled
            if self._fill != "interpolate":
                gaps = np.isnan(values).mean(axis=(1, 2))
                if self._diffusion:
                    self._diffusion.fill(values, date)
                    self.filled += gaps
                else:
                    self.missing += gaps
            yield position, self._grid.whole, values
        if self.missing.max() == len(dates):
            raise no_values(*self._owners[self.missing.argmax()])

    def _at(self, date: Date) -> tuple[np.ndarray, np.ndarray]:
        values, filled = zip(*(track.at(date) for track in self._tracks), strict=True)
        return np.concatenate(values), np.concatenate(filled)


def _distinct_names(stacks: Sequence[Stack]) -> list[str]:
    names = [name for stack in stacks for name in stack.names]
    if doubled := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"More than one band is named {listing(doubled)}. If their files continue each other "
            "in time, give them as one pattern in quotes, such as 'era5_*.nc'. Else tell them "
            "apart with NAME=FILE."
        )
    return names


def _check_size(grid: Grid, names: Sequence[str]) -> None:
    if (values := grid.height * grid.width * len(names)) > MOST_VALUES_IN_A_DATE:
        raise InputError(
            f"One date would have {values:,} values ({grid.height:,} × {grid.width:,} cells in "
            f"{len(names)} bands), and up to {MOST_VALUES_IN_A_DATE:,} are held in memory. Give a "
            "smaller area, a coarser grid or fewer inputs."
        )


def _check_cover(source: Source, grid: Grid, fill: str) -> None:
    """Values beyond an input's edge are guesses, so the user is told."""
    if source.grid.crs is None or grid.crs is None:
        return
    axes = (np.linspace(0.5, n - 0.5, min(n, 200)) for n in (grid.height, grid.width))
    x, y = grid.coordinates(*(each.ravel() for each in np.meshgrid(*axes)))
    share = (source.grid.cells(*reproject_points(x, y, grid.crs, source.grid.crs)) >= 0).mean()
    if 0 < share < 0.995 and fill != "none":
        warn(
            f"{source.label} covers only {share:.0%} of the output's area. The rest is "
            "extrapolated: give smaller --bounds, or --fill none."
        )
