"""The UNet as a regressor."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from zoo.data.sampling import sample_cells
from zoo.data.scene import RASTERS, Scene
from zoo.models.effort import by_effort
from zoo.models.encoding import MOST_CLASSES
from zoo.models.spatial import SpatialRegressor
from zoo.models.stored import require, require_array
from zoo.runtime.errors import InputError, warn
from zoo.runtime.files import PathLike
from zoo_plugins.deep.devices import device_named, repeatable
from zoo_plugins.deep.layers import restored
from zoo_plugins.deep.loop import train
from zoo_plugins.deep.scaling import centres_and_scales
from zoo_plugins.deep.settings import member_splits, resolved, schedule_of, seed_of
from zoo_plugins.recipes import follows_the_paper
from zoo_plugins.unet.network import Channels, UNet, halo_of
from zoo_plugins.unet.sites import Sites
from zoo_plugins.unet.training import Patches
from zoo_plugins.unet.zeros import zero_cells

_PAPER = {
    **{"width": 64, "levels": 4, "first_kernel": 3, "dropout": 0.1, "members": 1},
    **{"patch_size": 256, "fewest_labels": 5, "most_sites": 3000, "drawn_sites": 10_000},
    "symmetries": 1,
    **{"learning_rate": 0.0005, "rate_decay": 0.95, "weight_decay": 0.01},
    **{"batch_size": 16, "piece_size": 1, "steps": (20, 188), "epochs": 50, "patience": 6},
}
_MANY_WEIGHTS = 5_000_000


class UNetRegressor(SpatialRegressor):
    """A UNet that predicts each cell from its surroundings, and learns from sparse labels.

    Parameters
    ----------
    recipe
        "default" trains on a CPU in seconds to minutes. "paper" needs a GPU.
    dropout, learning_rate, weight_decay, batch_size, epochs, patience
        By default the recipe's.
    width, levels, patch_size, members
        By default the recipe's. `width` is the first level's filters. Each of the `members` is a
        network that stops early on another fold, and their mean is the prediction.
    zeros
        A band and its classes where the target must be 0, such as "worldcover=50,60,80". Cells
        of those classes train as zeros, and are never scored.
    zero_share
        How many of them to draw for each label.
    cv
        The folds to stop early on; by default five `InnerFolds`.
    device
        "auto", "cpu" or "cuda". A fitted model uses the CPU where there is no GPU.
    checkpoint
        A folder in which training keeps its progress, and from which the same fit resumes.

    Attributes
    ----------
    weights_
        For each member, plain arrays by name.
    training_
        Each `member`'s `loss`, `held_out_loss` and `seconds` by `epoch`, for a target of SD 1.
    """

    def __init__(
        self,
        *,
        recipe: str = "default",
        width: int | None = None,
        levels: int | None = None,
        patch_size: int | None = None,
        members: int | None = None,
        dropout: float | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        patience: int | None = None,
        zeros: str | dict[str, list[float]] | None = None,
        zero_share: float = 0.1,
        effort: str = "standard",
        cv: Any = None,
        device: str = "auto",
        checkpoint: PathLike | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.recipe = recipe
        self.width = width
        self.levels = levels
        self.patch_size = patch_size
        self.members = members
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.epochs = epochs
        self.patience = patience
        self.zeros = zeros
        self.zero_share = zero_share
        self.effort = effort
        self.cv = cv
        self.device = device
        self.checkpoint = checkpoint
        self.random_state = random_state

    @property
    def halo(self) -> int:
        return halo_of(self.settings_)

    @property
    def stride(self) -> int:
        return 2 ** self.settings_["levels"]

    def settings_for(self, n_plots: int) -> dict[str, Any]:
        return {"epochs": self._settings()["epochs"]}

    def predict_block(self, values: np.ndarray) -> np.ndarray:
        with repeatable(self._device), torch.no_grad():
            return self._forward(torch.from_numpy(values).to(self._device)).cpu().numpy()

    def gradients(self, X: Any) -> pd.DataFrame:
        """How the whole map's sum follows each numeric band in the rows' own cells."""

        def compute(values: np.ndarray) -> np.ndarray:
            with repeatable(self._device):
                bands = torch.from_numpy(values).to(self._device).requires_grad_()
                (gradient,) = torch.autograd.grad(self._forward(bands).sum(), bands)
            return gradient.permute(0, 2, 3, 1).cpu().numpy()

        frame = self._bind(X)
        found = self._at_rows(frame, compute, 2 * (self.halo + self.stride))
        return pd.DataFrame(found, frame.index, self.schema_.features)[self.schema_.numeric]

    def _forward(self, bands: torch.Tensor) -> torch.Tensor:
        channels, (mean, sd) = self._channels(bands), self.target_
        return torch.stack([each(channels) for each in self._networks]).mean(dim=0) * sd + mean

    def _fit_scene(
        self, scene: Scene, cells: np.ndarray, frame: pd.DataFrame, y: np.ndarray
    ) -> None:
        self.__dict__ = self.__getstate__()
        self.settings_ = settings = self._settings()
        device, seed = device_named(self.device), seed_of(self)
        splits = member_splits(self.cv, frame, y, settings["members"])
        added, rasters = np.empty(0, int), frame.attrs[RASTERS]
        if self.zeros is not None:
            count, random = round(settings["zero_share"] * len(y)), np.random.default_rng(seed)
            added = zero_cells(self.zeros, rasters, cells, count, random)
        cells, y = np.append(cells, added), np.append(y, np.zeros(len(added)))
        self._learn_scaling(sample_cells(scene.stack, cells)[0], scene, y)
        places, files = np.column_stack(np.divmod(cells, scene.grid.width)), _stamps(scene)

        self.weights_, histories = [], []
        for member, (rows, held_out) in enumerate(splits):
            rows = np.append(rows, np.arange(len(frame), len(y)))
            patches = self._patches(scene, places, y, (rows, held_out), seed + member, device)
            data = (places, y, rows, held_out, self.schema_, self.scaling_, rasters, files)
            network = UNet(self._channels.count, settings, seed + member)
            if device.type == "cpu" and sum(map(torch.numel, network.parameters())) > _MANY_WEIGHTS:
                warn("So large a UNet takes days without a GPU. The default recipe takes minutes.")
            weights, history = train(
                network, patches, schedule_of(self, settings, seed + member, data)
            )
            self.weights_.append(weights)
            histories.append(history.assign(member=member + 1))
        self.training_ = pd.concat(histories, ignore_index=True)

    def _settings(self) -> dict[str, Any]:
        default = {
            **{"width": 16, "levels": 2, "first_kernel": 1, "dropout": 0.1},
            **{"patch_size": 32, "fewest_labels": 1, "most_sites": 8000, "drawn_sites": 8000},
            "symmetries": 8,
            **{"learning_rate": 0.005, "weight_decay": 0.1, "averaging": 40},
            **{"batch_size": 8, "piece_size": 4, "steps": (20, 50)},
            "members": by_effort(None, self.effort, 1, 2, 5),
            "epochs": by_effort(None, self.effort, 30, 60, 150),
            "patience": by_effort(None, self.effort, 5, 8, 15),
        }
        recipe = _PAPER if follows_the_paper(self.recipe) else default
        settings = resolved(self, recipe | {"zero_share": 0.1})
        multiple = 4 * 2 ** settings["levels"]
        if self.patch_size is None:
            settings["patch_size"] = max(settings["patch_size"], 2 * multiple)
        if settings["patch_size"] % multiple:
            raise InputError(
                f"patch_size cannot be {self.patch_size} with {settings['levels']} levels. Give a "
                f"multiple of {multiple}."
            )
        return settings

    def _learn_scaling(self, values: np.ndarray, scene: Scene, y: np.ndarray) -> None:
        """From the labelled cells alone."""
        self.target_ = (float(y.mean()), float(y.std()))
        self.scaling_ = centres_and_scales(values[:, [*map(scene.place, self.schema_.numeric)]])
        self.classes_ = {}
        for name in self.schema_.categories:
            counts = pd.Series(values[:, scene.place(name)]).value_counts()
            self.classes_[self.schema_.features.index(name)] = counts.index[:MOST_CLASSES].tolist()

    def _patches(
        self,
        scene: Scene,
        places: np.ndarray,
        y: np.ndarray,
        split: tuple[np.ndarray, np.ndarray],
        seed: int,
        device: torch.device,
    ) -> Patches:
        """The training sites are made from the training rows, so no other label is in them."""
        settings, (rows, held_out), random = self.settings_, split, np.random.default_rng(seed)
        side, most = settings["patch_size"], settings["most_sites"]
        target = (y - self.target_[0]) / (self.target_[1] or 1)

        def encode(bands: np.ndarray) -> np.ndarray:
            with repeatable(torch.device("cpu")):
                return self._channels(torch.from_numpy(bands)).numpy()

        def read(sites: Sites) -> np.ndarray:
            return sites.read(scene, self.schema_.features, encode, self._channels.count)

        sites = Sites.around(places[rows], target[rows], side, shared=True)
        enough = np.flatnonzero([len(own) >= settings["fewest_labels"] for own in sites.labels])
        if not len(enough):
            raise InputError(
                f"No patch of {side} cells holds {settings['fewest_labels']} training labels, as "
                "the paper's recipe asks. Use the default recipe."
            )
        sites = sites.only(random.permutation(enough)[: settings["drawn_sites"]])
        if len(sites.labels) > most:
            means = np.array([np.abs(y[rows[own]]).mean() for own in sites.labels])
            # Without a floor, one treeless patch would take every draw.
            chances = 1 / np.maximum(means, 0.1 * means.mean() or 1)
            sites = sites.only(random.choice(len(means), most, False, chances / chances.sum()))
        tests = None
        if len(held_out):
            tested = Sites.around(places[held_out], target[held_out], side, shared=False)
            tests = read(tested.only(random.permutation(len(tested.labels))[: most // 16]))
        return Patches(read(sites), tests, settings, device)

    @cached_property
    def _device(self) -> torch.device:
        return device_named(self.device, or_cpu=True)

    @cached_property
    def _channels(self) -> Channels:
        return Channels(self.scaling_, self.classes_)

    @cached_property
    def _networks(self) -> list[UNet]:
        made = (UNet(self._channels.count, self.settings_) for _ in self.weights_)
        return [restored(*pair).to(self._device) for pair in zip(made, self.weights_, strict=True)]

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        # The networks are built from the settings, so those may ask for no more than is stored.
        width, levels, size = (self.settings_[k] for k in ("width", "levels", "first_kernel"))
        require(self.weights_, "it has no network")
        for weights in self.weights_:
            require(0 <= levels <= len(weights), "the network lacks some of its levels")
            for level in range(levels + 1):
                name, filters = f"encoder.{level}", width * 2**level
                inputs = filters // 2 if level else self._channels.count
                require_array(name, weights[f"{name}.first.weight"], filters, size, size, inputs)
                require_array(name, weights[f"{name}.second.weight"], filters, 3, 3, filters)

    def set_params(self, **params: Any) -> Any:
        self.__dict__ = self.__getstate__()  # a fitted model may move to another device
        return super().set_params(**params)

    def __getstate__(self) -> dict[str, Any]:
        cached = ("_device", "_channels", "_networks")
        return {name: value for name, value in vars(self).items() if name not in cached}


def _stamps(scene: Scene) -> list[tuple[int, int]]:
    """What tells a checkpoint that a raster has changed."""
    found = [path.stat() for path in map(Path, scene.stack.files) if path.is_file()]
    return [(each.st_size, each.st_mtime_ns) for each in found]
