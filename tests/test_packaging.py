import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PACKAGES = [
    ROOT / each for each in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
]
# IPython is imported only inside a notebook, and Dask's own extra brings `distributed`.
GIVEN = {"IPython", "distributed", *sys.stdlib_module_names, *(each.name for each in PACKAGES)}


def imported():
    for path in (path for package in PACKAGES for path in package.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_what_is_imported_is_what_is_declared():
    extras = PROJECT["project"]["optional-dependencies"]
    lines = [line for extra in Requirement(*extras["all"]).extras for line in extras[extra]]
    declared = [Requirement(line).name for line in PROJECT["project"]["dependencies"] + lines]
    owners = packages_distributions()
    used = [owners.get(module, [module])[0] for module in set(imported()) - GIVEN]
    assert {*map(canonicalize_name, used)} == {*map(canonicalize_name, declared)}


def test_each_package_says_that_it_is_typed():
    assert [each.name for each in PACKAGES if not (each / "py.typed").exists()] == []
