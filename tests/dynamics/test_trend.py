import geopandas
import numpy as np
import pandas as pd
import pymannkendall
import pytest
import rasterio
import shapely
import xarray as xr
from affine import Affine
from helpers import CELL, NORTH, UTM, WEST, read_tif, write_tif
from scipy import stats
from typer.testing import CliRunner

import zoo
from zoo.cli import app

YEARS = np.array([2010, 2011, 2013, 2014, 2016, 2019, 2020, 2021])
pytestmark = pytest.mark.filterwarnings("error::zoo.ZooWarning", "error::RuntimeWarning")


@pytest.fixture
def values():
    random = np.random.default_rng(0)
    slopes = random.normal(0, 2, (6, 8))
    return (100 + np.multiply.outer(YEARS - 2010, slopes) + random.normal(0, 4, (8, 6, 8))).astype(
        "float32"
    )


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stacked(values, path="stack.tif", years=YEARS, **profile):
    return write_tif(path, dict(zip(map(str, years), values, strict=True)), **profile)


def yearly(values, name="agb_{}.tif"):
    return [
        write_tif(name.format(year), {"lower": own - 9, "prediction": own})
        for year, own in zip(YEARS, values, strict=True)
    ]


def array(values, dim, labels):
    y, x = (CELL * (np.arange(size) + 0.5) for size in values.shape[1:])
    coords = {dim: labels, "y": NORTH - y, "x": WEST + x}
    return xr.DataArray(values, coords, name="agb", attrs={"crs": UTM, "units": "Mg/ha"})


def sen(values, years=YEARS):
    return stats.theilslopes(np.moveaxis(values, 0, -1).astype(float), years, axis=-1).slope


def cube(values):
    return array(values, "time", pd.to_datetime([f"{year}-01-01" for year in YEARS]))


def saved(data, path):
    data.to_netcdf(path)
    return path


FORMS = {
    "pattern": lambda v: (yearly(v) and "agb_{year}.tif", {}),
    "glob": lambda v: (yearly(v, "s2_{}_10m.tif") and "s2_*.tif", {}),
    "files in any order": lambda v: (yearly(v, "v2000_{}.tif")[::-1], {}),
    "bands in any order": lambda v: (stacked(v[::-1], years=YEARS[::-1]), {}),
    "prefixed": lambda v: (stacked(v, years=[f"ndvi_{year}" for year in YEARS]), {}),
    "two quantities": lambda v: (
        stacked([*-v, *v], years=[f"{name}_{year}" for name in ("evi", "ndvi") for year in YEARS]),
        {"band": "ndvi"},
    ),
    "unnamed": lambda v: (
        stacked(v, years="abcdefgh"),
        {"years": "2010-2011,2013,2014,2016,2019..2021"},
    ),
    "xarray by year": lambda v: (array(v, "year", YEARS), {}),
    "dataset by year": lambda v: (array(v, "year", YEARS).to_dataset(), {}),
    "xarray by time": lambda v: (cube(v), {}),
    "netcdf": lambda v: (saved(cube(v), "cube.nc"), {}),
    "netcdf files": lambda v: ([saved(cube(v)[:4], "a.nc"), saved(cube(v)[4:], "b.nc")], {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_series_gives_the_same_slopes(values, form):
    series, options = FORMS[form](values)
    found = zoo.trend(series, **options)
    np.testing.assert_allclose(found["sen_slope"], sen(values), atol=1e-6)
    assert found.attrs["intercept_at"] == "2010"


def test_real_dates_and_a_span_of_them(values):
    days = pd.to_datetime([f"{year}-{4 + year % 5:02}-15" for year in YEARS])
    path = stacked(values, years=days.strftime("LC08_%Y%m%d_ndvi"))
    found = zoo.trend(path, dates="2013..2021")
    years = days.year + (days.day_of_year - 1) / (365 + days.is_leap_year)
    np.testing.assert_allclose(found["sen_slope"], sen(values[2:], years[2:].to_numpy()), atol=1e-6)


def test_a_study_stands_for_its_maps(values, tmp_path):
    (tmp_path / "study").mkdir()
    yearly(values, "study/map_{}.tif")
    with pytest.raises(zoo.InputError, match="no finished study"):
        zoo.trend("study")
    (tmp_path / "study/summary.json").write_text('{"map": "map.tif"}')
    with pytest.raises(zoo.InputError, match="no maps by date"):
        zoo.trend("study")
    (tmp_path / "study/summary.json").write_text('{"map": "map_{year}.tif"}')
    np.testing.assert_allclose(zoo.trend("study")["sen_slope"], sen(values), atol=1e-6)


def test_the_file_over_several_blocks_with_a_mask_and_gaps():
    random = np.random.default_rng(1)
    values = (
        random.normal(50, 3, (8, 4, 1100))
        + np.multiply.outer(YEARS - 2010, np.r_[:1100] / 400)[:, None]
    )
    values = values.round().astype("int16")
    values[random.random(values.shape) < 0.05] = -1
    values[2:, 0, 0] = values[4:, 0, 1] = -1
    mask = np.ones((4, 1100), "uint8")
    mask[:, 512:1024] = mask[1, 3] = 0
    path = stacked(values, tiled=True)
    options = {"mask": write_tif("mask.tif", mask), "nodata": [-1], "unit": "Mg/ha"}
    with pytest.warns(zoo.ZooWarning, match="cells have fewer than 5 dates"):
        result = zoo.trend(path, "trend.tif", table="all.csv", **options)
    bands = dict(zip(result.bands, read_tif(result), strict=True))
    tested = (mask > 0) & ((values >= 0).sum(axis=0) >= 3)
    assert all((np.isnan(band) == ~tested).all() for band in bands.values())
    np.testing.assert_array_equal(bands["n"][tested], (values >= 0).sum(axis=0)[tested])
    adjusted = stats.false_discovery_control(bands["p_value"][tested])
    np.testing.assert_allclose(bands["p_adjusted"][tested], adjusted, 1e-6)
    assert result.rising == ((adjusted < 0.05) & (bands["sen_slope"][tested] > 0)).sum() > 0
    with rasterio.open(result) as file:
        units = dict(zip(file.descriptions, file.units, strict=True))
    assert [units[name] for name in ("sen_upper", "mean", "r2")] == ["Mg/ha/year", "Mg/ha", None]
    assert result.zones["mapped_ha"][0] == pytest.approx(mask.sum() * 0.09, 2e-3)


def test_a_dated_mask_makes_gaps_on_its_own_dates(values):
    inside = np.random.default_rng(2).random(values.shape) > 0.15
    inside |= inside.sum(axis=0) < 5
    for year, own in zip(YEARS, inside, strict=True):
        write_tif(f"forest_{year}.tif", own.astype("uint8"))
    expected = [
        stats.theilslopes(own[kept], YEARS[kept])[0]
        for own, kept in zip(values.reshape(8, -1).T, inside.reshape(8, -1).T, strict=True)
    ]
    months = pd.to_datetime([f"{year}-{month}-01" for year in YEARS for month in range(1, 13)])
    for series in (stacked(values), array(values.repeat(12, axis=0), "time", months)):
        found = zoo.trend(series, mask="forest_{year}.tif")
        np.testing.assert_array_equal(found["n"], inside.sum(axis=0))
        np.testing.assert_allclose(found["sen_slope"].to_numpy().ravel(), expected, atol=1e-4)
    with pytest.raises(zoo.InputError, match="also an input"):
        zoo.trend("stack.tif", "forest_2010.tif", mask="forest_{year}.tif", overwrite=True)
    with pytest.raises(zoo.InputError, match="nothing for the whole of 2012"):
        zoo.trend("stack.tif", years="2010-2017", mask="forest_{year}.tif")
    yearly(values)
    with pytest.raises(zoo.InputError, match=r"The mask .* has several bands"):
        zoo.trend("stack.tif", mask="agb_{year}.tif")


def test_an_undeclared_fill_is_reported_once(values):
    values[:2, 0, 0] = -9999
    with pytest.warns(zoo.ZooWarning, match="--nodata value=-9999") as warned:
        assert zoo.trend(stacked(values))["n"][0, 0] == 6
    assert len(warned) == 1
    assert zoo.trend("stack.tif", nodata=["value=-9999"])["n"][0, 0] == 6


def test_four_dates_cannot_be_significant(values):
    with pytest.warns(zoo.ZooWarning, match="Every cell has fewer than 5 dates"):
        assert zoo.trend(stacked(values), dates="2010..2014")["p_value"].min() > 0.05


def test_a_season_is_no_trend():
    months = pd.date_range("2010-07-01", "2016-06-01", freq="MS")
    season = np.array(10 * np.cos(months.month / 12 * 2 * np.pi + 1))
    rise = 0.5 * np.array(months.year + months.month / 12 - 2010)
    data = array(np.array([[season, season + rise]] * 2).transpose(2, 0, 1), "time", months)
    found = zoo.trend(data)
    np.testing.assert_allclose(found["sen_slope"][0], [0, 0.5], atol=1e-5)
    assert found["p_value"][0, 0] > 0.5 > 0.01 > found["p_value"][0, 1]
    with pytest.raises(zoo.InputError, match="3 years, since a season is no trend"):
        zoo.trend(data[6:30])


def interval(years, y, degree, target):
    """From NumPy's covariance of the coefficients."""
    coefficients, covariance = np.polyfit(years - 2015, y, degree, cov=True)
    freedom, at = len(y) - degree - 1, np.vander([target - 2015], degree + 1)[0]
    scatter = ((y - np.polyval(coefficients, years - 2015)) ** 2).sum() / freedom
    reach = stats.t.ppf(0.95, freedom) * np.sqrt(scatter + at @ covariance @ at)
    return at @ coefficients + np.array([0, -reach, reach])


def test_projections_and_their_intervals(values):
    values[1, 2, 3] = np.nan
    values[:, 0, 0] = 220 - 20 * (YEARS - 2010)
    names = [f"extrapolated_2036{end}" for end in ("", "_lower", "_upper")]
    found = zoo.trend(stacked(values), project=2036)
    known = YEARS != 2011
    expected = interval(YEARS[known], values[known, 2, 3].astype(float), 1, 2036)
    np.testing.assert_allclose(found[names].to_dataarray()[:, 2, 3], expected, 1e-5)
    assert (found[names].to_dataarray()[:, 0, 0] == 0).all()
    assert "no forecast" in found.attrs["extrapolation"]
    values[0, 5, 5] = -1
    assert zoo.trend(stacked(values), project=2036)[names[0]][0, 0] == pytest.approx(-300)


@pytest.mark.parametrize(("fit", "degree"), [("linear", 1), ("quadratic", 2)])
def test_zones_means_trends_and_projections(values, fit, degree):
    classes = np.tile(np.r_[[3] * 5, [7] * 3], (6, 1)).astype("uint8")
    zones = write_tif("zones.tif", classes)
    result = zoo.trend(stacked(values), "trend.tif", zones=zones, project=2025, fit=fit)
    table = pd.read_csv(result.table_path)
    assert table["zone"].unique().tolist() == ["all", "3", "7"]
    own, means = table[table["zone"] == "7"], values[:, :, 5:].mean(axis=(1, 2), dtype=float)
    assert own["time"][own["extrapolated"]].tolist() == [2022, 2023, 2024, 2025]
    np.testing.assert_allclose(own["mean"][:8], means, 1e-6)
    assert own["sen_slope"].iloc[0] == pytest.approx(stats.theilslopes(means, YEARS).slope, 1e-4)
    assert own["p_value"].iloc[0] == pytest.approx(pymannkendall.original_test(means).p)
    last = own[["mean", "mean_lower", "mean_upper"]].iloc[-1]
    np.testing.assert_allclose(last, interval(YEARS, means, degree, 2025), 1e-5)
    assert (np.diff((own["mean_upper"] - own["mean_lower"])[8:]) > 0).all()


def test_polygons_weigh_cells_as_totals_do(values):
    west = [WEST + 10, WEST + 100, WEST + 9000]
    shapes = [
        shapely.Polygon([(x, NORTH + 5), (x + 170, NORTH - 40), (x, NORTH - 140)]) for x in west
    ]
    zones = geopandas.GeoDataFrame({"name": ["a", "b", "off"]}, geometry=shapes, crs=UTM)
    found = zoo.trend(yearly(values), zones=zones)
    totals = zoo.totals("agb_2013.tif", zones=zones)
    np.testing.assert_allclose(found["zone_mean"].sel(time="2013"), totals["mean"], 1e-6)
    np.testing.assert_allclose(found["zone_mapped_ha"], totals["mapped_ha"], 1e-6)


def test_cells_that_go_missing_fake_no_trend_in_a_zone(values):
    still = np.repeat(np.linspace(10, 300, 48, dtype="float32").reshape(1, 6, 8), 8, axis=0)
    for date in range(1, 8):
        still[date:, 0, date] = still[date:, 1, date] = np.nan
    assert (np.diff(np.nanmean(still, axis=(1, 2))) > 0).all()
    with pytest.warns(match="fewer than 5"), pytest.warns(match="steadily from 100% to 71%"):
        table = zoo.trend(stacked(still), "still.tif", table="still.csv").zones
    np.testing.assert_allclose(table["mean"], 155, 1e-6)
    assert (table["sen_slope"][0], table["p_value"][0]) == (0, 1)
    assert table["observed_share"].iloc[-1] == pytest.approx(34 / 48)

    values[np.isnan(still)] = values[4, 1:] = values[4, 0, :4] = np.nan
    with pytest.warns(zoo.ZooWarning, match="fewer than 5"):
        means = zoo.trend(stacked(values), table="gappy.csv")["zone_mean"][0]
    date, cell = np.nonzero(~np.isnan(flat := values.reshape(8, -1)))
    design = np.hstack([np.eye(8)[date], np.eye(48)[cell]])
    effects = np.linalg.lstsq(design, flat[date, cell].astype(float))[0]
    expected = np.where(np.arange(8) == 4, np.nan, effects[:8] + effects[8:].mean())
    np.testing.assert_allclose(means, expected, 1e-6)


def test_correlation_with_a_finer_grid_over_the_shared_years(values):
    other = np.random.default_rng(1).normal(size=(9, 6, 8)).astype("float32")
    other[:, 0, 0] = 0.1
    values[3, 2, 2] = np.nan
    fine = Affine(CELL / 3, 0, WEST, 0, -CELL / 3, NORTH)
    stacked(other.repeat(3, 1).repeat(3, 2), "gpp.tif", range(2012, 2021), transform=fine)
    found = zoo.trend(stacked(values), against="gpp.tif", table="all.csv")
    a, b = values[2:7].astype(float), other[YEARS[2:7] - 2012].astype(float)
    for row, column in (2, 2), (4, 7):
        known = ~np.isnan(a[:, row, column])
        expected = *stats.pearsonr(a[known, row, column], b[known, row, column]), known.sum()
        own = [found[f"correlation{end}"][row, column] for end in ("", "_p", "_n")]
        np.testing.assert_allclose(own, expected, 1e-4)
    assert np.isnan(found["correlation"][0, 0])
    of_means = stats.pearsonr(found["zone_mean"][0, 2:7], b.mean(axis=(1, 2)))[0]
    assert found["zone_correlation"][0] == pytest.approx(of_means, 1e-4)


def cut_short(values):
    stacked(np.tile(values, (1, 40, 40)))
    rasterio.shutil.copy("stack.tif", "cut.tif", driver="COG")
    with open("cut.tif", "r+b") as file:  # noqa: PTH123
        file.truncate(8000)
    return "cut.tif"


ELSEWHERE = Affine(CELL, 0, WEST + 9000, 0, -CELL, NORTH)
BAD = {
    "needs 3 dates": lambda v: {"dates": "2010,2011"},
    "gives one date": lambda v: {"series": yearly(v)[0]},
    "No file matches": lambda v: {"series": "none_*.tif"},
    "do not give each a date": lambda v: {"series": stacked(v, years="abcdefgh")},
    "gives 3 dates for the 8 bands": lambda v: {"years": "2001-2003"},
    "--years cannot be": lambda v: {"years": "2003-2001"},
    "are both of 2001": lambda v: {"years": "2001,2001-2007"},
    "has its own dates": lambda v: {"series": cube(v), "years": "2001-2008"},
    "cut.tif.*cut short": lambda v: {"series": cut_short(v)},
    "No cell of": lambda v: {"mask": write_tif("mask.tif", np.zeros((6, 8), "uint8"))},
    "--project cannot be 2021": lambda v: {"project": 2021},
    "--zones or --table": lambda v: {"project": 2030, "fit": "quadratic"},
    "Did you mean 'linear'": lambda v: {"fit": "liner"},
    "--level 90": lambda v: {"level": 90},
    "also an input": lambda v: {"out": "stack.tif", "overwrite": True},
    "End it in .csv": lambda v: {"table": "zones.gpkg"},
    "--bins": lambda v: {"zones": write_tif("dem.tif", v[0])},
    "3 shared years": lambda v: {"against": stacked(v, "gpp.tif", range(2020, 2028))},
    "the same place": lambda v: {"against": stacked(v, "gpp.tif", transform=ELSEWHERE)},
    "--against-years": lambda v: {"against": stacked(v, "gpp.tif", "abcdefgh")},
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named_and_writes_nothing(values, tmp_path, message):
    options = {"series": stacked(values), "out": "trend.tif"} | BAD[message](values)
    before = set(tmp_path.iterdir())
    with pytest.raises(zoo.InputError, match=message):
        zoo.trend(**options)
    assert set(tmp_path.iterdir()) == before


def test_the_command(values):
    dem = write_tif("dem.tif", values[0])
    words = ["trend", *yearly(values), "--out", "trend.tif", "--project", "2036"]
    result = CliRunner().invoke(app, [*words, "--zones", dem, "--bins", "100", "--unit", "Mg/ha"])
    assert result.exit_code == 0, result.exception
    for text in "48 cells over 8 dates", "dem under 100", "2036, extrapolated", "Wrote trend.csv":
        assert text in result.stdout
    np.testing.assert_allclose(read_tif("trend.tif")[0], sen(values), atol=1e-6)
    assert "--overwrite" in str(CliRunner().invoke(app, words).exception)


def test_three_dates_give_a_slope_without_bounds():
    values = np.random.default_rng(0).normal(100, 5, (3, 4, 5)).astype("float32")
    with pytest.warns(zoo.ZooWarning, match="fewer than 4 dates, too few for a 90% interval"):
        result = zoo.trend(stacked(values, years=YEARS[:3]), "trend.tif", table="all.csv")
    slope, *bounds = read_tif(result)[:3]
    assert np.isfinite(slope).all() and np.isnan(bounds).all()
    assert result.zones[["sen_lower", "sen_upper"]].isna().all(axis=None)


@pytest.mark.parametrize("gaps", [False, True])
def test_alaska_equals_scipy_and_pymannkendall(real_data, gaps):
    path, random = real_data / "alaska-ndvi-trend/ndvi-annual.tif", np.random.default_rng(0)
    values, years = read_tif(path), np.arange(1982, 2014)
    if gaps:
        kept = np.sort(random.choice(32, 22, replace=False))
        values, years = values[kept].round(1), years[kept]
        values[random.random(values.shape) < 0.2] = np.nan
        path = stacked(values, years=years)
    found = zoo.trend(path).to_dataarray().to_numpy()
    cells = np.argwhere(~np.isnan(found[0]))
    assert len(cells) == 31_486
    for row, column in random.choice(cells, 150):
        y = values[:, row, column].astype(float)
        line = stats.theilslopes(y[y == y], years[y == y], 0.9)
        expected = line.slope, line.low_slope, line.high_slope, pymannkendall.original_test(y).p
        np.testing.assert_allclose(found[:4, row, column], expected, 1e-6, 1e-9)
