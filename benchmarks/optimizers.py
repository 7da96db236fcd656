"""`gjo` beside mealpy's Golden Jackal, and `gp` beside Optuna's GPSampler, at equal evaluations.

    python benchmarks/optimizers.py [gjo] [gp] [--seeds 20]

Each seed shifts the optimum to another place within 60% of the bounds, since Golden Jackal
favours the origin. A result is the best value found; each function's least is 0.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import optuna
from joblib import Parallel, delayed
from scipy.stats import mannwhitneyu
from timing import geometric_mean, machine, markdown_table

from zoo_optimizers import GaussianProcessSampler, GoldenJackalSampler

Function = Callable[[np.ndarray], float]
BOUND, DIMENSIONS = 5.0, 5
JACKALS, JACKAL_EVALUATIONS, GP_EVALUATIONS = 20, 600, 50
FUNCTIONS: dict[str, Function] = {
    "sphere": lambda x: x @ x,
    "Rosenbrock": lambda x: np.sum(100 * (x[1:] + 1 - (x[:-1] + 1) ** 2) ** 2 + x[:-1] ** 2),
    "Rastrigin": lambda x: np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x)),
    "Ackley": lambda x: (
        20 + np.e - 20 * np.exp(-0.2 * np.mean(x**2) ** 0.5) - np.exp(np.cos(2 * np.pi * x).mean())
    ),
}


def with_sampler(sampler: optuna.samplers.BaseSampler, function: Function, trials: int) -> float:
    def objective(trial: optuna.Trial) -> float:
        names = [f"x{place}" for place in range(DIMENSIONS)]
        return function(np.array([trial.suggest_float(name, -BOUND, BOUND) for name in names]))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=sampler)
    study.optimize(objective, trials)
    return study.best_value


def our_gjo(function: Function, seed: int) -> float:
    sampler = GoldenJackalSampler(n_trials=JACKAL_EVALUATIONS, population=JACKALS, seed=seed)
    return with_sampler(sampler, function, JACKAL_EVALUATIONS)


def mealpy_gjo(function: Function, seed: int) -> float:
    from mealpy import GJO, FloatVar

    bounds = FloatVar(lb=[-BOUND] * DIMENSIONS, ub=[BOUND] * DIMENSIONS)
    problem = {"bounds": bounds, "obj_func": function, "minmax": "min", "log_to": None}
    search = GJO.OriginalGJO(JACKAL_EVALUATIONS // JACKALS - 1, JACKALS)
    return search.solve(problem, seed=seed).target.fitness


def our_gp(function: Function, seed: int) -> float:
    return with_sampler(GaussianProcessSampler(seed=seed), function, GP_EVALUATIONS)


def optuna_gp(function: Function, seed: int) -> float:
    return with_sampler(optuna.samplers.GPSampler(seed=seed), function, GP_EVALUATIONS)


PAIRS = {"gjo": (our_gjo, mealpy_gjo), "gp": (our_gp, optuna_gp)}


def shifted(name: str, seed: int, x: np.ndarray) -> float:
    optimum = np.random.default_rng([seed, 1]).uniform(-0.6 * BOUND, 0.6 * BOUND, DIMENSIONS)
    return float(FUNCTIONS[name](x - optimum))


def run(optimizer: Callable[[Function, int], float], name: str, seed: int) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    start = time.perf_counter()
    return optimizer(partial(shifted, name, seed), seed), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("optimizers", nargs="*", default=list(PAIRS))
    parser.add_argument("--seeds", type=int, default=20)
    options, rows = parser.parse_args(), []
    for label in options.optimizers:
        for name in FUNCTIONS:
            (ours, our_time), (theirs, their_time) = (
                np.transpose(
                    Parallel(-1)(delayed(run)(each, name, s) for s in range(options.seeds))
                )
                for each in PAIRS[label]
            )
            medians = [f"{np.median(each):.3g}" for each in (ours, theirs)]
            ratio, p = geometric_mean(ours / theirs), mannwhitneyu(ours, theirs).pvalue
            seconds = [f"{np.median(each):.2f}" for each in (our_time, their_time)]
            rows.append([f"`{label}`", name, *medians, f"{ratio:.2f}", f"{p:.2g}", *seconds])
            print(*rows[-1], file=sys.stderr)
    header = ["optimizer", "function", "our median", "peer's", "ours ÷ peer's", "p"]
    print(f"{machine('optuna')}.\n\n{markdown_table([*header, 'our s', 'peer s'], rows)}")


if __name__ == "__main__":
    main()
