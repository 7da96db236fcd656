"""One set of zones, written in each way that a GIS may, gives one set of totals."""

import json
import shutil

import geopandas
import numpy as np
import pytest
import shapely
from affine import Affine
from helpers import CELL, NORTH, UTM, WEST, ramp, write_tif
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pyproj import Geod

import zoo
from zoo import InputError

CELL_HA = (CELL / 0.9996) ** 2 / 1e4
NAMES = ["Forêt", "Mühle"]


def box(left, top, right, bottom):
    x, y = WEST + CELL * np.array([left, right]), NORTH - CELL * np.array([bottom, top])
    return shapely.box(x[0], y[0], x[1], y[1])


SHELL, HOLE, OTHER = box(1, 1, 11, 9), box(3, 3, 5, 5), box(12, 2, 20, 7)
WEST_PART, EAST_PART = box(1, 1, 8, 9) - HOLE, box(6, 1, 11, 9)
ZONE, RING = SHELL - HOLE, list(SHELL.exterior.coords)
SPIKE = (WEST + 25 * CELL, NORTH - 15 * CELL)
FORMS = {
    "plain": [ZONE],
    "clockwise": [ZONE.reverse()],
    "z": [shapely.force_3d(ZONE, 700)],
    "spike": [shapely.Polygon([RING[0], SPIKE, *RING], [HOLE.exterior])],
    "overlapping parts": [shapely.MultiPolygon([WEST_PART, EAST_PART])],
    "overlapping rows": [WEST_PART, EAST_PART],
    "empty rows": [None, ZONE, shapely.Polygon()],
    "collection": [shapely.GeometryCollection([WEST_PART, EAST_PART, OTHER.exterior])],
}
TOTALS = CELL_HA * np.array(
    [ramp()[1:9, 1:11].sum() - ramp()[3:5, 3:5].sum(), ramp()[2:7, 12:20].sum()]
)


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    return write_tif(tmp_path_factory.mktemp("map") / "map.tif", ramp())


def zones_of(shapes, crs, names=None):
    names = names or [str(place) for place in range(len(shapes))]
    return geopandas.GeoDataFrame({"zone": names}, geometry=shapes, crs=crs)


def check(found):
    assert list(found["zone"][1:]) == NAMES
    assert_allclose(found["total"][1:], TOTALS, rtol=1e-4)
    assert_allclose(found["area_ha"][1:], np.multiply([76, 40], CELL_HA), rtol=1e-4)


def in_form(form):
    return zones_of([*FORMS[form], OTHER], UTM, [NAMES[0]] * len(FORMS[form]) + NAMES[1:])


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_shape(numbered, form):
    check(zoo.totals(numbered, zones=in_form(form), zone_column="zone"))


@settings(max_examples=10)
@given(
    form=st.sampled_from(list(FORMS)),
    crs=st.sampled_from([UTM, 4326, 4258, 3035, 3857, 4807, "EPSG:32633+5773"]),
    kind=st.sampled_from(["gpkg", "layers", "geojson", "parquet", "shp", "latin", "ZIP"]),
)
def test_any_file_gives_one_set_of_totals(numbered, tmp_path_factory, form, crs, kind):
    folder, zones = tmp_path_factory.mktemp("zones"), in_form(form).to_crs(crs)
    if kind == "layers" or (form == "collection" and kind in ("shp", "latin", "ZIP")):
        zones[-1:].to_file(folder / "z.gpkg", layer="roads")
        zones.to_file(folder / "z.gpkg", layer="Stands")
        source = f"stands={folder}/z.gpkg"
    elif kind == "parquet":
        zones.to_parquet(source := folder / "z.parquet")
    elif kind in ("latin", "ZIP"):
        zones.to_file(source := folder / "z.shp", encoding="cp1252")
        if kind == "ZIP":
            source = shutil.move(shutil.make_archive(f"{folder}z", "zip", folder), folder / "z.zip")
    else:
        zones.to_file(source := folder / f"z.{kind}")
    check(zoo.totals(numbered, zones=source, zone_column="zone"))


def test_curves_measures_and_a_bow_tie(numbered, tmp_path):
    x, y = WEST + 10 * CELL, NORTH - 10 * CELL
    corners = [
        f"{x + a * CELL} {y + b * CELL}" for a, b in [(0, 0), (4, 4), (4, 0), (0, 4), (0, 0)]
    ]
    shapes = {
        f"CURVEPOLYGON(CIRCULARSTRING({x - 90} {y},{x + 90} {y},{x - 90} {y}))": 9 * np.pi,
        f"POLYGON M (({','.join(corner + ' 1' for corner in corners)}))": 8,
    }
    rows = [f'{name},"{text}"' for name, text in zip("ab", shapes, strict=True)]
    (tmp_path / "z.csv").write_text("\n".join(["zone,WKT", *rows]))
    # GDAL knows a vector VRT by its content, and hands its curves on as any format's.
    (tmp_path / "z.json").write_text(
        f'<OGRVRTDataSource><OGRVRTLayer name="z"><SrcDataSource>{tmp_path}/z.csv</SrcDataSource>'
        f"<LayerSRS>{UTM}</LayerSRS></OGRVRTLayer></OGRVRTDataSource>"
    )
    found = zoo.totals(numbered, zones=tmp_path / "z.json")
    assert_allclose(found["mapped_ha"][1:] / CELL_HA, list(shapes.values()), rtol=2e-3)


def geodesic_hectares(west, south, east, north):
    outline = shapely.segmentize(shapely.box(west, south, east, north), 0.01)
    return abs(Geod(ellps="WGS84").geometry_area_perimeter(outline)[0]) / 1e4


MAPS_AT_180 = {
    "past 180": (4326, Affine(0.1, 0, 178, 0, -0.1, -15), (30, 40)),
    "world": (4326, Affine(0.5, 0, -180, 0, -0.5, -15), (6, 720)),
    "utm": (32760, Affine(1e4, 0, 6e5, 0, -1e4, 8.3e6), (30, 50)),
    "mercator past 180": (3857, Affine(1e4, 0, 1.98e7, 0, -1e4, -1.7e6), (30, 50)),
    "sinusoidal": ("+proj=sinu +datum=WGS84", Affine(1e4, 0, -1.94e7, 0, -1e4, -1.7e6), (25, 3880)),
}
SPLIT = shapely.box(179, -17, 180, -16) | shapely.box(-180, -17, -179, -16)
ALONG = [179, 180, -180, -179]
ZONES_AT_180 = [
    SPLIT,
    shapely.box(179, -17, 181, -16),
    shapely.box(-181, -17, -179, -16),
    shapely.Polygon([(179, -17), (-179, -17), (-179, -16), (179, -16)]),
    shapely.Polygon([(x, -17) for x in ALONG] + [(x, -16) for x in ALONG[::-1]]),
]


@pytest.mark.parametrize("name", MAPS_AT_180)
def test_a_zone_across_the_antimeridian(tmp_path, name):
    crs, transform, shape = MAPS_AT_180[name]
    path = write_tif(tmp_path / "a.tif", np.ones(shape, "float32"), crs, transform)
    pacific = zones_of([shapely.segmentize(ZONES_AT_180[1], 0.02)], 4326).to_crs(3832)
    for zones in [zones_of(ZONES_AT_180, 4326), pacific]:
        found = zoo.totals(path, zones=zones)[1:]
        assert_allclose(found[["area_ha", "total"]], geodesic_hectares(179, -17, 181, -16), 1e-3)


def test_a_zone_across_greenwich_on_a_map_from_0_to_360(tmp_path):
    ones = np.ones((4, 360), "float32")
    path = write_tif(tmp_path / "a.tif", ones, "EPSG:4326", Affine(1, 0, 0, 0, -1, 53))
    found = zoo.totals(path, zones=zones_of([shapely.box(-2, 50, 3, 52)], 4326))
    assert found["total"][1] == pytest.approx(geodesic_hectares(-2, 50, 3, 52), rel=1e-4)


@pytest.mark.parametrize(
    ("crs", "transform", "shape"),
    [
        (3031, Affine(2e4, 0, -6e5, 0, -2e4, 6e5), (60, 60)),
        (4326, Affine(2, 0, -180, 0, -0.25, -84), (24, 180)),
    ],
)
def test_a_zone_around_a_pole(tmp_path, crs, transform, shape):
    path = write_tif(tmp_path / "a.tif", np.ones(shape, "float32"), crs, transform)
    lon = np.arange(-179.5, 180)
    ring = zones_of([shapely.Polygon([(x, -86) for x in lon])], 4326)
    cap = abs(Geod(ellps="WGS84").polygon_area_perimeter(lon, [-86] * 360)[0]) / 1e4
    for zones in [ring, ring.to_crs(3031), zones_of([shapely.box(-180, -90, 180, -86)], 4326)]:
        assert_allclose(zoo.totals(path, zones=zones)[["area_ha", "total"]][1:], cap, rtol=1e-3)


def test_zones_far_larger_than_the_maps_projection(numbered):
    shapes = [shapely.box(-180, -90, 180, 90), shapely.box(-120, 0, 160, 60)]
    found = zoo.totals(numbered, zones=zones_of([*shapes, shapely.box(-170, -60, -60, 0)], 4326))
    assert_allclose(found["mapped_ha"] / CELL_HA, [600, 600, 600, 0], rtol=1e-5)
    assert found["area_ha"][1] == pytest.approx(510_065_622e2, rel=1e-6)


def test_what_has_no_right_reading_is_refused(numbered, tmp_path):
    def refused(zones, message):
        with pytest.raises(InputError, match=message):
            zoo.totals(numbered, zones=zones)

    refused(zones_of([shapely.box(-170, 0, 170, 50)], 4326), "either way round")
    refused(zones_of([shapely.box(14, 47, 16, 48), ZONE], 4326), "cannot be in WGS 84")
    refused(zones_of([ZONE], None), "no CRS")
    refused(zones_of([ZONE.centroid], UTM), "must be polygons")
    for layer in ("roads", "stands"):
        zones_of([ZONE], UTM).to_file(tmp_path / "z.gpkg", layer=layer)
    refused(tmp_path / "z.gpkg", "LAYER=FILE")
    refused(f"stand={tmp_path}/z.gpkg", "Did you mean 'stands'")
    open_ring = {"type": "Polygon", "coordinates": [[[14, 47], [16, 47], [16, 48], [14, 48]]]}
    (tmp_path / "z.geojson").write_text(json.dumps(open_ring))
    with pytest.warns(RuntimeWarning, match="closed"):
        refused(tmp_path / "z.geojson", "closed")
