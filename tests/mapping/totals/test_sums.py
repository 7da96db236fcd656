import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from affine import Affine
from exactextract import exact_extract
from helpers import CELL, NORTH, UTM, WEST, ramp, write_tif
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from rasterio.warp import calculate_default_transform, reproject

import zoo
from zoo.data.zones import Classes
from zoo.mapping.totals.sums import ZonedMap
from zoo.mapping.totals.table import Density

# On its central meridian, UTM shrinks each side by 0.9996.
CELL_HA = (CELL / 0.9996) ** 2 / 1e4


def cells_box(left, top, right, bottom):
    return shapely.box(
        WEST + CELL * left, NORTH - CELL * bottom, WEST + CELL * right, NORTH - CELL * top
    )


def zones_of(crs=UTM, **shapes):
    return geopandas.GeoDataFrame({"zone": list(shapes)}, geometry=list(shapes.values()), crs=crs)


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    values = np.random.default_rng(0).uniform(0, 300, (700, 600)).astype("float32")
    values[values < 30] = -1
    path = tmp_path_factory.mktemp("map") / "noisy.tif"
    return write_tif(path, values, nodata=-1, tiled=True)


@pytest.fixture
def flat(tmp_path):
    return write_tif(tmp_path / "flat.tif", np.full((20, 30), 100, "float32"))


@given(st.integers(0, 999))
def test_fractional_cover_agrees_with_exactextract(noisy, seed):
    random = np.random.default_rng(seed)
    shapes = {}
    for size in (0.4, 3, 40, 400):
        centre = (WEST, NORTH) + CELL * random.uniform(0, 600, 2) * (1, -1)
        hull = shapely.multipoints(centre + CELL * random.normal(0, size, (9, 2))).convex_hull
        shapes[str(size)] = hull - hull.centroid.buffer(CELL * size / 4)
    zones = zones_of(**shapes)
    expected = exact_extract(str(noisy), zones, ["count", "sum"], output="pandas")
    found = zoo.totals(noisy, zones=zones)[1:].fillna({"total": 0})
    np.testing.assert_allclose(
        found["mapped_ha"], expected["count"] * CELL_HA, rtol=2e-5, atol=1e-8
    )
    np.testing.assert_allclose(found["total"], expected["sum"] * CELL_HA, rtol=2e-5, atol=1e-6)


def test_small_half_off_wholly_off_and_overlapping_zones(flat):
    zones = zones_of(
        quarter=cells_box(1, 1, 1.5, 1.5),
        half=cells_box(-2, 0, 2, 1),
        off=cells_box(40, 0, 42, 1),
        over=cells_box(0, 0, 3, 3),
    )
    found = zoo.totals(flat, zones=zones.to_crs(4326), unit="Mg/ha")
    assert list(found)[:9] == [
        *["zone", "area_ha", "mapped_ha", "mean", "mean_lower", "mean_upper"],
        *["total", "total_lower", "total_upper"],
    ]
    assert list(found["zone"]) == ["all", *zones["zone"]]
    np.testing.assert_allclose(found["area_ha"] / CELL_HA, [600, 0.25, 4, 2, 9], rtol=1e-5)
    np.testing.assert_allclose(found["total"] / CELL_HA / 100, [600, 0.25, 2, np.nan, 9], rtol=1e-5)
    assert "not on the map" in found["note"][3] and set(found["total_unit"]) == {"Mg"}


def test_rows_of_one_name_are_one_zone_and_overlap_once(flat):
    zones = zones_of(a=cells_box(0, 0, 2, 1), b=cells_box(1, 0, 3, 1)).assign(zone="stand")
    found = zoo.totals(flat, zones=zones, zone_column="zone")
    assert found["mapped_ha"][1] == pytest.approx(3 * CELL_HA)


@pytest.mark.filterwarnings("ignore:.*numbered by row")
@pytest.mark.parametrize(
    ("ids", "column", "names"),
    [
        ([0, 0], None, ["1", "2"]),
        ([None, None], None, ["1", "2"]),
        ([7, 9], None, ["7", "9"]),
        ([1234567.1, 1234567.0], "id", ["1234567.1", "1234567"]),
    ],
)
def test_zones_never_merge_by_accident(flat, ids, column, names):
    zones = zones_of(a=cells_box(0, 0, 2, 1), b=cells_box(2, 0, 3, 1)).drop(columns="zone")
    found = zoo.totals(flat, zones=zones.assign(Id=ids, note="x"), zone_column=column)
    assert list(found["zone"][1:]) == names


@pytest.mark.parametrize("crs", [UTM, "EPSG:4326", "EPSG:3857"])
def test_the_same_ground_gives_the_same_total_in_any_crs(tmp_path, crs):
    north = 6_660_000  # 60° N, where Web Mercator's areas are four times too large
    source = Affine(200, 0, WEST, 0, -200, north)
    bounds = rasterio.transform.array_bounds(300, 300, source)
    transform, width, height = calculate_default_transform(UTM, crs, 300, 300, *bounds)
    values = np.full((height, width), np.nan, "float32")
    slope = np.tile(np.linspace(50, 150, 300, dtype="float32"), (300, 1))
    places = {"src_transform": source, "src_crs": UTM, "dst_transform": transform, "dst_crs": crs}
    reproject(slope, values, dst_nodata=np.nan, **places)
    path = write_tif(tmp_path / "map.tif", values, crs, transform)
    zone = zones_of(
        middle=shapely.box(WEST + 10_000, north - 50_000, WEST + 50_000, north - 10_000)
    )
    found = zoo.totals(path, zones=zone)
    np.testing.assert_allclose(found["total"], np.array([36e6, 16e6]) / 0.9996**2, rtol=1e-3)


def test_a_map_of_the_world_and_a_zone_across_the_antimeridian(tmp_path):
    ones, transform = np.ones((180, 360), "float32"), Affine(1, 0, 0, 0, -1, 90)
    path = write_tif(tmp_path / "world.tif", ones, "EPSG:4326", transform)
    pacific = shapely.box(175, -20, 180, -15) | shapely.box(-180, -20, -178, -15)
    found = zoo.totals(path, zones=zones_of("EPSG:4326", fiji=pacific))
    expected = Geod(ellps="WGS84").geometry_area_perimeter(pacific.segmentize(0.01))[0]
    np.testing.assert_allclose(found["total"], [51_006_562_172, abs(expected) / 1e4], rtol=1e-4)


def test_classes_bins_and_a_mask(tmp_path):
    path, classes = write_tif(tmp_path / "map.tif", ramp()), (ramp() // 70 % 4).astype("uint8")
    zones = write_tif(tmp_path / "zones.tif", classes, nodata=0)
    mask = write_tif(tmp_path / "mask.tif", (ramp() < 500).astype("uint8"))
    found = zoo.totals(path, zones=zones, mask=mask)
    expected = [ramp()[(classes == code) & (ramp() < 500)].sum() for code in (1, 2, 3)]
    np.testing.assert_allclose(found["total"] / CELL_HA, [500 * 499 / 2, *expected], rtol=1e-6)
    assert found["area_ha"][3] / CELL_HA == pytest.approx((classes == 3).sum())

    found = zoo.totals(path, zones=path, bins=[100, 250])
    assert list(found["zone"][1:]) == ["map under 100", "map 100 to 250", "map 250 and over"]
    np.testing.assert_allclose(found["mapped_ha"][1:] / CELL_HA, [100, 150, 350], rtol=1e-6)
    aspect = write_tif(tmp_path / "aspect.tif", ramp() * 0.6)
    found = zoo.totals(path, zones=aspect, bins="45,135,225,315,45").set_index("zone")
    assert found["mapped_ha"]["aspect 315 to 45"] / CELL_HA == pytest.approx(150)


def test_each_zones_sample_is_of_its_own_cells_and_ignores_the_blocks(tmp_path, monkeypatch):
    values = np.ones((300, 400), "float32")
    path = write_tif(
        tmp_path / "m.tif", dict.fromkeys(["prediction", "upper", "applicable"], values)
    )
    classes = (np.arange(values.size).reshape(values.shape) // 1500).astype("int16")
    zones = Classes(str(write_tif(tmp_path / "z.tif", classes)), "z")
    samples = []
    for side in (512, 64):
        monkeypatch.setattr("zoo.data.stack.BLOCK_SIDE", side)
        with ZonedMap(path, zones, errors=True) as zoned:
            samples.append(zoned.sum().samples[1])
    np.testing.assert_array_equal(*samples)
    assert (samples[0] // 1500 == np.arange(80)[:, None]).all()
    assert np.mean(samples[0] % 1500) == pytest.approx(750, abs=15)


@pytest.mark.parametrize(
    ("unit", "amount", "hectares"),
    [
        ("Mg/ha", "Mg", 1),
        ("t ha-1", "t", 1),
        ("Mg C ha⁻¹", "Mg C", 1),
        ("m3 per hectare", "m3", 1),
        ("Mg/ha, simulated", "Mg", 1),
        ("kg/m²", "kg", 1e-4),
        ("g m-2", "g", 1e-4),
        ("tons/acre", "tons", 0.40468564224),
        ("Mg/ha/yr", "Mg/yr", 1),
        ("Mg ha–1 yr–1", "Mg yr-1", 1),
        ("t/hm²", "t", 1),
        ("Mgha-1", "Mg", 1),
        ("m", None, np.nan),
        ("dag/kg", None, np.nan),
        ("ppm", None, np.nan),
    ],
)
def test_units(unit, amount, hectares):
    density = Density.of(unit)
    assert density.amount == amount and density.hectares == pytest.approx(hectares, nan_ok=True)


def test_carbon_and_co2e(flat):
    whole = zoo.totals(flat, unit="kg/m2", carbon_fraction=0.47).iloc[0]
    assert whole["total"] == pytest.approx(100 * 600 * CELL_HA * 1e4)
    assert (whole["carbon"], whole["co2e"]) == pytest.approx(
        (0.47 * whole["total"], 0.47 * 44 / 12 * whole["total"])
    )
    assert np.isnan(zoo.totals(flat, unit="m")["total"][0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"unit": "m3/ha", "carbon_fraction": 0.47}, "no biomass per area"),
        ({"unit": "Mg C/ha", "carbon_fraction": 0.47}, "no biomass per area"),
        ({"unit": "t CO₂e/ha", "carbon_fraction": 0.47}, "no biomass per area"),
        ({"carbon_fraction": 47}, "--carbon-fraction cannot be 47"),
        ({"zones": zones_of(None, a=cells_box(0, 0, 1, 1))}, "has no CRS"),
        ({"zones": zones_of(4326, a=cells_box(0, 0, 1, 1))}, "Correct its CRS"),
        ({"zones": zones_of(a=shapely.Point(WEST, NORTH))}, "must be polygons"),
        ({"zones": zones_of(a=cells_box(0, 0, 1, 1)), "zone_column": "zon"}, "Did you mean 'zone'"),
        ({"zones": zones_of(a=cells_box(90, 0, 91, 1))}, "No zone .* lies on the map"),
        ({"zones": pd.DataFrame({"a": [1]})}, "has no polygons"),
        ({"zone_column": "flat", "bins": "5,2"}, "do not rise"),
        ({"bins": "2,5"}, "--bins need a band"),
        ({"probability_sample": True}, "sums only"),
    ],
)
def test_bad_input(flat, options, message):
    with pytest.raises(zoo.InputError, match=message):
        zoo.totals(flat, **options)


def test_measured_values_are_no_classes(tmp_path, flat):
    with pytest.raises(zoo.InputError, match="--bins"):
        zoo.totals(flat, zones=write_tif(tmp_path / "slope.tif", ramp() / 7))
