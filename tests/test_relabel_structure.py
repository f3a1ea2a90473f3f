"""Finding the structure, stating it, and the verdict."""

import numpy as np
import pytest
import scenarios
import xarray as xr
from cases import DATA
from scenarios import C, N, by_chain, free, mixture, noise, outcome, switched
from scipy import stats

import unswitch as us


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "scenario", scenarios.SEPARATE + scenarios.OVERLAPPING + scenarios.STILL + scenarios.BROKEN
)
@pytest.mark.parametrize("seed", [0, 1])
def test_scenarios(scenario, seed):
    assert outcome(scenario, seed) == "right"


def test_shuffled_overlapping_draws_are_relabelled():
    case = np.load(DATA / "conformance/case_overlapping.npz")
    for chains in (1, 2):
        draws = {
            name: case[name].reshape(chains, 300 // chains, -1)
            for name in ("weight", "mean", "variance", "z")
        }
        result = us.relabel(draws)
        assert result.verdict != "unswitched" and result.confusable
        assert (set(result.components), result.labels) == ({"weight", "mean", "variance"}, {"z": 0})


def test_units_labels_and_the_order_of_variables_change_nothing(rng):
    truth = mixture(rng, 4, gap=3)
    first = us.relabel(switched(truth, free(rng, 4))[0])
    other = switched(truth, free(rng, 4))[0]
    second = us.relabel(
        {"w": other["w"], "sigma": 1e-8 * other["sigma"], "mu": 1e5 * other["mu"] + 1e9}
    )
    assert (first.draws["w"] == second.draws["w"]).all()
    assert (np.diff(first.draws["mu"].mean(axis=(0, 1))) > 0).all()


def equal_variances(rng):
    return switched(
        {"mu": 9 * np.arange(3) + noise(rng, 3), "sigma": np.exp(0.1 * noise(rng, 3))},
        by_chain(rng, 3),
    )[0]


def test_equal_variances_are_asked_about_unless_something_shows_their_axis(rng):
    draws = equal_variances(rng)
    with pytest.raises(us.AmbiguousError, match=r"'sigma'.*components=\{'mu': 0, 'sigma': 0\}"):
        us.relabel(draws)
    named = xr.Dataset(
        {name: (("chain", "draw", "group"), values) for name, values in draws.items()}
    )
    related = draws | {"sigma": draws["sigma"] * np.exp(0.1 * ((draws["mu"] + 4.5) % 9 - 4.5))}
    for given, components in ((named, None), (related, None), (draws, ["mu", "sigma"])):
        result = us.relabel(given, components)
        before, after = (
            stats.norm.pdf(4, d["mu"], d["sigma"]).sum(axis=2) for d in (given, result.draws)
        )
        assert result.verdict == "resolved"
        np.testing.assert_allclose(before, after)


def test_an_exchangeable_vector_that_may_be_no_mixture_is_asked_about(rng):
    draws = {"x": noise(rng, 2) @ np.linalg.cholesky([[1, -0.8], [-0.8, 1]]).T}
    with pytest.raises(us.AmbiguousError, match=r"components=\{\}"):
        us.relabel(draws)
    assert us.relabel(draws, components={}).verdict == "unswitched"


def test_two_mixtures_are_not_taken_for_one(rng):
    draws = {name: switched(mixture(rng), free(rng, 3))[0]["mu"] for name in "ab"}
    result = us.relabel(draws)
    assert result.verdict == "resolved"
    assert set(result.symmetries) == {us.symmetries.Permutation({name: 0}) for name in "ab"}
    for name in "ab":
        assert (result.draws[name] == np.sort(draws[name], axis=2)).all()


def test_a_variable_left_out_of_the_components_is_not_called_resolved(rng):
    draws = switched(mixture(rng), free(rng, 3))[0]
    result = us.relabel(draws, components={"mu": 0, "w": 0})
    assert result.verdict == "unresolved" and "sigma" in result.statements()[0]
    assert (result.draws["sigma"] == draws["sigma"]).all() and result.still_switching == ["sigma"]


def test_stated_components_that_never_switch_stay_as_they_are(rng):
    draws = mixture(rng, gap=20)
    result = us.relabel(draws, components=list(draws))
    assert result.verdict == "unswitched" and (result.permutations == np.arange(3)).all()


def test_one_chain_is_judged_by_its_halves(rng):
    draws = {
        name: v.reshape(1, C * N, 3)
        for name, v in switched(mixture(rng), by_chain(rng, 3))[0].items()
    }
    result = us.relabel(draws)
    assert result.verdict == "resolved" and "halves" in result.statements()[0]
    assert result.summary()["r_hat"].max() < 1.01
    draws["drift"] = np.linspace(0, 3, C * N)[None] + rng.normal(size=C * N)
    assert "halves of the one chain disagree on drift" in us.relabel(draws).statements()[0]


def test_chains_that_differ_only_in_spread_disagree(rng):
    result = us.relabel({"x": noise(rng) * [[1], [1], [4], [1]]})
    assert result.verdict == "unresolved" and result.diagnosis.chains == [2]


def test_components_that_cannot_be_told_apart_are_named(rng):
    draws = switched({"mu": np.array([0, 0, 20]) + noise(rng, 3)}, free(rng, 3))[0]
    assert us.relabel(draws).confusable == [(0, 1)]


def test_name_patterns(rng):
    draws, truth = scenarios.numbered_scalars(rng)
    result = us.relabel(draws, components=["b_mu{k}_*", "b_sigma{k}_x", "b_w{k}_x"])
    assert result.verdict == "resolved" and list(result.draws) == list(draws)
    assert scenarios.recovered(result.draws, truth)


@pytest.mark.parametrize("width", [3, 4])
def test_stated_logits_and_sticks_keep_their_weights(rng, width):
    draws = switched(mixture(rng, 4), free(rng, 4))[0]
    w = draws["w"]
    logits = np.log(w / w[..., [1]])
    draws["eta"] = logits if width == 4 else np.delete(logits, 1, axis=2)
    draws["v"] = (
        0.9 * w / (1 - 0.9 * (w.cumsum(-1) - w))
        if width == 4
        else (w / (1 - w.cumsum(-1) + w))[..., :3]
    )
    after = us.relabel(draws, ["mu", "sigma", "w"], logits={"eta": 1}, sticks="v").draws
    expected = np.log(after["w"] / after["w"][..., [1]])
    np.testing.assert_allclose(
        after["eta"], expected if width == 4 else np.delete(expected, 1, axis=2), atol=1e-12
    )
    pieces = scenarios.weights_of("v", after["v"].reshape(C * N, -1))[:, :4]
    np.testing.assert_allclose(pieces, after["w"].reshape(-1, 4) * (0.9 if width == 4 else 1))


def test_a_zero_column_of_logits_is_found(rng):
    draws = switched(mixture(rng), free(rng, 3))[0]
    after = us.relabel(draws | {"eta": np.log(draws["w"] / draws["w"][..., :1])}).draws
    np.testing.assert_allclose(after["eta"], np.log(after["w"] / after["w"][..., :1]), atol=1e-12)


@pytest.mark.parametrize("components", [None, "angle"])
def test_an_angle_that_wraps_is_one_component(rng, components):
    draws, truth = switched({"angle": ([0, 120, 240] + 8 * noise(rng, 3)) % 360}, by_chain(rng, 3))
    result = us.relabel(draws, components, circular={"angle": 360})
    assert result.verdict == "resolved" and scenarios.recovered(result.draws, truth)
    np.testing.assert_allclose(result.summary()["sd"], 8, rtol=0.1)


@pytest.mark.parametrize(
    "names", [("weight", "mean", "variance", "z"), ("weight", "mean", "variance")]
)
def test_empty_components_come_last(names):
    case = np.load(DATA / "conformance/case_overfitted.npz")
    after = us.relabel({name: case[name][None] for name in names}).draws
    np.testing.assert_allclose(np.median(after["mean"][0], axis=0)[:3], [-5, 0, 6], atol=0.6)
    assert after["weight"][0, :, :3].sum(axis=1).mean() > 0.95


def test_labels_alone(rng):
    z = switched(
        {"z": np.tile(np.repeat([0, 1, 2], [9, 5, 2]), (C, N, 1))}, free(rng, 3), labels={"z": 0}
    )
    assert (us.relabel(z[0], labels={"z": 0}).draws["z"] == z[1]["z"]).all()


def test_nan_in_a_bystander_is_kept_and_mentioned(rng):
    draws = switched(mixture(rng), by_chain(rng, 3))[0] | {"ratio": noise(rng)}
    draws["ratio"][0, 3] = np.nan
    result = us.relabel(draws)
    assert result.verdict == "resolved" and "NaN or infinite draws: ratio" in repr(result)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("components", [None, ["mu", "sigma", "w"]])
def test_nan_in_a_component_is_refused(rng, value, components):
    draws = switched(mixture(rng), by_chain(rng, 3))[0]
    draws["sigma"][2, 17, 1] = value
    with pytest.raises(us.InputError, match="'sigma' is NaN or infinite in draw 17 of chain 2"):
        us.relabel(draws, components)


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({}, {"components": {"muu": 0}}, "Did you mean 'mu'"),
        ({}, {"components": "cluster"}, "no dimension or variable 'cluster'"),
        ({}, {"components": {"mu": 1}}, "no axis 1"),
        ({}, {"components": "mu{k}"}, "matches no variables"),
        ({"v": np.zeros((C, N, 4))}, {"components": ["mu", "v"]}, "mu .* has 3, v .* has 4"),
        ({"z": np.full((C, N, 5), 3)}, {"components": "mu", "labels": {"z": 0}}, "from 0 to 2"),
        ({"v": np.zeros((C, N - 1))}, {}, "'v' has .*499"),
        ({"v": [np.zeros(9), np.zeros(8)]}, {}, "unequal lengths"),
        ({"v": np.zeros(N)}, {}, r"\(chain, draw"),
        ({}, {"method": "stevens"}, "Did you mean 'stephens'"),
        ({}, {"distance": "raw"}, "belongs to method='pivot'"),
        ({}, {"by": "muu"}, "Did you mean 'mu'"),
        ({}, {"prior": "junk"}, "not used without family="),
        ({}, {"method": "varimax"}, "is for a Rotation"),
        ({}, {"symmetries": ["mu"]}, "must be a list such as"),
    ],
)
def test_bad_arguments_are_named(rng, change, arguments, message):
    with pytest.raises(us.InputError, match=message):
        us.relabel(switched(mixture(rng), by_chain(rng, 3))[0] | change, **arguments)
