"""One cloud-free image from many scenes, for all of them or for each year."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from zoo.data.grid import Grid
from zoo.data.nodata import Nodata
from zoo.data.schema import CLEAR_VIEWS
from zoo.data.sources.base import Source
from zoo.data.sources.files import FileSource
from zoo.data.sources.opening import open_sources
from zoo.data.sources.patterns import YEAR
from zoo.data.stack import Stack
from zoo.data.writer import check_raster_path
from zoo.mapping.layers import Prepared, write_layers
from zoo.runtime.errors import InputError, listing, warn
from zoo.runtime.files import PathLike, scratch_folder
from zoo.runtime.progress import log
from zoo.runtime.threads import thread_budget, thread_count
from zoo.sensors import reducers
from zoo.sensors.mosaic import common_grid
from zoo.sensors.products.downloads import STEP_TAG
from zoo.sensors.seasons import COMPOSITE, scene_files, seasons_of, years_in
from zoo.sensors.survey import tags_of

MOST_SCENES = 500
_METHODS = ("median", "mean", "medoid")
# Of all threads' blocks together. With fewer cells in a block, each tile would be decoded often.
_MOST_VALUES = 250_000_000
# Scenes whose high values differ by more are on different scales.
_MOST_APART = 50


def prepare_composite(
    scenes: PathLike | Iterable[PathLike],
    out: PathLike,
    *,
    method: str = "median",
    years: int | str | Sequence[int] = (),
    days: str | Sequence[int] = (),
    fill_gaps: bool = False,
    like: PathLike | None = None,
    nodata: Sequence[str | float] = (),
    jobs: int | None = None,
    overwrite: bool = False,
) -> list[Prepared]:
    """Write the bands that all scenes share, and `clear_views`, the number behind each cell.

    Parameters
    ----------
    scenes
        Masked scenes, or their folder, as `prepare_landsat` and `prepare_sentinel2` write them.
    out
        With `{year}` in the file's name, each year gets its own composite, on one grid.
    method
        "median" or "mean" for each band, or "medoid": the one view that is nearest to the others.
    years, days
        Such as "2018-2023", and the days of the year "152-243".
    fill_gaps
        A cell without a clear view in a year is interpolated from the nearest years that have one.
    like
        A raster whose grid to use. By default the first scene's, grown to hold them all.
    """
    if (method := method.lower()) not in _METHODS:
        raise InputError(f"--method cannot be {method!r}. Choose median, mean or medoid.")
    out, files = Path(out), scene_files(scenes)
    if not (yearly := YEAR in out.name) and (fill_gaps or YEAR in str(out)):
        raise InputError(f"For yearly composites, put {YEAR} in the name of the --out file itself.")
    # Gaps are filled from the nearest years, also from those that are not written.
    seasons = seasons_of(files, () if fill_gaps else years, days, dated=yearly)
    if not yearly:
        seasons = {0: [path for paths in seasons.values() for path in paths]}
    wanted = years_in(years) or range(min(seasons), max(seasons) + 1) if fill_gaps else seasons
    paths = {year: out.with_name(out.name.replace(YEAR, str(year))) for year in sorted(wanted)}
    for path in paths.values():
        check_raster_path(path, overwrite, [*files, *filter(None, [like])])
    if empty := [year for year, own in seasons.items() if not own]:
        warn(f"No scene is from {listing(empty)}. --fill-gaps would interpolate those years.")
    seasons = {year: own for year, own in seasons.items() if own}
    job = _Job.of(seasons, method, like, nodata)

    with thread_budget(jobs), scratch_folder(out.parent) as scratch:
        written = {
            year: job.composite(own, scratch / out.name.replace(YEAR, str(year)))
            for year, own in seasons.items()
        }
        if not any(each.valid_cells for each in written.values()):
            raise InputError("No scene has a clear cell on the grid. Check the scenes, and --like.")
        job.check_scales()
        if fill_gaps:
            drafts = {year: each.path for year, each in written.items()}
            written = {
                y: job.filled(drafts, y, scratch / "filled" / p.name) for y, p in paths.items()
            }
        return [
            replace(each, path=each.path.replace(paths[year])) for year, each in written.items()
        ]


@dataclass(frozen=True)
class _Job:
    """The grid and the bands, with their units, that all of a call's composites have."""

    grid: Grid
    units: dict[str, str | None]
    method: str
    nodata: Nodata
    highs: dict[Path, list[float]] = field(default_factory=dict)

    @classmethod
    def of(cls, seasons: dict[int, list[Path]], method: str, like: Any, nodata: Any) -> _Job:
        if (most := max(map(len, seasons.values()))) > MOST_SCENES:
            raise InputError(
                f"A composite takes up to {MOST_SCENES} scenes, not {most}. Narrow --years."
            )
        opened = {path: open_sources(path) for own in seasons.values() for path in own}
        bands = {path: _bands_of(sources) for path, sources in opened.items()}
        first, *_ = bands
        units = dict(bands[first])
        for path, own in bands.items():
            if CLEAR_VIEWS in own:
                raise InputError(f"{path} is a composite already. Give the scenes.")
            if not (units := {name: unit for name, unit in units.items() if name in own}):
                raise InputError(
                    f"{path} has the bands {listing(own)}, and shares none with the scenes before "
                    f"it, such as {first}. Give scenes of one kind."
                )
        if left_out := {name for own in bands.values() for name in own} - units.keys():
            warn(f"Not all scenes have {listing(sorted(left_out))}, so the composite lacks them.")
        if method == "mean" and "dB" in units.values():
            raise InputError("A mean of decibels is too low. `zoo prepare sar` averages in power.")
        grid = common_grid([sources[0].grid for sources in opened.values()], like)
        _check_distinct(opened)
        return cls(grid, units, method, Nodata.parse(nodata).bound_to(list(units)))

    def composite(self, scenes: list[Path], out: Path) -> Prepared:
        log.info(f"{out.name}: the {self.method} of {len(scenes)} scenes.")
        names = list(self.units)
        # Kelvins would outweigh all reflectances in a distance.
        judged = np.flatnonzero([name != "thermal" or len(names) == 1 for name in names])

        def compute(window: Window, values: np.ndarray) -> np.ndarray:
            views = values.reshape(len(scenes), len(names), -1)
            if self.method == "medoid":
                reduced = reducers.medoid(views, judged)
            else:
                reduced = getattr(reducers, self.method)(views)
            for path, sample in zip(scenes, np.abs(views[:, judged, ::101]), strict=True):
                if len(known := sample[sample > 0]):
                    self.highs.setdefault(path, []).append(np.sort(known)[len(known) * 9 // 10])
            count = sum(~np.isnan(view[judged].sum(axis=0)) for view in views)
            return np.vstack([reduced, count], dtype=np.float32).reshape(-1, *values.shape[1:])

        sources = [each for i, path in enumerate(scenes) for each in _numbered(path, i)]
        nodata = [_numbered_fill(e, i) for e in self.nodata.entries for i in range(len(scenes))]
        with Stack(sources, grid=self.grid, nodata=dict.fromkeys(nodata)) as stack:
            stack.select([f"{name} #{i + 1}" for i in range(len(scenes)) for name in names])
            stack.most_values = _MOST_VALUES
            affordable = _MOST_VALUES // (len(stack.names) * int(np.prod(stack.block_shape)))
            with thread_budget(max(1, min(thread_count(), affordable))):
                return self._write(stack, compute, out, {"scenes": len(scenes)})

    def check_scales(self) -> None:
        highs = sorted((max(values), path) for path, values in self.highs.items())
        if highs and highs[-1][0] > _MOST_APART * highs[0][0]:
            raise InputError(
                f"{highs[0][1]} has values up to about {highs[0][0]:.3g}, and {highs[-1][1]} up to "
                f"{highs[-1][0]:.3g}. Bring the scenes onto one scale, or leave one of them out."
            )

    def filled(self, drafts: dict[int, Path], year: int, out: Path) -> Prepared:
        """Linear between the nearest years with a value, and level beyond the first and last."""
        with ExitStack() as closing:
            stacks = {y: closing.enter_context(Stack(path)) for y, path in drafts.items()}
            nearest = min(stacks, key=lambda other: abs(other - year))

            def compute(window: Window, values: np.ndarray) -> np.ndarray:
                if nearest != year:
                    values[:-1], values[-1] = np.nan, 0
                gaps = np.isnan(values[:-1])
                before, back = _nearest(stacks, range(year - 1, min(stacks) - 1, -1), window, gaps)
                after, on = _nearest(stacks, range(year + 1, max(stacks) + 1), window, gaps)
                between = before + (after - before) * (year - back) / (on - back)
                values[:-1][gaps] = np.where(np.isnan(between), np.fmax(before, after), between)
                return values

            return self._write(stacks[nearest], compute, out, {"gaps": "filled along time"})

    def _write(self, stack: Stack, compute: Any, out: Path, tags: dict[str, Any]) -> Prepared:
        names, units = [*self.units, CLEAR_VIEWS], [*self.units.values(), None]
        tags = tags | {COMPOSITE: self.method}
        return write_layers(stack, names, compute, out, if_empty=None, units=units, tags=tags)


def _nearest(
    stacks: dict[int, Stack], years: range, window: Window, gaps: np.ndarray
) -> np.ndarray:
    """For each gap, the first value in these years and its year, or NaN."""
    found = np.full((2, np.count_nonzero(gaps)), np.nan)
    for year in (year for year in years if year in stacks):
        if not (lacking := np.isnan(found[0])).any():
            break
        found[0, lacking], found[1, lacking] = stacks[year].read(window)[:-1][gaps][lacking], year
    return found


def _check_distinct(opened: dict[Path, list[Source]]) -> None:
    """Two copies of one scene would count as two views."""
    seen: dict[Any, Path] = {}
    for path, sources in opened.items():
        scene = tags_of(path).get(STEP_TAG)
        if scene and (first := seen.setdefault((scene, sources[0].grid.transform), path)) != path:
            raise InputError(f"{first} and {path} are both the scene {scene}. Leave one out.")


def _bands_of(sources: list[Source]) -> dict[str, str | None]:
    """Units by name. A band that is named after its file goes by its number."""
    for source in sources:
        stem = Path(source.label).stem
        source.bands = [
            replace(b, name=f"band_{b.index}") if b.name in (stem, f"{stem}_{b.index}") else b
            for b in source.bands
        ]
    return {band.name: band.unit for source in sources for band in source.bands}


def _numbered(path: Path, number: int) -> list[Source]:
    _bands_of(sources := open_sources(path))
    for source in sources:
        source.bands = [replace(band, name=f"{band.name} #{number + 1}") for band in source.bands]
        if isinstance(source, FileSource):
            source.stays_open = False
    return sources


def _numbered_fill(entry: str | float, number: int) -> str:
    name, _, value = str(entry).rpartition("=")
    return f"{name.strip()} #{number + 1}={value}" if name else value
