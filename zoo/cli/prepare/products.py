"""The steps that read satellite products as their providers ship them."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import zoo
from zoo.cli.options import with_options
from zoo.cli.prepare.group import Like, RasterOut, prepare, print_prepared

Products = Annotated[
    list[str], Argument(help="Product folders, archives or band files.", metavar="INPUT...")
]
ScenesOut = Annotated[
    Path, Option(help="A GeoTIFF for one scene, or a folder for several.", metavar="FILE|DIR")
]
Keep = Annotated[
    list[str] | None,
    Option(help="Classes of the mask to leave in, such as snow or shadow, or all.", metavar="A,B"),
]
Drop = Annotated[
    list[str] | None, Option(help="Further classes to mask, such as water.", metavar="A,B")
]
MaxCloud = Annotated[
    float | None, Option(help="Skip scenes with more cloud than this.", metavar="PERCENT")
]


@prepare.command()
@with_options("jobs", "overwrite")
def landsat(
    inputs: Products,
    out: ScenesOut,
    like: Like = None,
    bands: Annotated[
        list[str] | None,
        Option(help="By default blue, green, red, nir, swir1 and swir2.", metavar="A,B"),
    ] = None,
    thermal: Annotated[
        bool, Option("--thermal", help="Add the surface temperature in kelvin.")
    ] = False,
    harmonise: Annotated[
        str | None,
        Option(help="Roy's transform towards oli, etm, oli-rma or etm-rma.", metavar="SENSOR"),
    ] = None,
    keep: Keep = None,
    drop: Drop = None,
    max_cloud: MaxCloud = None,
    **options: Any,
) -> None:
    """Landsat Collection 2 Level 2 to masked reflectance."""
    options |= {"like": like, "bands": bands, "keep": keep or (), "drop": drop or ()}
    print_prepared(
        *zoo.prepare_landsat(
            inputs, out, thermal=thermal, harmonise=harmonise, max_cloud=max_cloud, **options
        )
    )


@prepare.command()
@with_options("jobs", "overwrite")
def sentinel2(
    inputs: Products,
    out: ScenesOut,
    like: Like = None,
    resolution: Annotated[
        float | None, Option(help="The cell size; by default the finest band's.", metavar="METRES")
    ] = None,
    bands: Annotated[
        list[str] | None,
        Option(help="Such as red,B08 or nir=B8A; by default those of 10 and 20 m.", metavar="A,B"),
    ] = None,
    band_names: Annotated[
        list[str] | None,
        Option(help="The bands of a stack that does not name them, in order.", metavar="A,B"),
    ] = None,
    offset: Annotated[
        int | None,
        Option(help="Add this to the numbers; by default it is found out.", metavar="-1000|0"),
    ] = None,
    keep: Keep = None,
    drop: Drop = None,
    max_cloud: MaxCloud = None,
    **options: Any,
) -> None:
    """Sentinel-2 Level 2A to masked reflectance on one grid."""
    options |= {"like": like, "bands": bands, "keep": keep or (), "drop": drop or ()}
    options |= {"resolution": resolution, "band_names": band_names, "offset": offset}
    print_prepared(*zoo.prepare_sentinel2(inputs, out, max_cloud=max_cloud, **options))


@prepare.command()
@with_options("jobs", "overwrite")
def sar(
    inputs: Products,
    out: RasterOut,
    like: Like = None,
    scale: Annotated[
        str | None,
        Option(help="power, db, amplitude or palsar; found out by default.", metavar="NAME"),
    ] = None,
    floor: Annotated[
        float | None, Option(help="Leave out lower values; -30 for Sentinel-1.", metavar="DB")
    ] = None,
    lee: Annotated[
        int | None, Option(help="The Lee filter's window, or 0; 3 for Sentinel-1.", metavar="CELLS")
    ] = None,
    looks: Annotated[
        float, Option(help="The equivalent number of looks, for that filter.", metavar="N")
    ] = 5.0,
    orbits: Annotated[
        str, Option(help="apart, ascending, descending or merged.", metavar="NAME")
    ] = "apart",
    combine: Annotated[
        list[str] | None,
        Option(
            help="Of sum, difference, ratio and squares, or none; by default all.", metavar="A,B"
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(help="Leave in layover, shadow or water.", metavar="A,B")
    ] = None,
    **options: Any,
) -> None:
    """Sentinel-1 RTC or PALSAR mosaics to mean backscatter in dB."""
    options |= {"like": like, "scale": scale, "floor": floor, "lee": lee, "looks": looks}
    options |= {"orbits": orbits, "combine": combine, "keep": keep or ()}
    print_prepared(zoo.prepare_sar(inputs, out, **options))
