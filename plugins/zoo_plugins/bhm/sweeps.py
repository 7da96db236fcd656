"""The compiled Gibbs sampler. A sweep costs time in proportion to the plots and to the groups.

1. Each `sigma`, and `nu`, by slice sampling of the Student-t likelihood itself.
2. A precision for each plot, which makes its error normal.
3. Each `tau` by slice sampling, with its coefficients integrated out. So it moves freely near zero,
   where it would stick if they were held.
4. All coefficients as one block.
5. The fixed effects' scale, interwoven: once with them held, and once with their ratio to it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from zoo.runtime.jit import njit
from zoo_plugins.bhm.problem import LEAST_TIED_SIGMA

_SETTINGS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}
# Only `sweep` allocates, so the rest can do without numba's reference counting.
_compiled = njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_SETTINGS)
# Heavier tails go with a smaller scale: log sigma + _RIDGE / nu is almost independent of nu.
_RIDGE = 1.2


@njit(cache=True, **_SETTINGS)
def sweep(
    columns: np.ndarray,
    starts: np.ndarray,
    priors: tuple,
    state: np.ndarray,
    thin: int,
    random: np.random.Generator,
    out: np.ndarray,
) -> None:
    """Fill `out` with every `thin`-th state. `columns` has W and then y, with rows by group."""
    varying_sds, tau_sds, fixed_sd, sigma_prior, nu_mean, shrinks = priors
    p, q, n_groups, n = len(columns) - 1, len(tau_sds), len(starts) - 1, columns.shape[1]
    theta, u = state[:p], state[p : p + n_groups * q].reshape(n_groups, q)
    tau, sigma = state[p + u.size : p + u.size + q], state[-2 - n_groups : -2]
    squares, weights, weighted = np.empty(n), np.empty(n), np.empty(n)
    by_group, whole = np.empty((n_groups, q, p + 1)), np.empty((p, p + 1))
    factors, factor = np.empty((n_groups, q, q + p + 1)), np.empty((p, p + 1))
    precisions, scores = np.empty(n_groups), np.empty(n_groups)
    for step in range(len(out) * thin):
        _square_residuals(columns, starts, theta, u, squares)
        nu = _draw_error_shape(squares, starts, sigma, state[-2], sigma_prior, nu_mean, random)
        state[-2] = nu
        for group in range(n_groups):
            for i in range(starts[group], starts[group + 1]):
                rate = (nu * sigma[group] ** 2 + squares[i]) / 2
                weights[i] = random.standard_gamma((nu + 1) / 2) / rate
        _cross_products(columns, starts, weights, weighted, by_group, whole)
        for turn in range(3 * q):  # thrice, since the spreads mix worst and cost little
            j = turn % q
            sds = varying_sds[j], tau_sds[j]
            _draw_spread(j, by_group, theta, u, tau, sds, precisions, scores, random)
        _integrate_groups(by_group, tau, factors, whole)
        _draw_population(whole, varying_sds, state[-1], factor, theta, random)
        if shrinks:
            state[-1] = _draw_scale(whole, theta, q, state[-1], fixed_sd, random)
        for group in range(n_groups):
            _draw_given(factors[group], theta, u[group], random)
        if step % thin == thin - 1:
            for place in range(len(state)):
                out[step // thin, place] = state[place]


def _slicer(log_density: Callable) -> Any:
    """Neal's (2003) slice sampler of `log_density(x, arguments)`, with stepping out."""
    density = _compiled(log_density)

    @_compiled
    def draw(x: float, width: float, arguments: tuple, random: np.random.Generator) -> float:
        level = density(x, arguments) + math.log(1 - random.random())
        left = x - width * random.random()
        right = left + width
        while density(left, arguments) > level:
            left -= width
        while density(right, arguments) > level:
            right += width
        while right - left > 1e-12 * width:
            proposal = left + (right - left) * random.random()
            if density(proposal, arguments) > level:
                return proposal
            left, right = (proposal, right) if proposal < x else (left, proposal)
        return x

    return draw


@_compiled
def _sum_of_logs(values: np.ndarray, factor: float) -> float:
    """Of 1 + factor × value. Products are far cheaper than logarithms."""
    total, product = 0.0, 1.0
    for value in values:
        product *= 1 + factor * value
        if product > 1e150:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@_compiled
def _given_scale(
    squares: np.ndarray, sigma: float, nu: float, sigma_sd: float, least: float
) -> float:
    """A group's log density of log sigma, less the terms in nu alone."""
    if sigma < least:
        return -np.inf
    fit = (nu + 1) / 2 * _sum_of_logs(squares, 1 / (nu * sigma**2))
    return (1 - len(squares)) * math.log(sigma) - fit - (sigma / sigma_sd) ** 2 / 2


@_slicer
def _draw_log_sigma(x: float, arguments: tuple) -> float:
    squares, nu, sigma_sd, least = arguments
    return _given_scale(squares, math.exp(x), nu, sigma_sd, least)


@_slicer
def _draw_log_excess(x: float, arguments: tuple) -> float:
    """Of nu − 2, with every sigma moving along the ridge."""
    squares, starts, sigma, before, (sigma_sd, floors), nu_mean, ridge = arguments
    nu = 2 + math.exp(x)
    factor = math.exp(ridge / before - ridge / nu)
    constant = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - math.log(nu) / 2
    total = x - (nu - 2) / nu_mean + len(squares) * constant
    for group in range(len(sigma)):
        own = squares[starts[group] : starts[group + 1]]
        total += _given_scale(own, factor * sigma[group], nu, sigma_sd, floors[group])
    return total


@_slicer
def _draw_tau(tau: float, arguments: tuple) -> float:
    """With the groups' coefficients and their mean integrated out. It is even in tau."""
    precisions, scores, mean_sd, tau_sd = arguments
    precision, score, fit = mean_sd**-2, 0.0, 0.0
    for group in range(len(scores)):
        kept = 1 / (1 + tau**2 * precisions[group])
        precision += kept * precisions[group]
        score += kept * scores[group]
        fit += kept * (tau * scores[group]) ** 2
    fit += score**2 / precision - math.log(precision) - _sum_of_logs(precisions, tau**2)
    return (fit - (tau / tau_sd) ** 2) / 2


@_slicer
def _draw_log_scale(x: float, arguments: tuple) -> float:
    count, squares, fixed_sd = arguments
    return (1 - count) * x - (squares * math.exp(-2 * x) + math.exp(2 * x) / fixed_sd**2) / 2


@_compiled
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@_compiled
def _square_residuals(
    columns: np.ndarray, starts: np.ndarray, theta: np.ndarray, u: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(out)):
        out[i] = columns[-1, i]
    for j in range(len(theta)):
        column, coefficient = columns[j], theta[j]
        for i in range(len(out)):
            out[i] -= coefficient * column[i]
    for group in range(len(u)):
        for i in range(starts[group], starts[group + 1]):
            residual = out[i]
            for j in range(u.shape[1]):
                residual -= u[group, j] * columns[j, i]
            out[i] = residual**2


@_compiled
def _draw_error_shape(
    squares: np.ndarray,
    starts: np.ndarray,
    sigma: np.ndarray,
    nu: float,
    sigma_prior: tuple,
    nu_mean: float,
    random: np.random.Generator,
) -> float:
    """Change `sigma`, and return the new nu."""
    for group in range(len(sigma)):
        own = squares[starts[group] : starts[group + 1]]
        width = 3 / math.sqrt(len(own))
        given = own, nu, sigma_prior[0], sigma_prior[1][group]
        drawn = _draw_log_sigma(math.log(sigma[group]), width, given, random)
        sigma[group] = math.exp(drawn)
    # A sigma that rests on its floor cannot follow the ridge, and would hold nu still.
    ridge = _RIDGE
    for group in range(len(sigma)):
        if sigma_prior[1][group] >= LEAST_TIED_SIGMA:
            ridge = 0.0
    arguments = squares, starts, sigma, nu, sigma_prior, nu_mean, ridge
    width = min(2.5, 25 / math.sqrt(len(squares)))
    new = 2 + math.exp(_draw_log_excess(math.log(max(nu - 2, 1e-300)), width, arguments, random))
    for group in range(len(sigma)):
        sigma[group] *= math.exp(ridge / nu - ridge / new)
    return new


@_compiled
def _cross_products(
    columns: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    weighted: np.ndarray,
    by_group: np.ndarray,
    whole: np.ndarray,
) -> None:
    """Each group's U'[W y], and the upper triangle of W'[W y], weighted."""
    q = by_group.shape[1]
    for j in range(len(whole)):
        for i in range(len(weights)):
            weighted[i] = weights[i] * columns[j, i]
        for k in range(j, len(columns)):
            if j >= q:
                whole[j, k] = _dot(weighted, columns[k])
                continue
            whole[j, k] = 0
            for group in range(len(by_group)):
                first, end = starts[group], starts[group + 1]
                by_group[group, j, k] = _dot(weighted[first:end], columns[k][first:end])
                whole[j, k] += by_group[group, j, k]
                if k < q:
                    by_group[group, k, j] = by_group[group, j, k]


@_compiled
def _draw_spread(
    j: int,
    by_group: np.ndarray,
    theta: np.ndarray,
    u: np.ndarray,
    tau: np.ndarray,
    sds: tuple,
    precisions: np.ndarray,
    scores: np.ndarray,
    random: np.random.Generator,
) -> None:
    """Draw one column's tau, then its population coefficient and the groups' own."""
    for group in range(len(u)):
        row = by_group[group, j]
        precisions[group] = row[j]
        others = _dot(theta, row) + _dot(u[group], row) - row[j] * (theta[j] + u[group, j])
        scores[group] = row[-1] - others
    drawn = _draw_tau(tau[j], 2 * sds[1], (precisions, scores, sds[0], sds[1]), random)
    tau[j] = max(abs(drawn), 1e-12)
    precision, score = sds[0] ** -2, 0.0
    for group in range(len(u)):
        kept = 1 / (1 + tau[j] ** 2 * precisions[group])
        precision, score = precision + kept * precisions[group], score + kept * scores[group]
    theta[j] = _normal(score, precision, random)
    for group in range(len(u)):
        score = scores[group] - precisions[group] * theta[j]
        u[group, j] = _normal(score, precisions[group] + tau[j] ** -2, random)


@_compiled
def _normal(score: float, precision: float, random: np.random.Generator) -> float:
    return score / precision + random.standard_normal() / math.sqrt(precision)


@_compiled
def _subtract(target: np.ndarray, factor: float, values: np.ndarray) -> None:
    for k in range(len(target)):
        target[k] -= factor * values[k]


@_compiled
def _factor(rows: np.ndarray) -> None:
    """Turn the upper triangle of [A B] into [R inv(R')B], where R'R = A: Cholesky's method."""
    for j in range(len(rows)):
        row, root = rows[j], math.sqrt(max(rows[j, j], 1e-12))
        for k in range(j, len(row)):
            row[k] /= root
        row[j] = root
        for below in range(j + 1, len(rows)):
            _subtract(rows[below][below:], row[below], row[below:])


@_compiled
def _integrate_groups(
    by_group: np.ndarray, tau: np.ndarray, factors: np.ndarray, whole: np.ndarray
) -> None:
    """Factor each group's [U'U + 1 / tau², U'W, U'y], and leave in `whole` theta's own system."""
    q = len(tau)
    for group in range(len(by_group)):
        rows = factors[group]
        for j in range(q):
            for k in range(rows.shape[1]):
                rows[j, k] = by_group[group, j, k if k < q else k - q]
            rows[j, j] += tau[j] ** -2
        _factor(rows)
        for j in range(q):
            for k in range(len(whole)):
                _subtract(whole[k][k:], rows[j, q + k], rows[j][q + k :])


@_compiled
def _draw_given(
    factor: np.ndarray, given: np.ndarray, out: np.ndarray, random: np.random.Generator
) -> None:
    """Draw coefficients from their factored system, in which those `given` are known."""
    count = len(out)
    for j in range(count - 1, -1, -1):
        row = factor[j]
        known = _dot(given, row[count:]) + _dot(out[j + 1 :], row[j + 1 :])
        out[j] = (row[-1] + random.standard_normal() - known) / row[j]


@_compiled
def _draw_population(
    whole: np.ndarray,
    sds: np.ndarray,
    scale: float,
    factor: np.ndarray,
    theta: np.ndarray,
    random: np.random.Generator,
) -> None:
    for j in range(len(whole)):
        for k in range(j, whole.shape[1]):
            factor[j, k] = whole[j, k]
        factor[j, j] += (sds[j] if j < len(sds) else scale) ** -2
    _factor(factor)
    _draw_given(factor, theta[:0], theta, random)


@_compiled
def _draw_scale(
    whole: np.ndarray,
    theta: np.ndarray,
    q: int,
    scale: float,
    fixed_sd: float,
    random: np.random.Generator,
) -> float:
    """Return the new scale, and stretch the fixed effects with its second draw."""
    fixed = theta[q:]
    arguments = len(fixed), _dot(fixed, fixed), fixed_sd
    scale = math.exp(_draw_log_scale(math.log(scale), 3 / math.sqrt(len(fixed)), arguments, random))
    precision, score = (scale / fixed_sd) ** 2, 0.0
    for j in range(len(theta)):
        if j < q:
            score -= theta[j] * _dot(fixed, whole[j][q:])
        else:
            score += theta[j] * whole[j, -1]
            precision += theta[j] * (2 * _dot(theta[j:], whole[j][j:]) - theta[j] * whole[j, j])
    stretch = _normal(score, max(precision, 1e-300), random)
    for j in range(len(fixed)):
        fixed[j] *= stretch
    return abs(stretch) * scale
