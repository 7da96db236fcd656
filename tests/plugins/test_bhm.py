import warnings

import numpy as np
import pandas as pd
import pytest
import rasterio
from helpers import noise_table
from scipy import optimize, stats

import zoo
from zoo_plugins.bhm import gibbs
from zoo_plugins.bhm.convergence import convergence
from zoo_plugins.bhm.problem import Layout, Priors, Problem

PAPER = Priors(0.5, 0.4, 0.4, 0.5, 0.6, 0.6, 1.5)


def stands(count=90, seed=0, world=0):
    """Three forest types with their own intercepts, slopes and errors, and 5% outliers."""
    intercepts, slopes = np.random.default_rng(world).normal([[100], [8]], [[25], [4]], (2, 3))
    random = np.random.default_rng([seed, world, count])
    X, group = (
        pd.DataFrame(random.normal(size=(count, 2)), columns=["a", "b"]),
        np.arange(count) % 3,
    )
    errors = random.normal(0, np.array([4, 7, 10])[group]) * np.where(
        random.random(count) < 0.05, 5, 1
    )
    y = intercepts[group] + slopes[group] * X["a"] + 5 * X["b"] + errors
    return X.assign(_group=np.array(["oak", "pine", "mixed"])[group]), y.to_numpy()


def test_it_conforms():
    zoo.testing.check_model(zoo.create("bhm", draws=100, warmup=50, doublings=None))


@pytest.mark.parametrize(("count", "n_fixed", "shrinks"), [(30, 2, False), (8, 12, True)])
def test_simulation_based_calibration_gives_uniform_ranks(count, n_fixed, shrinks):
    random, layout, ranks = np.random.default_rng(0), Layout(2 + n_fixed, 2, 3), []
    groups = np.minimum(np.arange(count) // (count // 2 - 1), 2)[::-1].copy()
    for _ in range(400):
        W = np.column_stack([np.ones(count), random.normal(size=(count, 1 + n_fixed))])
        tau, sigma = np.abs(random.normal(0, [0.5, 0.6])), np.abs(random.normal(0, 0.6, 3))
        scale = abs(random.normal(0, 0.4)) if shrinks else 0.4
        theta, u = random.normal(0, [0.5, 0.4, *[scale] * n_fixed]), random.normal(0, tau, (3, 2))
        nu = 2 + random.exponential(1.5)
        y = W @ theta + (W[:, :2] * u[groups]).sum(1) + sigma[groups] * random.standard_t(nu, count)
        truth = {"theta": theta, "u": u, "tau": tau, "sigma": sigma, "nu": nu, "scale": scale}
        chains = gibbs.Chains(Problem(W, y, groups, layout, PAPER, shrinks), 1, random)
        chains.draw(1, 300)
        ranks.append((chains.draw(19, 40)[0] < layout.join(truth)).sum(axis=0))
    by_parameter = np.transpose(ranks)[: None if shrinks else -1]
    p = [stats.chisquare(np.bincount(each // 2, minlength=10)).pvalue for each in by_parameter]
    assert min(p) > 0.01 / len(p)


@pytest.mark.filterwarnings("ignore")
def test_the_posterior_is_pymcs():
    pytest.importorskip("pymc")
    X, y = stands(45)
    settings = {"varying": "a", "fixed": "b", "selection": "shrink"}
    ours = zoo.create("bhm", **settings).fit(X, y).posterior().summary
    brief = {"chains": 2, "draws": 500, "warmup": 400, "doublings": None}
    theirs = zoo.create("bhm", sampler="nuts", **brief, **settings).fit(X, y).posterior().summary
    error = ours["sd"] * np.sqrt(1 / ours["ess_bulk"] + 1 / theirs["ess_bulk"])
    assert ((ours["mean"] - theirs["mean"]).abs() < 4 * error).all()
    np.testing.assert_allclose(ours["sd"], theirs["sd"], rtol=0.25)


@pytest.mark.filterwarnings("ignore")
def test_the_diagnostics_are_arvizs():
    arviz = pytest.importorskip("arviz")
    model = zoo.create("bhm", varying="a", fixed="b").fit(*stands())
    with arviz.rc_context({"stats.ci_prob": 0.9}):  # which sets the tails at 5% and 95%
        expected = arviz.summary(model.to_inference_data(), round_to="none")
    found = model.posterior().summary.set_index("parameter")
    assert set(found.index) == set(expected.index) >= {"nu", "b[oak, a]", "sigma_b[a]", "beta[b]"}
    np.testing.assert_allclose(found["rhat"][expected.index], expected["r_hat"], atol=2e-4)
    for name in ("ess_bulk", "ess_tail"):
        np.testing.assert_allclose(found[name][expected.index], expected[name], rtol=0.02)


def test_the_diagnostics_of_known_chains():
    draws = np.random.default_rng(0).normal(size=(4, 5000, 3))
    for step in range(1, 5000):
        draws[:, step, 1] += 0.8 * draws[:, step - 1, 1]
    draws[0, :, 2] += 1
    found = convergence(draws)
    assert list(found["ess_bulk"][:2]) == pytest.approx([20_000, 20_000 / 9], rel=0.15)
    assert list(found["rhat"] > 1.01) == [False, False, True]


def test_it_runs_on_until_it_converges_or_says_that_it_did_not():
    X, y = stands()
    with pytest.warns(zoo.ZooWarning, match="did not converge"):
        assert not zoo.create("bhm", varying="a", draws=250, doublings=0).fit(X, y).converged_
    assert zoo.create("bhm", varying="a", draws=250).fit(X, y).posterior().converged


def test_predictive_intervals_cover_new_plots_with_outliers():
    held = []
    for world in range(20):
        model = zoo.create("bhm", varying="a", fixed="b").fit(*stands(world=world))
        X, y = stands(600, 1, world)
        interval = model.predict_interval(X)
        held.append(np.mean((interval["lower"] <= y) & (y <= interval["upper"])))
    assert 0.87 < np.mean(held) < 0.93


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_intervals_are_those_of_all_the_draws(level):
    model = zoo.create("bhm", varying="a", fixed="b").fit(*stands())
    X = stands(6, 1)[0].assign(a=[0, 1, -2, 3, 8, 30])
    chains, means = model.posterior().chains, model.predict_draws(X, 4000).astype(float)
    shares, expected = [(1 - level) / 2, (1 + level) / 2], []
    for own, group in zip(means.T, X["_group"], strict=True):
        mixture = stats.t(
            chains["nu"].ravel(), own, model.y_sd_ * chains[f"sigma[{group}]"].ravel()
        )
        gap = lambda at, share: mixture.cdf(at).mean() - share  # noqa: B023, E731
        expected.append(np.ptp([optimize.brentq(gap, -3000, 3000, (share,)) for share in shares]))
    found, credible = model.predict_interval(X, level), model.predict_credible(X, level)
    np.testing.assert_allclose((found["upper"] - found["lower"])[:4], expected[:4], rtol=0.01)
    np.testing.assert_allclose(found["upper"] - found["lower"], expected, rtol=0.06)
    widths = np.ptp(np.quantile(means, shares, axis=0), axis=0)
    np.testing.assert_allclose(
        credible["credible_upper"] - credible["credible_lower"], widths, 0.08
    )
    np.testing.assert_allclose(found["prediction"], means.mean(axis=0), rtol=1e-5)


def test_a_new_group_comes_from_the_population_with_a_wider_interval():
    model = zoo.create("bhm").fit(*stands(world=3))
    new = pd.DataFrame({"a": 0.0, "b": 0.0, "_group": ["oak", "pine", "mixed", "larch", None]})
    found = model.predict_interval(new)
    width, prediction = found["upper"] - found["lower"], found["prediction"]
    assert width[3] == width[4] > width[:3].max()
    assert prediction[3] == pytest.approx(prediction[:3].mean(), abs=3)


def test_awkward_tables_fit():
    X, y = stands(40)
    X = X.assign(constant=1.0, again=X["a"], kind=X["_group"])
    X.loc[0, ["_group", "kind"]] = "alone"
    with warnings.catch_warnings(action="error"):
        for settings in (
            {},
            {"selection": "stepwise"},
            {"varying": "a,again,constant", "fixed": "*"},
        ):
            model = zoo.create("bhm", **settings).fit(X, y)
            assert model.converged_ and model.score(X, y) > 0.6 and "kind" not in model.fixed_


@pytest.mark.parametrize("grouped", [False, True])
def test_treeless_plots_do_not_flatten_the_slopes(grouped):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"cover": random.random(200)})
    y = np.where(random.random(200) < X["cover"] ** 2, random.gamma(4, 30, 200), 0)
    X = X.assign(_group=np.arange(200) % 20) if grouped else X
    model = zoo.create("bhm").fit(X, y)
    assert model.converged_ and model.predict(X).mean() == pytest.approx(y.mean(), rel=1e-4)
    assert model.score(X, y) > 0.9 * zoo.create("ols").fit(X[["cover"]], y).score(X[["cover"]], y)


def test_skewed_errors_leave_the_mean_and_its_interval_right():
    found, middle = [], pd.DataFrame({"a": [0.5]})
    for random in np.random.default_rng(0).spawn(100):
        X = pd.DataFrame({"a": random.random(50)})
        y = (50 + 100 * X["a"]) * random.lognormal(-0.18, 0.6, 50)
        model = zoo.create("bhm", chains=1, doublings=None).fit(X, y)
        found.append(model.predict_credible(middle).iloc[0])
    mean, lower, upper = np.transpose(found)
    assert mean.mean() == pytest.approx(100, abs=3)
    assert np.mean((lower < 100) & (upper > 100)) > 0.82
    assert model.predict(middle) > model.set_params(shift=False).fit(X, y).predict(middle)


def test_plots_without_a_group_are_a_group_and_a_recoded_group_is_no_feature():
    X, y = stands(world=3)
    gaps = X.assign(_group=X["_group"].replace("oak", None))
    expected = zoo.create("bhm").fit(X, y).predict(X)
    np.testing.assert_allclose(zoo.create("bhm").fit(gaps, y).predict(gaps), expected, atol=0.5)
    X["code"] = np.r_[2, 2, np.arange(2, 90) % 3]
    assert zoo.create("bhm", fixed=X.columns.drop("_group")).fit(X, y).fixed_ == ["a", "b"]


def test_the_default_copes_with_more_features_than_plots():
    X, y = noise_table(260, 200)
    assert zoo.create("bhm").fit(X[:60], y[:60]).score(X[60:], y[60:]) > -0.15


def test_stepwise_finds_a_slope_that_only_one_group_has():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(90, 3)), columns=list("abc")).assign(_group=[0, 1] * 45)
    y = X["a"] * np.where(X["_group"], 1, -1) + random.normal(0, 0.2, 90)
    model = zoo.create("bhm", selection="stepwise").fit(X, y)
    slopes = model.posterior().effects.set_index(["term", "group"])["mean"]["a"]
    assert "a" in model.varying_ and list(slopes[["0", "1"]]) == pytest.approx([-1, 1], abs=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"varying": "c"}, "varying names 'c'"),
        ({"sampler": "hmc"}, "Choose from 'gibbs', 'nuts'"),
        ({"prior_error": 0}, "prior_error cannot be 0"),
        ({"draws": 1.5}, "draws cannot be 1.5"),
        ({"draws": 10**8}, "too many"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.create("bhm", **settings).fit(*stands())


def test_norway_agrees_with_the_published_mixed_model(real_data):
    folder = real_data / "norway-nfi"
    plots = zoo.load_plots(
        folder / "plots.csv", target="biomass_ha", features="mean_canopy_ht", group="domain_id"
    )
    model = zoo.create("bhm").fit(plots.X, plots.y)
    posterior, sd = model.posterior(), plots.y.std(ddof=0)
    slope = posterior.effects.set_index("term").loc["mean_canopy_ht"]
    assert slope["q5"] < 1.375782 < slope["q95"]
    chains = posterior.chains
    assert (
        np.quantile(chains["sigma_alpha"], 0.05)
        < 10.30361 / sd
        < np.quantile(chains["sigma_alpha"], 0.95)
    )
    squares = np.mean([chains[f"sigma[{group}]"] ** 2 for group in plots.X["_group"]], axis=0)
    low, high = np.quantile(np.sqrt(squares * chains["nu"] / (chains["nu"] - 2)), [0.025, 0.975])
    assert low < 49.85829 / sd < high  # at the 3rd percentile: a `nu` near 2 implies a vast SD
    residual_sds = (model.predict_draws(plots.X, 4000) - plots.y.to_numpy()).std(axis=1)
    assert np.quantile(residual_sds, 0.05) < 49.85829 < np.quantile(residual_sds, 0.95)
    domains = pd.read_csv(folder / "domains.csv").rename(columns={"domain_id": "_group"})
    found, published = (
        model.predict_credible(domains),
        pd.read_csv(folder / "published_estimates.csv"),
    )
    assert published["eblup"].between(found["credible_lower"], found["credible_upper"]).all()


def test_a_study_has_the_posterior_and_both_kinds_of_interval(scene, scene_options, tmp_path):
    options = {"models": "bhm", "group": "forest_type", "effort": "quick", **scene_options}
    study = zoo.run(scene / "plots.csv", out=tmp_path, mask=scene / "mask.tif", **options)
    with rasterio.open(tmp_path / "map.tif") as dataset:
        bands = dict(zip(dataset.descriptions, dataset.read(), strict=True))
    assert list(bands)[5:] == ["credible_lower", "credible_upper"]
    assert not (bands["credible_upper"] >= bands["upper"]).any()
    assert "sigma[2]" in set(pd.read_csv(tmp_path / "parameters.csv")["parameter"])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "The sampler converged" in page and "from the posterior draws" in page
    assert study.totals["se_model"][0] == pytest.approx(study.summary["rmse"] / 150**0.5, rel=0.2)


def test_groups_that_the_rasters_lack_stop_bhm_and_stay_out_of_auto(scene, scene_options):
    options = {"group": "forest", "effort": "quick", **scene_options}
    with pytest.raises(zoo.InputError, match="--rasters forest=FILE"):
        zoo.run(scene / "plots.csv", models="bhm", out=scene.parent / "never", **options)
    assert "bhm" not in zoo.fit(scene / "plots.csv", **options).estimator_.weights_


def test_a_gap_in_the_groups_band_is_an_unknown_group(scene, tmp_path):
    with rasterio.open(scene / "forest_type.tif") as dataset:
        profile, codes = dataset.profile, dataset.read(1)
    codes[:15] = 0
    with rasterio.open(tmp_path / "kind.tif", "w", **profile | {"nodata": 0}) as dataset:
        dataset.write(codes, 1)
    rasters = [scene / "predictors.tif", tmp_path / "kind.tif"]
    options = {"target": "agb", "crs": "EPSG:32633", "rasters": rasters, "exclude": "kind"}
    model = zoo.fit(scene / "plots.csv", models="bhm", group="KIND", **options)
    plain = zoo.fit(scene / "plots.csv", models="ols", **options)
    mapped = [zoo.predict_raster(each, rasters)["prediction"].notnull() for each in (model, plain)]
    assert mapped[0].equals(mapped[1]) and mapped[0][:15].any()


def test_auto_gains_from_groups_and_still_predicts_without_them():
    (X, y), (new, truth) = stands(world=3), stands(300, 1, 3)
    table = X.rename(columns={"_group": "kind"}).assign(agb=y)
    model = zoo.fit(table, target="agb", features="a,b", group="kind", effort="quick")
    assert model.estimator_.weights_["bhm"] > 0.7
    with pytest.warns(zoo.ZooWarning, match="has no 'kind'"):
        found = zoo.predict_table(model, new[["a", "b"]])
    assert np.mean((found["lower"] <= truth) & (truth <= found["upper"])) > 0.85
