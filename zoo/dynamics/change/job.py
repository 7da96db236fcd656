"""From two dates' stocks to the map of their change and its tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from zoo.data.dates import Date
from zoo.data.zones import Zones
from zoo.dynamics.change.intervals import ChangeErrors
from zoo.dynamics.change.modes import layers_to_sum
from zoo.dynamics.change.persistence import Persistence
from zoo.dynamics.change.stocks import Stocks
from zoo.dynamics.change.tables import change_table, comparison_table, rows_of_sets
from zoo.mapping.totals.evidence import Evidence
from zoo.mapping.totals.sums import ZonedMap
from zoo.mapping.totals.table import Density
from zoo.runtime.display import Shown
from zoo.runtime.errors import warn

_MOST_LEFT_OUT = 0.01


@dataclass(frozen=True)
class Change(Shown):
    """The `table` by zone, the `comparison` of impact and control if asked for, and the `map`."""

    table: pd.DataFrame
    comparison: pd.DataFrame | None
    map: Path | None


def measure_change(
    stocks: Stocks,
    density: Density,
    dates: Sequence[Date | None],
    zones: Zones | None,
    path: Path,
    *,
    evidence: Evidence | None = None,
    level: float = 0.9,
    impact: Sequence[str] = (),
    control: Sequence[str] = (),
) -> Change:
    """`density` is that of the stock. Intervals need the `evidence` of a study."""
    start, end = dates
    facts = {"from": str(start or "before"), "to": str(end or "after")}
    persistence, errors, comparison = None, None, None
    if evidence and start and end:
        persistence = Persistence(evidence.plots, evidence.years, end.years - start.years)
    tags = facts | ({} if persistence is None else {"interval_level": level})
    share = stocks.write(path, density.unit, tags, persistence.of_a_cell if persistence else None)
    if share > _MOST_LEFT_OUT:
        remedy = "If they were cleared or planted, give --cover or a dated --mask."
        if stocks.cover:
            remedy = "If the cover is nodata where there is no forest, set it to 0 there."
        warn(f"{share:.0%} of the cells lack a stock at some date, and are left out. {remedy}")
    layers = layers_to_sum(stocks.cover is not None)
    with ZonedMap(path, zones, band="change", errors=bool(evidence), layers=layers) as zoned:
        zoned.stack.go_to(end)  # dated zones are those of the later date
        sums = zoned.sum()
        sets = rows_of_sets(sums.table, impact, control) if impact else None
        if evidence and start and end and persistence is not None:
            errors = ChangeErrors(zoned, sums, stocks, evidence, (start, end), persistence, level)
        table = change_table(sums.table, errors and errors.by_zone, density.hectares)
        if sets:
            of_sets = errors and errors.of_sets(*sets)
            comparison = comparison_table(table, sets, of_sets, density.hectares)

    def described(rows: pd.DataFrame) -> pd.DataFrame:
        for place, (name, value) in enumerate(facts.items(), 1):
            rows.insert(place, name, value)
        units: dict[str, object] = {"carbon_fraction": stocks.factor} if stocks.factor != 1 else {}
        units |= {"mean_unit": density.unit, "total_unit": density.amount}
        note = rows.pop("note").map(lambda own: "; ".join(filter(None, [own, density.note])))
        return rows.assign(**{"level": level} if errors else {}, **units, note=note)

    return Change(described(table), None if comparison is None else described(comparison), path)
