"""`amor` finds mass that is far from its start, and gives it the right share."""

import math

import numba
import numpy as np
import pytest
from scipy import stats
from test_amor import z_score

import unswitch as us
from unswitch.samplers.amor import jumps, warmup

TIMES = np.arange(50.0)
SIGNAL = 0.8 * np.cos(np.outer(TIMES, [0.63, 1.1])).sum(axis=1)
SIGNAL = SIGNAL + 1.4 * np.random.default_rng(5).normal(size=50)


@numba.njit
def two_weak_sinusoids(theta):
    total = 0.0
    for t in range(len(SIGNAL)):
        total += (SIGNAL[t] - 0.8 * (math.cos(theta[0, 0] * t) + math.cos(theta[1, 0] * t))) ** 2
    return -total / (2 * 1.4**2)


def test_two_weak_sinusoids_agree_with_a_grid():
    grid = (np.arange(800) + 0.5) * np.pi / 800
    waves = 0.8 * np.cos(np.outer(grid, TIMES))
    own = waves @ SIGNAL - (waves**2).sum(axis=1) / 2
    mass = np.exp((own[:, None] + own - waves @ waves.T) / 1.4**2)
    higher, mass = np.maximum.outer(grid, grid), mass / mass.sum()
    mean = (mass * higher).sum()
    variance = (mass * (higher - mean) ** 2).sum()
    tree = us.amor(two_weak_sinusoids, [[0.63], [1.1]], bounds=[(0, np.pi)], rng=0)
    found = tree["posterior"]["theta"].values.max(axis=(2, 3))
    assert variance > 0.2**2
    assert z_score(found, mean) < 4 and z_score((found - mean) ** 2, variance) < 4
    assert found.std() == pytest.approx(variance**0.5, rel=0.15)


@numba.njit
def rivals(theta):
    """Three tenths of the mass lie at (0, 10), and the rest in a narrower mode at (-9, 17)."""
    low, high = min(theta[0, 0], theta[1, 0]), max(theta[0, 0], theta[1, 0])
    if low < -60:
        raise ValueError("a function may fail where the target has no mass")
    near = math.log(0.3) - (low**2 + (high - 10) ** 2) / 2
    far = math.log(0.7 / 0.25) - ((low + 9) ** 2 + (high - 17) ** 2) / (2 * 0.25)
    return np.logaddexp(near, far)


def in_the_far_mode(**options):
    theta = us.amor(rivals, [[0], [10]], **options)["posterior"]["theta"].values
    return 1.0 * (theta.min(axis=(2, 3)) < -5)


@pytest.mark.parametrize(("seed", "chains"), [(0, 4), (1, 4), (2, 1)])
def test_rival_modes_get_their_shares(seed, chains):
    assert in_the_far_mode(rng=seed, chains=chains).mean() == pytest.approx(0.7, abs=0.04)


def test_without_exploring_the_chains_stay_where_they_start():
    assert in_the_far_mode(rng=0, explore=False).mean() == 0


@pytest.mark.parametrize(
    ("chains", "message"), [(4, "do not give the modes' shares"), (1, "do not visit")]
)
def test_modes_that_jumps_fail_to_join_are_reported(monkeypatch, chains, message):
    monkeypatch.setattr(warmup, "_MOST_JUMPS", 0.0)
    with pytest.warns(us.UnswitchWarning, match=message):
        in_the_far_mode(rng=0, chains=chains)


def test_the_jumps_density_is_that_of_their_draws():
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.normal(size=(600, 2)), [9, 0] + rng.normal(size=(600, 2)) / 5])
    fitted = jumps.fit_jumps(points, np.repeat([3.0, 1.0], 600), np.full(2, 1e-6))
    np.testing.assert_allclose(np.sort(fitted.weights), [0.25, 0.75], atol=1e-3)
    exact = sum(
        weight * stats.multivariate_normal(mean, root @ root.T).pdf(points[::100])
        for weight, mean, root in zip(*fitted[:3], strict=True)
    )
    found = [jumps.log_jump_density(fitted, point) for point in points[::100]]
    np.testing.assert_allclose(found, np.log(2 * np.pi * exact))
    for row in (drawn := np.empty((4000, 2))):
        jumps.draw_jump(fitted, rng, row)
    assert np.mean(drawn[:, 0] > 6) == pytest.approx(0.25, abs=0.03)
