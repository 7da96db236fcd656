import csv
import math
import sys
import time

import geopandas
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize, stats

import zoo
from zoo.cli import main
from zoo.runtime.threads import one_blas_thread
from zoo.sensors.allometry.equations import Equation

ERRORS = ["agb_se", "agb_se_shared"]


def chave(rho, D, H):
    return 0.0673 * (rho * D**2 * H) ** 0.976


def forest(n_plots=6, per_plot=40, seed=0):
    random, n = np.random.default_rng(seed), n_plots * per_plot
    plot, D = np.arange(n) // per_plot, 10 + random.gamma(1.5, 10, n).round(1)
    names = np.array(["Abies alba", "Abies grandis", "Fagus sylvatica", "Quercus robur"])
    kind = random.integers(4, size=n)
    H = 2.6 * D**0.62 * np.exp(random.normal(0, 0.1, n_plots)[plot] + random.normal(0, 0.15, n))
    return pd.DataFrame(
        {
            "plot": plot + 1,
            "species": names[kind],
            "dbh": D,
            "height": H.round(1),
            "wood_density": np.array([0.36, 0.4, 0.58, 0.62])[kind],
            "area": 0.1,
        }
    )


def by_plot(trees, kilograms):
    return (kilograms / trees["area"] / 1000).groupby(trees["plot"]).sum().to_numpy()


@pytest.fixture
def trees():
    return forest()


@pytest.fixture
def expected(trees):
    return by_plot(trees, chave(trees["wood_density"], trees["dbh"], trees["height"]))


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["zoo", "prepare", "plots", *map(str, words)])
        monkeypatch.setattr("zoo.cli.logging.Logger.addHandler", lambda *_: None)
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0.0673*(rho*D^2*H)^0.976", chave(0.6, 30, 20)),
        ("AGB = 0.0673(\N{GREEK SMALL LETTER RHO}D²H)^0.976", chave(0.6, 30, 20)),
        ("=0,0673 × POWER(WD·DBH**2·Ht; 0,976)", chave(0.6, 30, 20)),
        ("ln(B) = −2.1 + 2.4 lnD", math.exp(-2.1) * 30**2.4),
        ("log10 W = -1 + 2.4*lg(D)", 0.1 * 30**2.4),
        ("exp[-2 + 0.1 ln(D)^2]", math.exp(-2 + 0.1 * math.log(30) ** 2)),
        ("5×10⁻⁵ D^2H", 5e-5 * 900 * 20),
        ("-D^2 + 2^3^2 + 1e3 - 8/4/2", -900 + 512 + 1000 - 1),
        ("e^-1 * pi * min(D,25)", math.pi * 25 / math.e),
    ],
)
def test_equations_are_read_as_foresters_type_them(text, value):
    assert Equation.parse(text)({"D": 30.0, "H": 20.0, "rho": 0.6}) == pytest.approx(value)


@given(
    st.recursive(
        st.sampled_from(["D", "H", "2.5", "0.5"]),
        lambda parts: (
            st.tuples(parts, st.sampled_from(["+", "-", "*", "*-"]), parts).map("".join)
            | parts.map("({})".format)
            | parts.map("({})**2/H".format)
        ),
        max_leaves=8,
    )
)
def test_equations_follow_pythons_order_of_operations(text):
    values = {"D": 1.3, "H": 0.7}
    assert Equation.parse(text.replace("**", "^"))(values) == pytest.approx(eval(text, {}, values))


@given(st.text("DHe0.12+-*/^()=, ln²_'[", max_size=20))
def test_any_text_is_arithmetic_or_a_clear_error(text):
    try:
        value = Equation.parse(text)({"D": np.float64(2), "H": np.float64(3)})
    except zoo.InputError as error:
        assert "cannot be read" in str(error)
    else:
        assert np.asarray(value).dtype == float


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("open('made.txt', 'w')", "'open' is not known"),
        ("D.real", "out of place"),
        ("9^9^9^9^9", "gives inf for data row 1"),
        ("(" * 5000 + "D" + ")" * 5000, "over 150 parts"),
        ("(" * 149 + "D", r"a \) is missing"),
        ("log(D)", "ln in some papers"),
        ("sqrt(B) = D", "left side"),
        ("D^2/2H", "below the /"),
        ("1 - D", "Check its signs"),
        ("0.0001*D^2.4", "--biomass-unit"),
    ],
    ids=range(10),
)
def test_bad_equations_are_refused_at_once(trees, text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start = time.process_time()
    with pytest.raises(zoo.InputError, match=message):
        zoo.prepare_plots(trees, "plots.csv", equation=text)
    assert time.process_time() - start < 5 and not list(tmp_path.iterdir())


def test_chave_and_carbon(trees, expected):
    found = zoo.prepare_plots(trees)
    np.testing.assert_allclose(found["agb"], expected)
    np.testing.assert_allclose(found["carbon"], 0.47 * expected)
    np.testing.assert_allclose(found["agb_se_shared"], 0.1 * expected)
    assert list(found["n_trees"]) == [40] * 6 and "dbh" not in found


def test_nouragues_matches_a_separate_calculation(real_data):
    """Loops for the densities, and a mixed model with whole matrices for the heights."""
    path = real_data / "trees-allometry/trees.csv"
    rows = list(csv.DictReader(path.read_text().splitlines()))
    D, H = (np.array([float(row[n] or "nan") for row in rows]) for n in ("dbh_cm", "height_m"))
    plot, known = np.array([row["plot_id"] == "Plot2" for row in rows], int), np.isfinite(H)

    def density(tree):
        if tree["wood_density"]:
            return float(tree["wood_density"])
        donors = [row for row in rows if row["wood_density"]]
        if kin := {
            r["species"]: float(r["wood_density"]) for r in donors if r["genus"] == tree["genus"]
        }:
            return kin.get(tree["species"], np.mean([*kin.values()]))
        return np.mean(
            [float(r["wood_density"]) for r in donors if r["plot_id"] == tree["plot_id"]]
        )

    X, y = np.vander(np.log(D), 3), np.log(H[known])
    with one_blas_thread():
        spectrum, basis = np.linalg.eigh((plot[known, None] == plot[known]).astype(float))
    turned_X, turned_y = basis.T @ X[known], basis.T @ y

    def fit(log_variances):
        tree, site = np.exp(log_variances)
        v = tree + site * spectrum
        gram = turned_X.T @ (turned_X / v[:, None])
        beta = np.linalg.solve(gram, turned_X.T @ (turned_y / v))
        r = turned_y - turned_X @ beta
        return np.log(v).sum() + np.log(linalg.det(gram)) + r @ (r / v), beta, basis @ (r / v)

    best = optimize.minimize(lambda p: fit(p)[0], [-3, -5], method="Nelder-Mead").x
    (tree, site), (_, beta, weights) = np.exp(best), fit(best)
    effects, left = (
        site * np.bincount(plot[known], weights),
        1 / (1 / site + np.bincount(plot[known]) / tree),
    )
    H = np.where(known, H, np.exp(X @ beta + (effects + left / 2)[plot] + tree / 2))
    separate = np.bincount(plot, chave(np.array([*map(density, rows)]), D, H)) / 1000

    found = zoo.prepare_plots(path)
    np.testing.assert_allclose(found["agb"], separate, rtol=1e-5)
    assert found[["n_trees", "n_heights_filled", "n_densities_filled"]].sum().tolist() == [
        1051,
        163,
        153,
    ]
    assert found["lat"][0] == pytest.approx(4.0682465)

    table = pd.read_csv(path)
    for factor, unit in [(10, "mm"), (1 / 2.54, "in")]:
        with pytest.raises(zoo.InputError, match=f"--diameter-unit {unit}"):
            zoo.prepare_plots(table.assign(dbh_cm=table["dbh_cm"] * factor))


def test_equations_densities_and_carbon_by_species(trees):
    table = pd.DataFrame(
        {
            "Species": ["Abies", "abies grandis", "Fagus sylvatica", "*"],
            "equation": ["k*D^2.4", None, "chave2014", "ln(B) = -2 + 2.4*ln(D)"],
            "k": [0.08, 0.09, None, None],
            "Wood density (kg/m³)": [None, None, 550, None],
            "carbon_fraction": [0.51, None, 48, None],
        }
    )
    D, name = trees["dbh"], trees["species"]
    kg = (name.map({"Abies alba": 0.08, "Abies grandis": 0.09}).fillna(math.exp(-2)) * D**2.4).mask(
        name == "Fagus sylvatica", chave(0.55, D, trees["height"])
    )
    fraction = name.str[0].map({"A": 0.51, "F": 0.48, "Q": 0.45})
    trees.loc[name != "Fagus sylvatica", "height"] = np.nan  # their equations need none
    found = zoo.prepare_plots(
        trees.drop(columns="wood_density"), species_table=table, carbon_fraction=0.45
    )
    np.testing.assert_allclose(found["agb"], by_plot(trees, kg))
    np.testing.assert_allclose(found["carbon"], by_plot(trees, kg * fraction))
    assert found["n_heights_filled"].sum() == 0
    with pytest.raises(zoo.InputError, match="no equation for 'quercus robur'"):
        zoo.prepare_plots(trees, species_table=table[:3])


def test_a_species_table_that_does_nothing_is_refused(trees):
    for table, message in [
        ({"species": ["ABAL"], "carbon_fraction": [0.5]}, "No tree matches"),
        ({"species": ["Abies"], "eq": ["0.1*D^2.4"]}, "No column"),
        ({"species": ["*"], "a": [0.1], "b": [2.4]}, "nothing uses them"),
        ({"species": ["Abies", "Abies sp."], "cf": [0.5, 0.4]}, "repeats 'abies'"),
    ]:
        with pytest.raises(zoo.InputError, match=message):
            zoo.prepare_plots(trees, species_table=pd.DataFrame(table))


def test_density_gaps_take_the_closest_mean():
    names = ["Aa x", "Aa x", "Aa y", "Red oak", "Aa x", "Aa sp.", "Red maple", "indet", "Cc z"]
    given_ = [0.4, 0.5, 0.7, 0.9, *[np.nan] * 5]
    trees = pd.DataFrame(
        {"plot": [1] * 7 + [2, 3], "species": names, "wd": given_, "dbh": 20.0, "area": 1}
    )
    trees.loc[9] = [3, "Dd z", 0.3, 20.0, 1]
    filled = pd.Series([0.4, 0.5, 0.7, 0.9, 0.45, 0.575, 0.625, 0.56, 0.3, 0.3])
    found = zoo.prepare_plots(trees, equation="rho*D^2")
    np.testing.assert_allclose(found["agb"], by_plot(trees, filled * 400))
    assert list(found["n_densities_filled"]) == [3, 1, 1]
    assert (
        "1 from the genus mean, 2 from the plot mean, 1 from the overall"
        in found.attrs["notes"][-1]
    )


def test_biomass_from_volume_takes_the_dominant_species():
    table = pd.DataFrame(
        {"species": ["pine", "oak"], "a": [0.5, 1.1], "b": [20, 8], "cf": [0.52, 0.48]}
    )
    stands = pd.DataFrame(
        {
            "plot": [1, 1, 1, 2, 3],
            "species": ["oak", "Pine", "pine", "oak", None],
            "V (m³/ha)": [70, 40, 40, 100, 0],
        }
    )
    found = zoo.prepare_plots(stands, species_table=table)
    assert list(found["agb"]) == pytest.approx([95, 118, 0])
    assert list(found["carbon"]) == pytest.approx([95 * 0.52, 118 * 0.48, 0])
    assert found["agb_se"].isna().tolist() == [True, True, False]
    unlabelled = stands.rename(columns={"V (m³/ha)": "volume"})
    with pytest.raises(zoo.InputError, match="--volume-unit m3/ha"):
        zoo.prepare_plots(unlabelled, species_table=table, area=0.1)

    trees = forest()
    volume = 4e-5 * trees["dbh"] ** 2 * trees["height"]
    for given_, rows in [("4e-5*D^2*H", trees), ("stem", trees.assign(stem=volume))]:
        found = zoo.prepare_plots(rows, volume=given_, conversion="0.6,12")
        np.testing.assert_allclose(found["agb"], 0.6 * by_plot(trees, 1000 * volume) + 12)
        own = 0.6 * np.sqrt(np.expm1(0.357**2) * (100 * volume**2).groupby(trees["plot"]).sum())
        np.testing.assert_allclose(found["agb_se"], own)


def test_nests_and_areas_of_single_trees(trees):
    D, bare = trees["dbh"], trees.drop(columns="area")
    D.iloc[0] = bare.loc[0, "dbh"] = trees.loc[0, "dbh"] = 30
    trees["area"] = np.select([D >= 30, D >= 12], [0.1, math.pi / 100], np.inf)
    expected = by_plot(trees, chave(trees["wood_density"], D, trees["height"]))
    for found in (
        zoo.prepare_plots(bare, nests={30: "20x50", 12: "r10"}),
        zoo.prepare_plots(bare, nests=["12=314.159265 m²", "30=0,1"]),
        zoo.prepare_plots(trees[D >= 12]),
        zoo.prepare_plots(bare.assign(trees_per_ha=1 / trees["area"], plot_area=0.1)[D >= 12]),
    ):
        np.testing.assert_allclose(found["agb"], expected)


def test_a_count_is_as_many_rows(trees):
    tallied, repeated = (
        zoo.prepare_plots(each) for each in (trees.assign(count=2), pd.concat([trees] * 2))
    )
    pd.testing.assert_frame_equal(tallied.drop(columns="count"), repeated)


def test_treeless_plots_are_zero_and_keep_their_columns(trees, expected, tmp_path):
    listed = pd.DataFrame({"Plot ID": [f"{n:03}" for n in range(7, 0, -1)], "area_m2": 1000})
    listed = geopandas.GeoDataFrame(
        listed, geometry=geopandas.points_from_xy(range(7), [50] * 7), crs=4326
    )
    trees = trees.drop(columns="area").assign(crew=trees["plot"].where(trees.index % 40 == 0))
    zoo.prepare_plots(trees, tmp_path / "plots.csv", plots=listed)
    found = pd.read_csv(tmp_path / "plots.csv")
    np.testing.assert_allclose(found["agb"], [0, *expected[::-1]])
    assert list(found["lon"]) == [*range(7)] and list(found["crew"][1:]) == [6, 5, 4, 3, 2, 1]
    assert not found.loc[0, [*ERRORS, "carbon", "n_trees"]].any()
    with pytest.raises(zoo.InputError, match="has trees in '1', which"):
        zoo.prepare_plots(trees, plots=listed[:-1])


def test_rows_without_a_diameter_and_dead_trees(trees, expected):
    more = pd.DataFrame(
        {
            "plot": [1, 7, 8, 9],
            "species": ["Abies alba", "no trees", "Abies alba", "Abies alba"],
            "dbh": [50, None, None, 40],
            "status": ["Dead", None, None, "dead"],
        }
    )
    with pytest.warns(zoo.ZooWarning, match="1 trees have no 'dbh'"):
        found = zoo.prepare_plots(pd.concat([trees, more]))
    np.testing.assert_allclose(found["agb"], [*expected, 0, np.nan, 0])


def test_a_plot_with_an_unmeasured_tree_gets_no_biomass():
    second = {
        "gap": (None, 20, "live"),
        "dead": (None, 20, "dead"),
        "seedling": (None, 0.8, "live"),
        "zero": (0, None, "live"),
    }
    rows = [(plot, *tree) for plot, own in second.items() for tree in [(30, 25, "live"), own]]
    names = ["plot", "dbh_cm", "height_m", "status"]
    no_saplings = pd.DataFrame([("dead", None, None, None), ("new", 6, 7, None)], columns=names)
    with pytest.warns(zoo.ZooWarning) as caught:
        found = zoo.prepare_plots(
            [pd.DataFrame(rows, columns=names), no_saplings], area="400m2", equation="0.1*D^2.4"
        )
    assert any("1 of 5 plots get no biomass: 'gap'" in str(each.message) for each in caught)
    expected = 0.1 * np.array([np.nan, 30, 30, 30, 6]) ** 2.4 / 1000 / 0.04
    np.testing.assert_allclose(found["agb"], expected)
    assert found.loc[0, [*ERRORS, "carbon"]].isna().all()


def test_censuses_and_sites_are_not_added_up(trees, expected):
    twice = pd.concat([trees.assign(year=2015, lat=4.0), trees.assign(year=2020, lat=5.0)]).assign(
        lon=9
    )
    with pytest.raises(zoo.InputError, match="--plot 'plot,year'"):
        zoo.prepare_plots(twice)
    with pytest.raises(zoo.InputError, match="--plot 'plot,date'"):
        zoo.prepare_plots(
            twice.assign(year=twice["year"].map("{}-03-01".format)).rename(columns={"year": "date"})
        )
    with pytest.raises(zoo.InputError, match="kilometres apart"):
        zoo.prepare_plots(twice.drop(columns="year"))
    np.testing.assert_allclose(zoo.prepare_plots(twice, plot="plot,year")["agb"], [*expected] * 2)
    stems = zoo.prepare_plots(trees.assign(lon=9, lat=4 + trees.index % 2 * 2e-4))
    assert list(stems["lat"]) == pytest.approx([4.0001] * 6)


@pytest.mark.parametrize(
    ("column", "factor", "option", "unit"),
    [
        ("dbh", 10, "diameter", "mm"),
        ("dbh", 1 / 2.54, "diameter", "in"),
        ("dbh", 0.01, "diameter", "m"),
        ("height", 1 / 0.3048, "height", "ft"),
        ("height", 10, "height", "dm"),
        ("height", 100, "height", "cm"),
        ("wood_density", 1000, "density", "kg/m3"),
        ("area", 1e4, "area", "m2"),
    ],
)
def test_other_units_are_questioned_until_named(trees, expected, column, factor, option, unit):
    trees[column] *= factor
    with pytest.raises(zoo.InputError, match=rf"--{option}-unit [\w, ]*{unit}"):
        zoo.prepare_plots(trees)
    named = zoo.prepare_plots(trees, **{f"{option}_unit": unit})
    in_header = zoo.prepare_plots(trees.rename(columns={column: f"{column} ({unit})"}))
    np.testing.assert_allclose([named["agb"], in_header["agb"]], [expected] * 2)


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
@pytest.mark.parametrize(("factor", "unit"), [(10, "mm"), (1 / 2.54, "in")])
def test_diameters_are_questioned_without_heights_too(trees, factor, unit):
    trees = trees.drop(columns="height").assign(dbh=trees["dbh"] * factor)
    with pytest.raises(zoo.InputError, match=f"--diameter-unit {unit}"):
        zoo.prepare_plots(trees, equation="0.1*D^2.4")
    confirmed = zoo.prepare_plots(trees, equation="0.1*D^2.4", diameter_unit="cm")
    np.testing.assert_allclose(confirmed["agb"], by_plot(trees, 0.1 * trees["dbh"] ** 2.4))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("dbh", -1, "--nodata -1"),
        ("height", 250, "data row 4, which no tree has"),
        ("wood_density", 580, "data row 4, which no tree has"),
        ("plot", np.nan, "fill merged or blank cells down"),
    ],
)
def test_a_slip_is_named_by_its_row(trees, column, value, message):
    trees[column] = trees[column].mask(trees.index == 3, value)
    with pytest.raises(zoo.InputError, match=message):
        zoo.prepare_plots(trees)


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
@given(st.integers(0, 1000))
def test_the_order_of_rows_and_their_files_change_nothing(seed):
    trees, random = forest(4, 15), np.random.default_rng(seed)
    for name in ("height", "wood_density"):
        trees[name] = trees[name].mask(random.random(60) < 0.4)
    shuffled = trees.sample(frac=1, random_state=seed)
    lists = [shuffled[shuffled["plot"] > 2], shuffled[shuffled["plot"] <= 2]]
    found = zoo.prepare_plots(lists).sort_values("plot", ignore_index=True)
    pd.testing.assert_frame_equal(found, zoo.prepare_plots(trees), rtol=1e-4)


def felled(random, n=60):
    D = np.exp(random.uniform(np.log(8), np.log(110), n))
    H = 2.6 * D**0.62 * np.exp(random.normal(0, 0.25, n))
    mass = 0.05 * (D**2 * H) ** 0.95 * np.exp(random.normal(0, 0.3, n))
    return pd.DataFrame({"dbh": D, "height": H, "biomass_kg": mass})


def test_the_local_fit_matches_scipy():
    harvest = felled(np.random.default_rng(1))
    x, y = np.log(harvest["dbh"] ** 2 * harvest["height"]), np.log(harvest["biomass_kg"])
    line, fit = stats.linregress(x, y), zoo.fit_allometry(harvest)
    residuals = y - line.intercept - line.slope * x
    assert fit.terms == ("ln(D^2*H)",) and len(fit.candidates) == 4
    assert list(fit.coefficients) == pytest.approx([line.intercept, line.slope])
    assert list(np.diag(fit.covariance) ** 0.5) == pytest.approx(
        [line.intercept_stderr, line.stderr]
    )
    assert fit.correction == pytest.approx(np.exp(residuals @ residuals / 58 / 2))
    likelihood = stats.norm.logpdf(residuals, scale=residuals.std(ddof=0)).sum()
    assert fit.candidates["aic"][0] == pytest.approx(6 - 2 * likelihood)
    assert Equation.parse(fit.equation)({"D": 30.0, "H": 20.0}) == pytest.approx(
        fit.predict(30, 20)
    )
    with pytest.raises(zoo.InputError, match="a fit needs 10"):
        zoo.fit_allometry(harvest[:9])


def test_a_harvest_is_fitted_on_what_the_tree_list_has(trees):
    harvest = felled(np.random.default_rng(1))
    found = zoo.prepare_plots(trees.drop(columns="height"), harvest=harvest)
    fit = zoo.fit_allometry(harvest.drop(columns="height"))
    np.testing.assert_allclose(found["agb"], by_plot(trees, fit.predict(trees["dbh"])), rtol=1e-6)
    with pytest.warns(zoo.ZooWarning, match="outside the harvested"):
        zoo.prepare_plots(trees, harvest=harvest[harvest["dbh"] < 30])


def test_errors_match_a_simulation_of_their_sources(trees):
    trees["wood_density_sd"] = 0.05
    found = zoo.prepare_plots(trees, equation_error=0.04)
    random, (kind, _) = np.random.default_rng(0), pd.factorize(trees["species"])
    rho = trees["wood_density"].to_numpy() + random.normal(0, 0.05, (20_000, 4))[:, kind]
    kg = chave(rho, trees["dbh"].to_numpy(), trees["height"].to_numpy())
    kg *= random.normal(1, 0.04, (20_000, 1))
    alike = kg.reshape(-1, 6, 40).sum(axis=2) / 100
    whole = (kg * random.lognormal(-(0.357**2) / 2, 0.357, kg.shape)).reshape(-1, 6, 40).sum(
        axis=2
    ) / 100
    np.testing.assert_allclose(np.hypot(*found[ERRORS].T.to_numpy()), whole.std(axis=0), rtol=0.025)
    assert found["agb_se_shared"].sum() == pytest.approx(alike.sum(axis=1).std(), rel=0.02)


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
@pytest.mark.parametrize("source", ["harvest", "heights", "densities"])
def test_errors_hold_over_repeated_inventories(source, repeats=70):
    """Each repeat draws a new truth and new measurements, and fits everything anew."""
    random, misses, stated = np.random.default_rng(0), [], []
    for seed in range(repeats):
        trees, options = forest(30, 20, seed), {"tree_error": 0, "equation_error": 0}
        trees["wood_density"] += random.normal(0, 0.05, 600)
        kg = chave(trees["wood_density"], trees["dbh"], trees["height"])
        if source == "harvest":
            options = {"harvest": felled(random, 30)}
            kg = (
                0.05 * (trees["dbh"] ** 2 * trees["height"]) ** 0.95 * random.lognormal(0, 0.3, 600)
            )
        else:
            name = {"heights": "height", "densities": "wood_density"}[source]
            trees[name] = trees[name].where(random.random(600) < 0.1)
        found = zoo.prepare_plots(trees, **options)
        misses.append(found["agb"] - by_plot(trees, kg))
        stated.append(found[ERRORS].T)
    misses, (own, shared) = np.array(misses), np.array(stated).swapaxes(0, 1)
    of_plots = np.sqrt(np.mean(misses**2) / np.mean(own**2 + shared**2))
    z = misses.sum(axis=1) / np.sqrt((own**2).sum(axis=1) + shared.sum(axis=1) ** 2)
    assert 0.9 < of_plots < 1.12 and abs(z.mean()) < 0.35 and 0.78 < z.std() < 1.25


def test_thick_trees_do_not_get_shorter():
    D = np.linspace(10, 60, 40)
    H = np.exp(3.2 - 0.4 * np.log(D / 45) ** 2)
    trees = pd.DataFrame({"plot": [0] * 40 + [1], "dbh": [*D, 200], "height": [*H, None]})
    with pytest.warns(zoo.ZooWarning, match="far outside the 10 to 60 cm"):
        found = zoo.prepare_plots(trees, area=1, density=0.5)
    assert found["agb"][1] == pytest.approx(chave(0.5, 200, math.exp(3.2)) / 1000, rel=1e-4)
    found = zoo.prepare_plots(trees, area=1, density=0.5, height_equation="H = 1.3 + 3*sqrt(D)")
    assert found["agb"][1] == pytest.approx(chave(0.5, 200, 1.3 + 3 * 200**0.5) / 1000)


def test_the_command_reads_a_field_sheet(cli, trees, expected, tmp_path):
    sheet = trees.drop(columns="area").assign(dbh=trees["dbh"] * math.pi)
    sheet.columns = ["Parcelle", "Espèce", "Girth [cm]", "Hauteur (m)", "WD"]
    text = "Inventaire 2024\n\n" + sheet.to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "trees.csv").write_text(text, encoding="cp1252")
    sheet.to_excel(tmp_path / "trees.xlsx", index=False)
    for name in ("trees.csv", "trees.xlsx"):
        status, out, _ = cli(name, "--area", "1000m2", "--out", "plots.csv", "--overwrite")
        assert status == 0 and "6 plots (0 without trees) from 240 trees" in out
        np.testing.assert_allclose(pd.read_csv("plots.csv")["agb"], expected)
    for words, message in [
        (["new.csv"], "--area"),
        (["trees.csv", "--overwrite"], "also an input"),
    ]:
        status, _, error = cli("trees.csv", "--out", *words)
        assert status == 2 and message in error and not (tmp_path / "new.csv").exists()


def test_the_errors_and_their_kin_are_no_features(trees):
    plots = zoo.prepare_plots(trees).assign(ndvi=np.arange(6))
    loaded = zoo.load_plots(plots, target="agb", exclude="plot,area")
    assert loaded.options.features == ("ndvi",)
    assert zoo.load_plots(plots, target="agb", features="n_trees").options.features == ("n_trees",)


def test_totals_include_the_shared_error(scene, scene_options, tmp_path):
    plots = pd.read_csv(scene / "plots.csv")
    options = {"models": "ols", "effort": "quick", "jobs": 1, "zone_column": "forest_type"}
    options |= scene_options | {"probability_sample": True}
    without = zoo.totals(plots, **options)
    plots.assign(agb_se_shared=0.08 * plots["agb"]).to_csv(tmp_path / "plots.csv", index=False)
    study = zoo.run(tmp_path / "plots.csv", out=tmp_path / "study", **options)
    found = study.totals
    assert list(found.columns.drop("se_allometry")) == list(without.columns)
    np.testing.assert_allclose(found["se_allometry"], 0.08 * without["mean"])
    parts = found[["se_model", "se_residual", "se_bias", "se_extrapolation", "se_allometry"]]
    np.testing.assert_allclose((parts**2).sum(axis=1) ** 0.5, found["se"])
    for mean in ("mean", "assisted_mean"):
        margin = np.hypot(without[f"{mean}_upper"] - without[mean], 1.644854 * 0.08 * without[mean])
        np.testing.assert_allclose(found[f"{mean}_upper"] - found[mean], margin, rtol=1e-6)
    report = (study.folder / "report.html").read_text(encoding="utf-8")
    assert "<th>Allometry</th>" in report and "No interval here includes" not in report


def test_totals_from_means_cover_a_truth_that_all_plots_miss_alike():
    random, means = np.random.default_rng(0), pd.DataFrame({"h": [15]})
    options = {"target": "agb", "features": "h", "means": means, "probability_sample": True}
    plots = pd.DataFrame({"h": random.uniform(0, 30, 200)})
    plots["agb"] = 50 + 8 * plots["h"] + random.normal(0, 10, 200)
    without = zoo.totals(plots, **options).iloc[0]
    found = zoo.totals(plots.assign(agb_se_shared=0.1 * plots["agb"]), **options).iloc[0]
    truths = random.normal(without["mean"], without["se"], 20_000) * random.normal(1, 0.1, 20_000)
    assert np.mean(
        (found["mean_lower"] < truths) & (truths < found["mean_upper"])
    ) == pytest.approx(0.9, abs=0.01)
    assert found["se"] ** 2 == pytest.approx(found["variance"])
    with pytest.raises(zoo.InputError, match="never negative"):
        zoo.totals(plots.assign(agb_se_shared=-1), **options)


def test_dead_trees_in_codes_and_repeated_lists_never_count_unasked():
    pair = pd.DataFrame({"plot": [1, 1, 2, 2], "dbh_cm": [20, 40, 25, 35]})
    options = {"area": "400m2", "equation": "0.1*D^2.4"}
    found = zoo.prepare_plots(pair.assign(status=[*"LDLL"]), **options)
    assert found["agb"][0] == pytest.approx(0.1 * 20**2.4 / 1000 / 0.04)
    with pytest.raises(zoo.InputError, match="which trees are dead"):
        zoo.prepare_plots(pair.assign(STATUSCD=[1, 2, 1, 1]), **options)
    with pytest.raises(zoo.InputError, match="trees of the same sizes"):
        zoo.prepare_plots([pair, pair.assign(dbh_cm=pair["dbh_cm"] + 2)], **options)
    with pytest.warns(zoo.ZooWarning, match="added up"):
        found = zoo.prepare_plots([pair, pair.assign(dbh_cm=[6, 7, 8, 9])], **options)
    assert list(found["n_trees"]) == [4, 4]
