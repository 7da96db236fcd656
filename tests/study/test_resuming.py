"""A study that is stopped, or that runs on a cluster, equals the plain one."""

import contextlib
import json
import os
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest

import zoo
from zoo.mapping import engine
from zoo.mapping.mapper import Mapper
from zoo.runtime import tasks
from zoo.study import folder

TABLES = ["leaderboard.csv", "predictions.csv", "totals.csv", "history.csv"]


@pytest.fixture(scope="module")
def options(scene, scene_options):
    return scene_options | {
        **{"plots": scene / "plots.csv", "zones": scene / "forest_type.tif", "effort": "quick"},
        **{"models": "lightgbm", "trials": 2, "folds": 3, "refits": 10, "jobs": 1},
    }


@pytest.fixture(scope="module", autouse=True)
def no_pictures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("zoo.report.page.pictures.drawings_of", lambda findings: {})
        yield


@pytest.fixture(scope="module")
def plain(options, tmp_path_factory):
    return zoo.run(out=tmp_path_factory.mktemp("plain"), **options).folder


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def assert_equal_studies(one, other):
    for name in TABLES:
        pd.testing.assert_frame_equal(pd.read_csv(one / name), pd.read_csv(other / name), rtol=1e-9)
    assert folder.sha256(one / "map.tif") == folder.sha256(other / "map.tif")
    assert sorted(os.listdir(one)) == sorted(os.listdir(other))  # noqa: PTH208


def test_a_stopped_study_does_no_finished_task_twice(options, plain, tmp_path, monkeypatch):
    done, run_tasks, out = [], tasks._on_this_machine, tmp_path / "study"

    def counting(function, items, finish, jobs):
        def finish_and_stop(place, result):
            finish(place, result)
            done.append(1)
            if len(done) % 7 == 0:
                raise KeyboardInterrupt

        outermost = not inside
        inside.append(1)
        try:
            run_tasks(function, items, finish_and_stop if outermost else finish, jobs)
        finally:
            inside.pop()

    inside, stops = [], 0
    monkeypatch.setattr(tasks, "_on_this_machine", counting)
    while stops < 12:
        with contextlib.suppress(KeyboardInterrupt):
            zoo.run(out=out, **options)
            break
        stops += 1
        assert [path.name for path in out.iterdir()] == [".zoo-unfinished-summary.json"]
    # Were any task done again, seven at a time would never reach the end.
    assert 3 <= stops < 12
    assert_equal_studies(out, plain)


def test_a_finished_map_is_kept_unless_a_setting_changes(options, plain, tmp_path, monkeypatch):
    def stop(*arguments):
        raise KeyboardInterrupt

    def stopped_run(**changes):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(folder, "write", stop)
            zoo.run(out=tmp_path, **options | changes)

    stopped_run(level=0.5)
    stopped_run()
    monkeypatch.setattr(Mapper, "_predict", None)
    zoo.run(out=tmp_path, **options)
    assert_equal_studies(tmp_path, plain)


def test_a_study_on_a_cluster_equals_the_plain_one(options, plain, client, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "_on_this_machine", _only_pictures(tasks._on_this_machine))
    monkeypatch.setattr(engine, "map_on_threads", None)  # no block is read here
    zoo.run(out=tmp_path, scheduler=client.scheduler.address, **options)
    assert_equal_studies(tmp_path, plain)
    assert json.loads((tmp_path / "summary.json").read_text())["map_hash"] == folder.sha256(
        tmp_path / "map.tif"
    )


def _only_pictures(run_tasks):
    def run(function, *others):
        assert getattr(function, "__name__", "") == "_png"
        run_tasks(function, *others)

    return run


@pytest.mark.parametrize("out", ["map.vrt", "map.zarr"])
def test_a_killed_worker_changes_nothing(client, tmp_path, out):
    years = zoo.simulate_years(tmp_path / "years", range(2001, 2013), size=30, n_plots=20)
    rasters, out = years / "predictors_{year}.tif", tmp_path / out.replace(".vrt", "_{year}.vrt")
    model = zoo.fit(
        years / "plots.csv",
        target="agb",
        crs="EPSG:32633",
        time="year",
        rasters=rasters,
        models="ols",
    )
    client.wait_for_workers(2)
    victim = min(client.run(os.getpid).values())

    def kill_after_the_first_tile():
        while not list(tmp_path.glob(".zoo-unfinished*/*/kept/*.json")) and not finished.is_set():
            time.sleep(0.005)
        os.kill(victim, signal.SIGKILL)

    finished, killer = threading.Event(), threading.Thread(target=kill_after_the_first_tile)
    killer.start()
    try:
        zoo.predict_raster(model, rasters, out, scheduler=client)
    finally:
        finished.set()
        killer.join()
    zoo.predict_raster(model, rasters, tmp_path / "plain_{year}.tif")
    found, expected = zoo.totals(out, scheduler=client), zoo.totals(tmp_path / "plain_{year}.tif")
    np.testing.assert_allclose(found["total"], expected["total"], rtol=1e-12)


def test_a_scheduler_that_does_not_answer_is_named():
    pytest.importorskip("distributed")
    with (
        pytest.raises(zoo.InputError, match="No Dask scheduler answers"),
        zoo.on_cluster("nonsense://x"),
    ):
        pass
