"""The one training loop."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from torch import Generator, Tensor, nn
from torch.optim.adam import adam

from zoo.runtime.errors import InputError
from zoo.runtime.files import whole_file
from zoo.runtime.progress import progress
from zoo.runtime.threads import thread_count
from zoo_plugins.deep.devices import mixed_precision, repeatable
from zoo_plugins.deep.schedule import Schedule

SECONDS_BETWEEN_CHECKPOINTS = 10.0
_HISTORY = ["loss", "held_out_loss", "seconds"]
# A smaller fall of the held-out loss is kept, but does not earn more patience.
_REAL_GAIN = 0.999
_DIVERGED = 1000  # the target's variance is 1
_ADAM: dict[str, Any] = {
    **{"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False},
    **{"decoupled_weight_decay": True, "fused": True},
}


class Course(Protocol):
    """A network's data and loss, on the device where it trains."""

    device: torch.device

    def batches(self, random: np.random.Generator) -> Iterator[Sequence[Any]]:
        """One epoch. Each batch comes in pieces whose losses add up, for threads to share."""

    def loss(self, network: Any, piece: Any, random: Generator | None) -> Tensor: ...

    def held_out(self) -> Iterable[Any]:
        """Pieces whose losses add up to the held-out loss, if anything is held out."""


def train(
    network: nn.Module, course: Course, schedule: Schedule
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    """The weights of the epoch with the least held-out loss, and each epoch's losses."""
    threads = ThreadPoolExecutor(thread_count(), initializer=torch.set_num_threads, initargs=(1,))
    with repeatable(course.device), threads, progress("Training", schedule.epochs) as advance:
        run = _Run(network.to(course.device), course, schedule, threads)
        saved = time.monotonic()
        for epoch in range(schedule.epochs):
            if epoch == len(run.history):
                if run.out_of_patience:
                    break
                run.epoch()
            if schedule.checkpoint and time.monotonic() - saved >= SECONDS_BETWEEN_CHECKPOINTS:
                run.save(schedule.checkpoint)
                saved = time.monotonic()
            advance()
        if schedule.checkpoint:
            run.save(schedule.checkpoint)
    learned = any(held_out < run.untrained_loss for _, held_out, _ in run.history)
    if not (learned or all(loss < _DIVERGED for loss, _, _ in run.history)):
        raise InputError("The network's training diverged. Lower its learning_rate.")
    history = pd.DataFrame(run.history, columns=_HISTORY)
    return _arrays(run.best), history.rename_axis("epoch").reset_index().eval("epoch = epoch + 1")


@dataclass
class _Run:
    """All weights are views of one vector, so that a step is a few operations for any network."""

    network: nn.Module
    course: Course
    schedule: Schedule
    threads: ThreadPoolExecutor
    history: list[list[float]] = field(default_factory=list)
    best: dict[str, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.parameters = [*self.network.parameters()]
        self.weights = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self.parameters)
        self.average = self.weights.clone()
        self.momentum, self.variance = torch.zeros_like(self.weights).repeat(2, 1)
        self.steps = self.weights.new_zeros(())
        # Where there is nothing to learn, even one epoch is too much.
        self.untrained_loss = self._keep_if_below(math.inf)
        if self.schedule.checkpoint and Path(self.schedule.checkpoint).exists():
            self._resume(self.schedule.checkpoint)

    @property
    def stalls(self) -> list[bool]:
        """For each epoch so far, whether it brought no real gain."""
        least, stalls = math.inf, []
        for _, held_out, _ in self.history:
            stalls.append(held_out >= least)
            least = least if stalls[-1] else held_out * _REAL_GAIN
        return stalls

    @property
    def out_of_patience(self) -> bool:
        patience, diverged = (
            self.schedule.patience,
            not np.isfinite([e[0] for e in self.history]).all(),
        )
        return diverged or sum(self.stalls[-patience:]) == patience

    def epoch(self) -> None:
        started, step = time.perf_counter(), int(self.steps)
        random = np.random.default_rng([self.schedule.seed, len(self.history)])
        rate = self.schedule.learning_rate * self.schedule.stall_decay ** sum(self.stalls)
        self.network.train()
        losses = [
            self._step(pieces, number, rate)
            for number, pieces in enumerate(self.course.batches(random), step)
        ]
        loss = float(torch.stack(losses).mean())
        held_out = self._keep_if_below(min([self.untrained_loss, *(e[1] for e in self.history)]))
        self.history.append([loss, held_out, time.perf_counter() - started])

    def _keep_if_below(self, least: float) -> float:
        """The held-out loss of the averaged weights. If there is none, they are kept."""
        latest = self.weights.clone()
        self.weights.copy_(self.average)
        self.network.eval()

        def score(piece: Any) -> Tensor:
            with torch.no_grad(), mixed_precision(self.course.device):
                return self.course.loss(self.network, piece, None)

        losses = list(self._map(score, self.course.held_out()))
        held_out = float(sum(losses)) if losses else math.nan
        if not held_out >= least and self.weights.isfinite().all():
            self.best = {name: each.clone() for name, each in self.network.state_dict().items()}
        self.weights.copy_(latest)
        return held_out

    def _step(self, pieces: Sequence[Any], step: int, rate: float) -> Tensor:
        schedule, device = self.schedule, self.course.device

        def differentiate(number: int) -> tuple[Tensor, Tensor]:
            random = Generator(device).manual_seed(hash((schedule.seed, step, number)) % 2**63)
            with mixed_precision(device):
                loss = self.course.loss(self.network, pieces[number], random)
            gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
            return loss.detach(), torch.cat([each.reshape(-1) for each in gradients])

        results = (self._map if len(pieces) > 1 else map)(differentiate, range(len(pieces)))
        loss, gradient = next(results)
        for other_loss, other_gradient in results:
            loss, gradient = loss + other_loss, gradient.add_(other_gradient)
        # The function, since the class would first spend seconds on importing a compiler.
        adam(
            [self.weights],
            [gradient],
            [self.momentum],
            [self.variance],
            [],
            [self.steps],
            lr=rate * schedule.rate_decay ** (step / 1000),
            weight_decay=schedule.weight_decay,
            **_ADAM,
        )
        self.average.lerp_(self.weights, max(1 / schedule.averaging, 4 / (step + 4)))
        return loss

    def _map(self, function: Callable, pieces: Iterable) -> Iterator:
        """In order, so that sums do not depend on the number of threads."""
        shared = self.course.device.type == "cpu" and thread_count() > 1
        return (self.threads.map if shared else map)(function, pieces)

    @property
    def _state(self) -> dict[str, Tensor]:
        own = ["weights", "average", "momentum", "variance", "steps"]
        return {name: getattr(self, name) for name in own} | dict(self.network.named_buffers())

    def save(self, path: str) -> None:
        best = {f"best/{name}": each for name, each in self.best.items()}
        arrays: dict[str, Any] = _arrays(self._state | best)
        with whole_file(path, overwrite=True) as draft:
            np.savez(draft, history=self.history, **arrays)

    def _resume(self, path: str) -> None:
        try:
            with np.load(path) as saved:
                for name, tensor in self._state.items():
                    tensor.copy_(torch.tensor(saved[name]))
                names = [name for name in saved if name.startswith("best/")]
                self.best = {n.removeprefix("best/"): torch.tensor(saved[n]) for n in names}
                self.history = saved["history"].tolist()
        except Exception as error:  # a damaged file can fail in any library that reads it
            raise InputError(f"The checkpoint {path} is damaged ({error}). Delete it.") from error


def _arrays(tensors: dict[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: each.cpu().numpy() for name, each in tensors.items()}
