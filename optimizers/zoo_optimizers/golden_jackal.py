"""Golden Jackal Optimization (Chopra and Ansari 2022, Expert Systems with Applications 198)."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.stats.qmc import LatinHypercube

from zoo.models.spaces import Space
from zoo_optimizers.box import Box
from zoo_optimizers.sampler import BoxSampler, population_for

_BETA = 1.5
_LEVY_SD = (
    math.gamma(1 + _BETA)
    * math.sin(math.pi * _BETA / 2)
    / (math.gamma((1 + _BETA) / 2) * _BETA * 2 ** ((_BETA - 1) / 2))
) ** (1 / _BETA)


class GoldenJackalSampler(BoxSampler):
    """A pack that closes in on its two best positions, with ever less energy.

    It starts as a Latin hypercube. The equations depend on where the origin lies, which is the
    middle of each setting's range.

    Parameters
    ----------
    n_trials
        The length of the search, over which the energy falls to nothing.
    population
        The number of jackals. By default a sixth of the trials, from 4 to 20.
    """

    def __init__(
        self,
        *,
        n_trials: int = 60,
        population: int | None = None,
        seed: int | None = None,
        search_space: Space | None = None,
    ) -> None:
        super().__init__(seed=seed, search_space=search_space)
        self.population = population or population_for(n_trials, 4)
        self.moves = max(1, math.ceil(n_trials / self.population) - 1)

    def propose(self, box: Box, points: np.ndarray, losses: np.ndarray) -> np.ndarray:
        size, leaders = self.population, _Leaders()
        pack = 2 * LatinHypercube(len(box), seed=self.random(0)).random(size) - 1
        for iteration in range(len(points) // size):
            turn = slice(iteration * size, (iteration + 1) * size)
            # A jackal keeps its place between whole numbers, unless its trial was set elsewhere.
            elsewhere = np.abs(box.snapped((pack + 1) / 2) - points[turn]) > 1e-9
            pack[elsewhere] = 2 * points[turn][elsewhere] - 1
            leaders.update(pack, losses[turn])
            random = self.random(iteration + 1)
            if leaders.positions:
                energy = 1.5 * max(0, 1 - iteration / self.moves)
                pack = hunt(pack, leaders.positions[0], leaders.positions[-1], energy, random)
            else:
                pack = random.uniform(-1, 1, pack.shape)
        return (pack[len(points) % size] + 1) / 2


def hunt(
    pack: np.ndarray,
    male: np.ndarray,
    female: np.ndarray,
    most_energy: float,
    random: np.random.Generator,
) -> np.ndarray:
    """The pack's next positions. Each jackal draws its own energy and step in each dimension."""
    energy = most_energy * random.uniform(-1, 1, pack.shape)
    u, v = random.normal(0, _LEVY_SD, pack.shape), random.normal(size=pack.shape)
    levy = 0.05 * u / np.abs(v) ** (1 / _BETA)
    moves = [
        leader
        - energy * np.abs(np.where(np.abs(energy) < 1, levy * leader - pack, leader - levy * pack))
        for leader in (male, female)
    ]
    return np.clip(np.mean(moves, axis=0), -1, 1)


@dataclass
class _Leaders:
    """The male, who is the best ever, then the female. A beaten male does not take her place."""

    positions: list[np.ndarray] = field(default_factory=list)
    male: float = math.inf
    female: float = math.inf

    def update(self, pack: np.ndarray, losses: np.ndarray) -> None:
        for position, loss in zip(pack, losses, strict=True):
            if loss < self.male:
                self.male, self.positions[:1] = loss, [position]
            elif self.male < loss < self.female:
                self.female, self.positions[1:] = loss, [position]
