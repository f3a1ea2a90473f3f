"""Samplers' containers, from the real libraries: the right chains, and the way back."""

import json
import pickle
import shutil

import numpy as np
import pytest
import xarray as xr

import unswitch as us
from unswitch.draws.stores import chains_tree
from unswitch.interop.sources import as_draws

MU = np.random.default_rng(0).normal(size=(4, 50, 5))  # (chain, draw, component)
Y = np.random.default_rng(0).normal(size=30)


@pytest.mark.parametrize("form", ["pooled", "stacked"])
def test_switched_draws_come_back_resolved_in_their_own_arrangement(form):
    switched = np.random.default_rng(0).permuted(0.1 * MU + np.arange(5), axis=2)
    pooled = {"mu": switched.reshape(200, 5)}
    if form == "pooled":
        result = us.relabel(pooled, chains=4)
    else:
        posterior = chains_tree({"mu": switched}, {})["posterior"].to_dataset()
        result = us.relabel(posterior.stack(sample=("chain", "draw")))
    relabelled = result.draws["mu"] if form == "pooled" else result.draws["mu"].to_numpy().T
    assert result.verdict == "resolved" and result.permutations.shape == (4, 50, 5)
    assert relabelled.shape == (200, 5) and relabelled.std(axis=0).max() < 0.2


def by_chain(draws, name):
    return draws.by_chain(draws.variables[name].values)


def test_arrays_without_a_chain_axis_need_the_number_of_chains():
    pooled = {"mu": MU.reshape(200, 5), "sigma": MU.reshape(200, 5) ** 2}
    for arrays in (pooled, pooled | {"tau": np.ones(200)}, pooled | {"z": np.ones((200, 300))}):
        with pytest.raises(us.InputError, match="chains=N"):
            as_draws(arrays)
        draws = as_draws(arrays, chains=4)
        assert np.array_equal(by_chain(draws, "mu"), MU)
        rebuilt = draws.rebuild({"mu": -draws.variables["mu"].values})
        assert np.array_equal(rebuilt["mu"], -pooled["mu"])
    with pytest.raises(us.InputError, match="not 3 equal chains"):
        as_draws(pooled, chains=3)
    assert as_draws({"mu": np.ones((100, 20, 3))}, chains=100).draws == 20
    with pytest.raises(us.InputError, match="come as 4 chains"):
        as_draws(chains_tree({"mu": MU}, {}), chains=2)


@pytest.mark.parametrize(
    "form", ["all", "one variable", "shuffled", "subset", "no index", "groups"]
)
def test_a_stacked_sample_dimension(form):
    import arviz

    data = chains_tree({"mu": MU, "tau": MU[..., 0]}, {})["posterior"].to_dataset()
    order, whole = np.random.default_rng(0).permutation(200), arviz.extract(data)
    observed = xr.Dataset({"y": ("row", Y)})
    stacked = {
        "all": lambda: whole,
        "one variable": lambda: arviz.extract(data, var_names="mu"),
        "shuffled": lambda: whole.isel(sample=order),
        "subset": lambda: whole.isel(sample=order[:70]),
        "no index": lambda: whole.reset_index("sample"),
        "groups": lambda: xr.DataTree.from_dict({"posterior": whole, "observed_data": observed}),
    }[form]()
    draws = as_draws(stacked)
    if form == "subset":
        assert np.array_equal(by_chain(draws, "mu")[0], stacked["mu"].sortby(["chain", "draw"]).T)
    else:
        assert np.array_equal(by_chain(draws, "mu"), MU)
    rebuilt = draws.rebuild({"mu": -draws.variables["mu"].values})
    before, after = (
        c if form == "one variable" else c["posterior"]["mu"] if form == "groups" else c["mu"]
        for c in (stacked, rebuilt)
    )
    assert type(rebuilt) is type(stacked) and after.identical(-before)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_store(version, tmp_path):
    import zarr

    path = tmp_path / "run.zarr"
    chains_tree({"mu": MU}, {"lp": MU[..., 0]}).to_zarr(path, zarr_format=version)
    for source in (path, zarr.storage.LocalStore(path)):
        assert np.array_equal(by_chain(as_draws(source), "mu"), MU)
    codec = {"id": "pickle"} if version == 2 else {"name": "numcodecs.pickle"}
    metadata = path / "posterior/mu" / (".zarray" if version == 2 else "zarr.json")
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"filters": [codec]}))
    with pytest.raises(us.InputError, match="pickled"):
        as_draws(path)


def test_emcee_and_its_file(tmp_path):
    import emcee

    backend = emcee.backends.HDFBackend(tmp_path / "run.h5")
    sampler = emcee.EnsembleSampler(8, 3, lambda x: -x @ x, backend=backend)
    with pytest.raises(us.InputError, match="no draws yet"):
        as_draws(sampler)
    for _ in zip(range(12), sampler.sample(MU[0, :8, :3], iterations=20), strict=False):
        pass  # stopped early, so the file has room for steps that were never taken
    for source in (sampler, backend, tmp_path / "run.h5"):
        draws = as_draws(source)
        theta = draws.variables["theta"].values
        assert np.array_equal(by_chain(draws, "theta")[5], sampler.get_chain()[:, 5])
        assert (draws.chains, draws.draws) == (8, 12) and "burn-in" in draws.notes[0]
        np.testing.assert_allclose(draws.log_density(), -(theta**2).sum(axis=1))
    names = {"mu": [0, 2], "tau": 1}
    named = emcee.EnsembleSampler(8, 3, lambda x: -(x["tau"] ** 2), parameter_names=names)
    named.run_mcmc(MU[0, :8, :3], 5)
    assert np.array_equal(by_chain(as_draws(named), "mu")[1], named.get_chain()[:, 1, [0, 2]])


@pytest.mark.parametrize(("name", "sign"), [("lp", 1), ("lp", -1), ("logp", 1)])
def test_the_energy_shows_the_sign_of_the_log_density(name, sign):
    density = 40 - (MU[..., :2] ** 2).sum(axis=-1) / 2
    energy = (MU[..., 2:4] ** 2).sum(axis=-1) / 2 - density
    tree = chains_tree({"mu": MU}, {name: sign * density, "energy": energy})
    assert np.array_equal(as_draws(tree).log_density(), density.ravel())


def assert_log_density_of_a_normal_mean(draws):
    """The model is mu ~ N(0, 1) and y ~ N(mu, 1)."""
    mu = draws.variables["mu"].values
    exact = -(mu**2 + ((Y - mu[:, None]) ** 2).sum(axis=1)) / 2
    assert np.ptp(draws.log_density() - exact) < 1e-2 < np.ptp(exact)


@pytest.mark.samplers
@pytest.mark.filterwarnings("ignore")
def test_numpyro():
    import jax
    import numpyro
    from numpyro.distributions import Normal

    def model():
        numpyro.sample("y", Normal(numpyro.sample("mu", Normal())), obs=Y)

    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model),
        num_warmup=50,
        num_samples=50,
        num_chains=2,
        chain_method="vectorized",
        progress_bar=False,
    )
    with pytest.raises(us.InputError, match="no draws yet"):
        as_draws(mcmc)
    mcmc.run(jax.random.key(0), extra_fields=("potential_energy", "energy"))
    for draws in (as_draws(mcmc), as_draws(mcmc.get_samples(), chains=2)):
        assert np.array_equal(by_chain(draws, "mu"), mcmc.get_samples(group_by_chain=True)["mu"])
    assert_log_density_of_a_normal_mean(as_draws(mcmc))


@pytest.mark.samplers
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sampler", ["pymc", "numpyro", "nutpie"])
def test_the_log_density_from_each_of_pymcs_samplers(sampler):
    import pymc as pm

    with pm.Model():
        pm.Normal("y", pm.Normal("mu"), observed=Y)
        trace = pm.sample(
            100, tune=100, chains=2, cores=1, nuts_sampler=sampler, random_seed=0, progressbar=False
        )
    assert_log_density_of_a_normal_mean(as_draws(trace))


@pytest.mark.samplers
@pytest.mark.filterwarnings("ignore")
def test_cmdstanpy(tmp_path):
    import cmdstanpy

    (tmp_path / "m.stan").write_text(
        "parameters { matrix[2, 3] mu; } model { to_vector(mu) ~ std_normal(); }"
    )
    fit = cmdstanpy.CmdStanModel(stan_file=tmp_path / "m.stan").sample(
        chains=2, iter_sampling=50, save_warmup=True, seed=0, output_dir=tmp_path / "run"
    )
    expected = fit.draws_xr()["mu"].to_numpy()
    with pytest.raises(us.InputError, match="chains=N"):
        as_draws(fit.stan_variables())
    from_files, pooled = as_draws(fit.csv_files), as_draws(fit.stan_variables(), chains=2)
    kept = pickle.loads(pickle.dumps(fit))
    shutil.rmtree(tmp_path / "run")
    for draws in (from_files, pooled, as_draws(fit), as_draws(kept)):
        np.testing.assert_allclose(by_chain(draws, "mu"), expected, rtol=1e-14)
    assert np.array_equal(as_draws(fit).log_density(), fit.draws_pd()["lp__"])
