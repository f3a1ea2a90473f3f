"""Users' models behind one protocol, checked against densities written out with SciPy."""

import math
import os

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

import unswitch as us
from unswitch.interop.models import as_model
from unswitch.interop.numpyro import numpyro_model
from unswitch.interop.stan import stan_model
from unswitch.interop.stan_types import Declaration, block, declarations

Y = np.array([-2.1, -1.7, 0.2, 0.4, 3.0, 3.3, 2.8])
STAN = """
data { int N; vector[N] y; }
parameters {
  simplex[3] w;  // weights; real<lower=9> w
  vector[3] mu;
  array[3] real<lower=0> sigma;
  matrix<upper=mu[1] + 50>[2, 3] other;
}
model {
  if (other[2, 1] < -50) reject("too low");
  target += dirichlet_lpdf(w | [2, 2, 2]') + normal_lpdf(mu | 0, 3) + lognormal_lpdf(sigma | 0, 1);
  target += normal_lpdf(to_vector(other) | [1, 2, 3, 4, 5, 6]', 1);
  for (value in y) {
    vector[3] terms = log(w);
    for (k in 1:3) terms[k] += normal_lpdf(value | mu[k], sigma[k]);
    target += log_sum_exp(terms);
  }
}
generated quantities { matrix[2, 3] twice = 2 * other; int z = categorical_rng(w); }
"""


def real_sampler(test):
    return pytest.mark.samplers(pytest.mark.filterwarnings("ignore")(test))


def points(count=20):
    rng = np.random.default_rng(0)
    return {
        "w": rng.dirichlet([2] * 3, count),
        "mu": rng.normal(0, 2, (count, 3)),
        "sigma": rng.gamma(4, 0.3, (count, 3)),
    }


def likelihood(v):
    terms = stats.norm.logpdf(Y[:, None, None], v["mu"], v["sigma"]) + np.log(v["w"])
    return logsumexp(terms, axis=2).sum(axis=0)


def priors(v):
    return {
        "w": stats.dirichlet.logpdf(v["w"].T, [2] * 3),
        "mu": stats.norm.logpdf(v["mu"], 0, 3).sum(axis=1),
        "sigma": stats.lognorm.logpdf(v["sigma"], 1).sum(axis=1),
    }


def assert_is_the_mixture(model, extra=0.0):
    values = points()
    assert set(model.free_variables(values | {"twice": values["mu"]})) == set(values)
    found, close = model.log_density(values), 1e-7 + 50 * model.rounding
    np.testing.assert_allclose(found.likelihood, likelihood(values) + extra, rtol=close)
    for name, logs in priors(values).items():
        np.testing.assert_allclose(found.priors[name], logs, rtol=close, atol=10 * close)
    np.testing.assert_allclose(
        model.derived(values, ["twice", "x"])["twice"], 2 * values["mu"], rtol=close
    )
    assert (model.log_density(values | {"sigma": -values["sigma"]}).total == -np.inf).all()
    assert model.normalising_problem(values) is None
    with pytest.raises(us.InputError, match="lack the model's 'sigma'"):
        model.free_variables({"w": values["w"], "mu": values["mu"]})
    with pytest.raises(us.InputError, match="draws came from"):
        model.free_variables(values | {"mu": values["mu"][:, :2]})


def test_a_function_is_minus_infinity_where_it_fails_and_cannot_change_the_draws():
    def density(draw):
        draw["x"] += 1
        return math.log(draw["x"][0])

    values = {"x": np.array([[1.0], [-3.0]])}
    assert as_model(density).log_density(values).total.tolist() == [math.log(2), -np.inf]
    assert values["x"].tolist() == [[1], [-3]]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda draw: draw["mean"].sum(), "asks for 'mean', and the draws hold w, mu"),
        (lambda draw: draw["mu"], "one real number"),
        (lambda draw: None, "one real number"),
        (lambda theta, y: 0.0, "dict of one draw's variables"),
        ("mixture.stan", "must be a PyMC model"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(model, message):
    with pytest.raises(us.InputError, match=message):
        as_model(model).free_variables(points())


def test_stan_declarations_are_read():
    program = """transformed parameters { real<lower=3> no; }
    parameters { /* real x; */ array[K, n[1]] simplex[D] a, b; real<lower=low, upper=1e1> c;
    vector<lower=min(y), upper=c>[K] d; }"""
    assert declarations(program, {"low": -2}) == {
        "a": Declaration("simplex"),
        "b": Declaration("simplex"),
        "c": Declaration("real", -2, 10),
        "d": Declaration("vector"),
    }
    assert "categorical_rng" in block(STAN, "generated quantities")


@pytest.mark.parametrize(
    ("declared", "good", "bad"),
    [
        (Declaration("simplex"), [0.33333, 0.66666], [0.5, 0.6]),
        (Declaration("ordered"), [-1, 2], [2, -1]),
        (Declaration("real", 0, 1), 0.5, 1.5),
        (Declaration("cov_matrix"), [[2, 1], [1, 2]], [[1, 2], [2, 1]]),
        (Declaration("cholesky_factor_corr"), [[1, 0], [0.6, 0.8]], [[1, 0], [0.6, -0.8]]),
    ],
)
def test_stan_is_sent_only_draws_that_obey_its_constraints(declared, good, bad):
    repaired, valid = declared.repair(np.array([good, bad], float))
    assert valid.tolist() == [True, False]
    assert declared.type != "simplex" or abs(repaired[0].sum() - 1) < 1e-12


@real_sampler
def test_pymc():
    pm = pytest.importorskip("pymc")
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.full(3, 2.0))
        mu = pm.Normal("mu", 0, 3, shape=3, initval=[-1, 0, 1])
        sigma = pm.LogNormal("sigma", 0, 1, shape=3)
        pm.Deterministic("twice", 2 * mu)
        pm.Potential("penalty", -(mu**2).sum())
        pm.NormalMixture("y", w, mu, sigma, observed=Y)
    values = points()
    assert_is_the_mixture(as_model(model), -(values["mu"] ** 2).sum(axis=1))
    found = as_model(model).derived(values, ["sigma_log__", "w_simplex__"])
    np.testing.assert_allclose(found["sigma_log__"], np.log(values["sigma"]))
    assert found["w_simplex__"].shape == (20, 2)


@real_sampler
def test_pymc_transforms_and_flat_priors():
    pm = pytest.importorskip("pymc")
    transforms = pm.distributions.transforms
    values = {"x": np.array([[1.0, 2.0], [2.0, 1.0], [-1.0, 2.0]])}
    for make, inside, problem in [
        (lambda: pm.Normal("x", shape=2, transform=transforms.ordered), [1, 0, 1], "part of"),
        (lambda: pm.Normal("x", shape=2, transform=transforms.log), [1, 1, 0], "part of"),
        (lambda: pm.Uniform("x", -3, 3, shape=2), [1, 1, 1], None),
        (lambda: pm.HalfFlat("x", shape=2), [1, 1, 0], "improper"),
    ]:
        with pm.Model() as made:
            make()
        model = as_model(made)
        assert np.isfinite(model.log_density(values).total).tolist() == inside
        found = model.normalising_problem(values)
        assert found is None if problem is None else problem in found


@real_sampler
@pytest.mark.parametrize("enumerated", [False, True])
def test_numpyro(enumerated):
    numpyro = pytest.importorskip("numpyro")
    dist = numpyro.distributions
    if enumerated:
        pytest.importorskip("funsor")

    def mixture(y, *, penalty):
        w = numpyro.sample("w", dist.Dirichlet(np.full(3, 2.0)))
        with numpyro.plate("component", 3):
            mu = numpyro.sample("mu", dist.Normal(0, 3))
            sigma = numpyro.sample("sigma", dist.LogNormal(0, 1))
        numpyro.deterministic("twice", 2 * mu)
        numpyro.factor("penalty", penalty)
        with numpyro.plate("data", len(y)):
            if enumerated:
                z = numpyro.sample("z", dist.Categorical(w), infer={"enumerate": "parallel"})
                numpyro.sample("y", dist.Normal(mu[z], sigma[z]), obs=y)
            else:
                parts = dist.Normal(mu, sigma)
                numpyro.sample("y", dist.MixtureSameFamily(dist.Categorical(w), parts), obs=y)

    assert_is_the_mixture(numpyro_model(mixture, Y, penalty=-1.5), -1.5)
    flat = dist.ImproperUniform(dist.constraints.real, (), (3,))
    model = numpyro_model(lambda: numpyro.sample("mu", flat))
    assert "improper" in model.normalising_problem(points())


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    cmdstanpy = pytest.importorskip("cmdstanpy")
    if "CMDSTAN" not in os.environ:
        pytest.skip("CmdStan is not installed")
    source = tmp_path_factory.mktemp("stan") / "mixture.stan"
    source.write_text(STAN)
    return cmdstanpy.CmdStanModel(stan_file=source, cpp_options={"O": "0"})


@real_sampler
def test_stan(compiled):
    model = stan_model(compiled, {"N": len(Y), "y": Y})
    values = points()
    other = np.random.default_rng(1).normal(size=(20, 2, 3))
    means = np.arange(1, 7).reshape(2, 3, order="F")
    known = likelihood(values) + sum(priors(values).values())
    known += stats.norm.logpdf(other, means).sum(axis=(1, 2))
    values |= {"w": values["w"].round(7), "other": other}
    assert model.free_variables(values | {"z": np.ones(20)}) == ["w", "mu", "sigma", "other"]
    found = model.derived(values, ["twice", "z"])
    assert list(found) == ["twice"] and np.allclose(found["twice"], 2 * other)
    # A declared bound, a bound that depends on a parameter, and a rejection.
    values["sigma"][3], other[7, 0, 0], other[11, 1, 0], known[[3, 7, 11]] = -1, 99, -99, -np.inf
    np.testing.assert_allclose(model.log_density(values).total, known, rtol=1e-6)
    assert model.normalising_problem(values) is None
    with pytest.raises(us.InputError, match="lack the model's 'other'"):
        model.free_variables(points())
    with pytest.raises(us.InputError, match="the data that the draws came from"):
        stan_model(compiled, {"N": 3}).free_variables(values)
    with pytest.raises(us.InputError, match="needs its data"):
        as_model(compiled)
