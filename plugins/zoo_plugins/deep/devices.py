"""Where a network runs, and how data gets there."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from threading import Lock

import torch
from torch import Tensor

from zoo.runtime.errors import InputError

_gpu_lock = Lock()


def device_named(name: str, *, or_cpu: bool = False) -> torch.device:
    """With `or_cpu`, a GPU that this machine lacks is no error: a model may have moved."""
    kind, _, number = str(name).lower().partition(":")
    if kind not in ("auto", "cpu", "cuda") or not (number or "0").isdigit():
        raise InputError(f"device cannot be {name!r}. Choose 'auto', 'cpu', 'cuda' or 'cuda:1'.")
    if kind != "cpu" and torch.cuda.is_available() and int(number or 0) < torch.cuda.device_count():
        return torch.device("cuda", int(number or 0))
    if kind == "cuda" and not or_cpu:
        raise InputError(f"PyTorch finds no GPU {name!r} here. Leave out device, or give 'cpu'.")
    return torch.device("cpu")


@contextmanager
def repeatable(device: torch.device) -> Iterator[None]:
    """Arithmetic that gives one result: PyTorch rounds differently on more threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        if device.type == "cpu":
            yield
        else:
            # TF32 keeps three digits, which would show as seams. The flags are process-wide.
            flags = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
            with _gpu_lock, flags:
                yield
    finally:
        torch.set_num_threads(threads)


def mixed_precision(device: torch.device) -> AbstractContextManager:
    """bfloat16 on a GPU that has it. It has float32's range, so losses need no scaling."""
    native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def on_device(batches: Iterable[Tensor], device: torch.device) -> Iterator[Tensor]:
    """The batches in order. Each is made and copied while the one before it is in use."""
    waiting = iter(batches)
    stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def fetch() -> Tensor | None:
        batch = next(waiting, None)
        if batch is not None and stream is not None:
            with torch.cuda.stream(stream):
                batch = batch.pin_memory().to(device, non_blocking=True)
            stream.synchronize()
        return batch

    with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        coming = pool.submit(fetch)
        while (batch := coming.result()) is not None:
            coming = pool.submit(fetch)
            if stream is not None:
                batch.record_stream(torch.cuda.current_stream(device))
            yield batch
