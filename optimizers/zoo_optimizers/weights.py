"""The weights of a blend, solved from its members' out-of-fold errors."""

import numpy as np
import scipy
from scipy.linalg import cholesky, solve_triangular

# A prior that the weights are equal, worth so many plots' squared error.
SHRINKAGE = 20.0
# A member with less is not worth its time in a map.
LEAST_WEIGHT = 0.04


def solve_weights(products: np.ndarray, n_rows: int, shrinkage: float = SHRINKAGE) -> np.ndarray:
    """Weights that are not negative, sum to one, and give the least penalised squared error.

    `products[i, j]` sums the products of the errors of members i and j over `n_rows`. The penalty
    does not grow with the rows, so it evens the weights on small samples, and fades on large ones.
    """
    least = products.diagonal().min()
    if least == 0:
        return np.eye(len(products))[products.diagonal().argmin()]
    penalised = products / least + np.diag(shrinkage / n_rows + 1e-10 * products.diagonal() / least)
    weights, kept = np.zeros(len(products)), np.arange(len(products))
    while True:
        # On the simplex, the least w'Aw is the least v'Av - 2 sum(v) over v >= 0, rescaled.
        lower = cholesky(penalised[np.ix_(kept, kept)], lower=True, check_finite=False)
        target = solve_triangular(lower, np.ones(len(kept)), lower=True, check_finite=False)
        shares = scipy.optimize.nnls(lower.T, target)[0]
        shares /= shares.sum()
        if shares.min() >= min(LEAST_WEIGHT, 0.5 / len(products)):
            weights[kept] = shares
            return weights
        kept = kept[shares > shares.min()]
