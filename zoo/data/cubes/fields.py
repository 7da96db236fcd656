"""One band of one file: a variable at one level, read by steps and window in real units."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from rasterio.windows import Window

from zoo.data.cubes.axes import Layout, layout_of, spatial_dims
from zoo.data.cubes.files import TRUE_NAME, Store, Variable
from zoo.data.cubes.times import TimeAxis, time_axis, time_variable
from zoo.data.nodata import HUGE, Nodata

# ERA5's final and early releases, and an ensemble's members, are values of one band.
_MERGED = ("expver", "number", "realization")
_MOST_VALUES_IN_A_READ = 2**23


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    store: Store
    variable: Variable
    level: dict[str, int]
    layout: Layout
    time: TimeAxis | None

    @property
    def is_packed(self) -> bool:
        return bool({"scale_factor", "add_offset"} & set(self.variable.attrs))

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(np.float32, np.float32 if self.is_packed else self.variable.dtype)

    def read(self, steps: np.ndarray, window: Window, fills: Nodata) -> Iterator[np.ndarray]:
        """The steps as (step or member, row, column) with NaN for no data, a few at a time."""
        dims, shape = (self.time.variable.dims, self.time.variable.shape) if self.time else ((), ())
        if not dims:
            yield self._unpacked(self._stored({}, window), fills)
            return
        most = max(1, _MOST_VALUES_IN_A_READ // (window.height * window.width))
        for run in _runs(np.sort(steps), shape[-1]):
            for start in range(run.start, run.stop, most):
                *outer, first = map(int, np.unravel_index(start, shape))
                index = [*outer, slice(first, first + min(most, run.stop - start))]
                yield self._unpacked(
                    self._stored(dict(zip(dims, index, strict=True)), window), fills
                )

    def _stored(self, steps: dict, window: Window) -> np.ndarray:
        (y, rows), (x, columns) = self.layout.orders.items()
        rows, columns = rows[window.toslices()[0]], columns[window.toslices()[1]]
        index = self.level | steps | {y: slice(int(rows.min()), int(rows.max()) + 1)}
        parts = []
        ordered = np.sort(columns)
        for run in _runs(ordered):  # two where the window crosses the file's first longitude
            at = {dim: (index | {x: run}).get(dim, slice(None)) for dim in self.variable.dims}
            kept = [dim for dim, each in at.items() if isinstance(each, slice)]
            values = self.variable.read(tuple(at.values()))
            values = np.moveaxis(values, [kept.index(y), kept.index(x)], [-2, -1])
            parts.append(values.reshape(-1, *values.shape[-2:]))
        values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
        return values[:, _picker(rows - rows.min())][..., _picker(ordered.searchsorted(columns))]

    def _unpacked(self, stored: np.ndarray, fills: Nodata) -> np.ndarray:
        attrs = self.variable.attrs
        numbers = {
            key: np.ravel(attrs[key])
            for key in ("_FillValue", "missing_value", "nodata", "valid_range")
            if key in attrs and np.asarray(attrs[key]).dtype.kind in "iuf"
        }
        if stored.dtype.kind == "i" and self.variable.text("_Unsigned").lower() == "true":
            unsigned = stored.dtype.str.replace("i", "u")
            numbers = {k: v.astype(stored.dtype).view(unsigned) for k, v in numbers.items()}
            stored = stored.view(unsigned)
        valid = numbers.pop("valid_range", np.empty(0))
        scale, offset = (
            np.ravel(attrs.get(k, v))[0] for k, v in [("scale_factor", 1), ("add_offset", 0)]
        )
        with np.errstate(over="ignore", invalid="ignore"):
            values = stored * np.float64(scale) + offset if self.is_packed else stored
            values = values.astype(self.dtype)
            declared = {float(fill) for each in numbers.values() for fill in each if fill == fill}
            for fill in declared:
                values[
                    stored == (stored.dtype.type(fill) if stored.dtype.kind == "f" else fill)
                ] = np.nan
        if len(valid) == 2 and valid.dtype.kind in "iu" and stored.dtype.kind in "iu":
            values[(stored < valid[0]) | (stored > valid[1])] = np.nan
        # Once scaled or averaged, a fill can no longer be told. With an offset, -9999 is a value.
        if offset == 0 and (self.is_packed or len(stored) > 1):
            known = np.where(np.isnan(values), 0, stored) if declared or len(valid) else stored
            if (missing := fills.missing(known, self.name, self.store.label)) is not None:
                values[missing] = np.nan
        elif "_FillValue" not in attrs and stored.dtype.kind == "f":
            values[np.abs(values) >= HUGE] = np.nan  # what NetCDF stores in unwritten cells
        return values


def fields_of(store: Store) -> list[Field]:
    fields = []
    layouts: dict[tuple, Layout] = {}
    times: dict[str, TimeAxis] = {}
    for variable, dims, time in mapped_variables(store):
        if dims not in layouts:
            layouts[dims] = layout_of(store, variable, dims)
        if time is not None and time.name not in times:
            times[time.name] = time_axis(store, time)
        taken = {*dims, *(time.dims if time else ()), *_MERGED}
        levels = {
            dim: _labels(store, dim, size)
            for dim, size in zip(variable.dims, variable.shape, strict=True)
            if dim not in taken
        }
        for chosen in product(*map(enumerate, levels.values())):
            labels = [label for _, label in chosen if label]
            name = variable.text(TRUE_NAME) or variable.name
            named_bands = name in ("band", "value") and labels and not labels[0][0].isdigit()
            name = "_".join(labels if named_bands else [name, *labels])
            level = dict(zip(levels, (i for i, _ in chosen), strict=True))
            fields.append(
                Field(
                    name, store, variable, level, layouts[dims], times[time.name] if time else None
                )
            )
    return fields


def mapped_variables(store: Store) -> list[tuple[Variable, tuple[str, str], Variable | None]]:
    """Those with a number for each cell, with their spatial dimensions and their time."""
    return [
        (each, dims, time_variable(store, each, dims))
        for each in store.variables.values()
        if each.dtype.kind in "biuf"
        and each.name not in store.coordinates
        and (dims := spatial_dims(store, each))
    ]


def _labels(store: Store, dim: str, size: int) -> list[str]:
    axis = store.variables.get(dim)
    if size == 1:
        return [""]
    if axis is None or axis.shape != (size,):
        return [str(number + 1) for number in range(size)]
    values = axis.read(...)
    return [f"{value:g}" if values.dtype.kind == "f" else str(value) for value in values]


def _runs(rising: np.ndarray, period: int | None = None) -> list[slice]:
    """Consecutive indexes as slices, none of which passes a multiple of `period`."""
    breaks = np.diff(rising) != 1
    if period:
        breaks |= rising[1:] % period == 0
    parts = np.split(rising, np.flatnonzero(breaks) + 1)
    return [slice(int(part[0]), int(part[-1]) + 1) for part in parts]


def _picker(indexes: np.ndarray) -> slice | np.ndarray:
    """A slice where one will do, since it copies nothing."""
    for step in (1, -1):
        if (np.diff(indexes) == step).all():
            return slice(None, None, step)
    return indexes
