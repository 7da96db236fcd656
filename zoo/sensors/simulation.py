"""The simulated landscape as its downloads and field sheets would come, to practise on."""

import tarfile
from contextlib import ExitStack
from pathlib import Path

import geopandas
import h5py
import numpy as np
import pandas as pd
import rasterio
import shapely
from pyproj import Transformer
from scipy.ndimage import gaussian_filter

from zoo.data.grid import Grid
from zoo.data.simulation import Landscape, simulate_landscape, write_simulated
from zoo.data.tables import write_table
from zoo.runtime.files import PathLike
from zoo.runtime.outputs import whole_folder

_DATES = ("20230612", "20230714", "20230815", "20230916")
_SCENES = [f"LC08_L2SP_000000_{date}_{date}_02_T1" for date in _DATES]
_FILES = (*(f"{name}.tar" for name in _SCENES), "dem.tif", "cover.tif", "plots.csv", "trees.csv")
_CLEAR, _CLOUD = 21824, 22280  # in QA_PIXEL
_PLOT_HECTARES = 0.1
_SIMULATED = "simulated by carbon-zoo; not a real place"
_SENTINEL2 = [f"S2A_T33UWP_{date}T100031_L2A" for date in _DATES[:3]]
_SENTINEL2_BANDS = {"B04": "red", "B08": "nir", "B11": "swir1"}
_GRANULES = [f"GEDI04_A_2023{day}100000_O25{day}_02_T00000_02_003_02_V002.h5" for day in (170, 215)]


def simulate_downloads(folder: PathLike, seed: int = 0, overwrite: bool = False) -> Landscape:
    """Write four cloudy Landsat scenes, a DEM, tree cover, plots and their trees: all simulated."""
    landscape, random = simulate_landscape(200, 150, seed), np.random.default_rng(seed)
    grid, forest = landscape.grid, np.isfinite(landscape.truth)
    with whole_folder(Path(folder), _FILES, overwrite) as draft:
        for name in _SCENES:
            with tarfile.open(draft / f"{name}.tar", "w") as archive:
                for band, values in _landsat_bands(landscape, random).items():
                    path = _write(draft / f"{name}_{band}.TIF", grid, values.astype(np.uint16))
                    archive.add(path, path.name)
        _write(draft / "dem.tif", grid, landscape.bands["elevation"].astype(np.float32))
        _write(draft / "cover.tif", grid, np.where(forest, 80, 5).astype(np.uint8))
        write_table(landscape.plots[["plot", "x", "y"]], draft / "plots.csv")
        write_table(_trees(landscape.plots, random), draft / "trees.csv")
    return landscape


def simulate_inventory(folder: PathLike, seed: int = 0, overwrite: bool = False) -> Landscape:
    """Write a small simulated forest inventory with lidar, and return its true landscape.

    The files are `plots.csv` (60 random plots, in EPSG:32633), `lidar.tif` with four metrics,
    `forest_type.tif`, `forest.tif` (a mask) and `districts.gpkg` with four polygons.
    """
    landscape, random = simulate_landscape(100, 60, seed), np.random.default_rng(seed)
    grid, biomass = landscape.grid, np.nan_to_num(landscape.truth)
    top = 1.1 * biomass**0.6 * random.lognormal(0, 0.1, biomass.shape)
    lidar = {
        "zmean": 0.6 * top * random.lognormal(0, 0.08, top.shape),
        "zq95": top,
        "zsd": 0.25 * top * random.lognormal(0, 0.2, top.shape),
        "cover": 100 * (1 - np.exp(-biomass / 90 * random.lognormal(0, 0.2, top.shape))),
    }
    x, y = grid.coordinates(np.array([0, 50, 100]), np.array([0, 50, 100]))
    squares = [shapely.box(x[i], y[j + 1], x[i + 1], y[j]) for j in (0, 1) for i in (0, 1)]
    names = {"name": ["north-west", "north-east", "south-west", "south-east"]}
    districts = geopandas.GeoDataFrame(names, geometry=squares, crs=grid.crs)
    files = ("plots.csv", "lidar.tif", "forest_type.tif", "forest.tif", "districts.gpkg")
    with whole_folder(Path(folder), files, overwrite) as draft:
        write_table(landscape.plots, draft / "plots.csv")
        write_simulated(draft / "lidar.tif", grid, lidar)
        write_simulated(
            draft / "forest_type.tif", grid, {"forest_type": landscape.forest_type}, classes=True
        )
        write_simulated(draft / "forest.tif", grid, {"forest": biomass > 0}, classes=True)
        districts.to_file(draft / "districts.gpkg")
    return landscape


def simulate_gedi(folder: PathLike, seed: int = 0, overwrite: bool = False) -> Landscape:
    """Write simulated GEDI and Sentinel downloads, and return their true landscape.

    The folder gets two L4A granules in `granules`, three cloudy scenes in `sentinel2`, an RTC
    image in `sentinel1`, and `landcover.tif`, in which 10 is forest and 30 is grass.
    """
    folder, random = Path(folder), np.random.default_rng(seed)
    landscape = simulate_landscape(120, 5, seed)
    grid, vh = landscape.grid, 10 ** (landscape.bands["vh"] / 10)
    rasters = {"landcover.tif": np.where(np.isfinite(landscape.truth), 10, 30).astype(np.uint8)}
    for name, power in {"VH": vh, "VV": 4 * vh**0.9}.items():
        speckled = power * random.gamma(20, 1 / 20, vh.shape)
        rasters[f"sentinel1/rtc_20230701_{name}.tif"] = speckled.astype(np.float32)
    for scene in _SENTINEL2:
        cloud = _clouds(vh.shape, random)
        rasters[f"sentinel2/{scene}_SCL.tif"] = np.where(cloud, 9, 4).astype(np.uint8)
        for band, name in _SENTINEL2_BANDS.items():
            seen = np.where(cloud, 0.6, landscape.bands[name] + random.normal(0, 0.002, vh.shape))
            rasters[f"sentinel2/{scene}_{band}.tif"] = (seen * 10_000 + 1000).astype(np.uint16)
    paths = [*map(Path, rasters), *(Path("granules", name) for name in _GRANULES)]
    with ExitStack() as stack:
        drafts = {}
        for part in sorted({path.parent for path in paths}):
            names = [path.name for path in paths if path.parent == part]
            drafts[part] = stack.enter_context(whole_folder(folder / part, names, overwrite))
        for path in paths:
            draft = drafts[path.parent] / path.name
            if path.suffix == ".h5":
                _write_granule(draft, landscape, random)
            else:
                _write(draft, grid, rasters[path.as_posix()])
    return landscape


def _write_granule(path: Path, landscape: Landscape, random: np.random.Generator) -> None:
    """Six slanting tracks of one pass, with a shot in every second row. A fifth are flagged."""
    grid, day = landscape.grid, int(path.name[13:16])
    to_degrees = Transformer.from_crs(grid.crs, 4326, always_xy=True)
    rows, slant, start = np.arange(0, grid.height, 2), random.uniform(-1, 1), random.uniform(0, 20)
    with h5py.File(path, "w") as file:
        file.attrs["source"] = _SIMULATED
        for track, beam in enumerate((2, 3, 5, 6, 8, 11)):
            columns = (start + 20 * track + slant * rows).astype(int) % grid.width
            lon, lat = to_degrees.transform(*grid.coordinates(rows + 0.5, columns + 0.5))
            agbd = np.nan_to_num(landscape.truth[rows, columns]) * random.gamma(
                16, 1 / 16, len(rows)
            )
            variables = {
                "shot_number": ((25_000 + day) * 10**13 + beam * 10**11 + rows).astype(np.uint64),
                "lon_lowestmode": lon,
                "lat_lowestmode": lat,
                "delta_time": (5 * 365 + day) * 86_400.0,  # since 2018
                "agbd": agbd.astype(np.float32),
                "agbd_se": np.float32(15),
                "algorithm_run_flag": 1,
                "l2_quality_flag": 1,
                "l4_quality_flag": (random.random(len(rows)) > 0.2).astype(np.uint8),
                "degrade_flag": 0,
                "sensitivity": random.uniform(0.945, 0.99, len(rows)),
                "solar_elevation": -20.0,
                "selected_algorithm": 1,
                "land_cover_data/leaf_off_flag": 0,
            }
            for name, values in variables.items():
                file[f"BEAM{beam:04b}/{name}"] = np.broadcast_to(values, len(rows))


def _clouds(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    haze = gaussian_filter(random.standard_normal(shape), 8)
    return haze > np.quantile(haze, 0.8)


def _landsat_bands(landscape: Landscape, random: np.random.Generator) -> dict[str, np.ndarray]:
    red, nir, swir1 = (landscape.bands[name] for name in ("red", "nir", "swir1"))
    reflectances = [0.6 * red, 0.02 + red, red, nir, swir1, 0.5 * swir1]
    cloud, bands = _clouds(red.shape, random), {}
    for number, values in enumerate(reflectances, 2):
        seen = np.where(cloud, 0.6, values + random.normal(0, 0.002, red.shape))
        bands[f"SR_B{number}"] = np.round((seen + 0.2) / 2.75e-5)
    return bands | {"QA_PIXEL": np.where(cloud, _CLOUD, _CLEAR)}


def _trees(plots: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """For each plot, as many trees as make up its biomass. A fifth lack their height."""
    lists = []
    for name, biomass in zip(plots["plot"], plots["agb"], strict=True):
        diameters = (10 + random.gamma(1.5, 9, 400)).round(1)
        heights = (2.2 * diameters**0.7 * random.lognormal(0, 0.1, 400)).round(1)
        tonnes = 0.0673 * (0.55 * diameters**2 * heights) ** 0.976 / 1000
        heights[random.random(400) < 0.2] = np.nan
        trees = pd.DataFrame({"plot": name, "dbh_cm": diameters, "height_m": heights})
        lists.append(trees[tonnes.cumsum() - tonnes / 2 < biomass * _PLOT_HECTARES])
    return pd.concat(lists).assign(wood_density=0.55)


def _write(path: Path, grid: Grid, values: np.ndarray) -> Path:
    """In the provider's type of number, which the package's own writer would not keep."""
    shape = {"height": grid.height, "width": grid.width, "count": 1, "dtype": values.dtype}
    with rasterio.open(path, "w", "GTiff", **shape, crs=grid.crs, transform=grid.transform) as file:
        file.write(values, 1)
        file.update_tags(source=_SIMULATED)
    return path
