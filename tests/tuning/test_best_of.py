import numpy as np
from helpers import linear_table
from sklearn.base import BaseEstimator, RegressorMixin

import zoo


class OneColumn(RegressorMixin, BaseEstimator):
    def __init__(self, column=0):
        self.column = column

    def fit(self, X, y):
        self.fitted_ = True
        return self

    def predict(self, X):
        return np.asarray(X)[:, self.column]


def test_it_picks_the_family_that_fits_the_data():
    X, y = linear_table(200)
    candidates = ["ols", zoo.create("extra-trees", n_estimators=20)]
    assert zoo.BestOf(candidates, cv=3).fit(X, y).best_name_ == "ols"
    assert zoo.BestOf(candidates, cv=3).fit(X, np.sin(X["a"])).best_name_ == "extra-trees"


def test_kept_predictions_do_not_profit_from_a_lucky_winner():
    random = np.random.default_rng(0)
    kept, winners = [], []
    for _ in range(20):
        X, y = random.normal(size=(24, 15)), random.normal(size=24)
        best = zoo.BestOf([OneColumn(column) for column in range(15)], cv=3).fit(X, y)
        kept.append(np.mean((best.out_of_fold_ - y) ** 2))
        winners.append(np.mean((best.predict(X) - y) ** 2))
    # Every candidate's true mean squared error is 2.
    assert np.mean(winners) < 1.4 < 1.7 < np.mean(kept)


def test_it_conforms():
    zoo.testing.check_model(zoo.BestOf(["ols", "mean"], cv=3))
