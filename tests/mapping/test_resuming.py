import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import read_tif, write_tif
from sklearn.linear_model import LinearRegression

import zoo
from zoo import InputError
from zoo.data import stack
from zoo.mapping.mapper import Mapper
from zoo.runtime.outputs import whole_outputs


@pytest.fixture
def values(tmp_path, monkeypatch):
    """Two years of 6 tiles, each of 16 blocks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(stack, "BLOCK_SIDE", 16)
    values = np.random.default_rng(0).uniform(0, 9, (2, 128, 192)).astype("float32")
    values[:, :64, :64] = np.nan
    for year, band in zip((2020, 2021), values, strict=True):
        write_tif(f"a_{year}.tif", band, tiled=True, blockxsize=16, blockysize=16)
    return values


def line(slope=2):
    return LinearRegression().fit(pd.DataFrame({"a": [0.0, 1]}), [1, 1 + slope])


def blocks_mapped(monkeypatch, work, stop_after=None):
    mapped, predict = [], Mapper._predict

    def counting(*arguments):
        if len(mapped) == stop_after:
            raise KeyboardInterrupt
        mapped.append(1)
        return predict(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Mapper, "_predict", counting)
        if stop_after is None:
            work()
        else:
            with pytest.raises(KeyboardInterrupt):
                work()
    return len(mapped)


def read(out):
    if "{" in out:
        return np.array([read_tif(out.format(year=year))[0] for year in (2020, 2021)])
    with xr.open_dataset(out) as cube:
        return cube["prediction"].to_numpy()


def visible():
    return sorted(name for name in os.listdir() if not name.startswith((".", "a_")))  # noqa: PTH208


@pytest.mark.parametrize("out", ["m_{year}.tif", "m_{year}.vrt", "m.nc", "m.zarr"])
def test_a_stopped_map_shows_nothing_and_goes_on_from_its_tiles(values, monkeypatch, tmp_path, out):
    def work():
        return zoo.predict_raster(line(), "a_{year}.tif", out, jobs=1)

    blocks_mapped(monkeypatch, work, stop_after=96 + 40)
    assert visible() == []
    assert blocks_mapped(monkeypatch, work) == 96 - 32
    np.testing.assert_allclose(read(out), 1 + 2 * values, rtol=1e-6)
    assert not list(tmp_path.rglob(".*"))
    if "{" in out:
        resumed = (path := tmp_path / out.format(year=2021)).read_bytes()
        zoo.predict_raster(line(), "a_{year}.tif", out, jobs=2, overwrite=True)
        assert path.read_bytes() == resumed


@pytest.mark.parametrize("changed", ["raster", "model", "nodata"])
def test_work_on_other_inputs_is_never_mixed_in(values, monkeypatch, changed):
    blocks_mapped(monkeypatch, lambda: zoo.predict_raster(line(), "a=a_2020.tif", "m.tif"), 60)
    slope, nodata, band = 2 + (changed == "model"), [], values[0]
    if changed == "raster":  # of the same size, and with its old time
        old = os.stat("a_2020.tif")  # noqa: PTH116
        write_tif("a_2020.tif", band := band + 1, tiled=True, blockxsize=16, blockysize=16)
        os.utime("a_2020.tif", ns=(old.st_atime_ns, old.st_mtime_ns))
    if changed == "nodata":
        nodata, band[0, 70] = [float(band[0, 70])], np.nan
    zoo.predict_raster(line(slope), "a=a_2020.tif", "m.tif", nodata=nodata)
    np.testing.assert_allclose(read_tif("m.tif")[0], 1 + slope * band, rtol=1e-6)


def test_a_second_run_on_one_output_is_refused(values, tmp_path):
    with whole_outputs({"0.tif": tmp_path / "m.tif"}, False) as work:
        with pytest.raises(InputError, match="Another run is writing"):
            zoo.predict_raster(line(), "a=a_2020.tif", "m.tif", overwrite=True)
        (work.draft / "0.tif").write_text("the first run's")
    assert (tmp_path / "m.tif").read_text() == "the first run's"


def test_a_stop_among_the_last_renames_brings_the_old_maps_back(values, monkeypatch, tmp_path):
    zoo.predict_raster(line(5), "a_{year}.tif", "m_{year}.tif")
    replace = type(tmp_path).replace

    def failing(path, target):
        if target.name == "m_2021.tif":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(tmp_path), "replace", failing)
        zoo.predict_raster(line(), "a_{year}.tif", "m_{year}.tif", overwrite=True)
    np.testing.assert_allclose(read("m_{year}.tif"), 1 + 5 * values, rtol=1e-6)


def test_a_damaged_tile_is_made_again(values, monkeypatch, tmp_path):
    def work():
        return zoo.predict_raster(line(), "a_{year}.tif", "m_{year}.vrt", jobs=1)

    blocks_mapped(monkeypatch, work, stop_after=90)
    next(tmp_path.rglob("r0_c64.tif")).write_bytes(b"")
    next(tmp_path.rglob("*r0_c128.json")).write_bytes(b"")
    work()
    np.testing.assert_allclose(read("m_{year}.vrt"), 1 + 2 * values, rtol=1e-6)


def test_a_folder_of_other_files_is_never_replaced(values, tmp_path):
    (tmp_path / "m_tiles").mkdir()
    (tmp_path / "m_tiles" / "mine.tif").touch()
    with pytest.raises(InputError, match="folder of other files"):
        zoo.predict_raster(line(), "a=a_2020.tif", "m.vrt", overwrite=True)


def test_a_full_disk_leaves_the_old_map_and_the_finished_tiles(values, monkeypatch):
    resource = pytest.importorskip("resource")
    zoo.predict_raster(line(5), "a=a_2020.tif", "m.tif")

    def work():
        return zoo.predict_raster(line(), "a=a_2020.tif", "m.tif", overwrite=True)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for size in (1000, 200_000):  # too little for a tile, and then for the map
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            with pytest.raises(OSError), monkeypatch.context() as patch:
                patch.setitem(zoo.data.writer.COG_OPTIONS, "compress", "none")
                work()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        np.testing.assert_allclose(read_tif("m.tif")[0], 1 + 5 * values[0], rtol=1e-6)
    assert blocks_mapped(monkeypatch, work) == 0
    np.testing.assert_allclose(read_tif("m.tif")[0], 1 + 2 * values[0], rtol=1e-6)


def test_ctrl_c_ends_a_command_that_python_cannot_interrupt():
    script = """
import hashlib, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
from zoo.cli.interrupts import stop_soon_after_ctrl_c
stop_soon_after_ctrl_c()
print(flush=True)
hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(30) == 130
        finally:
            process.kill()


def test_lazy_input_stays_lazy():
    array = pytest.importorskip("dask.array")
    values, reads = np.random.default_rng(0).uniform(0, 9, (40, 2100)).astype("float32"), []

    def noted(chunk):
        reads.append(1)
        return chunk

    lazy = array.from_array(values, chunks=(40, 700)).map_blocks(noted, meta=values[:0, :0])
    data = xr.Dataset({"a": (("y", "x"), lazy)}, {"y": -np.arange(40.0), "x": np.arange(2100.0)})
    result = zoo.predict_raster(line(), data)["prediction"]
    assert result.chunks and not reads
    np.testing.assert_allclose(result, 1 + 2 * values, rtol=1e-6)


@pytest.mark.parametrize("job", [zoo.predict_raster, zoo.estimate_predict])
def test_a_run_on_other_years_of_a_pattern_is_met(values, tmp_path, job):
    outputs, pattern = {"0.tif": tmp_path / "m_2019.tif"}, tmp_path / "m_{year}.tif"
    with whole_outputs(outputs, False, pattern=pattern), pytest.raises(InputError, match="Another"):
        job(line(), ["a_{year}.tif"], "m_{year}.tif")
