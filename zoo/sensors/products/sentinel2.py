"""Sentinel-2 Level 2A: masked surface reflectance on one grid, under common names."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from zoo.data.grid import Grid
from zoo.data.options import as_words
from zoo.mapping.layers import Prepared
from zoo.runtime.errors import InputError, listing, warn
from zoo.runtime.files import PathLike
from zoo.runtime.threads import job_limit
from zoo.sensors.products.decoding import DecodedOnce
from zoo.sensors.products.downloads import Inputs, downloads
from zoo.sensors.products.optical import Opened, percent_flagged, write_scenes
from zoo.sensors.products.screening import (
    Flags,
    Layer,
    classes_to_drop,
    linear,
    screened,
    with_cell_size,
)
from zoo.sensors.products.sentinel2_files import BANDS, SCL, Product, common_name, find_products
from zoo.sensors.products.sentinel2_offset import OFFSET, QUANTIFICATION, choose_offset

_CLASSES = {
    "saturated": [1],
    "dark": [2],
    "shadow": [3],
    "water": [6],
    "unclassified": [7],
    "cloud": [8, 9],
    "cirrus": [10],
    "snow": [11],
}
# The two 60 m bands measure the atmosphere.
_SURFACE = [name for name in BANDS.values() if name not in ("coastal", "water_vapour")]
_METRES_IN_A_DEGREE = 111_000


def prepare_sentinel2(
    inputs: Inputs,
    out: PathLike,
    *,
    like: PathLike | None = None,
    resolution: float | None = None,
    bands: str | Iterable[str] | None = None,
    band_names: str | Iterable[str] | None = None,
    offset: int | None = None,
    keep: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
    max_cloud: float | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
) -> list[Prepared]:
    """Write each Sentinel-2 scene as masked surface reflectance, and return the written files.

    Parameters
    ----------
    inputs
        Level 2A as SAFE folders, archives, band files or stacks of bands.
    out
        A GeoTIFF for one scene, or a folder that gets one for each.
    like, resolution
        A raster whose grid the output gets, or a cell size in metres. By default the grid is that
        of the finest band.
    bands
        As `red` or `B04`, or as `nir=B8A` to write one band under another's name. By default
        those of the ten 10 m and 20 m bands that are there.
    band_names
        The bands of a stack that does not name them, in order, with `-` for one to leave out.
    offset
        -1000 or 0, to add to the stored numbers. By default it follows baseline and provider.
    keep, drop
        Classes of the mask: cloud, cirrus, shadow, dark, snow, saturated, water and unclassified.
        All but the last two are dropped by default. `keep="all"` needs no mask.
    max_cloud
        Skip scenes with more cloud than this, in percent.
    """
    if offset not in (None, 0, OFFSET):
        raise InputError(f"--offset is {OFFSET} to remove the offset, or 0, but not {offset}.")
    if resolution is not None and like is not None:
        raise InputError("--like sets the cell size too. Leave out --resolution.")
    if resolution is not None and not 1 <= resolution < np.inf:
        raise InputError(f"--resolution is in metres, such as 20, and cannot be {resolution:g}.")
    asked = {}
    for entry in as_words(bands):
        name, _, origin = entry.partition("=")
        asked[common_name(name)] = common_name(origin or name)
    if SCL in {*asked, *asked.values()}:
        raise InputError("SCL is the mask, not a reflectance. Leave it out of --bands.")
    dropped = classes_to_drop(_CLASSES, ["water", "unclassified"], keep, drop)
    with job_limit(jobs), downloads(inputs, Path(out)) as found:
        scenes = [
            _Scene(
                product, _bands_to_write(product, asked), dropped, resolution, offset, found.scratch
            )
            for product in find_products(found, as_words(band_names))
        ]
        return write_scenes(scenes, out, found, like=like, max_cloud=max_cloud, overwrite=overwrite)


def _bands_to_write(product: Product, asked: dict[str, str]) -> dict[str, str]:
    """Each output band, with the band that it is read from."""
    there = [name for name in BANDS.values() if name in product.places]
    absent = [name for name in asked.values() or _SURFACE if name not in there]
    if not absent:
        return asked or {name: name for name in _SURFACE}
    lack = f"{product.name} lacks {listing(absent)}."
    if "nir" in absent and "nir_narrow" in there:
        lack += " To use B8A as the near infrared, list nir=B8A in --bands."
    if asked:
        raise InputError(f"{lack} Add the files, or choose --bands from {listing(there)}.")
    warn(f"{lack} The other bands are written.")
    return {name: name for name in [name for name in there if name in _SURFACE] or there}


@dataclass
class _Scene:
    product: Product
    bands: dict[str, str]
    dropped: set[str]
    resolution: float | None
    offset: int | None
    scratch: Path

    def __post_init__(self) -> None:
        self.name = self.product.name
        if self.dropped:
            self._need_mask("pass --keep all to leave the clouds in")

    def cloud_percent(self, closing: ExitStack) -> float:
        if (stated := self.product.stated("Cloud_Coverage_Assessment")) is not None:
            return float(stated)
        self._need_mask("leave out --max-cloud")
        clouds = _flags(self._layer(SCL, closing), _CLASSES["cloud"] + _CLASSES["cirrus"])
        return percent_flagged(clouds, lambda codes: (codes == 0) | (codes > 11))

    def open(self, closing: ExitStack, like: Grid | None) -> Opened:
        metres = _cell_metres(like) if like else self.resolution or 0
        layers = {band: self._layer(band, closing, metres) for band in self.bands.values()}
        # Always the finest mask: the 60 m one leaves out small clouds that the bands do hold.
        scl = self._layer(SCL, closing) if SCL in self.product.places else None
        codes = [0, *(code for name in self.dropped for code in _CLASSES[name])]
        flags = [_flags(scl, codes)] if scl else []
        for layer in layers.values():
            layer.check_depth()
            for each in flags:
                each.check_covers(layer.source)
        factors = {b: QUANTIFICATION if layer.is_scaled(20) else 1 for b, layer in layers.items()}
        darkest = sorted(layers, key=lambda band: band not in ("blue", "red"))[:2]
        offset = choose_offset(
            self.product, [(layers[b], factors[b]) for b in darkest], scl, self.offset
        )
        bands = [
            screened(
                name,
                layers[band],
                flags,
                linear(factors[band] / QUANTIFICATION, offset / QUANTIFICATION),
                fills=(0, 65535),
            )
            for name, band in self.bands.items()
        ]
        tags: dict[str, object] = {"boa_add_offset": offset}
        if self.product.date:
            tags["date"] = self.product.date.isoformat()
        else:
            warn(f"{self.name} has no date in its name, which `zoo prepare composite` needs.")
        return Opened(bands, self._grid([band.grid for band in bands]), tags)

    def _grid(self, grids: list[Grid]) -> Grid:
        finest = min(grids, key=_cell_metres)
        if self.resolution is None:
            return finest
        if finest.crs is None or finest.crs.is_geographic:
            raise InputError(f"{self.name} is in degrees. Use --like in place of --resolution.")
        return with_cell_size(finest, self.resolution)

    def _layer(self, band: str, closing: ExitStack, metres: float = 0) -> Layer:
        """From the coarsest file that is fine enough, which is the quickest to decode."""
        places = self.product.places[band]
        place = places[max((m for m in places if m <= metres + 1e-6), default=min(places))]
        layer = Layer.of(place.file, closing, place.index)
        source = layer.source
        if place.file.path.suffix.lower() == ".jp2":
            source = DecodedOnce(source, self.scratch)
            closing.callback(source.close)
        return Layer(source, replace(layer.band, name=band))

    def _need_mask(self, otherwise: str) -> None:
        if SCL not in self.product.places:
            raise InputError(f"{self.name} has no SCL file to mask it. Add that, or {otherwise}.")


def _flags(scl: Layer, codes: list[int]) -> Flags:
    is_bad = np.ones(2**16, bool)  # also codes that are no class, such as the fill of a clip
    is_bad[:12] = np.isin(np.arange(12), codes)
    return Flags(scl, is_bad.take)


def _cell_metres(grid: Grid) -> float:
    size = abs(grid.transform.determinant) ** 0.5
    if grid.crs is None or grid.crs.is_geographic:
        return size * _METRES_IN_A_DEGREE
    return size * grid.crs.axis_info[0].unit_conversion_factor
