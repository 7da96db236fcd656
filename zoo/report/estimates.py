"""What a dry run found, in words."""

from collections.abc import Callable
from typing import Any

from zoo.report.words import duration, size_of

_MOST_NAMES = 12


def estimate_facts(estimate: Any) -> dict[str, str]:
    facts, noun = {}, "Plots" if estimate.models else "Rows"
    if estimate.rows is not None:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in estimate.dropped.items())
        facts[noun] = f"{estimate.rows:,} kept; dropped: {reasons or 'none'}"
    names = estimate.features
    more = ", ..." * (len(names) > _MOST_NAMES)
    facts["Features"] = f"{len(names):,}: {', '.join(names[:_MOST_NAMES])}{more}"
    if estimate.models:
        facts |= {"Models": ", ".join(estimate.models), "Folds": estimate.folds}
    if dates := estimate.dates:
        facts["Dates"] = f"{len(dates):,}: {dates[0]}" + f" to {dates[-1]}" * (len(dates) > 1)
    if estimate.grid:
        (height, width), over = estimate.grid, " over all dates" * (len(dates) > 1)
        low, high = estimate.mapped_cells
        mapped = f"{low:,.0f}" if low == high else f"about {_between((low, high), _rounded)}"
        facts["Pixels"] = f"{height * width:,} ({height:,} × {width:,}); {mapped} mapped{over}"
    cores = f"{estimate.threads} core{'s' * (estimate.threads > 1)}"
    facts["Time"] = f"{_between(estimate.seconds, duration)}, on {cores} of this machine"
    facts |= {f"  {name}": _between(each, duration) for name, each in estimate.steps.items()}
    facts["Memory"] = f"{_between(estimate.memory, size_of)} at the peak"
    facts["Disk"] = (
        f"{_between(estimate.disk, size_of)} at the peak, {_between(estimate.output, size_of)} at "
        f"the end; {size_of(estimate.free_disk)} free"
    )
    return facts


def _rounded(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}"


def _between(pair: tuple[float, float], spell: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys(map(spell, pair)))
