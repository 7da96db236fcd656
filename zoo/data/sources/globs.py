"""Paths with wildcards."""

import os
import re
from pathlib import Path

from zoo.data.sources.remote import is_remote
from zoo.runtime.paths import is_sidecar

WILDCARD = re.compile(r"\*+|\?|\[[^]/]+\]")


def is_glob(path: str) -> bool:
    is_local = not (is_remote(path) or path.startswith("/vsi"))
    return is_local and bool(WILDCARD.search(path)) and not Path(path).exists()


def split_glob(path: str) -> tuple[Path, str]:
    """The deepest folder that exists, in whose name brackets are no wildcards, and the rest."""
    whole = Path(path)
    folder = next(parent for parent in whole.parents if parent.is_dir())
    return folder, str(whole.relative_to(folder))


def matching_files(path: str) -> list[str]:
    """Without hidden files, and those that only describe a raster."""
    folder, rest = split_glob(path)
    found = (each for each in folder.glob(rest) if not is_sidecar(each))
    return sorted(str(each) for each in found if not each.name.startswith("."))


def glob_stem(path: str) -> str:
    """`dem` for dem_*.tif, dem_N*_E*.tif and dem/*.tif."""
    whole = Path(os.path.abspath(path))  # noqa: PTH100
    for name in (whole.stem, *(parent.name for parent in whole.parents)):
        words = re.findall(r"[-_. ]*[^-_. ]+", WILDCARD.sub("*", name))
        fixed = "".join(word for word in words if "*" not in word) or "".join(words)
        if stem := fixed.replace("*", "").strip("-_. "):
            return stem
    return "band"
