"""Spectral and radar indices by name: spyndex's catalogue, and the tasselled cap."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import spyndex
from rasterio.windows import Window

from zoo.data.names import find_name
from zoo.data.options import as_names
from zoo.data.stack import Stack
from zoo.mapping.layers import Prepared, write_layers
from zoo.runtime.errors import InputError, choices, listing
from zoo.runtime.files import PathLike
from zoo.runtime.progress import log
from zoo.sensors.survey import dated, opened, typical_values, unit_of

# spyndex's symbols: our name, and Sentinel-2's number.
_BANDS = {
    **{"A": ("coastal", "1"), "B": ("blue", "2"), "G": ("green", "3"), "R": ("red", "4")},
    **{"RE1": ("rededge1", "5"), "RE2": ("rededge2", "6"), "RE3": ("rededge3", "7")},
    **{"N": ("nir", "8"), "N2": ("nir_narrow", "8A"), "S1": ("swir1", "11"), "S2": ("swir2", "12")},
    **{"G1": ("green1", ""), "Y": ("yellow", ""), "T": ("thermal", ""), "T1": ("thermal", "")},
    **{symbol: (symbol.lower(), "") for symbol in ("HH", "HV", "VV", "VH")},
}
_RADAR, _THERMAL = ("hh", "hv", "vv", "vh"), "thermal"
_SIX = ("blue", "green", "red", "nir", "swir1", "swir2")
# Brightness, greenness and wetness: Crist (1985) for Landsat, Shi and Xu (2019) for Sentinel-2.
TASSELLED_CAPS = {
    "landsat": [
        [0.2043, 0.4158, 0.5524, 0.5741, 0.3124, 0.2303],
        [-0.1603, -0.2819, -0.4934, 0.7940, -0.0002, -0.1446],
        [0.0315, 0.2021, 0.3102, 0.1594, -0.6806, -0.6109],
    ],
    "sentinel2": [
        [0.3510, 0.3813, 0.3437, 0.7196, 0.2396, 0.1949],
        [-0.3599, -0.3533, -0.4734, 0.6633, 0.0087, -0.2856],
        [0.2578, 0.2305, 0.0883, 0.1071, -0.7611, -0.5308],
    ],
}
_FROM_THE_CAP: dict[str, Callable] = {
    "TCB": lambda cap: cap(0),
    "TCG": lambda cap: cap(1),
    "TCW": lambda cap: cap(2),
    "TCA": lambda cap: np.degrees(np.arctan2(cap(1), cap(0))),
    "TCD": lambda cap: np.hypot(cap(0), cap(1)),
}
# Not in the catalogue under these names: its index, and any band that stands in for another.
_ALIASES = {"TNDVI": ("TVI", {}), "NDI45": ("NDVI", {"N": "rededge1"})}
DEFAULT_INDICES = (
    "NDVI",
    "EVI",
    "NBR",
    "SAVI",
    "GNDVI",
    "DVI",
    "RDVI",
    "TNDVI",
    "NDI45",
    *_FROM_THE_CAP,
)
_HIGHEST_REFLECTANCE = 2


@dataclass(frozen=True)
class _Index:
    name: str
    needs: tuple[str, ...]
    formula: Callable[[Mapping[str, np.ndarray]], np.ndarray]

    @property
    def depends_on_scale(self) -> bool:
        bands = {name: np.array([0.1 + 0.07 * i**2]) for i, name in enumerate(self.needs)}
        doubled = {name: 2 * value for name, value in bands.items()}
        with np.errstate(all="ignore"):
            return not np.allclose(self.formula(bands), self.formula(doubled), equal_nan=True)


def prepare_indices(
    rasters: Any,
    out: PathLike,
    *,
    indices: str | Sequence[str] = (),
    bands: Mapping[str, str] | None = None,
    scale: float = 1.0,
    offset: float = 0.0,
    params: Mapping[str, float] | None = None,
    tasselled_cap: str = "landsat",
    nodata: Sequence[str | float] = (),
    jobs: int | None = None,
    overwrite: bool = False,
) -> Prepared:
    """Write a band for each index. Where an index is undefined, it is nodata.

    Parameters
    ----------
    indices
        Names in spyndex's catalogue, or TNDVI, NDI45, TCB, TCG, TCW, TCA and TCD. By default,
        those of the usual fourteen that the bands allow.
    bands
        For bands with other names than ours or Sentinel-2's, such as `{"nir": "SR_B5"}`.
    scale, offset
        Reflectance is the value times the scale, plus the offset.
    params
        Constants, such as `{"SAVI.L": 0.25}`, or `{"L": 0.25}` for every index.
    tasselled_cap
        Whose coefficients to use: "landsat" or "sentinel2".
    """
    if tasselled_cap not in TASSELLED_CAPS:
        raise InputError(f"--tasselled-cap cannot be {tasselled_cap!r}. Give landsat or sentinel2.")
    params, asked = params or {}, as_names(indices)
    made = [_index(name, params, tasselled_cap) for name in asked or DEFAULT_INDICES]
    with opened(rasters, nodata, jobs) as stack:
        sources = _sources(stack, bands or {})
        possible = [each for each in made if set(each.needs) <= sources.keys()]
        for each in made if asked or not possible else ():
            for name in (name for name in each.needs if name not in sources):
                raise InputError(
                    f"{each.name} needs the band {name!r}, but {listing(stack.files)} has "
                    f"{listing(stack.names)}. Say which it is with --band {name}=NAME."
                )
        chosen = {each.name: each for each in possible}
        _check_params(params, chosen)
        if chosen.keys() & _FROM_THE_CAP:
            log.info(f"The tasselled cap has the coefficients for {tasselled_cap}.")
        sources = {name: sources[name] for each in possible for name in each.needs}
        stack.select([*dict.fromkeys(sources.values())])
        readers = _readers(stack, sources, scale, offset, possible)

        def compute(window: Window, values: np.ndarray) -> np.ndarray:
            layers = np.empty((len(chosen), window.height, window.width), np.float32)
            with np.errstate(all="ignore"):
                inputs = {name: read(values) for name, read in readers.items()}
                for layer, index in zip(layers, chosen.values(), strict=True):
                    layer[:] = index.formula(inputs)
            layers[np.isinf(layers)] = np.nan
            return layers

        empty = f"No cell of {listing(stack.files)} has all that {possible[0].name} needs."
        return write_layers(
            stack, [*chosen], compute, out, if_empty=empty, tags=dated(stack), overwrite=overwrite
        )


def _index(asked: str, params: Mapping[str, float], cap: str) -> _Index:
    known = [*_FROM_THE_CAP, *_ALIASES, *spyndex.indices]
    if (name := find_name(asked, known)) is None:
        raise InputError(f"No index is named {asked!r}. {choices(asked, known)}")
    if name in _FROM_THE_CAP:
        return _Index(name, _SIX, lambda bands: _FROM_THE_CAP[name](partial(_cap, cap, bands)))
    original, swapped = _ALIASES.get(name, (name, {}))
    inputs, constants = {}, {}
    for symbol in spyndex.indices[original].bands:
        if symbol in _BANDS:
            inputs[symbol] = swapped.get(symbol, _BANDS[symbol][0])
            continue
        if symbol not in spyndex.constants:
            raise InputError(f"{name} needs a kernel, which is not offered. Choose another index.")
        # The catalogue has one L, which is EVI's. The soil-adjusted indices use 0.5.
        usual = 0.5 if symbol == "L" and "EVI" not in name else spyndex.constants[symbol].default
        constants[symbol] = params.get(find_name(f"{name}.{symbol}", params) or symbol, usual)
        if not isinstance(constants[symbol], int | float):
            raise InputError(f"{name} needs a number for {symbol}. Give --set {symbol}=VALUE.")

    def formula(bands: Mapping[str, np.ndarray]) -> np.ndarray:
        return spyndex.computeIndex(original, {k: bands[v] for k, v in inputs.items()} | constants)

    return _Index(name, tuple(inputs.values()), formula)


def _cap(kind: str, bands: Mapping[str, np.ndarray], axis: int) -> Any:
    weights = TASSELLED_CAPS[kind][axis]
    return sum(weight * bands[name] for weight, name in zip(weights, _SIX, strict=True))


def _check_params(params: Mapping[str, float], chosen: Mapping[str, _Index]) -> None:
    known = []
    for name in chosen.keys() & spyndex.indices.keys():
        for symbol in set(spyndex.indices[name].bands) - _BANDS.keys():
            known += [symbol, f"{name}.{symbol}"]
    for key in params:
        if not (key in known or ("." in key and find_name(key, known))):
            raise InputError(
                f"No index here has the constant {key!r}. {choices(key, sorted(known))}"
            )


def _sources(stack: Stack, given: Mapping[str, str]) -> dict[str, str]:
    """For each of our band names that the stack can serve, its band."""
    numbers = {m[1].upper(): n for n in stack.names if (m := re.fullmatch(r"(?i)B0?(\d+A?)", n))}
    if not {"8A", "12"} & numbers.keys():  # Landsat's numbers mean other bands
        numbers = {}
    found = {ours: find_name(ours, stack.names) or numbers.get(n) for ours, n in _BANDS.values()}
    for name in _RADAR:
        if len(one_orbit := {f"{name}_asc", f"{name}_desc"} & set(stack.names)) == 1:
            found[name] = found[name] or one_orbit.pop()
    for ours, theirs in given.items():
        if (role := find_name(ours, found)) is None:
            raise InputError(f"--band {ours} names no kind of band. {choices(ours, found)}")
        found[role] = find_name(theirs, stack.names)
        if found[role] is None:
            raise InputError(f"No band is named {theirs!r}. {choices(theirs, stack.names)}")
    found["nir"] = found["nir"] or found["nir_narrow"]
    return {ours: theirs for ours, theirs in found.items() if theirs}


def _readers(
    stack: Stack, sources: dict[str, str], scale: float, offset: float, indices: list[_Index]
) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """From a block to each band as the formulas want it: reflectance, power or kelvin."""
    typical = [np.median(each) for each in typical_values(stack)]
    readers: dict[str, Callable[[np.ndarray], np.ndarray]] = {}
    if scale < 0.1 and max(typical) < 1:
        raise InputError(f"{listing(stack.files)} holds reflectance already. Leave out --scale.")
    raw = [file for file in stack.files if re.search(r"_SR_B\d\.tif", file, re.I)]
    if raw and not offset and max(typical) > _HIGHEST_REFLECTANCE:
        raise InputError(
            f"{raw[0]} is a raw Landsat band, with an offset and clouds. Put its scene through "
            "`zoo prepare landsat` first."
        )
    for name, source in sources.items():
        place = stack.names.index(source)
        if name in _RADAR and (unit_of(stack, source) == "db" or typical[place] < 0):
            readers[name] = partial(_in_power, place)
        elif name in (*_RADAR, _THERMAL):
            readers[name] = partial(_rescaled, place, 1.0, 0.0)
        else:
            readers[name] = partial(_rescaled, place, scale, offset)
            wrong = [each.name for each in indices if name in each.needs and each.depends_on_scale]
            if wrong and typical[place] * scale + offset > _HIGHEST_REFLECTANCE:
                raise InputError(
                    f"{listing(wrong)} need reflectance from 0 to 1, but {source!r} is typically "
                    f"{typical[place]:g}. Give --scale, such as 0.0001, and any --offset."
                )
    return readers


def _rescaled(place: int, scale: float, offset: float, values: np.ndarray) -> np.ndarray:
    # Corrected water and shadow dip below 0, where a ratio would run into the hundreds.
    return np.maximum(values[place] * scale + offset, 0)


def _in_power(place: int, values: np.ndarray) -> np.ndarray:
    return 10 ** (values[place] / 10)
