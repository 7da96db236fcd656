"""The leaderboard as a page, a Markdown table, a picture and a CSV file."""

import base64
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Template
from tables import DEVELOPMENT
from timing import machine, markdown_table

from board.figures import plot_standings
from board.peers import PEERS
from board.standings import by_task, standings
from board.store import TEST_FOLD, Store
from board.tasks import MOST_PLOTS

DEFAULT = "auto"


def write_pages(store: Store) -> str:
    """It also gives the Markdown."""
    results = by_task(store)
    if results.empty:
        return "No model suits these tasks."
    table, stem = standings(results), store.folder / "leaderboard"
    results.to_csv(stem.with_suffix(".csv"), index=False)
    plot_standings(table).savefig(picture := stem.with_suffix(".png"))
    ranking, losses = _ranking(table), _tasks(store, results)
    ratios = results.pivot(index="entrant", columns="task", values="rmse_ratio")
    page = Template(Path(__file__).with_name("page.html").read_text(), autoescape=True).render(
        style=files("zoo.report.page").joinpath("report.css").read_text(),
        picture=base64.b64encode(picture.read_bytes()).decode(),
        ranking=ranking,
        losses=losses,
        ratios=ratios.loc[table.index, sorted(ratios, key=lambda task: len(store.plots(task)))],
        failures=results.dropna(subset="error").set_index(["entrant", "task"])["error"].to_dict(),
        leader=table.iloc[0].dropna(),
        has_default=DEFAULT in table.index,
        peers={name: PEERS[name].__doc__ for name in PEERS if name in table.index},
        machine=", ".join([machine(), *sorted(results["library"].dropna().unique())]),
        most_plots=MOST_PLOTS,
    )
    stem.with_suffix(".html").write_text(page, "utf-8")
    text = "\n\n".join(markdown_table([*each], each.to_numpy()) for each in (ranking, losses))
    stem.with_suffix(".md").write_text(text + "\n", "utf-8")
    return text


def _shown(value: float, form: str) -> str:
    return "–" if pd.isna(value) else format(value, form)


def _rounded(value: float) -> str:
    return "–" if pd.isna(value) else f"{float(f'{value:.2g}'):,g}"


def _ranking(table: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "model": f"{name} (peer)" if name in PEERS else name,
            "tasks": f"{row.tasks:.0f}" + (f", {row.failed:.0f} failed" if row.failed else ""),
            "mean rank": f"{row['rank']:.1f}"
            + (
                ""
                if pd.isna(row.rank_lower)
                else f" ({row.rank_lower:.1f} to {row.rank_upper:.1f})"
            ),
            "RMSE ÷ best": _shown(row.rmse_ratio, ".3f"),
            "on its worst task": _shown(row.worst_ratio, ".2f"),
            "coverage": _shown(row.coverage, ".1%"),
            "lowest coverage": _shown(row.least_coverage, ".0%"),
            "width ÷ best RMSE": _shown(row.width_ratio, ".2f"),
            "fit, s": _rounded(row.fit_s),
            "1,000 pixels a second": _rounded(row.pixels_per_s / 1000),
        }
        for name, row in table.iterrows()
    )


def _tasks(store: Store, results: pd.DataFrame) -> pd.DataFrame:
    """Who wins each task, and how the default model stands against that one and the peers."""
    rows, ratios = [], {}
    for task, entries in results.groupby("task"):
        plots, rmse = store.plots(task), entries.set_index("entrant")["rmse"].dropna().sort_values()
        row = {
            "task": task,
            "plots": len(plots),
            "tested": (plots[TEST_FOLD] >= 0).sum(),
            "folds": "spatial" if "spatial" in plots.attrs["scheme"] else "random",
            "best": next(iter(rmse.index), "–"),
            "its RMSE": _shown(rmse.min(), ".4g"),
        }
        if DEFAULT in rmse:
            rivals = {"best": rmse.min(), **rmse.filter(PEERS)}
            ratios[task] = {f"{DEFAULT} ÷ {k}": rmse[DEFAULT] / each for k, each in rivals.items()}
        rows.append(row)
    table = pd.DataFrame(rows, dtype=object).sort_values("plots", kind="stable").set_index("task")
    logs = np.log(pd.DataFrame(ratios).T.astype(float))
    if held_out := [task for task in ratios if task not in DEVELOPMENT]:
        logs.loc["all"], logs.loc["without *"] = logs.mean(), logs.loc[held_out].mean()
    table = pd.concat([table, np.exp(logs).map(_shown, form=".3f")], axis=1).fillna("–")
    return table.rename(lambda task: task + " *" * (task in DEVELOPMENT)).reset_index(names="task")
