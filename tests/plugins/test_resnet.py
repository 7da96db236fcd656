import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import linear_table
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtri

import zoo

pytest.importorskip("torch")

import torch

from zoo_plugins.deep.layers import restored
from zoo_plugins.resnet.networks import network_for
from zoo_plugins.resnet.program import Program
from zoo_plugins.resnet.quantiles import LEVELS, weights_for


def uneven_noise(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(0, 1, (rows, 3)), columns=["a", "b", "c"])
    sd = 2 + 18 * X["b"].to_numpy()
    return X, 100 + 40 * np.sin(5 * X["a"].to_numpy()) + random.normal(0, sd), sd


@pytest.fixture(scope="module")
def fitted():
    return zoo.create("resnet").fit(*uneven_noise(3000, 0)[:2])


def test_it_conforms():
    zoo.testing.check_model(zoo.create("resnet", epochs=4))


@given(
    n_inputs=st.integers(1, 11),
    blocks=st.integers(1, 3),
    width=st.sampled_from([4, 12]),
    members=st.integers(0, 3),
    rows=st.integers(1, 60),
)
def test_the_kernel_gives_what_pytorch_does(n_inputs, blocks, width, members, rows):
    settings = {"convolutional": not members, "members": members or 1, "dropout": 0.5}
    settings |= {"width": width, "blocks": blocks}
    random, network = np.random.default_rng(rows), network_for(n_inputs, settings)
    weights = {
        name: random.uniform(0.1 if "var" in name else -1, 1, each.shape).astype("float32")
        for name, each in network.state_dict().items()
    }
    inputs = random.normal(size=(rows, n_inputs)).astype("float32")
    expected = restored(network, weights)(torch.tensor(inputs)).mean(dim=0).numpy()
    found = Program(weights, settings, n_inputs)(inputs.T).T
    np.testing.assert_allclose(found, expected, atol=1e-5 * np.abs(expected).max())


def test_the_papers_blocks_are_convolutions():
    settings = {"convolutional": True, "width": 8, "blocks": 2, "dropout": 0.5}
    block, values = network_for(7, settings).blocks[1].eval(), torch.randn(5, 8, 7)
    kernel = block.weight.view(3, 8, 8).permute(2, 1, 0)
    convolved = block.norm(torch.nn.functional.conv1d(values, kernel, padding=1)).relu()
    expected = torch.nn.functional.max_pool1d(values + convolved, 2, ceil_mode=True)
    torch.testing.assert_close(block(values.transpose(1, 2).contiguous()).transpose(1, 2), expected)


@pytest.mark.parametrize("features", [["a"], ["a", "b", "kind"]])
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_it_learns_from_one_feature_or_classes_and_gaps(recipe, features):
    X, _ = linear_table(400)
    X["kind"] = pd.Categorical(np.arange(400) % 3)
    y = 3 * X["a"] + 15 * (X["kind"] == 1) * ("kind" in features)
    X.loc[::17, "b"] = np.nan
    model = zoo.create("resnet", recipe=recipe, epochs=40).fit(X[features], y)
    assert model.score(X[features[::-1]], y) > 0.9


def test_place_is_a_feature_on_request():
    X, y = linear_table(400)
    X = pd.DataFrame(
        {"noise": np.sin(np.arange(400)), "_x": X["a"] * 1e3 + 5e6, "_y": X["b"] * 1e3}
    )
    assert zoo.create("resnet", place=True).fit(X, y).score(X, y) > 0.9
    assert zoo.create("resnet").fit(X, y).score(X, y) < 0.1


def test_the_sd_is_the_noises(fitted):
    X, _, sd = uneven_noise(1000, 1)
    assert np.median(np.abs(fitted.predict_sd(X) / (0.98 * sd) - 1)) < 0.12


@given(st.lists(st.floats(-1e30, 1e30), min_size=3, max_size=3))
def test_quantiles_never_cross(fitted, row):
    quantiles = fitted.predict_quantiles(pd.DataFrame([row], columns=["a", "b", "c"]))
    assert (np.diff(quantiles) >= 0).all()


@given(st.floats(0.001, 0.999))
def test_any_level_of_a_normal_distribution_is_exact(level):
    assert weights_for(level) @ (5 + 2 * ndtri(LEVELS)) == pytest.approx(5 + 2 * ndtri(level))


def test_calibrated_intervals_cover_and_follow_the_noise():
    model = zoo.Calibrated("resnet", cv=5).fit(*uneven_noise(1500, 0)[:2])
    X, y, sd = uneven_noise(4000, 1)
    found = model.predict_interval(X, sd=True)
    held = (found["lower"] <= y) & (y <= found["upper"])
    assert 0.86 < held.mean() < 0.94
    for rows in (sd < 8, sd > 14):
        assert 0.8 < held[rows].mean() < 0.97  # one width for all would hold 100% and 75%
    assert np.corrcoef(found["upper"] - found["lower"], sd)[0, 1] > 0.9
    wider = model.predict_interval(X, 0.95)
    np.testing.assert_allclose(found["sd"], (wider["upper"] - wider["lower"]) / 4)


def test_saliency_is_the_slope_of_the_predictions(fitted):
    X = uneven_noise(200, 2)[0].assign(_group=["x", "y"] * 100)
    found = zoo.saliency(fitted, X).set_index(["group", "feature"])
    step = fitted.predict(X.assign(a=X["a"] + 1e-3)) - fitted.predict(X.assign(a=X["a"] - 1e-3))
    slopes = np.abs(step) / 2e-3
    assert found.loc[("all", "a"), "gradient"] == pytest.approx(slopes.mean(), rel=0.01)
    assert found.loc[("y", "a"), "saliency"] == pytest.approx(
        slopes[1::2].mean() * X["a"].std(), 0.01
    )
    assert found.loc[("all", "c"), "saliency"] < 0.1 * found.loc[("all", "a"), "saliency"]
    with pytest.raises(zoo.InputError, match="Only a network"):
        zoo.saliency(zoo.create("ols").fit(X, X["a"]), X)


def test_a_studys_model_maps_without_importing_pytorch(scene, scene_options, tmp_path):
    options = {"models": "resnet", "params": {"epochs": 3}, "effort": "quick", "refits": 10}
    zoo.run(scene / "plots.csv", **scene_options, **options, folds=2, out=tmp_path)
    assert (tmp_path / "saliency.csv").exists()
    code = (
        "import sys, zoo; print(*zoo.predict_raster(sys.argv[1], sys.argv[2:]));"
        "assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", code, tmp_path / "model.zoo", *scene_options["rasters"]]
    bands = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert bands == ["prediction", "lower", "upper", "dissimilarity", "applicable", "sd"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"width": 30}, "multiple of 4"),
        ({"epochs": 2.5}, "whole number from 1"),
        ({"dropout": "much"}, "a number from 0"),
        ({"device": "tpu"}, "Choose 'auto'"),
        ({"device": "cuda:99"}, "no GPU"),
        ({"recipe": "best"}, "'default' or 'paper'"),
    ],
)
def test_bad_settings_are_named(settings, words):
    with pytest.raises(zoo.InputError, match=words):
        zoo.create("resnet", **settings).fit(*linear_table())
