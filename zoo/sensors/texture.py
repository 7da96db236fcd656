"""Texture: the eight measures of the grey-level co-occurrence matrix, in a moving window."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from zoo.data.names import match_names
from zoo.data.options import as_names, as_numbers
from zoo.data.schema import CLEAR_VIEWS
from zoo.mapping.layers import Prepared, write_layers
from zoo.runtime.errors import InputError, listing
from zoo.runtime.files import PathLike, check_output
from zoo.sensors.cooccurrence import MEASURES, STEPS, measures_of
from zoo.sensors.survey import dated, opened, tags_of, typical_values

LARGEST_WINDOW, MOST_LEVELS, MOST_LAYERS = 101, 255, 256
_PERCENTILES = (0.5, 99.5)


def prepare_texture(
    rasters: Any,
    out: PathLike,
    *,
    bands: str | Sequence[str] = (),
    windows: int | str | Sequence[int] = 3,
    measures: str | Sequence[str] = (),
    levels: int = 32,
    value_range: PathLike | Sequence[float] = (),
    angles: int | str | Sequence[int] = tuple(STEPS),
    nodata: Sequence[str | float] = (),
    jobs: int | None = None,
    overwrite: bool = False,
) -> Prepared:
    """Write a band for each input band, window and measure, named like `nir_contrast_3`.

    Parameters
    ----------
    bands, measures
        Names or globs; by default all.
    windows
        Odd sides, in cells.
    levels, value_range
        So many grey levels divide this range evenly, and values beyond it get the outer ones. By
        default it is each band's 0.5th to 99.5th percentile over the whole raster. An earlier
        output, given here, lends its ranges.
    angles
        The directions whose pairs of neighbours are pooled, among 0, 45, 90 and 135 degrees.
    """
    sizes, directions = as_numbers(windows, "--windows"), as_numbers(angles, "--angles")
    if not (sizes and set(sizes) <= set(range(3, LARGEST_WINDOW + 1, 2))):
        raise InputError(f"--windows takes odd numbers from 3 to {LARGEST_WINDOW}, such as 3,7.")
    if not (directions and set(directions) <= set(STEPS)):
        raise InputError("--angles takes any of 0, 45, 90 and 135.")
    if levels not in range(2, MOST_LEVELS + 1):
        raise InputError(f"--levels cannot be {levels}. Give 2 to {MOST_LEVELS}.")
    chosen = match_names(as_names(measures) or ["*"], MEASURES, "--measures", "the measures")
    sides, turns = ([*dict.fromkeys(map(int, each))] for each in (sizes, directions))

    if isinstance(value_range, str | Path):
        check_output(out, True, [value_range])
    with opened(rasters, nodata, jobs) as stack:
        owner = listing(stack.files)
        usual = [name for name in stack.names if name != CLEAR_VIEWS]
        stack.select(match_names(as_names(bands) or usual, stack.names, "--bands", owner))
        names = [f"{b}_{m}_{side}" for b in stack.names for side in sides for m in chosen]
        if len(names) > MOST_LAYERS:
            raise InputError(
                f"That would be {len(names)} bands, and the limit is {MOST_LAYERS}. Choose fewer "
                "with --bands, --measures or --windows."
            )
        typical = zip(stack.names, typical_values(stack), strict=True)
        ranges = [_range(name, values, value_range) for name, values in typical]
        stack.halo, places = max(sides) // 2, [MEASURES.index(name) for name in chosen]

        def compute(window: Window, values: np.ndarray) -> np.ndarray:
            layers = np.empty((len(names), window.height, window.width), np.float32)
            parts = iter(layers.reshape(-1, len(places), window.height, window.width))
            for band, (low, high) in zip(values, ranges, strict=True):
                grey = grey_levels(band, low, high, int(levels))
                for side in sides:
                    inner = slice(stack.halo - side // 2, side // 2 - stack.halo or None)
                    found = measures_of(grey[inner, inner].copy(), int(levels), side, turns)
                    np.take(found, places, axis=0, out=next(parts), mode="clip")
            return layers

        tags = {
            f"range_{b}": f"{r[0]!r},{r[1]!r}" for b, r in zip(stack.names, ranges, strict=True)
        }
        return write_layers(
            stack,
            names,
            compute,
            out,
            if_empty=f"{owner} is all nodata. Check the file, and --nodata.",
            tags=tags | {"grey_levels": levels} | dated(stack),
            overwrite=overwrite,
        )


def grey_levels(values: np.ndarray, low: float, high: float, levels: int) -> np.ndarray:
    """From 0 to levels − 1, and `levels` for a gap."""
    grey = ((values.astype(float) - low) * (levels / (high - low))).clip(0, levels - 1)
    return np.fmin(grey, levels).astype(np.uint8)


def _range(band: str, values: np.ndarray, given: Any) -> list[float]:
    if Path(str(given)).suffix.lower() in (".tif", ".tiff"):
        if not (stated := tags_of(given).get(f"range_{band}")):
            raise InputError(f"{given} holds no range for {band!r}. Give an output of this step.")
        given = stated
    low, high = map(float, np.percentile(values, _PERCENTILES))
    if not (limits := as_numbers(given, "--range")):
        least, most = float(values.min()), float(values.max())
        return [low, high] if low < high else [least, most + (least == most)]
    if not (len(limits) == 2 and limits[0] < limits[1]):
        raise InputError("--range takes a low and a high value, or an earlier output of this step.")
    if low < high and (high < limits[0] or limits[1] < low):
        raise InputError(
            f"{band!r} runs from {low:.4g} to {high:.4g}, outside --range, so it would have no "
            "texture. Correct --range, or leave that band out."
        )
    return limits
