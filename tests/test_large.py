"""Draws that stay in a file or in Dask give what they give in memory, and are never loaded."""

import copy
import shutil
import tracemalloc
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import unswitch as us
from unswitch.draws import stored
from unswitch.draws.convergence import half_chain_moments
from unswitch.draws.lazy import Lazy
from unswitch.permutations import permute, relabel_values

C, N, K, M = 2, 120, 3, 150
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(stored, "HELD", 0)
    monkeypatch.setattr(stored, "BLOCK", 2**17)


@pytest.fixture
def never_loaded(monkeypatch):
    """Any whole variable of `run` that is loaded fails the test."""
    load = Lazy.__array__

    def checked(self, *args, **options):
        assert self.first.size < M
        return load(self, *args, **options)

    monkeypatch.setattr(Lazy, "__array__", checked)


def run(*names, draws=N):
    rng, count = np.random.default_rng(0), C * draws
    perms = rng.random((count, K)).argsort(axis=1)

    def shares(centres):
        values = centres * rng.lognormal(0, 0.2, (count, *centres.shape))
        return values / values.sum(axis=-1, keepdims=True)

    members = (rng.integers(K, size=M) + (rng.random((count, M)) < 0.1)) % K
    everything = {
        "mu": (["k"], 10.0 * perms + rng.normal(size=perms.shape)),
        "log_lik": (["obs"], rng.normal(-9, 1, (count, M))),
        "r": (["obs", "k"], permute(shares(rng.dirichlet(np.ones(K), M)), perms, (1,))),
        "z": (["obs"], relabel_values(members, perms)),
        "phi": (["k", "word"], permute(shares(rng.dirichlet(np.ones(M), K)), perms)),
    }
    variables = {
        name: (("chain", "draw", *dims), values.reshape(C, draws, *values.shape[1:]), {"unit": "m"})
        for name, (dims, values) in everything.items()
    }
    coords = {"chain": range(C), "draw": range(draws)}
    groups = {
        "posterior": xr.Dataset({name: variables[name] for name in names}, coords),
        "log_likelihood": xr.Dataset({"y": variables["log_lik"]}, coords),
    }
    return xr.DataTree.from_dict(groups)


def on_disk(tree, folder):
    tree.to_netcdf(folder / "in.nc", engine="h5netcdf")
    return folder / "in.nc"


def opened(path):
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        return tree.load()


def assert_same(result, expected):
    assert (result.verdict, result.symmetries) == (expected.verdict, expected.symmetries)
    assert np.array_equal(result.permutations, expected.permutations)
    assert result.diagnosis.rhats == pytest.approx(expected.diagnosis.rhats)
    xr.testing.assert_identical(result.draws.compute(), expected.draws)


@pytest.mark.parametrize("names", [("mu", "log_lik"), ("mu", "r"), ("mu", "z"), ("phi",)])
def test_a_file_is_relabelled_and_written_without_being_loaded(names, tmp_path, never_loaded):
    tree = run(*names)
    result, expected = us.relabel(on_disk(tree, tmp_path)), us.relabel(tree)
    assert result.verdict == "resolved" and isinstance(
        result.source.variables[names[-1]].values, Lazy
    )
    assert str(result) == str(expected)
    result.save(tmp_path / "lazy.nc")
    expected.save(tmp_path / "whole.nc")
    xr.testing.assert_allclose(opened(tmp_path / "lazy.nc"), opened(tmp_path / "whole.nc"))
    assert_same(result, expected)


def test_summaries_memberships_and_modes_agree(tmp_path):
    tree = run("mu", "r", "z")
    tree["posterior"]["r"].values[1] = tree["posterior"]["r"].values[1, :, ::-1]
    result, expected = (us.relabel(d, "k", {"z": 0}) for d in (on_disk(tree, tmp_path), tree))
    assert result.verdict == "unresolved" and result.modes == expected.modes == [[0], [1]]
    assert_same(result.mode(1), expected.mode(1))
    pd.testing.assert_frame_equal(result.mode(1).summary(), expected.mode(1).summary())
    xr.testing.assert_allclose(result.mode(1).memberships(), expected.mode(1).memberships())


def test_zarr_with_other_axes_first_and_a_group_of_fewer_draws(tmp_path):
    posterior = run("mu", "r")["posterior"].to_dataset()
    fewer = posterior[["r"]].isel(draw=slice(None, None, 3))
    groups = {"posterior": posterior.transpose("k", "draw", ...), "predictions": fewer}
    tree = xr.DataTree.from_dict(groups)
    tree.to_zarr(tmp_path / "in.zarr")
    result, expected = us.relabel(tmp_path / "in.zarr", "k"), us.relabel(tree, "k")
    part = {"k": [2, 0], "chain": 1, "draw": slice(50, 5, -4), "obs": 7}
    assert result.draws["posterior"]["r"][part].identical(expected.draws["posterior"]["r"][part])
    assert_same(result, expected)
    result.save(tmp_path / "out.nc")
    assert opened(tmp_path / "out.nc")["predictions"].identical(expected.draws["predictions"])


def test_blocks_keep_types_attributes_coordinates_and_compression(tmp_path):
    tree, rng = run("mu"), np.random.default_rng(1)
    dims, values = ("chain", "draw", "n"), rng.normal(size=(C, N, 600))
    kinds = {"flag": values > 0, "wave": values * 1j, "gaps": np.where(values > 2, np.nan, values)}
    prior = xr.Dataset({name: (dims, v, {"about": name}) for name, v in kinds.items()})
    prior["gaps"].encoding["zlib"] = True
    tree["prior"] = prior.assign_coords(site=("n", np.arange(600) % 7))
    us.relabel(on_disk(tree, tmp_path)).save(tmp_path / "out.nc")
    written = opened(tmp_path / "out.nc")["prior"]
    assert written.identical(tree["prior"]) and written["flag"].dtype == bool
    assert written["gaps"].encoding["zlib"]


@pytest.mark.filterwarnings("ignore")
def test_dask_in_gives_dask_out_on_a_cluster(tmp_path, never_loaded):
    tree = run("mu", "r", "z")
    expected, chunked = us.relabel(tree), tree.chunk({"draw": 50, "obs": 100})
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
    ):
        result = us.relabel(chunked)
        assert all(isinstance(v.data, da.Array) for v in result.draws["posterior"].values())
        assert_same(result, expected)
        result.save(tmp_path / "out.nc")
    assert opened(tmp_path / "out.nc")["posterior"].identical(expected.draws["posterior"])


def test_a_dict_of_dask_arrays_gives_one():
    arrays = {name: v.to_numpy() for name, v in run("mu", "z")["posterior"].items()}
    result = us.relabel({name: da.from_array(v, 70) for name, v in arrays.items()})
    for name, values in us.relabel(arrays).draws.items():
        assert np.array_equal(result.draws[name].compute(), values)


def test_the_file_that_is_being_read_is_not_written_over(tmp_path):
    path = on_disk(run("mu", "r"), tmp_path)
    with xr.open_datatree(path) as plain, xr.open_datatree(path, chunks={}) as chunked:
        for draws in (path, plain, chunked):
            with pytest.raises(us.InputError, match="never overwritten"):
                us.relabel(draws).save(path)


@pytest.mark.parametrize("room", [10**12, 0])
def test_compressed_draws_are_unpacked_once_if_there_is_room(room, tmp_path, monkeypatch):
    tree, read, sizes = run("phi"), stored.read_part, []
    tree["posterior"]["phi"].encoding = {"zlib": True, "chunksizes": (1, 25, 2, 100)}

    def counted(variable, where):
        sizes.append((part := read(variable, where)).size * ("word" in variable.dims))
        return part

    monkeypatch.setattr(stored, "read_part", counted)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=room))
    result, expected = us.relabel(on_disk(tree, tmp_path)), us.relabel(tree)
    assert copy.deepcopy(result.draws).identical(expected.draws)
    sizes.clear()
    assert_same(us.relabel(tmp_path / "in.nc"), expected)
    assert (sum(sizes) < 1.1 * tree["posterior"]["phi"].size) == bool(room)


def test_a_missing_draw_is_named(tmp_path):
    tree = run("phi")
    tree["posterior"]["phi"].values[1, 77, 2, 5] = np.nan
    with pytest.raises(us.InputError, match="draw 77 of chain 1"):
        us.relabel(on_disk(tree, tmp_path), "k")


def test_memory_stays_level_as_the_draws_grow(tmp_path):
    peaks = []
    for draws in (N, 800, 2400):  # the first run compiles
        (folder := tmp_path / str(draws)).mkdir()
        path = on_disk(run("mu", "r", draws=draws), folder)
        tracemalloc.start()
        us.relabel(path, "k").save(folder / "out.nc")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < path.stat().st_size / 5


@pytest.mark.parametrize(
    "operation",
    [
        lambda v: v[[5, -1, 5, 0]],
        lambda v: v[::2][3:9],
        lambda v: v[np.arange(len(v)) % 3 > 0],
        lambda v: v[[4, 2], :, 1:],
        lambda v: v[[0, 1], [1, 2]],
        lambda v: v[:, [0, 1], [1, 2]],
        lambda v: v[:, 0, None, [1, 2]],
        lambda v: v[..., 0],
        lambda v: v[..., 0, 0][..., 3],
        lambda v: v[7],
        lambda v: v - v[0] * np.arange(len(v))[:, None, None],
        lambda v: v[:, 0, 0] + np.ones((2, 1)),
        lambda v: np.moveaxis(v, [2], [1]).reshape(len(v), -1).take([3, 1], 1),
        lambda v: np.moveaxis(v, 0, -1),
        lambda v: np.stack([v, np.zeros(v.shape)], axis=1),
        lambda v: np.concatenate([v, v]),
        lambda v: v.reshape(2, -1),
        lambda v: [v.min(), v.max(initial=9), (v > 9).any(), (v > 2).any()],
        lambda v: v.min(axis=0) + v.max(axis=1)[0] + v.mean(axis=0),
        lambda v: half_chain_moments(v.reshape(len(v), -1), 2).round(9),
    ],
)
def test_lazy_values_act_as_arrays(operation):
    values = np.random.default_rng(0).normal(size=(2, 151, 3, 4))
    lazy = stored.Stored(xr.Variable(("chain", "draw", "a", "b"), values))
    lazy.step = 7
    assert np.array_equal(np.asarray(operation(lazy)), operation(values.reshape(-1, 3, 4)))
