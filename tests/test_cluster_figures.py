import io

import numpy as np
import pytest
from scipy.stats import norm

from unswitch.plots import memberships, posterior
from unswitch.plots.style import colour


def drawn(figure):
    figure.savefig(io.BytesIO(), dpi=40)
    return figure


def test_thirty_components_have_their_own_colours():
    assert len({colour(k) for k in range(30)}) == 30


@pytest.mark.parametrize(("n", "k"), [(1, 1), (50, 2), (10_000, 15)])
def test_the_bars_keep_each_components_total(n, k):
    p = np.random.default_rng(0).dirichlet(np.ones(k), n)
    figure = drawn(memberships.membership_bars(p, range(k), [f"${i}" for i in range(n)]))
    steps = [patch.get_data() for patch in figure.axes[0].patches[::-1]]
    np.testing.assert_allclose([s.values @ np.diff(s.edges) for s in steps], p.sum(0).cumsum())
    assert len(steps[0].values) <= 1000
    assert all(key.get_window_extent().width < figure.bbox.width for key in figure.legends)


@pytest.mark.parametrize("index", [np.array([2, 0, 1]), np.array([2, 0, 1], "datetime64[D]")])
def test_states_are_drawn_where_their_index_puts_them(index):
    p = np.eye(2)[[1, 0, 0]]
    figure = drawn(memberships.state_probabilities(p, "ab", index, np.arange(3.0)))
    second = figure.axes[-1].collections[1].get_paths()[0]
    assert second.contains_point((1.6, 0.5)) and not second.contains_point((1.4, 0.5))


def test_the_similarity_matrix_shows_a_bounded_sorted_sample():
    rng = np.random.default_rng(1)
    labels, certainty = rng.integers(3, size=100_000), rng.random(100_000)
    shown = memberships.shown_observations(labels, certainty)
    assert len(set(shown)) == 600 and (np.diff(labels[shown] - certainty[shown]) > 0).all()


@pytest.mark.parametrize("counts", [False, True])
def test_the_band_holds_the_stated_share_of_the_draws(counts):
    rng, grid = np.random.default_rng(2), np.arange(-4.0, 9)
    densities = 0.5 * norm.pdf(grid, rng.normal([0, 4], 0.3, (400, 2))[..., None])
    figure = posterior.density_band(grid, densities, "ab", grid, probability=0.8, counts=counts)
    band = drawn(figure).axes[0].collections[0].get_paths()[0]
    inside = band.contains_points([(1.0, height) for height in densities.sum(axis=1)[:, 5]])
    assert inside.mean() == pytest.approx(0.8, abs=0.01)


def test_modes_stand_side_by_side_without_their_empty_components():
    draws = np.random.default_rng(3).normal([0, 5, 9], 0.1, (200, 3))
    other = draws * [1, np.nan, 2]
    figure = drawn(posterior.modes_side_by_side({"mu": [draws, other]}, ["best", "next"], "abc"))
    np.testing.assert_allclose(
        figure.axes[1].collections[1].get_offsets(), [[0, 0], [2, 18]], atol=0.1
    )
