"""What each radar file holds: its polarisations, scale, orbit direction, date and mask."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from zoo.data.grid import Grid
from zoo.data.ground import LON_LAT, reproject_points
from zoo.runtime.errors import InputError, listing, warn
from zoo.sensors.products.downloads import STEP_TAG, Downloads, File, add_once
from zoo.sensors.products.screening import Flags, Layer, Rule
from zoo.sensors.survey import tags_of

POLARISATIONS = ("vv", "vh", "hh", "hv")
_POLARISATION = re.compile(r"(?<![a-z0-9])(vv|vh|hh|hv)(?![a-z0-9])", re.IGNORECASE)
_PALSAR = re.compile(r"[NS]\d\d[EW]\d{3}_\d{2,4}_sl_[HV]{2}")
_HYP3 = re.compile(r"_RTC\d\d_G_[gs]([pda])")
_TIME = re.compile(r"(?<!\d)(20\d\d)-?([01]\d)-?([0-3]\d)(?:T(\d\d)(\d\d)\d\d|(?!\d))", re.I)
_OPERA_BITS, _HYP3_BITS = {"shadow": 1, "layover": 2}, {"layover": 2 | 4, "shadow": 8 | 16}
_UNPROCESSED = re.compile(r"s1[a-z]-\w\w-(grd|slc)-[hv]{2}-.*\d{3}\.tiff")


@dataclass(frozen=True)
class View:
    """One polarisation of one acquisition, or of one tile of a mosaic."""

    file: File
    index: int
    polarisation: str
    grid: Grid
    orbit: str | None
    day: str | None
    mask: File | None

    @property
    def is_palsar(self) -> bool:
        return bool(_PALSAR.search(self.file.path.name))

    def flags(self, dropped: set[str], closing: ExitStack) -> list[Flags]:
        if self.mask is None:
            return []
        codes = np.arange(2**16)
        if self.is_palsar:  # the low codes mark gaps that were filled from ScanSAR
            classes = {"water": [50, 4], "layover": [100, 2], "shadow": [150, 3]}
            is_bad = np.isin(codes, [0, *(code for name in dropped for code in classes[name])])
        elif "_ls_map" in self.mask.path.name:
            is_bad = codes & sum(_HYP3_BITS.get(name, 0) for name in dropped) > 0
        else:
            is_bad = codes & sum(_OPERA_BITS.get(name, 0) for name in dropped) > 0
            is_bad[255] = True  # no data
        return [Flags(Layer.of(self.mask, closing), is_bad.take)]


def find_views(found: Downloads) -> list[View]:
    named: dict[object, File] = {}
    for file in found.files:
        name = file.path.name
        # The older mosaics are ENVI files without an extension.
        if file.is_raster or (_PALSAR.search(name) and not file.path.suffix):
            is_unique = _PALSAR.search(name) or re.search(r"\d{8}T\d{6}", name)
            add_once(named, name if is_unique else file.path, file)
    views = [view for file in named.values() for view in _views_in(file, found)]
    if not views:
        raise InputError(
            f"No radar image is in {listing(found.given, 3)}. Give Sentinel-1 RTC files with VV, "
            "VH, HH or HV in their names or band descriptions, or PALSAR mosaic tiles."
        )
    if len({view.is_palsar for view in views}) > 1:
        raise InputError(
            "The inputs mix PALSAR with Sentinel-1, whose wavelengths differ. Prepare each alone."
        )
    return sorted(views, key=lambda view: (view.file.path.name, view.file.path, view.index))


def _views_in(file: File, found: Downloads) -> Iterator[View]:
    name = file.path.name
    if _UNPROCESSED.fullmatch(name):
        raise InputError(
            f"{file.path} is not calibrated or terrain-corrected. Download an RTC product, such as "
            "OPERA RTC-S1 or one from ASF HyP3."
        )
    in_name = _polarisations(file.path.stem)
    if not in_name and re.search(r"_(mask|ls_map|rgb|dem|inc_map|area|linci|date)(?![a-z])", name):
        return
    try:
        source = file.open()
    except InputError:
        if in_name or file.path in found.given or _TIME.search(name):
            raise
        return
    tags = {key.lower(): value for key, value in tags_of(source.label).items()}
    if STEP_TAG in tags:
        return
    bands = {
        i: own[0] for i, band in enumerate(source.bands) if len(own := _described(band.name, file))
    }
    if not bands and len(in_name) == len(source.bands):
        bands = dict(enumerate(in_name))
    if not bands and (in_name or file.path in found.given):
        raise InputError(
            f"The polarisation of each band of {file.path} is unknown. Put VV, VH, HH or HV in the "
            "file's name, in the order of its bands, or in their descriptions."
        )
    time, has_hour = _time(file)
    orbit = _orbit(file, tags, time if has_hour else None, source.grid)
    day = time.date().isoformat() if time else None
    for index, polarisation in bands.items():
        yield View(file, index, polarisation, source.grid, orbit, day, _mask(file, found))


def _polarisations(text: str) -> list[str]:
    return list(dict.fromkeys(each.lower() for each in _POLARISATION.findall(text)))


def _described(band: str, file: File) -> list[str]:
    """A band that is named after two polarisations is their ratio, and is left out."""
    own = [] if band.startswith(file.path.stem) else _polarisations(band)
    return own if len(own) == 1 else []


def _mask(file: File, found: Downloads) -> File | None:
    stem = file.path.stem
    stems = [re.sub(r"sl_[HV]{2}", "mask", stem)] if _PALSAR.search(stem) else []
    stems += [_POLARISATION.sub(word, stem) for word in ("mask", "ls_map")]
    for other in found.in_folder(file.path.parent):
        if other.path.stem in stems and other != file and other.path.suffix == file.path.suffix:
            return other
    if _PALSAR.search(stem):
        warn(f"{stems[0]} is missing, so water, layover and shadow stay in that tile.")
    return None


def _time(file: File) -> tuple[datetime | None, bool]:
    for text in (file.path.name, *(each.name for each in file.path.parents[:2])):
        if found := _TIME.search(text):
            year, month, day, hour, minute = (int(each or 0) for each in found.groups())
            with suppress(ValueError):
                return datetime(year, month, day, hour, minute), bool(hour or minute)
    return None, False


def _orbit(file: File, tags: dict[str, str], time: datetime | None, grid: Grid) -> str | None:
    if _PALSAR.search(file.path.name):
        return None

    def named(text: str) -> str | None:
        words = set(re.findall(r"(?<![a-z])(asc|desc)(?:ending)?(?![a-z])", text.lower()))
        return words.pop() if len(words) == 1 else None

    return (
        named(tags.get("orbit_pass_direction", ""))
        or named(file.path.name)
        or (_by_solar_time(time, grid) if time else None)
        or named(file.path.parent.name)
    )


def _by_solar_time(time: datetime, grid: Grid) -> str | None:
    """Sentinel-1 crosses the equator northwards at 18:00 local time, and southwards at 06:00."""
    middle = grid.coordinates(np.array([grid.height / 2]), np.array([grid.width / 2]))
    (longitude,), (latitude,) = reproject_points(*middle, grid.crs or LON_LAT, LON_LAT)
    hour = time.hour + time.minute / 60 + longitude / 15
    # The orbit leans by 8.2 degrees, so the local time drifts towards the poles.
    drift = np.arcsin(min(1, np.tan(np.radians(8.2)) * np.tan(np.radians(abs(latitude)))))
    allowed = min(5.9, np.degrees(drift) / 15 + 0.5 + 0.5 / np.cos(np.radians(latitude)))
    for orbit, crossing in (("asc", 18), ("desc", 6)):
        if abs((hour - crossing + 12) % 24 - 12) < allowed:
            return orbit
    return None


def to_power(view: View, layer: Layer, scale: str | None) -> Rule:
    """The conversion of a file's stored values to linear power."""
    band = layer.band
    if scale == "palsar" or (view.is_palsar and scale is None and not layer.is_scaled(100)):
        # 1 is the fill of the newer mosaics, also where a clip has lost its nodata tag.
        return lambda dn: np.where(dn > 1, dn**2 * np.float32(10**-8.3), np.nan)
    layer.check_depth()
    scale = _scale(view, layer.sample() * band.scale + band.offset, scale)

    def convert(stored: np.ndarray) -> np.ndarray:
        values = stored * band.scale + band.offset
        if scale == "db":
            with np.errstate(over="ignore"):
                values = 10 ** (values / 10)
        values[~((values > 0) & (values < np.inf))] = np.nan
        return values**2 if scale == "amplitude" else values

    return convert


def _scale(view: View, sample: np.ndarray, given: str | None) -> str:
    if not sample.size:
        return given or "power"
    name, median = view.file.path.name, float(np.median(sample))
    # Noise removal leaves some power just under zero, but never its median under -1.
    seen = "db" if -60 < median < -1 else "power" if -0.01 < median < 2 else None
    stated = given
    if hyp3 := _HYP3.search(name):
        stated = given or {"p": "power", "d": "db", "a": "amplitude"}[hyp3[1]]
    elif re.search(r"(?<![a-z])amp(litude)?(?![a-z])", name.lower()):
        stated = given or "amplitude"
    if given and seen != ("db" if given == "db" else "power"):
        warn(f"{name} has a median of {median:.3g}, which is unusual for --scale {given}.")
    if given or (seen == "power" and stated == "amplitude"):
        return str(stated)
    if seen is None or (seen == "power" and stated == "db"):
        raise InputError(
            f"{view.file.path} has a median of {median:.3g}, so its scale is unclear. If it is "
            "calibrated backscatter, pass --scale power, db, amplitude or palsar."
        )
    return seen
