"""Changes of stock on stdout."""

from typing import Any

from zoo.cli.printing import print_lines, print_table
from zoo.report.headline import change_lines
from zoo.report.words import amount, number, with_interval

_MOST_ROWS = 40


def print_changes(change: Any) -> None:
    table, whole = change.table, change.table.iloc[0]
    stocks = (amount(whole[name], whole["total_unit"]) for name in ("before", "after"))
    fraction = whole.get("carbon_fraction")
    print(
        f"Stock over {amount(whole['mapped_ha'], 'ha')}: {', then '.join(stocks)}"
        + (f", at a carbon fraction of {fraction:g}." if fraction else ".")
    )
    print_lines(change_lines(whole))
    if len(table) > 1:
        names = ["mapped_ha", "change", "change_lower", "change_upper", "change_mean"]
        names = [name for name in names if table[name].notna().any()]
        shown = table[1:][:_MOST_ROWS].to_dict("records")
        rows = [[str(row["zone"]), *(number(row[name]) for name in names)] for row in shown]
        print()
        print_table(["zone", *names], rows, numeric=True)
        if rest := len(table) - 1 - len(shown):
            print(f"And {rest:,} more zones. --out writes them all.")
    if change.comparison is not None:
        impact, control, effect = change.comparison.to_dict("records")
        print(f"\nImpact zones changed by {with_interval(impact, 'change_mean')}.")
        print(f"Control zones changed by {with_interval(control, 'change_mean')}.")
        print(f"The effect is {with_interval(effect, 'change_mean')}.")
        print(f"Over the impact zones, that is {with_interval(effect, 'change')}.")
        if (p := effect["p_between_zones"]) == p:
            print(f"Against the scatter between zones, p = {p:.3f} (Welch's test).")
