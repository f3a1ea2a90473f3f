from dataclasses import replace

import numpy as np
import pytest
from cases import MIXTURES, dataset, simulated
from scipy import stats
from scipy.special import logsumexp

import unswitch as us
from unswitch import priors
from unswitch.mixtures import passes
from unswitch.mixtures.data import Observations
from unswitch.mixtures.posterior import Posterior
from unswitch.samplers.gibbs import draw_parameters, run_chains

WISHART = {"mean": [1, 20], "kappa": 0.5, "df": 6, "scale": [[3, 4], [4, 100]], "alpha": 2}
GAMMA = {"mean": 3, "kappa": 0.5, "shape": 3, "scale": 4, "alpha": 2}
INDEPENDENT = priors.Independent(mean=3, variance=9, shape=3, scale=4, alpha=2)
HIERARCHICAL = priors.RichardsonGreen(mean=3, variance=9, shape=3, g=2, h=0.5, alpha=2)
CONJUGATE = [
    (name, WISHART if "mv" in name else GAMMA if "normal" in name or "regr" in name else prior)
    for name, prior in (
        dict.fromkeys(MIXTURES) | {"poisson": {"shape": 2, "rate": 0.4}, "bernoulli": {"a": 2}}
    ).items()
]
EVERY = CONJUGATE + [
    (n, p) for n in ("normal", "normal shared") for p in (INDEPENDENT, HIERARCHICAL)
]


def small_model(name, prior, n=8):
    mixture, y, _, x = simulated(name, n)
    return Posterior.of_input(y, mixture.family, prior, x=x)


def from_prior(model, k, count, rng):
    theta = np.ones((count, k, model.layout.size))
    state = np.zeros((count, len(model.prior.hidden)))
    nothing = np.zeros((k, len(model.data.pairs)))
    alpha = np.full(k, model.prior.alpha)
    for point, hidden in zip(theta, state, strict=True):
        draw_parameters(model.target, nothing, alpha, point, hidden, rng)
    return theta, state


def joint_p_value(model, count=1200, overcount=1):
    """Draw θ from the prior and data given θ. Sweeps must leave the pair's distribution alone."""
    rng = np.random.default_rng(0)
    theta, state = from_prior(model, 2, count, rng)
    measures = np.empty((2, count, model.layout.size + 1))
    for s in range(count):
        y, _ = us.Mixture.from_rows(model.family, model.outward(theta[s])).draw(
            model.n, model.observations.x, rng
        )
        given = replace(model, observations=Observations(y, model.observations.x))
        vars(given).update(hyper=model.hyper, layout=model.layout, distinct=given.data)
        seen = given.with_rows(np.tile(np.arange(model.n), overcount)) if overcount > 1 else given
        moved = run_chains(seen, theta[[s]], rng, draws=1, thin=4, state=state[[s]]).theta[0, 0]
        pair = np.stack([theta[s], moved])
        measures[:, s] = np.column_stack([pair[:, 0], given.log_likelihood(pair)])
    ranks = stats.rankdata(measures.reshape(2 * count, -1), axis=0).reshape(measures.shape) - count
    tests = stats.ttest_rel(*np.concatenate([ranks, np.abs(ranks)], axis=2))
    return tests.pvalue.min() * len(tests.pvalue)


@pytest.mark.parametrize(("name", "prior"), EVERY)
def test_sweeps_keep_the_joint_distribution(name, prior):
    assert joint_p_value(small_model(name, prior)) > 0.001


@pytest.mark.parametrize(("name", "prior"), EVERY)
def test_an_update_that_overcounts_fails_the_same_test(name, prior):
    assert joint_p_value(small_model(name, prior), 500, overcount=4) < 1e-4


def naive_log_prior(name, prior, values):
    """One component's log prior in the data's units, from SciPy."""
    if name == "normal" and prior.conjugate:
        mean = stats.norm.logpdf(
            values["mean"], prior.mean, (values["variance"] / prior.kappa) ** 0.5
        )
        return mean + stats.invgamma.logpdf(values["variance"], prior.shape, scale=prior.scale)
    if name == "normal":
        mean = stats.norm.logpdf(values["mean"], prior.mean, prior.variance**0.5)
        if prior.hidden:
            return mean + stats.betaprime.logpdf(
                values["variance"], prior.g, prior.shape, scale=1 / prior.h
            )
        return mean + stats.invgamma.logpdf(values["variance"], prior.shape, scale=prior.scale)
    if name == "mvnormal":
        mean = stats.multivariate_normal.logpdf(
            values["mean"], prior.mean, values["covariance"] / prior.kappa
        )
        return mean + stats.invwishart.logpdf(values["covariance"], prior.df, prior.scale)
    if name == "poisson":
        return stats.gamma.logpdf(values["rate"], prior.shape, scale=1 / prior.rate)
    return stats.beta.logpdf(values["probability"], prior.a, prior.b).sum()


@pytest.mark.parametrize(
    ("name", "prior"), [c for c in EVERY if c[0] in ("normal", "mvnormal", "poisson", "bernoulli")]
)
def test_prior_densities_match_scipy(name, prior):
    model = small_model(name, prior)
    theta, state = from_prior(model, 1, 20, np.random.default_rng(1))
    expected = [
        naive_log_prior(name, model.prior, model.layout.unflatten(row))
        for row in model.outward(theta)[:, 0]
    ]
    _, log_volume = np.linalg.slogdet(model.outward_steps(np.eye(model.layout.size)))
    np.testing.assert_allclose(model.log_component_prior(theta, state) - log_volume, expected)


@pytest.mark.parametrize(("name", "prior"), CONJUGATE)
def test_draws_from_the_prior_average_to_the_cluster_marginal(name, prior):
    model = small_model(name, prior)
    theta, _ = from_prior(model, 2, 20_000, np.random.default_rng(2))
    theta[..., 0] = 1
    seen = (0.01 if "regr" in name else 0.05) * passes.all_statistics(
        model.data, np.arange(8)[None] % 2, 2
    )[0]
    terms = np.einsum("skp,kp->s", model.coefficients(theta), seen)
    exact = model.log_marginal(seen[None])[0]
    ratios = np.exp(terms - exact)
    assert stats.sem(ratios) < 0.05
    assert logsumexp(terms) - np.log(len(terms)) == pytest.approx(exact, abs=4 * stats.sem(ratios))


def test_sample_switches_labels_and_keeps_matching_allocations():
    _, y, _, _ = simulated("normal", 300)
    tree = us.sample(y, 3, draws=600, allocations=True, rng=0)
    mean, z = (tree["posterior"][name].to_numpy() for name in ("mean", "allocation"))
    assert mean.shape == (4, 600, 3) and z.shape == (4, 600, 300)
    orders, counts = np.unique(mean.argsort(axis=2).reshape(-1, 3), axis=0, return_counts=True)
    assert len(orders) == 6 and stats.chisquare(counts).pvalue > 0.001
    assert np.abs(np.take_along_axis(mean, z, axis=2) - y).mean() < 1.2
    assert tree.identical(us.sample(y, 3, draws=600, allocations=True, rng=0))


def test_default_priors_scale_with_the_data():
    y = dataset("galaxy")
    plain, moved = (us.sample(v, 3, rng=0)["posterior"] for v in (y, 1e6 * y + 1e9))
    centres = [np.median(np.sort(draws["mean"]), axis=(0, 1)) for draws in (plain, moved)]
    np.testing.assert_allclose((centres[1] - 1e9) / 1e6, centres[0], atol=0.1)
    assert '"kappa": ' in plain.attrs["unswitch"]


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"kappa": 0}, "kappa is 0, which makes it improper"),
        ({"alpha": -1}, "alpha"),
        ({"scale": 0}, "scale is 0"),
        ({"kapa": 1}, "Did you mean 'kappa'"),
        ({"mean": [1, 2]}, "mean needs 1"),
        ({"mean": 1e12, "kappa": 1}, "data's units"),
        (priors.Beta(), "no prior for the normal family"),
    ],
)
def test_bad_priors_are_named(prior, message):
    with pytest.raises(us.InputError, match=message):
        us.sample(dataset("galaxy"), 2, prior=prior)
