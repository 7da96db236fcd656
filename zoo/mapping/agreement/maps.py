"""A map against another, cell by cell."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from rasterio.windows import Window

from zoo.data.options import PlotOptions
from zoo.data.sources.inputs import band_names, renamed
from zoo.data.stack import Stack
from zoo.data.writer import write_raster
from zoo.mapping.agreement.dating import go_to_one_date
from zoo.mapping.agreement.pairs import Agreement, with_limits
from zoo.mapping.engine import map_blocks
from zoo.mapping.totals.sums import band_unit, value_band
from zoo.mapping.totals.table import Density
from zoo.runtime.errors import InputError
from zoo.validation.metrics import score_terms, scores_from

_SAMPLED_CELLS = 20_000


def against_map(
    path: str,
    band: str,
    other: str,
    options: PlotOptions,
    out: Path | None,
    wanted: Sequence[str] = (),
) -> Agreement:
    """The other map is brought onto this one's grid. `out` gets their difference."""
    other_band, units_agree = value_band(other, options.target, "--target"), bool(options.unit)
    units = band_unit(path, band), band_unit(other, other_band)
    if all(units) and not (units_agree or Density.of(units[0]).is_like(Density.of(units[1]))):
        raise InputError(
            f"{path} is in {units[0]}, but {other} in {units[1]}. Convert one or, if they are the "
            "same, name that with --unit."
        )
    maps = {"map": (path, band), "reference": (other, other_band)}
    # A band such as `ndvi_3` is one step of a cube, whose time axis then gives no dates.
    cubes = all(own in band_names(each, cubes=True) for each, own in maps.values())
    rasters = [renamed(each, own, name, cubes) for name, (each, own) in maps.items()]
    sums: list[np.ndarray] = []
    samples: list[np.ndarray] = []
    centres: list[float] = []

    def differences(stack: Stack) -> Iterator[tuple[Window, np.ndarray]]:
        def masked(_: Window, values: np.ndarray, inside: np.ndarray) -> np.ndarray:
            return np.where(inside & np.isfinite(values).all(axis=0), values, np.nan)

        random, share = np.random.default_rng(0), 1.0
        for window, values in map_blocks(stack, masked, "Comparing"):
            pairs = values[:, np.isfinite(values[0])]
            if pairs.size:
                centres[:] = centres or pairs[:, 0].tolist()
                sums.append(score_terms(pairs[0], pairs[1], centres).sum(axis=1))
                keys = random.random(pairs.shape[1])
                kept = np.hstack([*samples, np.vstack([keys, pairs])[:, keys < share]])
                samples[:] = [kept[:, np.argsort(kept[0])[:_SAMPLED_CELLS]]]
                share = samples[0][0, -1] if kept.shape[1] > _SAMPLED_CELLS else share
                yield window, (values[1:] - values[:1]).astype(np.float32)
        if not sums:
            raise InputError(f"{path} and {other} have no cell with data in common. Check both.")

    with Stack(rasters, mask=options.mask, nodata=options.nodata, cubes=cubes) as stack:
        stack.bind_nodata()
        go_to_one_date(stack, wanted)
        stack.select(["reference", "map"])
        blocks = differences(stack)
        if out is None:
            deque(blocks, maxlen=0)
        else:
            height, unit = stack.block_shape[0], [options.unit or units[0]]
            write_raster(out, stack.grid, ["difference"], blocks, block_height=height, units=unit)
    total = np.sum(sums, axis=0)
    facts = with_limits(scores_from(total), int(total[0]))
    facts |= {"date": str(stack.date)} if stack.date else {}
    return Agreement(facts, pd.DataFrame(samples[0][1:].T, columns=["reference", "map"]))
