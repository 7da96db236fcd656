"""The table of totals: densities times ground areas, with their units, and carbon."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.runtime.errors import InputError

CO2_PER_CARBON = 44 / 12
HECTARES = {"ha": 1.0, "acre": 0.40468564224, "km2": 100.0, "m2": 1e-4}
_SPELLINGS = {"hectare": "ha", "ac": "acre"}
_AREA = r"(hectare|ha|acre|ac|km\^?[2²]|m\^?[2²])"
_PER_AREA = rf"([^(]+?)\s*(?:(?:/|\bper\s)\s*{_AREA}s?\b|[\s.·*]+(ha|acre|ac|km|m)\^?[-−⁻][12¹²])"
_MASS = r"\b(?:[kMGT]?g|[kM]?t|mg|tons?|tonnes?|lbs?|pounds?)\b"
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
    def of(cls, unit: str | None) -> "Density":
        if not unit:
            return cls(None, None, 1.0)
        if not (found := re.search(_PER_AREA, unit, re.IGNORECASE)):
            return cls(unit, None, np.nan)
        area = (found[2] or found[3]).lower().replace("^", "").replace("²", "2")
        area = f"{area}2" if area in ("m", "km") else _SPELLINGS.get(area, area)
        return cls(unit, found[1].strip(), HECTARES[area])

    def check_carbon(self, fraction: float | None) -> None:
        if fraction is None or self.unit is None:
            return
        if not re.search(_MASS, self.amount or "") or re.search(r"C\b|CO2|carbon", self.unit):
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
    table = pd.DataFrame({name: zones.pop(name) for name in ("zone", "area_ha", "mapped_ha")})

    def add_estimate(prefix: str) -> None:
        mean, margin = zones.pop(f"{prefix}mean"), np.nan
        if f"{prefix}margin" in zones:
            margin = zones.pop(f"{prefix}margin")
        means = [mean, (mean - margin).clip(lower=least), (mean + margin).clip(lower=least)]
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
    notes = zip(table["mapped_ha"] == 0, own_notes, strict=True)
    return table.assign(
        mean_unit=density.unit,
        total_unit=density.amount,
        note=[
            "; ".join(filter(None, ["not on the map" * unmapped, own, density.note]))
            for unmapped, own in notes
        ],
    )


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
