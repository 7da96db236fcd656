"""A map against a table: of plots, or of zone statistics."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.extraction import extract_at
from zoo.data.names import find_name
from zoo.data.nodata import Nodata
from zoo.data.options import PlotOptions
from zoo.data.sampling import mapped_points
from zoo.data.schema import CLUSTER, PLACE, class_codes
from zoo.data.stack import stack_with
from zoo.data.tables import Table
from zoo.data.tables.locations import locate
from zoo.data.tables.values import read_measured
from zoo.data.zones import WHOLE
from zoo.mapping.agreement.dating import date_rows
from zoo.mapping.agreement.pairs import BOUNDS, Agreement, scores_by, scores_of, usable_pairs
from zoo.models.base import in_crs
from zoo.runtime.errors import InputError, choices, listing, warn
from zoo.validation.units import independent_units

STATISTICS = ("centre", "mean", "min", "max")
_LEAST_MAPPED = 0.95
_NO_VALUE, _NOT_MAPPED = "with no value", "not mapped"


def against_plots(
    path: str,
    band: str,
    table: Table,
    options: PlotOptions,
    statistic: str | None,
    level: float,
    wanted: Sequence[str] = (),
) -> Agreement:
    """Each plot meets the map of its own date, if that is among those `wanted`."""
    reference = _reference(table, options)
    located = locate(table, options.x, options.y, options.crs)
    shaped = options.radius is not None or (located is not None and located.polygons is not None)
    statistic = {"center": "centre"}.get(statistic or "", statistic) or STATISTICS[shaped]
    if statistic not in STATISTICS:
        raise InputError(f"--statistic cannot be {statistic!r}. {choices(statistic, STATISTICS)}")
    if statistic != "centre" and not shaped:
        raise InputError(f"--statistic {statistic} needs polygons, or circles from --radius.")
    with stack_with([band], [path], mask=options.mask, nodata=options.nodata) as stack:
        stack.bind_nodata([str(options.target)])
        # An interval is for one cell, not for a mean of several.
        has_bounds = statistic == "centre" and band == "prediction"
        bounds = [name for name in BOUNDS if has_bounds and name in stack.names]
        stack.select([band, *bounds])
        dates, faults = date_rows(table, stack, options.time, wanted)
        found = extract_at(table, located, stack, [], options.radius, statistic, options.time)
        grid, mapped = stack.grid, np.column_stack(mapped_points(stack, "drop"))
    values = found.values.set_axis(["map", *bounds], axis=1).astype(float)
    pairs = pd.DataFrame({"row": values.index, "cell": found.cells, "reference": reference})
    pairs = _with_dates(pairs.join(values), dates)
    faults |= {
        _NO_VALUE: np.isnan(reference),
        _NOT_MAPPED: pairs["map"].isna() | ~found.inside_mask,
    }
    pairs, left_out = usable_pairs(pairs, faults, f"plots of {table.label}")
    x, y = grid.coordinates(*np.add(np.divmod(pairs["cell"].to_numpy(), grid.width), 0.5))
    places = in_crs(pd.DataFrame({PLACE[0]: x, PLACE[1]: y}), grid.crs)
    if options.cluster:
        places[CLUSTER] = table.classes(table.name(options.cluster, "--cluster"))[pairs["row"]]
    units = independent_units(places, mapped)
    return _agreement(pairs, {"statistic": statistic, **scores_of(pairs, units, level), **left_out})


def against_zones(
    path: str,
    band: str,
    summed: Callable[[Sequence[str]], pd.DataFrame],
    table: Table,
    column: str,
    options: PlotOptions,
    statistic: str | None,
    level: float,
    wanted: Sequence[str] = (),
) -> Agreement:
    """The table has a zone's name in `column`, and its mean or total.

    `summed` gives the map's totals at some of its dates.
    """
    statistic = statistic or "mean"
    if statistic not in ("mean", "total"):
        raise InputError(f"For zones, --statistic is mean or total, not {statistic!r}.")
    names = pd.Series(table.classes(column))
    with stack_with([band], [path]) as stack:
        dates, faults = date_rows(table, stack, options.time, wanted)
    pairs = pd.DataFrame({"zone": names.astype(object), "reference": _reference(table, options)})
    pairs = _with_dates(pairs, dates)
    if pairs.drop(columns="reference").dropna().duplicated().any():
        each = "zone" if dates is None else "zone and date, with the dates' column in --time,"
        raise InputError(
            f"{table.label} has a {column!r} more than once. Give one row for each {each} or, for "
            "plots, leave out --zones."
        )
    needed = [] if dates is None else [*dates[~np.any([*faults.values()], axis=0) & dates.notna()]]
    totals = summed(sorted(set(needed)) or wanted)
    zones = totals["zone"].drop_duplicates()
    places = class_codes(names, list(zones.str.replace(r"^0+(?=\d+$)", "", regex=True)))
    if (places < 0).all():
        raise InputError(
            f"No zone of {table.label} is in --zones: it has {listing(names.unique(), 5)}, "
            f"and they are {listing(zones[1:], 5)}. Spell them alike, or check --zone-column."
        )
    keys = pd.DataFrame({"zone": zones.reset_index(drop=True).reindex(places).to_numpy()})
    own = (keys if dates is None else keys.assign(time=dates)).merge(totals, how="left")
    pairs = pairs.assign(map=own[statistic], mapped_share=own["mapped_ha"] / own["area_ha"])
    faults |= {
        _NO_VALUE: pairs["reference"].isna(),
        _NOT_MAPPED: pairs["map"].isna(),
        "for the whole map": (own["zone"] == WHOLE) & (names.nunique() > 1),
    }
    what = "zones" if options.time is None else "rows"
    pairs, left_out = usable_pairs(pairs, faults, f"{what} of {table.label}")
    if partly := pairs["zone"][pairs["mapped_share"] < _LEAST_MAPPED].nunique():
        warn(
            f"{partly} zones are only partly mapped, and are compared by that part: see pairs.csv."
        )
    # A zone's errors at its several dates are alike.
    facts = scores_of(pairs, pd.factorize(pairs["zone"])[0], level)
    return _agreement(pairs, {"statistic": statistic, **facts, **left_out})


def _with_dates(pairs: pd.DataFrame, dates: pd.Series | None) -> pd.DataFrame:
    if dates is not None:
        pairs.insert(1, "date", dates)
    return pairs


def _agreement(pairs: pd.DataFrame, facts: dict[str, Any]) -> Agreement:
    if "date" not in pairs:
        return Agreement(facts, pairs)
    if pairs["date"].nunique() == 1:
        return Agreement(facts | {"date": pairs["date"][0]}, pairs)
    return Agreement(facts, pairs, scores_by(pairs, "date"))


def _reference(table: Table, options: PlotOptions) -> np.ndarray:
    if options.target is None:
        raise InputError(
            f"Name the column of reference values with --target. {choices('', table.names)}"
        )
    nodata = Nodata.parse(options.nodata).for_target()
    column = table.name(options.target, "--target")
    return read_measured(table, column, nodata, find_name(column, nodata.names))
