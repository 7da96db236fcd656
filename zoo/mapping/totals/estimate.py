"""Each zone's mean with its error, from a calibrated model, its plots and its map."""

from collections.abc import Iterator, Mapping
from itertools import batched

import numpy as np
import pandas as pd
from scipy.stats import t as student_t

from zoo.data.dates import Date
from zoo.data.ground import ground_points
from zoo.data.sampling import sample_cells
from zoo.mapping.totals import errors
from zoo.mapping.totals.assisted import FEWEST_UNITS, assisted_means
from zoo.mapping.totals.evidence import Evidence
from zoo.mapping.totals.sums import ZonedMap, ZoneSums
from zoo.runtime.threads import one_blas_thread
from zoo.uncertainty.variogram import Correlation
from zoo.validation.units import variance_of_mean

MOST_OUTSIDE = 0.2
_MOST_PROBES_AT_ONCE = 1_000_000
type ByDate[Value] = Mapping[Date | None, Value]


def estimate_means(
    zoned: ZonedMap, sums: ByDate[ZoneSums], evidence: Evidence, level: float
) -> dict[Date | None, pd.DataFrame]:
    """For each row of the sums: `margin` around its mean, `se`, its parts, and what bears on it."""
    plots, members = evidence.plots, _members(zoned, sums, evidence)
    codes, zones = pd.factorize(np.concatenate([each.table["zone"] for each in sums.values()]))
    members["zone"] = pd.Index(zones).get_indexer(members["zone"])
    bias = errors.bias_variance(plots, members, len(zones))
    of_dates, of_other_dates = errors.date_variances(plots)
    sampled = np.bincount(members["zone"], minlength=len(zones)) > 0
    cells = max((each.cells for each in sums.values()), key=len)
    correlation, results = plots.correlation(*distances(zoned, cells)), {}
    for date, probes in _probes(zoned, sums, evidence):
        table, dated = sums[date].table, evidence.plots_of(date)
        own, codes = codes[: len(table)], codes[len(table) :]
        here = members[dated[members["point"]]]
        here = here.assign(zone=pd.Index(own).get_indexer(here["zone"])).query("zone >= 0")
        variances = sampled_variances(sums[date], probes, plots, correlation)
        variances["bias"] = bias[own]
        for rows, samples in sums[date].positions():
            alike = errors.shrinkage_variance(plots, evidence.predicted, probes, samples)
            variances.loc[rows, "bias"] = np.maximum(variances["bias"][rows], alike)
        if date:
            shared = of_dates[plots.date[dated][0]] if dated.any() else of_other_dates
            variances["date"] = shared * _size(table, plots) ** 2
        result = _with_margins(variances, table, evidence, len(probes.refits), level)
        result["n_plots"] = np.bincount(here["zone"], minlength=len(table))
        result["note"] = _notes(result["outside_share"], sampled[own], bool(dated.any()), plots)
        if evidence.design is not None:
            design = evidence.design.iloc[evidence.model.held_out_["row"]]
            means = table["total"] / table["mapped"].where(table["mapped"] > 0)
            assisted = assisted_means(means, here, design.assign(residual=plots.residual), level)
            result = result.join(assisted.drop(columns="n_plots").add_prefix("assisted_"))
        results[date] = result
    return results


def distances(zoned: ZonedMap, cells: np.ndarray) -> tuple[float, float]:
    """The shortest and the longest range of a correlation that matters among these cells."""
    across = float(np.linalg.norm(np.ptp(points_of(zoned, cells), axis=0)))
    return 2 * zoned.areas.side, across / 2


def points_of(zoned: ZonedMap, cells: np.ndarray) -> np.ndarray:
    rows, columns = np.divmod(cells, zoned.grid.width)
    return ground_points(*zoned.grid.coordinates(rows + 0.5, columns + 0.5), zoned.grid.crs)


def sampled_variances(
    sums: ZoneSums, probes: errors.Probes, plots: errors.PlotErrors, correlation: Correlation
) -> pd.DataFrame:
    """The `model` and `residual` parts of each zone's mean, from its sample of cells."""
    table = sums.table
    variances = pd.DataFrame(np.nan, table.index, ["model", "residual"])
    for rows, samples in sums.positions():
        n_cells = table["cells"][rows].to_numpy()
        variances.loc[rows, "model"] = errors.model_variance(probes, samples, n_cells)
        with one_blas_thread():
            variances.loc[rows, "residual"] = errors.residual_variance(
                plots, correlation, probes, samples, table.loc[rows]
            )
    return variances


def extrapolation_variance(outside: pd.Series, evidence: Evidence) -> np.ndarray:
    assert evidence.model.applicability_ is not None
    return errors.extrapolation_variance(
        outside.to_numpy(),
        evidence.model.applicability_.plots_outside,
        evidence.plots.n_units,
        evidence.y.std(),
    )


def _members(zoned: ZonedMap, sums: ByDate[ZoneSums], evidence: Evidence) -> pd.DataFrame:
    """Each plot with the names of its zones, on its own date's map or else on the first."""
    (x, y), parts = evidence.plots_on(zoned.grid), []
    of_date = {date: evidence.plots_of(date) for date in sums}
    of_date[next(iter(sums))] |= ~np.any([*of_date.values()], axis=0)
    for date, own in of_date.items():
        if len(rows := np.flatnonzero(own)):
            zoned.stack.go_to(date)
            point, zone = zoned.members(x[rows], y[rows], sums[date]).to_numpy().T
            names = sums[date].table["zone"].to_numpy()[zone]
            parts.append(pd.DataFrame({"point": rows[point], "zone": names}))
    return pd.concat(parts, ignore_index=True)


def _probes(
    zoned: ZonedMap, sums: ByDate[ZoneSums], evidence: Evidence
) -> Iterator[tuple[Date | None, errors.Probes]]:
    total = sum(len(each.cells) for each in sums.values())
    for dates in batched(sums, max(1, len(sums) * _MOST_PROBES_AT_ONCE // total), strict=False):
        for date, refits in evidence.refits_at({d: sums[d].cells for d in dates}).items():
            zoned.stack.go_to(date)
            cells = sums[date].cells
            prediction, upper = sample_cells(zoned.stack, cells)[0].T[:2].astype(float)
            yield date, errors.Probes(points_of(zoned, cells), upper - prediction, refits)


def _size(table: pd.DataFrame, plots: errors.PlotErrors) -> pd.Series:
    """A zone of small errors, such as open land, has as small a share of what the plots share."""
    return table["reach"] / table["mapped"] / plots.reach.mean()


def _with_margins(
    variances: pd.DataFrame, table: pd.DataFrame, evidence: Evidence, n_refits: int, level: float
) -> pd.DataFrame:
    plots, mapped = evidence.plots, table["mapped"].where(table["mapped"] > 0)
    # No model knows a mean better than its own errors at the plots allow.
    floor = np.nan_to_num(variance_of_mean(plots.residual, plots.unit), nan=evidence.y.var())
    floor, outside = floor * _size(table, plots) ** 2, table["outside"] / mapped
    variances = variances.assign(
        model=variances["model"].clip(lower=floor),
        extrapolation=extrapolation_variance(outside, evidence),
    )
    variance = variances.sum(axis=1, skipna=False)
    # Satterthwaite's degrees of freedom: few refits blur only what they add to that floor.
    blur = ((variances["model"] - floor) / variance) ** 2 / (n_refits - 1)
    freedom = 1 / np.maximum(blur, 1 / max(1, plots.n_units - 1))
    return pd.DataFrame(
        {
            "margin": student_t.ppf((1 + level) / 2, freedom) * variance**0.5,
            "se": variance**0.5,
            **{f"se_{part}": variances[part].mask(variance.isna()) ** 0.5 for part in variances},
            "se_independent": plots.sd_per_reach * table["reach_squared"] ** 0.5 / mapped,
            "outside_share": outside,
        }
    )


def _notes(
    outside: pd.Series, sampled: np.ndarray, dated: bool, plots: errors.PlotErrors
) -> list[str]:
    count = plots.n_units
    few = f"rests on only {count} independent plots or clusters" * (count < FEWEST_UNITS)
    return [
        "; ".join(
            filter(
                None,
                [
                    f"{share:.0%} outside applicability" * (share > MOST_OUTSIDE),
                    "no plot of its own" * (not has_plots),
                    "no plot of this date" * (not dated),
                    few,
                ],
            )
        )
        if share == share
        else ""
        for share, has_plots in zip(outside, sampled, strict=True)
    ]
