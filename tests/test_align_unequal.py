"""Estimates with other components than the reference's, and components that come and go."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from simulated_runs import noisy_topics

import unswitch as us

SOURCES = np.array([[1.0, 5], [2, 1], [2.1, 8], [4, 3], [6, 6], [9, 2]])
INCLUSION = np.array([1, 0.9, 0.5, 0.3, 0.15, 0.05])


def appearing(rng, count, inclusion=INCLUSION):
    """Draws with each source in a slot of its own, and shuffled into as few slots as they need."""
    true = SOURCES + rng.normal(size=(count, *SOURCES.shape)) * [0.05, 0.2]
    true[rng.random((count, len(SOURCES))) > inclusion] = np.nan
    own = [rng.permutation(draw[~np.isnan(draw[:, 0])]) for draw in true]
    padded = np.full((count, max(map(len, own)), 2), np.nan)
    for row, draw in zip(padded, own, strict=True):
        row[: len(draw)] = draw
    return true, padded, own


def same(first, second):
    return np.array_equal(first, second, equal_nan=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("to", [None, SOURCES])
def test_a_catalogue_has_each_source_and_its_inclusion(seed, to):
    true, padded, ragged = appearing(np.random.default_rng(seed), 300)
    found = us.alignment(padded, to)
    assert same(found.estimates, true) and same(us.align(ragged, to), true)
    assert same(found.inclusion, np.mean(~np.isnan(true[..., 0]), axis=0))
    assert same(found.permutations < 0, np.isnan(true[..., 0]))


def test_sources_that_are_never_all_present_get_an_entry_each():
    true, padded, _ = appearing(np.random.default_rng(0), 200, 0.2)
    assert padded.shape[1] < 6 and same(us.align(padded), true)


@pytest.mark.parametrize("seed", [3, 4])
def test_close_sources_are_not_merged(seed):
    rng = np.random.default_rng(seed)
    there = rng.random((400, 8)) < rng.uniform(0.1, 1, 8)
    draws = [rng.permutation(rng.normal(np.arange(8), 0.2)[own]) for own in there]
    assert np.allclose(us.alignment(draws).inclusion, there.mean(axis=0), atol=0.03)


def test_tables_and_datasets_grow_to_hold_the_catalogue():
    true, padded, _ = appearing(np.random.default_rng(0), 200, 0.2)
    names = [f"{name}{j}" for j in range(padded.shape[1]) for name in ("f", "a")]
    table = us.align(pd.DataFrame(padded.reshape(200, -1), columns=names).assign(note="x"))
    order = np.argsort(table.filter(like="f[").mean().to_numpy())
    assert same(table.filter(like="a[").to_numpy()[:, order], true[..., 1]) and "note" in table
    dims = ("draw", "source")
    dataset = xr.Dataset({"f": (dims, padded[..., 0]), "a": (dims, padded[..., 1])})
    assert same(us.align(dataset, {"f": SOURCES[:, 0], "a": SOURCES[:, 1]})["a"], true[..., 1])
    assert np.allclose(np.sort(us.align(dataset)["f"].mean("draw")), SOURCES[:, 0], atol=0.05)


def test_what_has_no_partner_is_left_unmatched_and_others_follow():
    rng = np.random.default_rng(0)
    mean, se = rng.normal([0, 10, 40], 0.1, (30, 3)), rng.normal([1, 2, 3], 0.01, (30, 3))
    order = rng.permuted(np.tile(range(3), (30, 1)), axis=1)
    raw = {name: np.take_along_axis(v, order, 1) for name, v in {"mean": mean, "se": se}.items()}
    assert same(us.align(raw, {"mean": [10, 0]})["se"], se[:, [1, 0, 2]])
    found = us.alignment(raw, {"mean": [0, 5, 10, 15]})
    assert same(found.estimates["se"], np.insert(se, [1, 2], np.nan, axis=1))
    assert found.inclusion.tolist() == [1, 0, 1, 0] and "30 components have no" in repr(found)
    assert us.alignment(raw, {"mean": [0, 5, 10]}, least_score=0.5).inclusion.tolist() == [1, 0, 1]


def test_signatures_are_matched_to_a_catalogue_by_the_names_of_their_rows():
    rng = np.random.default_rng(0)
    signatures, rows = rng.dirichlet(np.full(96, 0.2), 9).T, [f"type{i}" for i in range(96)]
    known = pd.DataFrame(signatures[:, :8], rows).add_prefix("SBS")
    own = pd.DataFrame(
        noisy_topics(signatures[:, [8, 5, 2]], rng) * [1, 50, 900], rows, list("ABC")
    )
    found = us.alignment(own.iloc[::-1], known)
    pd.testing.assert_frame_equal(found.estimates, own.iloc[::-1][["C", "B", "A"]])
    matched = found.components().dropna()
    assert matched["partner"].to_dict() == {"SBS2": 2, "SBS5": 1}
    cosine = own["C"] @ known["SBS2"] / np.linalg.norm(own["C"]) / np.linalg.norm(known["SBS2"])
    assert matched["score"]["SBS2"] == pytest.approx(cosine)
    assert same(us.alignment(own.to_numpy().T, known.to_numpy().T).permutations, found.permutations)


def test_fewer_factors_with_other_signs():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(10, 4))
    own = loadings[:, [3, 0, 1]] * [-1, 1, -1] + 0.05 * rng.normal(size=(10, 3))
    assert np.allclose(us.align(own, loadings)[:, [0, 1, 3]], loadings[:, [0, 1, 3]], atol=0.2)


def test_other_observations_do_not_pass_for_other_components():
    shares = np.random.default_rng(0).dirichlet([0.3] * 3, 100)
    for own in (shares, shares.argmax(axis=1)):
        with pytest.raises(us.InputError, match="the same observations"):
            us.align(own, own[:90])
