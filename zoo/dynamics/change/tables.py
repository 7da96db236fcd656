"""The tables of change by zone, and of impact against control."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind

from zoo.data.names import find_name
from zoo.dynamics.change.modes import MODES
from zoo.mapping.totals.table import joined_notes
from zoo.runtime.errors import InputError, choices, listing

_NOTABLE = 0.05  # of the change
_NO_INTERVAL = "no interval without a study"


def change_table(sums: pd.DataFrame, errors: pd.DataFrame | None, hectares: float) -> pd.DataFrame:
    """From the sums of a map of change whose values are for so many `hectares`."""
    table = pd.DataFrame(
        {"zone": sums["zone"], "area_ha": sums["area"], "mapped_ha": sums["mapped"]}
    )
    amounts = sums.drop(columns="zone").where(sums["mapped"] > 0) / hectares
    table[["before", "after", "change"]] = amounts[["before", "after", "total"]].to_numpy()
    errors = pd.DataFrame({"note": _NO_INTERVAL}, table.index) if errors is None else errors
    table = table.join(_with_bounds(table["change"], amounts["mapped"], errors))
    for mode in (*MODES[1:], MODES[0]) if MODES[0] in sums else ():
        table[mode], table[f"{mode}_ha"] = amounts[mode], sums[f"{mode}_ha"]
    table = table.join(errors.drop(columns=["lower", "upper", "note"], errors="ignore"))
    left_out = sums[["left_out_before", "left_out_after"]] / hectares
    notes = [
        "; ".join(filter(None, [_left_out_note(lost[0], lost[1], change), note]))
        for lost, change, note in zip(
            left_out.to_numpy(), table["change"], errors["note"], strict=True
        )
    ]
    return table.join(left_out).assign(note=joined_notes(table, notes))


def _left_out_note(before: float, after: float, change: float) -> str:
    if not max(before, after) > _NOTABLE * abs(change):
        return ""
    held = f"{before:,.0f} before and {after:,.0f} after"
    return f"cells with one date only are left out, which held {held}"


def rows_of_sets(
    zones: pd.DataFrame, impact: Sequence[str], control: Sequence[str]
) -> tuple[list[int], list[int]]:
    """The rows of the named zones. Without `control`, it is all the others."""
    names, mapped = list(zones["zone"][1:]), zones["mapped"].to_numpy() > 0

    def rows(wanted: Sequence[str], option: str) -> list[int]:
        for name in (name for name in wanted if not find_name(name, names)):
            raise InputError(f"{option} names {name!r}, which is no zone. {choices(name, names)}")
        return sorted({1 + names.index(find_name(name, names)) for name in wanted})

    treated = rows(impact, "--impact")
    others = rows(control, "--control") or [r for r in range(1, len(zones)) if r not in treated]
    if both := set(treated) & set(others):
        shown = listing(names[row - 1] for row in sorted(both))
        raise InputError(f"{shown} cannot be in both --impact and --control. Take it out of one.")
    if not (mapped[treated].any() and mapped[others].any()):
        raise InputError("--impact and --control each need a zone on the map. Check their names.")
    return [row for row in treated if mapped[row]], [row for row in others if mapped[row]]


def comparison_table(
    changes: pd.DataFrame, sets: Sequence[list[int]], errors: pd.DataFrame | None, hectares: float
) -> pd.DataFrame:
    """Rows for `impact`, `control` and the `effect`: their difference, over the impact's area."""
    sums = pd.DataFrame(
        [changes.loc[rows, ["mapped_ha", "before", "after"]].sum() for rows in sets]
    )
    means = sums[["before", "after"]].div(sums["mapped_ha"] / hectares, axis=0)
    means.loc[2] = means.loc[0] - means.loc[1]
    table = pd.DataFrame(
        {
            "set": ["impact", "control", "effect"],
            "n_zones": [*map(len, sets), sum(map(len, sets))],
            "mapped_ha": sums["mapped_ha"].to_numpy()[[0, 1, 0]],
            "before_mean": means["before"],
            "after_mean": means["after"],
        }
    )
    size = table["mapped_ha"] / hectares
    table["change"] = (means["after"] - means["before"]) * size
    errors = pd.DataFrame({"note": _NO_INTERVAL}, table.index) if errors is None else errors
    table = table.join(_with_bounds(table["change"], size, errors))
    zones = [changes["change_mean"][rows] for rows in sets]
    replicated = min(map(len, sets)) > 1 and max(map(np.ptp, zones)) > 0
    p = ttest_ind(*zones, equal_var=False).pvalue if replicated else np.nan
    return table.assign(p_between_zones=[np.nan, np.nan, p], note=errors["note"])


def _with_bounds(change: pd.Series, size: pd.Series, errors: pd.DataFrame) -> pd.DataFrame:
    lower, upper = (errors.get(side, np.nan * size) for side in ("lower", "upper"))
    return pd.DataFrame(
        {
            "change_lower": lower * size,
            "change_upper": upper * size,
            "significant": ((lower > 0) | (upper < 0)).astype("boolean").mask(lower.isna()),
            "change_mean": change / size,
            "change_mean_lower": lower,
            "change_mean_upper": upper,
        }
    )
