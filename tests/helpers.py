"""Small rasters and tables with known values."""

from typing import ClassVar
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from scipy.ndimage import uniform_filter
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge

import zoo

UTM = "EPSG:32633"
WEST, NORTH, CELL = 500_000, 5_300_000, 30
NORTH_UP = Affine(CELL, 0, WEST, 0, -CELL, NORTH)


def write_tif(path, bands, crs=UTM, transform=NORTH_UP, scales=None, offsets=None, **profile):
    """Write a dict of named arrays, or one unnamed array."""
    named = isinstance(bands, dict)
    values = np.array(list(bands.values()) if named else [bands])
    count, height, width = values.shape
    profile = {"driver": "GTiff", "dtype": values.dtype, **profile}
    with rasterio.open(
        path, "w", count=count, height=height, width=width, crs=crs, transform=transform, **profile
    ) as dataset:
        dataset.write(values)
        if named:
            dataset.descriptions = list(bands)
        if scales:
            dataset.scales, dataset.offsets = scales, offsets
    return path


def write_vrt(path, shape, sources, nodata=None):
    """One band. Each source has its left, top, width and height."""
    sides = 'xOff="{}" yOff="{}" xSize="{}" ySize="{}"'.format
    parts = [
        f'<SimpleSource><SourceFilename relativeToVRT="1">{escape(str(file))}</SourceFilename>'
        f"<SrcRect {sides(0, 0, *place[2:])}/><DstRect {sides(*place)}/></SimpleSource>"
        for file, place in sources.items()
    ]
    path.write_text(
        f'<VRTDataset rasterYSize="{shape[0]}" rasterXSize="{shape[1]}"><SRS>{UTM}</SRS>'
        f"<GeoTransform>{str(NORTH_UP.to_gdal())[1:-1]}</GeoTransform>"
        '<VRTRasterBand dataType="Float32" band="1">'
        + f"<NoDataValue>{nodata}</NoDataValue>" * (nodata is not None)
        + f"{''.join(parts)}</VRTRasterBand></VRTDataset>"
    )
    return path


def read_tif(path):
    with rasterio.open(path) as dataset:
        return dataset.read()


def centres(rows, columns):
    """A table of the centres of cells of the NORTH_UP grid."""
    x, y = WEST + CELL * (np.array(columns) + 0.5), NORTH - CELL * (np.array(rows) + 0.5)
    return pd.DataFrame({"x": x, "y": y})


def ramp(height=20, width=30):
    """Each cell holds its own number, so that a value shows where it came from."""
    return np.arange(height * width, dtype="float32").reshape(height, width)


def linear_table(rows=120, seed=0, noise=1.0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(0, 10, (rows, 2)), columns=["a", "b"])
    return X, (20 + 3 * X["a"] - X["b"] + random.normal(0, noise, rows)).to_numpy()


def clustered_places(clusters=12, size=15, seed=0):
    """`_x`, `_y` of tight clusters in a 100 km square, and each plot's cluster."""
    random = np.random.default_rng(seed)
    cluster = np.repeat(np.arange(clusters), size)
    points = random.uniform(0, 1e5, (clusters, 2))[cluster] + random.normal(
        0, 300, (len(cluster), 2)
    )
    return pd.DataFrame(points, columns=["_x", "_y"]), cluster


class Counted(RegressorMixin, BaseEstimator):
    """Ridge regression that notes each fit's penalty, and fails if it is too large."""

    fits: ClassVar[list] = []

    def __init__(self, alpha=1.0, fail_above=np.inf):
        self.alpha = alpha
        self.fail_above = fail_above

    def fit(self, X, y):
        if self.alpha > self.fail_above:
            raise ValueError(f"alpha {self.alpha} is too large")
        self.fits.append(self.alpha)
        self.ridge_ = Ridge(self.alpha).fit(X, y)
        return self

    def predict(self, X):
        return self.ridge_.predict(X)


def models_of_tables():
    """Every installed model that needs no rasters."""
    return [each.name for each in zoo.list_models() if not each.problem and each.name != "unet"]


def neighbourhood_scene(folder, height=96, width=96, n_plots=1500, seed=0):
    """Simulated plots whose target is the mean of band `a` over 5 × 5 cells. `b` is only noise."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, height, width)).astype("float32")
    truth = 100 + 100 * uniform_filter(a, 5, mode="constant")
    rows, columns = np.divmod(random.choice(height * width, n_plots, replace=False), width)
    plots = centres(rows, columns).assign(
        agb=truth[rows, columns] + random.normal(0, 4, n_plots),
        side=np.where(columns < width // 2, "west", "east"),
    )
    plots.to_csv(folder / "plots.csv", index=False)
    raster = write_tif(folder / "bands.tif", {"a": a, "b": b})
    return {"target": "agb", "crs": UTM, "rasters": [raster]}


def noise_table(rows=60, features=200, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(rows, features))).add_prefix("f")
    return X, random.normal(100, 20, rows)
