import re

import pandas as pd
import pytest

from zoo.cli.printing import print_table, print_zones
from zoo.mapping.totals.table import Density, totals_table


@pytest.fixture
def terminal(monkeypatch, capsys):
    """Gives the lines that a terminal of 80 columns was sent."""
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "80")
    return lambda: re.sub(r"\x1b\[\d+m", "", capsys.readouterr().out).splitlines()


def test_a_table_that_is_too_wide_keeps_every_digit(terminal):
    row = ["the-long-name-of-a-district", *(f"{1_234_567 + n:,}" for n in range(9)), "80% mapped"]
    print_table(["zone", *"abcdefghi", "note"], [row], numeric=True)
    assert terminal()[1].split() == " ".join(row).split()


def test_zones_with_both_estimates_fit_the_terminal(terminal):
    means = pd.DataFrame({"zone": ["all", "north-west", "east"], "mapped_ha": [300, 200, 100]})
    means = means.assign(area_ha=[300, 200, 125], mean=150.0, margin=10, level=0.9)
    means = means.assign(assisted_mean=160.0, assisted_margin=[5, 5, None])
    print_zones(totals_table(means, Density.of("t/ha"), 0, None), "")
    _, title, _, west, east, note = (" ".join(line.split()) for line in terminal())
    assert title == "Totals by zone, in t:"
    assert west == "north-west 200.0 150.0 30,000 28,000 to 32,000 32,000 31,000 to 33,000"
    assert east.endswith("16,000 –") and note == "Note on 'east': 80% is mapped."
