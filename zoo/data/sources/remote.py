"""Reading over a network that now and then fails."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress

import rasterio
import rasterio.cache
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config
from rasterio.errors import RasterioError

from zoo.runtime.errors import InputError

GDAL_ERRORS = RasterioError, CPLE_BaseError  # rasterio lets some of GDAL's own through
GDAL_SETTINGS = {
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    # EMPTY_DIR would also hide the .aux.xml and .msk files that mark missing cells.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    "VRT_NUM_THREADS": "1",  # the blocks run on threads already
    # Each open source of a VRT holds its last tile, and GDAL would keep a hundred open.
    "GDAL_MAX_DATASET_POOL_SIZE": str(max(16, 4 * (os.cpu_count() or 1))),
}
_MOST_ATTEMPTS, _MOST_SECONDS = 8, 30


def is_remote(path: str) -> bool:
    return bool(re.search(r"(https?|ftp|s3|gs|az|oss)://|/vsi(curl|s3|gs|az|adls|oss|swift)", path))


def gdal_settings() -> rasterio.Env:
    """For the calling thread, since GDAL's settings do not pass to others. The user's own win."""
    own = {key: get_gdal_config(key, normalize=False) for key in GDAL_SETTINGS}
    return rasterio.Env(**{key: own[key] or value for key, value in GDAL_SETTINGS.items()})


def persistently[Result](attempt: Callable[[], Result]) -> Result:
    """Beyond GDAL's retries: it takes a response that breaks off for a whole one, and keeps it."""
    deadline = time.monotonic() + _MOST_SECONDS
    for _ in range(_MOST_ATTEMPTS - 1):
        with suppress(*GDAL_ERRORS, InputError):  # half a header seems to have no CRS
            return attempt()
        rasterio.cache.invalidate_all()
        if time.monotonic() > deadline:
            break
    return attempt()
