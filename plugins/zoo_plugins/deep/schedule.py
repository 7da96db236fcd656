"""How a network is trained, apart from its data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """Adam with decoupled weight decay, for up to so many `epochs`.

    Attributes
    ----------
    patience
        Training ends after so many epochs without a lower held-out loss.
    rate_decay
        What each 1,000 steps multiply the learning rate by.
    stall_decay
        What each epoch without a lower held-out loss multiplies it by.
    averaging
        The weights that are scored and kept are a moving average over about so many steps. That
        evens out the noise of a high rate, without knowing when training will end.
    checkpoint
        The file to resume from and to save to.
    """

    learning_rate: float
    weight_decay: float
    epochs: int
    patience: int
    seed: int
    rate_decay: float = 1.0
    stall_decay: float = 1.0
    averaging: int = 1
    checkpoint: str | None = None
