"""What the steps that filter shots and soundings share: options, and the table of their rules."""

from typing import Annotated, Any

from typer import Option

from zoo.cli.printing import print_table


def choice(metavar: str, text: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="What to read")


def rule(metavar: str, text: str) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Rules")


def switch(flag: str, text: str) -> Any:
    return Option(flag, help=text, rich_help_panel="Rules")


Area = Annotated[
    str | None, choice("W,S,E,N|FILE", "A box in degrees, polygons, or a raster's extent.")
]
Start = Annotated[str | None, choice("DATE", "The first day, month or year.")]
End = Annotated[str | None, choice("DATE", "The last day, month or year.")]


def print_removed(removed: Any) -> None:
    rows = [
        [name, f"{count:,}", f"{left:,}", f"to keep them, {relax}" if relax and count else ""]
        for name, count, left, relax in removed.itertuples(index=False)
    ]
    print_table(["rule", "removed", "left", "note"], rows, numeric=True)
