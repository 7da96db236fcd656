"""Numbers that look as if they were in another unit. Giving the unit's option answers each."""

import numpy as np

from zoo.data.tables import Table
from zoo.runtime.errors import InputError, warn
from zoo.sensors.allometry.columns import PER_HECTARE, Measured

# Beyond any tree on record, in cm, m and g/cm³.
WIDEST, TALLEST, DENSEST, LIGHTEST = 1200, 130, 1.6, 0.05
LARGEST_USUAL_VOLUME = 15  # of a list's median tree, in m³
_SAMPLE, _ENOUGH_TREES = 20_000, 30
_DIAMETER_UNIT = "Give --diameter-unit {}, or confirm with --diameter-unit {}."


def typical(values: np.ndarray, quantile: float = 0.5) -> float:
    """A quantile of the positive values, from an even sample. NaN if there are none."""
    values = values[values > 0]
    return (
        float(np.quantile(values[:: 1 + len(values) // _SAMPLE], quantile))
        if len(values)
        else np.nan
    )


def _stature(D: np.ndarray, H: np.ndarray | float) -> np.ndarray:
    """About 0.7 to 1.2 in closed forest. Inches multiply it by 1.9, feet by 3.3 and mm by 0.2."""
    return H * (D > 0) / (2.5 * D.clip(min=1) ** 0.7)


def check_sizes(table: Table, diameter: Measured | None, height: Measured | None) -> None:
    slender = np.nan
    if diameter and height:
        slender = typical(_stature(diameter.values, height.values))
    if diameter and not diameter.confirmed:
        _question_diameters(table, diameter, height, slender)
    if height and not height.confirmed:
        median = typical(height.values)
        if slender > 2.1 or typical(height.values, 0.9) > 80:
            raise InputError(
                f"{table.label}: the heights in {height.column!r} are too great for these trees "
                f"(median {median:.3g} m), and look like feet, decimetres or centimetres. Give "
                f"--height-unit ft, dm or cm, or confirm with --height-unit {height.unit or 'm'}."
            )
    for measured, most, unit in [(diameter, WIDEST, "cm"), (height, TALLEST, "m")]:
        if measured:
            _refuse_any(table, measured, measured.values > most, unit)
    if diameter:
        _warn_of_slips(table, diameter.values, height.values if height else np.nan, slender)


def _question_diameters(
    table: Table, diameter: Measured, height: Measured | None, slender: float
) -> None:
    median, top = typical(diameter.values), typical(diameter.values, 0.98)
    start = (
        f"{table.label}: the diameters in {diameter.column!r} (median {median:.3g} cm) look like"
    )
    own = diameter.unit or "cm"
    if median > 90 or top > 250 or (slender < 0.25 and median > 35):
        raise InputError(f"{start} millimetres. {_DIAMETER_UNIT.format('mm', own)}")
    if top < 2 and not (height and typical(height.values) < 4):
        raise InputError(f"{start} metres. {_DIAMETER_UNIT.format('m', own)}")
    if height is None or (not height.confirmed and slender > 7):  # then the heights are asked about
        return
    if slender > (1.1 if height.unit == "ft" else 1.55):
        raise InputError(
            f"{start} inches beside the heights (median {typical(height.values):.3g} m). "
            f"{_DIAMETER_UNIT.format('in', own)}"
            + " If the heights are in feet, give --height-unit ft."
            * (not height.confirmed)
        )


def _warn_of_slips(table: Table, D: np.ndarray, H: np.ndarray | float, slender: float) -> None:
    shape = _stature(D, H) / slender
    odd = ((shape < 0.25) & (D > 100)) | ((shape > 3.5) & (H > 30)) | (D > 300)
    if len(rows := np.flatnonzero(odd)):
        warn(
            f"{table.label}: the tree of {D[rows[0]]:g} cm in data row {rows[0] + 1} has an "
            f"unlikely diameter or height ({len(rows)} such in all). It counts as it is: check "
            "for a slipped decimal point."
        )


def check_densities(table: Table, density: Measured) -> None:
    if not density.confirmed and (median := typical(density.values)) > DENSEST:
        raise InputError(
            f"{table.label}: the wood densities in {density.column!r} (median {median:.3g}) cannot "
            f"be g/cm³. Give --density-unit {'kg/m3' if median > 90 else 'lb/ft3'}."
        )
    _refuse_any(table, density, (density.values > DENSEST) | (density.values < LIGHTEST), "g/cm³")


def check_volumes(table: Table, volume: Measured) -> None:
    median = typical(volume.values)
    if not volume.confirmed and volume.unit != PER_HECTARE and median > LARGEST_USUAL_VOLUME:
        raise InputError(
            f"{table.label}: the volumes in {volume.column!r} (median {median:.3g} m³) are too "
            "great for single trees. Give --volume-unit m3/ha, dm3 or ft3, or confirm with m3."
        )


def _refuse_any(table: Table, measured: Measured, impossible: np.ndarray, unit: str) -> None:
    if len(rows := np.flatnonzero(impossible)):
        raise InputError(
            f"{table.label}: column {measured.column!r} gives {measured.values[rows[0]]:g} {unit} "
            f"in data row {rows[0] + 1}, which no tree has ({len(rows)} such in all). Correct the "
            "value or its unit, or declare it with --nodata."
        )


def check_stocking(
    label: str, diameter: Measured, basal_area: np.ndarray, D: np.ndarray, H: np.ndarray
) -> None:
    """By the plots' basal areas in m²/ha, which diameters in inches divide by 6.5."""
    median, own = typical(basal_area), diameter.unit or "cm"
    start = f"{label}: the diameters in {diameter.column!r} give a basal area of"
    if median > 200:
        message = (
            f"{start} {median:,.0f} m²/ha, where forests have 10 to 80. Check the plots' area."
        )
        if not diameter.confirmed:
            raise InputError(f"{message} {_DIAMETER_UNIT.format('mm', own)}")
        warn(message)
    if diameter.confirmed or own == "in" or len(D) < _ENOUGH_TREES:
        return
    if median > 7 or typical(D, 0.95) > 30:
        return
    # Open woodland and young stands have as little, but their trees are short.
    if (slender := typical(_stature(D, H))) < 1.1:
        return
    message = f"{start} {median:.2g} m²/ha, and may be inches. {_DIAMETER_UNIT.format('in', own)}"
    if diameter.unit is None or not np.isnan(slender):
        raise InputError(message)
    warn(message)


def check_masses(owner: str, kilograms: np.ndarray, diameters: np.ndarray) -> None:
    ratio = typical(kilograms / (0.1 * diameters.clip(min=1) ** 2.4))
    if ratio > 15 or ratio < 1 / 15:
        raise InputError(
            f"{owner} gives {ratio:.2g} times the usual biomass for such diameters. Equations take "
            "D in cm, H in m and rho in g/cm³, and biomass is in kg. Give --biomass-unit g or Mg, "
            "or confirm with --biomass-unit kg."
        )
