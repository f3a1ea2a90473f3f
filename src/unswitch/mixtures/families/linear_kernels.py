"""Kernels for the Gaussian linear model, which is the normal, mvnormal and regression families.

A component is some independent blocks, each of d responses on p regressors with coefficients B
(p, d) and covariance Σ. Its row holds every block's B, then every block's lower triangle of Σ.
The constants are (blocks, p, d, shared), then for each block the position among the statistics
of each product of two of its p + d variables.

The prior is matrix normal and inverse Wishart. For each block `hyper` holds a pseudo-scatter
(p + d, p + d) for B, then Ψ (d, d), the degrees of freedom, and the two log normalisers.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from unswitch.core.compiled import inline, kernel
from unswitch.core.errors import Array

RESOLUTION = 1e-13  # of a variance against the second moment that it is computed from
SPIKE = 1e-3  # of a small component's variance against the typical one
# The plain normal's constants. Passed as a known array, they let the compiler unroll every loop.
_PLAIN = np.array([1, 1, 1, 0, 0, 1, 1, 2])


@inline
def _is_plain(constants: Array) -> bool:
    return len(constants) == len(_PLAIN) and constants[3] == 0 and constants[4] == 0


@inline
def _position(constants: Array, block: int, i: int, j: int) -> int:
    m = constants[1] + constants[2]
    return constants[4 + (block * m + i) * m + j]


@inline
def _covariance_at(constants: Array, block: int, i: int, j: int) -> int:
    blocks, p, d = constants[0], constants[1], constants[2]
    return blocks * p * d + (block * d * (d + 1) + i * (i + 1)) // 2 + j


@inline
def _eliminate(a: Array, k: int, first: int, last: int, m: int) -> bool:
    """Cholesky steps on columns `first` to `last` of a[k] (m, m). Its row m holds pivot floors."""
    clear = True
    for j in range(first, last):
        if not a[k, j, j] > a[k, m, j]:
            a[k, j, j], clear = a[k, m, j], False
            for i in range(j + 1, m):
                a[k, i, j] = 0.0
        a[k, j, j] = math.sqrt(a[k, j, j])
        for i in range(j + 1, m):
            a[k, i, j] /= a[k, j, j]
            for c in range(j + 1, i + 1):
                a[k, i, c] -= a[k, i, j] * a[k, c, j]
    return clear


@inline
def _factor(stats: Array, constants: Array, hyper: Array, block: int, a: Array) -> bool:
    """Factor each scatter, with the prior's if `hyper` is not empty; pool if Σ is shared."""
    p, d, shared = constants[1], constants[2], constants[3]
    m, components, clear = p + d, len(stats), True
    at = block * (m * m + d * d + 3)
    for k in range(components):
        for i in range(m):
            for j in range(i + 1):
                a[k, i, j] = stats[k, _position(constants, block, i, j)]
                if len(hyper):
                    a[k, i, j] += hyper[at + i * m + j]
            a[k, m, i] = (
                1e-200 if len(hyper) else RESOLUTION * abs(a[k, i, i]) + 1e-24 * stats[k, 0]
            )
        clear &= _eliminate(a, k, 0, p, m)
        if shared and k > 0:
            for i in range(p, m + 1):
                for j in range(p, min(i + 1, m)):
                    a[0, i, j] += a[k, i, j]
    for k in range(1 if shared else components):
        if len(hyper):
            for i in range(d):
                for j in range(i + 1):
                    a[k, p + i, p + j] += hyper[at + m * m + i * d + j]
        clear &= _eliminate(a, k, p, m, m)
    return clear


@inline
def _store(a: Array, k: int, root: Array, constants: Array, block: int, theta: Array) -> None:
    """Σ = root·rootᵀ, and B by back substitution through the factor a[k]."""
    p, d = constants[1], constants[2]
    at = block * p * d
    for j in range(d):
        for i in range(p - 1, -1, -1):
            value = a[k, p + j, i]
            for later in range(i + 1, p):
                value -= a[k, later, i] * theta[k, at + later * d + j]
            theta[k, at + i * d + j] = value / a[k, i, i]
        for c in range(j + 1):
            value = 0.0
            for i in range(d):
                value += root[j, i] * root[c, i]
            theta[k, _covariance_at(constants, block, j, c)] = value


@inline
def _count(stats: Array, k: int, shared: int) -> float:
    """The observations behind component k's covariance."""
    if not shared:
        return stats[k, 0]
    total = 0.0
    for j in range(len(stats)):
        total += stats[j, 0]
    return total


def maximise(stats: Array, constants: Array, theta: Array) -> bool:
    """Weighted least squares. A variance that has collapsed, or a spike, is degenerate."""
    blocks = constants[0]
    p = constants[1]
    d = constants[2]
    shared = constants[3]
    components, m, clear = len(stats), p + d, True
    a, root = np.empty((components, m + 1, m)), np.zeros((d, d))
    for block in range(blocks):
        clear &= _factor(stats, constants, np.empty(0), block, a)
        for k in range(components):
            if k == 0 or not shared:
                scale = 1.0 / math.sqrt(_count(stats, k, shared))
                for i in range(d):
                    for j in range(i + 1):
                        root[i, j] = a[k, p + i, p + j] * scale
            _store(a, k, root, constants, block, theta)
            if not shared and stats[k, 0] < 5 * m:
                for i in range(d):
                    typical = 0.0
                    for j in range(components):
                        typical += stats[j, 0] * math.log(a[j, p + i, p + i] ** 2 / stats[j, 0])
                    clear &= root[i, i] ** 2 > SPIKE * math.exp(typical / _count(stats, k, 1))
    return clear


def update(
    stats: Array, constants: Array, hyper: Array, theta: Array, state: Array, rng: Any, random: bool
) -> None:
    """Σ by Bartlett's decomposition, then B given Σ."""
    m = constants[1] + constants[2]
    a = np.empty((len(stats) + 1, m + 1, m))
    if _is_plain(constants):
        _update(stats, _PLAIN, hyper, theta, rng, random, a)
    else:
        _update(stats, constants, hyper, theta, rng, random, a)


@inline
def _update(
    stats: Array, constants: Array, hyper: Array, theta: Array, rng: Any, random: bool, a: Array
) -> None:
    blocks = constants[0]
    p = constants[1]
    d = constants[2]
    shared = constants[3]
    components, m, root = len(stats), p + d, a[len(stats)]
    for block in range(blocks):
        _factor(stats, constants, hyper, block, a)
        for k in range(components):
            if k == 0 or not shared:
                df = hyper[(block + 1) * (m * m + d * d + 3) - 3] + _count(stats, k, shared)
                for j in range(d):
                    for i in range(d):
                        root[i, j] = a[k, p + i, p + j] if i >= j else 0.0
                    for c in range(j if random else 0):
                        noise = rng.standard_normal()
                        for i in range(d):
                            root[i, j] -= noise * root[i, c]
                    square = (
                        2 * rng.standard_gamma((df - j) / 2) if random else max(df - d - 1, 1.0)
                    )
                    for i in range(d):
                        root[i, j] /= math.sqrt(max(square, 1e-100))
            for i in range(p if random else 0):
                for c in range(d):
                    noise = rng.standard_normal()
                    for j in range(d):
                        a[k, p + j, i] += noise * root[j, c]
            _store(a, k, root, constants, block, theta)


@inline
def _whiten(theta: Array, k: int, constants: Array, block: int, a: Array, g: Array) -> float:
    """Fill g = C⁻¹[−Bᵀ, I] (d, p + d) for Σ = CCᵀ, and return log det C."""
    p, d = constants[1], constants[2]
    for i in range(d):
        for j in range(i + 1):
            a[0, i, j] = theta[k, _covariance_at(constants, block, i, j)]
        a[0, d, i] = 1e-16 * a[0, i, i] + 1e-300
    _eliminate(a, 0, 0, d, d)
    log_det = 0.0
    for i in range(d):
        log_det += math.log(a[0, i, i])
        for c in range(p + d):
            value = -theta[k, (block * p + c) * d + i] if c < p else 1.0 * (c - p == i)
            for j in range(i):
                value -= a[0, i, j] * g[j, c]
            g[i, c] = value / a[0, i, i]
    return log_det


def natural(theta: Array, constants: Array, eta: Array) -> None:
    """The coefficients of −‖g·(x, y)‖² / 2 − log det C − d·log(2π) / 2."""
    a = np.empty((2, constants[2] + 1, constants[1] + constants[2]))
    if _is_plain(constants):
        _natural(theta, _PLAIN, eta, a)
    else:
        _natural(theta, constants, eta, a)


@inline
def _natural(theta: Array, constants: Array, eta: Array, a: Array) -> None:
    blocks, p, d, g = constants[0], constants[1], constants[2], a[1]
    for k in range(len(theta)):
        for block in range(blocks):
            eta[k, 0] -= _whiten(theta, k, constants, block, a, g) + 0.5 * d * math.log(2 * math.pi)
            for i in range(p + d):
                for j in range(i + 1):
                    value = 0.0
                    for c in range(d):
                        value += g[c, i] * g[c, j]
                    eta[k, _position(constants, block, i, j)] -= value if i != j else 0.5 * value


def log_density(theta: Array, state: Array, constants: Array, hyper: Array) -> float:
    """The log prior of all components, in which a shared Σ counts once."""
    blocks = constants[0]
    p = constants[1]
    d = constants[2]
    shared = constants[3]
    m, total = p + d, 0.0
    a, g = np.empty((1, d + 1, d)), np.empty((d, m))
    for block in range(blocks):
        at = block * (m * m + d * d + 3)
        end = at + m * m + d * d
        for k in range(len(theta)):
            log_det, own = _whiten(theta, k, constants, block, a, g), k == 0 or not shared
            total += hyper[end + 1] - p * log_det
            if own:
                total += hyper[end + 2] - (hyper[end] + d + 1) * log_det
            for i in range(m):
                for j in range(m):
                    scatter = hyper[at + i * m + j]
                    if own and i >= p and j >= p:
                        scatter += hyper[at + m * m + (i - p) * d + j - p]
                    for c in range(d):
                        total -= 0.5 * scatter * g[c, i] * g[c, j]
    return total


@kernel
def log_wishart_constant(df: float, d: int, log_det: float) -> float:
    """The log normaliser of an inverse Wishart density whose scale has that log determinant."""
    total = 0.5 * df * (log_det - d * math.log(2)) - 0.25 * d * (d - 1) * math.log(math.pi)
    for j in range(d):
        total -= math.lgamma((df - j) / 2)
    return total


def log_marginal(stats: Array, constants: Array, hyper: Array) -> float:
    """The prior's normalisers over the posterior's."""
    m = constants[1] + constants[2]
    a = np.empty((len(stats), m + 1, m))
    if _is_plain(constants):
        return _log_marginal(stats, _PLAIN, hyper, a)
    return _log_marginal(stats, constants, hyper, a)


@inline
def _log_marginal(stats: Array, constants: Array, hyper: Array, a: Array) -> float:
    blocks = constants[0]
    p = constants[1]
    d = constants[2]
    shared = constants[3]
    m, total = p + d, 0.0
    for block in range(blocks):
        _factor(stats, constants, hyper, block, a)
        end = (block + 1) * (m * m + d * d + 3) - 3
        for k in range(len(stats)):
            total += hyper[end + 1] + 0.5 * d * (p - stats[k, 0]) * math.log(2 * math.pi)
            for i in range(p):
                total -= d * math.log(a[k, i, i])
            if k == 0 or not shared:
                log_det = 0.0
                for i in range(p, m):
                    log_det += 2 * math.log(a[k, i, i])
                total += hyper[end + 2] - log_wishart_constant(
                    hyper[end] + _count(stats, k, shared), d, log_det
                )
    return total
