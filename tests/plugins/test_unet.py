import copy
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from helpers import NORTH_UP, UTM, centres, neighbourhood_scene, read_tif, write_tif
from hypothesis import given
from hypothesis import strategies as st

import zoo
from zoo.data import stack
from zoo.data.schema import Schema
from zoo.runtime.threads import job_limit

pytest.importorskip("torch")

import torch

from zoo_plugins.unet import model as unet
from zoo_plugins.unet import network, sites
from zoo_plugins.unet.training import Patches

SMALL = {"width": 8, "epochs": 1, "batch_size": 2}


@pytest.fixture(scope="module")
def around(tmp_path_factory):
    folder = tmp_path_factory.mktemp("neighbourhood")
    options = neighbourhood_scene(folder)
    return folder, options, zoo.load_plots(folder / "plots.csv", **options, group="side")


@pytest.fixture(scope="module")
def fitted(around):
    """Trained on the west. The east is for testing."""
    X, y = around[2].X, around[2].y
    west = X["_group"] == "west"
    return zoo.create("unet", width=8, levels=1, epochs=12).fit(X[west], y[west])


def mapped(model, rasters):
    return zoo.predict_raster(model, rasters)["prediction"].to_numpy()


def test_it_conforms():
    zoo.testing.check_model(zoo.create("unet", **SMALL))


def test_the_checks_catch_a_halo_that_is_too_small(monkeypatch):
    monkeypatch.setattr(unet, "halo_of", lambda settings: 4)
    with pytest.raises(AssertionError, match="seams"):
        zoo.testing.check_spatial(zoo.create("unet", **SMALL))


@pytest.mark.parametrize("first_kernel", [1, 3])
@pytest.mark.parametrize("levels", [1, 2, 3, 4])
def test_the_halo_is_as_far_as_a_gradient_reaches(levels, first_kernel):
    settings = {"width": 1, "levels": levels, "first_kernel": first_kernel, "dropout": 0}
    made, stride, halo = network.UNet(1, settings), 2**levels, network.halo_of(settings)
    for each in made.parameters():
        each.data.fill_(0.1)
    # Rising away from the block, so that each pool passes on its furthest cell.
    inputs = torch.linspace(1, 2, 20 * stride).expand(1, stride, -1)[..., None].clone()
    made(inputs.requires_grad_())[..., :stride].sum().backward()
    assert inputs.grad[0, ..., 0].sum(dim=0).nonzero().max() == stride - 1 + halo


def test_the_gradient_of_upsampling_is_pytorchs():
    for shape in [(2, 3, 5, 4), (1, 2, 1, 1)]:
        values = torch.randn(shape, dtype=torch.float64, requires_grad=True)
        assert torch.autograd.gradcheck(network._Doubled.apply, values)


def test_it_sees_the_neighbourhood_that_one_cell_hides(around, fitted):
    X, y = around[2].X, around[2].y
    west = X["_group"] == "west"
    rivals = [zoo.create(name).fit(X[west], y[west]) for name in ("linear", "lightgbm")]
    own, *others = (
        np.mean((m.predict(X[~west]) - y[~west]) ** 2) ** 0.5 for m in [fitted, *rivals]
    )
    assert own < 0.5 * min(others)


@pytest.mark.parametrize("shape", [(1, 1), (5, 23), (301, 267)])
def test_a_map_has_no_seams(fitted, shape, tmp_path, monkeypatch):
    a, b = np.random.default_rng(0).normal(size=(2, *shape)).astype("float32")
    raster = write_tif(tmp_path / "odd.tif", {"a": a, "b": b}, tiled=True)
    whole = mapped(fitted, raster)
    monkeypatch.setattr(stack.Stack, "block_shape", (37, 50))
    assert np.isfinite(whole).all()
    np.testing.assert_allclose(mapped(fitted, raster), whole, atol=1e-5 * fitted.target_[1], rtol=0)


def test_a_cut_out_maps_as_the_whole_does(around, fitted, tmp_path):
    a, b = read_tif(around[0] / "bands.tif")[:, 5:, 11:]
    moved = NORTH_UP @ Affine.translation(11, 5)
    part = mapped(fitted, write_tif(tmp_path / "part.tif", {"a": a, "b": b}, transform=moved))
    whole, halo = mapped(fitted, around[0] / "bands.tif")[5:, 11:], fitted.halo + fitted.stride
    np.testing.assert_allclose(part[halo:, halo:], whole[halo:, halo:], atol=1e-3)


def test_nodata_does_not_spread(around, fitted, tmp_path):
    a, b = read_tif(around[0] / "bands.tif")
    a[40:44, 50:60], b[10, 10] = -9999, np.nan
    found = mapped(fitted, write_tif(tmp_path / "gaps.tif", {"a": a, "b": b}, nodata=-9999))
    np.testing.assert_array_equal(np.isnan(found), (a == -9999) | np.isnan(b))
    assert np.nanmax(np.abs(found - mapped(fitted, around[0] / "bands.tif"))) < 100


def test_labels_that_stop_the_training_never_enter_its_loss(around, monkeypatch):
    X, y, seen = around[2].X, around[2].y.to_numpy(), []
    held_out = np.arange(len(y)) % 5 == 0

    def spy(training, tests, *rest):
        seen.extend(each[..., sites.WEIGHT].sum() for each in (training, tests))
        seen.append(training[..., sites.TARGET].max())
        return Patches(training, tests, *rest)

    monkeypatch.setattr(unet, "Patches", spy)
    folds = [(np.flatnonzero(~held_out), np.flatnonzero(held_out))]
    zoo.create("unet", **SMALL, cv=folds).fit(X, y + 1e4 * held_out)
    assert seen[:2] == pytest.approx([1200, 300])
    assert seen[2] <= 0  # none is above the mean, which the held-out labels have raised


@given(st.integers(0, 1000), st.sampled_from([16, 32]))
def test_a_sites_own_labels_are_in_every_patch_of_it(seed, patch):
    places = np.random.default_rng(seed).integers(100, size=(60, 2))
    found = sites.Sites.around(places, np.zeros(60), patch, shared=False)
    assert sorted(np.concatenate(found.labels)) == list(range(60))
    for corner, own in zip(found.corners, found.labels, strict=True):
        assert patch // 4 <= (places[own] - corner).min() <= (places[own] - corner).max() < patch


def test_patches_come_in_all_flips_and_turns_with_their_labels():
    store = np.random.default_rng(0).random((1, 10, 10, 1), "float32").repeat(3, axis=-1)
    settings = {
        "batch_size": 64,
        "piece_size": 64,
        "steps": (1, 1),
        "patch_size": 8,
        "symmetries": 8,
    }
    patches = Patches(store, None, settings, torch.device("cpu"))
    ((batch, _),) = next(patches.batches(np.random.default_rng(0)))
    assert (batch[..., 0] == batch[..., sites.TARGET]).all()
    centre = store[0, 1:9, 1:9, 0]
    expected = {np.rot90(each, k).tobytes() for each in (centre, centre.T) for k in range(4)}
    assert {patches._patch(0, 1, 1, k)[..., 0].numpy().tobytes() for k in range(8)} == expected


def test_neither_threads_nor_a_store_on_disk_change_the_result(around, monkeypatch):
    X, y = around[2].X, around[2].y
    with job_limit(1):
        expected = zoo.create("unet", width=8, epochs=1).fit(X, y).predict(X)
    monkeypatch.setattr(sites, "MOST_BYTES_IN_MEMORY", 0)
    with job_limit(3):
        found = zoo.create("unet", width=8, epochs=1).fit(X, y).predict(X)
    np.testing.assert_array_equal(found, expected)


def test_hard_zeros_teach_what_no_plot_shows(tmp_path):
    random = np.random.default_rng(0)
    cover = np.where(np.arange(64) < 40, 10, 80) * np.ones((64, 1), "float32")
    bands = {"nir": (cover == 10) + random.normal(0, 0.1, cover.shape), "cover": cover}
    raster = write_tif(tmp_path / "bands.tif", bands)
    table = centres(*random.integers([64, 40], size=(300, 2)).T).assign(
        agb=random.normal(200, 5, 300)
    )
    plots = zoo.load_plots(table, target="agb", crs=UTM, rasters=raster, exclude="cover")
    model = zoo.create("unet", width=8, epochs=6, zeros="cover=50,80", zero_share=0.5)
    found = mapped(model.fit(plots.X, plots.y), raster)
    assert abs(found[:, 44:].mean()) < 15 and abs(found[:, :36].mean() - 200) < 15
    for zeros, words in [("cover=7", "no cell of 'cover'"), ("soil=1", "No band"), (80, "such as")]:
        with pytest.raises(zoo.InputError, match=words):
            model.set_params(zeros=zeros).fit(plots.X, plots.y)


def test_the_papers_recipe_favours_poor_patches_only_among_too_many(monkeypatch):
    places = np.repeat(np.column_stack([np.zeros(4000, int), 200 * np.arange(4000)]), 5, axis=0)
    y = np.repeat(np.tile([100.0, 300.0], 2000), 5)
    model, stores = zoo.create("unet", recipe="paper", patch_size=64), []
    model.target_, model.scaling_, model.classes_ = (0, 1), np.ones((2, 1)), {}
    model.schema_ = Schema.learn(pd.DataFrame({"a": [0.0]}))
    monkeypatch.setattr(sites.Sites, "read", lambda own, *_: own.y[[k[0] for k in own.labels]])
    monkeypatch.setattr(unet, "Patches", lambda training, *_: stores.append(training))
    for most in (400, 4000):
        model.settings_ = model._settings() | {"most_sites": most}
        model._patches(None, places, y, (np.arange(len(y)), []), 0, None)
    assert (len(stores[0]), len(stores[1]), stores[1].mean()) == (400, 4000, 200)
    assert (stores[0] == 100).mean() == pytest.approx(0.75, abs=0.06)


def test_the_papers_recipe_has_its_levels_and_needs_five_labels_in_a_patch(around):
    X, y = around[2].X, around[2].y
    model = zoo.create("unet", recipe="paper", width=2, patch_size=64, epochs=1, batch_size=1)
    assert np.isfinite(model.fit(X, y).predict(X[:3])).all()
    assert (model.stride, model.weights_[0]["encoder.4.second.weight"].shape) == (
        16,
        (32, 3, 3, 32),
    )
    with pytest.raises(zoo.InputError, match="holds 5 training labels"):
        model.fit(X[:5], y[:5])


def test_saliency_is_the_change_in_the_maps_sum(around, fitted, tmp_path):
    X = around[2].X[:1].assign(_x=centres([40], [60])["x"][0], _y=centres([40], [60])["y"][0])
    sums = []
    for step in (0.02, -0.02):
        a, b = read_tif(around[0] / "bands.tif")
        a[40, 60] += step
        sums.append(
            mapped(fitted, write_tif(tmp_path / "a.tif", {"a": a, "b": b})).sum(dtype=float)
        )
    assert fitted.gradients(X)["a"].item() == pytest.approx((sums[0] - sums[1]) / 0.04, rel=0.02)
    found = zoo.saliency(fitted, around[2].X).set_index(["group", "feature"])["gradient"]
    assert found["east", "a"] == pytest.approx(100, rel=0.2)  # the simulated truth
    assert found["east", "b"] < 20


def test_a_file_holds_plain_arrays_and_no_rasters(around, fitted, tmp_path):
    moved = copy.copy(fitted).set_params(device="cuda:99")
    zoo.save(moved, tmp_path / "model.zoo")
    with zipfile.ZipFile(tmp_path / "model.zoo") as archive:
        manifest = archive.read("manifest.json").decode()
        assert all(name.endswith((".npy", ".json")) for name in archive.namelist())
    assert "bands.tif" not in manifest and json.loads(manifest)["check"]
    loaded, X = zoo.load(tmp_path / "model.zoo"), around[2].X
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X))
    with pytest.raises(zoo.InputError, match="needs their rasters"):
        fitted.predict(pd.DataFrame(X.to_dict("list")))


def test_a_table_needs_the_rasters_beside_it(around, fitted):
    folder, options, plots = around
    table = pd.concat([pd.read_csv(folder / "plots.csv"), centres([500], [0])])
    with pytest.warns(zoo.ZooWarning, match="1 rows"):
        found = zoo.predict_table(fitted, table, rasters=options["rasters"], crs=UTM)
    np.testing.assert_allclose(found["prediction"], [*fitted.predict(plots.X), np.nan], atol=1e-3)
    with pytest.raises(zoo.InputError, match="Give its rasters"):
        zoo.predict_table(fitted, table.assign(a=0, b=0))


def test_cells_of_another_size_are_refused(around, fitted, tmp_path):
    a, b = read_tif(around[0] / "bands.tif")
    fine = write_tif(
        tmp_path / "10m.tif", {"a": a, "b": b}, transform=NORTH_UP @ Affine.scale(1 / 3)
    )
    with pytest.raises(zoo.InputError, match=r"cells of 30\.01 m.*10m\.tif are 10 m"):
        mapped(fitted, fine)


def test_a_study_changes_the_bands_and_says_that_shap_does_not_apply(around, tmp_path):
    folder, options, _ = around
    params = {"width": 8, "levels": 1, "epochs": 4, "batch_size": 4, "learning_rate": 0.02}
    options = options | {"models": "unet", "params": params, "effort": "quick", "folds": 2}
    study = zoo.run(folder / "plots.csv", **options, group="side", refits=10, out=tmp_path / "s")
    assert 0.86 < study.summary["coverage"] < 0.94
    assert study.totals["mean_lower"][0] < 100 < study.totals["mean_upper"][0]
    rises = pd.read_csv(study.folder / "importance.csv").set_index(["group", "feature"])[
        "rmse_rise"
    ]
    assert rises["all", "a"] > 8 > 1 > rises["all", "b"]
    changes = pd.read_csv(study.folder / "sensitivity.csv").set_index(["subject", "amount"])
    assert changes.loc[("a", 0.1), "mean_change"].item() == pytest.approx(10, rel=0.3)
    assert "SHAP values do not apply" in (study.folder / "report.html").read_text()
    explained = zoo.explain(study.folder, out=tmp_path / "e")
    assert explained.shap is None and (tmp_path / "e" / "saliency-by-group.png").exists()
    with pytest.raises(zoo.InputError, match=r"Use zoo\.saliency"):
        zoo.shap_values(study.model, study.plan.plots.X)


def test_without_rasters_it_is_refused_at_once():
    with pytest.raises(zoo.InputError, match="'unet' reads the cells around"):
        zoo.score_models(pd.DataFrame(), target="agb", features="a", models="ols,unet")
