"""The quick R-hat, against ArviZ and on chains whose faults are known."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from unswitch.draws.convergence import disagreeing, half_chain_moments, rhat, stray_chains


def chains(count=4, length=1000, columns=1, rho=0.0, seed=0):
    """Stationary standard normals (chain, draw, column)."""
    shocks = np.random.default_rng(seed).normal(size=(count, length, columns))
    shocks[:, 1:] *= np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], shocks, axis=1)


def moments(values):
    return half_chain_moments(values.reshape(-1, values.shape[2]), len(values))


def flagged(values):
    return disagreeing(moments(values), values.shape[1], values.shape[2])


def strays(values, density=None):
    return stray_chains(moments(values), values.shape[1], values.shape[2], density)


def with_first_chain(change, **options):
    values = chains(**options)
    values[0] = change(values[0])
    return values


TREND = np.linspace(-1.5, 1.5, 1000)[:, None]
SOUND = {
    "independent": chains(),
    "autocorrelated": chains(rho=0.9),
    "skewed": np.exp(2 * chains()),
    "without a mean": chains() / chains(seed=1),
    "counts": np.floor(np.exp(chains())),
}
FAULTY = {
    "shifted": with_first_chain(lambda x: x + 1.5),
    "wider": with_first_chain(lambda x: 5 * x),
    "stuck": with_first_chain(lambda x: 0 * x),
    "all drifting alike": chains() + TREND,
    "shifted under heavy tails": with_first_chain(lambda x: x + 4 * chains(seed=1)[0])
    / chains(seed=1),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_chains_pass_as_in_arviz(name):
    values = SOUND[name]
    assert rhat(moments(values))[0] == pytest.approx(array_stats.rhat(values[..., 0]), abs=0.01)
    assert not flagged(values).any()


@pytest.mark.parametrize("name", FAULTY)
def test_faulty_chains_fail_as_in_arviz(name):
    values = FAULTY[name]
    assert array_stats.rhat(values[..., 0]) > 1.1 and flagged(values).all()


@pytest.mark.parametrize("shift", [0.3, 0.6, 1.0])
def test_the_excess_over_one_is_near_that_of_arviz(shift):
    values = with_first_chain(lambda x: x + shift)
    theirs = array_stats.rhat(values[..., 0])
    assert rhat(moments(values))[0] - 1 == pytest.approx(theirs - 1, rel=0.2)


def test_units_and_other_columns_do_not_matter():
    values = with_first_chain(lambda x: x + 0.5, columns=40)
    together = rhat(moments(values))
    np.testing.assert_allclose(rhat(moments(1e3 + 1e-6 * values)), together, rtol=1e-5)
    np.testing.assert_allclose(rhat(moments(values[..., 37:38])), together[37])


def test_constants_agree_only_if_they_are_equal():
    values = np.ones((4, 100, 2))
    values[0, :, 1] = 2
    assert rhat(moments(values))[0] == 1 and flagged(values).tolist() == [False, True]


def test_one_chain_of_odd_length_is_judged_by_its_halves():
    values = chains(1, 999)
    assert not flagged(values).any() and flagged(values + TREND[:999]).all()


@pytest.mark.parametrize(("count", "length", "rho"), [(4, 20, 0), (2, 100, 0), (4, 500, 0.7)])
def test_many_sound_columns_raise_no_false_alarm(count, length, rho):
    assert not flagged(chains(count, length, 1000, rho)).any()


def test_one_faulty_column_is_found_among_many():
    values = chains(columns=300)
    values[2, :, 123] += 1
    assert np.flatnonzero(flagged(values)).tolist() == [123]


@pytest.mark.parametrize(
    ("shifts", "density", "expected"),
    [
        ([0, 0, 0, 0], None, []),
        ([5, 0, 0, 0], None, [0]),
        ([0, 5, 0, -5, 0], None, [1, 3]),
        ([0, 0, 5, 5], [-9, -9, -1, -1], [0, 1]),
        ([0, 0, 5, 5], [-1, -1, -9, -9], [2, 3]),
        ([0, 5, 10], None, [0, 1, 2]),
    ],
)
def test_the_chains_at_fault_are_named(shifts, density, expected):
    values = chains(len(shifts), columns=2) + np.array(shifts)[:, None, None]
    assert strays(values, density) == expected
