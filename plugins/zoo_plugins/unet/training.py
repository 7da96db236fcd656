"""Batches of patches, and the loss on their labelled cells."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Generator, Tensor, nn

from zoo_plugins.deep.devices import on_device
from zoo_plugins.unet.sites import TARGET, WEIGHT


class Patches:
    """Stores of sites, which stay on a GPU that has room, and else go there batch by batch."""

    def __init__(
        self,
        training: np.ndarray,
        held_out: np.ndarray | None,
        settings: dict[str, Any],
        device: torch.device,
    ) -> None:
        self.device, self.settings = device, settings
        self.training = self._placed(training)
        self.tests = None if held_out is None else self._placed(held_out)

    def batches(self, random: np.random.Generator) -> Iterator[list[Any]]:
        size, count = self.settings["batch_size"], len(self.training)
        draws = size * int(np.clip(-(-count // size), *self.settings["steps"]))
        sites = np.concatenate([random.permutation(count) for _ in range(-(-draws // count))])
        offsets = random.integers(self.settings["patch_size"] // 4 + 1, size=(draws, 2))
        symmetries = random.integers(self.settings["symmetries"], size=draws)
        drawn = np.column_stack([sites[:draws], offsets, symmetries])
        batches = (
            torch.stack([self._patch(*each) for each in batch])
            for batch in drawn.reshape(-1, size, 4).tolist()
        )
        for batch in self._moved(batches, self.training):
            total = batch[..., WEIGHT].sum()
            yield [(piece, total) for piece in batch.split(self._patches_at_once)]

    def loss(self, network: nn.Module, piece: Any, random: Generator | None) -> Tensor:
        patches, total = piece
        errors = network(patches[..., :TARGET].contiguous(), random).float() - patches[..., TARGET]
        return (errors * errors * patches[..., WEIGHT]).sum() / total

    def held_out(self) -> Iterator[Any]:
        if (store := self.tests) is not None:
            total = float(store[..., WEIGHT].sum())
            for patches in self._moved(iter(store.split(self._patches_at_once)), store):
                yield patches, total

    @property
    def _patches_at_once(self) -> int:
        return self.settings["piece_size" if self.device.type == "cpu" else "batch_size"]

    def _patch(self, site: int, top: int, left: int, symmetry: int) -> Tensor:
        """In one of the eight flips and turns of a square."""
        side = self.settings["patch_size"]
        patch = self.training[site, top : top + side, left : left + side]
        patch = patch.flip([axis for axis in (0, 1) if symmetry >> axis & 1])
        return patch.transpose(0, 1) if symmetry & 4 else patch

    def _placed(self, store: np.ndarray) -> Tensor:
        on_gpu = self.device.type == "cuda"
        if on_gpu and 2 * store.nbytes < torch.cuda.mem_get_info(self.device)[0]:
            return torch.from_numpy(store).to(self.device)
        return torch.from_numpy(store)

    def _moved(self, batches: Iterator[Tensor], store: Tensor) -> Iterator[Tensor]:
        return batches if store.device == self.device else on_device(batches, self.device)
