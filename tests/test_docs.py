"""The manual's `python` and `sh` examples run, in a folder that holds the demo."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zoo.demo()
    for page in PAGES:
        names = {}
        for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.S):
            if language == "python":
                exec(compile(code, page.name, "exec"), names)
            else:
                words = shlex.split(code.replace("\\\n", " "))
                subprocess.run([sys.executable, "-m", *words], check=True)
    written = ["my-study/map.tif", "another-study/map.tif", "agb.tif", "forest.tif", "boosted.zoo"]
    assert all(Path(name).exists() for name in written)
    whole = pd.read_csv("tutorial-study/totals.csv").iloc[0]
    truth = np.nanmean(zoo.simulate_downloads("again").truth)
    assert whole["mean_lower"] < truth < whole["mean_upper"]
    assert whole["mean"] == pytest.approx(truth, rel=0.05)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
