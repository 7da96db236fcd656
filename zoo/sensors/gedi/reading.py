"""One granule: its shots inside the area, the rule that each fails, and those that pass."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from zoo.runtime.errors import InputError, choices, listing
from zoo.sensors.area import Area
from zoo.sensors.gedi.beams import BEAMS, FILL, Beam
from zoo.sensors.gedi.granules import product_named, version_of
from zoo.sensors.gedi.products import PRODUCTS, Product, product_in
from zoo.sensors.gedi.rules import SKIPPABLE, Filters, Rule
from zoo.sensors.granules import Granule

PASSED = -1
# A shot's number is its orbit followed by this many digits.
ORBIT = 10**13
_ALWAYS = ("shot_number", "lon_lowestmode", "lat_lowestmode")
_CONDITIONS = ("sensitivity", "solar_elevation", "degrade_flag", "elev_lowestmode")


@dataclass(frozen=True)
class Request:
    area: Area
    filters: Filters
    product: str | None
    heights: Sequence[int]
    variables: Sequence[str]


@dataclass
class Reading:
    """What a granule gave. The lists have an entry for each beam with shots inside the area.

    Attributes
    ----------
    numbers, verdicts
        For each shot inside the area, its number, and the place in `rules` of the first that it
        fails, or `PASSED`.
    shots
        The shots that passed.
    applied
        The rules whose variables were there.
    unjudged
        The rules that are worth a warning for lacking theirs, and its name.
    last_values
        For a rule that left nothing of a beam, its variable and the values that it met.
    somewhere
        The longitude and latitude of one shot, inside the area or not.
    """

    granule: Granule
    product: str | None = None
    version: tuple[int, int] | None = None
    size: int = 0
    absent_beams: list[str] = field(default_factory=list)
    rules: list[tuple[str, str]] = field(default_factory=list)
    numbers: list[np.ndarray] = field(default_factory=list)
    verdicts: list[np.ndarray] = field(default_factory=list)
    shots: list[pd.DataFrame] = field(default_factory=list)
    applied: set[str] = field(default_factory=set)
    unjudged: dict[str, str] = field(default_factory=dict)
    last_values: list[tuple[str, str, np.ndarray]] = field(default_factory=list)
    somewhere: tuple[float, float] | None = None


def read_granule(request: Request, granule: Granule) -> Reading:
    reading = Reading(granule)
    with granule.open() as file:
        present = [name for name in BEAMS if name in file]
        beams = [Beam(file[name], str(granule), [*request.heights, 98]) for name in present]
        unplaced = any(len(file[beam.name]) for beam in beams if "lat_lowestmode" not in beam)
        beams = [beam for beam in beams if beam.size]
        reading.absent_beams = sorted(set(BEAMS) - {beam.name for beam in beams})
        if not beams:
            if product_named(granule.name) and not unplaced:
                return reading  # what a subsetting service sends for a track that misses
            raise InputError(
                f"{granule} has no beam with 'lat_lowestmode'. Give GEDI granules of "
                f"{listing(PRODUCTS)}, with their positions."
            )
        reading.product = product_in(beams[0]) or product_named(granule.name)
        if reading.product not in PRODUCTS:
            raise InputError(f"{granule} has no agbd, rh or cover. Give {listing(PRODUCTS)} files.")
        if request.product not in (None, reading.product):
            return reading
        product, reading.version = PRODUCTS[reading.product], version_of(granule, file)
        rules = request.filters.rules(product, reading.version)
        reading.rules = [(rule.name, rule.relax) for rule in rules]
        while beams:
            beam = beams.pop(0)  # so that its values leave memory
            _check_variables(beam, product, rules, request.variables)
            reading.size += beam.size
            if _clip(beam, request.area, reading):
                _judge(beam, rules, reading)
                reading.shots.append(_table(beam, product, request))
    return reading


def _check_variables(beam: Beam, product: Product, rules: list[Rule], extra: Sequence[str]) -> None:
    if absent := [name for name in (*_ALWAYS, product.value) if name not in beam]:
        raise InputError(f"{beam.label} lacks {listing(absent)}. Download the whole granule.")
    needed = [rule for rule in rules if rule.if_absent == "stop"]
    if unmet := [rule for rule in needed if not any(name in beam for name in rule.tests)]:
        raise InputError(
            f"{beam.label} lacks {listing(list(rule.tests)[-1] for rule in unmet)}, so good shots "
            "cannot be told from bad ones. Download the granule with all its variables, or "
            f"{_going_without(unmet)}."
        )
    for name in extra:
        if name not in beam:
            raise InputError(
                f"--variables names {name!r}, which {beam.label} lacks. "
                + choices(name, beam.variables())
            )


def _going_without(rules: list[Rule]) -> str:
    skipped = ",".join(rule.name for rule in rules if rule.name in SKIPPABLE)
    steps = [f"leave out {rule.option}" for rule in rules if rule.name not in SKIPPABLE]
    return " and ".join([f"pass --skip {skipped}"] * bool(skipped) + steps)


def _clip(beam: Beam, area: Area, reading: Reading) -> bool:
    """Only latitudes are read for the whole beam. Whether any shot is inside."""
    lat = beam["lat_lowestmode"]
    near = area.spans(lat)
    if reading.somewhere is None:  # one shot comes along, to say where the track lies
        near[np.argmax(np.abs(lat) <= 90)] = True
    beam.keep(near)
    lon, lat = beam["lon_lowestmode"], beam["lat_lowestmode"]
    if len(lat) and abs(lat[0]) <= 90:
        reading.somewhere = float(lon[0]), float(lat[0])
    beam.keep(area.contains(lon, lat))
    return len(beam.rows) > 0


def _judge(beam: Beam, rules: list[Rule], reading: Reading) -> None:
    numbers = beam["shot_number"]
    if numbers.dtype.kind == "f":
        raise InputError(
            f"{beam.label} stores shot_number as floats, which lose its last digits. Download "
            "the granule again, as HDF5."
        )
    verdicts = np.full(len(numbers), PASSED, np.int8)
    passing = np.ones(len(numbers), bool)
    for place, rule in enumerate(rules):
        if (variable := next((name for name in rule.tests if name in beam), None)) is None:
            if rule.if_absent == "warn":
                reading.unjudged[rule.name] = list(rule.tests)[-1]
            continue
        reading.applied.add(rule.name)
        if passing.any():
            values = beam[variable]
            failing = passing & ~rule.tests[variable](values)
            verdicts[failing] = place
            passing &= ~failing
            if not passing.any():
                reading.last_values.append((rule.name, variable, np.unique(values[failing])))
    beam.keep(passing)
    # Signed, since NumPy and pandas turn a mix of signed and unsigned integers into floats.
    reading.numbers.append(numbers.astype(np.int64))
    reading.verdicts.append(verdicts)


def _table(beam: Beam, product: Product, request: Request) -> pd.DataFrame:
    numbers = beam["shot_number"].astype(np.int64)
    columns = {"shot_number": numbers, "lon": beam["lon_lowestmode"], "lat": beam["lat_lowestmode"]}
    if "date" in beam:
        columns["date"] = beam["date"].astype("datetime64[s]")
    orbits = (numbers // ORBIT).astype(np.int32)
    columns |= {"orbit": orbits, "beam": beam["beam"], "track": orbits * 100 + beam["beam"]}
    measures = product.columns or [f"rh{percent}" for percent in request.heights]
    for name in (*measures, *_CONDITIONS, *request.variables):
        if name in beam:
            columns.setdefault(name.rpartition("/")[2], _plain(beam[name]))
    return pd.DataFrame(columns, copy=False)


def _plain(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "OS":
        return values.astype("S").astype(str)
    return np.where(values == FILL, np.nan, values) if values.dtype.kind == "f" else values
