import pickle
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
from flaky_server import serving
from helpers import UTM, centres, read_tif, write_tif, write_vrt
from numpy.testing import assert_array_equal
from rasterio.env import get_gdal_config
from rasterio.windows import Window

import zoo
from zoo import InputError
from zoo.data.sources import remote
from zoo.data.stack import Stack
from zoo.runtime.errors import without_secrets

VALUES = np.random.default_rng(0).uniform(1, 9, (256, 256)).astype("float32")
FAULTS = [500, 503, 429, "reset", "short"]
SIGNED = "?sv=2024&sig=SECRET%2F*="


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_tif(folder / "dem.tif", VALUES, driver="COG", blocksize=128, nodata=0)
    with serving(folder) as server:
        yield server


@pytest.fixture
def server(running, monkeypatch):
    monkeypatch.setitem(remote.GDAL_SETTINGS, "GDAL_HTTP_RETRY_DELAY", "0.0001")
    running.fail(None)
    rasterio.cache.invalidate_all()
    return running


def read_on_threads(stack):
    values = np.empty((stack.grid.height, stack.grid.width), "float32")
    blocks = stack.grid.blocks((128, 128))
    with ThreadPoolExecutor(2) as threads:
        for window, block in zip(blocks, threads.map(stack.read, blocks), strict=True):
            values[window.toslices()] = block[0]
    return values


@pytest.fixture(params=["url", "vrt"])
def raster(request, server, tmp_path):
    url = f"{server.address}/dem.tif{SIGNED}"
    if request.param == "url":
        return url
    # The top half comes from a local file too: a VRT of one source fails more loudly.
    sources = {server.folder / "dem.tif": (0, 0, 256, 128), f"/vsicurl/{url}": (0, 0, 256, 256)}
    return write_vrt(tmp_path / "dem.vrt", (256, 256), sources, nodata=0)


@pytest.mark.parametrize("fault", FAULTS)
def test_requests_that_fail_now_and_then_are_retried(server, raster, fault):
    server.fail(fault, every=5 if fault == "short" else 2)
    with Stack(raster) as stack:
        assert stack.names == ["dem"]
        for _ in range(3):
            rasterio.cache.invalidate_all()
            assert_array_equal(read_on_threads(pickle.loads(pickle.dumps(stack))), VALUES)
    assert fault in [fault for _, fault in server.requests]


@pytest.mark.parametrize("fault", [*FAULTS, 403, 404])
def test_a_block_that_cannot_be_fetched_is_an_error_until_it_can(
    server, raster, fault, monkeypatch
):
    monkeypatch.setattr(remote, "_MOST_ATTEMPTS", 2)
    with Stack(raster) as stack:
        server.fail(fault, start=100_000 * (fault != "short" and "://" in str(raster)))
        last = Window(128, 120, 128, 136)
        for _ in range(2):
            with pytest.raises(InputError, match="cannot be read at row 120") as refusal:
                stack.read(last)
            assert "SECRET" not in str(refusal.value)
        server.fail(None)
        assert_array_equal(stack.read(last)[0], VALUES[120:, 128:])


def test_the_users_settings_win_and_no_folder_is_listed(server, monkeypatch):
    with Stack(f"{server.address}/dem.tif") as stack:
        read_on_threads(stack)
    assert all(path.startswith("/dem.") for path, _ in server.requests)
    assert get_gdal_config("GDAL_HTTP_MAX_RETRY") is None
    monkeypatch.setattr(remote, "_MOST_ATTEMPTS", 1)
    for retries in (0, 2):
        server.fail(503)
        with rasterio.Env(GDAL_HTTP_MAX_RETRY=retries), pytest.raises(InputError, match="503"):
            Stack(f"{server.address}/dem.tif{SIGNED}")
        assert len(server.requests) == 1 + retries


@pytest.mark.parametrize("every", [7, 11, 13])
def test_sidecars_that_arrive_in_part_still_count(server, every):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        path = write_tif(server.folder / "side.tif", VALUES[:8, :8])
        with rasterio.open(path, "r+") as dataset:
            dataset.write_mask(np.eye(8) == 0)
    (server.folder / "side.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><Scale>2</Scale></PAMRasterBand></PAMDataset>'
    )
    server.fail("short", every)
    try:
        with Stack(f"{server.address}/side.tif") as stack:
            found = stack.read(stack.grid.whole)[0]
    except InputError as refusal:
        assert "Check the address" in str(refusal)
    else:
        assert_array_equal(found, np.where(np.eye(8), np.nan, 2 * VALUES[:8, :8]))


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
def test_a_study_of_a_signed_url_keeps_its_secret(server, tmp_path):
    rows, columns = np.random.default_rng(0).integers(0, 40, (2, 60))
    local = write_tif(server.folder / "small.tif", VALUES[:40, :40], driver="COG")
    plots = centres(rows, columns).assign(agb=10 * VALUES[rows, columns] + rows % 3)
    plots.to_csv(tmp_path / "plots.csv", index=False)
    (tmp_path / "study.toml").write_text(
        f'plots = "plots.csv"\ntarget = "agb"\ncrs = "{UTM}"\nmodels = ["ols"]\neffort = "quick"\n'
        f'cv = "kfold"\nrasters = ["height={server.address}/small.tif{SIGNED}"]\n'
    )
    server.fail(503, every=3)
    study = zoo.run(tmp_path / "study.toml", out=tmp_path / "out", jobs=1)
    zoo.predict_raster(study.model, [f"height={local}"], tmp_path / "local.tif")
    assert_array_equal(read_tif(study.folder / "map.tif"), read_tif(tmp_path / "local.tif"))
    telling = [file.name for file in study.folder.iterdir() if b"SECRET" in file.read_bytes()]
    assert telling == ["study.toml"]
    with zipfile.ZipFile(study.folder / "model.zoo") as archive:
        assert not any(b"SECRET" in archive.read(name) for name in archive.namelist())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://me:pw@host/a.tif?token. Check", "https://host/a.tif. Check"),
        ("a.tif?X-Amz-Signature=1&b=2, band 1", "a.tif, band 1"),
        ("Did you mean 'a'? No dem_?.tif", "Did you mean 'a'? No dem_?.tif"),
    ],
)
def test_messages_drop_passwords_and_queries(text, shown):
    assert without_secrets(text) == shown


@pytest.mark.parametrize("fault", [503, "reset"])
@pytest.mark.parametrize("ending", [".aux.xml", ".msk"])
def test_a_sidecar_that_always_fails_is_not_taken_for_absent(server, monkeypatch, ending, fault):
    monkeypatch.setattr(remote, "_MOST_ATTEMPTS", 2)
    write_tif(server.folder / "lost.tif", VALUES[:8, :8])
    (server.folder / f"lost.tif{ending}").write_text("<PAMDataset/>")
    server.fail(fault, ending=ending)
    with pytest.raises(InputError, match=f"fails on .*lost.tif{ending}"):
        Stack(f"{server.address}/lost.tif")
    (server.folder / f"lost.tif{ending}").unlink()
