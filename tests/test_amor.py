import functools
import itertools

import arviz_stats.base
import numba
import numpy as np
import pytest
from cases import simulated

import unswitch as us
from unswitch.samplers.amor import adaptation, sampler
from unswitch.samplers.amor.arguments import function_target
from unswitch.samplers.transforms import constrain_all, support, unconstrain


def z_score(values, expected):
    """For values (chain, draw): the error of their mean in Monte Carlo standard errors."""
    return abs(values.mean() - expected) / arviz_stats.base.array_stats.mcse(np.asarray(values))


@functools.cache
def symmetrised(mean, covariance):
    """A Gaussian on K numbers, averaged over permutations, and two exact expectations."""
    mean, covariance = np.array(mean, float), np.array(covariance, float)
    precision = np.linalg.inv(covariance)
    perms = np.array(list(itertools.permutations(range(len(mean)))))

    @numba.njit
    def log_density(theta):
        total = -np.inf
        for perm in perms:
            square = 0.0
            for a in range(len(perm)):
                for b in range(len(perm)):
                    square += (
                        (theta[perm[a], 0] - mean[a])
                        * precision[a, b]
                        * (theta[perm[b], 0] - mean[b])
                    )
            total = np.logaddexp(total, -0.5 * square)
        return total

    return log_density, (mean.sum(), np.trace(covariance) + mean @ mean)


def worst_z(mean, covariance, draws=60_000, **options):
    log_density, exact = symmetrised(mean, covariance)
    tree = us.amor(log_density, np.array(mean, float)[:, None], draws=draws, rng=0, **options)
    theta = tree["posterior"]["theta"].values[..., 0]
    return max(z_score(theta.sum(axis=2), exact[0]), z_score(np.sum(theta**2, axis=2), exact[1]))


OVERLAPPING = ((0, 2), ((16, -0.975), (-0.975, 1)))


@pytest.mark.parametrize(
    "target", [OVERLAPPING, ((0, 1, 6), ((9, 0.5, 0), (0.5, 0.3, 0.1), (0, 0.1, 2)))]
)
@pytest.mark.parametrize("jumps", [True, False])
def test_label_free_expectations_are_exact(target, jumps):
    assert worst_z(*target, jumps=jumps) < 3.5


def test_jumps_multiply_the_effective_sample_size():
    log_density, _ = symmetrised((0, 8, 16, 24), tuple(map(tuple, np.eye(4))))
    sizes = [
        arviz_stats.base.array_stats.ess(tree["posterior"]["theta"].values[..., 0, 0])
        for jumps in (True, False)
        for tree in [us.amor(log_density, 8.0 * np.arange(4)[:, None], jumps=jumps, rng=0)]
    ]
    assert sizes[0] > 2 * sizes[1]


def test_the_uncorrected_ratio_fails_the_same_test(monkeypatch):
    monkeypatch.setattr(sampler, "Chain", functools.partial(adaptation.Chain, corrected=False))
    assert worst_z(*OVERLAPPING, jumps=False) > 5


def test_python_and_compiled_densities_give_the_same_draws():
    log_density, _ = symmetrised(*OVERLAPPING)
    compiled, plain = (
        us.amor(f, [[0], [2]], draws=1500, warmup=1500, chains=2, rng=1)
        for f in (log_density, lambda t: log_density(t))
    )
    np.testing.assert_allclose(compiled["posterior"]["theta"], plain["posterior"]["theta"])
    assert compiled["posterior"]["theta"].shape == (2, 1500, 2, 1)
    assert compiled["sample_stats"]["lp"][1, 7] == pytest.approx(
        log_density(compiled["posterior"]["theta"].values[1, 7])
    )


def test_bounds_simplexes_and_shared_parameters():
    @numba.njit
    def log_density(theta, shared):
        """Dirichlet(3) weights, Beta(2, 5) and Gamma(4) columns, and a shared minus Gamma(2)."""
        own = (
            2 * np.log(theta[:, 0])
            + np.log(theta[:, 1])
            + 4 * np.log1p(-theta[:, 1])
            + 3 * np.log(theta[:, 2])
            - theta[:, 2]
        )
        return own.sum() + np.log(-shared[0]) + shared[0]

    initial = [[0.2, 0.1, 1], [0.3, 0.5, 2], [0.5, 0.7, 3]]
    options = {
        "shared": [-1.0],
        "bounds": {1: (0, 1), 2: (0, None)},
        "shared_bounds": [(None, 0)],
        "simplex": 0,
    }
    posterior = us.amor(log_density, initial, draws=40_000, permuted=True, rng=0, **options)[
        "posterior"
    ]
    theta = posterior["theta"].values
    for values, exact in (
        (theta[..., 0] ** 2, 2 / 15),
        (theta[..., 1], 2 / 7),
        (theta[..., 2], 4),
        (posterior["shared"].values, -2),
    ):
        assert z_score(values.mean(axis=2), exact) < 3.5
    np.testing.assert_allclose(theta[..., 2].mean(axis=(0, 1)), 4, atol=0.15)


def test_the_covariance_transform_inverts_and_has_the_right_jacobian():
    rng = np.random.default_rng(0)
    index = np.array([[0, 1, 3], [1, 2, 4], [3, 4, 5]])
    where = support(np.full(6, -np.inf), np.full(6, np.inf), covariances=[index])
    u = rng.normal(size=(1, 6))
    x, term = constrain_all(u, where)
    np.testing.assert_allclose(unconstrain(x, where, rng), u)
    jacobian = (
        constrain_all(u + 1e-6 * np.eye(6), where)[0]
        - constrain_all(u - 1e-6 * np.eye(6), where)[0]
    ) / 2e-6
    assert term[0] == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "prior"),
    [
        ("normal", us.priors.RichardsonGreen(alpha=4)),
        ("normal shared", None),
        ("mvnormal", None),
        ("bernoulli", None),
    ],
)
def test_a_built_in_mixture_agrees_with_gibbs(name, prior):
    mixture, y, _, _ = simulated(name, 400)
    walked = us.amor(
        us.mixture_target(y, mixture.k, mixture.family, prior), draws=4000, thin=10, rng=0
    )
    sampled = us.sample(y, mixture.k, mixture.family, prior, draws=4000, thin=5, rng=0)
    assert us.relabel(walked).verdict != "unresolved"
    for variable, values in walked["posterior"].data_vars.items():
        pair = [
            np.sum(v.values.reshape(4, 4000, -1) ** 2, axis=2)
            for v in (values, sampled["posterior"][variable])
        ]
        error = np.hypot(*map(arviz_stats.base.array_stats.mcse, pair))
        assert abs(pair[0].mean() - pair[1].mean()) < 4 * error


def two_modes(theta):
    ordered = np.sort(theta[:, 0])
    return np.logaddexp(
        -2 * np.sum((ordered - [0, 10]) ** 2), -12 - 2 * np.sum((ordered - [40, 60]) ** 2)
    )


def test_without_jumps_chains_come_back_aligned_and_a_secondary_mode_is_reported():
    starts = np.array([[0, 10], [10, 0], [60, 40], [10, 0]])[..., None]
    with pytest.warns(us.UnswitchWarning, match="secondary mode.*chain 2"):
        tree = us.amor(two_modes, starts, draws=600, warmup=400, jumps=False, rng=0)
    assert tree["sample_stats"].attrs["secondary_mode_chains"].tolist() == [2]
    np.testing.assert_allclose(
        tree["posterior"]["theta"][[0, 1, 3]].mean("draw")[..., 0], [[0, 10]] * 3, atol=0.4
    )


def test_equal_initial_components_and_odd_units():
    @numba.njit
    def log_density(theta):
        low, high = theta[:, 0].min(), theta[:, 0].max()
        return -0.5 * (
            ((low - 1e6) / 1e-3) ** 2
            + ((high - 1e6 - 0.01) / 1e-3) ** 2
            + np.sum((theta[:, 1] / 1e4) ** 2)
        )

    theta = us.amor(log_density, [[1e6, 0], [1e6, 0]], rng=0)["posterior"]["theta"]
    np.testing.assert_allclose(theta.std(("chain", "draw")), [[1e-3, 1e4]] * 2, rtol=0.1)


def test_the_barrier_pushes_nearly_equal_components_apart():
    target = function_target(lambda t: -np.sum(t**2), [[0.0], [1.0]])
    chain = adaptation.Chain(target, np.zeros(2), np.random.default_rng(0))
    chain.centre, chain.covariance = np.array([-0.02, 0.02]), np.eye(2)
    chain._stabilise(0.1, 2, 1)
    assert chain.restarts == 0 and np.diff(np.linalg.solve(chain.covariance, chain.centre)) > 0.04
    chain.centre = np.zeros(2)
    chain._stabilise(0.1, 2, 1)
    assert chain.restarts == 1


@numba.njit
def raises_far_out(theta):
    if np.abs(theta).max() > 4:
        raise ArithmeticError("too far")
    return -0.1 * np.sum(theta**2)


@pytest.mark.parametrize(
    ("log_density", "options", "error", "message"),
    [
        (lambda t: np.nan, {}, us.InputError, "nan at the initial"),
        (lambda t: -np.inf, {}, us.InputError, "-inf at the initial"),
        (lambda t: -np.sum((t - [[0], [1]]) ** 2), {}, us.InputError, "not symmetric"),
        (
            lambda t: -np.sum(t**2) if t.min() > -1 else np.nan,
            {},
            us.InputError,
            r"NaN or \+inf at",
        ),
        (lambda t: 0.0, {"bounds": [(0, 1)]}, us.InputError, "strictly inside"),
        (lambda t: 0.0, {"bounds": [(1, 0)]}, us.InputError, "below its upper"),
        (raises_far_out, {}, ArithmeticError, "too far"),
    ],
)
def test_bad_targets_are_refused(log_density, options, error, message):
    with pytest.raises(error, match=message):
        us.amor(log_density, [[0.0], [0.5]], draws=500, warmup=500, rng=0, **options)


def test_bounds_on_a_simplex_are_refused():
    with pytest.raises(us.InputError, match="takes no bounds"):
        us.amor(lambda block: 0.0, [[0.4, 0], [0.6, 1]], simplex=0, bounds={0: (0.2, 0.8)})
