"""What the residual network needs PyTorch for: its training and its gradients."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from zoo_plugins.deep.devices import device_named, repeatable
from zoo_plugins.deep.layers import restored
from zoo_plugins.deep.loop import train
from zoo_plugins.deep.scaling import scaled
from zoo_plugins.deep.schedule import Schedule
from zoo_plugins.resnet.networks import network_for
from zoo_plugins.resnet.quantiles import LEVELS, SUMS, quantiles_of

_MOST_HELD_OUT, _ROWS_AT_ONCE = 20_000, 2048


class Rows:
    """Scaled rows, all on the device. `trains` and `tests` are masks as (member, row)."""

    def __init__(
        self,
        inputs: np.ndarray,
        y: np.ndarray,
        masks: np.ndarray,
        settings: dict[str, Any],
        device: torch.device,
    ) -> None:
        self.device, self.settings = device, settings
        trains, tests = masks
        self.used = np.flatnonzero(trains.any(axis=0))
        tested = np.flatnonzero(tests.any(axis=0))
        tested = np.random.default_rng(0).permutation(tested)[:_MOST_HELD_OUT]
        self.inputs, self.y, self.trains, self.tests, self.levels, self.sums = (
            torch.tensor(np.ascontiguousarray(each), dtype=torch.float32, device=device)
            for each in (inputs, y, trains.T, tests.T, LEVELS, SUMS)
        )
        self.tested = torch.tensor(tested, device=device)

    def batches(self, random: np.random.Generator) -> Iterator[list[Any]]:
        size, (fewest, most) = self.settings["batch_size"], self.settings["steps"]
        size = min(size, len(self.used))
        count = size * int(np.clip(len(self.used) // size, fewest, most))
        rounds = [random.permutation(self.used) for _ in range(-(-count // len(self.used)))]
        rows = torch.tensor(np.concatenate(rounds)[:count], device=self.device)
        columns = (each[rows].split(size) for each in (self.inputs, self.y, self.trains))
        return ([(*batch, size)] for batch in zip(*columns, strict=True))

    def loss(self, network: nn.Module, piece: Any, random: Generator | None) -> Tensor:
        """The mean's squared error plus the quantiles' mean pinball loss."""
        inputs, y, counted, total = piece
        raw = network(inputs, random).float()
        with torch.autocast(self.device.type, enabled=False):
            errors = y[:, None] - quantiles_of(raw, functional.softplus, self.sums)
        pinball = (errors * (self.levels - (errors < 0).float())).mean(dim=-1)
        return (((raw[..., 0] - y) ** 2 + pinball) * counted.T).sum() / total

    def held_out(self) -> list[Any]:
        total = self.tests[self.tested].sum()
        parts = self.tested.split(_ROWS_AT_ONCE) if len(self.tested) else ()
        return [(self.inputs[rows], self.y[rows], self.tests[rows], total) for rows in parts]


def fit_weights(
    inputs: np.ndarray,
    y: np.ndarray,
    masks: np.ndarray,
    settings: dict[str, Any],
    schedule: Schedule,
    device: str,
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    rows = Rows(inputs, y, masks, settings, device_named(device))
    return train(network_for(inputs.shape[1], settings, schedule.seed), rows, schedule)


def input_gradients(
    weights: dict[str, np.ndarray], settings: dict[str, Any], scaling: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Of the mean, by unscaled inputs as (row, input)."""
    network, found = restored(network_for(rows.shape[1], settings), weights), []
    with repeatable(torch.device("cpu")):
        for inputs in torch.tensor(rows).split(_ROWS_AT_ONCE):
            raw = network(scaled(inputs.requires_grad_(), *torch.tensor(scaling)))
            found += torch.autograd.grad(raw[..., 0].mean(dim=0).sum(), inputs)
    return torch.cat(found).numpy()
