import numpy as np
import pytest
from helpers import linear_table, noise_table

import zoo

pytest.importorskip("torch")

import torch

from zoo_plugins.deep import loop
from zoo_plugins.deep.devices import on_device
from zoo_plugins.deep.schedule import Schedule
from zoo_plugins.deep.settings import member_splits


class Line:
    """Pulls one weight toward 1, while the held-out loss is least at 0.5."""

    device = torch.device("cpu")

    def batches(self, random):
        return iter([[(0.25, 1), (0.75, 1)]] * 5)

    def loss(self, network, piece, random):
        share, aim = piece
        return share * (network.weight.sum() - aim) ** 2

    def held_out(self):
        return [(0.5, 0.5)] * 2


def one_weight():
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    return network


def test_it_is_adamw_with_a_falling_rate_and_the_best_epoch_restored():
    schedule = Schedule(0.02, 0.1, epochs=50, patience=3, seed=0, rate_decay=0.01)
    weights, history = loop.train(one_weight(), Line(), schedule)
    network, path = one_weight(), []
    optimizer = torch.optim.AdamW(network.parameters(), 0.02, weight_decay=0.1)
    for step in range(5 * len(history)):
        optimizer.param_groups[0]["lr"] = 0.02 * 0.01 ** (step / 1000)
        optimizer.zero_grad()
        Line().loss(network, (1, 1), None).backward()
        optimizer.step()
        path.append(network.weight.item())
    losses = (np.array(path[4::5]) - 0.5) ** 2
    np.testing.assert_allclose(history["held_out_loss"], losses, atol=1e-6)
    assert len(history) == losses.argmin() + 1 + 3
    assert weights["weight"].item() == pytest.approx(path[4::5][losses.argmin()], abs=1e-6)


def test_early_stopping_keeps_noise_from_being_learned():
    X, y = noise_table(400, 30)
    assert zoo.create("resnet").fit(X[:200], y[:200]).score(X[200:], y[200:]) > -0.1


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_killed_fit_resumes_to_the_same_weights(recipe, tmp_path, monkeypatch):
    X, y = linear_table()
    expected = zoo.create("resnet", recipe=recipe, epochs=6).fit(X, y).predict(X)
    model = zoo.create("resnet", recipe=recipe, epochs=6, checkpoint=tmp_path)
    epoch, done = loop._Run.epoch, []

    def killed_once(run):
        done.append(len(run.history))
        if len(done) == 4:
            raise KeyboardInterrupt
        epoch(run)

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(loop._Run, "epoch", killed_once)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)
    np.testing.assert_array_equal(model.fit(X, y).predict(X), expected)
    assert done == [0, 1, 2, 3, 3, 4, 5]

    zoo.save(model, tmp_path / "model.zoo")
    (checkpoint,) = tmp_path.glob("*.npz")
    model.fit(X, y[::-1])
    assert len(done) == 13  # other data starts afresh
    checkpoint.write_text("cut short")
    with pytest.raises(zoo.InputError, match=r"damaged.*Delete it"):
        model.fit(X, y)


def test_a_seed_gives_one_result_whatever_pytorchs_own_state():
    X, y = linear_table()
    found, threads = [], torch.get_num_threads()
    for seed, own in [(1, 0), (1, 1), (2, 1)]:
        torch.manual_seed(own)
        model = zoo.create("resnet", recipe="paper", epochs=2, random_state=seed)
        found.append(model.fit(X, y).predict(X).tolist())
    assert found[0] == found[1] != found[2]
    assert torch.get_num_threads() == threads


def test_batches_arrive_in_order():
    batches = on_device(torch.arange(10).split(3), torch.device("cpu"))
    assert torch.cat(list(batches)).tolist() == list(range(10))


def test_one_network_keeps_most_labels_and_every_group():
    X, y = linear_table(200)
    X = X.assign(_x=X["a"], _y=X["b"])
    for folds in (X["a"] // 5, X["a"] // 2):
        ((rows, _),) = member_splits(None, X.assign(_fold=folds, _group=folds), y, 1)
        assert len(rows) > 140 and set(folds[rows]) == set(folds)


def test_divergence_is_an_error():
    with pytest.raises(zoo.InputError, match="diverged"):
        loop.train(one_weight(), Line(), Schedule(1.0, 100.0, epochs=3, patience=3, seed=0))


@pytest.mark.parametrize("name", ["resnet", "unet"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_training_in_bfloat16_learns(name, device, scene, scene_options, monkeypatch):
    if device == "cpu":
        monkeypatch.setattr(loop, "mixed_precision", lambda _: torch.autocast("cpu"))
    elif not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    plots = zoo.load_plots(scene / "plots.csv", **scene_options)
    small = {"width": 8, "members": 1, "epochs": 2, "learning_rate": 0.02, "batch_size": 4}
    model = zoo.create(name, **small, device=device).fit(plots.X, plots.y)
    predicted = model.predict(plots.X)
    assert np.corrcoef(predicted, plots.y)[0, 1] > 0.5
    np.testing.assert_allclose(model.set_params(device="cpu").predict(plots.X), predicted, 1e-4)
