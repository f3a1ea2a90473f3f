"""Files of draws: each sampler's format, round trips, and damage."""

import shutil
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from cases import DATA

import unswitch as us
from unswitch.draws import cmdstan, plain_rows
from unswitch.draws.containers import load
from unswitch.draws.netcdf import storable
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


def test_a_netcdf_file_is_written_back_as_it_was(tmp_path):
    tree = open_draws(DATA / "draws/pymc_mvn.nc").tree
    write_draws(tree, tmp_path / "again.nc")
    xr.testing.assert_identical(open_draws(tmp_path / "again.nc").tree, tree)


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


@pytest.mark.parametrize(
    ("given", "shape", "names"),
    [
        ("turing.csv", (4, 200), ["μ"]),
        ("beast.log", (1, 50), ["TreeHeight"]),
        ("mrbayes.p", (1, 50), ["TL"]),
        ("one_chain.csv", (1, 50), ["mu1", "mu2"]),
        ("winbugs/codaIndex.txt", (1, 50), ["a"]),
        ("jags_named/CODAindex_run.txt", (1, 50), ["a"]),
    ],
)
def test_each_samplers_own_format(given, shape, names):
    draws = load(DATA / "inputs" / given)
    assert (draws.chains, draws.draws) == shape and list(draws.posterior) == names


def test_jags_keeps_pd_in_a_chain_of_its_own(tmp_path):
    for name, text in {
        "index": "a 1 3\n",
        "index0": "pD 1 3\n",
        "chain0": "1 9\n2 9\n3 9\n",
        "chain1": "1 2\n2 1\n3 1\n",
        "chain2": "1 4\n2 5\n3 6\n",
    }.items():
        (tmp_path / f"CODA{name}.txt").write_text(text)
    for given in ("CODAindex.txt", "CODAchain*.txt", "CODA*"):
        assert load(tmp_path / given).variables["a"].values.tolist() == [2, 1, 1, 4, 5, 6]
    assert load(tmp_path / "CODAindex0.txt").variables["pD"].values.tolist() == [9, 9, 9]


MU = np.random.default_rng(0).normal(size=(2, 12, 2))  # (chain, draw, component)


@pytest.mark.parametrize(
    ("columns", "chains"),
    [
        ({f"chain{c + 1}.mu.{k + 1}.": MU[c, :, k] for k in (0, 1) for c in (0, 1)}, None),
        ({f"chain:{c + 1}.mu[{k + 1}]": MU[c, :, k] for c in (0, 1) for k in (0, 1)}, None),
        ({"Iteration": [*range(12)] * 2, "Replicate_ID": [0] * 12 + [1] * 12}, None),
        ({"X": range(1, 25), "chain": ["a"] * 12 + ["b"] * 12}, None),
        ({"Gen": [1, *range(100, 1200, 100)] * 2}, 2),
        ({}, 2),
    ],
)
def test_ways_to_lay_out_chains_in_a_table(columns, chains, tmp_path):
    if not any("mu" in name for name in columns):
        columns = columns | {f"mu[{k + 1}]": MU[..., k].ravel() for k in (0, 1)}
    pd.DataFrame(columns).to_csv(tmp_path / "draws.csv")
    pd.DataFrame(columns).to_parquet(tmp_path / "draws.parquet")
    for source in (tmp_path / "draws.csv", tmp_path / "draws.parquet", pl.DataFrame(columns)):
        draws = load(source, chains=chains)
        assert list(draws.variables) == ["mu"]
        np.testing.assert_allclose(draws.by_chain(draws.variables["mu"].values), MU)


def test_weighted_draws_are_repeated_or_refused(tmp_path):
    text = "#  weight  minuslogpost  x  chi2\n 2 1.5 0.25 3.5\n 1 2.5 0.75 5.5\n 3 0.5 1.25 1.5\n"
    (tmp_path / "run.1.txt").write_text(text)
    draws = load(tmp_path / "run.1.txt")
    assert list(draws.posterior) == ["x"]
    assert draws.variables["x"].values.tolist() == [0.25, 0.25, 0.75, 1.25, 1.25, 1.25]
    assert draws.log_density().tolist() == [-1.5, -1.5, -2.5, -0.5, -0.5, -0.5]
    (tmp_path / "run.1.txt").write_text(text.replace(" 2 ", " 2.5 "))
    with pytest.raises(us.InputError, match="weighted draws"):
        load(tmp_path / "run.1.txt")


def test_the_reader_of_large_stan_files_agrees_with_the_general_one(tmp_path, monkeypatch):
    text = (DATA / "draws/stan_hmm/chain_1.csv").read_text()
    row = next(line for line in text.split("\n") if line[:1] == "-")
    start = row[: row.rindex(",")]
    forms = [
        text,
        text.replace("\n", "\r\n"),
        text.replace(row, f"{start},nan\n{start},-inf\n\n{start},"),
        text.replace("# Adaptation terminated", f"{row}\n{row}\n# Adaptation terminated"),
        text[: len(text) * 3 // 4],
    ]
    for number, form in enumerate(forms):
        (tmp_path / f"{number}.csv").write_bytes(form.encode())
    general = [open_draws(tmp_path / f"{number}.csv") for number in range(len(forms))]
    monkeypatch.setattr(cmdstan, "_LARGE_BYTES", 0)
    monkeypatch.setattr(plain_rows, "_BLOCK_BYTES", len(text) // 7)
    monkeypatch.setattr(cmdstan, "chain_in", None)
    for number, expected in enumerate(general):
        fast = open_draws(tmp_path / f"{number}.csv")
        xr.testing.assert_identical(fast.tree, expected.tree)
        assert fast.notes == expected.notes
    line = text.splitlines().index(row) + 1
    for damaged, message in ((f"{start},1.5x", "1.5x"), (f"{start}\n{row},1", "fields")):
        (tmp_path / "0.csv").write_text(text.replace(row, damaged))
        with pytest.raises(us.InputError, match=f"line {line} .*{message}"):
            open_draws(tmp_path / "0.csv")


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.CategoricalIndex(["b", "a"]), ["b", "a"]),
        (pd.CategoricalIndex([5, 3]), [5, 3]),
        (pd.interval_range(0, 2), ["(0, 1]", "(1, 2]"]),
        (pd.period_range("2020-01", periods=2, freq="M"), ["2020-01", "2020-02"]),
        (pd.Index(["a", 1]), ["a", "1"]),
        (
            pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["x", "y"]),
            ["('a', 1)", "('b', 2)"],
        ),
    ],
)
def test_coordinates_that_netcdf_lacks(index, expected, tmp_path):
    multiple = isinstance(index, pd.MultiIndex)
    coords = xr.Coordinates.from_pandas_multiindex(index, "g/h") if multiple else {"g/h": index}
    attrs = {"ragged": [[1], [2, 3]], "mixed": [1, "a"], (1, 2): None, "flags": np.array([True])}
    posterior = xr.Dataset({"mu/s": (("chain", "draw", "g/h"), MU, attrs)}, coords)
    write_draws(xr.DataTree.from_dict({"posterior": storable(posterior)}), tmp_path / "out.nc")
    stored = open_draws(tmp_path / "out.nc").tree["posterior"]["mu|s"]
    assert np.array_equal(stored, MU) and stored["g|h"].values.tolist() == expected
    assert not multiple or stored["y"].values.tolist() == [1, 2]
    assert list(stored.attrs.values()) == ["[[1], [2, 3]]", '[1, "a"]', "null", "[true]"]


def test_a_full_disk_gives_one_message_and_keeps_the_old_file(tmp_path):
    """A limit on the size of files stands in for the disk, in a process that could crash."""
    code = """
import resource, signal, sys, numpy as np, unswitch as us
from unswitch.draws.stores import chains_tree
from unswitch.draws.writing import write_draws
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
tree = chains_tree({name: np.ones((4, 500, 3)) for name in "abcdefghij"}, {"lp": np.ones((4, 500))})
for size in (0, 10, 1000, 5000, 60_000, 200_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1))
    for path in sys.argv[1:]:
        try:
            write_draws(tree, path)
        except us.InputError as error:
            print(error)
"""
    paths = [tmp_path / "out.nc", tmp_path / "out.csv"]
    for path in paths:
        path.write_text("old")
    child = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    assert (child.returncode, child.stderr, child.stdout.count("File too large")) == (0, "", 12)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]
