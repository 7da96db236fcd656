"""Simulated raster stacks of any size, stored as satellite products are."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from affine import Affine
from scipy.ndimage import gaussian_filter

NODATA, TILE, CRS = 0, 512, "EPSG:32633"
# The ground repeats after so many cells. It is odd, so that no two tiles are the same.
_PERIOD = 1201


def band_names(bands: int) -> list[str]:
    return [f"b{number + 1}" for number in range(bands)]


def scene(pixels: int, bands: int) -> Path:
    """A square of uint16 bands in DEFLATE tiles, 5% of it nodata. It is kept for later runs."""
    path = Path(tempfile.gettempdir(), "carbon-zoo-scenes", f"{pixels}x{bands}.tif")
    if path.exists():
        return path
    path.parent.mkdir(exist_ok=True)
    ground, side, draft = _ground(bands), round(pixels**0.5), path.with_suffix(".draft")
    with rasterio.open(
        draft,
        "w",
        driver="GTiff",
        height=side,
        width=side,
        count=bands,
        dtype="uint16",
        nodata=NODATA,
        crs=CRS,
        transform=Affine(30, 0, 400_000, 0, -30, 5_400_000),
        tiled=True,
        blockxsize=TILE,
        blockysize=TILE,
        compress="deflate",
        predictor=2,
        bigtiff="if_safer",
        num_threads="all_cpus",
    ) as dataset:
        dataset.descriptions = band_names(bands)
        for _, window in dataset.block_windows():
            rows, columns = (np.arange(*span) % _PERIOD for span in window.toranges())
            dataset.write(ground[:, rows[:, None], columns], window=window)
    return draft.rename(path)


def plots(count: int, bands: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Band values of random cells, and a positive target that they partly explain."""
    random = np.random.default_rng(1)
    cells = _ground(bands).reshape(bands, -1).T
    X = random.choice(cells[cells[:, 0] != NODATA], count).astype(np.float32)
    z = (X - X.mean(axis=0)) / X.std(axis=0)
    effects = random.normal(size=bands) / np.sqrt(1 + np.arange(bands))
    signal = np.sin(z) @ effects + 0.5 * z[:, 1] * z[:, 2]
    y = 150 * np.exp(0.25 * signal + random.normal(0, 0.15, count))
    return pd.DataFrame(X, columns=band_names(bands)), y


def _ground(bands: int) -> np.ndarray:
    random = np.random.default_rng(0)

    def field(cells: float) -> np.ndarray:
        noise = random.standard_normal((_PERIOD, _PERIOD), np.float32)
        smooth = gaussian_filter(noise, cells, mode="wrap")
        return smooth / smooth.std()

    shared = np.array([field(cells) for cells in (20, 8, 3)])
    values = np.array(
        [
            2000 + 200 * np.tensordot(random.normal(size=3), shared, 1) + 80 * field(0.7)
            for _ in range(bands)
        ]
    )
    return np.where(field(15) > 1.645, NODATA, values.clip(1, 10_000)).astype(np.uint16)
