"""What a dry run found."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from zoo.report.estimates import estimate_facts


def print_dry_run(make: Callable[..., Any], *arguments: Any, **options: Any) -> None:
    # The real command has loaded as much by now, and goes on to load the models' libraries.
    started = time.process_time()
    estimate = make(*arguments, **options)
    steps = {"starting": (0.8 * started, 3 * started)} | estimate.steps
    facts = estimate_facts(replace(estimate, steps=steps))
    print("The inputs pass their checks. This is a dry run, so nothing was written.")
    for label, text in facts.items():
        print(f"{label:<22}{text}")
