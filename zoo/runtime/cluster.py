"""Running tasks on a Dask cluster. They are the same functions that run on one machine."""

import json
import os
import pickle
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import uuid4

from zoo.runtime import errors
from zoo.runtime.errors import InputError, ZooError
from zoo.runtime.progress import hidden_progress, log
from zoo.runtime.threads import native_threads, thread_budget

_SECONDS_TO_CONNECT = 15
_QUEUED_PER_THREAD, _FEWEST_QUEUED = 4, 64
_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)
_received = threading.local()


class Cluster:
    def __init__(self, client: Any) -> None:
        self.client = client
        self._sent: list[tuple[Callable, str, Any]] = []

    @property
    def threads(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[tuple[int, Result]]:
        """Each item's number and result, as they finish. `function` goes to each worker once.

        It is sent as it is at its first use, so it must not change between calls.
        """
        from distributed import KilledWorker, as_completed
        from distributed.comm import CommClosedError

        token, payload = self._send(function)
        waiting, numbers, finished = enumerate(items), {}, as_completed(loop=self.client.loop)

        def submit(count: int) -> None:
            for number, item in islice(waiting, count):
                # As bytes, or Dask would look for its own objects in them.
                task = (_run, token, payload, _dumps(item), os.getpid())
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    future = self.client.submit(*task, key=f"zoo-{uuid4().hex}")
                numbers[future] = number
                finished.add(future)

        try:
            submit(max(_FEWEST_QUEUED, _QUEUED_PER_THREAD * self.threads))
            for future in finished:
                result = pickle.loads(future.result())
                submit(1)
                yield numbers.pop(future), result
        except KilledWorker as error:
            raise ZooError(
                "Workers of the cluster die on one task, most likely for lack of memory. Give each "
                "2 GiB for each thread, and run the same command again."
            ) from error
        except (CommClosedError, CancelledError) as error:
            raise ZooError(
                "The Dask scheduler has gone. Start it, and run the same command again."
            ) from error
        finally:
            with suppress(OSError):
                self.client.cancel([*numbers])

    def call[Result](self, function: Callable[[], Result]) -> Result:
        ((_, result),) = self.map(_called, [function])
        return result

    def _send(self, function: Callable) -> tuple[str, Any]:
        """As a task, not scattered: the scheduler can then give it to workers that come later."""
        if not (known := [each for each in self._sent if each[0] is function]):
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # of its size
                payload = self.client.submit(bytes, _dumps(function), key=f"zoo-{uuid4().hex}")
            known = [(function, payload.key, payload)]
        self._sent = [*[each for each in self._sent if each is not known[0]][-2:], known[0]]
        return known[0][1:]


def current_cluster() -> Cluster | None:
    return _cluster.get()


@contextmanager
def on_cluster(scheduler: Any) -> Iterator[None]:
    """Run the blocks, folds, trials and refits of whatever is called inside on a Dask cluster.

    `scheduler` is its address, its scheduler file or a `distributed.Client`. None changes nothing.
    """
    if scheduler is None:
        yield
        return
    with ExitStack() as context:
        if isinstance(scheduler, str | os.PathLike):
            scheduler = context.enter_context(_connected(os.fspath(scheduler)))
        elif not hasattr(scheduler, "submit"):
            raise InputError(f"A scheduler is an address or a Client, not {scheduler!r}.")
        if not scheduler.nthreads():
            log.warning("The cluster has no worker yet. The work waits for one.")
        context.callback(_cluster.reset, _cluster.set(Cluster(scheduler)))
        yield


@contextmanager
def on_this_machine() -> Iterator[None]:
    token = _cluster.set(None)
    try:
        yield
    finally:
        _cluster.reset(token)


def with_scheduler[Result](job: Callable[..., Result]) -> Callable[..., Result]:
    """Let a job take `scheduler`, as `on_cluster` does."""

    @wraps(job)
    def run(*arguments: Any, scheduler: Any = None, **options: Any) -> Result:
        with on_cluster(scheduler):
            return job(*arguments, **options)

    return run


def _connected(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install the extra: carbon-zoo[dask].") from None
    try:
        is_file = address.lower().endswith(".json") or Path(address).is_file()
        found = json.loads(Path(address).read_bytes())["address"] if is_file else address
        return Client(found, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Give the address that `dask "
            "scheduler` prints, such as tcp://127.0.0.1:8786, or its scheduler file."
        ) from error


def _dumps(thing: Any) -> bytes:
    import cloudpickle

    return cloudpickle.dumps(thing)


def _called[Result](function: Callable[[], Result]) -> Result:
    return function()


def _run(*task: Any) -> bytes:
    try:
        return _dumps(_result(*task))
    except (ZooError, OSError) as error:
        bare = type(error)(*error.args) if isinstance(error, ZooError) else OSError(str(error))
    raise bare  # without its causes, which may not survive the way back


def _result(token: str, payload: bytes, item: bytes, client_process: int) -> Any:
    """Each thread of a worker has its own copy of the function, with its own open files."""
    import distributed

    if os.getpid() != client_process:
        errors.show_warning = distributed.warn
    functions = vars(_received).setdefault("functions", {})
    functions[token] = functions.pop(token, None) or pickle.loads(payload)
    for old in [*functions][:-2]:
        del functions[old]
    with native_threads(1), thread_budget(1), hidden_progress():
        return functions[token](pickle.loads(item))
