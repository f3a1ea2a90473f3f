import functools
import itertools
import math
from pathlib import Path

import numba
import numpy as np
import pytest
from cases import dataset
from scipy.special import gammaln
from test_evidence import CASES
from test_models import real_sampler

import unswitch as us
from unswitch.interop.density import LogDensity
from unswitch.interop.function import FunctionModel
from unswitch.marginal.packing import packing
from unswitch.symmetries import Permutation

DATA = Path(__file__).parent / "data/evidence"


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


@functools.cache
def problem(name, k):
    """(draws that switch freely, the log density, the reference)"""
    y, prior = dataset(name), CASES[name]["prior"]
    posterior = us.sample(y, k, prior=prior, draws=500, rng=0)["posterior"]
    draws = {name: values.to_numpy() for name, values in posterior.data_vars.items()}
    return (
        draws,
        lambda v: joint(y, v["weight"], v["mean"], v["variance"], *prior.values()),
        CASES[name]["k"][str(k)]["log_evidence"],
    )


@pytest.mark.parametrize(
    ("name", "k", "switching"),
    [("galaxy", 3, "never"), ("galaxy14", 3, "always"), ("galaxy14", 3, "sometimes")],
)
def test_the_answer_does_not_depend_on_switching(name, k, switching):
    draws, density, known = problem(name, k)
    if switching != "always":
        order = draws["mean"].argsort(axis=2)
        ordered = {name: np.take_along_axis(values, order, 2) for name, values in draws.items()}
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


class Batched(FunctionModel):
    """A function of all the draws at once, for speed."""

    def log_density(self, values):
        with np.errstate(all="ignore"):
            return LogDensity.of(self.function(values), {})

    def free_variables(self, values):
        return list(values)


def normal(x, mean, sd=1.0):
    logs = -0.5 * ((x - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
    return logs.reshape(len(x), -1).sum(axis=1)


def dirichlet(x, alpha):
    logs = ((alpha - 1) * np.log(x) - gammaln(alpha)).sum(axis=-1) + gammaln(alpha.sum(axis=-1))
    return logs.reshape(len(x), -1).sum(axis=1)


def mean_of(logs):
    return np.logaddexp.reduce(logs) - np.log(len(logs))


RNG = np.random.default_rng(0)
ORDERS = [list(order) for order in itertools.permutations(range(3))]
MEANS, ALPHA = np.array([-3.0, 0, 9]), np.array([20.0, 8, 3])
TRANSITIONS = np.array([[20.0, 2, 5], [3, 9, 3], [8, 2, 12]])
MU, W = RNG.normal(MEANS, size=(800, 3)), RNG.dirichlet(ALPHA, 800)


def weighted(mu, w):
    return mean_of([normal(mu, MEANS[o]) + dirichlet(w, ALPHA[o]) for o in ORDERS])


def columns(values, stem):
    return np.column_stack([values[f"{stem}{k}"] for k in (1, 2, 3)])


def sticks(d):
    first, second = d["v"].T
    w = np.column_stack([first, (1 - first) * second, (1 - first) * (1 - second)])
    return weighted(d["mu"], w) + np.log1p(-first)


def markov(d):
    chains = [
        dirichlet(d["P"], TRANSITIONS[np.ix_(o, o)]) + normal(d["mu"], MEANS[o]) for o in ORDERS
    ]
    return mean_of(chains)


def signed_and_swapped(d):
    pairs = [
        signs * np.array(means)
        for means in ([2, 6], [6, 2])
        for signs in itertools.product([1, -1], repeat=2)
    ]
    return mean_of([normal(d["x"], pair) for pair in pairs]) + weighted(d["mu"], d["w"])


NAMED = {f"{stem}{k + 1}": x[:, k] for stem, x in (("mu", MU), ("w", W)) for k in range(3)}
# Densities whose integral is one, with draws from one labelling alone.
UNIT_MASS = {
    "named columns": (NAMED, lambda d: weighted(columns(d, "mu"), columns(d, "w")), {}),
    "rounded weights": ({"mu": MU, "w": W.round(5)}, lambda d: weighted(d["mu"], d["w"]), {}),
    "flat, with shares": (
        {"theta": np.hstack([W[:, :2], MU])},
        lambda d: weighted(
            d["theta"][:, 2:], np.c_[d["theta"][:, :2], 1 - d["theta"][:, :2].sum(1)]
        ),
        {},
    ),
    "sticks": (
        {"mu": MU, "v": np.c_[W[:, 0], W[:, 1] / (1 - W[:, 0])]},
        sticks,
        {"symmetries": [Permutation(["mu"], sticks=["v"])]},
    ),
    "markov chain": (
        {"mu": MU, "P": np.stack([RNG.dirichlet(row, 800) for row in TRANSITIONS], axis=1)},
        markov,
        {},
    ),
    "two groups": (
        {"mu": MU, "w": W, "x": RNG.normal([2, -6], size=(800, 2))},
        signed_and_swapped,
        {},
    ),
}


def evidence(draws, density, **options):
    chain = {name: values[None] for name, values in draws.items()}
    return us.evidence_from_draws(chain, Batched(density), rng=0, **options)


@pytest.mark.parametrize("name", UNIT_MASS)
def test_every_labelling_is_counted_once(name):
    draws, density, options = UNIT_MASS[name]
    found = evidence(draws, density, **options)
    assert found.reliable and found.k == 3
    assert abs(found.log_evidence) < 4 * found.se < 0.06


def test_a_scalar_share_against_all_allocations():
    """Draws from JAGS. The reference is a sum over all 2^20 allocations."""
    y = np.loadtxt(DATA / "share_scalar/y.csv", skiprows=1)[:, None, None]

    def density(d):
        precision, weights = d["prec"], np.c_[1 - d["share"], d["share"]]
        terms = np.log(weights) - 0.5 * precision[:, None] * (y - d["centre"]) ** 2
        likelihood = np.logaddexp(*terms.T).sum(axis=1) + len(y) / 2 * np.log(precision / 2 / np.pi)
        gamma = 0.01 * np.log(0.01) - gammaln(0.01) - 0.99 * np.log(precision) - 0.01 * precision
        return likelihood + gamma + normal(d["centre"], 0, 10)

    found = us.evidence_from_draws(DATA / "share_scalar/draws.csv", Batched(density), rng=0)
    assert found.reliable and abs(found.log_evidence - -69.174) < 4 * found.se < 0.1


def test_a_mode_beyond_a_bound_of_the_phase_is_found():
    """A narrow peak at 0.1 on a circle, of which the draws hold only the part above zero."""

    def density(d):
        waves = [
            normal(d["mu"], MEANS[o]) + 50 * np.cos(d["phi"] - np.array([0.1, 2, 4])[o]).sum(1)
            for o in ORDERS
        ]
        inside = ((d["phi"] > 0) & (d["phi"] < 2 * np.pi)).all(axis=1)
        return np.where(inside, mean_of(waves) - 3 * np.log(2 * np.pi * np.i0(50)), -np.inf)

    phi = np.abs(np.random.default_rng(1).normal([0.1, 2, 4], 50**-0.5, (800, 3)))
    found = evidence({"mu": MU, "phi": phi}, density)
    assert found.reliable and abs(found.log_evidence) < 4 * found.se < 0.06


@pytest.mark.parametrize(
    ("draws", "density", "options", "message"),
    [
        ({"x": MU}, lambda d: normal(np.linalg.norm(d["x"], axis=1), 9), {}, "finite number"),
        ({"mu": MU}, lambda d: np.cos(d["mu"] - 1).sum(1), {}, "does not fall off"),
        ({"sd": W[:, 0]}, lambda d: normal(d["sd"] ** 2, 0.4, 0.1), {}, "bounded at zero"),
        ({"mu": MU.round()}, lambda d: normal(d["mu"], 0), {}, "discrete"),
        (
            {"mu": MU - MU.mean(1)[:, None]},
            lambda d: normal(d["mu"], MEANS),
            {"symmetries": []},
            "sum of zero",
        ),
        (*UNIT_MASS["named columns"][:2], {"components": ["mu{k}"]}, "missing"),
        (*UNIT_MASS["named columns"][:2], {"components": {}, "symmetries": []}, "not both"),
    ],
)
def test_refusals(draws, density, options, message):
    with pytest.raises(us.InputError, match=message):
        evidence(draws, density, **options)


def test_packing_finds_every_kind_of_support():
    rng = np.random.default_rng(0)
    root = np.tril(rng.normal(size=(50, 3, 3)), -1) + np.eye(3)
    unit = root / np.linalg.norm(root, axis=2, keepdims=True)
    draws = {
        "answers": rng.dirichlet([1] * 4, (50, 3)).swapaxes(1, 2),
        "band": np.insert(rng.dirichlet([1] * 2, 50), 1, 0, axis=1),
        "cov": 2 * (unit @ unit.swapaxes(1, 2)) * rng.gamma(5, size=(50, 1, 1)),
        "factor": unit,
        "corr": (unit @ unit.swapaxes(1, 2)).round(12),
        "known": np.ones(50),
    }
    layout = packing(draws)
    assert layout.size == 12 + 2 + 6 + 3 + 3 and layout.plain.sum() == 6
    assert (len(layout.support.simplexes), len(layout.support.covariances)) == (4, 1)
    for name, values in layout.constrained(layout.unconstrained(draws, rng))[0].items():
        np.testing.assert_allclose(values, draws[name], atol=1e-9)


@real_sampler
@pytest.mark.parametrize("prior", ["LKJCorr", "LKJCholeskyCov", "initval", "interval"])
def test_the_evidence_of_a_pymc_prior_alone_is_one(prior):
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        if prior == "LKJCorr":
            pm.LKJCorr("x", n=3, eta=3)
        elif prior == "LKJCholeskyCov":
            pm.LKJCholeskyCov("x", n=3, eta=3, sd_dist=pm.Gamma.dist(5, 5), compute_corr=False)
        elif prior == "initval":
            pm.Dirichlet("x", [3, 4, 5], initval=[0.2, 0.3, 0.5])
        else:
            pm.Uniform("x", 2, [3, 5])
    draws = {"x": pm.draw(model["x"], 1000, random_seed=0)[None]}
    if prior.startswith("LKJ") and pm.__version__.startswith("5."):
        with pytest.raises(us.InputError, match="wrong constant"):
            us.evidence_from_draws(draws, model, rng=0)
        return
    found = us.evidence_from_draws(draws, model, rng=0)
    assert found.reliable and abs(found.log_evidence) < 0.03
