import numpy as np
import pandas as pd
import pytest
from affine import Affine
from helpers import CELL, NORTH, WEST, read_tif, write_tif
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import ttest_ind
from typer.testing import CliRunner

import zoo
from zoo import InputError
from zoo.cli import app
from zoo.dynamics.change.persistence import Persistence
from zoo.dynamics.change.plots import check_by
from zoo.mapping.totals.errors import PlotErrors

MODES = ["growth", "cover_loss", "expansion", "forest_loss", "remainder"]
HECTARES = 0.09 / 0.9996**2  # on the central meridian of a UTM zone


def write_years(folder, name, before, after, **profile):
    for year, values in [(2010, before), (2020, after)]:
        write_tif(folder / f"{name}_{year}.tif", np.atleast_2d(values).astype("float32"), **profile)
    return str(folder / f"{name}_{{year}}.tif")


def test_the_modes_are_the_papers(tmp_path):
    maps = write_years(
        tmp_path, "agb", [100, 100, 10, 100, 100, 10], [150, 80, 50, np.nan, 120, 20]
    )
    cover = write_years(tmp_path, "cover", [20, 90, 19, 50, 80, 0], [60, 20, 20, 5, 80, 10])
    result = zoo.change(maps, cover=cover, unit="Mg/ha", carbon_fraction=0.5, out=tmp_path / "out")
    whole = result.table.iloc[0]
    by_hand = np.array([90 - 20, 16 - 90, 10 - 1.9, 0 - 50, 96 - 80 + 2]) * 0.5 * HECTARES
    np.testing.assert_allclose(whole[MODES].astype(float), by_hand, rtol=1e-5)
    assert whole["remainder_ha"] == pytest.approx(2 * HECTARES, rel=1e-5)
    assert (whole["from"], whole["to"], whole["total_unit"]) == ("2010", "2020", "Mg C")
    assert read_tif(result.map)[3, 0].tolist() == [1, 2, 3, 4, 0, 0]


@settings(max_examples=8)
@given(st.integers(0, 1000), st.floats(0.05, 0.9))
def test_modes_and_zones_add_up_to_the_whole(tmp_path_factory, seed, least):
    folder, random = tmp_path_factory.mktemp("change"), np.random.default_rng(seed)
    density, shares = random.uniform(0, 300, (2, 9, 11)), random.uniform(0, 1, (2, 9, 11)).round(1)
    zones = write_tif(folder / "zones.tif", random.integers(1, 4, (9, 11)).astype("uint8"))
    maps, cover = write_years(folder, "agb", *density), write_years(folder, "cover", *shares)
    table = zoo.change(maps, cover=cover, forest_cover=least, zones=zones).table
    stocks = (0.47 * HECTARES * density * shares).sum(axis=(1, 2))
    np.testing.assert_allclose(table.loc[0, ["before", "after"]].astype(float), stocks, rtol=1e-5)
    np.testing.assert_allclose(table[MODES].sum(axis=1), table["change"], atol=1e-6)
    np.testing.assert_allclose(table["after"] - table["before"], table["change"], atol=1e-3)
    np.testing.assert_allclose(table[MODES][1:].sum(), table[MODES].iloc[0], atol=1e-6)


def test_every_form_of_input_gives_one_answer(tmp_path):
    random = np.random.default_rng(0)
    density = random.uniform(0, 300, (2, 6, 8)).astype("float32")
    shares = random.integers(0, 101, (2, 6, 8)) / 100
    maps, cover = write_years(tmp_path, "agb", *density), write_years(tmp_path, "cover", *shares)
    expected = zoo.change(maps, cover=cover).table[["change", *MODES]]
    bands = write_tif(tmp_path / "bands.tif", {"agb_2020": density[1], "agb_2010": density[0]})
    finer = np.kron(100 * shares, np.ones((1, 2, 2)))
    percent = write_years(
        tmp_path, "tcc", *finer, transform=Affine(CELL / 2, 0, WEST, 0, -CELL / 2, NORTH)
    )
    files = [tmp_path / f"{name}_{year}.tif" for name in ("agb", "cover") for year in (2010, 2020)]
    for result in [zoo.change(bands, cover=percent), zoo.change(*files[:2], cover=files[2:])]:
        pd.testing.assert_frame_equal(result.table[["change", *MODES]], expected, rtol=1e-5)


def test_only_biomass_becomes_carbon(tmp_path):
    maps = write_years(tmp_path, "agb", [100], [200])
    for unit, amount, factor in [
        ("t/ha", "t C", 0.47),
        ("Mg C/ha", "Mg C", 1),
        ("m3/ha", "m3", 1),
        ("kg/m2", "kg C", 4700),
    ]:
        whole = zoo.change(maps, unit=unit).table.iloc[0]
        assert (whole["change"], whole["total_unit"]) == (
            pytest.approx(100 * factor * HECTARES, rel=1e-5),
            amount,
        )


def test_a_cell_of_one_date_is_left_out_of_both(tmp_path):
    maps = write_years(tmp_path, "agb", [100, 500], [110, np.nan])
    with pytest.warns(zoo.ZooWarning, match="50% of the cells"):
        whole = zoo.change(maps, unit="Mg C/ha").table.iloc[0]
    assert whole["change_mean"] == pytest.approx(10)
    assert "50% is mapped; cells with one date only are left out, which held 45" in whole["note"]


@pytest.mark.filterwarnings("ignore::zoo.ZooWarning")
def test_it_does_not_matter_how_other_land_is_stored(tmp_path):
    before, after = np.array([[100, 80, 0, 0, 0], [110, 0, 30, 0, 0]], float)
    full = write_years(tmp_path, "agb", before, after)
    forest = write_years(tmp_path, "forest", *np.where([before, after], [before, after], np.nan))
    cover = write_years(tmp_path, "cover", *(100 * np.sign([before, after])))
    expected = zoo.change(full, cover=cover).table[["change", "change_mean", *MODES]]
    for maps, nodata in [(forest, ()), (full, ["0.0"])]:
        found = zoo.change(maps, cover=cover, nodata=nodata).table
        pd.testing.assert_frame_equal(found[expected.columns], expected)
    masked = zoo.change(forest, mask=cover).table
    flagged = write_years(tmp_path, "tcc", [100, 100, 0, 0, 200], [100, 0, 100, 0, 200])
    for found in masked, zoo.change(full, cover=flagged).table:
        assert found["change"][0] == pytest.approx(expected["change"][0])


def test_impact_against_control(tmp_path):
    changes = np.array([12, 15, 11, 3, 5, 1.0])
    maps = write_years(tmp_path, "agb", np.full(6, 50), 50 + changes)
    zones = write_tif(tmp_path / "zones.tif", np.arange(1, 7, dtype="uint8")[None])
    words = ["change", maps, "--unit", "Mg C/ha", "--zones", str(zones), "--impact", "1,2,3"]
    printed = CliRunner().invoke(app, [*words, "--out", str(tmp_path / "out")]).output
    effect = pd.read_csv(tmp_path / "out" / "baci.csv").iloc[2]
    assert "The effect is 9.667 Mg C/ha." in printed
    assert effect["change"] == pytest.approx(29 * HECTARES, rel=1e-5)
    assert effect["p_between_zones"] == pytest.approx(
        ttest_ind(changes[:3], changes[3:], equal_var=False).pvalue
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"start": 2015}, "--from cannot be 2015. Give one of 2010, 2020"),
        ({"start": 2020, "end": 2010}, "Put the earlier first"),
        ({"unit": "m"}, "amount per area"),
        ({"unit": "Mg C/ha", "carbon_fraction": 0.5}, "no biomass"),
        ({"cover": "height_{year}.tif"}, "holds 300"),
        ({"cover": ["mixed_2020.tif", "mixed_2010.tif"]}, "Put the earlier first"),
        ({"unit": "Mg/ha/yr"}, "amount per area"),
        ({"nodata": ["abg=0"]}, "names no band"),
        ({"cover": "mixed_{year}.tif"}, "both as percent"),
        ({"impact": "1"}, "needs --zones"),
        ({"impact": "7", "zones": "zones.tif"}, "no zone"),
        ({"impact": "1", "control": "1,2", "zones": "zones.tif"}, "in both"),
        ({"level": 0.5}, "sums only"),
    ],
)
def test_bad_input_names_its_cause(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    maps = write_years(tmp_path, "agb", [100, 50], [200, 50])
    write_years(tmp_path, "mixed", [0.5, 1], [50, 100])
    write_years(tmp_path, "height", [200, 300], [200, 300])
    write_tif(tmp_path / "zones.tif", np.array([[1, 2]], "uint8"))
    with pytest.raises(InputError, match=cause):
        zoo.change(maps, out="out", **options)
    assert not (tmp_path / "out").exists()


def test_the_plots_check_is_a_paired_or_a_two_sample_difference():
    random = np.random.default_rng(0)
    errors = random.normal(0, 30, 50) + random.normal(0, 5, (2, 50))
    plots = pd.DataFrame({"year": np.repeat([2010, 2020], 50), "error": errors.ravel()})
    paired = check_by(plots.assign(unit=np.tile(np.arange(50), 2)), 2010, 2020)
    assert paired.value == pytest.approx(np.diff(errors.mean(axis=1))[0])
    assert paired.variance == pytest.approx(np.diff(errors, axis=0).var(ddof=1) / 50)
    apart = plots.assign(unit=np.arange(100))
    assert check_by(apart, 2010, 2020).variance == pytest.approx(
        errors.var(axis=1, ddof=1).sum() / 50, rel=0.02
    )
    assert check_by(apart, 2000, 2030).value == pytest.approx(3 * paired.value)
    assert check_by(apart[:50], 2010, 2020) is None


def test_remeasured_plots_show_how_much_of_an_error_lasts():
    random, date = np.random.default_rng(0), np.repeat([0, 1], 2000)
    points = np.tile(random.uniform(0, 1e4, (2000, 3)), (2, 1))
    residual = (random.normal(0, 2, 2000) + random.normal(0, 1, (2, 2000))).ravel()
    plots = PlotErrors(
        points, residual, 1 + 0 * residual, 0 * date, np.tile(np.arange(2000), 2), date
    )
    assert Persistence(plots, 5.0 * date, 5).of_a_cell == pytest.approx(0.8, abs=0.03)
    assert Persistence(plots, 5.0 * date, 10).of_a_cell == pytest.approx(0.64, abs=0.04)
