"""Totals without a map: the regression estimate from a table of the features' population means."""

from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import GROUP, Schema, class_codes
from zoo.data.tables import Table
from zoo.data.zones import WHOLE
from zoo.mapping.totals.assisted import assisted_means
from zoo.mapping.totals.table import HECTARES
from zoo.runtime.errors import InputError, choices, listing
from zoo.validation.units import variance_of_mean

_AREAS = "a column area_ha in --means, or --area"


def regression_means(
    source: Any,
    X: pd.DataFrame,
    y: np.ndarray,
    design: pd.DataFrame,
    *,
    zone_column: str | None,
    area: str | None,
    area_unit: str,
    level: float,
) -> pd.DataFrame:
    """The generalised regression (GREG) estimate for each row of the table, and for them all.

    One least-squares fit serves every zone. Its plots are those whose `_group` is its name.
    """
    table, schema = Table.read(source), Schema.learn(X)
    is_whole = len(table.rows) == 1 and not (zone_column and table.find(zone_column))
    names = [WHOLE] if is_whole else [WHOLE, *_zone_names(table, zone_column)]
    at_plots, means = _design_matrices(table, X, schema)
    root = design["inclusion"].to_numpy()[:, None] ** -0.5
    spread = np.abs(at_plots).max(axis=0).clip(1e-300)
    fitted, _, rank, _ = np.linalg.lstsq(at_plots / spread * root, y * root[:, 0])
    if len(y) < 5 * rank:
        raise InputError(
            f"{len(y)} plots are too few for {rank} coefficients: the residuals would understate "
            "the error. Name fewer --features."
        )
    predicted, hectares = means / spread @ fitted, _hectares(table, area, area_unit)
    points = np.arange(len(y))
    members = pd.DataFrame({"point": points, "zone": 0})
    if is_whole:
        _check_like_the_sample(table, X[schema.numeric], means[0, 1:], design)
    else:
        zone = class_codes(X[GROUP], names[1:])
        if (zone < 0).all():
            raise InputError(
                f"No plot is in a zone of {table.label}: it has {listing(names[1:], 5)}, and the "
                f"plots have {listing(X[GROUP].unique(), 5)}. Spell them alike."
            )
        inside = pd.DataFrame({"point": points, "zone": zone + 1})[zone >= 0]
        members = pd.concat([inside.assign(zone=0), inside])
        shares = hectares / hectares.sum() if len(hectares) > 1 else np.ones(1)
        predicted = np.r_[predicted @ shares, predicted]
        hectares = np.r_[hectares.sum(), hectares]
    plots = design.assign(residual=y - at_plots / spread @ fitted)
    result = assisted_means(pd.Series(predicted), members, plots, level)
    notes = np.select(
        [
            np.isnan(predicted),
            result["n_plots"] == 0,
            result["variance"].isna(),
            np.isnan(hectares),
        ],
        [
            f"the zones have no joint mean without their areas; a total needs {_AREAS}",
            "no plot of its own",
            "an interval needs two plots or clusters",
            f"a total needs {_AREAS}",
        ],
        "",
    )
    return result.assign(
        zone=names, area_ha=hectares, mapped_ha=hectares, se=result["variance"] ** 0.5, note=notes
    )


def _design_matrices(
    table: Table, X: pd.DataFrame, schema: Schema
) -> tuple[np.ndarray, np.ndarray]:
    """The columns of the regression: at the plots, and their means in each row of the table."""
    if gappy := [name for name in schema.features if X[name].isna().any()]:
        raise InputError(
            f"Some plots have no value for {listing(gappy)}. Fill it in, or --exclude the feature."
        )
    at_plots, means = [np.ones(len(X))], [np.ones(len(table.rows))]
    for name in schema.numeric:
        at_plots.append(X[name].to_numpy(float))
        means.append(table.numbers(table.name(name, "a feature's population mean")))
        low, high = at_plots[-1].min(), at_plots[-1].max()
        if len(beyond := means[-1][(means[-1] < low) | (means[-1] > high)]):
            raise InputError(
                f"{table.label} gives {name!r} a mean of {beyond[0]:g}, but all plots lie between "
                f"{low:g} and {high:g}. Give both in one unit, or --exclude the feature."
            )
    for name, labels in schema.categories.items():
        for code, label in enumerate(labels[1:], 1):  # the intercept stands for the first
            column = table.find(f"{name}={label}") or table.name(
                f"{name}_{label}", f"the share of class {label!r}"
            )
            at_plots.append(schema.codes(X, name) == code)
            means.append(table.numbers(column))
            if ((means[-1] < 0) | (means[-1] > 1)).any():
                raise InputError(f"{table.label}: {column!r} must be a share from 0 to 1.")
    if np.isnan(means).any():
        row = np.isnan(means).any(axis=0).argmax()
        raise InputError(f"{table.label} lacks a mean in data row {row + 1}. Fill it in.")
    return np.column_stack(at_plots), np.column_stack(means)


def _check_like_the_sample(
    table: Table, features: pd.DataFrame, means: np.ndarray, design: pd.DataFrame
) -> None:
    units, weights = design["cluster"].to_numpy(), 1 / design["inclusion"].to_numpy()
    for (name, column), mean in zip(features.items(), means, strict=False):
        values = column.to_numpy(float)
        sampled = np.average(values, weights=weights)
        if abs(mean - sampled) > 6 * variance_of_mean(values, units, weights) ** 0.5 > 0:
            raise InputError(
                f"{table.label} gives {name!r} a mean of {mean:g}, and the plots {sampled:.4g}: "
                "too far apart for a probability sample. Check the unit and --inclusion."
            )


def _zone_names(table: Table, column: str | None) -> list[str]:
    if column is None:
        raise InputError(
            f"{table.label} has several rows. Name the column, in it and in the plots, that tells "
            f"the zones apart with --zone-column. {choices('', table.names)}"
        )
    names = pd.Series(table.classes(table.name(column, "--zone-column")))
    if names.isna().any():
        raise InputError(f"{table.label} has a row with no {column!r}. Name its zone.")
    if names.duplicated().any():
        raise InputError(
            f"{table.label} has {len(names):,} rows for {names.nunique():,} zones. --means takes "
            f"one row for each {column!r}, with the features' means over all of its area."
        )
    return list(names)


def _hectares(table: Table, column: str | None, unit: str) -> np.ndarray:
    column = table.name(column, "--area") if column else table.find("area_ha")
    if column is None:
        return np.full(len(table.rows), np.nan)
    named = HECTARES.get(unit.lower().removesuffix("s"))
    factor = named or pd.to_numeric(unit, errors="coerce")
    if not factor > 0:
        raise InputError(
            f"--area-unit cannot be {unit!r}. Give {listing(HECTARES)}, or a cell's hectares."
        )
    hectares = table.numbers(column) * factor
    if not (hectares > 0).all():
        raise InputError(f"{table.label}: every row needs an area above 0 in {column!r}.")
    return hectares
