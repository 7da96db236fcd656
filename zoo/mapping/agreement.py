"""Any map against an independent reference: plots, another map, or zone statistics."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rasterio.windows import Window

from zoo.data.extraction import extract_at
from zoo.data.locations import locate
from zoo.data.nodata import Nodata
from zoo.data.options import PlotOptions
from zoo.data.plots import read_measured
from zoo.data.sampling import mapped_points
from zoo.data.schema import CLUSTER, PLACE, class_codes
from zoo.data.stack import Stack
from zoo.data.tables import Table
from zoo.data.writer import write_raster
from zoo.data.zones import WHOLE, band_names, renamed
from zoo.mapping.engine import map_blocks
from zoo.mapping.totals.sums import band_unit, value_band
from zoo.mapping.totals.table import Density
from zoo.models.base import in_crs
from zoo.runtime.errors import InputError, choices, listing, warn
from zoo.validation.metrics import coverage, score_intervals, score_terms, scores, scores_from
from zoo.validation.units import independent_units

STATISTICS = ("centre", "mean", "min", "max")
_SAMPLED_CELLS, _LEAST_MAPPED = 20_000, 0.95


@dataclass(frozen=True)
class Agreement:
    """The `scores` of a map, and the `pairs` of `reference` and `map` values behind them.

    Against another map, the scores are of every cell and the pairs are a sample.
    """

    scores: dict[str, Any]
    pairs: pd.DataFrame


def against_plots(
    path: str, band: str, table: Table, options: PlotOptions, statistic: str | None, level: float
) -> Agreement:
    reference = _reference(table, options)
    located = locate(table, options.x, options.y, options.crs)
    shaped = options.radius is not None or (located is not None and located.polygons is not None)
    statistic = {"center": "centre"}.get(statistic or "", statistic) or STATISTICS[shaped]
    if statistic not in STATISTICS:
        raise InputError(f"--statistic cannot be {statistic!r}. {choices(statistic, STATISTICS)}")
    if statistic != "centre" and not shaped:
        raise InputError(f"--statistic {statistic} needs polygons, or circles from --radius.")
    # An interval is for one cell, not for a mean of several.
    bounds = ["lower", "upper"] * (statistic == "centre" and band == "prediction")
    bounds = [name for name in bounds if name in band_names(path)]
    with Stack([path], mask=options.mask, nodata=options.nodata) as stack:
        stack.select([band, *bounds])
        found = extract_at(table, located, stack, [], options.radius, statistic)
        grid, mapped = stack.grid, np.column_stack(mapped_points(stack, "drop"))
    pairs = found.values.set_axis(["map", *bounds], axis=1).astype(float)
    pairs = pairs.assign(row=pairs.index, cell=found.cells, reference=reference)
    pairs = pairs[["row", "cell", "reference", "map", *bounds]]
    pairs = _complete(pairs, found.inside_mask, f"plots of {table.label}")
    x, y = grid.coordinates(*np.add(np.divmod(pairs["cell"].to_numpy(), grid.width), 0.5))
    places = in_crs(pd.DataFrame({PLACE[0]: x, PLACE[1]: y}), grid.crs)
    if options.cluster:
        places[CLUSTER] = table.classes(table.name(options.cluster, "--cluster"))[pairs["row"]]
    units = independent_units(places, mapped)
    facts = {"statistic": statistic, **_scores(pairs, len(reference), units, level)}
    if len(bounds) == 2:
        facts["coverage"] = coverage(pairs["reference"], pairs["lower"], pairs["upper"])
    return Agreement(facts, pairs)


def against_zones(
    totals: pd.DataFrame,
    table: Table,
    column: str,
    options: PlotOptions,
    statistic: str | None,
    level: float,
) -> Agreement:
    """`totals` are the map's. The table has a zone's name in `column`, and its mean or total."""
    statistic = statistic or "mean"
    if statistic not in ("mean", "total"):
        raise InputError(f"For zones, --statistic is mean or total, not {statistic!r}.")
    names = pd.Series(table.classes(column))
    if names.dropna().duplicated().any():
        raise InputError(
            f"{table.label} has a {column!r} more than once. Give one row for each zone or, for "
            "plots, leave out --zones."
        )
    places = class_codes(names, list(totals["zone"].str.replace(r"^0+(?=\d+$)", "", regex=True)))
    if (places < 0).all():
        raise InputError(
            f"No zone of {table.label} is in --zones: it has {listing(names.dropna(), 5)}, and "
            f"they are {listing(totals['zone'][1:], 5)}. Spell them alike, or check --zone-column."
        )
    own = totals.reindex(places).reset_index(drop=True)
    pairs = pd.DataFrame(
        {
            "zone": names.astype(object),
            "reference": _reference(table, options),
            "map": own[statistic],
            "mapped_share": own["mapped_ha"] / own["area_ha"],
        }
    )
    pairs = _complete(pairs, (own["zone"] != WHOLE) | (len(own) == 1), f"zones of {table.label}")
    if partly := int((pairs["mapped_share"] < _LEAST_MAPPED).sum()):
        warn(
            f"{partly} zones are only partly mapped, and are compared by that part: see pairs.csv."
        )
    return Agreement({"statistic": statistic, **_scores(pairs, len(names), None, level)}, pairs)


def against_map(
    path: str, band: str, other: str, options: PlotOptions, out: Path | None
) -> Agreement:
    """The other map is brought onto this one's grid. `out` gets their difference."""
    other_band, units_agree = value_band(other, options.target, "--target"), bool(options.unit)
    units = band_unit(path, band), band_unit(other, other_band)
    if all(units) and not (units_agree or Density.of(units[0]).is_like(Density.of(units[1]))):
        raise InputError(
            f"{path} is in {units[0]}, but {other} in {units[1]}. Convert one or, if they are the "
            "same, name that with --unit."
        )
    rasters = [renamed(path, band, "map"), renamed(other, other_band, "reference")]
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

    with Stack(rasters, mask=options.mask, nodata=options.nodata) as stack:
        stack.select(["reference", "map"])
        blocks = differences(stack)
        if out is None:
            deque(blocks, maxlen=0)
        else:
            height, unit = stack.block_shape[0], [options.unit or units[0]]
            write_raster(out, stack.grid, ["difference"], blocks, block_height=height, units=unit)
    total = np.sum(sums, axis=0)
    facts = _with_limits(scores_from(total), int(total[0]))
    return Agreement(facts, pd.DataFrame(samples[0][1:].T, columns=["reference", "map"]))


def _reference(table: Table, options: PlotOptions) -> np.ndarray:
    if options.target is None:
        raise InputError(
            f"Name the column of reference values with --target. {choices('', table.names)}"
        )
    nodata = Nodata.parse(options.nodata).for_target()
    return read_measured(table, table.name(options.target, "--target"), nodata)


def _complete(pairs: pd.DataFrame, wanted: Any, what: str) -> pd.DataFrame:
    kept = pairs[pairs["reference"].notna() & pairs["map"].notna() & wanted]
    if kept.empty:
        raise InputError(
            f"None of the {what} has both a value and a mapped cell. Check both files."
        )
    if left_out := len(pairs) - len(kept):
        warn(
            f"{left_out} of {len(pairs)} {what} have no value or are not mapped, and are left out."
        )
    return kept.reset_index(drop=True)


def _scores(pairs: pd.DataFrame, rows: int, units: Any, level: float) -> dict[str, Any]:
    both = pairs["reference"], pairs["map"]
    facts = _with_limits(scores(*both), len(pairs)) | {"left_out": rows - len(pairs)}
    return facts | {"level": level} | score_intervals(*both, units, level)


def _with_limits(metrics: dict[str, float], count: int) -> dict[str, Any]:
    """Bland and Altman's limits, between which 95% of the differences should lie."""
    bias = metrics["bias"]
    sd = np.sqrt(max(0, metrics["rmse"] ** 2 - bias**2) * count / (count - 1 or np.nan))
    limits = {"agreement_lower": bias - 1.96 * sd, "agreement_upper": bias + 1.96 * sd}
    return {"n": count, **metrics, **{name: float(value) for name, value in limits.items()}}
