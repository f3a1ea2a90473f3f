"""Files of draws: each sampler's format, round trips, and damage."""

import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import DATA

import unswitch as us
from unswitch.draws.reading import open_draws
from unswitch.draws.stamp import sample_dataset
from unswitch.draws.writing import write_draws


def random_tree(rng):
    chains, draws = rng.integers(1, 4), rng.integers(4, 9)
    variables = {}
    for name in rng.choice(
        ["mu", "σ", "=sum", "a.b", "two words", "-x"], rng.integers(1, 5), replace=False
    ):
        shape = tuple(rng.integers(1, 4, rng.integers(0, 4)))
        values = rng.normal(size=(chains, draws, *shape)) * 10.0 ** rng.integers(-20, 12)
        dims = tuple(f"{name}_dim_{axis}" for axis in range(len(shape)))
        variables[str(name)] = (
            dims,
            rng.integers(-5, 5, values.shape) if rng.random() < 0.3 else values,
        )
    statistics = sample_dataset({"lp": rng.normal(size=(chains, draws))})
    return xr.DataTree.from_dict(
        {"posterior": sample_dataset(variables), "sample_stats": statistics}
    )


@pytest.mark.parametrize("suffix", [".nc", ".csv", ".csv.gz"])
@pytest.mark.parametrize("seed", range(10))
def test_round_trips(seed, suffix, tmp_path):
    tree = random_tree(np.random.default_rng(seed))
    write_draws(tree, tmp_path / f"draws{suffix}")
    opened = open_draws(tmp_path / f"draws{suffix}").tree
    for group, node in tree.children.items():
        assert list(opened[group].data_vars) == list(node.data_vars)
        for name, values in node.data_vars.items():
            assert (opened[group][name].dtype, opened[group][name].dims) == (
                values.dtype,
                values.dims,
            )
            np.testing.assert_allclose(opened[group][name], values, rtol=1e-15)


def test_attributes_that_netcdf_lacks_are_kept_as_json(tmp_path):
    tree = random_tree(np.random.default_rng(0))
    tree["posterior"].attrs = {"tuned": True, "options": {"a": 1}, "steps": 4}
    write_draws(tree, tmp_path / "draws.nc")
    assert open_draws(tmp_path / "draws.nc").tree["posterior"].attrs == {
        "tuned": "true",
        "options": '{"a": 1}',
        "steps": 4,
    }


@pytest.mark.parametrize(
    ("folder", "target", "given"),
    [
        ("stan_hmm", "chain_2.csv", "chain_*.csv"),
        ("jags_poisson", "draws.csv", "draws.csv"),
        ("jags_poisson", "CODAchain2.txt", "CODAindex.txt"),
        ("jags_poisson", "CODAindex.txt", "CODAindex.txt"),
        (".", "pymc_mvn.nc", "pymc_mvn.nc"),
    ],
)
def test_damaged_files_give_draws_or_a_message(folder, target, given, tmp_path):
    shutil.copytree(DATA / "draws" / folder, tmp_path, dirs_exist_ok=True)
    whole = (tmp_path / target).read_bytes()
    rng = np.random.default_rng(0)
    refused = 0
    for trial in range(16):
        at = int(rng.integers(len(whole)) * rng.choice([0.02, 1]))
        noise = bytes(rng.choice(list(b',;"\n#x.- '), 12).tolist())
        (tmp_path / target).write_bytes(
            whole[:at] + (noise + whole[at + 12 :] if trial % 2 else b"")
        )
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", us.UnswitchWarning)
                assert open_draws(tmp_path / given).tree["posterior"].sizes["draw"] > 0
        except us.InputError as error:
            assert str(tmp_path) in str(error)
            refused += 1
    assert refused >= 8


def test_a_stan_run_cut_short(tmp_path):
    shutil.copytree(DATA / "draws/stan_gmm", tmp_path, dirs_exist_ok=True)
    whole = open_draws(tmp_path / "chain_*.csv").tree["posterior"].to_dataset()
    lines = (tmp_path / "chain_2.csv").read_text().split("\n")
    last = [i for i, line in enumerate(lines) if line[:1] == "-"][200]
    (tmp_path / "chain_2.csv").write_text("\n".join(lines[: last + 1])[:-3])
    result = us.relabel(tmp_path / "chain_*.csv")
    assert result.verdict == "resolved" and "chain_2.csv has only 200 draws" in repr(
        result
    ).replace("\n  ", " ")
    assert result.source.groups["posterior"].equals(whole.isel(draw=slice(200)))
    (tmp_path / "chain_2.csv").write_text("\n".join(lines[: last - 190]))
    with pytest.raises(us.InputError, match=r"chain_2\.csv has 9 draws"):
        us.relabel(tmp_path / "chain_*.csv")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("stan_gmm/*.csv", "data.csv looks like data"),
        ("stan_gmm", "is a folder"),
        ("stan_gmm/chain_9.csv", "no file"),
        ("stan_[gh]*/chain_1.csv", "do not have the same columns"),
        ("*.nc", "just one"),
    ],
)
def test_wrong_files_are_named(given, message):
    with pytest.raises(us.InputError, match=message):
        us.relabel(DATA / "draws" / given)


def test_an_input_is_never_overwritten(tmp_path):
    path = shutil.copy(DATA / "draws/pymc_mvn.nc", tmp_path)
    with pytest.raises(us.InputError, match="never overwritten"):
        us.relabel(path).save(path)


def test_a_frame_of_draws():
    frame = pd.read_csv(DATA / "draws/jags_poisson/draws.csv", index_col=0)
    assert us.relabel(frame.sample(frac=1, random_state=0)).draws.equals(
        us.relabel(DATA / "draws/jags_poisson/draws.csv").draws
    )
