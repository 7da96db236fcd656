"""Landsat Collection 2 Level 2: surface reflectance of TM, ETM+ and OLI under common names."""

import re
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from zoo.data.grid import Grid
from zoo.data.options import as_words
from zoo.mapping.layers import Prepared
from zoo.runtime.errors import InputError, choices, listing
from zoo.runtime.files import PathLike
from zoo.runtime.threads import job_limit
from zoo.sensors.products.downloads import Downloads, File, Inputs, add_once, downloads
from zoo.sensors.products.optical import THERMAL, Opened, percent_flagged, write_scenes
from zoo.sensors.products.screening import Computed, Flags, Layer, classes_to_drop, linear, screened

_PRODUCT = re.compile(
    r"L[CTEOM]0(?P<satellite>\d)_(?P<level>L\d[A-Z]{2}|CU|AK|HI)_\d{6}_"
    r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)_\d{8}_0(?P<collection>\d)(_(T1|T2|RT))?",
    re.IGNORECASE,
)
_LAYER = re.compile(r"_(S[RT]_B\d+|QA_PIXEL|QA_RADSAT|MTL)(?![A-Z0-9])")
_COMMON = ("blue", "green", "red", "nir", "swir1", "swir2")
_TM = dict(zip(_COMMON, (1, 2, 3, 4, 5, 7), strict=True))
_OLI = dict(zip(("coastal", *_COMMON), range(1, 8), strict=True))
_REFLECTANCE, _KELVIN = (2.75e-5, -0.2), (0.00341802, 149.0)

# Bits of QA_PIXEL. Its "clear" bit is not used, since it ignores shadow.
_FILL, _CLOUD = 1, 1 << 3
_BITS = {"cloud": 1 << 1 | _CLOUD, "cirrus": 1 << 2, "shadow": 1 << 4, "snow": 1 << 5}
_BITS |= {"water": 1 << 7, "saturated": 0}
_DROPPED_OR_OCCLUDED = 1 << 9 | 1 << 11  # in QA_RADSAT, whose low bits are the bands'

# Roy et al. 2016, table 2: slopes and intercepts in the order of _COMMON.
_RMA = (
    (0.9785, 0.9542, 0.9825, 1.0073, 1.0171, 0.9949),
    (-0.0095, -0.0016, -0.0022, -0.0021, -0.0030, 0.0029),
)
_ROY = {
    "oli": (
        (0.8474, 0.8483, 0.9047, 0.8462, 0.8937, 0.9071),
        (0.0003, 0.0088, 0.0061, 0.0412, 0.0254, 0.0172),
    ),
    "etm": (
        (0.8850, 0.9317, 0.9372, 0.8339, 0.8639, 0.9165),
        (0.0183, 0.0123, 0.0123, 0.0448, 0.0306, 0.0116),
    ),
    "oli-rma": _RMA,
    "etm-rma": (tuple(1 / a for a in _RMA[0]), tuple(-b / a for a, b in zip(*_RMA, strict=True))),
}
_REMEDY = (
    "Download Collection 2 Level 2 from the USGS: its files are named like "
    "LC08_L2SP_..._02_T1_SR_B4.TIF."
)


def prepare_landsat(
    inputs: Inputs,
    out: PathLike,
    *,
    like: PathLike | None = None,
    bands: str | Iterable[str] | None = None,
    thermal: bool = False,
    harmonise: str | None = None,
    keep: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
    max_cloud: float | None = None,
    jobs: int | None = None,
    overwrite: bool = False,
) -> list[Prepared]:
    """Write each Landsat scene as masked surface reflectance, and return the written files.

    Parameters
    ----------
    inputs
        Folders, archives or band files of Collection 2 Level 2, under their USGS names.
    out
        A GeoTIFF for one scene, or a folder that gets one for each.
    like
        A raster whose grid the output gets.
    bands
        By default blue, green, red, nir, swir1 and swir2. OLI also has coastal.
    thermal
        Add the surface temperature in kelvin.
    harmonise
        Apply Roy et al. (2016) towards `oli` or `etm`, or by their reduced major axis towards
        `oli-rma` or `etm-rma`.
    keep, drop
        Classes of the mask: cloud, cirrus, shadow, snow, saturated and water. All but water are
        dropped by default. `keep="all"` needs no mask.
    max_cloud
        Skip scenes with more cloud than this, in percent.
    """
    if harmonise is not None and harmonise not in _ROY:
        raise InputError(f"--harmonise {harmonise} is not known. {choices(harmonise, _ROY)}")
    asked = dict.fromkeys(name.lower() for name in as_words(bands))
    names = [name for name in asked if name != THERMAL] or list(_COMMON)
    names += [THERMAL] * (thermal or THERMAL in asked)
    dropped = classes_to_drop(_BITS, ["water"], keep, drop)
    with job_limit(jobs), downloads(inputs, Path(out)) as found:
        scenes = [_Scene(*each, names, dropped, harmonise) for each in _products(found).items()]
        return write_scenes(scenes, out, found, like=like, max_cloud=max_cloud, overwrite=overwrite)


def _products(found: Downloads) -> dict[str, dict[str, File]]:
    """Each product's files, by layer."""
    products: dict[str, dict[str, File]] = {}
    for file in found.files:
        product, layer = _role(file)
        if product and file.is_raster:
            _check_level(product, file)
        if product and layer:
            add_once(products.setdefault(product, {}), layer, file)
    products = {name: files for name, files in products.items() if set(files) != {"MTL"}}
    if not products:
        raise InputError(f"No Landsat scene is in {listing(found.given, 3)}. {_REMEDY}")
    for name, files in products.items():
        for file in found.in_folder(next(iter(files.values())).path.parent):
            product, layer = _role(file)
            if product == name and layer:
                files.setdefault(layer, file)
    return dict(sorted(products.items()))


def _role(file: File) -> tuple[str | None, str | None]:
    name = file.path.name.upper()
    product, layer = _PRODUCT.search(name), _LAYER.search(name)
    is_used = file.is_raster or name.endswith("_MTL.TXT")
    return product and product[0], layer[1] if layer and is_used else None


def _check_level(product: str, file: File) -> None:
    parts = _parts(product)
    if parts["collection"] != "2":
        raise InputError(f"{file.path} is Collection 1, with other flags and scaling. {_REMEDY}")
    if parts["level"].startswith("L1"):
        raise InputError(f"{file.path} is Level 1, without atmospheric correction. {_REMEDY}")


def _parts(product: str) -> dict[str, str]:
    return next(_PRODUCT.finditer(product)).groupdict()


@dataclass
class _Scene:
    name: str
    files: dict[str, File]
    bands: list[str]
    dropped: set[str]
    harmonise: str | None

    def __post_init__(self) -> None:
        self.is_oli = int(_parts(self.name)["satellite"]) >= 8
        self.numbers = _OLI if self.is_oli else _TM
        self.layers = {name: f"SR_B{number}" for name, number in self.numbers.items()}
        self.layers[THERMAL] = "ST_B10" if self.is_oli else "ST_B6"
        for name in self.bands:
            if name not in self.layers:
                raise InputError(f"{self.name} has no band {name!r}. {choices(name, self.layers)}")
            remedy = "leave out --thermal" if name == THERMAL else "choose others with --bands"
            self._need(self.layers[name], remedy)
        if self.dropped:
            self._need("QA_PIXEL", "pass --keep all to leave the clouds in")

    def cloud_percent(self, closing: ExitStack) -> float:
        text = self.files["MTL"].read_bytes() if "MTL" in self.files else b""
        if stated := re.search(rb"\bCLOUD_COVER = (\d+\.\d+)", text):
            return float(stated[1])
        self._need("QA_PIXEL", "leave out --max-cloud")
        clouds = self._flags("QA_PIXEL", _CLOUD, closing)
        return percent_flagged(clouds, lambda codes: (codes & _FILL > 0) | (codes == 0))

    def open(self, closing: ExitStack, like: Grid | None) -> Opened:
        flags = []
        if "QA_PIXEL" in self.files:
            bits = _FILL + sum(_BITS[name] for name in self.dropped)
            flags.append(self._flags("QA_PIXEL", bits, closing))
        if "QA_RADSAT" in self.files and "saturated" in self.dropped:
            bits = sum(1 << self.numbers[name] - 1 for name in self.bands if name != THERMAL)
            flags.append(self._flags("QA_RADSAT", bits | _DROPPED_OR_OCCLUDED, closing))
        bands = [self._band(name, flags, closing) for name in self.bands]
        tags: dict[str, object] = {"date": "{year}-{month}-{day}".format(**_parts(self.name))}
        if self.harmonise:
            tags["harmonised_to"] = self.harmonise
        return Opened(bands, bands[0].grid, tags)

    def _band(self, name: str, flags: list[Flags], closing: ExitStack) -> Computed:
        layer = Layer.of(self.files[self.layers[name]], closing)
        layer.check_depth()
        scale, offset = _KELVIN if name == THERMAL else _REFLECTANCE
        if layer.is_scaled(500):
            scale, offset = 1.0, 0.0
        if self.harmonise and name in _COMMON and self.harmonise.startswith("oli") != self.is_oli:
            slope, intercept = (row[_COMMON.index(name)] for row in _ROY[self.harmonise])
            scale, offset = slope * scale, slope * offset + intercept
        return screened(name, layer, flags, linear(scale, offset), fills=(0, 65535))

    def _flags(self, layer: str, bits: int, closing: ExitStack) -> Flags:
        return Flags(Layer.of(self.files[layer], closing), lambda codes: codes & bits > 0)

    def _need(self, layer: str, otherwise: str) -> None:
        if layer not in self.files:
            raise InputError(f"{self.name}_{layer}.TIF is missing. Download it, or {otherwise}.")
