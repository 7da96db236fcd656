"""Random parts of a network. They draw from the fit's own generator, never PyTorch's global one."""

import torch
from torch import Generator, Tensor, nn


def weights(shape: tuple[int, ...], fan_in: int, random: Generator, gain: float = 1.0) -> Tensor:
    return nn.Parameter(torch.randn(shape, generator=random) * gain * fan_in**-0.5)


def zeros(*shape: int) -> Tensor:
    return nn.Parameter(torch.zeros(shape))


def dropped(
    values: Tensor, rate: float, random: Generator | None, shape: tuple[int, ...] | None = None
) -> Tensor:
    """Dropout, with one draw for each element of `shape`. Without a generator it does nothing."""
    if random is None or not rate:
        return values
    draws = torch.rand(shape or values.shape, generator=random, device=values.device)
    return values * (draws >= rate).to(values.dtype).div_(1 - rate)


def restored[Network: nn.Module](network: Network, arrays: dict) -> Network:
    network.load_state_dict({name: torch.tensor(each) for name, each in arrays.items()})
    return network.eval().requires_grad_(False)
