"""Which models cannot be told from the best."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import stats

from zoo.validation.loop import errors_by_model

ALPHA = 0.05
_MOST_FOR_NORMALITY = 5000


def compare_with_best(predictions: Mapping[str, pd.DataFrame], units: np.ndarray) -> pd.DataFrame:
    """By model: its paired `test` against the least RMSE, `p`, `p_holm` and `tied_with_best`.

    The test is on absolute errors, averaged within each unit. With repeated folds, `p_corrected`
    is the corrected resampled t-test on the folds' RMSE, after Holm's correction too.
    """
    errors = errors_by_model(predictions)
    row, fold = (next(iter(predictions.values()))[name].to_numpy() for name in ("row", "fold"))
    best = (errors**2).mean().idxmin()
    by_unit = errors.abs().groupby(units[row]).mean()
    excess = by_unit.drop(columns=best).sub(by_unit[best], axis=0)
    table = pd.DataFrame(
        [paired_test(each.to_numpy()) for _, each in excess.items()], excess.columns, ["test", "p"]
    ).astype({"p": float})
    table["p_holm"] = holm(table["p"].to_numpy())
    worse = (table["p_holm"] < ALPHA) & (excess.mean() > 0)
    if (n_rows := len(np.unique(row))) < len(row):
        by_fold = (errors**2).groupby(fold).mean() ** 0.5
        tested = len(row) / len(by_fold)
        table["p_corrected"] = holm(
            np.array(
                [
                    corrected_t_test(by_fold[name] - by_fold[best], tested / (n_rows - tested))
                    for name in table.index
                ]
            )
        )
        worse &= table["p_corrected"] < ALPHA
    return table.reindex(errors.columns).assign(
        tied_with_best=~worse.reindex(errors.columns, fill_value=False)
    )


def paired_test(differences: np.ndarray) -> tuple[str, float]:
    """Student's t if Shapiro-Wilk finds the differences normal, else Wilcoxon's. Two-sided."""
    if len(differences) < 3 or np.ptp(differences) <= 1e-9 * np.abs(differences).max():
        return "t", float(len(differences) < 3 or not differences.any())
    sample = np.random.default_rng(0).permutation(differences)[:_MOST_FOR_NORMALITY]
    if stats.shapiro(sample / np.ptp(differences)).pvalue >= ALPHA:
        return "t", float(stats.ttest_1samp(differences, 0).pvalue)
    return "Wilcoxon", float(stats.wilcoxon(differences).pvalue)


def corrected_t_test(differences: pd.Series, test_to_train: float) -> float:
    """Nadeau and Bengio (2003): folds share training rows, so their scores are not independent."""
    variance = (1 / len(differences) + test_to_train) * differences.var(ddof=1)
    if not variance > 0:
        return float(not differences.any())
    return float(2 * stats.t.sf(abs(differences.mean()) / variance**0.5, len(differences) - 1))


def holm(p: np.ndarray) -> np.ndarray:
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted
