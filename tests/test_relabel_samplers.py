"""Real sampler output, against the answers stored beside it."""

import json

import arviz
import numpy as np
import pytest
import xarray as xr
from cases import DATA

import unswitch as us
from unswitch.draws.reading import open_draws
from unswitch.permutations import assign

DRAWS = DATA / "draws"
CASES = {
    "stan_gmm/chain_*.csv": "stan_gmm/truth.json",
    "stan_hmm/chain_*.csv": "stan_hmm/truth.json",
    "pymc_mvn.nc": "pymc_mvn.truth.json",
    "jags_poisson/CODA*.txt": "jags_poisson/truth.json",
    "numpyro_lda.nc": "numpyro_lda.truth.json",
}


@pytest.mark.parametrize("files", CASES)
def test_no_options_reach_the_oracle(files):
    truth = json.loads((DRAWS / CASES[files]).read_text())
    raw, result = open_draws(DRAWS / files).tree, us.relabel(DRAWS / files)
    assert result.verdict == "resolved" and not result.confusable
    assert result.components == {
        name: tuple(axes) for name, axes in truth["component_axes"].items()
    }
    assert result.labels == {name: v["base"] for name, v in truth["label_variables"].items()}
    table = result.summary()
    assert table["r_hat"].max() == pytest.approx(truth["max_rhat_after_oracle"], abs=0.01)
    assert table["r_hat_before"].max() == pytest.approx(truth["max_rhat_before"], abs=1e-3)

    posterior = result.draws["posterior"]
    oracle = truth["oracle"]["posterior_mean"]
    anchor, k = next(iter(truth["oracle"]["cost"])), truth["K"]
    means = posterior[anchor].mean(("chain", "draw")).to_numpy().reshape(k, -1)
    order = assign(np.sum((np.reshape(oracle[anchor], (k, 1, -1)) - means) ** 2, axis=2)[None])[0]
    for name, expected in oracle.items():
        values = posterior[name].to_numpy()
        for axis in truth["component_axes"].get(name, []):
            values = values.take(order, axis + 2)
        assert (
            np.abs(values.mean(axis=(0, 1)) - expected) <= 0.1 * values.std(axis=(0, 1)) + 1e-4
        ).all()

    assert set(result.draws.children) == set(raw.children)
    for name in raw.children.keys() - {"posterior"}:
        assert result.draws[name].identical(raw[name])
    assert posterior.attrs.keys() == raw["posterior"].attrs.keys()
    for name, before in raw["posterior"].data_vars.items():
        after = posterior[name]
        assert (after.dtype, after.dims) == (before.dtype, before.dims) and after.coords.identical(
            before.coords
        )
        assert after.equals(before) == (name not in result.components | result.labels)


def test_labels_still_point_at_their_components():
    raw = open_draws(DRAWS / "jags_poisson/draws.csv").tree
    result = us.relabel(DRAWS / "jags_poisson/draws.csv")
    rates = [
        np.take_along_axis(t["posterior"]["lambda"].values, t["posterior"]["z"].values - 1, 2)
        for t in (raw, result.draws)
    ]
    assert (rates[0] == rates[1]).all()
    moved = np.take_along_axis(raw["posterior"]["w"].values, result.permutations, 2)
    assert (moved == result.draws["posterior"]["w"].values).all()


def test_the_three_jags_forms_agree():
    first, *rest = (
        us.relabel(DRAWS / "jags_poisson" / name).draws
        for name in ("CODAindex.txt", "draws.csv", "draws_csv2.csv")
    )
    assert all(first.identical(other) for other in rest)


def test_a_stuck_chain_is_named():
    result = us.relabel(DRAWS / "stan_stuck/chain_*.csv")
    assert result.verdict == "unresolved" and result.diagnosis.chains == [2]
    assert set(result.components) == {"w", "mu", "sigma", "resp"}
    assert "chain 3 (chain_3.csv) disagrees" in result.statements()[0]
    assert "-544.2" in result.statements()[1]
    assert (
        us.relabel([DRAWS / f"stan_stuck/chain_{c}.csv" for c in (1, 2, 4)]).verdict == "resolved"
    )


def test_warm_up_is_set_apart():
    tree = open_draws(DRAWS / "stan_hmm/chain_*.csv").tree
    assert (tree["posterior"].sizes["draw"], tree["warmup_posterior"].sizes["draw"]) == (250, 150)
    np.testing.assert_allclose(tree["posterior"]["trans"].sum("trans_dim_1"), 1, atol=1e-6)


@pytest.mark.parametrize("files", CASES)
def test_saved_draws_open_in_arviz_and_need_no_more_work(files, tmp_path):
    result = us.relabel(DRAWS / files)
    result.save(tmp_path / "out.nc")
    opened = arviz.from_netcdf(tmp_path / "out.nc")
    for name, values in result.draws["posterior"].data_vars.items():
        xr.testing.assert_identical(opened["posterior"][name], values)
    assert (
        opened["relabelling"]["margin"].values == result.margins
    ).all() and result.margins.min() >= 0
    assert us.relabel(tmp_path / "out.nc").verdict == "unswitched"


def test_the_container_that_came_in_comes_back():
    tree = open_draws(DRAWS / "pymc_mvn.nc").tree
    kept = tree.copy(deep=True)
    expected = us.relabel(tree).draws["posterior"]["sigma"].to_numpy()
    dataset = tree["posterior"].to_dataset()
    arrays = {name: values.to_numpy() for name, values in dataset.items()}
    for container in (
        tree,
        tree["posterior"],
        dataset,
        arrays,
        arviz.from_netcdf(DRAWS / "pymc_mvn.nc"),
    ):
        draws = us.relabel(container).draws
        assert type(draws) is type(container)
        assert (np.asarray(getattr(draws, "posterior", draws)["sigma"]) == expected).all()
    assert tree.identical(kept)
    turned = us.relabel(dataset.transpose("component", "draw", "feature", "chain")).draws
    assert turned["sigma"].dims == ("component", "draw", "feature", "chain")
    assert (turned["sigma"].transpose(*dataset["sigma"].dims) == expected).all()


@pytest.mark.parametrize("step", [1, 5])
def test_predictive_draws_follow_and_prior_draws_stay(step):
    tree = open_draws(DRAWS / "pymc_mvn.nc").tree
    posterior = tree["posterior"].to_dataset()
    some = posterior.isel(draw=slice(None, None, step))
    tree["posterior_predictive"] = xr.Dataset(
        {"new": 2 * some["mu"], "biggest": some["w"].argmax("component")}
    )
    tree["prior"] = posterior
    for components in (None, "component"):
        draws = us.relabel(tree, components).draws
        after = draws["posterior"].to_dataset().isel(draw=slice(None, None, step))
        assert draws["posterior_predictive"]["new"].equals(2 * after["mu"])
        assert draws["posterior_predictive"]["biggest"].equals(after["w"].argmax("component"))
        assert draws["prior"].identical(tree["prior"])
