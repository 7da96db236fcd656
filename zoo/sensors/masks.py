"""Masks from classes or thresholds, and classes merged into groups."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rasterio.windows import Window

from zoo.data.options import as_spans
from zoo.mapping.layers import Prepared, write_layers
from zoo.runtime.errors import InputError, listing
from zoo.runtime.files import PathLike
from zoo.sensors.survey import only_band, opened, typical_values

type Spans = list[tuple[float, float]]


def prepare_mask(
    raster: Any,
    out: PathLike,
    *,
    keep: int | str | Sequence[float] = (),
    drop: int | str | Sequence[float] = (),
    at_least: float | None = None,
    at_most: float | None = None,
    reclass: Mapping[Any, Any] | None = None,
    band: str | None = None,
    name: str | None = None,
    nodata: Sequence[str | float] = (),
    jobs: int | None = None,
    overwrite: bool = False,
) -> Prepared:
    """Write 1 where all the conditions hold and 0 elsewhere, or else the groups of `reclass`.

    Parameters
    ----------
    keep, drop
        Classes, or spans of them, such as "10,95" or "111-126".
    at_least, at_most
        Limits, which are included.
    reclass
        For each group's number, its classes. A class in no group becomes nodata.
    band
        The raster's band, if it has several.
    name
        That of the band written; by default "mask" or "group".
    """
    kept, dropped = _spans(keep, "--keep"), _spans(drop, "--drop")
    groups = _groups(reclass or {})
    if not (kept or dropped or groups) and at_least is None and at_most is None:
        raise InputError("Say which cells to keep: --keep, --drop, --at-least or --reclass.")
    limits = [(-np.inf if at_least is None else at_least, np.inf if at_most is None else at_most)]
    with opened(raster, nodata, jobs) as stack:
        stack.select([source := only_band(stack, band)], [source])
        (typical,) = typical_values(stack)
        if at_least is not None and at_most is None:
            open_to = ~_within(typical, dropped) & (_within(typical, kept) if kept else True)
            _check_percentages(typical[open_to], at_least, source)

        def compute(window: Window, values: np.ndarray) -> np.ndarray:
            inside = _within(values, limits) & ~_within(values, dropped)
            inside &= _within(values, kept) if kept else True
            if not groups:
                return np.where(np.isnan(values), np.nan, inside)
            chosen = [inside & _within(values, own) for own in groups.values()]
            return np.select(chosen, [*groups], np.nan)

        found = np.unique(typical)
        shown = (
            listing(f"{v:g}" for v in found)
            if len(found) <= 20
            else f"{found[0]:g} to {found[-1]:g}"
        )
        return write_layers(
            stack,
            [name or ("group" if groups else "mask")],
            compute,
            out,
            if_empty=f"No cell of {stack.files[0]} would be kept. Its values are {shown}.",
            classes=True,
            is_mask=not groups,
            overwrite=overwrite,
        )


def _within(values: np.ndarray, spans: Spans) -> np.ndarray:
    inside = np.zeros(values.shape, bool)
    for low, high in spans:
        inside |= (low <= values) & (values <= high)
    return inside


def _spans(classes: Any, option: str) -> Spans:
    return as_spans(classes, option, "codes such as 10,95 or 111-126")


def _groups(reclass: Mapping[Any, Any]) -> dict[int, Spans]:
    groups: dict[int, Spans] = {}
    for code, classes in reclass.items():
        spans = _spans(classes, "--reclass")
        if not (re.fullmatch(r"\d{1,7}", str(code).strip()) and spans):
            raise InputError("--reclass takes a group's number and its classes, such as 1=10,95.")
        for other, taken in groups.items():
            if any(low <= end and start <= high for low, high in spans for start, end in taken):
                raise InputError(f"--reclass puts a class in both {other} and {code}. Choose one.")
        groups.setdefault(int(code), []).extend(spans)
    return groups


def _check_percentages(values: np.ndarray, at_least: float, band: str) -> None:
    """Products of tree cover mark water and cloud with codes from 200, which would pass."""
    codes = np.unique(values[values > 100])
    if at_least <= 100 and 0 < len(codes) <= 6 and codes[0] >= 200 and (values <= 100).any():
        raise InputError(
            f"{band!r} runs up to 100, but also holds {listing(f'{c:g}' for c in codes)}, which "
            f"look like codes for water or gaps. Add --at-most 100, or --at-most {codes[-1]:g} to "
            "keep them."
        )
