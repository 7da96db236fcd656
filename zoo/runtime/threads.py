"""The thread budget, which keeps nested parallel work from oversubscribing the cores."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache

from joblib import cpu_count
from threadpoolctl import LibController, ThreadpoolController, register

_budget: ContextVar[int | None] = ContextVar("thread_budget", default=None)
_cores = cache(cpu_count)


class _LightGBMThreads(LibController):
    """LightGBM ignores OpenMP's limit. Its threads spin, so too many slow a fit a hundredfold."""

    user_api = internal_api = "lightgbm"
    filename_prefixes = ("lib_lightgbm",)

    def get_num_threads(self) -> int:
        self.dynlib.LGBM_GetMaxThreads(ctypes.byref(count := ctypes.c_int()))
        return count.value

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.LGBM_SetMaxThreads(num_threads)

    def get_version(self) -> None:
        return None


register(_LightGBMThreads)


def thread_count(jobs: int | None = None) -> int:
    """Threads to use here: `jobs` if positive, else the budget, which starts as every core."""
    if jobs is not None and jobs > 0:
        return jobs
    return _budget.get() or _cores()


def exceeds_budget(jobs: int) -> bool:
    """Whether a library's setting asks for too many threads. A negative one means every core."""
    return (_cores() if jobs < 0 else jobs) > thread_count()


@contextmanager
def thread_budget(jobs: int | None) -> Iterator[None]:
    """Let the work inside use `jobs` threads. The budget belongs to the calling thread."""
    token = _budget.set(thread_count(jobs))
    try:
        yield
    finally:
        _budget.reset(token)


@contextmanager
def job_limit(jobs: int | None) -> Iterator[None]:
    """A budget that holds for BLAS and OpenMP too. That is process-wide, so only whole jobs do."""
    with thread_budget(jobs), native_threads(thread_count()):
        yield


def native_threads(count: int, lightgbm: int | None = None) -> AbstractContextManager:
    """A limit for BLAS, OpenMP and, unless it gets its own, LightGBM."""
    limits = {"blas": count, "openmp": count, "lightgbm": lightgbm or count}
    return _thread_pools(len(sys.modules)).limit(limits=limits)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and only an import brings a new one."""
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager:
    """BLAS rounds differently on more threads, and a search would make another result of that."""
    return _blas().limit(limits=1)


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)

    return ThreadpoolController().select(user_api="blas")
