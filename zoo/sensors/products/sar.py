"""Radar backscatter: Sentinel-1 RTC and PALSAR mosaics, averaged in power and written in dB."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from rasterio.windows import Window

from zoo.data.grid import Grid
from zoo.data.options import as_words
from zoo.data.stack import Stack
from zoo.data.writer import check_raster_path
from zoo.mapping.engine import map_blocks
from zoo.mapping.layers import Prepared, write_layers
from zoo.runtime.errors import InputError, choices, listing, warn
from zoo.runtime.files import PathLike
from zoo.runtime.progress import log, progress
from zoo.runtime.threads import job_limit
from zoo.sensors.mosaic import common_grid, lattice_on
from zoo.sensors.products.downloads import STEP_TAG, Inputs, downloads
from zoo.sensors.products.sar_files import POLARISATIONS, View, find_views, to_power
from zoo.sensors.products.screening import Computed, Layer, classes_to_drop, screened
from zoo.sensors.products.speckle import despeckled

_Formula = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Each band's name, unit and formula, from the like (a) and the crossed (b) polarisation in dB.
_COMBINATIONS: dict[str, list[tuple[str, str | None, _Formula]]] = {
    "sum": [("{a}_plus_{b}", "dB", np.add)],
    "difference": [("{a}_minus_{b}", "dB", np.subtract)],
    "ratio": [("{b}_over_{a}", None, lambda a, b: 10 ** ((b - a) / 10))],
    "squares": [
        ("{a}2_plus_{b}2", "dB^2", lambda a, b: a**2 + b**2),
        ("{a}2_minus_{b}2", "dB^2", lambda a, b: a**2 - b**2),
    ],
}
_ORBITS = {"apart": None, "merged": None, "ascending": "asc", "descending": "desc"}
_SCALES = ("power", "db", "amplitude", "palsar")
_CHUNK = 256


def prepare_sar(
    inputs: Inputs,
    out: PathLike,
    *,
    like: PathLike | None = None,
    scale: str | None = None,
    floor: float | None = None,
    lee: int | None = None,
    looks: float = 5.0,
    orbits: str = "apart",
    combine: str | Iterable[str] | None = None,
    keep: str | Iterable[str] = (),
    jobs: int | None = None,
    overwrite: bool = False,
) -> Prepared:
    """Write the mean backscatter of each polarisation in dB, and their combinations.

    Parameters
    ----------
    inputs
        Sentinel-1 RTC images or PALSAR mosaic tiles, as folders, archives or files.
    like
        A raster whose grid the output gets. By default the first image's grid holds them all.
    scale
        `power`, `db`, `amplitude`, or `palsar` for JAXA's digital numbers. By default each file's
        values and name tell.
    floor
        Values under this many dB are left out: by default -30 for Sentinel-1, none for PALSAR.
    lee, looks
        The Lee filter's window in cells, or 0 for no filter, and the images' equivalent number of
        looks. The window is by default 3 for Sentinel-1 and 0 for PALSAR.
    orbits
        `apart` gives Sentinel-1's bands the endings `_asc` and `_desc`. `ascending` and
        `descending` keep one direction, and `merged` averages both under plain names.
    combine
        Some of `sum`, `difference`, `ratio` and `squares`, or `none`. By default all.
    keep
        Classes of the provider's mask to leave in: layover, shadow and water.
    """
    scale = scale and scale.lower()
    kinds = [] if as_words(combine) == ["none"] else as_words(combine) or list(_COMBINATIONS)
    named = [("scale", scale or "db", _SCALES), ("orbits", orbits, _ORBITS)]
    for option, value, known in [*named, *(("combine", each, _COMBINATIONS) for each in kinds)]:
        if value not in known:
            raise InputError(f"--{option} {value} is not known. {choices(value, known)}")
    if lee and (lee < 0 or lee % 2 == 0):
        raise InputError(f"--lee is an odd number of cells, or 0 for no filter, but not {lee}.")
    if not looks > 0:
        raise InputError(f"--looks must be positive, such as 4.4, and not {looks:g}.")
    if floor is not None and not floor < 0:
        raise InputError(f"--floor is in dB and below zero, such as -30, but not {floor:g}.")
    dropped = classes_to_drop(["layover", "shadow", "water"], [], keep, ())
    with job_limit(jobs), downloads(inputs, Path(out)) as found:
        protected = [*found.inputs_among([Path(out)]), *([like] if like else [])]
        check_raster_path(out, overwrite, protected)
        groups = _by_band(find_views(found), orbits)
        views = [view for group in groups.values() for view in group]
        if not (views[0].is_palsar or scale == "palsar"):
            floor, lee = -30 if floor is None else floor, 3 if lee is None else lee
        reading = _Reading(scale, 0 if floor is None else 10 ** (floor / 10), lee, looks, dropped)
        grid = common_grid([view.grid for view in views], like)
        with h5py.File(found.scratch / "sums.h5", "w") as store:
            means, used = _means(groups, reading, grid, store)
            return _write(means, list(dict.fromkeys(kinds)), used, out, overwrite)


def _by_band(views: list[View], orbits: str) -> dict[str, list[View]]:
    unknown = [view.file.path.name for view in views if view.orbit is None]
    remedy = "Put asc or desc in the names of the files or their folders, or pass --orbits merged."
    if views[0].is_palsar:
        if _ORBITS[orbits]:
            raise InputError("A PALSAR mosaic has one pass for each cell. Leave out --orbits.")
    elif unknown and orbits != "merged":
        problem = f"The orbit direction of {listing(dict.fromkeys(unknown), 3)} is unknown"
        if len(unknown) < len(views) or _ORBITS[orbits]:
            raise InputError(f"{problem}. {remedy}")
        if max(Counter(view.polarisation for view in views).values()) > 1:
            warn(f"{problem}, so all images are averaged together. {remedy}")
    groups: dict[str, list[View]] = {}
    for view in sorted(views, key=lambda v: (v.orbit or "", POLARISATIONS.index(v.polarisation))):
        if _ORBITS[orbits] in (None, view.orbit):
            ending = f"_{view.orbit}" if view.orbit and orbits != "merged" else ""
            groups.setdefault(view.polarisation + ending, []).append(view)
    if not groups:
        raise InputError(f"None of the images is {orbits}. Leave out --orbits.")
    return groups


@dataclass(frozen=True)
class _Reading:
    scale: str | None
    least_power: float
    lee: int | None
    looks: float
    dropped: set[str]

    def power(self, view: View, closing: ExitStack) -> Computed:
        layer = Layer.of(view.file, closing, view.index)
        convert = to_power(view, layer, self.scale)

        def above_floor(stored: np.ndarray) -> np.ndarray:
            power = convert(stored)
            power[power < self.least_power] = np.nan
            return power

        source = screened("power", layer, view.flags(self.dropped, closing), above_floor)
        return despeckled(source, self.lee, self.looks) if self.lee else source


def _means(
    groups: dict[str, list[View]], reading: _Reading, grid: Grid, store: h5py.File
) -> tuple[list[Computed], list[View]]:
    """Sums and counts grow on disk, image by image. So neither memory nor open files add up."""
    means, empty = [], []
    used: list[View] = []
    shape, chunks = (
        (2, grid.height, grid.width),
        (min(_CHUNK, grid.height), min(_CHUNK, grid.width)),
    )
    with progress("Averaging", sum(map(len, groups.values()))) as advance:
        for name, views in groups.items():
            sums = store.create_dataset(name, shape, np.float32, chunks=(2, *chunks))
            before = len(used)
            for view in views:
                used += [view] * _add(view, reading, grid, sums)
                advance()
            if len(used) == before:
                empty.append(name)
            else:
                log.info(f"{name}: the mean of {len(used) - before} of {len(views)} images")
                means.append(Computed(name, name, grid, partial(_mean_in_db, sums)))
    if not means:
        raise InputError(
            "No cell has a value after the mask and the floor. Check that the images cover any "
            "raster given as --like, and check --scale, --floor and --keep."
        )
    if empty:
        warn(f"No cell has a value in {listing(empty)}, which is left out.")
    return means, used


def _add(view: View, reading: _Reading, grid: Grid, sums: h5py.Dataset) -> bool:
    """Whether the image gave any cell a value."""
    part, gave = _footprint(view.grid, grid), False
    if part is None:
        return False
    with (
        ExitStack() as closing,
        Stack(reading.power(view, closing), grid=grid.part(part)) as stack,
    ):
        for window, power in map_blocks(stack, lambda _, values, __: values[0], "Reading"):
            if (known := np.isfinite(power)).any():
                top, left = part.row_off + window.row_off, part.col_off + window.col_off
                cells = np.s_[:, top : top + window.height, left : left + window.width]
                sums[cells] += np.stack([np.where(known, power, 0), known])
                gave = True
    return gave


def _footprint(own: Grid, grid: Grid) -> Window | None:
    rows, columns = lattice_on(grid, own, 33)
    placed = np.isfinite(rows + columns)
    return grid.window_around(rows[placed], columns[placed], 4) if placed.any() else None


def _mean_in_db(sums: h5py.Dataset, window: Window) -> np.ndarray:
    total, count = sums[:, *window.toslices()]
    with np.errstate(invalid="ignore"):
        return 10 * np.log10(total / count)


def _write(
    means: list[Computed], kinds: list[str], views: Sequence[View], out: PathLike, overwrite: bool
) -> Prepared:
    names = [mean.label for mean in means]
    derived = []
    for first, name in enumerate(names):
        a, ending = name[:2], name[2:]
        b = {"vv": "vh", "hh": "hv"}.get(a)
        if b and b + ending in names:
            derived += [
                (pattern.format(a=a, b=b) + ending, unit, formula, [first, names.index(b + ending)])
                for kind in kinds
                for pattern, unit, formula in _COMBINATIONS[kind]
            ]

    def with_combinations(_: Window, db: np.ndarray) -> np.ndarray:
        return np.stack([*db, *(formula(*db[pair]) for *_, formula, pair in derived)])

    tags: dict[str, object] = {STEP_TAG: f"{len(views)} radar images"}
    if days := sorted({view.day for view in views if view.day}):
        tags |= {"first_date": days[0], "last_date": days[-1]}
        tags |= {"date": days[0]} if len(days) == 1 else {}
    with Stack(means, grid=means[0].grid) as stack:
        return write_layers(
            stack,
            [*names, *(name for name, *_ in derived)],
            with_combinations,
            out,
            if_empty=None,
            units=["dB"] * len(names) + [unit for _, unit, *_ in derived],
            tags=tags,
            overwrite=overwrite,
        )
