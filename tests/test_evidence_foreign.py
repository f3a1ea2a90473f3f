import math

import numba
import numpy as np
import pytest
from cases import dataset
from test_evidence import CASES

import unswitch as us
from unswitch.marginal.symmetry import packing


@numba.njit
def joint(y, w, mu, variance, alpha, mean, kappa, shape, scale):
    total = math.lgamma(len(w) * alpha) - len(w) * (
        math.lgamma(alpha) + math.lgamma(shape) - shape * math.log(scale)
    )
    total += np.sum((alpha - 1) * np.log(w) - (shape + 1) * np.log(variance) - scale / variance)
    total += np.sum(
        -0.5 * kappa * (mu - mean) ** 2 / variance - 0.5 * np.log(2 * np.pi * variance / kappa)
    )
    for value in y:
        total += np.log(
            np.sum(w * np.exp(-0.5 * (value - mu) ** 2 / variance) / np.sqrt(2 * np.pi * variance))
        )
    return total


def problem(name, k):
    """(draws that switch freely, the log density, the reference)"""
    y, prior = dataset(name), CASES[name]["prior"]
    posterior = us.sample(y, k, prior=prior, draws=500, thin=10, rng=0)["posterior"]
    draws = {name: values.to_numpy() for name, values in posterior.data_vars.items()}
    return (
        draws,
        lambda v: joint(y, v["weight"], v["mean"], v["variance"], *prior.values()),
        CASES[name]["k"][str(k)]["log_evidence"],
    )


@pytest.mark.parametrize(("name", "k"), [("galaxy", 3), ("galaxy14", 3)])
@pytest.mark.parametrize("switching", ["always", "never", "sometimes"])
def test_the_answer_does_not_depend_on_switching(name, k, switching):
    draws, density, known = problem(name, k)
    if switching != "always":
        ordered = us.relabel(draws, list(draws), method="order").draws
        keep = (np.arange(4) == 0)[:, None, None] & (switching == "sometimes")
        draws = {name: np.where(keep, draws[name], ordered[name]) for name in draws}
    found = us.evidence_from_draws(draws | {"sd": np.sqrt(draws["variance"])}, density, rng=0)
    assert found.reliable and found.k == k and found.se < 0.05
    assert abs(found.log_evidence - known) < 3.5 * found.se
    assert "does not depend on sd" in repr(found)


def test_a_model_with_no_components():
    draws, density, known = problem("galaxy", 1)
    found = us.evidence_from_draws(draws, density, components={}, rng=0)
    assert found.log_evidence == pytest.approx(known, abs=0.02)


@pytest.mark.parametrize("components", [None, ["weight", "mean", "variance"]])
def test_a_prior_that_is_not_symmetric_is_refused(components):
    draws, density, _ = problem("galaxy14", 3)
    for extra in (lambda v: 0.01 * v["mean"][0], lambda v: np.log(v["weight"][0])):
        with pytest.raises(us.InputError, match="not symmetric"):
            us.evidence_from_draws(draws, lambda v, extra=extra: density(v) + extra(v), components)


def test_draws_from_another_density_are_not_trusted():
    draws, density, _ = problem("acidity", 2)
    assert not us.evidence_from_draws(
        draws | {"mean": draws["mean"] + 0.4}, density, rng=0
    ).reliable


def test_packing_finds_every_kind_of_support():
    rng = np.random.default_rng(0)
    root = rng.normal(size=(50, 3, 2, 2))
    draws = {
        "w": rng.dirichlet([1] * 3, 50),
        "answers": rng.dirichlet([1] * 4, (50, 3)).swapaxes(1, 2),
        "cov": root @ root.swapaxes(2, 3),
        "chol": np.tril(root),
        "rate": rng.gamma(5, size=50),
    }
    layout = packing(draws, {"w": 0, "answers": 1, "cov": 0, "chol": 0})
    assert (layout.k, layout.d, len(layout.where.simplexes), len(layout.where.covariances)) == (
        3,
        11,
        4,
        3,
    )
    assert np.isfinite(layout.where.lower).sum() == 1
    for name, values in layout.unpack(layout.pack(draws)).items():
        np.testing.assert_allclose(values, draws[name])
