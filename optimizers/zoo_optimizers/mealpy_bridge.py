"""Any of mealpy's algorithms as a sampler."""

import math
from typing import Any

import mealpy
import numpy as np

from zoo.models.spaces import Space
from zoo.runtime.errors import InputError, choices
from zoo_optimizers.box import Box
from zoo_optimizers.sampler import BoxSampler, population_for


class MealpySampler(BoxSampler):
    """Any of mealpy's algorithms, as an Optuna sampler.

    mealpy cannot be asked and told. So it runs from the start on the known losses each time,
    until it wants one that is new.

    Parameters
    ----------
    variant
        A class such as "OriginalPSO", or a family such as "PSO" for its original.
    """

    # In most algorithms, each agent's move depends on the loss of the one before.
    batch = 1

    def __init__(
        self,
        variant: str,
        *,
        n_trials: int = 60,
        population: int | None = None,
        seed: int | None = None,
        search_space: Space | None = None,
    ) -> None:
        super().__init__(seed=seed, search_space=search_space)
        self.algorithm = _algorithm(variant)
        self.population = population or population_for(n_trials, 10)
        self.epochs = max(2, math.ceil(n_trials / self.population) - 1)

    def propose(self, box: Box, points: np.ndarray, losses: np.ndarray) -> np.ndarray:
        worst = losses[np.isfinite(losses)].max(initial=1)
        known = zip(points, np.where(np.isfinite(losses), losses, 2 * worst), strict=True)

        def loss(position: np.ndarray) -> float:
            point = np.nan_to_num((position + 1) / 2, nan=0.5).clip(0, 1)
            snapped = box.snapped(point[None])[0]
            for tried, value in known:  # passing over trials that were set elsewhere
                if np.abs(tried - snapped).max() < 1e-9:
                    return value
            raise _Wanted(point)

        bounds = mealpy.FloatVar(lb=[-1.0] * len(box), ub=[1.0] * len(box))
        problem = {"bounds": bounds, "obj_func": loss, "minmax": "min", "log_to": None}
        seed, legacy = int(self.random(0).integers(2**31)), np.random.mtrand._rand
        before = legacy.get_state()
        legacy.seed(seed)  # some algorithms draw from NumPy's global generator
        try:
            self.algorithm(epoch=self.epochs, pop_size=self.population).solve(problem, seed=seed)
        except _Wanted as wanted:
            return wanted.args[0]
        except Exception as error:  # each algorithm has limits of its own
            raise InputError(
                f"mealpy's {self.algorithm.__name__} cannot run this search ({error}). Give it "
                "more trials, or choose another optimizer."
            ) from error
        finally:
            legacy.set_state(before)
        return self.random(len(points)).random(len(box))


class _Wanted(BaseException):
    """Carries a position out of mealpy's loop."""


def _algorithm(variant: str) -> Any:
    known = mealpy.get_all_optimizers(verbose=False)
    lower = {name.lower(): algorithm for name, algorithm in known.items()}
    for prefix in ("", "original", "base", "dev"):
        if prefix + variant.lower() in lower:
            return lower[prefix + variant.lower()]
    raise InputError(
        f"mealpy has no algorithm {variant!r}. Name one as in mealpy:PSO. {choices(variant, known)}"
    )
