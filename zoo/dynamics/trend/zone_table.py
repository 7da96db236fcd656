"""The table of zones: their means by date, their trends and their projections."""

import numpy as np
import pandas as pd

from zoo.dynamics.trend.correlation import CORRELATION, correlations
from zoo.dynamics.trend.discoveries import Discoveries
from zoo.dynamics.trend.kernels import STATISTICS, cell_trends
from zoo.dynamics.trend.projection import ENDS, Projection
from zoo.dynamics.trend.reading import TrendStack
from zoo.dynamics.trend.serial import Serial
from zoo.dynamics.trend.zone_means import Sums

_OF_A_ZONE = ("sen_slope", "sen_lower", "sen_upper", "p_value", "slope", "intercept", "r2", "n")
BY_DATE = ("mean", "mean_lower", "mean_upper", "observed_share", "against_mean")


def zone_table(
    sums: dict[str, list[Sums]],
    stack: TrendStack,
    level: float,
    projection: Projection | None,
    shared: np.ndarray | None,
    floor: float,
    serial: Serial,
) -> pd.DataFrame:
    """A row for each zone and date. `shared` are the steps that the second series has."""
    times, n_steps = [str(step) for step in stack.steps], len(stack.steps)
    means, shares = np.array([own[0].solve(n_steps) for own in sums.values()]).transpose(1, 0, 2)
    # The solver's last digits must not break ties, or be a trend in a constant.
    means = _without_noise(means)
    trends = dict(zip(STATISTICS, cell_trends(means.T, stack.years, level), strict=True))
    zones = pd.DataFrame({name: trends[name] for name in _OF_A_ZONE})
    (tests := Discoveries()).add(p := trends["p_value"][1:])
    adjusted = np.r_[serial.corrected(trends["p_value"][:1]), tests.adjusted(p, serial)]
    zones.insert(4, "p_adjusted", adjusted)
    zones.insert(0, "mapped_ha", [own[0].hectares for own in sums.values()])
    by_date = {"mean": means, "observed_share": shares}
    if shared is not None:
        other = _without_noise(np.array([own[1].solve(len(shared))[0] for own in sums.values()]))
        by_date["against_mean"] = np.full_like(means, np.nan)
        by_date["against_mean"][:, shared] = other
        zones[[*CORRELATION]] = correlations(means.T[shared], other.T).T
    if projection is not None:
        ahead = np.array([projection.of_means(own) for own in means]).clip(floor)
        times += [
            f"{int(year)}{times[-1][4:]}".replace("02-29", "02-28") for year in projection.ahead
        ]
        for place, name in enumerate(f"mean{end}" for end in ENDS):
            past = by_date.get(name, np.full_like(means, np.nan))
            by_date[name] = np.hstack([past, ahead[:, place]])
        zones["fit"] = projection.fit
    table = pd.MultiIndex.from_product([sums, times], names=["zone", "time"]).to_frame(index=False)
    for name in (name for name in BY_DATE if name in by_date):
        spare = ((0, 0), (0, len(times) - by_date[name].shape[1]))
        table[name] = np.pad(by_date[name], spare, constant_values=np.nan).ravel()
    table["extrapolated"] = np.tile(np.arange(len(times)) >= n_steps, len(sums))
    table = table.join(zones.set_axis(list(sums)), on="zone")
    return table.assign(level=level, mean_unit=stack.timeline.unit)


def _without_noise(means: np.ndarray) -> np.ndarray:
    """Each row, rounded to nine digits of its largest value."""
    largest = np.fmax.reduce(np.abs(means), axis=1, initial=1e-30, keepdims=True)
    scale = 10 ** (8 - np.floor(np.log10(largest)))
    return np.round(means * scale) / scale
