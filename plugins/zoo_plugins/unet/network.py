"""The UNet. The names and shapes of its weights are part of the model file."""

from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from zoo_plugins.deep.layers import dropped, weights, zeros
from zoo_plugins.deep.scaling import scaled


class UNet(nn.Module):
    """From channels as (patch, row, column, channel) to values as (patch, row, column).

    Each level halves the grid and doubles the filters. There is no batch norm, whose statistics
    would carry nodata and other patches into a prediction.
    """

    def __init__(self, n_channels: int, settings: dict[str, Any], seed: int = 0) -> None:
        super().__init__()
        random, first = Generator().manual_seed(seed), settings["first_kernel"]
        widths = [settings["width"] * 2**level for level in range(settings["levels"] + 1)]
        self.dropout = settings["dropout"]
        self.encoder = nn.ModuleList(
            _Block(ins, outs, first, random)
            for ins, outs in zip([n_channels, *widths], widths, strict=False)
        )
        rising = widths[-2::-1]
        self.narrowing = nn.ModuleList(_Convolution(2 * w, w, 1, random, 0.5) for w in rising)
        self.decoder = nn.ModuleList(_Block(w, w, first, random) for w in rising)
        self.head = weights((widths[0],), widths[0], random, 0.1)
        self.bias = zeros()

    def forward(self, channels: Tensor, random: Generator | None = None) -> Tensor:
        skips = [self.encoder[0](channels.permute(0, 3, 1, 2))]
        for block in self.encoder[1:]:
            skips.append(block(functional.max_pool2d(skips[-1], 2)))
        values = skips.pop()
        for narrow, block in zip(self.narrowing, self.decoder, strict=True):
            values = dropped(values, self.dropout, random, (*values.shape[:2], 1, 1))
            values = block(_Doubled.apply(narrow(values)) + skips.pop())
        return (values.permute(0, 2, 3, 1) @ self.head[:, None])[..., 0] + self.bias


def halo_of(settings: dict[str, Any]) -> int:
    """How many cells around a block, which starts on the coarsest grid, can reach into it."""
    reach = margin = 1 + settings["first_kernel"] // 2
    for _ in range(settings["levels"]):
        margin = margin // 2 + 1 + reach
    for _ in range(settings["levels"]):
        margin = 2 * margin + reach
    return margin


class _Block(nn.Module):
    def __init__(self, ins: int, outs: int, first_kernel: int, random: Generator) -> None:
        super().__init__()
        self.first = _Convolution(ins, outs, first_kernel, random, 1.0)
        self.second = _Convolution(outs, outs, 3, random, 0.3)

    def forward(self, values: Tensor) -> Tensor:
        values = self.first(values).relu_()
        return values + self.second(values).relu_()


class _Convolution(nn.Module):
    """With its channels last, as the fastest kernels of CPUs and GPUs want them."""

    def __init__(self, ins: int, outs: int, size: int, random: Generator, gain: float) -> None:
        super().__init__()
        self.weight = weights((outs, size, size, ins), size * size * ins, random, gain)
        self.bias = zeros(outs)

    def forward(self, values: Tensor) -> Tensor:
        weight = self.weight.permute(0, 3, 1, 2)
        return functional.conv2d(values, weight, self.bias, padding=weight.shape[-1] // 2)


class _Doubled(torch.autograd.Function):
    """Bilinear upsampling. PyTorch's own gradient adds up in a random order on a GPU."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):
            return functional.interpolate(values, scale_factor=2, mode="bilinear")

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        gradient = gradient.permute(0, 2, 3, 1)
        for axis in (1, 2):
            even, odd = gradient.unflatten(axis, (-1, 2)).movedim((axis + 1, axis), (0, 1))
            gradient = (even + odd) * 0.75
            gradient[1:].add_(odd[:-1], alpha=0.25)
            gradient[:-1].add_(even[1:], alpha=0.25)
            gradient[0].add_(even[0], alpha=0.25)
            gradient[-1].add_(odd[-1], alpha=0.25)
            gradient = gradient.movedim(0, axis)
        return gradient.permute(0, 3, 1, 2)


class Channels:
    """From bands to a network's input: scaled numbers, each class, and the share of gaps.

    A gap is 0 in every channel but the last, so nodata never reaches another cell as NaN.
    """

    def __init__(self, scaling: np.ndarray, classes: dict[int, list[float]]) -> None:
        self.scaling, self.classes = torch.tensor(scaling), classes
        self.count = scaling.shape[1] + sum(map(len, classes.values())) + 1

    def __call__(self, bands: Tensor) -> Tensor:
        """As (patch, row, column, channel), from (patch, band, row, column)."""
        numeric = [band for band in range(bands.shape[1]) if band not in self.classes]
        centres, scales = self.scaling.to(bands.device)[..., None, None]
        gaps = bands.isnan()
        numbers = torch.where(gaps[:, numeric], centres, bands[:, numeric])
        parts = [scaled(numbers, centres, scales)]
        for band, codes in self.classes.items():
            parts.append(bands[:, band, None] == bands.new_tensor(codes)[:, None, None])
        parts.append(gaps.mean(dim=1, keepdim=True, dtype=bands.dtype))
        return torch.cat(parts, dim=1).permute(0, 2, 3, 1).contiguous()
