"""Totals, explanations, sensitivity and agreement on stdout."""

import math
from pathlib import Path
from typing import Any

from zoo.cli.printing import print_lines, print_table, print_ties, print_zones
from zoo.report.headline import date_lines, whole_lines
from zoo.report.words import number

_MOST_ROWS = 40


def print_totals(totals: Any) -> None:
    print_lines([*whole_lines(totals), *date_lines(totals)])
    print_zones(totals, "--out writes them all.")


def print_explanation(explanation: Any) -> None:
    def overall(table: Any, column: str) -> Any:
        return table[table["group"] == "all"].set_index("feature")[column]

    columns = {"mean |SHAP|": explanation.shap.importance} if explanation.shap else {}
    columns["RMSE rise if shuffled"] = rises = overall(explanation.importance, "rmse_rise")
    if explanation.saliency is not None:
        columns["saliency"] = overall(explanation.saliency, "saliency")
    first = next(iter(columns.values()))
    names = [*first.index[:20], *(name for name in rises.index if name not in first)]
    rows = [[n, *(number(c.get(n), 3, first.max()) for c in columns.values())] for n in names]
    print_table(["feature", *columns], rows, numeric=True)
    if not explanation.shap:
        print("The model reads the cells around each plot, so SHAP values do not apply.")


def print_sensitivity(result: Any) -> None:
    table = result.table
    rmse = table["rmse"][0]
    print(f"Held-out RMSE, unchanged: {number(rmse)}.\n")
    raised = table[(table["test"] == "feature") & (table["amount"] > 0)]
    shown = [raised.nlargest(10, "mean_abs_change"), table[1:][table["test"][1:] != "feature"]]
    words = {"feature": "{:+g} SD", "noise": "noise of {:g} SD", "missing": "{:.0%} missing"}
    rows = [
        [
            f"{row.subject}: {words.get(row.test, 'weight {:+.0%}').format(row.amount)}",
            *(number(each, 4, rmse) for each in (row.rmse_change, row.mean_abs_change)),
        ]
        for part in shown
        for row in part.itertuples()
    ]
    print_table(["change", "RMSE change", "mean |prediction change|"], rows, numeric=True)
    rows = [
        [f"{row.n_plots:,}{' (projected)' * row.projected}", number(row.rmse, 4, rmse)]
        for row in result.learning_curve.itertuples()
    ]
    print()
    print_table(["training plots", "RMSE"], rows, numeric=True)
    if (board := result.feature_sets) is not None:
        rows = [
            [row.feature_set, str(row.n_features), number(row.rmse, 4, rmse), number(row.r2, 4, 1)]
            for row in board.itertuples()
        ]
        print()
        print_table(["feature set", "features", "RMSE", "R²"], rows, numeric=True)
        print_ties(board, "feature_set")


def print_refitting(summary: dict[str, Any]) -> None:
    level = f"{100 * summary['level']:g}%"
    rows = [
        [label, f"{summary[f'{kind}_coverage']:.1%}", number(summary[f"{kind}_width"])]
        for kind, label in [
            ("refit", f"central {level} of {summary['n_refits']} refits"),
            ("conformal", f"{level} prediction interval"),
        ]
    ]
    print_table(["range", "held-out plots inside", "mean width"], rows, numeric=True)
    print("The refits show the model's variance only. Their range is no prediction interval.")


def print_agreement(scores: dict[str, Any], groups: Any = None) -> None:
    unit, rmse = f" {scores['unit']}" if scores["unit"] else "", scores["rmse"]
    compared = f", by the map's {scores['statistic']}" if "statistic" in scores else ""
    compared += f", at {scores['date']}" if "date" in scores else ""
    print(f"{scores['n']:,} pairs{compared}. Bias is map minus reference.")
    if "scale" in scores:
        _print_collocation(scores)
    labels = {"rmse": "RMSE", "mae": "MAE", "bias": "bias", "r2": "R²", "pearson_r": "r"}
    for name, label in labels.items():
        like, own_unit = (1, "") if name in ("r2", "pearson_r") else (rmse, unit)
        line = f"{label}: {number(scores[name], 4, like)}{own_unit}"
        if math.isfinite(scores.get(f"{name}_lower", math.nan)):
            low, high = (number(scores[f"{name}_{end}"], 4, like) for end in ("lower", "upper"))
            line += f" ({100 * scores['level']:g}% interval: {low} to {high})"
        print(line)
    low, high = (number(scores[f"agreement_{end}"], 4, rmse) for end in ("lower", "upper"))
    print(f"95% limits of agreement: {low} to {high}{unit}")
    if "coverage" in scores:
        held = "stations' means" if "scale" in scores else "plots"
        print(f"The map's intervals held {scores['coverage']:.1%} of the {held}.")
    if groups is not None:
        print()
        _print_agreement_by_group(groups, scores.get("against"), rmse)


def _print_collocation(scores: dict[str, Any]) -> None:
    why = {"default": "by default", "--scale": "as given"}.get(
        scores["scale_from"], f"like {scores['scale_from']}"
    )
    within = f" within {scores['hours']:g} hours of 13:30" if scores["hours"] else ""
    print(
        f"TCCON is on the {scores['scale']} scale, {why}, in daily means of at least "
        f"{scores['min_spectra']} spectra{within}."
    )
    if off := scores["stations_off_the_map"]:
        print(f"Stations off the map: {len(off)} ({', '.join(off)}).")


def _print_agreement_by_group(groups: Any, against: str | None, rmse: float) -> None:
    """With another product, each group has a row for the map and one for that."""
    name, shown = groups.columns[0], groups[: _MOST_ROWS * (1 + bool(against))]
    columns = {name: shown[name].astype(str)}
    if against:
        columns["of"] = shown["of"].replace("against", Path(against).name)
    columns["pairs"] = [f"{count:,}" for count in shown["n"]]
    for score, label in {"rmse": "RMSE", "bias": "bias", "r2": "R²", "pearson_r": "r"}.items():
        like = rmse if score in ("rmse", "bias") else 1
        columns[label] = [number(each, 4, like) for each in shown[score]]
    if "coverage" in shown:
        columns["coverage"] = ["–" if math.isnan(c) else f"{c:.1%}" for c in shown["coverage"]]
    print_table([*columns], zip(*columns.values(), strict=True), numeric=True)
    if rest := len(groups) - len(shown):
        print(f"And {rest:,} more rows. --out writes them all.")
