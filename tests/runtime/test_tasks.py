import ctypes
import os
import threading
import time
from pathlib import Path

import pytest

from zoo.runtime import tasks
from zoo.runtime.records import keeping_records
from zoo.runtime.threads import thread_count


@pytest.mark.parametrize("again", [False, True])
def test_processes_join_in_from_the_callers_folder_and_keep_the_order(tmp_path, monkeypatch, again):
    caller = os.getpid()
    monkeypatch.chdir(tmp_path)

    def work(item):
        if os.getpid() != caller:
            (tmp_path / "joined").touch()
        for _ in range(600):
            if (tmp_path / "joined").exists():
                break
            time.sleep(0.1)
        return item, os.getpid(), Path.cwd()

    items, workers, folders = zip(*tasks.map_on_processes(work, range(6), "", jobs=2), strict=True)
    assert set(folders) == {tmp_path}
    assert items == tuple(range(6))
    assert len(set(workers)) == 2


def test_work_that_cannot_be_pickled_stays_with_the_caller(monkeypatch):
    monkeypatch.setattr(tasks, "SECONDS_BEFORE_PROCESSES", 0)
    lock = threading.Lock()

    def work(item):
        with lock:
            time.sleep(0.05)
        return -item

    assert tasks.map_on_processes(work, range(4), "", jobs=2) == [0, -1, -2, -3]


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        tasks.map_on_processes(lambda item: 1 / item, [1, 0, 2], "", jobs=2)


def test_parallel_tasks_share_the_threads():
    assert tasks.map_on_processes(lambda _: thread_count(), range(2), "", jobs=4) == [2, 2]
    assert list(tasks.map_on_threads(lambda _: thread_count(), range(3), jobs=4)) == [1, 1, 1]


def test_threads_run_only_a_little_ahead_of_the_reader():
    started = []
    results = tasks.map_on_threads(started.append, range(1000), jobs=2)
    next(results)
    results.close()
    assert len(started) <= 5


def test_a_failure_is_tried_again_and_what_followed_it_too(tmp_path):
    def job(first, second):
        with keeping_records(tmp_path / "records"):
            steps = [lambda _: first, lambda _: second]
            return [tasks.map_on_processes(each, [0], "", jobs=1)[0] for each in steps]

    assert job("No space left on device", 1) == ["No space left on device", 1]
    assert job(5, 2) == [5, 2]
    assert job(None, None) == [5, 2]


def lightgbm_limit(_=None):
    from lightgbm.basic import _LIB

    _LIB.LGBM_GetMaxThreads(ctypes.byref(count := ctypes.c_int()))
    return count.value


def test_lightgbm_keeps_to_each_tasks_share_of_threads_and_is_free_afterwards():
    assert lightgbm_limit() == -1
    assert tasks.map_on_processes(lightgbm_limit, range(2), "", jobs=2) == [1, 1]
    assert list(tasks.map_on_threads(lightgbm_limit, range(2), jobs=4)) == [2, 2]
    assert lightgbm_limit() == -1
