"""Is the Gibbs sampler of `bhm` right, and how fast are it and its maps?

    ZOO_DATA=../shared/data python benchmarks/bhm_sampler.py [agreement] [speed] [scaling] [mapping]

The peers need the extra `nuts`, and nutpie. Every side runs 4 chains on all cores, and compiling is
left out on both. Effective samples are ArviZ's bulk ESS of the worst parameter. PyMC runs at its
defaults, and so hands the sampling to nutpie. The peers' times hold no diagnostics.
"""

import logging
import sys
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
from scipy import optimize, stats
from tables import read_table
from timing import best_time, machine, markdown_table

import zoo
from zoo_plugins.bhm import nuts
from zoo_plugins.bhm.naming import NamedDraws

PAPER_LIKE = {"fixed": "f*", "varying": "f1,f2,f3"}


def simulated(count: int, n_groups: int = 3, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Eight correlated features, of which one's slope really varies, and Student-t errors."""
    random, group = np.random.default_rng(seed), np.arange(count) % n_groups
    X = pd.DataFrame(random.normal(size=(count, 8)) + 0.5 * random.normal(size=(count, 1)))
    intercepts, slopes = random.normal([[0], [0.5]], [[0.7], [0.4]], (2, n_groups))[:, group]
    errors = random.uniform(0.5, 1.2, n_groups)[group] * random.standard_t(4, count)
    y = 100 + 10 * (X[0] + 0.5 * X[4] + intercepts + slopes * X[1] + errors)
    return X.add_prefix("f").assign(_group=group), y.to_numpy()


def named(model: object, draws: np.ndarray) -> object:
    own = model._named_draws
    return NamedDraws(
        model._layout.split(draws), own.columns, own.groups, own.shrinks
    ).inference_data()


def agreement() -> None:
    """Each difference from PyMC's NUTS, over its Monte Carlo SE. Those should look normal."""
    import arviz

    cases = {
        "simulated": (*simulated(87), PAPER_LIKE),
        "norway-nfi": (*read_table("norway-nfi", groups=True), {"varying": "*"}),
        "quatre-montagnes, stepwise": (
            *read_table("quatre-montagnes", groups=True),
            {"selection": "stepwise"},
        ),
        "quatre-montagnes, default": (*read_table("quatre-montagnes", groups=True), {}),
    }
    statistics = [("mean", None), ("sd", None), ("quantile", 0.05), ("quantile", 0.95)]
    rows = []
    for label, (X, y, settings) in cases.items():
        ours = zoo.create("bhm", draws=10_000, **settings).fit(X, y)
        theirs = zoo.create("bhm", sampler="nuts", doublings=0, **settings).fit(X, y)
        both, z = [each.to_inference_data().posterior.dataset for each in (ours, theirs)], []
        for method, share in statistics:
            measure = {"mean": "mean", "sd": "std"}.get(method, method)
            a, b = (
                getattr(d, measure)(*filter(None, [share]), dim=["chain", "draw"]) for d in both
            )
            errors = [arviz.mcse(each, method=method, prob=share) for each in both]
            ratios = (a - b) / np.hypot(*errors)
            z += [np.ravel(each) for each in ratios.values()]
        z = np.abs(np.concatenate(z))
        rows.append([label, len(z) // 4, f"{np.mean(z**2) ** 0.5:.2f}", f"{z.max():.1f}"])
        print(rows[-1], file=sys.stderr)
    print(markdown_table(["data", "parameters", "root mean square", "largest"], rows))


def speed() -> None:
    import arviz
    import nutpie
    import pymc

    def least_ess(data: object) -> float:
        return min(float(each.min()) for each in arviz.ess(data.posterior.dataset).values())

    rows = []
    for count in (87, 2000):
        X, y = simulated(count)
        unchecked = zoo.create("bhm", doublings=None, **PAPER_LIKE).fit(X, y)
        seconds, model = best_time(lambda: zoo.create("bhm", **PAPER_LIKE).fit(X, y), 3, 10)
        alone, _ = best_time(lambda: unchecked.fit(X, y), 3, 10)
        ours = least_ess(model.to_inference_data()) / seconds
        rates, sampling = {}, least_ess(unchecked.to_inference_data()) / alone
        for centred in (False, True):
            problem = nuts.pymc_model(model.problem(X, y), centred)
            compiled = nutpie.compile_pymc_model(problem)
            options = {"chains": 4, "tune": 1000, "draws": 1000, "seed": 0, "progress_bar": False}
            for acceptance in (0.8, 0.95):
                start = time.perf_counter()
                found = nutpie.sample(compiled, target_accept=acceptance, **options)
                took, label = time.perf_counter() - start, f"nutpie, {acceptance}"
                draws = nuts.draws_of(found)
                rates[label + ", centred" * centred] = least_ess(named(model, draws)) / took
        with nuts.pymc_model(model.problem(X, y)):
            found = pymc.sample(chains=4, cores=2, random_seed=0, progressbar=False)
        rates["PyMC"] = (
            least_ess(named(model, nuts.draws_of(found))) / found.posterior.sampling_time
        )
        print(count, seconds, rates, file=sys.stderr)
        by_pymc, best = rates["PyMC"], max(rates.values())
        by_nutpie = max(rate for label, rate in rates.items() if "nutpie" in label)
        figures = sampling, by_nutpie, by_pymc, sampling / best, ours / best
        rows.append([f"{count:,}", f"{seconds:.2f}", *(f"{each:,.0f}" for each in figures)])
    header = ["plots", "our fit, s", "our ESS/s", "nutpie's best", "PyMC's", "ratio"]
    header.append("ratio, with our diagnostics")
    print(markdown_table(header, rows))


def scaling() -> None:
    X, y = simulated(87)
    for label, settings in [("default", {}), ("stepwise", {"selection": "stepwise"})]:
        model = zoo.create("bhm", **settings)
        seconds, _ = best_time(lambda: zoo.leaderboard([model], X, y, cv="loo"), most=1)
        print(f"Leave-one-out on 87 plots, {label}: {seconds:.1f} s")
    rows = []
    for count, n_groups in [(200, 3), (2000, 3), (20_000, 3), (2000, 20), (2000, 200)]:
        X, y = simulated(count, n_groups)
        seconds, model = best_time(lambda: zoo.create("bhm", **PAPER_LIKE).fit(X, y), 2)
        rows.append([f"{count:,}", n_groups, f"{seconds:.2f}", model.converged_])
    print(markdown_table(["plots", "groups", "seconds", "converged"], rows))


def every_draw(model: object, cells: pd.DataFrame) -> np.ndarray:
    """The usual way: simulate a new plot under each draw, and take the quantiles."""
    draws = model.to_inference_data().posterior.dataset.stack(sample=["chain", "draw"])
    random, bounds = np.random.default_rng(0), []
    for start in range(0, len(cells), 1000):
        rows = cells[start : start + 1000]
        scales = draws["sigma"].to_numpy()[rows["_group"]].T * model.y_sd_
        errors = random.standard_t(draws["nu"].to_numpy()[:, None], scales.shape)
        new = model.predict_draws(rows, len(scales)) + scales * errors
        bounds.append(np.quantile(new, [0.05, 0.95], axis=0))
    return np.hstack(bounds)


def exact_bounds(model: object, cells: pd.DataFrame) -> np.ndarray:
    """The same quantiles without the simulation's noise."""
    draws = model.to_inference_data().posterior.dataset.stack(sample=["chain", "draw"])
    nu, scales = draws["nu"].to_numpy(), draws["sigma"].to_numpy() * model.y_sd_

    def quantile(means: np.ndarray, group: int, share: float) -> float:
        gap = lambda at: stats.t.cdf(at, nu, means, scales[group]).mean() - share  # noqa: E731
        return optimize.brentq(gap, means.mean() - 500, means.mean() + 500, xtol=1e-3)

    rows = zip(model.predict_draws(cells, len(nu)).T, cells["_group"], strict=True)
    return np.array([[quantile(*row, share) for share in (0.05, 0.95)] for row in rows]).T


def mapping() -> None:
    rows, cells = [], simulated(1_000_000, seed=1)[0]
    for count in (25, 87, 2000):
        model = zoo.create("bhm", **PAPER_LIKE).fit(*simulated(count))
        ours, found = best_time(lambda: model.predict_interval(cells), 1)
        peer, simulation = best_time(lambda: every_draw(model, cells[:10_000]), most=1)
        exact, width = (
            exact_bounds(model, cells[:300]),
            (found["upper"] - found["lower"]).to_numpy(),
        )
        off = 100 * np.abs(width[:300] / (exact[1] - exact[0]) - 1)
        mean = 100 * (width[:10_000].mean() / np.diff(simulation, axis=0).mean() - 1)
        rows.append(
            [
                count,
                f"{100 * peer / ours:,.0f}",
                f"{mean:+.2f}",
                f"{off.mean():.2f}",
                f"{off.max():.2f}",
            ]
        )
    header = ["plots", "× faster", "mean width, %", "a cell's width, mean %", "largest %"]
    print(markdown_table(header, rows))
    for count in (100_000, 1_000_000):
        tracemalloc.start()
        model.predict_interval(cells[:count])
        print(f"{count:,} rows: {tracemalloc.get_traced_memory()[1] / count:.0f} bytes a row")
        tracemalloc.stop()


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    logging.getLogger("pymc").setLevel(logging.ERROR)
    print(f"{machine()}.")
    for part in (agreement, speed, scaling, mapping):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part()
