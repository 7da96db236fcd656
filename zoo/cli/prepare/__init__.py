"""`zoo prepare STEP`. Each module adds its steps to the one group of commands."""

from zoo.cli.prepare import cubes, derived, gedi, oco2, products, trees  # noqa: F401
from zoo.cli.prepare.group import prepare as prepare
