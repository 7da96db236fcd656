"""Tree lists, read into our units and put end to end."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.data.names import find_name
from zoo.data.tables import Table
from zoo.data.tables.values import read_measured
from zoo.runtime.errors import InputError, listing
from zoo.sensors.allometry import columns, plausible
from zoo.sensors.allometry.columns import Measured, Reading, Role
from zoo.sensors.allometry.species import Taxa, name_columns

_DEAD = (
    r"(standing |fallen )?(dead|snag|stump)([ _-](standing|fallen|down))?|muert[oa]|mort[oae]?|tot"
)
_LETTERS = {"a", "l", "d"}  # alive or living, and dead


@dataclass(frozen=True)
class TreeList:
    """Every row of the tables. `measured` has each role that any of them has."""

    tables: Sequence[Table]
    reading: Reading
    measured: dict[str, Measured]
    taxa: Taxa
    counts: np.ndarray
    dead: np.ndarray

    @classmethod
    def read(cls, tables: Sequence[Table], reading: Reading, roles: dict[str, Role]) -> TreeList:
        parts = [_measure(table, reading, roles) for table in tables]
        measured = {}
        for name in [*roles, "rho_sd"]:
            if first := next((part[name] for part in parts if name in part), None):
                values = [
                    part[name].values if name in part else np.full(len(table.rows), np.nan)
                    for part, table in zip(parts, tables, strict=True)
                ]
                measured[name] = Measured(
                    np.concatenate(values), first.column, first.unit, first.confirmed
                )
        if len({part["V"].unit == columns.PER_HECTARE for part in parts if "V" in part}) > 1:
            raise InputError("Some tables hold trees and some stands. Prepare them separately.")
        names = [
            name_columns(t, reading.column(t, columns.GENUS), reading.column(t, columns.SPECIES))
            for t in tables
        ]
        taxa = Taxa.of(*(pd.concat(each) for each in zip(*names, strict=True)))
        counts = np.concatenate([_counts(table, reading) for table in tables])
        return cls(tables, reading, measured, taxa, counts, np.concatenate([*map(_dead, tables)]))

    @property
    def label(self) -> str:
        return self.tables[0].label + " with the other lists" * (len(self.tables) > 1)

    @property
    def ends(self) -> np.ndarray:
        """The rows at which one table ends and the next begins."""
        return np.cumsum([len(table.rows) for table in self.tables])[:-1]

    @property
    def names(self) -> list[str]:
        """The columns that all tables have."""
        first, *others = self.tables
        return [name for name in first.names if all(find_name(name, t.names) for t in others)]

    def values(self, name: str) -> np.ndarray:
        found = self.measured.get(name)
        return found.values if found else np.full(len(self.counts), np.nan)

    def numbers(self, column: str) -> np.ndarray:
        parts = [
            read_measured(t, t.name(column, "an equation"), self.reading.nodata)
            for t in self.tables
        ]
        return np.concatenate(parts)

    def where(self, row: int) -> str:
        for table in self.tables:
            if row < len(table.rows):
                break
            row -= len(table.rows)
        return f"data row {row + 1} of {table.label}"

    @property
    def columns_read(self) -> str:
        return listing(
            each.column + f" as {each.unit}" * each.confirmed for each in self.measured.values()
        )


def _measure(table: Table, reading: Reading, roles: dict[str, Role]) -> dict[str, Measured]:
    found = {name: each for name, role in roles.items() if (each := reading.measure(table, role))}
    size = next(iter(roles))
    if size not in found:
        raise roles[size].missing(table)
    plausible.check_sizes(table, found.get("D"), found.get("H"))
    if "V" in found:
        plausible.check_volumes(table, found["V"])
    return found | measure_density(table, reading) if "rho" in roles else found


def measure_density(table: Table, reading: Reading) -> dict[str, Measured]:
    """`rho`, and its SD in the same unit, as far as the table has them."""
    if (density := reading.measure(table, columns.DENSITY)) is None:
        return {}
    plausible.check_densities(table, density)
    units = {columns.DENSITY_SD.option: density.unit}
    sd = Reading({}, units, reading.nodata).measure(table, columns.DENSITY_SD)
    return {"rho": density} | (
        {"rho_sd": Measured(sd.values, sd.column, None, False)} if sd else {}
    )


def _counts(table: Table, reading: Reading) -> np.ndarray:
    if (column := reading.column(table, columns.COUNT)) is None:
        return np.ones(len(table.rows))
    return np.nan_to_num(reading.amounts(table, column), nan=1)


def _dead(table: Table) -> np.ndarray:
    if (column := columns.STATUS.find(table)) is None:
        return np.zeros(len(table.rows), bool)
    status = table.rows[column].astype("string[pyarrow]").str.strip().str.lower()
    codes = {each for each in status.dropna().unique() if re.fullmatch(r"[a-z]|[\d.]+", each)}
    if "status" in column.lower() and len(codes) > 1 and not codes <= _LETTERS:
        raise InputError(
            f"{table.label}: column {column!r} has the codes {listing(sorted(codes))}, which do "
            "not tell which trees are dead. Write `dead` for those, and `live` for the others."
        )
    dead = status.str.fullmatch(_DEAD + "|d" * (codes <= _LETTERS))
    return dead.to_numpy(bool, na_value=False)
