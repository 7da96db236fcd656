"""The trees' names, and the user's table of what holds for each species."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from zoo.data.schema import label_of
from zoo.data.tables import Table
from zoo.data.tables.cells import MISSING
from zoo.runtime.errors import InputError, listing
from zoo.sensors.allometry.columns import GENUS, SPECIES

ANY = "*"
_ANY_WORDS = {ANY, "other", "others", "default", "all"}
_UNKNOWN = r"spp?|indet\w*|unknown|unidentified|undetermined|unk|ni"
# Red oak and red maple are not one genus.
_COMMON_NAME = (
    r"red|white|black|yellow|grey|gray|green|blue|silver|sweet|common|wild|mountain|water|swamp"
    r"|(?:north|south|east|west)ern|american|european|chinese|japanese|norway|english|sugar"
)


@dataclass(frozen=True)
class Taxa:
    """The distinct names, in lower case, and each row's place among them.

    `species` is empty where only the genus is known, and `genus` where that is not.
    """

    codes: np.ndarray
    written: list[str]
    species: list[str]
    genus: list[str]

    @classmethod
    def of(cls, genus: pd.Series, species: pd.Series) -> Taxa:
        (first, genera), (second, epithets) = (
            pd.factorize(each, use_na_sentinel=False) for each in (genus, species)
        )
        codes, pairs = pd.factorize(first * len(epithets) + second)
        firsts, seconds = ([_words(name) for name in each] for each in (genera, epithets))
        names = [_name(firsts[p // len(epithets)], seconds[p % len(epithets)]) for p in pairs]
        return cls(codes, *([name[part] for name in names] for part in range(3)))

    def of_rows(self, rows: np.ndarray) -> Taxa:
        return replace(self, codes=self.codes[rows])

    def groups(self, level: str) -> np.ndarray:
        """For each row, a number for its species or genus, or -1."""
        names = pd.Series([name or None for name in getattr(self, level)], dtype=object)
        return pd.factorize(names)[0][self.codes]

    def named(self, rows: np.ndarray) -> str:
        names = [self.written[code] or "no name" for code in np.unique(self.codes[rows])]
        return listing(dict.fromkeys(names), 8)


def _words(name: object) -> list[str]:
    text = "" if pd.isna(name) else label_of(name).strip().casefold()
    return [] if re.fullmatch(MISSING, text) else re.findall(r"[^\s._]+", text)


def _name(genus: list[str], species: list[str]) -> tuple[str, str, str]:
    """As it is written, its species and its genus."""
    words = species if species[: len(genus)] == genus else genus + species
    written = " ".join(words)
    if not words or re.fullmatch(_UNKNOWN, words[0]):
        return written, "", ""
    if words == genus or (len(words) == 2 and re.fullmatch(_UNKNOWN, words[1])):
        return written, "", words[0]
    shows_genus = genus or (len(words) > 1 and not re.fullmatch(_COMMON_NAME, words[0]))
    return written, written, words[0] if shows_genus else ""


def name_columns(table: Table, genus: str | None, species: str | None) -> list[pd.Series]:
    nothing = pd.Series(np.nan, table.rows.index)
    return [nothing if name is None else table.rows[name] for name in (genus, species)]


@dataclass(frozen=True)
class SpeciesTable:
    """Each value comes from the closest row that has one: the species', its genus', or `*`."""

    table: Table
    rows: dict[str, int]
    name_columns: tuple[str | None, ...]
    used: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, table: Table, species: str | None) -> SpeciesTable:
        columns = GENUS.find(table), (species and table.find(species)) or SPECIES.find(table)
        if not any(columns):
            raise InputError(
                f"{table.label} needs a column 'species'. It has {listing(table.names)}."
            )
        taxa, rows = Taxa.of(*name_columns(table, *columns)), {}
        for row, code in enumerate(taxa.codes):
            name = taxa.species[code] or taxa.genus[code] or taxa.written[code]
            name = ANY if name in _ANY_WORDS else name
            if not name or name in rows:
                problem = f"repeats {name!r}" if name else "has no name"
                raise InputError(
                    f"{table.label}: data row {row + 1} {problem}. Give each species one row, and "
                    f"name the row for all others {ANY}."
                )
            rows[name] = row
        return cls(table, rows, columns)

    def use(self, column: str | None) -> str | None:
        if found := column and self.table.find(column):
            self.used.add(found)
        return found or None

    def account(self, taxa: Taxa) -> str:
        """What the table did for these trees. One that did nothing is a mistake."""
        label, unmatched = self.table.label, self.closest(taxa, np.ones(len(self.rows), bool)) < 0
        if unmatched.all():
            raise InputError(
                f"No tree matches a row of {label}: it has {listing(self.rows, 5)}, and the trees "
                f"have {taxa.named(unmatched)}. Spell them alike, or check --species."
            )
        if not self.used:
            raise InputError(
                f"No column of {label} is used: it has {listing(self.table.names)}. Name them "
                "equation, wood_density or carbon_fraction, or as the equation's coefficients."
            )
        rest = f"; no row for {unmatched.sum():,} trees of {taxa.named(unmatched)}"
        return f"By species: {listing(sorted(self.used))}{rest * bool(unmatched.any())}."

    def closest(self, taxa: Taxa, has_value: np.ndarray) -> np.ndarray:
        """For each tree, its row here, or -1."""
        rows = {name: row for name, row in self.rows.items() if has_value[row]}
        found = [
            # The first two words are the species without its author or variety.
            next((rows[n] for n in (name, " ".join(name.split()[:2]), genus, ANY) if n in rows), -1)
            for name, genus in zip(taxa.written, taxa.genus, strict=True)
        ]
        return np.array(found, int)[taxa.codes]

    def look_up(self, taxa: Taxa, values: np.ndarray) -> np.ndarray:
        return np.append(values, np.nan)[self.closest(taxa, ~np.isnan(values))]
