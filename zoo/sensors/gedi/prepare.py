"""The step: from granules to a table that `zoo run` takes."""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from zoo.data.ground import LON_LAT
from zoo.data.options import as_words
from zoo.data.tables import check_table_suffix
from zoo.runtime.display import Shown
from zoo.runtime.errors import InputError, choices, warn
from zoo.runtime.files import PathLike, check_output
from zoo.runtime.progress import log
from zoo.runtime.tasks import map_on_processes
from zoo.sensors.area import read_area
from zoo.sensors.gedi.cells import agrees, best_of_each_cell, l4b_means, mean_band
from zoo.sensors.gedi.granules import GEDI, product_named
from zoo.sensors.gedi.merging import merge
from zoo.sensors.gedi.products import PRODUCTS, check_one_product
from zoo.sensors.gedi.reading import Reading, Request, read_granule
from zoo.sensors.gedi.rules import MAX_AGBD, MAX_HEIGHT, Filters, check_range
from zoo.sensors.granules import Granule, find_granules
from zoo.sensors.sifting import Ledger, day_of, write_points

MAX_SLOPE = 30.0
L4B_SD = 2.0
# A limit that removes a larger share of the shots is cutting into real forest.
_MOST_OUTLIERS = 0.01


@dataclass(frozen=True)
class GediShots(Shown):
    """The shots that passed, and what became of the others.

    Attributes
    ----------
    shots
        One row for each shot, in the order of `shot_number`.
    removed
        One row for each rule, in order: `rule`, the shots that it `removed`, those then `left`,
        and how to `relax` it. A shot counts under the first rule that it fails.
    product
        "L4A", "L2A" or "L2B".
    granules
        The number of granules read.
    path
        The table's file, if one was written.
    """

    shots: pd.DataFrame
    removed: pd.DataFrame
    product: str
    granules: int
    path: Path | None


def prepare_gedi(
    inputs: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    *,
    area: Any = None,
    start: str | int | datetime.date | None = None,
    end: str | int | datetime.date | None = None,
    product: str | None = None,
    rh: str | Iterable[int] = (25, 50, 75, 95, 98),
    variables: str | Iterable[str] = (),
    skip: str | Iterable[str] = (),
    degrade: str | Iterable[int] = (),
    power_beams: bool = False,
    night: bool = False,
    min_sensitivity: float = 0.95,
    max_water: float | None = None,
    max_urban: float | None = None,
    max_agbd: float = MAX_AGBD,
    max_height: float = MAX_HEIGHT,
    dem: PathLike | None = None,
    max_slope: float | None = None,
    l4b: PathLike | None = None,
    l4b_sd: float | None = None,
    thin: bool = False,
    jobs: int | None = None,
    overwrite: bool = False,
) -> GediShots:
    """Turn GEDI L4A, L2A or L2B granules into a filtered table of shots.

    Parameters
    ----------
    inputs
        HDF5 files, zips of them, or folders, which are searched to any depth.
    out
        A .csv, .parquet, .gpkg or .geojson file to write.
    area
        (west, south, east, north) in degrees, polygons (a file, a GeoDataFrame, or a shapely
        geometry in degrees), or a raster, whose extent is taken.
    start, end
        The first and last day, month or year, in UTC: "2020-06-01", "2020-06" or 2020.
    product
        Which to take where the inputs hold several.
    rh
        The relative heights to take from L2A, as percentiles.
    variables
        More of the granules' variables to add as columns, such as "pft_class".
    skip
        Default rules to leave out: run, l2-quality, quality, outlier, degrade, algorithm-10,
        leaf-off, sensitivity, limit.
    degrade
        Codes of `degrade_flag` to accept besides 0.
    power_beams, night
        Keep only the four full-power beams; only shots with the sun below the horizon.
    min_sensitivity
        The least canopy cover that a shot must be able to see the ground through.
    max_water, max_urban
        The most `landsat_water_persistence` and `urban_proportion`, in per cent.
    max_agbd, max_height
        Upper limits: of L4A's `agbd` in Mg/ha, and of L2A's `rh98` in metres.
    dem, max_slope
        Remove shots on ground steeper than so many degrees (30), or off the DEM.
    l4b, l4b_sd
        Remove shots further than so many standard deviations (2) from this L4B mean.
    thin
        Keep the best shot of each 1 km cell.
    """
    first, last = day_of(start, "--start"), day_of(end, "--end", last=True)
    filters = Filters(
        _words(skip),
        _codes(degrade, "--degrade", 255),
        first,
        last,
        power_beams,
        night,
        min_sensitivity,
        max_water,
        max_urban,
        max_agbd,
        max_height,
    )
    _check_rasters(dem, max_slope, l4b, l4b_sd)
    if product is not None and (product := product.upper()) not in PRODUCTS:
        raise InputError(f"--product cannot be {product!r}. {choices(product, PRODUCTS)}")
    heights = _codes(rh, "--rh", 100) or (98,)
    request = Request(read_area(area), filters, product, heights, _words(variables))
    granules = find_granules(inputs, GEDI)
    if out is not None:
        check_table_suffix(out)
        others = [each for each in (area, dem, l4b) if isinstance(each, str | Path)]
        out = check_output(out, overwrite, [*(each.path for each in granules), *others])

    readings = _read(granules, request, jobs)
    product = str(readings[0].product)
    if l4b is not None and product != "L4A":
        raise InputError(f"--l4b compares biomass, which {product} lacks. Give L4A granules.")
    shots, ledger = merge(readings, request.area)
    if dem is not None:
        shots = _on_gentle_ground(shots, ledger, dem, MAX_SLOPE if max_slope is None else max_slope)
    if l4b is not None:
        shots = _near_l4b(shots, ledger, l4b, L4B_SD if l4b_sd is None else l4b_sd)
    if thin:
        value = PRODUCTS[product].value if product != "L2A" else f"rh{max(heights)}"
        shots = ledger.apply(shots, "thin", best_of_each_cell(shots, value), "leave out --thin")
    _question_extremes(shots, ledger)
    if out is not None:
        _write(shots, Path(out), overwrite)
    return GediShots(shots, ledger.table(), product, len(readings), Path(out) if out else None)


def _read(granules: list[Granule], request: Request, jobs: int | None) -> list[Reading]:
    """The readings of one product. Names settle which, where they can, before any is opened."""
    if request.product:
        granules = [g for g in granules if product_named(g.name) in (None, request.product)]
    check_one_product({name: g for g in granules if (name := product_named(g.name))})
    readings = map_on_processes(partial(read_granule, request), granules, "Reading GEDI", jobs)
    for reading in readings:
        if reading.product is None:
            log.info(f"{reading.granule} has no shots.")
    if not (readings := [reading for reading in readings if reading.size]):
        wanted = f" of {request.product}. Check --product" if request.product else ". Give others"
        raise InputError(f"The granules hold no shots{wanted}.")
    check_one_product({str(reading.product): reading.granule for reading in readings})
    return readings


def _check_rasters(
    dem: PathLike | None, max_slope: float | None, l4b: PathLike | None, l4b_sd: float | None
) -> None:
    """Before the granules are read, which can take long."""
    check_range("--max-slope", max_slope, 90, "degrees, such as 30")
    check_range("--l4b-sd", l4b_sd, np.inf, "standard deviations, such as 2")
    if dem is not None:
        _slopes(dem, pd.DataFrame(columns=["lon", "lat"]))
    elif max_slope is not None:
        raise InputError("--max-slope needs elevations. Give them with --dem.")
    if l4b is not None:
        mean_band(l4b)
    elif l4b_sd is not None:
        raise InputError("--l4b-sd needs L4B's mean. Give its file, ending in MU.tif, with --l4b.")


def _slopes(dem: PathLike, shots: pd.DataFrame) -> np.ndarray:
    from zoo.sensors.terrain import slopes_at  # it loads numba

    return slopes_at(dem, shots["lon"].to_numpy(float), shots["lat"].to_numpy(float), LON_LAT)


def _on_gentle_ground(
    shots: pd.DataFrame, ledger: Ledger, dem: PathLike, most: float
) -> pd.DataFrame:
    slope = _slopes(dem, shots)
    shots = shots.assign(slope=slope.astype(np.float32))
    shots = ledger.apply(shots, "off the DEM", ~np.isnan(slope), "give a --dem that covers them")
    return ledger.apply(shots, "slope", shots["slope"].to_numpy() <= most, "raise --max-slope")


def _near_l4b(shots: pd.DataFrame, ledger: Ledger, l4b: PathLike, most: float) -> pd.DataFrame:
    shots = shots.assign(l4b_mean=l4b_means(shots, l4b))
    if (unknown := shots["l4b_mean"].isna().sum()) == len(shots):
        raise InputError(f"{l4b} has no value under any shot. Give an --l4b that covers them.")
    if unknown:
        warn(f"{l4b} has no estimate under {unknown:,} of {len(shots):,} shots. They are kept.")
    return ledger.apply(shots, "l4b", agrees(shots, most), "raise --l4b-sd")


def _question_extremes(shots: pd.DataFrame, ledger: Ledger) -> None:
    for name, most, unit in [("agbd", MAX_AGBD, "Mg/ha"), ("rh98", MAX_HEIGHT, "m")]:
        if name in shots and (count := (shots[name] > most).sum()):
            worst = shots[name].idxmax()
            warn(
                f"{name} is above {most:g} {unit} in {count:,} of the shots that are kept, up to "
                f"{shots[name][worst]:.0f} in shot {shots['shot_number'][worst]}. Few forests "
                "reach that, but cloud and steep ground give such values."
            )
    for rule, removed, left, relax in ledger.rows:
        if rule == "limit" and removed > max(1, _MOST_OUTLIERS * (removed + left)):
            warn(
                f"The upper limit removed {removed / (removed + left):.1%} of the good shots. If "
                f"the forest is that large, the map will be too low: {relax}."
            )


def _write(shots: pd.DataFrame, out: Path, overwrite: bool) -> None:
    if out.suffix.lower() == ".geojson":  # most readers of JSON take any number as a float
        shots = shots.astype({"shot_number": str})
    write_points(shots, out, overwrite)


def _words(values: Any) -> tuple[str, ...]:
    return tuple(" ".join(as_words(values)).split())


def _codes(values: Any, option: str, most: int) -> tuple[int, ...]:
    words = _words(values)
    for word in words:
        if not (word.isdecimal() and int(word) <= most):
            raise InputError(f"{option} cannot be {word!r}. Give whole numbers from 0 to {most}.")
    return tuple(map(int, words))
