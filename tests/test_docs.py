"""The manual: its examples run, its links lead somewhere, and its reference is whole.

One page alone: pytest tests/test_docs.py -k few-plots
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from filelock import FileLock

import zoo
from zoo.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(r"```(python|sh)\n(.*?)```", re.S)
FILE = re.compile(r'```\w+ title="(.*?)"\n(.*?)```', re.S)
EXTRAS = {"dask": "distributed", "resnet": "torch", "unet": "torch"}
WRITTEN = {
    "README.md": ["my-study/map.tif", "another-study/map.tif"],
    "docs/mapping.md": ["agb.tif", "forest.tif"],
    "docs/models.md": ["boosted.zoo"],
    "docs/guides/cluster.md": ["agb.vrt"],
    "docs/guides/change-over-time.md": ["change/change.tif", "project/baci.csv"],
    "docs/xco2.md": ["study/map.nc", "stations/scores.csv"],
}
# The study whose interval must hold the true mean, the simulation, and how near the mean must be.
TRUTHS = {
    "docs/tutorial.md": ("tutorial-study", "simulate_downloads", 0.05),
    "docs/guides/few-plots.md": ("lidar-study", "simulate_inventory", 0.05),
    "docs/guides/gedi-sentinel.md": ("gedi-study", "simulate_gedi", 0.05),
}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """Made once for all of xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "zoo-demo"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "summary.json").exists():
            zoo.demo(folder, overwrite=True)
    return folder


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(text_of(p))], ids=name_of)
def test_the_examples_run(page, tmp_path, monkeypatch, request):
    text, names = text_of(page), {}
    examples = EXAMPLE.findall(text)
    whole_code = "".join(code for _, code in examples)
    for word in EXTRAS.keys() & re.findall(r"\w+", whole_code):
        pytest.importorskip(EXTRAS[word])
    if "zoo-demo" in whole_code:
        shutil.copytree(request.getfixturevalue("demo"), tmp_path / "zoo-demo")
    monkeypatch.chdir(tmp_path)
    plugin = install_plugin(dict(FILE.findall(text)), tmp_path / "installed", monkeypatch)
    for language, code in examples:
        words = shlex.split(code.replace("\\\n", " ")) if language == "sh" else []
        if plugin:  # only a new process sees new entry points
            subprocess.run(
                [sys.executable, *(["-m", *words] if words else ["-c", code])], check=True
            )
        elif words:
            assert words[0] == "zoo"
            assert not app(words[1:], standalone_mode=False)
        else:
            exec(compile(code, page.name, "exec"), names)
    assert all(Path(name).exists() for name in WRITTEN.get(name_of(page), []))
    if name_of(page) in TRUTHS:
        study, simulation, tolerance = TRUTHS[name_of(page)]
        whole = pd.read_csv(f"{study}/totals.csv").iloc[0]
        truth = np.nanmean(getattr(zoo, simulation)("again").truth)
        assert whole["mean_lower"] < truth < whole["mean_upper"]
        assert whole["mean"] == pytest.approx(truth, rel=tolerance)


def install_plugin(files, folder, monkeypatch):
    """Lay a page's titled files out as pip would. False if they make no project."""
    if "pyproject.toml" not in files:
        return False
    project = tomllib.loads(files["pyproject.toml"])["project"]
    info = folder / f"{project['name'].replace('-', '_')}-{project['version']}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    groups = [
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in entries.items())
        for group, entries in project["entry-points"].items()
    ]
    (info / "entry_points.txt").write_text("".join(groups))
    for name, content in files.items():
        (folder / name).write_text(content, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    return True


def test_the_pages_with_known_results_have_examples():
    assert all(EXAMPLE.search(text_of(ROOT / name)) for name in WRITTEN | TRUTHS)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(target), re.M)
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in slugs


@pytest.fixture(scope="module")
def reference():
    """The reference pages as the build fills them. It fails on a name that it cannot render."""
    pytest.importorskip("griffe", reason="install the extra `docs`")
    fill = runpy.run_path(str(ROOT / "docs/reference/generate.py"))["on_page_markdown"]
    return "\n".join(fill(text_of(page)) for page in ROOT.glob("docs/reference/*.md"))


@pytest.mark.parametrize("package", ["zoo", "zoo_plugins", "zoo_optimizers"])
def test_the_reference_has_every_public_name(package, reference):
    public = {f"{package}.{name}" for name in import_module(package).__all__}
    assert public and not public - set(re.findall(r"^::: (\S+)", reference, re.M))


def test_the_reference_has_every_command_and_option(reference):
    sections = dict(re.findall(r"^#+ `(zoo .*?)`\n(.*?)(?=^#|\Z)", reference, re.M | re.S))
    waiting = [("zoo", typer.main.get_command(app))]
    for name, command in waiting:
        waiting += [(f"{name} {k}", each) for k, each in getattr(command, "commands", {}).items()]
    assert {name for name, _ in waiting[1:]} == sections.keys() >= {"zoo run", "zoo prepare gedi"}
    for name, command in waiting[1:]:
        flags = {flag for each in command.params for flag in each.opts if flag.startswith("--")}
        assert flags <= set(re.findall(r"--[\w-]+", sections[name])), name
