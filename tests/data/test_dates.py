import numpy as np
import pandas as pd
import pytest
import rasterio
from helpers import UTM, centres, ramp, write_tif
from hypothesis import given
from hypothesis import strategies as st

import zoo
from zoo import InputError
from zoo.data.dates import Date, chosen_dates, decimal_years, floored, places_among, stated_dates
from zoo.data.sources.patterns import files_by_date
from zoo.data.stack import Stack

DAYS = st.dates(pd.Timestamp("1980-01-01").date(), pd.Timestamp("2040-12-31").date())


@given(DAYS, st.integers(0, 86_390))
def test_a_moment_lies_in_its_own_day_month_and_year_and_no_other(day, seconds):
    years = decimal_years([pd.Timestamp(day) + pd.Timedelta(seconds=seconds)])
    for period, text in {"day": f"{day}", "month": f"{day:%Y-%m}", "year": f"{day:%Y}"}.items():
        own = Date.of(text)
        others = [
            Date(own.start - pd.Timedelta(days=1), own.start),
            Date(own.end, own.end + pd.Timedelta(days=1)),
        ]
        assert (str(own), own.period) == (text, period)
        assert places_among([others[0], own, others[1]], years) == [1]
        assert places_among(others, years) == [-1]
        if period != "day":
            assert floored(years, period) == [own.years]


def test_dates_are_chosen_by_year_month_day_and_span():
    days = stated_dates(["2019-12-30..2020-03-01"])
    assert len(days) == 63
    assert len(chosen_dates(days, ["2020-02"])) == 29
    assert [*map(str, chosen_dates(days, ["2019", "20200301"]))] == [
        "2019-12-30",
        "2019-12-31",
        "2020-03-01",
    ]
    assert [*map(str, stated_dates(["2018-2020"]))] == ["2018", "2019", "2020"]
    for wrong, cause in [
        ("2021", "rasters have 63 dates"),
        ("July", "cannot be"),
        ("2020..2019", "cannot be"),
    ]:
        with pytest.raises(InputError, match=cause):
            chosen_dates(days, [wrong])


def test_a_pattern_matches_only_whole_dates(tmp_path):
    for name in [
        "a_2019.tif",
        "a_2020.tif",
        "a_2020.tif.aux.xml",
        "a_20201.tif",
        "a_old.tif",
        "b_20200231.tif",
        "b_2020-02-29.tif",
    ]:
        (tmp_path / name).touch()
    assert [*map(str, files_by_date(tmp_path / "a_{year}.tif"))] == ["2019", "2020"]
    assert [*map(str, files_by_date(tmp_path / "b_{date}.tif"))] == ["2020-02-29"]
    (tmp_path / "b_20200229.tif").touch()
    with pytest.raises(InputError, match="both match"):
        files_by_date(tmp_path / "b_{date}.tif")


@pytest.fixture
def dated(tmp_path):
    for year in (2018, 2020, 2021):
        write_tif(tmp_path / f"ndvi_{year}.tif", ramp() + 1000 * year)
    return [tmp_path / "ndvi_{year}.tif", write_tif(tmp_path / "dem.tif", -ramp())]


def test_each_plot_reads_its_own_year_and_never_the_nearest(dated):
    dates = ["2018-12-31", "2019-01-01", "2019-12-31", "2020-01-01", "2021-06-01", "2022-01-01", ""]
    table = centres([0] * 7, range(7)).assign(date=dates)
    with pytest.warns(zoo.ZooWarning, match="4 with no date or no raster of its date"):
        found = zoo.extract(table, dated, crs=UTM, time="date")
    expected = [2018_000, np.nan, np.nan, 2020_003, 2021_004, np.nan, np.nan]
    np.testing.assert_array_equal(found["ndvi"], expected)
    assert zoo.extract(table, dated, crs=UTM, time="2020")["ndvi"].tolist() == [
        *range(2020_000, 2020_007)
    ]


def test_dropped_plots_are_counted_by_reason(dated):
    years = [2018, 2020, 2021] * 4 + [2019, 2019, np.nan]
    table = centres([1] * 15, range(15)).assign(year=years, agb=range(15), n=range(15))
    plots = zoo.load_plots(table, target="agb", rasters=dated, crs=UTM, time="year")
    assert plots.dropped.value_counts().to_dict() == {"no raster of its date": 2, "no date": 1}
    assert (plots.X["ndvi"] // 1000 == plots.X["_time"]).all()
    for options, cause in [({}, "Name the column"), ({"time": "n"}, "run from 0 to 14")]:
        with pytest.raises(InputError, match=cause):
            zoo.load_plots(table, target="agb", rasters=dated, crs=UTM, **options)


def test_the_finest_raster_sets_the_dates(dated, tmp_path):
    for number, day in enumerate(["20181231", "20190101", "20200101"]):
        write_tif(tmp_path / f"rain_{day}.tif", ramp() * 0 + number)
    rasters = [*dated, tmp_path / "rain_{date}.tif"]
    with Stack(rasters) as stack:
        assert [*map(str, stack.dates)] == ["2018-12-31", "2020-01-01"]
        assert stack.read(stack.grid.whole, "2020-01-01")[:, 0, 1].tolist() == [2020_001, -1, 2]
    with pytest.raises(InputError, match="gives only years"):
        zoo.extract(centres([0], [0]).assign(year=2020), rasters, crs=UTM, time="year")


def test_one_odd_year_does_not_set_the_grid_or_the_unit(tmp_path):
    for year, rows in [(2018, 5), (2019, 20), (2020, 20)]:
        write_tif(tmp_path / f"s_{year}.tif", {f"red_{year}": ramp()[:rows]})
    with pytest.warns(zoo.ZooWarning, match="s_2018.tif covers another area"):
        totals = zoo.totals(tmp_path / "s_{year}.tif", band="red")
    assert (totals["mapped_ha"] / 0.09).round().tolist() == [150, 600, 600]
    for year, unit in [(2019, "Mg/ha"), (2020, "kg/m2")]:
        with rasterio.open(tmp_path / f"s_{year}.tif", "r+") as dataset:
            dataset.units = [unit]
    with pytest.raises(InputError, match="at other dates"):
        zoo.totals(tmp_path / "s_{year}.tif", dates="2019..2020")
