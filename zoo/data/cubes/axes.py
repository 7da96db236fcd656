"""From a cube's coordinate axes to a north-up grid, with longitudes in ±180 where they fit."""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np
from affine import Affine
from pyproj import CRS
from pyproj.exceptions import ProjError

from zoo.data.cubes.files import XARRAY_LABEL, Store, Variable
from zoo.data.grid import Grid
from zoo.data.ground import LON_LAT, parse_crs
from zoo.runtime.errors import InputError

_NAMES = {
    "Y": {"y", "lat", "latitude", "northing", "projection_y_coordinate", "degrees_north"},
    "X": {"x", "lon", "long", "longitude", "easting", "projection_x_coordinate", "degrees_east"},
}
_MOST_MISPLACED = 0.05  # of a cell, which lets Gaussian latitudes pass


@dataclass(frozen=True)
class Layout:
    """`orders` holds, for y and then x, the stored index of each of the grid's rows or columns."""

    grid: Grid
    orders: dict[str, np.ndarray]
    axes: dict[str, np.ndarray]


def spatial_dims(store: Store, variable: Variable) -> tuple[str, str] | None:
    found: dict = {}
    for dim in variable.dims:
        if (axis := store.variables.get(dim)) is not None:
            signs = {
                dim.lower(),
                *(axis.text(a).lower() for a in ("axis", "standard_name", "units")),
            }
            found |= {letter: dim for letter, names in _NAMES.items() if signs & names}
    return (found["Y"], found["X"]) if len(found) == 2 else None


def layout_of(store: Store, variable: Variable, dims: tuple[str, str]) -> Layout:
    mapping = _mapping(store, variable)
    axes = [store.variables[dim] for dim in dims]
    crs = _crs(store, variable, mapping, axes[1])
    y, x = (axis.read(...) for axis in axes)
    if axes[1].text("units").lower().startswith(("km", "kilomet")) and crs is not None:
        y, x = (each * (1000 / crs.axis_info[0].unit_conversion_factor) for each in (y, x))
    rows = np.argsort(y)[::-1]
    rounding = [
        float(np.spacing(np.abs(each).max())) if each.dtype.kind == "f" else 0 for each in (y, x)
    ]
    if crs is not None and crs.is_geographic:
        columns, x = _eastward(x.astype(float))
    else:
        columns, x = np.argsort(x), np.sort(x)
    y = y[rows]
    stated = np.array(str(mapping.get("GeoTransform", "")).split(), float)
    steps = [_step(store, *each) for each in zip(axes, (y, x), rounding, strict=True)]
    if len(stated) == 6:  # exact, and all there is to tell the size of a single row
        own = np.abs(stated[[5, 1]])
        steps = [
            o if s is None or abs(s - o) < 1e-9 * o else s for s, o in zip(steps, own, strict=True)
        ]
    if not (known := [step for step in steps if step]):
        raise InputError(f"{store.label} has a single cell of unknown size. Export a larger area.")
    dy, dx = (float(step or known[0]) for step in steps)
    top, left = _edge(y, -dy, rounding[0]), _edge(x, dx, rounding[1])
    grid = Grid(crs, Affine(dx, 0, left, 0, -dy, top), len(y), len(x))
    return Layout(grid, {dims[0]: rows, dims[1]: columns}, {dims[0]: y, dims[1]: x})


def _eastward(longitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stored columns from west to east, and their longitudes, which may pass 180."""
    wrapped = longitudes - 360 * np.floor((longitudes + 180) / 360)
    _, order = np.unique(wrapped.round(6), return_index=True)  # 0 and 360 may both be stored
    ring = wrapped[order]
    gaps = np.diff(ring, prepend=ring[-1] - 360)
    first = int(gaps.argmax()) if gaps.max() > 1.5 * gaps[0] else 0
    return np.roll(order, -first), np.concatenate([ring[first:], ring[:first] + 360])


def _step(store: Store, axis: Variable, centres: np.ndarray, rounding: float) -> float | None:
    if len(centres) == 1:
        bounds = store.variables.get(axis.text("bounds"))
        return None if bounds is None else float(np.ptp(bounds.read(...)))
    distances = np.abs(centres.astype(float) - float(centres[0]))
    counts = np.arange(len(centres))
    step = distances[-1] / counts[-1]
    allowed = max(_MOST_MISPLACED * step, 2 * rounding)
    if not (step > 0 and np.abs(distances - step * counts).max() <= allowed):
        raise InputError(
            f"{axis.name!r} in {store.label} is not evenly spaced. Resample it to a regular "
            "grid, for example with: cdo remapbil"
        )
    # Float32 axes only come near the 0.1 or 1/12 that was meant.
    meant = (float(Fraction(step).limit_denominator(10**digits)) for digits in range(5))
    return next((s for s in meant if s and abs(s - step) * counts[-1] <= 2 * rounding), step)


def _edge(centres: np.ndarray, step: float, rounding: float) -> float:
    edge = float(centres[0]) - step / 2
    meant = round(round(2 * edge / step) * step / 2, 12)
    return meant if abs(meant - edge) <= max(rounding, 1e-9 * abs(step)) else edge


def _mapping(store: Store, variable: Variable) -> dict:
    if named := store.variables.get(variable.text("grid_mapping").split(":")[0]):
        return named.attrs
    signs = {"crs_wkt", "spatial_ref", "grid_mapping_name"}
    return next((v.attrs for v in store.variables.values() if signs & set(v.attrs)), {})


def _crs(store: Store, variable: Variable, mapping: dict, x: Variable) -> CRS | None:
    in_degrees = x.name.lower().startswith("lon") or x.text("units").startswith("degree")
    stated = mapping.get("crs_wkt") or mapping.get("spatial_ref") or variable.attrs.get("crs")
    if stated:
        return _parsed(str(stated), store.label)
    if mapping.get("grid_mapping_name", "latitude_longitude") != "latitude_longitude":
        try:
            return _from_cf(tuple((k, _hashable(v)) for k, v in mapping.items()))
        except (ProjError, KeyError) as error:
            raise InputError(
                f"The grid mapping of {store.label} is not understood ({error}). Give it a "
                "crs_wkt attribute."
            ) from error
    if in_degrees or mapping.get("grid_mapping_name"):
        return LON_LAT
    if store.label == XARRAY_LABEL:
        return None
    raise InputError(
        f"{store.label} has no CRS, so its place on Earth is unknown. Give {variable.name!r} a "
        "grid_mapping, for example with rioxarray's .rio.write_crs()."
    )


_parsed = lru_cache(maxsize=16)(parse_crs)


@lru_cache(maxsize=16)
def _from_cf(attributes: tuple) -> CRS:
    """It searches PROJ's database, which would add up over the files of a glob."""
    return CRS.from_cf(dict(attributes))


def _hashable(value: object) -> object:
    plain = np.asarray(value).tolist()
    return tuple(plain) if isinstance(plain, list) else plain
