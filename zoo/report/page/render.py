"""From findings and pictures to the page. Jinja escapes every text."""

import base64
import math
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from zoo.assessment.by_group import group_comparisons
from zoo.data.zones import WHOLE
from zoo.report import words
from zoo.report.page.findings import Findings
from zoo.report.totals import largest_zones

_MOST_ZONES, _MOST_DATES = 60, 45


def _whole_by_date(totals: Any) -> Any:
    """At most so many dates, evenly spread."""
    whole = totals[totals["zone"] == WHOLE]
    return whole.iloc[np.unique(np.linspace(0, len(whole) - 1, _MOST_DATES).round().astype(int))]


def render(findings: Findings, pictures: dict[str, bytes]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, ""),
        autoescape=True,
        undefined=StrictUndefined,
    )
    environment.filters |= {
        "number": words.number,
        "amount": words.amount,
        "with_interval": words.with_interval,
        "percent": lambda share, decimals=0: f"{share:.{decimals}%}" if share == share else "–",
        "file_name": lambda path: Path(path).name,
        "rows": lambda table: table.to_dict("records"),
    }
    environment.tests["finite"] = lambda value: value is not None and math.isfinite(value)
    totals, errors = findings.latest, findings.diagnostics.errors
    zones = None
    if totals is not None:
        zones = totals if len(totals) <= _MOST_ZONES else largest_zones(totals, _MOST_ZONES)
    return environment.get_template("report.html").render(
        **vars(findings) | {"totals": totals},
        series=None if totals is None else _whole_by_date(findings.totals),
        cautions=findings.cautions,
        zones=zones,
        by_group=group_comparisons(findings.leaderboard),
        errors={kind: errors[errors["kind"] == kind] for kind in ("group", "fold", "quartile")},
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        scaled=words.scaled,
    )
