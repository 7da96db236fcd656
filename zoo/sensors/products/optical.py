"""What Landsat and Sentinel-2 share: each scene becomes one masked file, or is skipped."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

import numpy as np
from rasterio.enums import Resampling
from rasterio.windows import Window

from zoo.data.grid import Grid
from zoo.data.stack import Stack
from zoo.data.warping import Alignment
from zoo.mapping.layers import Prepared, write_layers
from zoo.runtime.errors import InputError, listing, warn
from zoo.runtime.files import PathLike
from zoo.runtime.outputs import whole_folder
from zoo.runtime.progress import log
from zoo.sensors.products.downloads import STEP_TAG, Downloads
from zoo.sensors.products.screening import Computed, Flags, Rule, subdivided

THERMAL = "thermal"
_CLEAR = "_clear"


class Skipped(Exception):
    """A scene has nothing to give. The message continues its name."""


@dataclass
class Opened:
    """A scene's screened bands, and the grid that it gets without --like."""

    bands: list[Computed]
    grid: Grid
    tags: dict[str, object] = field(default_factory=dict)


class Scene(Protocol):
    @property
    def name(self) -> str: ...

    def cloud_percent(self, closing: ExitStack) -> float: ...

    def open(self, closing: ExitStack, like: Grid | None) -> Opened: ...


def percent_flagged(clouds: Flags, is_fill: Rule) -> float:
    """The share of cloud among the cells that were observed."""
    cloudy = observed = 0
    for window in clouds.layer.source.grid.blocks((1024, 1024)):
        codes = clouds.codes(window)
        codes = codes[~is_fill(codes)]
        cloudy += int(np.count_nonzero(clouds.is_bad(codes)))
        observed += codes.size
    return 100 * cloudy / max(observed, 1)


def write_scenes(
    scenes: Sequence[Scene],
    out: PathLike,
    found: Downloads,
    *,
    like: PathLike | None,
    max_cloud: float | None,
    overwrite: bool,
) -> list[Prepared]:
    """The files appear together, once every scene has been read without an error."""
    if max_cloud is not None and not 0 <= max_cloud <= 100:
        raise InputError(f"--max-cloud is a percentage from 0 to 100, not {max_cloud:g}.")
    if max_cloud is not None and 0 < max_cloud < 1:
        warn(f"--max-cloud is in percent, so this is {max_cloud:g}%, not {max_cloud:.0%}.")
    folder, names = _destinations(Path(out), [scene.name for scene in scenes])
    grid, inputs = None, found.inputs_among(folder / name for name in names)
    if like is not None:
        with Stack(like) as stack:
            grid, inputs = stack.grid, [*inputs, Path(like)]
    written, skipped = [], []
    with whole_folder(folder, names, overwrite, inputs) as draft:
        for scene, name in zip(scenes, names, strict=True):
            log.info(f"Preparing {scene.name}")
            try:
                prepared = _write_scene(scene, draft / name, grid, max_cloud)
                written.append(replace(prepared, path=folder / name))
            except Skipped as reason:
                skipped.append(f"{scene.name} {reason}.")
        if not written:
            raise InputError(f"No scene is left to write. {' '.join(skipped)}")
    for line in skipped:
        warn(f"Skipped: {line}")
    return written


def _destinations(out: Path, scenes: list[str]) -> tuple[Path, list[str]]:
    if out.suffix.lower() in (".tif", ".tiff"):
        if len(scenes) > 1:
            raise InputError(
                f"The inputs hold {len(scenes)} scenes ({listing(scenes, 3)}), and {out} can hold "
                "one. Give --out a folder, then merge its files with `zoo prepare composite`."
            )
        return out.parent, [out.name]
    if out.is_file() or (out.suffix[1:].isalpha() and not out.is_dir()):
        raise InputError(f"{out} is neither a GeoTIFF nor a folder. Give --out FILE.tif or DIR.")
    return out, [f"{name}.tif" for name in scenes]


def _write_scene(scene: Scene, path: Path, like: Grid | None, max_cloud: float | None) -> Prepared:
    with ExitStack() as closing:
        if max_cloud is not None and (cloud := scene.cloud_percent(closing)) > max_cloud:
            raise Skipped(f"has {cloud:.1f}% cloud, which is over --max-cloud {max_cloud:g}")
        opened = scene.open(closing, like)
        grid, first = like or opened.grid, opened.bands[0]
        alignment = Alignment(first.grid, grid)
        if not alignment.overlaps():
            raise Skipped("lies outside the raster given as --like")
        sources = [subdivided(band, grid) for band in opened.bands]
        if alignment.offset is None and alignment.resampling is Resampling.average:
            sources.append(Computed(_CLEAR, first.label, first.grid, _share_of(first)))
        names = [band.bands[0].name for band in opened.bands]
        # The thermal band has holes of its own, where no emissivity is known.
        reflectances = len(names) - (THERMAL in names)

        def with_shared_gaps(_: Window, values: np.ndarray) -> np.ndarray:
            gaps = np.isnan(values[:reflectances]).any(axis=0)
            if len(values) > len(names):
                gaps |= values[-1] < 0.5 - 1e-6
            np.copyto(values, np.nan, where=gaps)
            return values[: len(names)]

        prepared = write_layers(
            closing.enter_context(Stack(sources, grid=grid)),
            names,
            with_shared_gaps,
            path,
            if_empty=None,
            units=["K" if name == THERMAL else None for name in names],
            tags={STEP_TAG: scene.name, **opened.tags},
        )
    if not prepared.valid_cells:
        path.unlink()
        raise Skipped("has no clear cell" + " within --like" * (like is not None))
    return prepared


def _share_of(band: Computed) -> Callable[[Window], np.ndarray]:
    """Ones and zeros, whose mean over a larger cell is its clear share."""
    return lambda window: np.isfinite(band.values(window)).astype(np.float32)
