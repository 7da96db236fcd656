"""Each zone's mean with its error, from a calibrated model, its plots and its map."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import t as student_t

from zoo.assessment.bootstrap import over_refits
from zoo.data.ground import ground_points, parse_crs, reproject_points
from zoo.data.sampling import sample_cells
from zoo.data.schema import place_of
from zoo.mapping.rasters import cell_features
from zoo.mapping.totals import errors
from zoo.mapping.totals.assisted import FEWEST_UNITS, assisted_means
from zoo.mapping.totals.sums import ZonedMap, ZoneSums
from zoo.models.parts import WeightedSum, bayesian_core
from zoo.runtime.threads import one_blas_thread
from zoo.uncertainty.calibrated import Calibrated
from zoo.validation.units import variance_of_mean

MOST_OUTSIDE = 0.2
POSTERIOR_DRAWS = 250


@dataclass(frozen=True)
class Evidence:
    """A fitted model, and what it was fitted on and mapped from.

    `design` has each plot's `cluster` and `inclusion` probability, in a probability sample.
    """

    model: Calibrated
    X: pd.DataFrame
    y: np.ndarray
    units: np.ndarray
    rasters: Any
    design: pd.DataFrame | None = None


def estimate_means(
    zoned: ZonedMap, sums: ZoneSums, evidence: Evidence, n_refits: int, level: float, seed: int
) -> pd.DataFrame:
    """For each row of the sums: `margin` around its mean, `se`, its parts, and what bears on it."""
    model, table = evidence.model, sums.table
    held_out, crs = model.held_out_, parse_crs(model.crs)
    x, y = place_of(evidence.X.iloc[held_out["row"]])
    plots = errors.PlotErrors(
        ground_points(x, y, crs),
        unit=evidence.units[held_out["row"]],
        **{name: held_out[name].to_numpy() for name in ("residual", "reach", "fold")},
    )
    assert zoned.grid.crs is not None and model.applicability_ is not None
    members = zoned.members(*reproject_points(x, y, crs, zoned.grid.crs), sums)
    cells = np.unique(np.concatenate([each[each >= 0] for each in sums.samples]))
    probes = _probe(zoned, cells, evidence, n_refits, seed)
    n_units, mapped = len(np.unique(plots.unit)), table["mapped"].where(table["mapped"] > 0)

    variances = pd.DataFrame(np.nan, table.index, errors.PARTS)
    reach = float(np.linalg.norm(np.ptp(probes.points, axis=0)))
    correlation = plots.correlation(2 * zoned.areas.side, reach / 2)
    for rows, samples in zip((table.index[:1], table.index[1:]), sums.samples, strict=True):
        samples, rows = samples[mapped[rows].notna()], rows[mapped[rows].notna()]
        if len(rows):
            samples = np.where(samples < 0, -1, np.searchsorted(cells, samples))
            n_cells = table["cells"][rows].to_numpy()
            variances.loc[rows, "model"] = errors.model_variance(probes, samples, n_cells)
            with one_blas_thread():
                variances.loc[rows, "residual"] = errors.residual_variance(
                    plots, correlation, probes, samples, table.loc[rows]
                )
    # No model knows a mean better than its own errors at the plots allow.
    floor = np.nan_to_num(variance_of_mean(plots.residual, plots.unit), nan=evidence.y.var())
    variances["model"] = variances["model"].clip(lower=floor)
    variances["bias"] = errors.bias_variance(plots, members, len(table))
    outside = table["outside"] / mapped
    variances["extrapolation"] = errors.extrapolation_variance(
        outside.to_numpy(), model.applicability_.plots_outside, n_units, evidence.y.std()
    )

    variance = variances.sum(axis=1, skipna=False)
    # Satterthwaite's degrees of freedom: few refits blur only what they add to that floor.
    blur = ((variances["model"] - floor) / variance) ** 2 / (len(probes.refits) - 1)
    freedom = 1 / np.maximum(blur, 1 / max(1, n_units - 1))
    result = pd.DataFrame(
        {
            "margin": student_t.ppf((1 + level) / 2, freedom) * variance**0.5,
            "se": variance**0.5,
            **{f"se_{part}": variances[part].mask(variance.isna()) ** 0.5 for part in errors.PARTS},
            "se_independent": plots.sd_per_reach * table["reach_squared"] ** 0.5 / mapped,
            "outside_share": outside,
            "n_plots": np.bincount(members["zone"], minlength=len(table)),
        }
    )
    result["note"] = _notes(result, n_units)
    if evidence.design is None:
        return result
    design = evidence.design.iloc[held_out["row"]].assign(residual=plots.residual)
    assisted = assisted_means(table["total"] / mapped, members, design, level)
    return result.join(assisted.drop(columns="n_plots").add_prefix("assisted_"))


def _probe(
    zoned: ZonedMap, cells: np.ndarray, evidence: Evidence, n_refits: int, seed: int
) -> errors.Probes:
    model, grid = evidence.model, zoned.grid
    rows, columns = np.divmod(cells, grid.width)
    prediction, upper = sample_cells(zoned.stack, cells)[0].T[:2].astype(float)
    frame, least = cell_features(model, evidence.rasters, cells), model.lower_limit_
    if core := bayesian_core(model):
        refits: Any = core.predict_draws(frame, POSTERIOR_DRAWS).clip(least)
    else:
        predict = partial(_predict, frame, least)
        refits = over_refits(model, evidence.X, evidence.y, evidence.units, predict, n_refits, seed)
    points = ground_points(*grid.coordinates(rows + 0.5, columns + 0.5), grid.crs)
    return errors.Probes(points, upper - prediction, np.array(refits))


def _predict(frame: pd.DataFrame, least: float, refit: WeightedSum, _: np.ndarray) -> np.ndarray:
    return np.maximum(refit.predict(frame), least).astype(np.float32)


def _notes(result: pd.DataFrame, n_units: int) -> list[str]:
    few = f"rests on only {n_units} independent plots or clusters" * (n_units < FEWEST_UNITS)
    return [
        "; ".join(
            filter(
                None,
                [
                    f"{outside:.0%} outside applicability" * (outside > MOST_OUTSIDE),
                    "no plot of its own" * (n_plots == 0),
                    few,
                ],
            )
        )
        if outside == outside
        else ""
        for outside, n_plots in zip(result["outside_share"], result["n_plots"], strict=True)
    ]
