"""Which plot each tree is in, and what the tables say of each plot."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from zoo.data.ground import LON_LAT
from zoo.data.names import find_name
from zoo.data.schema import label_of
from zoo.data.tables import Table
from zoo.data.tables.locations import locate, usual_coordinates
from zoo.runtime.errors import InputError, listing, warn
from zoo.sensors.allometry.columns import PLOT, words_of
from zoo.sensors.allometry.treelist import TreeList

_CENSUS = {"year", "census", "censusid", "invyr", "measyear", "visit", "ano", "annee", "jahr"}
_DATE = {"date", "fecha", "datum"}
_WIDEST_PLOT = 0.02  # in degrees, about 2 km


@dataclass(frozen=True)
class PlotIndex:
    """`rows` has one row for each plot, in the order of the table of plots or else of the trees."""

    rows: pd.DataFrame
    of_tree: np.ndarray
    listed: Table | None
    keys: list[str]

    @classmethod
    def of(cls, trees: TreeList, listed: Table | None, keys: Sequence[str]) -> PlotIndex:
        tables = [*([listed] if listed else []), *trees.tables]
        parts = [
            _key_columns(table, _own_keys(table, keys) if table is listed else keys)
            for table in tables
        ]
        names = parts[0].columns
        labels = pd.concat([part.set_axis(names, axis=1) for part in parts], ignore_index=True)
        codes = np.zeros(len(labels), int)
        for _, column in labels.items():
            codes = pd.factorize(codes * len(labels) + _codes(column))[0]
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
        keys = [name for part in parts for name in part.columns]
        n_listed = len(listed.rows) if listed else 0
        of_tree = codes[n_listed:]
        if listed is None:
            return cls(labels.iloc[firsts].reset_index(drop=True), of_tree, None, keys)
        if len(twice := np.flatnonzero(codes[:n_listed] != np.arange(n_listed))):
            raise InputError(
                f"{listed.label} repeats the plot {_shown(labels, twice[:1])}. Give each plot one "
                "row, or name all columns that tell plots apart, as in --plot tract,plot."
            )
        if len(absent := firsts[n_listed:]):
            raise InputError(
                f"{trees.label} has trees in {_shown(labels, absent)}, which {listed.label} lacks: "
                f"it has {_shown(labels, firsts[:n_listed])}. Add them, or spell them alike."
            )
        return cls(listed.rows[[*names, *listed.rows.columns.drop(names)]], of_tree, listed, keys)

    def __len__(self) -> int:
        return len(self.rows)

    def sums(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.of_tree[rows], values, len(self)).astype(float)

    def named(self, plots: np.ndarray) -> str:
        return _shown(self.rows.iloc[:, :1], plots)

    def constant(self, column: pd.Series) -> pd.Series | None:
        """Each plot's value, if none has two. Sheets often give it in the first row only."""
        for size in (1000, len(column)):  # a tree's own measurement shows in the first rows
            values, plot = column.array[:size], self.of_tree[:size]
            present = np.flatnonzero(~pd.isna(values))
            rows = np.full(len(self), -1)
            rows[plot[present]] = present
            if not (values[present] == values[rows[plot[present]]]).all():
                return None
        if column.dtype.kind in "iub" and rows.min() < 0:
            values = pd.array(column.to_numpy())  # which can hold gaps, and stays whole
        return pd.Series(pd.api.extensions.take(values, rows, allow_fill=True))

    def described(self, trees: TreeList, measurements: Collection[str]) -> pd.DataFrame:
        """`rows`, with the trees' other columns that are constant in each plot."""
        self._check_split_plots(trees)
        tree_rows = [_with_lon_lat(table) for table in trees.tables]
        others = {
            name: pd.concat([_column(table, name) for table in tree_rows], ignore_index=True)
            for name in dict.fromkeys(name for table in tree_rows for name in table.names)
            if name not in (*measurements, *self.keys) and not find_name(name, self.rows.columns)
        }
        rows = self.rows.copy()
        for name, column in others.items():
            if (values := self.constant(column)) is not None:
                if values.notna().any():
                    rows[name] = values
            elif self._tells_censuses_apart(name, column):
                raise InputError(
                    f"{trees.label}: a plot has several values of {name!r}, so its trees would "
                    f"count once for each. Give --plot '{rows.columns[0]},{name}', or remove that "
                    "column if all is one census."
                )
        return self._located(rows, Table(pd.DataFrame(others, copy=False), trees.label))

    def _tells_censuses_apart(self, name: str, varying: pd.Series) -> bool:
        words = words_of(name)
        if not _DATE.intersection(words):
            return "".join(words) in _CENSUS
        codes, dates = pd.factorize(varying)
        try:
            years = np.append(Table(pd.DataFrame({name: dates}), "").years(name), np.nan)[codes]
        except InputError:  # nothing else needs this column
            return False
        by_plot = pd.Series(years).groupby(self.of_tree)
        return bool((by_plot.max() - by_plot.min() > 0.75).any())

    def _located(self, rows: pd.DataFrame, trees: Table) -> pd.DataFrame:
        """A plot without coordinates of its own lies at the mean of its trees'."""
        described = Table(rows, trees.label)
        if described.geometry is not None or usual_coordinates(described):
            return rows
        if (names := usual_coordinates(trees)) is None:
            return rows
        if names[1].lower() not in ("lat", "latitude"):  # x and y may be from the plot's corner
            warn(
                f"{listing(names)} differ within plots, so the plots have no coordinates. Give "
                "them in a table of plots, with --plots."
            )
            return rows.drop(columns=list(names), errors="ignore")
        places = pd.DataFrame({name: trees.numbers(name) for name in names}).groupby(self.of_tree)
        spread = (places.max() - places.min()).max(axis=1)
        if len(wide := spread.index[spread > _WIDEST_PLOT].to_numpy()):
            raise InputError(
                f"{trees.label}: the trees of {self.named(wide)} lie kilometres apart. Correct "
                "their coordinates, or name all columns that tell plots apart: --plot site,plot."
            )
        return rows.assign(**places.mean())

    def _check_split_plots(self, trees: TreeList) -> None:
        if len(trees.tables) > 1:
            lists = np.concatenate([np.unique(each) for each in np.split(self.of_tree, trees.ends)])
            split = np.flatnonzero(np.bincount(lists) > 1)
            if len(split) > max(1, len(lists) / len(trees.tables) / 2) and _alike(trees):
                raise InputError(
                    f"Several lists have the plots {self.named(split)}, with trees of the same "
                    "sizes. If they are different plots or censuses, give them different names. "
                    "If their trees should be added up, put them in one table."
                )
            if len(split):
                warn(
                    f"Several lists have the plots {self.named(split)}, and their trees are added "
                    "up. If they are different plots or censuses, give them different names."
                )


def _alike(trees: TreeList) -> bool:
    """Lists of saplings and of large trees complete each other. Others may repeat each other."""
    sizes = np.split(next(iter(trees.measured.values())).values, trees.ends)
    low, high = np.transpose([pd.Series(each).quantile([0.1, 0.9]) for each in sizes])
    return bool(low.max() < high.min())


def _own_keys(listed: Table, keys: Sequence[str]) -> Sequence[str]:
    """The table of plots may have its own name for a single key."""
    if len(keys) > 1 or (keys and listed.find(keys[0])):
        return keys
    own = PLOT.find(listed) or listed.find("id") or listed.find("name")
    return [own] if own else keys


def _key_columns(table: Table, keys: Sequence[str]) -> pd.DataFrame:
    names = [table.name(key, "--plot") for key in keys]
    if not names:
        if (found := PLOT.find(table)) is None:
            raise PLOT.missing(table)
        names = [found]
    for name in names:
        if len(empty := np.flatnonzero(table.rows[name].isna())):
            raise InputError(
                f"{table.label}: column {name!r} is empty in data row {empty[0] + 1} ({len(empty)} "
                "such in all). Give every row its plot: fill merged or blank cells down."
            )
    return pd.DataFrame(table.rows[list(dict.fromkeys(names))])


def _codes(labels: pd.Series) -> np.ndarray:
    """Spreadsheets turn 007 into 7, so those are one plot, as are a1 and A1."""
    codes, found = pd.factorize(labels)
    if labels.dtype.kind in "iuf":
        return codes
    plain = [
        re.sub(r"^0+(?=\d+$)", "", str(each) if type(each) is int else label_of(each)).casefold()
        for each in found.tolist()
    ]
    return pd.factorize(np.array(plain, object))[0][codes]


def _shown(labels: pd.DataFrame, rows: np.ndarray) -> str:
    return listing((", ".join(map(str, row)) for row in labels.to_numpy(object)[rows]), 5)


def _column(table: Table, name: str) -> pd.Series:
    found = table.find(name)
    return table.rows[found] if found else pd.Series(np.nan, table.rows.index)


def _with_lon_lat(table: Table) -> Table:
    """Geometry as two columns, which any kind of file can hold."""
    if table.geometry is None or table.geometry.crs is None:
        return table
    located = locate(table, None, None, None)
    assert located is not None
    places = located.to(LON_LAT, table.label)
    return Table(
        pd.DataFrame(table.rows[table.names]).assign(lon=places.x, lat=places.y), table.label
    )


def without_geometry(rows: pd.DataFrame) -> pd.DataFrame:
    return _with_lon_lat(Table(rows, "the table of plots")).rows
