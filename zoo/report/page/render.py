"""From findings and pictures to the page. Jinja escapes every text."""

import base64
import math
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from zoo.assessment.by_group import group_comparisons
from zoo.report import words
from zoo.report.page.findings import Findings
from zoo.report.totals import largest_zones

_MOST_ZONES = 60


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
    totals, errors = findings.totals, findings.diagnostics.errors
    zones = None
    if totals is not None:
        zones = totals if len(totals) <= _MOST_ZONES else largest_zones(totals, _MOST_ZONES)
    return environment.get_template("report.html").render(
        **vars(findings),
        cautions=findings.cautions,
        zones=zones,
        by_group=group_comparisons(findings.leaderboard),
        errors={kind: errors[errors["kind"] == kind] for kind in ("group", "fold", "quartile")},
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
        scaled=words.scaled,
    )
