"""Which column of a forester's table is which, and in what unit."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from zoo.data.nodata import Nodata
from zoo.data.tables import Table
from zoo.data.tables.values import read_measured
from zoo.mapping.totals.table import HECTARES
from zoo.runtime.errors import InputError, choices, listing

_SPELLINGS = {
    **dict.fromkeys(["inch", "inches"], "in"),
    **dict.fromkeys(["feet", "foot"], "ft"),
    **dict.fromkeys(["metres", "meters"], "m"),
    **dict.fromkeys(["hectare", "hectares", "hm2"], "ha"),
    **dict.fromkeys(["ac", "acres"], "acre"),
    **dict.fromkeys(["t", "tonnes"], "mg"),
    **dict.fromkeys(["gcm", "gcc", "tm3", "mgm3"], "gcm3"),
    **dict.fromkeys(["m3ha1", "m3hm2", "m3perha"], "m3ha"),
    **{"lbs": "lb", "sqm": "m2", "cuft": "ft3"},
}


def words_of(text: str) -> list[str]:
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z]{2})(?=[A-Z])", " ", plain).casefold())


@dataclass(frozen=True)
class Role:
    """What a column can hold: its usual names, likeliest first, and its units, ours first."""

    option: str
    names: str
    units: Mapping[str, float] = field(default_factory=dict)

    def unit(self, text: str) -> str | None:
        plain = "".join(words_of(text))
        spelled = {"".join(words_of(unit)): unit for unit in self.units}
        return spelled.get(plain) or spelled.get(_SPELLINGS.get(plain, ""))

    def checked_unit(self, text: str | None) -> str | None:
        if text is not None and self.unit(text) is None:
            raise InputError(
                f"{self.option}-unit cannot be {text!r}. Choose from: {listing(self.units)}."
            )
        return text and self.unit(text)

    def split(self, header: str) -> tuple[str, str | None]:
        """A header's name and unit: `DBH (cm)` is dbh, in cm."""
        words = words_of(header)
        for start in range(1, len(words)):
            if unit := self.unit(" ".join(words[start:])):
                return "".join(word for word in words[:start] if word != "in"), unit
        return "".join(words), None

    def find(self, table: Table, given: str | None = None) -> str | None:
        if given is not None:
            return table.name(given, self.option)
        stems = [self.split(header)[0] for header in table.names]
        for name in self.names.split():
            found = [each for each, stem in zip(table.names, stems, strict=True) if stem == name]
            if len(found) > 1:
                raise InputError(
                    f"{table.label} has the columns {listing(found)}. Keep one, or name it "
                    f"with {self.option}."
                )
            if found:
                return found[0]
        return None

    def missing(self, table: Table) -> InputError:
        return InputError(
            f"{table.label} shows no column for {self.option}. Name it with that option. "
            f"{choices(self.names.split()[0], table.names)}"
        )


_GIRTHS = "girth gbh cbh circumference circ cap umfang"
PLOT = Role(
    "--plot",
    "plotid plot plotcode plotno plotnr plotnumber plotname pltcn parcela parcelle placette "
    "standid stand",
)
DIAMETER = Role(
    "--diameter",
    f"dbh diameter diam dia d dap dhp bhd d13 d130 diametro diametre durchmesser {_GIRTHS}",
    {"cm": 1, "mm": 0.1, "m": 100, "in": 2.54},
)
HEIGHT = Role(
    "--height",
    "height totalheight treeheight h ht htot altura hauteur hohe hoehe",
    {"m": 1, "dm": 0.1, "cm": 0.01, "ft": 0.3048},
)
DENSITY = Role(
    "--density",
    "wooddensity wd meanwd wsg woodspecificgravity specificgravity basicdensity rho density",
    {"g/cm3": 1, "kg/m3": 0.001, "lb/ft3": 0.0160185},
)
DENSITY_SD = Role("--density", "wooddensitysd wdsd sdwd wsgsd densitysd", DENSITY.units)
PER_HECTARE = "m3/ha"
VOLUME = Role(
    "--volume",
    "volume vol v stemvolume standvolume volumen",
    {"m3": 1, "dm3": 0.001, "ft3": 0.028316846592, PER_HECTARE: 1},
)
BIOMASS = Role(
    "--biomass",
    "agb biomass abovegroundbiomass drybiomass drymass dryweight totalbiomass mass weight",
    {"kg": 1, "g": 0.001, "Mg": 1000, "lb": 0.45359237},
)
AREA = Role(
    "--area",
    "subplotarea nestarea samplearea plotarea plotsize area",
    {unit: HECTARES[unit] for unit in ("ha", "m2", "acre")},
)
SPECIES = Role(
    "--species",
    "species speciesname scientificname latinname latin binomial taxon speciescode spcd sp spp "
    "treespecies dominantspecies especie espece essence baumart",
)
GENUS = Role("--genus", "genus genero genre")
EQUATION = Role("--equation", "equation agbequation biomassequation formula allometry")
CARBON = Role("--carbon-fraction", "carbonfraction carboncontent carbon cf")
COUNT = Role("--count", "count tally treecount frequency freq")
STATUS = Role("--status", "status treestatus statuscd condition")


@dataclass(frozen=True)
class Measured:
    """A column in our unit. It is `confirmed` if an option gave its own."""

    values: np.ndarray
    column: str
    unit: str | None
    confirmed: bool


@dataclass(frozen=True)
class Reading:
    """The columns and units that the user named, by their role's option."""

    columns: Mapping[str, str | None]
    units: Mapping[str, str | None]
    nodata: Nodata

    def column(self, table: Table, role: Role) -> str | None:
        return role.find(table, self.columns.get(role.option))

    def for_other(self, table: Table) -> Reading:
        """For a table beside the tree lists, whose own headers come before the options."""
        columns = {option: name and table.find(name) for option, name in self.columns.items()}
        units = {}
        for role in (DIAMETER, HEIGHT, DENSITY):
            column = role.find(table, columns.get(role.option))
            own, given = column and role.split(column)[1], self.units.get(role.option)
            units[role.option] = given and (own or given)
        return Reading(columns, units, self.nodata)

    def measure(self, table: Table, role: Role) -> Measured | None:
        if (column := self.column(table, role)) is None:
            return None
        stem, in_header = role.split(column)
        given = role.checked_unit(self.units.get(role.option))
        unit, values = given or in_header, self.amounts(table, column)
        values *= role.units[unit] if unit else 1
        if role is DIAMETER and stem in _GIRTHS.split():
            values /= np.pi
        if role in (HEIGHT, DENSITY):  # field sheets have 0 for "not measured"
            values[values == 0] = np.nan
        return Measured(values, column, unit, given is not None)

    def amounts(self, table: Table, column: str) -> np.ndarray:
        values = read_measured(table, column, self.nodata)
        if len(wrong := np.flatnonzero(values < 0)):
            raise InputError(
                f"{table.label}: column {column!r} holds {values[wrong[0]]:g} in data row "
                f"{wrong[0] + 1}. Correct it, or declare it with --nodata {values[wrong[0]]:g}."
            )
        return values
