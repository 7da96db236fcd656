"""A dated map of XCO₂ against TCCON's stations, beside another product on the same pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.data.dates import Date, chosen_dates, decimal_years, places_among, span_of, stated_dates
from zoo.data.ground import LON_LAT, reproject_points
from zoo.data.names import find_name
from zoo.data.options import PlotOptions
from zoo.data.sampling import sample_cells
from zoo.data.sources.inputs import band_names
from zoo.data.stack import Stack
from zoo.mapping.agreement.dating import NO_MAP_OF_DATE, NOT_CHOSEN
from zoo.mapping.agreement.pairs import (
    AGAINST,
    BOUNDS,
    Agreement,
    scores_by,
    scores_of,
    usable_pairs,
)
from zoo.mapping.totals.sums import band_unit, value_band
from zoo.runtime.errors import InputError, listing
from zoo.runtime.files import PathLike
from zoo.runtime.progress import counted
from zoo.sensors.xco2.tccon import daily_means, read_spectra
from zoo.sensors.xco2.units import ppm_factor

MIN_SPECTRA = 5
_USUAL_BANDS = ("prediction", "xco2", "tcco2")


@dataclass(frozen=True)
class Collocation:
    """Each field is the option of `validate` with the same name."""

    scale: str
    min_spectra: int = MIN_SPECTRA
    hours: float | None = None
    against: str | None = None
    against_band: str | None = None

    def __post_init__(self) -> None:
        if self.min_spectra < 1:
            raise InputError(f"--min-spectra cannot be {self.min_spectra}. Give 1 or more.")
        if self.hours is not None and not 0 < self.hours <= 24:
            raise InputError(
                f"--hours cannot be {self.hours:g}. Give over 0 and up to 24, as in 2."
            )
        if self.against_band and not self.against:
            raise InputError("--against-band names a band of --against. Add that, or leave it out.")


def xco2_band(path: str, band: str | None, option: str) -> str:
    """Among a product's variables, XCO₂ is found by its usual names."""
    names = band_names(path, cubes=True)
    usual = next(filter(None, (find_name(name, names) for name in _USUAL_BANDS)), None)
    return value_band(path, band or usual, option)


def against_stations(
    path: str,
    band: str,
    files: Sequence[PathLike],
    rules: Collocation,
    options: PlotOptions,
    level: float,
    wanted: Sequence[str] = (),
) -> Agreement:
    """A pair is a station's mean and the map's cell over it, at one of the map's dates."""
    days = daily_means(read_spectra(files, rules.scale), rules.hours)
    with Stack([path], mask=options.mask, nodata=options.nodata, cubes=True) as stack:
        stack.bind_nodata()
        bounds = [name for name in BOUNDS if band == "prediction" and name in stack.names]
        stack.select([band, *bounds])
        dates = stack.dates or _stated_date(path, wanted)
        cells, places = _placed(stack, dates, days)
        chosen = set(chosen_dates(dates, wanted))
        within = f" within {rules.hours:g} hours of the overpass" if rules.hours else ""
        faults = {
            "off the map": cells < 0,
            NO_MAP_OF_DATE: places < 0,
            NOT_CHOSEN: ~np.array([date in chosen for date in dates])[places],
            f"with fewer than {rules.min_spectra} spectra{within}": days["spectra"].to_numpy()
            < rules.min_spectra,
        }
        needed = ~np.any([*faults.values()], axis=0)
        unit = options.unit or band_unit(path, band)
        days[["map", *bounds]] = _in_ppm(stack, dates, cells, places, needed, unit, path)
    faults["with no value in the map"] = days["map"].isna().to_numpy()
    if rules.against:
        days[AGAINST] = _product(rules.against, rules.against_band, days, needed)
        faults[f"with no value in {rules.against}"] = days[AGAINST].isna().to_numpy()

    off = sorted(set(days["station"]) - set(days["station"][cells >= 0]))
    remedy = (
        f"The map has {span_of(dates)}, and {listing(days['station'].unique(), 5)} from "
        f"{days['date'].min():%Y-%m-%d} to {days['date'].max():%Y-%m-%d}. Check these, "
        "--min-spectra and --hours."
    )
    days = days.assign(date=np.array([*map(str, dates)])[places]).rename(
        columns={"xco2": "reference"}
    )
    days, left_out = usable_pairs(days, faults, "station days", remedy)
    pairs = _by_date_of_the_map(days)
    # The errors of one station's neighbouring days are alike, so its months are resampled whole.
    months = pd.factorize(pairs["station"] + pairs["date"].str[:7])[0]
    facts = {
        **scores_of(pairs, months, level),
        **left_out,
        "stations_off_the_map": off,
        "scale": rules.scale,
        "min_spectra": rules.min_spectra,
        "hours": rules.hours,
        AGAINST: rules.against,
    }
    return Agreement(facts, pairs, scores_by(pairs, "station"))


def _stated_date(path: str, wanted: Sequence[str]) -> list[Date]:
    if len(dates := stated_dates(wanted)) != 1:
        raise InputError(
            f"{path} has no dates to match the stations' with. Give a cube, or files as in "
            "'xco2_{date}.tif', or say its date, as in --dates 2021-07-31."
        )
    return dates


def _placed(stack: Stack, dates: list[Date], days: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each station day's cell, and its position among the dates. Either may be -1."""
    assert stack.grid.crs is not None
    x, y = reproject_points(days["lon"].to_numpy(), days["lat"].to_numpy(), LON_LAT, stack.grid.crs)
    return stack.grid.cells(x, y), places_among(dates, decimal_years(days["date"]))


def _in_ppm(
    stack: Stack,
    dates: list[Date],
    cells: np.ndarray,
    places: np.ndarray,
    needed: np.ndarray,
    unit: str | None,
    label: str,
) -> np.ndarray:
    values = np.full((len(cells), len(stack.names)), np.nan)
    for place in counted(np.unique(places[needed]).tolist(), "Reading the stations' cells"):
        rows = np.flatnonzero(needed & (places == place))
        stack.go_to(dates[place])
        found, inside = sample_cells(stack, cells[rows])
        values[rows[inside]] = found[inside]
    return values * ppm_factor(values[np.isfinite(values[:, 0]), 0], unit, label)


def _product(path: str, band: str | None, days: pd.DataFrame, needed: np.ndarray) -> np.ndarray:
    """On its own grid and at its own dates, so that no resampling counts against it."""
    band = xco2_band(path, band, "--against-band")
    with Stack([path], cubes=True) as stack:
        if not stack.dates:
            raise InputError(
                f"{path} has no dates. Give --against a cube, or files as in 'xco2_{{date}}.tif'."
            )
        stack.select([band])
        cells, places = _placed(stack, stack.dates, days)
        needed = needed & (cells >= 0) & (places >= 0)
        return _in_ppm(stack, stack.dates, cells, places, needed, band_unit(path, band), path)[:, 0]


def _by_date_of_the_map(days: pd.DataFrame) -> pd.DataFrame:
    """A map of a month or a year meets the mean of the station's days in it."""
    grouped = days.groupby(["station", "date"])
    pairs = grouped.mean().assign(spectra=grouped["spectra"].sum(), days=grouped.size())
    first = ["lon", "lat", "days", "spectra"]
    return pairs[[*first, *pairs.columns.drop(first)]].reset_index()
