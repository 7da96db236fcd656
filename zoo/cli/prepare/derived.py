"""The steps that make rasters from rasters."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo.cli.options import with_options
from zoo.cli.prepare.group import Like, RasterOut, Rasters, prepare, print_prepared
from zoo.runtime.errors import InputError

_SHARED = ("nodata", "jobs", "overwrite")
Several = list[str] | None  # each may be repeated, or hold commas
Raster = Annotated[str, Argument(help="A raster.", metavar="INPUT")]
Band = Annotated[str | None, Option(help="Its band, if it has several.", metavar="NAME")]


@prepare.command()
@with_options(*_SHARED)
def composite(
    scenes: Annotated[list[Path], Argument(help="Scenes, or their folder.", metavar="INPUT...")],
    out: Annotated[Path, Option(help="With {year} in it, one for each year.", metavar="FILE")],
    method: Annotated[str, Option(metavar="median|mean|medoid")] = "median",
    years: Annotated[Several, Option(help="Such as 2021 or 2018-2023.", metavar="SPAN")] = None,
    days: Annotated[str, Option(help="Days of the year, such as 152-243.", metavar="SPAN")] = "",
    fill_gaps: Annotated[bool, Option("--fill-gaps", help="From the nearest years.")] = False,
    like: Like = None,
    **options: Any,
) -> None:
    """One cloud-free image from many scenes, with the count of clear views."""
    options |= {"method": method, "years": _joined(years), "days": days, "fill_gaps": fill_gaps}
    print_prepared(*zoo.prepare_composite(scenes, out, like=like, **options))


@prepare.command()
@with_options("params", *_SHARED)
def indices(
    rasters: Rasters,
    out: RasterOut,
    indices: Annotated[
        list[str] | None,
        Option("--indices", "--index", help="By default the usual ones.", metavar="A,B"),
    ] = None,
    band: Annotated[
        list[str] | None, Option(help="Such as nir=SR_B5. Repeat it.", metavar="KIND=NAME")
    ] = None,
    scale: Annotated[float, Option(help="From the values to reflectance.", metavar="X")] = 1.0,
    offset: Annotated[float, Option(help="Added after the scale.", metavar="X")] = 0.0,
    tasselled_cap: Annotated[str, Option(metavar="landsat|sentinel2")] = "landsat",
    **options: Any,
) -> None:
    """Vegetation and other indices by name, and the tasselled cap."""
    pairs = [pair for entry in band or () for pair in entry.split(",")]
    options |= {"bands": _assigned(pairs, "--band"), "tasselled_cap": tasselled_cap}
    options |= {"indices": _joined(indices), "scale": scale, "offset": offset}
    print_prepared(zoo.prepare_indices(rasters, out, **options))


@prepare.command()
@with_options(*_SHARED)
def texture(
    rasters: Rasters,
    out: RasterOut,
    bands: Annotated[
        Several, Option("--bands", "--band", help="By default all.", metavar="A,B")
    ] = None,
    windows: Annotated[
        Several, Option("--windows", "--window", help="Odd sides; by default 3.", metavar="A,B")
    ] = None,
    measures: Annotated[Several, Option(help="By default all eight.", metavar="A,B")] = None,
    levels: Annotated[int, Option(help="Grey levels.", metavar="N")] = 32,
    value_range: Annotated[
        str,
        Option("--range", help="What the levels span, or an earlier output.", metavar="LOW,HIGH"),
    ] = "",
    angles: Annotated[Several, Option(help="To pool; by default all four.", metavar="A,B")] = None,
    **options: Any,
) -> None:
    """The eight GLCM measures, in a moving window."""
    options |= {"bands": _joined(bands), "measures": _joined(measures), "levels": levels}
    options |= {"windows": _joined(windows) or 3, "angles": _joined(angles) or "0,45,90,135"}
    print_prepared(zoo.prepare_texture(rasters, out, value_range=value_range, **options))


@prepare.command()
@with_options(*_SHARED)
def terrain(
    dem: Raster,
    out: RasterOut,
    layers: Annotated[Several, Option(help="By default all five.", metavar="A,B")] = None,
    band: Band = None,
    z_unit: Annotated[str | None, Option(help="Of the heights.", metavar="m|ft|dm|cm")] = None,
    **options: Any,
) -> None:
    """Elevation, slope, aspect, northness and eastness from a DEM."""
    print_prepared(
        zoo.prepare_terrain(dem, out, layers=_joined(layers), band=band, z_unit=z_unit, **options)
    )


@prepare.command()
@with_options(*_SHARED)
def mask(
    raster: Raster,
    out: RasterOut,
    keep: Annotated[
        Several, Option(help="Classes, such as 10,95 or 111-126.", metavar="A,B")
    ] = None,
    drop: Annotated[Several, Option(help="Classes to leave out.", metavar="A,B")] = None,
    at_least: Annotated[float | None, Option(help="Such as 20% tree cover.", metavar="X")] = None,
    at_most: Annotated[float | None, Option(help="An upper limit.", metavar="X")] = None,
    reclass: Annotated[
        list[str] | None, Option(help="Such as 1=10,95. Repeat it.", metavar="GROUP=A,B")
    ] = None,
    band: Band = None,
    name: Annotated[str | None, Option(help="Of the band written.", metavar="TEXT")] = None,
    **options: Any,
) -> None:
    """A mask from classes or a threshold, or classes merged into groups."""
    options |= {
        "keep": _joined(keep),
        "drop": _joined(drop),
        "at_least": at_least,
        "at_most": at_most,
    }
    options |= {"reclass": _assigned(reclass or [], "--reclass"), "band": band, "name": name}
    written = zoo.prepare_mask(raster, out, **options)
    print(
        f"Wrote {out}: {written.bands[0]}; {written.valid_cells:,} of {written.cells:,} cells kept."
    )


def _joined(entries: Several) -> str:
    return ",".join(entries or ())


def _assigned(entries: list[str], option: str) -> dict[str, str]:
    pairs = {key.strip(): value.strip() for key, _, value in (e.partition("=") for e in entries)}
    if len(pairs) < len(entries) or not all(pairs.values()):
        raise InputError(f"{option} takes NAME=VALUE, and each name once.")
    return pairs
