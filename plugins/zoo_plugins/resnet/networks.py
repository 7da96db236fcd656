"""The two networks, as PyTorch trains them. Each gives raw outputs as (member, row, output).

The names and shapes of their weights are part of the model file.
"""

from typing import Any

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from zoo_plugins.deep.layers import dropped, weights
from zoo_plugins.resnet.quantiles import N_OUTPUTS


def network_for(n_inputs: int, settings: dict[str, Any], seed: int = 0) -> nn.Module:
    kind = Convolutional if settings["convolutional"] else Dense
    return kind(n_inputs, settings, Generator().manual_seed(seed))


class Dense(nn.Module):
    """Several small residual networks, which train as one batch of matrix products."""

    def __init__(self, n_inputs: int, settings: dict[str, Any], random: Generator) -> None:
        super().__init__()
        members, width, self.dropout = (settings[k] for k in ("members", "width", "dropout"))
        self.stem = _Members(members, n_inputs, width, random)
        self.blocks = nn.ModuleList(
            _Members(members, width, width, random) for _ in range(settings["blocks"])
        )
        self.head = _Members(members, width, N_OUTPUTS, random, gain=0.0)

    def forward(self, inputs: Tensor, random: Generator | None = None) -> Tensor:
        values = self.stem(inputs.expand(len(self.stem.weight), -1, -1)).relu()
        for block in self.blocks:
            values = values + block(values).relu()
        return self.head(dropped(values, self.dropout, random))


class _Members(nn.Module):
    """A linear layer for each member."""

    def __init__(self, count: int, ins: int, outs: int, random: Generator, gain: float = 0.6):
        super().__init__()
        self.weight = weights((count, ins, outs), ins, random, gain)
        self.bias = weights((count, 1, outs), ins, random, gain)

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, values, self.weight)


class Convolutional(nn.Module):
    """The paper's: residual blocks along the features, each pooled; dropout; two linear layers."""

    def __init__(self, n_inputs: int, settings: dict[str, Any], random: Generator) -> None:
        super().__init__()
        width, count, self.dropout = (settings[k] for k in ("width", "blocks", "dropout"))
        self.blocks = nn.ModuleList(_Block(width if i else 1, width, random) for i in range(count))
        self.hidden = _Members(1, -(-n_inputs // 2**count) * width, 2 * width, random)
        self.head = _Members(1, 2 * width, N_OUTPUTS, random, gain=0.0)

    def forward(self, inputs: Tensor, random: Generator | None = None) -> Tensor:
        values = inputs[..., None]
        for block in self.blocks:
            values = block(values)
        values = dropped(values.flatten(1), self.dropout, random)
        return self.head(self.hidden(values[None]).relu())


class _Block(nn.Module):
    """On values as (row, position, channel). So short a convolution is one matrix product."""

    def __init__(self, ins: int, outs: int, random: Generator) -> None:
        super().__init__()
        self.weight = weights((3 * ins, outs), 3 * ins, random, 0.6)
        self.norm = nn.BatchNorm1d(outs)

    def forward(self, values: Tensor) -> Tensor:
        rows, length, channels = values.shape
        padded = functional.pad(values.flatten(1), (channels, channels))
        windows = padded.unfold(1, 3 * channels, channels).reshape(rows * length, -1)
        convolved = windows @ self.weight
        if len(convolved) > 1 or not self.training:  # one value has no variance
            convolved = self.norm(convolved)
        values = values + convolved.relu().view(rows, length, -1)
        pooled = functional.max_pool2d(values[:, None].permute(0, 3, 1, 2), (1, 2), ceil_mode=True)
        return pooled[:, :, 0].transpose(1, 2)
