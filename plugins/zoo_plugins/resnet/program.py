"""Trained weights as steps for the kernel, with batch norm folded in. It needs no PyTorch."""

from typing import Any

import numpy as np

from zoo.models.stored import require
from zoo.trees.kernels.simd import aligned
from zoo_plugins.resnet.kernel import LANES, UNITS, run
from zoo_plugins.resnet.quantiles import N_OUTPUTS

_NORM_EPSILON = 1e-5
# The unit that is always zero, which a layer without a skip adds.
_NO_SKIP = (0, 0)


class Program:
    """Gives the members' mean raw outputs."""

    def __init__(self, weights: dict[str, np.ndarray], settings: dict[str, Any], n_inputs: int):
        self._steps: list[tuple[int, ...]] = []
        self._weights: list[float] = []
        # Zeros on both sides of the inputs pad a convolution.
        self._n_inputs, self._n_units = n_inputs, n_inputs + 2
        require(0 <= settings["blocks"] <= len(weights), "the network lacks some of its blocks")
        if settings["convolutional"]:
            hidden = self._convolutional(weights, settings["blocks"], n_inputs)
        else:
            hidden = self._dense(weights, settings["blocks"])
        head, bias = weights["head.weight"], weights["head.bias"]
        layer = self._layer(head.reshape(-1, N_OUTPUTS) / len(head), bias.mean(axis=0))
        self._apply(layer, hidden, self._reserve(N_OUTPUTS), rectified=False)
        self.steps, self.weights = np.array(self._steps), np.array(self._weights, np.float32)
        self._check_steps()

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """As (output, row), from scaled inputs as (input, row)."""
        require(len(inputs) == self._n_inputs, "the network has another number of inputs")
        outputs = np.empty((N_OUTPUTS, inputs.shape[1]), np.float32)
        units = aligned(self._n_units * LANES, np.float32).reshape(-1, LANES)
        run(np.ascontiguousarray(inputs, np.float32), 1, self.steps, self.weights, units, outputs)
        return outputs

    def _check_steps(self) -> None:
        """The kernel checks no bounds, and the layers' shapes may come from a file."""
        first, source, count, target, _, skip, skip_step, _ = self.steps.T
        ends = source + count, target + UNITS, skip + skip_step * (UNITS - 1) + 1
        within = self.steps.min() >= 0 and np.max(ends) <= self._n_units
        has_weights = (first + UNITS * (count + 1)).max() <= len(self.weights)
        require(within and has_weights, "the network's layers do not fit together")

    def _dense(self, weights: dict[str, np.ndarray], blocks: int) -> int:
        members, _, width = weights["stem.weight"].shape
        scratch = [self._reserve(width), self._reserve(width)]
        results = [self._reserve(width) for _ in range(members)]
        names = ["stem", *(f"blocks.{block}" for block in range(blocks))]
        for member, result in enumerate(results):
            source = 1
            for depth, name in enumerate(names):
                layer = self._layer(*(weights[f"{name}.{k}"][member] for k in ("weight", "bias")))
                target = result if depth == blocks else scratch[depth % 2]
                self._apply(layer, source, target, skip=(source, 1) if depth else _NO_SKIP)
                source = target
        return results[0]

    def _convolutional(self, weights: dict[str, np.ndarray], blocks: int, length: int) -> int:
        source, channels = 0, 1  # where the padding before the first position starts
        for block in range(blocks):
            gain, shift, mean, variance = (
                weights[f"blocks.{block}.norm.{name}"]
                for name in ("weight", "bias", "running_mean", "running_var")
            )
            gain = gain / np.sqrt(variance + _NORM_EPSILON)
            layer = self._layer(weights[f"blocks.{block}.weight"] * gain, shift - mean * gain)
            width, pooled_length = len(gain), -(-length // 2)
            target = self._reserve((pooled_length + 2) * width)
            for position in range(length):
                start = source + position * channels
                skip = (start + channels, int(channels > 1))
                place = target + (position // 2 + 1) * width
                self._apply(layer, start, place, skip=skip, pooled=position % 2 == 1)
            source, channels, length = target, width, pooled_length
        hidden = self._reserve(2 * channels)
        layer = self._layer(weights["hidden.weight"][0], weights["hidden.bias"][0])
        self._apply(layer, source + channels, hidden)
        return hidden

    def _reserve(self, count: int) -> int:
        start = self._n_units
        self._n_units += count
        return start

    def _layer(self, weight: np.ndarray, bias: np.ndarray) -> tuple[list[int], int]:
        """Where the weights of each four outputs start, and the number of inputs."""
        starts = []
        for part in np.hsplit(np.vstack([bias, weight]), weight.shape[1] // UNITS):
            starts.append(len(self._weights))
            self._weights += part.ravel().tolist()
        return starts, len(weight)

    def _apply(
        self,
        layer: tuple[list[int], int],
        source: int,
        target: int,
        *,
        rectified: bool = True,
        skip: tuple[int, int] = _NO_SKIP,
        pooled: bool = False,
    ) -> None:
        """`skip` is the first unit to add, and the step to the next. `pooled` keeps the larger."""
        (starts, count), (added, step) = layer, skip
        for number, first in enumerate(starts):
            offset = number * UNITS
            own = (target + offset, rectified, added + step * offset, step, pooled)
            self._steps.append((first, source, count, *own))
