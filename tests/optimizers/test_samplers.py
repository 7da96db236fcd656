import itertools
import math

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from zoo.models.spaces import as_distributions
from zoo.tuning.optimizers import make_sampler
from zoo_optimizers.box import Box
from zoo_optimizers.golden_jackal import _LEVY_SD, _Leaders, hunt

optuna.logging.set_verbosity(optuna.logging.ERROR)
OURS = ["gp", "gjo", "random", "grid", "mealpy:PSO"]
MIXED = as_distributions(
    {"depth": (1, 5), "rate": (1e-3, 1.0, "log"), "loss": ["a", "b", "c"], "trees": (10, 50, 10)}
)


def mixed_loss(p):
    return (p["depth"] - 4) ** 2 + math.log10(p["rate"] / 0.03) ** 2 + (p["loss"] != "b")


def sampler_of(name, space, n_trials, seed=0):
    if name.startswith("mealpy"):
        pytest.importorskip("mealpy")
    return make_sampler(name, space, n_trials, seed)


def go_on(study, space, loss, trials):
    for _ in range(trials):
        trial = study.ask(space)
        study.tell(trial, loss(trial.params))
    return study


def search(name, space, loss, trials, seed=0, **options):
    study = optuna.create_study(sampler=sampler_of(name, space, trials, seed), **options)
    return go_on(study, space, loss, trials)


@pytest.mark.parametrize("name", [*OURS, "tpe", "mealpy:GJO", "mealpy:BaseGA"])
def test_every_value_is_allowed_and_a_seed_gives_one_result(name):
    first, again, other = (
        [trial.params for trial in search(name, MIXED, mixed_loss, 24, seed).trials]
        for seed in (0, 0, 1)
    )
    assert first == again != other
    for params in first:
        assert type(params["depth"]) is int and 1 <= params["depth"] <= 5
        assert 1e-3 <= params["rate"] <= 1 and params["trees"] in (10, 20, 30, 40, 50)


@pytest.mark.parametrize("name", OURS)
def test_a_stored_study_goes_on_with_a_new_sampler_as_if_it_had_never_stopped(name):
    storage = optuna.storages.InMemoryStorage()
    for trials in (11, 9):
        sampler = sampler_of(name, MIXED, 20)
        study = optuna.create_study(
            storage=storage, study_name="s", sampler=sampler, load_if_exists=True
        )
        go_on(study, MIXED, mixed_loss, trials)
    whole = search(name, MIXED, mixed_loss, 20)
    assert [t.params for t in study.trials] == [t.params for t in whole.trials]


@pytest.mark.parametrize(("name", "trials"), [("gp", 30), ("gjo", 200), ("mealpy:PSO", 100)])
def test_it_beats_random_search_on_a_shifted_sphere(name, trials):
    space = as_distributions(dict.fromkeys("abc", (-5.0, 5.0)))

    def height(p):
        return -((p["a"] - 2) ** 2 + (p["b"] + 3) ** 2 + (p["c"] - 1) ** 2)

    ours, chance = (
        np.mean(
            [
                search(each, space, height, trials, seed, direction="maximize").best_value
                for seed in range(3)
            ]
        )
        for each in (name, "random")
    )
    assert ours > chance / 2


def test_gp_finds_a_mixed_optimum_in_batches_despite_failures():
    study = optuna.create_study(sampler=sampler_of("gp", MIXED, 40))
    for _ in range(10):
        batch = [study.ask(MIXED) for _ in range(4)]
        assert len({str(trial.params) for trial in batch}) == 4
        for trial in batch:
            if trial.params["depth"] == 1:
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
            else:
                study.tell(trial, mixed_loss(trial.params))
    assert study.best_value < 0.05


@pytest.mark.parametrize("name", ["GaussianProcessSampler", "GoldenJackalSampler"])
def test_a_sampler_serves_a_plain_optuna_loop(name):
    import zoo_optimizers

    study = optuna.create_study(sampler=getattr(zoo_optimizers, name)(seed=0))
    study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, 40)
    assert study.best_params["x"] == pytest.approx(2, abs=0.2)


def test_the_grid_tries_each_point_once():
    space = as_distributions({"a": (1, 3), "b": ["x", "y"]})
    assert sampler_of("grid", space, 50).n_points == 6
    tried = [(t.params["a"], t.params["b"]) for t in search("grid", space, len, 6).trials]
    assert sorted(tried) == list(itertools.product((1, 2, 3), "xy"))


def test_the_hunt_follows_the_published_equations():
    assert pytest.approx(0.69657, abs=1e-5) == _LEVY_SD
    pack, male, female = np.split(np.random.default_rng(0).uniform(-1, 1, (12, 3)), [10, 11])
    moved = hunt(pack, male[0], female[0], 1.5, np.random.default_rng(1))
    random = np.random.default_rng(1)
    r, u, v = (
        random.random((10, 3)),
        random.normal(0, 0.69657, (10, 3)),
        random.normal(size=(10, 3)),
    )
    for i, j in np.ndindex(10, 3):
        E, rl, x = 1.5 * (2 * r[i, j] - 1), 0.05 * u[i, j] / abs(v[i, j]) ** (2 / 3), pack[i, j]
        Y = [
            L - E * abs(L - rl * x if abs(E) >= 1 else rl * L - x)
            for L in (male[0, j], female[0, j])
        ]
        assert moved[i, j] == pytest.approx(np.clip(sum(Y) / 2, -1, 1), abs=1e-5)


def test_a_beaten_male_does_not_become_the_female():
    leaders = _Leaders()
    leaders.update(np.arange(5), np.array([5, 7, 3, np.nan, 9]))
    assert leaders.positions == [2, 1]


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4))
def test_a_point_of_the_box_stands_for_settings_that_lead_back_to_it(shares):
    box = Box(MIXED)
    settings = box.settings(np.array(shares))
    assert box.settings(box.points([settings])[0]) == pytest.approx(settings)
    np.testing.assert_allclose(box.snapped(np.array([shares])), box.points([settings]), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "message"),
    [("gpo", "Did you mean"), ("gp:x", "no variants"), ("mealpy:Nothing", "no algorithm")],
)
def test_unknown_optimizers_are_refused(name, message):
    with pytest.raises(zoo.InputError, match=message):
        sampler_of(name, MIXED, 10)
