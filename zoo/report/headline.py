"""The sentences that sum up a result, the same in the terminal and in a notebook."""

from collections.abc import Iterator
from typing import Any

from zoo.report.words import amount, with_interval

_MOST_DATES = 40


def whole_lines(totals: Any) -> Iterator[str]:
    """The first row of a table of totals, at its last date."""
    from zoo.mapping.totals.table import latest_totals

    whole = latest_totals(totals).iloc[0]
    column = "total" if whole["total"] == whole["total"] else "mean"
    over = f" over {amount(whole['mapped_ha'], 'ha')}" if whole["mapped_ha"] > 0 else ""
    over += f" in {whole['time']}" if "time" in whole else ""
    lines = {column: f"{column.capitalize()}{over}"} | {"mean": "Mean" + over * (column == "mean")}
    lines |= {"carbon": "Carbon", "co2e": "CO₂e", f"assisted_{column}": "Model-assisted"}
    for name, label in lines.items():
        if name in whole and whole[name] == whole[name]:
            yield f"{label}: {with_interval(whole, name)}."
    if "outside_share" in whole:
        yield f"{whole['outside_share']:.1%} of the map is outside the area of applicability."
    if whole["note"]:
        yield f"Note: {whole['note']}."


def date_lines(totals: Any) -> Iterator[str]:
    """The whole map's rows, if there are several dates."""
    dates = totals[(totals["zone"] == totals["zone"].iloc[0]) & totals["mean"].notna()]
    if 1 < len(dates) <= _MOST_DATES:
        column = "total" if dates["total"].notna().all() else "mean"
        for row in dates.to_dict("records"):
            yield f"  {row['time']}: {with_interval(row, column)}"
    elif len(dates) > 1:
        first, last = dates["time"].iloc[[0, -1]]
        yield f"There are means for {len(dates):,} dates, from {first} to {last}."


def change_lines(whole: Any) -> Iterator[str]:
    unclear = whole["change_lower"] <= 0 <= whole["change_upper"]
    yield (
        f"Change from {whole['from']} to {whole['to']}: {with_interval(whole, 'change')}"
        + (", which cannot be told from none." if unclear else ".")
    )
    for mode in ("growth", "cover_loss", "expansion", "forest_loss", "remainder"):
        if mode in whole:
            size, area = amount(whole[mode], whole["total_unit"]), amount(whole[f"{mode}_ha"], "ha")
            yield f"  {mode.replace('_', ' ')}: {size} on {area}"
    if whole["note"]:
        yield f"Note: {whole['note']}."


def study_lines(study: Any) -> Iterator[str]:
    summary = study.summary
    if summary["alarms"]:
        yield f"WARNING: {' '.join(summary['alarms'])}"
    if study.totals is not None:
        yield from whole_lines(study.totals)
        yield from date_lines(study.totals)
    if study.change is not None:
        yield from change_lines(study.change.iloc[0])
    unit = f" {summary['unit']}" if summary["unit"] else ""
    rmse, bias, r2, width = (
        score(summary[name], name, summary["rmse"]) for name in ("rmse", "bias", "r2", "mean_width")
    )
    yield f"{summary['model']}: RMSE {rmse}{unit}, bias {bias}, R² {r2}. Folds: {summary['cv']}."
    yield (
        f"{100 * summary['level']:g}% intervals held {summary['coverage']:.1%} of the held-out "
        f"plots, and were {width} wide on average."
    )
    for kind, other in [*summary.get("left_out", {}).items()][1:]:
        rmse, bias, r2 = (score(other[n], n, summary["rmse"]) for n in ("rmse", "bias", "r2"))
        yield (
            f"With {'dates' if kind == 'time' else 'places'} left out: RMSE {rmse}{unit}, bias "
            f"{bias}, R² {r2}; the intervals held {other['coverage']:.1%}. Folds: {other['cv']}."
        )


def score(value: float | None, name: str, rmse: float) -> str:
    """Values in the target's unit get the decimals that give the RMSE four digits."""
    if value is None or value != value:
        return "-"
    in_units = min(8, max(0, 3 - int(f"{rmse:e}".split("e")[1])))
    decimals = {"p": 3, "r2": 3, "pearson_r": 3, "relative_rmse": 1}.get(name, in_units)
    return f"{value:.{decimals}f}"
