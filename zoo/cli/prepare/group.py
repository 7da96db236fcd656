"""The group of steps, and what their commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

prepare = Typer(no_args_is_help=True, help="From products and tree lists to predictors and labels.")

Rasters = Annotated[list[str], Argument(help="Rasters, each as [NAME=]FILE.", metavar="INPUT...")]
RasterOut = Annotated[Path, Option(help="The GeoTIFF to write.", metavar="FILE")]
TableOut = Annotated[Path, Option(help="The table to write.", metavar="FILE")]
Like = Annotated[Path | None, Option(help="A raster whose grid the output gets.", metavar="FILE")]


def print_prepared(*written: Any) -> None:
    for each in written:
        share = each.valid_cells / each.cells
        amount = f"{share:.0%}" if share >= 0.01 else f"{each.valid_cells:,}"
        print(f"Wrote {each.path}: {', '.join(each.bands)}; {amount} of the cells have values.")
