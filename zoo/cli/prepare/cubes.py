"""The step that makes one cube of predictors from many."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import zoo
from zoo.cli.options import with_options
from zoo.cli.prepare.group import Like, Rasters, prepare


@prepare.command()
@with_options("dates", "categorical", "nodata", "seed", "jobs", "overwrite")
def align(
    rasters: Rasters,
    out: Annotated[Path, Option(help="The NetCDF file to write.", metavar="FILE")],
    bounds: Annotated[
        str | None, Option(help="In degrees; by default what all inputs cover.", metavar="W,S,E,N")
    ] = None,
    resolution: Annotated[float | None, Option(help="By default 0.1.", metavar="DEGREES")] = None,
    like: Like = None,
    step: Annotated[
        str | None, Option(help="By default the finest input's.", metavar="day|month|year")
    ] = None,
    fill: Annotated[
        str, Option(help="How to fill gaps.", metavar="interpolate|diffusion|none")
    ] = "interpolate",
    **options: Any,
) -> None:
    """Cubes, dated files and static rasters on one grid and time axis, without gaps."""
    from zoo.data.dates import span_of

    options |= {"bounds": bounds, "resolution": resolution, "like": like, "step": step}
    written = zoo.prepare_align(rasters, out, fill=fill, **options)
    grid = written.grid
    print(f"Wrote {out}: {span_of(written.dates)}; {grid.height:,} × {grid.width:,} cells.")
    shares, fate = (written.missing, "missing") if fill == "none" else (written.filled, "filled")
    for name, share in shares.items():
        amount = "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"
        print(f"  {name}: {amount} {fate}")
