import numpy as np
import pytest
from affine import Affine
from helpers import NORTH_UP, read_tif, write_tif
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import zoo
from zoo.data.stack import Stack
from zoo.sensors import reducers


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(st.integers(1, 70), st.sampled_from([0, 0.4, 0.95]))
def test_reducers_agree_with_numpy_and_brute_force(scenes, cloud):
    random = np.random.default_rng(scenes)
    views = random.normal(size=(scenes, 3, 150)).astype("float32")
    views[random.random(views.shape) < cloud / 2] = np.nan
    np.testing.assert_array_equal(reducers.median(views), np.nanmedian(views, axis=0))
    np.testing.assert_allclose(reducers.mean(views), np.nanmean(views, axis=0), atol=1e-6)
    found = reducers.medoid(views, np.array([0, 2]))
    for cell in range(150):
        clear = views[np.isfinite(views[:, ::2, cell]).all(axis=1), :, cell]
        sums = cdist(clear[:, ::2], clear[:, ::2]).sum(axis=1)
        np.testing.assert_array_equal(found[:, cell], clear[sums.argmin()] if len(sums) else np.nan)


def scene(folder, day, red, shift=0, **more):
    red = np.float32(red) * np.ones((3, 4), "float32")
    transform = NORTH_UP @ Affine.translation(shift, 0)
    write_tif(
        folder / f"scene_{day}.tif", {"red": red, "nir": 2 * red, **more}, transform=transform
    )


def test_scenes_are_put_on_one_grid_and_counted(tmp_path, monkeypatch):
    scene(tmp_path, "20210601", 1)
    scene(tmp_path, "2021-07-01", [2, 2, np.nan, 2], thermal=np.ones((3, 4), "float32"))
    scene(tmp_path, "20210801", 9, shift=-1)
    monkeypatch.setattr(Stack, "block_shape", (16, 2))
    expected = {"median": [9, 2, 2, 5, 1.5], "mean": [9, 4, 4, 5, 1.5], "medoid": [9, 2, 2, 1, 1]}
    for method, red in expected.items():
        with pytest.warns(zoo.ZooWarning, match="Not all scenes have 'thermal'"):
            inputs = [tmp_path, tmp_path / "scene_20210801.tif"]
            (written,) = zoo.prepare_composite(
                inputs, tmp_path / "out" / f"{method}.tif", method=method
            )
        assert written.bands == ("red", "nir", "clear_views")
        np.testing.assert_array_equal(
            read_tif(written.path)[:, 1], [red, np.multiply(red, 2), [1, 3, 3, 2, 2]]
        )


def test_a_season_over_new_year_belongs_to_the_year_in_which_it_ends(tmp_path):
    for day, red in [("20191215", 1), ("20200210", 3), ("20200701", 50), ("20201220", 7)]:
        scene(tmp_path, day, red)
    written = zoo.prepare_composite(tmp_path, tmp_path / "out" / "{year}.tif", days="335-59")
    found = {each.path.name: read_tif(each.path)[0, 0, 0] for each in written}
    assert found == {"2020.tif": 2, "2021.tif": 7}
    with pytest.raises(zoo.InputError, match="date from 2019-12-15 to 2020-12-20"):
        zoo.prepare_composite(tmp_path, tmp_path / "none.tif", years="2001-2005")


def test_gaps_are_filled_along_time(tmp_path):
    scene(tmp_path, "20180701", [1, 1, np.nan, np.nan])
    scene(tmp_path, "20190701", [5, np.nan, 3, np.nan])
    scene(tmp_path, "20210701", [7, 7, np.nan, np.nan])
    written = zoo.prepare_composite(tmp_path, tmp_path / "out" / "{year}.tif", fill_gaps=True)
    red, _, count = np.array([read_tif(each.path)[:, 0] for each in written]).transpose(1, 2, 0)
    np.testing.assert_allclose(red, [[1, 5, 6, 7], [1, 3, 5, 7], [3] * 4, [np.nan] * 4])
    assert count[1].tolist() == [1, 0, 0, 1]
    assert len([*(tmp_path / "out").iterdir()]) == 4


def test_one_truncated_scene_leaves_no_year_written(tmp_path):
    for year in (2020, 2021):
        path = write_tif(tmp_path / f"{year}0701.tif", np.ones((300, 300), "float32"))
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(zoo.InputError, match=r"20210701\.tif cannot be"):
        zoo.prepare_composite(tmp_path, tmp_path / "out" / "{year}.tif")
    assert not [*(tmp_path / "out").iterdir()]


def test_undated_scenes_can_only_be_pooled(tmp_path):
    scene(tmp_path, "a", 1)
    scene(tmp_path, "b", 0)
    (written,) = zoo.prepare_composite(tmp_path, tmp_path / "out" / "all.tif", nodata="RED=0")
    assert read_tif(written.path)[:2, 0, 0].tolist() == [1, 1]
    with pytest.raises(zoo.InputError, match=r"scene_a\.tif shows no date"):
        zoo.prepare_composite(tmp_path, tmp_path / "out" / "{year}.tif")


def test_years_that_are_not_written_still_fill_gaps(tmp_path):
    scene(tmp_path, "20200701", 3)
    scene(tmp_path, "20220701", 9)
    (written,) = zoo.prepare_composite(
        tmp_path, tmp_path / "{year}.tif", years=2021, fill_gaps=True
    )
    assert (written.path.name, read_tif(written)[0, 0, 0]) == ("2021.tif", 6)
    (pooled,) = zoo.prepare_composite(tmp_path, tmp_path / "all.tif")
    assert read_tif(pooled)[-1, 0, 0] == 2  # the composite beside them is no scene


def test_scenes_on_different_scales_are_refused(tmp_path):
    scene(tmp_path, "a", 0.3)
    scene(tmp_path, "b", 3000)
    with pytest.raises(zoo.InputError, match=r"scene_a\.tif has values up to about 0\.\d"):
        zoo.prepare_composite(tmp_path.glob("*.tif"), tmp_path / "out.tif")
    assert not (tmp_path / "out.tif").exists()
