"""The sources behind a raster that has no dates."""

from pathlib import Path

from zoo.data.sources.base import Source
from zoo.data.sources.entries import split_name, with_names
from zoo.data.sources.files import open_parts
from zoo.data.sources.globs import glob_stem, is_glob
from zoo.data.sources.remote import gdal_settings
from zoo.data.sources.tiled import Tiles
from zoo.runtime.errors import without_secrets
from zoo.runtime.files import PathLike


def open_sources(raster: PathLike) -> list[Source]:
    """The sources behind `[NAME=]FILE`: one, or one for each variable of a NetCDF or HDF file."""
    name, path = split_name(raster)
    if is_glob(path):
        return open_file(path, glob_stem(path), name)
    return open_file(path, Path(without_secrets(path)).stem.strip("-_. ") or "band", name)


def open_file(path: str, stem: str, name: str | None) -> list[Source]:
    """A file, or a glob of tiles. Bands without a description go by `stem`."""
    if is_glob(path):
        with gdal_settings():  # else each tile would list the folder of all
            return with_names([Tiles(path, stem)], name, stem)
    return with_names([*open_parts(path, stem)], name, stem)
