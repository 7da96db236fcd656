"""Listing the registered models quickly, by reading their source instead of importing it."""

import ast
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.metadata import EntryPoint
from importlib.util import find_spec
from pathlib import Path

from zoo.models.registry import distribution_of, load_plugin, missing_extra, registered
from zoo.runtime.errors import InputError


@dataclass(frozen=True)
class ModelInfo:
    """A registered model. `problem` says why it cannot be used, and is empty if it can."""

    name: str
    distribution: str
    summary: str
    problem: str


def list_models(check: bool = False) -> list[ModelInfo]:
    """Every registered model.

    Missing modules, syntax errors and a bare `raise` show in the source. With `check`, each model
    is also imported, which finds every other failure and takes a few seconds.
    """
    models = []
    for name, entries in sorted(registered().items()):
        summary, problem = _inspect(entries[0])
        problem = missing_extra(entries[0]) or problem
        if not problem and (check or len(entries) > 1):
            try:
                load_plugin(name)
            except InputError as error:
                problem = str(error)
        models.append(ModelInfo(name, distribution_of(entries[0]), summary, problem))
    return models


def _inspect(entry: EntryPoint) -> tuple[str, str]:
    summary = str(entry.dist.metadata.json.get("summary", "")) if entry.dist else ""
    try:
        statements = [each for path in _source_files(entry.module) for each in _parse(path)]
    except (ImportError, SyntaxError) as error:
        return summary, f"{type(error).__name__}: {error}"
    problem = ""
    for node in reversed(statements):
        if isinstance(node, ast.ClassDef) and node.name == entry.attr:
            summary = (ast.get_docstring(node) or summary).partition("\n")[0]
        elif isinstance(node, ast.Raise):
            problem = f"its module does: {ast.unparse(node)}"
        elif absent := [name for name in _imports(node) if not _installed(name)]:
            extra = f"{distribution_of(entry)}[{','.join(entry.extras)}]"
            problem = f"needs {absent[0]}" + (f": install {extra}" if entry.extras else "")
    return summary, problem


def _source_files(module: str) -> list[Path]:
    """The files that importing a module would run: its packages' and its own."""
    top, *inner = module.split(".")
    specs = [find_spec(top)]
    for name in inner:
        places = specs[-1] and specs[-1].submodule_search_locations
        specs.append(PathFinder.find_spec(name, list(places)) if places else None)
    if None in specs:
        raise ModuleNotFoundError(f"No module named {module!r}")
    return [Path(s.origin) for s in specs if s and s.origin and s.origin.endswith(".py")]


def _parse(path: Path) -> list[ast.stmt]:
    with suppress(OSError):  # inside a zip
        return ast.parse(path.read_bytes(), path.name).body
    return []


def _imports(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name.partition(".")[0] for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.level == 0 and node.module:
        return [node.module.partition(".")[0]]
    return []


def _installed(package: str) -> bool:
    return package in sys.modules or find_spec(package) is not None
