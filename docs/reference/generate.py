"""MkDocs hook that fills the reference pages from the source. A page asks with a comment line:

<!-- commands -->             every command, by Typer's own generator
<!-- names zoo.study ... -->  the public names that these modules define, for mkdocstrings
<!-- results -->              the classes that public functions return
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).parents[2]
PACKAGES = {"zoo": ROOT, "zoo_plugins": ROOT / "plugins", "zoo_optimizers": ROOT / "optimizers"}


def on_page_markdown(markdown: str, **_: Any) -> str:
    makers = {"commands": commands, "names": names, "results": results}
    request = rf"^<!-- ({'|'.join(makers)})(.*) -->$"
    return re.sub(request, lambda line: makers[line[1]](*line[2].split()), markdown, flags=re.M)


def commands() -> str:
    typer = [sys.executable, "-X", "utf8", "-m", "typer", "zoo.cli", "utils", "docs"]
    text = subprocess.check_output([*typer, "--name", "zoo"], encoding="utf-8")
    # The page has its own title, and its contents list the commands without cutting them short.
    return re.sub(r"\*\*Commands\*\*:\n\n(\* .*\n)+", "", text[text.index("**Usage**") :])


def names(*modules: str) -> str:
    starts = tuple(f"{module}." for module in modules)
    chosen = [each.path for each in _public() if each.final_target.path.startswith(starts)]
    return "\n\n".join(f"::: {path}" for path in sorted(chosen))


def results() -> str:
    public = {each.final_target.path: each.final_target for each in _public()}
    returns = [each.returns for each in public.values() if each.is_function]
    parts = [part for each in returns if isinstance(each, griffe.Expr) for part in each.iterate()]
    paths = {part.canonical_path for part in parts if isinstance(part, griffe.ExprName)}
    ours = [path for path in paths - public.keys() if path.startswith("zoo.")]
    options = "\n    options: {show_root_full_path: false}"
    return "\n\n".join(f"::: {path}{options}" for path in sorted(ours, key=_last_name))


def _last_name(path: str) -> str:
    return path.rpartition(".")[2]


def _public() -> Iterator[griffe.Alias]:
    """What each package's __init__.pyi imports from its modules."""
    for package in _packages():
        for each in package.members.values():
            if isinstance(each, griffe.Alias) and each.target_path.startswith(f"{package.name}."):
                yield each


@cache
def _packages() -> list[Any]:
    loader = griffe.GriffeLoader(search_paths=[*PACKAGES.values()])
    return [loader.load(name, try_relative_path=False) for name in PACKAGES]


class AsWritten(griffe.Extension):
    """Mends what reading the source without running it gets wrong."""

    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        """Parameters that share an entry keep sharing it. The signature has their types."""
        for section in obj.docstring.parsed if obj.docstring else []:
            if isinstance(section, griffe.DocstringSectionParameters):
                section.value = [
                    griffe.DocstringParameter(", ".join(p.name for p in shared), description=text)
                    for text, shared in groupby(section.value, lambda each: each.description)
                ]

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        """A class shows the parameters that its private base class describes."""
        for base in cls.resolved_bases:
            if base.is_private and base.docstring and cls.docstring:
                sections = base.docstring.parsed
                cls.docstring.parsed += [each for each in sections if each.kind == "parameters"]

    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        """A function under `@wraps` has the parameters and docstring of the one that it wraps."""
        for decorator in func.decorators:
            if decorator.callable_path == "functools.wraps":
                inner = func.modules_collection[decorator.value.arguments[0].canonical_path]
                func.parameters, func.docstring = inner.parameters, inner.docstring
