"""The modes of forest change, by a cell's tree cover at two dates."""

import numpy as np

from zoo.mapping.totals.sums import Layers

# In the order of their codes in a map, from 0.
MODES = ("remainder", "growth", "cover_loss", "expansion", "forest_loss")
_ROUNDING = 1e-6  # 20 / 100 in float32 must count as 0.2


def is_forest(cover: np.ndarray, least: float) -> np.ndarray:
    return cover >= least - _ROUNDING


def mode_codes(before: np.ndarray, after: np.ndarray, least: float) -> np.ndarray:
    """From shares of cover. The remainder is forest of unchanged cover, and other land."""
    was, is_now, rise = is_forest(before, least), is_forest(after, least), after - before
    stays = was & is_now
    kinds = [stays & (rise > _ROUNDING), stays & (rise < -_ROUNDING), is_now & ~was, was & ~is_now]
    return np.select(kinds, [1, 2, 3, 4], 0)


def layers_to_sum(with_modes: bool) -> Layers:
    """The two stocks, those of cells with one date only, and each mode's change and area."""
    modes = MODES if with_modes else ()

    def compute(values: np.ndarray) -> np.ndarray:
        lacking = np.isnan(values[:2]).any(axis=0)
        stocks, left_out = (np.nan_to_num(values[:2]) * own for own in (~lacking, lacking))
        if not modes:
            return np.concatenate([stocks, left_out])
        within = values[2] == np.arange(len(modes), dtype=values.dtype)[:, None, None]
        return np.concatenate([stocks, left_out, within * (stocks[1] - stocks[0]), within])

    names = [
        "before",
        "after",
        "left_out_before",
        "left_out_after",
        *modes,
        *(f"{mode}_ha" for mode in modes),
    ]
    return Layers(names, ["before", "after", *["mode"] * with_modes], compute)
