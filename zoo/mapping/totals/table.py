"""The table of totals: densities times ground areas, with their units, and carbon."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.runtime.errors import InputError

CO2_PER_CARBON = 44 / 12
CARBON_FRACTION = 0.47  # the IPCC's default for dry biomass
HECTARES = {"ha": 1.0, "acre": 0.40468564224, "km2": 100.0, "m2": 1e-4}
_SPELLINGS = {"hectare": "ha", "hm2": "ha", "ac": "acre"}
# An amount, an area, and what else it is per: as in Mg/ha/yr, and as in Mg ha-1 yr-1.
_WITH_A_SLASH = (
    r"([^(]+?)\s*(?:/|\bper\s)\s*(hectare|ha|acre|ac|[hk]?m2)s?\b(\s*(?:/|per\s)\s*\w+)?"
)
_WITH_A_POWER = r"([^(]+?)[\s.·*]*(ha|acre|ac|[hk]?m(?=-2))-[12]([\s.·*]*[a-z]+-1)?"
_MASS = r"\b(?:[kMGT]?g|[kM]?t|T|MG|mg|(?i:tons?|tonnes?|lbs?|pounds?))\b"
_CARBON = r"C\b|(?i:co2|carbon)"
_PARTLY_MAPPED = 0.95
_BOUNDS = ("", "_lower", "_upper")


@dataclass(frozen=True)
class Density:
    """What a target's unit says of its total: `amount` for each `hectares` of ground.

    A unit that is not per area, such as a height's, has no total: `hectares` is then NaN.
    """

    unit: str | None
    amount: str | None
    hectares: float

    @classmethod
    def of(cls, unit: str | None) -> Density:
        if not unit:
            return cls(None, None, 1.0)
        plain = re.sub("[−–]", "-", unicodedata.normalize("NFKC", unit)).replace("^", "")
        found = re.search(_WITH_A_SLASH, plain, re.I) or re.search(_WITH_A_POWER, plain, re.I)
        if not found:
            return cls(unit, None, np.nan)
        area = re.sub("m$", "m2", found[2].lower())
        return cls(unit, found[1].strip() + (found[3] or ""), HECTARES[_SPELLINGS.get(area, area)])

    def is_like(self, other: Density) -> bool:
        own, theirs = (
            (re.sub(r"^(t|tonnes?)\b", "Mg", each.amount or str(each.unit)), str(each.hectares))
            for each in (self, other)
        )
        return own == theirs

    @property
    def is_biomass(self) -> bool:
        """Whether it may be dry biomass per area, as it is taken to be without a unit."""
        amount = self.amount or ""
        return not self.unit or bool(re.search(_MASS, amount) and not re.search(_CARBON, amount))

    @property
    def is_stock(self) -> bool:
        """An amount per area, and not also per time."""
        return not (np.isnan(self.hectares) or re.search(r"/|\bper\s|-1", self.amount or ""))

    def of_stock(self, fraction: float | None) -> tuple[Density, float]:
        """The stock's unit, and its factor: biomass becomes carbon, and other amounts stay."""
        if not self.is_stock:
            raise InputError(
                f"A stock is an amount per area, and {self.unit!r} is not. Correct --unit, or use "
                "`zoo trend`."
            )
        self.check_carbon(fraction)
        if not (self.is_biomass and self.amount):
            return self, (fraction or CARBON_FRACTION) if self.is_biomass else 1.0
        mass = re.findall(_MASS, self.amount)[0]
        area = next(name for name, size in HECTARES.items() if size == self.hectares)
        return Density.of(f"{mass} C/{area}"), fraction or CARBON_FRACTION

    def check_carbon(self, fraction: float | None) -> None:
        if fraction is not None and not self.is_biomass:
            raise InputError(
                f"--carbon-fraction turns dry biomass into carbon, but the unit {self.unit!r} is "
                "no biomass per area. Leave it out, or correct --unit."
            )

    @property
    def note(self) -> str:
        if self.unit is None:
            return "no --unit, so values are taken as per hectare"
        return f"{self.unit} is not per area, so there is no total" * (self.amount is None)


def totals_table(
    zones: pd.DataFrame, density: Density, least: float, carbon_fraction: float | None
) -> pd.DataFrame:
    """The columns of totals.csv.

    `zones` has `zone`, `area_ha`, `mapped_ha` and `mean`, and may have a `margin`, a `note`, the
    same for an assisted estimate, and others. No bound is below `least`.
    """
    zones, size = zones.copy(), zones["mapped_ha"] / density.hectares
    first = [name for name in ("zone", "time", "area_ha", "mapped_ha") if name in zones]
    table = pd.DataFrame({name: zones.pop(name) for name in first})

    def add_estimate(prefix: str) -> None:
        mean, margin = zones.pop(f"{prefix}mean"), np.nan
        if f"{prefix}margin" in zones:
            margin = zones.pop(f"{prefix}margin")
        means = [each.clip(lower=least) for each in (mean, mean - margin, mean + margin)]
        for kind, factor in [("mean", 1), ("total", size)]:
            for bound, values in zip(_BOUNDS, means, strict=True):
                table[f"{prefix}{kind}{bound}"] = values * factor

    add_estimate("")
    own_notes = zones.pop("note") if "note" in zones else [""] * len(table)
    for name in [name for name in zones if not name.startswith("assisted_")]:
        table[name] = zones.pop(name)
    if "assisted_mean" in zones:
        add_estimate("assisted_")
        table = table.join(zones)
    if carbon_fraction is not None:
        for kind, factor in [("carbon", 1), ("co2e", CO2_PER_CARBON)]:
            for bound in _BOUNDS:
                table[f"{kind}{bound}"] = table[f"total{bound}"] * carbon_fraction * factor
    return table.assign(
        mean_unit=density.unit,
        total_unit=density.amount,
        note=joined_notes(table, own_notes, density.note),
    )


def joined_notes(table: pd.DataFrame, notes: Iterable[str], shared: str = "") -> list[str]:
    """For each zone: how much of it is mapped, its own note, and what holds for all."""
    pairs = zip(table["mapped_ha"] / table["area_ha"].clip(lower=1e-300), notes, strict=True)
    return ["; ".join(filter(None, [_mapped_note(share), own, shared])) for share, own in pairs]


def _mapped_note(share: float) -> str:
    return f"{share:.0%} is mapped" * (share < _PARTLY_MAPPED) if share else "not on the map"


def summed_means(sums: pd.DataFrame) -> pd.DataFrame:
    """The first columns that `totals_table` takes, from a map's sums."""
    return pd.DataFrame(
        {
            "zone": sums["zone"],
            "area_ha": sums["area"],
            "mapped_ha": sums["mapped"],
            "mean": sums["total"] / sums["mapped"].where(sums["mapped"] > 0),
        }
    )


def latest_totals(totals: pd.DataFrame) -> pd.DataFrame:
    """Of a table by date, the rows of the last one that has a map."""
    if "time" not in totals:
        return totals
    last = totals["time"][totals["mapped_ha"] > 0].max()
    return totals[totals["time"] == last].reset_index(drop=True)
