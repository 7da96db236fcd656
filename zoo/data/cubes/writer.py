"""The one writer of dated rasters: blocks in, CF NetCDF out."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.windows import Window, intersection

from zoo.data.cubes.files import NETCDF_LOCK, OUR_DATES, TRUE_NAME
from zoo.data.dates import Date
from zoo.data.grid import Grid, slices_within
from zoo.runtime.errors import InputError
from zoo.runtime.files import PathLike, check_output, whole_file
from zoo.runtime.tasks import map_on_threads

CHUNK = 512
MOST_WAITING_BYTES = 128 * 2**20
_ZLIB_HEADER = b"\x78\x01"
Blocks = Iterable[tuple[int, Window, np.ndarray]]


@dataclass
class _Chunk:
    """All bands of one stored tile of one date."""

    position: int
    window: Window
    values: np.ndarray
    given: np.ndarray


def check_cube_path(out: PathLike, overwrite: bool, inputs: Iterable[PathLike]) -> None:
    if Path(out).suffix.lower() not in (".nc", ".nc4"):
        raise InputError(f"The output is NetCDF, so {out} cannot be its name. End it in .nc.")
    check_output(out, overwrite, inputs)


def check_cube_grid(grid: Grid) -> None:
    if grid.transform.b or grid.transform.d:
        raise InputError(
            "The grid is rotated, which NetCDF cannot describe. Put a north-up raster first, or "
            "make one with: gdalwarp rotated.tif north_up.tif"
        )


def write_cube(
    path: PathLike,
    grid: Grid,
    names: Sequence[str],
    dates: Sequence[Date],
    blocks: Blocks,
    *,
    units: Sequence[str | None] = (),
    tags: Mapping[str, object] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a float32 variable for each name. Cells that no block gives are NaN.

    Parameters
    ----------
    blocks
        The position of a date, a window and its values as (band, row, column), in any order.
    tags
        Global attributes. They are read after the last block, so the blocks may still add to them.
    """
    import h5py
    import netCDF4

    check_cube_grid(grid)
    shape = _chunk_side(grid.height), _chunk_side(grid.width)
    with whole_file(path, overwrite) as draft:
        with NETCDF_LOCK:
            stored = _lay_out(draft, grid, names, dates, units, shape)
        # The NetCDF library would compress on one thread, and keep all others from reading.
        with h5py.File(draft, "r+", rdcc_nbytes=0) as file:
            variables = [file[name] for name in stored]
            across = grid.height // shape[0] + 1, grid.width // shape[1] + 1
            written = np.zeros((len(dates), *across), bool)
            for chunk, packed in map_on_threads(_packed, _chunks(blocks, grid, shape)):
                window = chunk.window
                key = chunk.position, window.row_off // shape[0], window.col_off // shape[1]
                for variable, values, data in zip(variables, chunk.values, packed, strict=True):
                    if written[key]:
                        there = chunk.position, *window.toslices()
                        new = values[: window.height, : window.width]
                        variable[there] = np.where(chunk.given, new, variable[there])
                    else:
                        corner = chunk.position, window.row_off, window.col_off
                        variable.id.write_direct_chunk(corner, data)
                written[key] = True
        with NETCDF_LOCK, netCDF4.Dataset(draft, "a") as dataset:
            dataset.setncatts({_legal(key): str(value) for key, value in (tags or {}).items()})


def _chunk_side(cells: int) -> int:
    """Up to one and a half chunks are stored as one, rather than padded to two."""
    return cells if cells <= 1.5 * CHUNK else CHUNK


def _chunks(blocks: Blocks, grid: Grid, shape: tuple[int, int]) -> Iterator[_Chunk]:
    """Each chunk once it is whole. Those that stay incomplete leave when too many wait."""
    waiting: dict[tuple[int, int, int], _Chunk] = {}
    for position, window, values in blocks:
        for tile in grid.blocks(shape, window):
            key = position, tile.row_off, tile.col_off
            if key not in waiting:
                empty = np.full((len(values), *shape), np.nan, "<f4")
                given = np.zeros((tile.height, tile.width), bool)
                waiting[key] = _Chunk(position, tile, empty, given)
            chunk, shared = waiting[key], intersection(tile, window)
            chunk.values[:, *slices_within(shared, tile)] = values[
                :, *slices_within(shared, window)
            ]
            chunk.given[slices_within(shared, tile)] = True
            if chunk.given.all():
                yield waiting.pop(key)
            elif len(waiting) * chunk.values.nbytes > MOST_WAITING_BYTES:
                yield waiting.pop(next(iter(waiting)))
    yield from waiting.values()


def _packed(chunk: _Chunk) -> tuple[_Chunk, list[bytes]]:
    return chunk, [_deflated(band) for band in chunk.values]


def _deflated(band: np.ndarray) -> bytes:
    """What HDF5's shuffle and deflate filters would store, in a fraction of their time.

    Shuffling gathers the floats' first bytes, then their second, and so on. Only runs are looked
    for in them, and the low bytes are stored as they are if they are noise.
    """
    planes = np.ascontiguousarray(band.view(np.uint8).reshape(-1, 4).T)
    parts = [_ZLIB_HEADER]
    for number, plane in enumerate(planes):
        is_noise = number < 2 and np.count_nonzero(plane[1:] == plane[:-1]) < 0.05 * len(plane)
        packer = zlib.compressobj(int(not is_noise), wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
        ending = zlib.Z_FINISH if number == 3 else zlib.Z_SYNC_FLUSH
        parts += [packer.compress(plane.data), packer.flush(ending)]
    return b"".join([*parts, zlib.adler32(planes.data).to_bytes(4)])


def _lay_out(
    path: Path,
    grid: Grid,
    names: Sequence[str],
    dates: Sequence[Date],
    units: Sequence[str | None],
    shape: tuple[int, int],
) -> list[str]:
    """Write all but the values, and return the variables' names."""
    import netCDF4

    axes = _axes(grid)
    spans = np.array([[date.start, date.end] for date in dates], "datetime64[D]").astype(float)
    with netCDF4.Dataset(path, "w") as dataset:
        dataset.Conventions = "CF-1.8"
        dataset.createDimension("time", len(dates))
        dataset.createDimension("bnds", 2)
        time = dataset.createVariable("time", "f8", ("time",))
        calendar = {"units": "days since 1970-01-01", "calendar": "proleptic_gregorian"}
        time.setncatts(
            {"standard_name": "time", "axis": "T", "bounds": "time_bnds"} | calendar | OUR_DATES
        )
        time[:] = spans[:, 0]
        dataset.createVariable("time_bnds", "f8", ("time", "bnds"))[:] = spans
        for name, (centres, attributes) in axes.items():
            dataset.createDimension(name, len(centres))
            dataset.createVariable(name, "f8", (name,))[:] = centres
            dataset[name].setncatts(attributes)
        if grid.crs is not None:
            wkt = grid.crs.to_wkt()
            place = " ".join(repr(float(each)) for each in grid.transform.to_gdal())
            dataset.createVariable("crs", "i4").setncatts(
                grid.crs.to_cf() | {"crs_wkt": wkt, "spatial_ref": wkt, "GeoTransform": place}
            )
        stored = []
        for name, unit in zip(names, units or [None] * len(names), strict=True):
            legal = _legal(name)
            while legal in dataset.variables or legal in dataset.dimensions:
                legal += "_"
            variable = dataset.createVariable(
                legal,
                "<f4",
                ("time", *axes),
                compression="zlib",
                complevel=1,
                shuffle=True,
                chunksizes=(1, *shape),
                fill_value=np.nan,
            )
            attributes = {
                "long_name": name,
                TRUE_NAME: legal != name and name,
                "units": unit,
                "grid_mapping": grid.crs is not None and "crs",
            }
            variable.setncatts({key: value for key, value in attributes.items() if value})
            stored.append(legal)
    return stored


def _axes(grid: Grid) -> dict[str, tuple[np.ndarray, dict]]:
    t = grid.transform
    y, x = t.f + t.e * (np.arange(grid.height) + 0.5), t.c + t.a * (np.arange(grid.width) + 0.5)
    described = {axis["axis"]: axis for axis in grid.crs.cs_to_cf()} if grid.crs else {}
    if grid.crs is not None and grid.crs.is_geographic:
        # Rounded, so that .sel(lat=-3.05) finds its row.
        return {"lat": (y.round(10), described["Y"]), "lon": (x.round(10), described["X"])}
    unit = {"units": described["X"]["units"].replace("metre", "m")} if "X" in described else {}
    return {
        name: (
            centres,
            {"axis": name.upper(), "standard_name": f"projection_{name}_coordinate"} | unit,
        )
        for name, centres in [("y", y), ("x", x)]
    }


def _legal(name: str) -> str:
    return re.sub(r"^\W|[/\x00-\x1f]|\s$", "_", name)
