import datetime
import logging
import shutil
import statistics
import warnings
import zipfile

import geopandas
import h5py
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine
from helpers import CELL, NORTH, UTM, WEST, write_tif
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Transformer
from typer.testing import CliRunner

import zoo
from zoo.cli import app
from zoo.data.tables import Table
from zoo.sensors.gedi.beams import Beam
from zoo.sensors.gedi.cells import best_of_each_cell

pytestmark = pytest.mark.filterwarnings("error::zoo.ZooWarning")

NAME = "GEDI04_A_2020036151358_O16515_02_T00198_02_002_02_V002.h5"
FIRST = 165150000200000001  # odd and above 2**53, so no float holds it
V003 = {
    "algorithm_run_flag": None,
    "l2_quality_flag": None,
    "l4_quality_flag": None,
    "l2_algrunflag": 1,
    "l2a_quality_flag_rel3": 1,
    "l4a_quality_flag_rel3": 1,
    "degrade_include_flag": 1,
    "elev_highestreturn_outlier_flag": 0,
}
L2A = dict.fromkeys(["agbd", "agbd_se", "algorithm_run_flag", "l2_quality_flag", "l4_quality_flag"])
SIDE, LEFT, TOP = 1000.89502335, -17367530.445, 7314540.831


def granule(path, n=10, beams=(0,), first=FIRST, **changes):
    """A simulated L4A granule of good shots. A change of None takes a variable out."""
    along = np.arange(n)
    with h5py.File(path, "w") as file:
        for beam in beams:
            variables = {
                "shot_number": (first + beam * 10**11 + along).astype("u8"),
                "lon_lowestmode": 15 + along / 1000,
                "lat_lowestmode": 47 + along / 1000,
                "delta_time": 66154252.0,
                "agbd": np.float32(100),
                "agbd_se": np.float32(9),
                "algorithm_run_flag": 1,
                "l2_quality_flag": 1,
                "l4_quality_flag": 1,
                "degrade_flag": 0,
                "sensitivity": np.float32(0.97),
                "solar_elevation": -20.0,
                "selected_algorithm": 1,
                "leaf_off_flag": 0,
                "landsat_water_persistence": 0,
                "urban_proportion": 0,
            } | changes
            for name, values in variables.items():
                if values is not None:
                    group = "land_cover_data/" * name.startswith(("leaf", "landsat", "urban"))
                    file.create_dataset(
                        f"BEAM{beam:04b}/{group}{name}",
                        data=np.full(n, values) if np.ndim(values) == 0 else values,
                        compression="gzip" if n else None,
                    )
    return path


def placed(path, x, y, crs, **changes):
    lon, lat = Transformer.from_crs(crs, 4326, always_xy=True).transform(np.array(x), np.array(y))
    return granule(path, len(lon), lon_lowestmode=lon, lat_lowestmode=lat, **changes)


def in_cells(path, cells, **changes):
    """Shots at the centres of cells of L4B's row 1900, counted from its column 18800."""
    x = LEFT + SIDE * (18800.5 + np.array(cells))
    return placed(path, x, np.full(len(x), TOP - SIDE * 1900.5), 6933, **changes)


def l4b_file(path, means):
    corner = Affine(SIDE, 0, LEFT + SIDE * 18800, 0, -SIDE, TOP - SIDE * 1900)
    return write_tif(path, np.array([means], "f4"), "EPSG:6933", corner)


def gedi(*arguments, **options):
    return zoo.prepare_gedi(*arguments, jobs=1, **options)


def kept(result):
    return (result.shots["shot_number"] - FIRST).tolist()


def removed(result):
    return {row.rule: row.removed for row in result.removed.itertuples() if row.removed}


@pytest.fixture
def path(tmp_path):
    return tmp_path / NAME


# Rules


@pytest.mark.parametrize(
    ("rule", "variable", "good", "bad", "version"),
    [
        ("run", "algorithm_run_flag", 1, 0, {}),
        ("l2-quality", "l2_quality_flag", 1, 0, {}),
        ("quality", "l4_quality_flag", 1, 0, {}),
        ("degrade", "degrade_flag", 0, 70, {}),
        ("leaf-off", "leaf_off_flag", 255, 1, {}),
        ("sensitivity", "sensitivity", np.float32(0.95), np.float32(0.949), {}),
        ("sensitivity", "sensitivity", 1.0, 1.3, {}),
        ("run", "l2_algrunflag", 1, 0, V003),
        ("l2-quality", "l2a_quality_flag_rel3", 1, 0, V003),
        ("quality", "l4a_quality_flag_rel3", 1, 0, V003),
        ("degrade", "degrade_include_flag", True, False, V003 | {"degrade_flag": 3}),
        ("outlier", "elev_highestreturn_outlier_flag", 0, 1, V003),
    ],
)
def test_each_default_rule_removes_its_shot_and_can_be_skipped(
    path, rule, variable, good, bad, version
):
    granule(path, 3, **version | {variable: np.array([good, bad, good])})
    result = gedi(path)
    assert (kept(result), removed(result)) == ([0, 2], {rule: 1})
    assert kept(gedi(path, skip=rule)) == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "rule", "variable", "values"),
    [
        ({"night": True}, "night", "solar_elevation", [-0.1, 0, -9999]),
        ({"min_sensitivity": 0.98}, "sensitivity", "sensitivity", [0.98, 0.97, 0.96]),
        ({"max_water": 10}, "water", "landsat_water_persistence", [10, 11, 255]),
        ({"max_urban": 50}, "urban", "urban_proportion", [50, 51, 100]),
        # The last second of 2019, and the first of 2020.
        ({"end": 2019}, "dates", "delta_time", [63071999.0, 63072000, 7e7]),
        ({"end": "2019-12"}, "dates", "delta_time", [63071999.0, 63072000, 7e7]),
        ({"start": datetime.date(2020, 1, 1)}, "dates", "delta_time", [63072000, 63071999.0, 5e7]),
    ],
)
def test_further_rules_apply_only_when_asked_for(path, options, rule, variable, values):
    granule(path, 3, **{variable: np.array(values)})
    assert kept(gedi(path)) == [0, 1, 2]
    result = gedi(path, **options)
    assert (kept(result), removed(result)) == ([0], {rule: 2})


def test_power_beams(path):
    result = gedi(granule(path, 1, beams=(0, 1, 2, 3, 5, 6, 8, 11)), power_beams=True)
    assert result.shots["track"].tolist() == [1651505, 1651506, 1651508, 1651511]


def test_faulty_algorithm_is_removed_only_from_the_version_that_has_the_fault(path):
    algorithms = np.array([1, 10, 5])
    faulty = path.with_name(NAME.replace("02_V002", "01_V002"))
    assert kept(gedi(granule(path, 3, selected_algorithm=algorithms))) == [0, 1, 2]
    assert kept(gedi(granule(faulty, 3, selected_algorithm=algorithms))) == [0, 2]


def test_bad_flags_and_4000_mg_are_counted_and_what_remains_is_pointed_out(path):
    granule(path, 4, agbd=np.array([90, 4000, 50, -9999.0]), l4_quality_flag=np.array([1, 1, 0, 1]))
    result = gedi(path)
    assert (kept(result), removed(result)) == ([0], {"quality": 1, "no value": 1, "limit": 1})
    with pytest.warns(zoo.ZooWarning, match=f"up to 4000 in shot {FIRST + 1}"):
        assert kept(gedi(path, max_agbd=5000)) == [0, 1]


def test_a_limit_that_cuts_into_the_forest_is_questioned(path):
    with pytest.warns(zoo.ZooWarning, match="limit removed 30.0%.*--max-agbd"):
        gedi(granule(path, agbd=np.arange(10) * 50 + 500.0))


def test_the_rule_that_leaves_nothing_is_named_and_nothing_is_written(path, tmp_path):
    granule(path, 3, solar_elevation=np.array([10.0, 20, 30]), l4_quality_flag=np.array([1, 1, 0]))
    with pytest.raises(zoo.InputError, match=r"'night' .* 2 \(.* 10.0 to 20.0.*out --night.*ty 1"):
        gedi(path, tmp_path / "shots.csv", night=True)
    assert list(tmp_path.iterdir()) == [path]


@given(seed=st.integers(0, 2**16), cut=st.integers(1, 40))
def test_overlapping_granules_give_a_plain_filter_s_shots_once(tmp_path_factory, seed, cut):
    folder, random = tmp_path_factory.mktemp("gedi"), np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "l4_quality_flag": random.integers(0, 2, 40),
            "degrade_flag": random.choice([0, 0, 3, 70], 40),
            "sensitivity": random.uniform(0.92, 1.02, 40),
            "lon_lowestmode": random.uniform(14, 17, 40),
            "lat_lowestmode": random.choice([47, 47, 49, np.nan, -9999], 40),
        }
    )
    table.iloc[0] = [1, 0, 0.99, 15, 47]
    granule(folder / "a.h5", cut, **table[:cut])
    granule(folder / "b.h5", 40 - cut // 2, first=FIRST + cut // 2, **table[cut // 2 :])
    result = gedi(folder, area=(14, 46, 16, 48), degrade=[3])
    good = table.query(
        "l4_quality_flag == 1 and degrade_flag < 4 and 0.95 <= sensitivity <= 1 "
        "and lon_lowestmode <= 16 and lat_lowestmode == 47"
    )
    assert kept(result) == good.index.tolist()
    assert result.shots["lon"].tolist() == good["lon_lowestmode"].tolist()
    assert result.removed["removed"].sum() + len(good) == 40 + cut - cut // 2


# Slope, L4B and thinning


def test_steep_shots_and_those_off_the_dem_are_removed(path, tmp_path):
    rise = np.tan(np.radians([10] * 10 + [40] * 10)) * CELL
    dem = write_tif(tmp_path / "dem.tif", np.tile(np.cumsum(rise), (9, 1)))
    placed(path, WEST + CELL * np.array([4.5, 15.5, 40]), [NORTH - 4.5 * CELL] * 3, UTM)
    result = gedi(path, dem=dem)
    assert (kept(result), removed(result)) == ([0], {"off the DEM": 1, "slope": 1})
    assert gedi(path, dem=dem, max_slope=45).shots["slope"].tolist() == pytest.approx(
        [10, 40], 0.01
    )


def test_l4b_agreement_matches_a_loop_over_cells(path, tmp_path):
    random, means = np.random.default_rng(0), [50, 300, 100, 200, -9999]
    cells = np.repeat(range(6), [40, 40, 12, 3, 2, 1])
    spread = np.array([5, 60, 10, 10, 10, 10])[cells]
    agbd = np.array([50, 300, 500, 200, 700, 700])[cells] + spread * random.normal(size=len(cells))
    agbd[92] = 790
    differences = {i: agbd[i] - means[cell] for i, cell in enumerate(cells) if cell < 4}
    expected = [95, 96, 97]  # L4B has nothing to say of these
    for i, difference in differences.items():
        own = [d for k, d in differences.items() if cells[k] == cells[i]]
        if abs(difference) <= 2 * statistics.stdev(own if len(own) > 9 else differences.values()):
            expected.append(i)
    with pytest.warns(zoo.ZooWarning, match="no estimate under 3 of 98"):
        result = gedi(in_cells(path, cells, agbd=agbd), l4b=l4b_file(tmp_path / "MU.tif", means))
    assert kept(result) == sorted(expected)
    assert not set(range(80, 93)) & set(expected)  # a whole cell under cloud, and a lone outlier


def test_thinning_keeps_the_sensitive_and_typical_shot_of_each_cell(path, tmp_path):
    in_cells(
        path,
        [0, 0, 0, 0, 1, 1, 2],
        agbd=np.array([400, 190, 150, 20, 33.3, 71.7, 5]),
        sensitivity=np.array([0.99, 0.98, 0.96, 0.97, 0.96, 0.97, 0.96]),
    )
    result = gedi(path, thin=True)
    assert (kept(result), removed(result)) == ([1, 5, 6], {"thin": 4})
    l4b = l4b_file(tmp_path / "MU.tif", [390, 50, 5])
    assert kept(gedi(path, thin=True, l4b=l4b, l4b_sd=99)) == [0, 5, 6]


@given(seed=st.integers(0, 2**16))
def test_thinning_leaves_one_shot_in_every_cell_in_any_order(seed):
    random = np.random.default_rng(seed)
    shots = pd.DataFrame(random.uniform(0, 0.03, (60, 2)), columns=["lon", "lat"]).assign(
        agbd=random.integers(0, 4, 60), sensitivity=random.choice([0.96, 0.98], 60)
    )
    shots["shot_number"] = FIRST + shots.index
    x, y = Transformer.from_crs(4326, 6933, always_xy=True).transform(shots["lon"], shots["lat"])
    cells = (x - LEFT) // SIDE * 1e5 + (TOP - y) // SIDE
    best = best_of_each_cell(shots, "agbd")
    assert sorted(cells[best]) == sorted(set(cells))
    assert best_of_each_cell(shots[::-1], "agbd").tolist() == best[::-1].tolist()


def test_a_wrong_l4b_is_refused(path, tmp_path):
    error = l4b_file(tmp_path / "GEDI04_B_MW019MW223_02_002_02_R01000M_SE.tif", [5])
    with pytest.raises(zoo.InputError, match=r"layer SE.*MU\.tif"):
        gedi(granule(path), l4b=error)
    with pytest.raises(zoo.InputError, match="no value under any shot"):
        gedi(in_cells(path, [7]), l4b=l4b_file(tmp_path / "MU.tif", [5]))


# Areas


def test_polygons_and_rasters_clip_in_their_own_crs(path, tmp_path):
    placed(path, WEST + np.array([-1, 1, 150, 299, 301, 20]), [NORTH - 150] * 6, UTM)
    raster = write_tif(tmp_path / "bands.tif", np.zeros((10, 10), "f4"))
    assert kept(gedi(path, area=raster)) == [1, 2, 3, 5]
    square = shapely.box(WEST, NORTH - 300, WEST + 300, NORTH)
    ring = geopandas.GeoSeries([square - square.centroid.buffer(50), None], crs=UTM)
    ring.to_file(tmp_path / "area.gpkg")
    for area in (tmp_path / "area.gpkg", ring, ring.to_crs(4326)[0]):
        assert kept(gedi(path, area=area)) == [1, 3, 5]
    ring.centroid.to_file(tmp_path / "points.geojson")
    with pytest.raises(zoo.InputError, match=r"points\.geojson has points or lines"):
        gedi(path, area=tmp_path / "points.geojson")


def test_areas_across_the_antimeridian(path, tmp_path):
    granule(path, 4, lon_lowestmode=np.array([178, 179.5, -179.5, -178]), lat_lowestmode=-17.0)
    fiji = Affine(1e5, 0, 7.2e5, 0, -1e5, 8.2e6)
    raster = write_tif(tmp_path / "fiji.tif", np.zeros((2, 2), "f4"), "EPSG:32760", fiji)
    for area in ("179,-18,-179,-16", (179, -18, 181, -16), shapely.box(179, -18, 181, -16), raster):
        assert kept(gedi(path, area=area)) == [1, 2]


def test_a_missed_area_says_where_the_shots_are(path):
    with pytest.raises(zoo.InputError, match=r"'area' .* lies at 15\.00, 47\.00.*beyond 52°"):
        gedi(granule(path), area=(10, 60, 20, 65))


def test_only_latitudes_are_read_outside_the_area(path, monkeypatch):
    granule(path, 20_000, unused=1.0)
    read, plain = {}, h5py.Dataset.__getitem__

    def counted(dataset, where):
        values = plain(dataset, where)
        name = dataset.name.rpartition("/")[2]
        read[name] = read.get(name, 0) + len(values)
        return values

    monkeypatch.setattr(h5py.Dataset, "__getitem__", counted)
    assert len(gedi(path, area=(0, 56.9995, 90, 57.0995)).shots) == 100
    assert read.pop("lat_lowestmode") == 20_000
    assert max(read.values()) <= 101
    assert "unused" not in read


@given(st.lists(st.tuples(st.integers(0, 299_999), st.integers(1, 150_000)), max_size=4))
def test_any_rows_of_a_beam_are_read_rightly(stretches):
    wanted = np.zeros(300_000, bool)
    for start, length in stretches:
        wanted[start : start + length : 1 + length % 3] = True
    with h5py.File.in_memory() as file:
        file["BEAM0000/lat_lowestmode"] = np.arange(300_000, dtype="f4")
        beam = Beam(file["BEAM0000"], "a granule", [])
        beam.keep(wanted)
        np.testing.assert_array_equal(beam["lat_lowestmode"], np.flatnonzero(wanted))


# Files


def test_absent_and_empty_beams_are_logged(path, caplog):
    granule(path, beams=(0, 1, 2, 3, 5, 6))
    with h5py.File(path, "a") as file:
        file.create_group("BEAM1000")
    with caplog.at_level(logging.INFO, "zoo"):
        assert len(gedi(path).shots) == 60
    assert "has no BEAM1000, BEAM1011" in caplog.text


def test_copies_in_folders_and_zips_do_not_double_shots(path, tmp_path):
    alone = gedi(granule(path)).shots
    (tmp_path / "again").mkdir()
    shutil.copy(path, tmp_path / "again" / "granule (1).H5")
    with zipfile.ZipFile(tmp_path / "order.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, f"order/{NAME}")
        archive.writestr(f"__MACOSX/order/._{NAME}", "resource fork")
    granule(tmp_path / NAME.replace("O16515", "O16516"), 0)
    (tmp_path / "next.h5.crdownload").touch()
    with pytest.warns(zoo.ZooWarning, match="Unfinished.*next.h5"):
        result = zoo.prepare_gedi([tmp_path, path], jobs=2)
    pd.testing.assert_frame_equal(result.shots, alone)
    assert removed(result) == {"duplicate": 20}


def test_the_newest_version_of_a_shot_is_the_one_judged(path):
    newer = path.with_name(NAME.replace("02_V002", "01_V003"))
    granule(path, 3)
    granule(newer, 2, **V003 | {"agbd": 70.0, "l4a_quality_flag_rel3": np.array([1, 0])})
    with pytest.warns(zoo.ZooWarning, match="'V002', 'V003'"):
        result = gedi([path, newer])
    assert (kept(result), result.shots["agbd"].tolist()) == ([0, 2], [70, 100])
    oldest = granule(path.with_name("GEDI04_A_2020036151358_O16515_T00198_02_001_01.h5"))
    with pytest.raises(zoo.InputError, match="release 1"):
        gedi([path, oldest])


@pytest.mark.parametrize("flag", ["quality_flag", "l2a_quality_flag_rel3"])
def test_l2a_heights(path, tmp_path, flag):
    heights = np.outer([0.2, 0.3, 0.4, 1.5], np.arange(101))
    in_cells(tmp_path / "renamed.h5", [0] * 4, **L2A, rh=heights, **{flag: np.array([1, 0, 1, 1])})
    granule(path)
    with pytest.raises(zoo.InputError, match=r"'L2A', 'L4A'.*--product"):
        gedi(tmp_path)
    result = gedi(tmp_path, product="l2a", rh="100,50")
    assert removed(result) == {"quality": 1, "limit": 1}
    assert result.shots.filter(like="rh").to_dict("list") == {"rh100": [20, 40], "rh50": [10, 20]}
    assert len(gedi(tmp_path, product="l2a", rh=50, thin=True).shots) == 1


@pytest.mark.parametrize("damage", ["cut", "padded", "empty", "zip cut", "cut in zip", "login"])
def test_a_broken_download_is_named(path, tmp_path, damage):
    whole = granule(path, 500, beams=(0, 5)).read_bytes()
    half = whole[: len(whole) // 2]
    broken = tmp_path / ("broken.zip" if "zip" in damage else "broken.h5")
    if "zip" in damage:
        with zipfile.ZipFile(broken, "w") as archive:
            archive.writestr(NAME, half)
    content = {
        "cut": half,
        "padded": half.ljust(len(whole), b"\0"),
        "empty": b"",
        "zip cut": b"PK\3\4" + half,
        "login": b"<!DOCTYPE html><title>Earthdata Login</title>",
    }
    if damage in content:
        broken.write_bytes(content[damage])
    with pytest.raises(zoo.InputError, match=rf"{broken.name}.*download it again"):
        gedi(tmp_path, tmp_path / "shots.csv")
    assert set(tmp_path.iterdir()) == {path, broken}


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"l4_quality_flag": None}, {}, "lacks 'l4_quality_flag'.*--skip quality"),
        ({"solar_elevation": None}, {"night": True}, "'solar_elevation'.*leave out --night"),
        ({"lon_lowestmode": None}, {}, "lacks 'lon_lowestmode'"),
        ({"lat_lowestmode": None}, {}, "no beam with 'lat_lowestmode'"),
        ({"agbd": np.ones(4)}, {}, "'agbd' in BEAM0000 .* shape"),
        ({"shot_number": 1e17}, {}, "shot_number as floats"),
        ({}, {"variables": "urban_proportoin"}, "Did you mean 'urban_proportion'"),
        ({}, {"skip": "degraded"}, "Did you mean 'degrade'"),
        ({}, {"min_sensitivity": 95}, "--min-sensitivity cannot be 95"),
        ({}, {"rh": [101]}, "--rh cannot be '101'"),
        ({}, {"start": "03/04/2020"}, "--start cannot be"),
        ({}, {"start": 2021, "end": 2020}, "is after --end"),
        ({}, {"max_slope": 20}, "--dem"),
        ({}, {"product": "L2A"}, "no shots of L2A"),
        ({}, {"area": "14,46,16"}, "not four numbers"),
        ({}, {"area": "16,46,14,48"}, "beyond its east"),
        ({}, {"area": (500000, 5200000, 510000, 5300000)}, "no box on Earth"),
    ],
)
def test_bad_input_is_named(path, changes, options, message):
    with pytest.raises(zoo.InputError, match=message):
        gedi(granule(path, **changes), **options)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".gpkg", ".geojson"])
def test_shot_numbers_and_dates_survive_every_format(path, tmp_path, suffix):
    out = tmp_path / f"shots{suffix}"
    gedi(granule(path, agbd_se=-9999.0), out)
    table = Table.read(out)
    assert [int(number) for number in table.rows["shot_number"]] == [FIRST + i for i in range(10)]
    assert table.years("date") == pytest.approx(2020 + 35 / 366)
    assert np.isnan(table.numbers("agbd_se")).all()
    with pytest.raises(zoo.InputError, match="--overwrite"):
        gedi(path, out)


def test_the_command_prints_the_rules_and_its_table_is_taken_as_plots(path, tmp_path):
    raster = write_tif(tmp_path / "bands.tif", {"a": np.arange(20, dtype="f4")[None]})
    x = WEST + CELL * (np.arange(25) + 0.5)
    placed(path, x, [NORTH - 15] * 25, UTM, agbd=np.arange(25.0), degrade_flag=np.arange(25))
    out = tmp_path / "shots.csv"
    words = ["prepare", "gedi", path, "--out", out, "--area", raster, "--degrade", "1,2,3,4,5"]
    printed = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout
    rows = [line.split()[:3] for line in printed.splitlines()]
    assert ["area", "5", "20"] in rows
    assert ["degrade", "14", "6"] in rows
    assert "6 of 25 L4A shots" in printed
    plots = zoo.load_plots(out, target="agbd", rasters=[raster], cluster="track", time="date")
    assert plots.X["a"].tolist() == plots.y.tolist() == [0, 1, 2, 3, 4, 5]


# Real granules


@pytest.fixture
def real(real_data):
    return lambda pattern: next((real_data / "fmt-gedi").glob(pattern))


def stored(archive, *names):
    """Variables of all beams, by shot number, straight from h5py."""
    with zipfile.ZipFile(archive) as zipped:
        image = zipped.read(zipped.namelist()[0])
    with h5py.File.in_memory(image) as file:
        beams = [group for name, group in file.items() if name.startswith("BEAM")]
        columns = {n: [v for beam in beams for v in beam[n][:]] for n in ("shot_number", *names)}
    return pd.DataFrame(columns).astype({"shot_number": "int64"}).set_index("shot_number")


def test_real_l4a(real):
    archive = real("GEDI04_A_2020036*")
    result = gedi(archive, variables="predict_stratum,agbd_prediction/agbd_a2")
    shots = result.shots.set_index("shot_number")
    assert (len(shots), result.removed["removed"].sum()) == (321, 461 - 321)
    names = ["agbd", "agbd_se", "lon_lowestmode", "lat_lowestmode"]
    good = stored(archive, *names, "l4_quality_flag").query("l4_quality_flag == 1").sort_index()
    assert shots.index.equals(good.index)
    np.testing.assert_array_equal(shots[["agbd", "agbd_se", "lon", "lat"]], good[names])
    assert set(shots["date"]) == {pd.Timestamp("2020-02-05")}  # day 36
    assert set(shots["orbit"]) == {6515}
    assert shots["agbd_a2"].notna().any()
    assert "GSW_NAs" in set(shots["predict_stratum"])
    assert gedi(archive, area=(44, 25, 63, 40)).shots["track"].nunique() == 6  # Iran


def test_real_granule_without_a_survivor_names_the_rule_and_the_way_out(real):
    archive = real("GEDI04_A_2021150*")
    with pytest.raises(zoo.InputError, match=r"'degrade' .* 733 .*4,34,74.*--degrade .*--skip deg"):
        gedi(archive)
    with pytest.warns(zoo.ZooWarning, match="above 800"):
        assert len(gedi(archive, degrade="4,34,74", skip="algorithm-10,limit").shots) == 733


def test_real_granule_is_known_for_faulty_after_renaming(real, tmp_path):
    archive = real("GEDI04_A_2021150*")
    with zipfile.ZipFile(archive) as zipped:
        (tmp_path / "amazon.h5").write_bytes(zipped.read(zipped.namelist()[0]))
    flags = stored(archive, "l4_quality_flag", "selected_algorithm")
    faulty = flags.query("l4_quality_flag == 1 and selected_algorithm == 10")
    assert removed(gedi(tmp_path, skip="degrade"))["algorithm-10"] == len(faulty) > 0


def test_real_l2a_and_l2b_are_the_same_shots(real, caplog):
    with pytest.warns(zoo.ZooWarning, match="leaf_off_flag"), caplog.at_level(logging.INFO, "zoo"):
        heights = gedi(real("GEDI02_A*"), skip="sensitivity", rh=[50, 100]).shots
        cover = gedi(real("GEDI02_B*"), skip="sensitivity").shots
    assert (len(heights), heights["beam"].nunique()) == (301, 7)
    assert caplog.text.count("has no BEAM0000") == 2
    common = ["shot_number", "date", "track"]
    pd.testing.assert_frame_equal(heights[common], cover[common])
    np.testing.assert_allclose(heights["rh100"], cover["rh100"], atol=0.011)
    profiles = stored(real("GEDI02_A*"), "rh")["rh"][heights["shot_number"]]
    np.testing.assert_allclose(heights["rh50"], [profile[50] for profile in profiles], 1e-6)
    assert cover["cover"].between(0, 1).all()


def test_real_stripped_granule(real):
    with pytest.raises(zoo.InputError, match=r"l4_quality_flag.*skip quality,degrade,sensitivity"):
        gedi(real("stripped"))
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(zoo.InputError, match=r"all 8,000 \(agbd is -9999"),
    ):
        gedi(real("stripped"), skip="quality,degrade,sensitivity")


def test_real_folder_of_several_products(real_data):
    with pytest.raises(zoo.InputError, match="'L2A', 'L2B', 'L4A'"):
        gedi(real_data / "fmt-gedi")
    result = gedi((real_data / "fmt-gedi").glob("*.zip"), product="L4A")
    assert (len(result.shots), removed(result)["degrade"], result.granules) == (321, 733, 2)
