"""The report's figures, drawn side by side."""

import io
from collections.abc import Callable
from functools import partial

import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from zoo.report import explanations, maps, models, posteriors, residuals, robustness
from zoo.report.changes import change_drawings
from zoo.report.page.findings import Findings
from zoo.report.totals import plot_totals
from zoo.report.trends import plot_series, plot_trend
from zoo.runtime.tasks import map_on_processes

Drawing = Callable[[], Figure]


def draw_all(drawings: dict[str, Drawing]) -> dict[str, bytes]:
    """Each figure as a PNG."""
    return dict(zip(drawings, map_on_processes(_png, [*drawings.values()], "Drawing"), strict=True))


def drawings_of(findings: Findings) -> dict[str, Drawing]:
    summary, diagnostics, shap = findings.summary, findings.diagnostics, findings.shap
    unit, shuffled = summary["unit"], findings.sensitivity.importance["feature"].unique()
    leading = list(shap.importance.index if shap else shuffled)
    chosen = findings.predictions[summary["scored_as"]]
    ranked = {
        n: findings.predictions[n] for n in findings.leaderboard.dropna(subset="rmse")["model"]
    }
    drawings: dict[str, Drawing] = {
        "observed-predicted": partial(
            residuals.plot_observed_predicted, chosen, summary["cv"], summary["target"], unit
        ),
        "taylor": partial(models.plot_taylor, ranked, unit),
        "upset": partial(models.plot_upset, ranked, unit=unit),
        "saturation": partial(residuals.plot_saturation, diagnostics, unit),
        "errors-along": partial(residuals.plot_errors_along, diagnostics, leading[:7], unit),
        **explanation_drawings(shap, findings.saliency, findings.sensitivity, unit),
        **sensitivity_drawings(findings.sensitivity, unit),
    }
    drawings.pop("shap-decision", None)
    if diagnostics.variogram is not None and len(diagnostics.variogram):
        drawings["variogram"] = partial(residuals.plot_variogram, diagnostics, unit)
    if len(diagnostics.correlations) > 1:
        drawings["correlations"] = partial(residuals.plot_correlations, diagnostics, leading)
    if posterior := findings.posterior:
        drawings |= {
            "traces": partial(posteriors.plot_traces, posterior),
            "posteriors": partial(posteriors.plot_posteriors, posterior),
        }
        if posterior.effects["group"].nunique() > 2:
            drawings["group-effects"] = partial(posteriors.plot_group_effects, posterior, unit)
        if findings.map:
            drawings["credible-width"] = partial(maps.plot_map, findings.map, 2)
    if findings.map and findings.latest is not None:
        drawings |= {
            "map": partial(maps.plot_map, findings.map),
            "prediction": partial(maps.plot_map, findings.map, 0),
            "width": partial(maps.plot_map, findings.map, 1),
            "applicability": partial(maps.plot_applicability, findings.map),
            "dissimilarity": partial(maps.plot_dissimilarity, findings.map),
        }
        if (findings.latest["mapped_ha"] > 0).sum() > 1:
            drawings["zones"] = partial(plot_totals, findings.latest)
    if len(summary.get("dates", ())) > 1:
        drawings["series"] = partial(plot_series, findings.totals, unit)
    if findings.trend:
        drawings["trend"] = partial(plot_trend, findings.trend)
    if findings.change:
        drawings |= change_drawings(findings.change)
    return drawings


def explanation_drawings(
    shap: explanations.ShapValues | None,
    saliency: pd.DataFrame | None,
    sensitivity: robustness.Sensitivity,
    unit: str | None,
) -> dict[str, Drawing]:
    drawings: dict[str, Drawing] = {}
    if shap:
        drawings |= {
            "shap-bars": partial(explanations.plot_shap_bars, shap, unit),
            "shap-beeswarm": partial(explanations.plot_shap_beeswarm, shap, unit),
            "shap-dependence": partial(explanations.plot_shap_dependence, shap, unit=unit),
            "shap-decision": partial(explanations.plot_shap_decision, shap, unit),
        }
    for name, table in {"importance": sensitivity.importance, "saliency": saliency}.items():
        if table is not None:
            drawings[name] = partial(explanations.plot_importance, table, unit)
            if table["group"].nunique() > 1:
                by_group = explanations.plot_importance_by_group
                drawings[f"{name}-by-group"] = partial(by_group, table, unit)
    return drawings


def sensitivity_drawings(
    sensitivity: robustness.Sensitivity, unit: str | None
) -> dict[str, Drawing]:
    drawings: dict[str, Drawing] = {
        "robustness": partial(robustness.plot_robustness, sensitivity, unit)
    }
    for test in sorted({"feature", "weight"} & set(sensitivity.runs["test"])):
        drawings[f"tornado-{test}s"] = partial(robustness.plot_tornado, sensitivity, test, unit)
    if len(sensitivity.learning_curve):
        drawings["learning-curve"] = partial(robustness.plot_learning_curve, sensitivity, unit)
    return drawings


def _png(draw: Drawing) -> bytes:
    buffer = io.BytesIO()
    # `savefig` gives the same bytes, but draws a figure with a layout twice.
    FigureCanvasAgg(draw()).print_png(buffer, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()
