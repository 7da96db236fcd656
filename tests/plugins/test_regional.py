from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import UTM, centres, read_tif, write_tif
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor

import zoo
from zoo.assessment.by_group import group_comparisons, rivals_of
from zoo.cli.printing import print_leaderboard


def grouped_table(slopes, rows=150, seed=0):
    random = np.random.default_rng(seed)
    group = np.arange(rows * len(slopes)) % len(slopes)
    X = pd.DataFrame(random.uniform(0, 10, (len(group), 2)), columns=["a", "b"])
    y = 100 + np.array(slopes)[group] * X["a"] + X["b"] + random.normal(0, 4, len(group))
    return X.assign(_group=np.array(list("pqrstu"))[group]), y.to_numpy()


def test_it_conforms():
    zoo.testing.check_model(zoo.create("regional", estimator="ols", min_plots=8))


def test_each_group_gets_its_own_model_and_the_rest_the_global_one():
    X, y = grouped_table([3, -3])
    X.loc[:4, "_group"] = "tiny"
    features = X[["a", "b"]]
    general = LinearRegression().fit(features, y).predict(features)
    expected = general.copy()
    for rows in (X["_group"] == "p", X["_group"] == "q"):
        expected[rows] = LinearRegression().fit(features[rows], y[rows]).predict(features[rows])
    for blend in (1, 0.25):
        model = zoo.create("regional", estimator="ols", blend=blend).fit(X, y)
        np.testing.assert_allclose(model.predict(X), blend * expected + (1 - blend) * general)
    for unknown in ("new", None):
        np.testing.assert_allclose(model.predict(X.assign(_group=unknown)), general)


def test_it_beats_global_where_laws_differ_and_loses_nothing_where_they_do_not():
    for slopes, most in [([3, -3, 0, 6], 0.5), ([3] * 4, 1.02)]:
        board = zoo.leaderboard(["regional"], *grouped_table(slopes), cv=3).set_index("model")
        assert board["rmse"]["regional"] < most * board["rmse"]["regional:global"]
    assert board["rmse"]["regional:unblended"] > board["rmse"]["regional"]


def test_the_leaderboard_compares_them_in_each_group(capsys):
    X, y = grouped_table([3, -3, 0])
    folds = list(zoo.KFold(3).split(X))
    board = zoo.leaderboard({"local": zoo.create("regional", estimator="ols")}, X, y, cv=folds)
    errors = np.empty(len(y))
    for train, test in folds:
        model = LinearRegression().fit(X[["a", "b"]].iloc[train], y[train])
        errors[test] = model.predict(X[["a", "b"]].iloc[test]) - y[test]
    table = group_comparisons(board)["local"].set_index("group")
    np.testing.assert_allclose(
        table["global"], (pd.Series(errors**2).groupby(X["_group"]).mean()) ** 0.5
    )
    assert table["n"].tolist() == [150] * 3
    assert table["p"]["p"] < 1e-6 and table["p"]["r"] > 0.01  # r's law is the global one
    print_leaderboard(board)
    assert "group  plots  global  unblended  regional" in capsys.readouterr().out


def test_a_region_that_lacks_a_band_is_still_fitted_and_mapped(tmp_path):
    random = np.random.default_rng(0)
    optical, radar = random.uniform(0, 10, (2, 40, 40))
    biome = np.where(np.arange(40) < 20, 1.0, 2.0) * np.ones((40, 1))
    truth = np.where(biome == 1, 50 + 3 * optical + 5 * radar, 120 - 4 * optical)
    bands = {"optical": optical, "radar": np.where(biome == 1, radar, np.nan), "biome": biome}
    rows, columns = np.divmod(random.choice(1600, 200, replace=False), 40)
    plots = centres(rows, columns).assign(agb=truth[rows, columns] + random.normal(0, 1, 200))
    options = {"target": "agb", "crs": UTM, "rasters": write_tif(tmp_path / "bands.tif", bands)}
    options |= {"exclude": "biome", "models": "regional", "params": {"estimator": "ols"}}
    with pytest.warns(zoo.ZooWarning, match="The group '2' lacks 'radar'"):
        study = zoo.run(plots, **options, group="biome", effort="quick", out=tmp_path / "study")
    assert study.summary["n_plots"] == 200
    assert study.model.estimator_.regional_["2"].schema_.features == ("optical",)
    assert np.abs(read_tif(study.folder / "map.tif")[0] - truth).max() < 1.5
    assert "regional against the global model" in (study.folder / "report.html").read_text()
    assert "rmse[2]" in pd.read_csv(study.folder / "leaderboard.csv")
    with pytest.raises(zoo.InputError, match="Name their column or band with --group"):
        zoo.fit(plots, **options)


def test_settings_reach_the_models_inside():
    X, y = grouped_table([3, -3])
    model = zoo.create("regional", params={"n_estimators": 7}, blend=1, random_state=3).fit(X, y)
    assert (model.regional_["p"].n_estimators, model.global_.random_state) == (7, 3)
    for settings in ({"blend": 2}, {"min_plots": "few"}, {"params": 3}):
        with pytest.raises(zoo.InputError, match=next(iter(settings))):
            zoo.create("regional", **settings).fit(X, y)


def test_regional_networks_have_saliency_by_group():
    pytest.importorskip("torch")
    X, y = grouped_table([6, -2], rows=400)
    model = zoo.create("regional", estimator="resnet", blend=1).fit(X, y)
    found = zoo.saliency(model, X).set_index(["group", "feature"])["gradient"]
    assert [found["p", "a"], found["q", "a"]] == pytest.approx([6, 2], rel=0.2)


def test_folds_of_whole_groups_still_learn_the_blend():
    X, y = grouped_table([3, -3])
    model = zoo.create("regional", estimator="ols").fit(X.assign(_fold=np.arange(300) % 2), y)
    assert min(model.blend_.values()) > 0.9


def test_groups_that_only_the_table_has(scene, scene_options):
    options = scene_options | {"group": "forest", "models": "regional", "effort": "quick"}
    with pytest.warns(zoo.ZooWarning, match="No group has a model of its own"):
        zoo.fit(scene / "plots.csv", **options, params={"estimator": "ols", "min_plots": 500})
    model = zoo.fit(scene / "plots.csv", **options, params={"estimator": "ols", "blend": 1})
    found = zoo.predict_table(model, scene / "plots.csv", rasters=options["rasters"])
    plots = zoo.load_plots(scene / "plots.csv", **scene_options, group="forest")
    np.testing.assert_allclose(found["prediction"], model.predict(plots.X), rtol=1e-6)
    blend = {"models": "ensemble", "params": {"members": ["regional", "ols"]}, "out": "unwritten"}
    with pytest.raises(zoo.InputError, match="'regional' needs each cell's group"):
        zoo.run(scene / "plots.csv", **options | blend)


def test_a_search_reaches_the_estimator_and_scores_it_by_group(tmp_path):
    X, y = grouped_table([3, -3], rows=30)
    model = zoo.create("regional", estimator=KNeighborsRegressor(), blend=1, min_plots=10)
    space, folds = {"params__n_neighbors": [1, 4, 15]}, KFold(3)
    tuned = zoo.Tuned(model, space=space, optimizer="grid", n_trials=3, cv=folds).fit(X, y)
    errors = {k: [] for k in (1, 4, 15)}
    for (train, test), group, k in product(folds.split(X), "pq", errors):
        train, test = (rows[X["_group"][rows] == group] for rows in (train, test))
        near = KNeighborsRegressor(k).fit(X.loc[train, ["a", "b"]], y[train])
        errors[k] += [*near.predict(X.loc[test, ["a", "b"]]) - y[test]]
    rmse = {k: np.sqrt(np.mean(np.square(own))) for k, own in errors.items()}
    assert tuned.best_params_ == {"params__n_neighbors": min(rmse, key=rmse.get)}
    assert tuned.best_rmse_ == pytest.approx(min(rmse.values()))

    table = X.rename(columns={"_group": "kind"}).assign(agb=y)
    params = {"blend": 1, "min_plots": 10, "params": {"n_estimators": 5}}
    options = {"target": "agb", "features": "a,b", "group": "kind", "folds": 3, "trials": 2}
    found = zoo.tune(table, out=tmp_path, models="regional", params=params, jobs=1, **options)
    assert "params__learning_rate" in found.history and "params__n_estimators" not in found.history
    assert found.best["own_model_weights"] == {"p": 1, "q": 1}
    own = zoo.load(tmp_path / "model.zoo").estimator_.best_estimator_.regional_["p"]
    assert own.learning_rate == found.best["settings"]["params__learning_rate"]
    assert isinstance(rivals_of({"r": zoo.Tuned("regional")})["r:global"], zoo.Tuned)
    with pytest.raises(zoo.InputError, match="nothing to tune"):
        zoo.tune(
            table, out=tmp_path / "no", models="regional", params={"estimator": "ols"}, **options
        )
