"""The residual network as a regressor."""

from typing import Any

import numpy as np
import pandas as pd

from zoo.data.schema import PLACE
from zoo.models.base import FrameRegressor, ground_of
from zoo.models.effort import by_effort
from zoo.models.encoding import Encoder
from zoo.models.spaces import Space
from zoo.runtime.errors import InputError, listing
from zoo.runtime.files import PathLike
from zoo.runtime.tasks import map_on_threads
from zoo.runtime.threads import thread_count
from zoo.uncertainty.conformal import check_level
from zoo.validation.loop import INTERVAL_COLUMNS
from zoo_plugins.deep.scaling import centres_and_scales, scaled
from zoo_plugins.deep.settings import FOLDS, member_splits, resolved, schedule_of, seed_of
from zoo_plugins.recipes import follows_the_paper
from zoo_plugins.resnet.kernel import LANES, UNITS
from zoo_plugins.resnet.program import Program
from zoo_plugins.resnet.quantiles import LEVELS, quantiles_of, weights_for

_ROWS_AT_ONCE = 200 * LANES
_PAPER = {
    **{"convolutional": True, "members": 1, "width": 32, "blocks": 2, "dropout": 0.5},
    **{"learning_rate": 0.001, "weight_decay": 0.0, "batch_size": 64, "steps": (1, 10**9)},
    **{"epochs": 1000, "patience": 50},
}


class ResNetRegressor(FrameRegressor):
    """A residual network that gives each cell's mean and quantiles.

    Parameters
    ----------
    recipe
        "default": five small dense networks, each of which holds out another inner fold. "paper":
        one network of 1-D convolutions along the features.
    width, blocks, members, dropout, learning_rate, weight_decay, batch_size, epochs, patience
        By default the recipe's. `width` is a multiple of 4.
    place
        Whether `_x` and `_y` are features too.
    cv
        The folds to stop early on; by default five `InnerFolds`.
    device
        Where to train: "auto", "cpu" or "cuda". Predictions run on the CPU, without PyTorch.
    checkpoint
        A folder in which training keeps its progress, and from which the same fit resumes.

    Attributes
    ----------
    weights_
        Plain arrays, by name.
    training_
        Each epoch's `loss`, `held_out_loss` and `seconds`, with the target scaled to an SD of 1.
    """

    def __init__(
        self,
        *,
        recipe: str = "default",
        width: int | None = None,
        blocks: int | None = None,
        members: int | None = None,
        dropout: float | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        patience: int | None = None,
        place: bool = False,
        effort: str = "standard",
        cv: Any = None,
        device: str = "auto",
        checkpoint: PathLike | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.recipe = recipe
        self.width = width
        self.blocks = blocks
        self.members = members
        self.dropout = dropout
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.epochs = epochs
        self.patience = patience
        self.place = place
        self.effort = effort
        self.cv = cv
        self.device = device
        self.checkpoint = checkpoint
        self.random_state = random_state

    @property
    def reserved_columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return PLACE if self.place else ()

    def settings_for(self, n_plots: int) -> dict[str, Any]:
        return {"epochs": self._settings(n_plots)["epochs"]}

    def search_space(self, n_plots: int) -> Space:
        return {
            "learning_rate": (0.002, 0.05, "log"),
            "weight_decay": (0.001, 1.0, "log"),
            "dropout": (0.0, 0.5),
            "blocks": (1, 4),
        }

    def predict_quantiles(self, X: Any) -> pd.DataFrame:
        """A column for each of 0.025, 0.05, 0.25, 0.5, 0.75, 0.95 and 0.975, never crossing."""
        frame = self._bind(X)
        return pd.DataFrame(self._outputs(frame, np.eye(len(LEVELS)))[1:].T, frame.index, LEVELS)

    def predict_sd(self, X: Any) -> np.ndarray:
        """As in the paper: a quarter of the distance from the 2.5th to the 97.5th percentile."""
        quantiles = self.predict_quantiles(X)
        return (quantiles[0.975] - quantiles[0.025]).to_numpy() / 4

    def predict_interval(self, X: Any, level: float = 0.9) -> pd.DataFrame:
        """The network's own bounds, widened to hold the mean. `Calibrated` corrects them."""
        check_level(level)
        frame = self._bind(X)
        tails = np.array([weights_for((1 - level) / 2), weights_for((1 + level) / 2)])
        mean, lower, upper = values = self._outputs(frame, tails)
        np.minimum(lower, mean, out=lower)
        np.maximum(upper, mean, out=upper)
        return pd.DataFrame(values.T, frame.index, INTERVAL_COLUMNS, copy=False)

    def gradients(self, X: Any) -> pd.DataFrame:
        from zoo_plugins.resnet.training import input_gradients

        frame, numeric = self._bind(X), self.schema_.numeric
        found = input_gradients(self.weights_, self.settings_, self.scaling_, self._matrix(frame))
        return pd.DataFrame(found[:, : len(numeric)] * self.target_[1], frame.index, numeric)

    def _fit(self, frame: pd.DataFrame, y: np.ndarray) -> None:
        from zoo_plugins.resnet.training import fit_weights

        if not (self.schema_.features or self.place):
            raise InputError(f"X has no feature, only {listing(frame.columns)}.")
        self.settings_ = settings = self._settings(len(y))
        self.encoder_ = Encoder.learn(self.schema_, frame)
        self.target_ = (float(y.mean()), float(y.std()))
        self._learn_scaling(frame)
        inputs = scaled(self._matrix(frame), *self.scaling_)
        target = (y - y.mean()) / (y.std() or 1)
        data, seed = (inputs, target, self._masks(frame, y)), seed_of(self)
        schedule = schedule_of(self, settings, seed, data)
        self.weights_, self.training_ = fit_weights(*data, settings, schedule, self.device)
        self._compile()

    def _predict(self, frame: pd.DataFrame) -> np.ndarray:
        return self._outputs(frame, np.empty((0, len(LEVELS))))[0]

    def _settings(self, n_plots: int) -> dict[str, Any]:
        default = {
            **{"convolutional": False, "members": FOLDS, "width": 32, "blocks": 2, "dropout": 0.0},
            **{"learning_rate": 0.02, "weight_decay": 0.1, "averaging": 50, "steps": (10, 200)},
            "stall_decay": 0.8,
            "batch_size": int(np.clip(n_plots // 16, 64, 256)),
            "epochs": by_effort(None, self.effort, 40, 80, 300),
            "patience": by_effort(None, self.effort, 5, 8, 25),
        }
        settings = resolved(self, _PAPER if follows_the_paper(self.recipe) else default)
        if settings["width"] % UNITS:
            raise InputError(f"width cannot be {self.width}. Give a multiple of {UNITS}.")
        if settings["convolutional"] and settings["members"] > 1:
            raise InputError("The paper's recipe has one network. Leave out members.")
        return settings

    def _masks(self, frame: pd.DataFrame, y: np.ndarray) -> np.ndarray:
        """As (trains or tests, member, row)."""
        masks = np.zeros((2, self.settings_["members"], len(y)), bool)
        for member, (train, test) in enumerate(member_splits(self.cv, frame, y, masks.shape[1])):
            masks[0, member, train] = masks[1, member, test] = True
        return masks

    def _learn_scaling(self, frame: pd.DataFrame) -> None:
        self.origin_ = ground_of(frame, self.crs_).mean(axis=0) if self.place else None
        matrix, count = self._matrix(frame), len(self.schema_.numeric)
        # Gap markers and classes stay as they are, and the axes of place share one scale.
        self.scaling_ = centres_and_scales(np.full((1, matrix.shape[1]), 0.0))
        self.scaling_[:, :count] = centres_and_scales(matrix[:, :count])
        if self.origin_ is not None:
            axes = slice(-len(self.origin_), None)
            self.scaling_[1, axes] = matrix[:, axes].std(axis=0).max() or 1

    def _matrix(self, frame: pd.DataFrame) -> np.ndarray:
        if self.origin_ is None:
            return self.encoder_.matrix(frame, np.float32)
        matrix = self.encoder_.matrix(frame, np.float32, spare=len(self.origin_))
        matrix[:, -len(self.origin_) :] = ground_of(frame, self.crs_) - self.origin_
        return matrix

    def _outputs(self, frame: pd.DataFrame, mixes: np.ndarray) -> np.ndarray:
        """As (output, row): the mean, then each of these weighted sums of the quantiles."""
        outputs = np.empty((1 + len(mixes), len(frame)))
        columns, program = self._matrix(frame).T, self._program

        def fill(rows: slice) -> None:
            raw = program(scaled(columns[:, rows], *self.scaling_[..., None]))
            outputs[0, rows] = raw[0]
            if len(mixes):
                outputs[1:, rows] = mixes @ quantiles_of(raw.T, _softplus).T

        parts = [slice(i, i + _ROWS_AT_ONCE) for i in range(0, len(frame), _ROWS_AT_ONCE)]
        list((map_on_threads if len(parts) > 4 and thread_count() > 1 else map)(fill, parts))
        outputs *= self.target_[1]
        outputs += self.target_[0]
        return outputs

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._compile()

    def _compile(self) -> None:
        self._program = Program(self.weights_, self.settings_, self.scaling_.shape[1])


def _softplus(values: np.ndarray) -> np.ndarray:
    # Several times faster than np.logaddexp.
    return np.maximum(values, 0) + np.log(1 + np.exp(-np.abs(values)))
