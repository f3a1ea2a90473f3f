import numpy as np
import pytest
from cases import MIXTURES, simulated

import unswitch as us
from unswitch.mixtures import ridges
from unswitch.mixtures.em import climb
from unswitch.mixtures.model import Model


def overlapping(n):
    truth = us.Mixture(
        "mvnormal",
        weight=[0.3, 0.3, 0.4],
        mean=[[0, 0], [0.7, 0.2], [0.3, 0.9]],
        covariance=np.eye(2),
    )
    return truth, truth.simulate(n, rng=0)[0]


def test_a_ridge_is_climbed_in_far_fewer_steps_than_em_alone_takes():
    truth, y = overlapping(40_000)
    fit = us.fit(y, 3, truth.family, initial=truth)
    model = fit.model
    alone = climb(model, model.distinct, model.inward(truth.rows)[None, None]).pick((0, 0))
    assert fit.converged and fit.steps < alone.steps / 10
    assert fit.log_likelihood >= alone.log_likelihood + model.total_log_base
    assert fit.log_likelihood == pytest.approx(fit.mixture.log_density(y).sum(), abs=1e-6)


def test_running_out_of_steps_on_a_ridge_is_reported():
    truth, y = overlapping(40_000)
    fit = us.fit(y, 3, truth.family, initial=truth, max_steps=65)
    assert not fit.converged and fit.steps < 80


@pytest.mark.parametrize("name", MIXTURES)
def test_bfgs_alone_reaches_the_maximum_that_em_does(name):
    mixture, y, _, x = simulated(name, 3000)
    model = Model.from_input(y, mixture.family, x=x)
    start = model.inward(mixture.rows)
    top = climb(model, model.distinct, start[None, None], 1e-14).theta[0]
    point, steps = ridges.follow(model, model.distinct, start, 1e-8 / 3000, 100)
    before, after, best = model.log_likelihood(np.stack([start, point, top[0]]))
    assert steps < 40 and before < best - 0.1
    assert after == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("name", MIXTURES)
def test_points_outside_a_range_are_not_allowed(name):
    mixture, y, _, x = simulated(name, 50)
    layout = Model.from_input(y, mixture.family, x=x).layout
    assert layout.allows(mixture.rows)
    for slot in (0, -1):  # a weight, and a variance, rate or probability
        rows = mixture.rows.copy()
        rows[:, slot] *= -1
        assert not layout.allows(rows)
