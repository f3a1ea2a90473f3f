import itertools
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from cases import MIXTURES
from simulated_runs import ancestry, noisy_shares
from typer.testing import CliRunner

import unswitch as us
from unswitch.cli import app
from unswitch.permutations import invert, permute, relabel_values
from unswitch.permutations.algebra import shuffles

TRUTH = MIXTURES["normal"]


@pytest.fixture
def estimates():
    """(true-order arrays, shuffled arrays)"""
    rng = np.random.default_rng(0)
    arrays = {
        name: values * (1 + 0.02 * rng.normal(size=(80, 3)))
        for name, values in TRUTH.parameters.items()
    }
    arrays["se_mean"] = [0.1, 0.2, 0.4] + 0.01 * rng.normal(size=(80, 3))
    perms = shuffles(80, 3, rng)
    return arrays, {name: permute(values, perms) for name, values in arrays.items()}


@pytest.mark.parametrize("to", [TRUTH, {"mean": TRUTH.mean}])
def test_arrays(estimates, to):
    true, shuffled = estimates
    aligned = us.align(shuffled, to=to)
    assert all((aligned[name] == true[name]).all() for name in true)
    stacked, wanted = (
        np.stack([d[name] for name in TRUTH.parameters], axis=2) for d in (shuffled, true)
    )
    assert (us.align(stacked, to=TRUTH.rows) == wanted).all() and (
        us.align(stacked[3], to=TRUTH) == wanted[3]
    ).all()
    assert us.align(shuffled)["mean"].std(axis=0).max() < 0.4


@pytest.mark.parametrize("style", ["{}[{}]", "{}.{}", "{}{}", "{}_{}"])
def test_tables(estimates, style, tmp_path):
    def table(arrays):
        arrays = arrays | {"slope": np.tile([1.0, 2, 3], (80, 1))}
        frame = pd.DataFrame(
            {style.format(name, j + 1): v[:, j] for name, v in arrays.items() for j in range(3)}
        )
        frame.iloc[5] = np.nan
        return frame.assign(run=range(80), note="ok")

    true, shuffled = map(table, estimates)
    shuffled.to_csv(tmp_path / "t.csv", index=False)
    for given, to in ((shuffled, TRUTH), (tmp_path / "t.csv", true.iloc[[0], 3:6])):
        pd.testing.assert_frame_equal(us.align(given, to=to).reset_index(drop=True), true)
    means = us.alignment(shuffled, TRUTH).summary()["mean"]
    assert len(means) == 12 and np.allclose(means, true[means.index].mean())


def test_a_column_that_may_or_may_not_follow_is_asked_about(estimates):
    shuffled = estimates[1] | {"other": np.random.default_rng(1).normal(size=(80, 3))}
    with pytest.raises(us.AmbiguousError, match="'other'"):
        us.align(shuffled, to=TRUTH)
    assert (
        us.align(shuffled, to=TRUTH, components=list(estimates[1]))["other"] == shuffled["other"]
    ).all()
    with pytest.raises(us.InputError, match="Did you mean 'mean'"):
        us.align(shuffled, to={"means": [1, 2, 3]})


def test_a_transition_matrix_follows_on_both_axes_and_a_shared_vector_stays():
    rng = np.random.default_rng(0)
    perms = shuffles(300, 3, rng)
    trans = np.stack([rng.dirichlet(10 + 200 * row, 300) for row in np.eye(3)], axis=1)
    mu = rng.normal([0, 4, 8], 0.2, (300, 3))
    beta = rng.normal([1, 5, 9], 0.1, (300, 3))
    raw = {"mu": permute(mu, perms), "trans": permute(trans, perms, (0, 1)), "beta": beta}
    for to in (None, {"mu": [0, 4, 8]}):
        found = us.align(raw, to=to)
        assert np.array_equal(found["trans"], trans) and np.array_equal(found["beta"], beta)


def test_one_mixing_proportion_is_expressed_again():
    rng = np.random.default_rng(0)
    perms, weights = shuffles(300, 2, rng), rng.dirichlet([60, 120], 300)
    mu = permute(rng.normal([0, 4], 0.2, (300, 2)), perms)
    table = pd.DataFrame({"mu1": mu[:, 0], "mu2": mu[:, 1], "p": permute(weights, perms)[:, 0]})
    assert np.allclose(us.align(table, to={"mu": [0, 4]})["p"], weights[:, 0])


@pytest.mark.parametrize("count", [1, 3, 40])
@pytest.mark.parametrize("n", [12, 200, 900])
def test_memberships_and_labels_keep_their_people_in_place(count, n):
    rng = np.random.default_rng(n)
    shares, perms = ancestry(rng, n, 3)[0], shuffles(count, 3, rng)
    true = np.stack([noisy_shares(shares, rng, 50) for _ in range(count)])
    raw, labels = permute(true, perms, (1,)), true.argmax(axis=2)
    assert np.array_equal(us.align(raw, to=shares), true)
    assert np.array_equal(us.align(raw[0], to=shares), true[0])
    assert np.array_equal(us.align(true, to=shares), true)
    for base in (0, 1):
        found = us.align(relabel_values(labels, perms) + base, to=shares.argmax(axis=1) + base)
        assert np.array_equal(found, labels + base) and found.dtype == labels.dtype
    if count > 1:
        assert us.align(raw).std(axis=0).max() < 0.2
        assert us.align(relabel_values(labels, perms)).std(axis=0).mean() < 0.1


def test_labels_with_noise_points_and_another_number_of_clusters():
    assert us.align(pd.Series([1, 1, 2, 0, 0]), [0, 0, 1, 2, 2]).tolist() == [0, 0, 1, 2, 2]
    reference = np.repeat([0, 1, 2, -1], 10)
    own = np.repeat([2, 2, 0, 3, 1, 1, -1, -1], [5, 5, 7, 3, 5, 5, 5, 5])
    assert (
        us.align(own, to=reference).tolist()
        == np.repeat([0, 1, 3, 2, -1], [10, 7, 3, 10, 10]).tolist()
    )


@pytest.mark.parametrize("k", [3, 50])
def test_centres_are_told_from_their_coordinates(k):
    rng = np.random.default_rng(0)
    centres = rng.uniform(0, 100, (k, 2)) * [1, 1e-3] + [0, 7]
    true = centres + 0.01 * rng.normal(size=(5, k, 2)) * [1, 1e-3]
    assert np.array_equal(us.align(permute(true, shuffles(5, k, rng)), to=centres), true)


@pytest.mark.parametrize("count", [1, 100])
@pytest.mark.parametrize("named", [("logit", "mean"), ("mean", "logit")])
def test_logits_do_not_set_the_number_of_components(count, named):
    rng = np.random.default_rng(1)
    truth = {"logit": np.array([0.7, 1.5]), "mean": np.array([0.0, 4, 8])}
    full = np.array([0, 0.7, 1.5]) + 0.02 * rng.normal(size=(count, 3))
    mean, perms = truth["mean"] + 0.2 * rng.normal(size=(count, 3)), shuffles(count, 3, rng)
    perms[0] = [1, 2, 0]

    def table(full, mean):
        columns = ["logit1", "logit2", "mean1", "mean2", "mean3"]
        return pd.DataFrame(np.hstack([full[:, 1:] - full[:, :1], mean]), columns=columns)

    raw = table(permute(full, perms), permute(mean, perms))
    for to in [{name: truth[name] for name in named}] + [{"mean": truth["mean"]}] * (count > 1):
        pd.testing.assert_frame_equal(us.align(raw, to=to), table(full, mean))


@pytest.mark.parametrize("share", [{"p": 0.25}, {"p": [0.25, 0.75]}])
def test_a_share_in_the_reference_settles_what_the_means_cannot(share):
    rng = np.random.default_rng(0)
    perms, weights = shuffles(300, 2, rng), rng.dirichlet([100, 300], 300)
    mu = rng.normal([0, 0.5], 0.33, (300, 2))
    table = pd.DataFrame(permute(mu, perms), columns=["mu1", "mu2"])
    found = us.align(table.assign(p=permute(weights, perms)[:, 0]), to={"mu": [0, 0.5]} | share)
    assert np.allclose(found, np.column_stack([mu, weights[:, 0]]))


@pytest.mark.parametrize("sd", [{"sd": [1.1, 0.9]}, {"sd1": [1.1, 0.9], "sd2": [0.8, 1.2]}])
def test_a_reference_may_give_equal_values(sd):
    table = pd.DataFrame({"mean1": [0.1, 2.4], "mean2": [2.6, -0.2]} | sd)
    found = us.align(table, to={"mean": [0, 2.5], "sd": [1, 1]})
    assert found.iloc[1].tolist() == [-0.2, 2.4, *table.iloc[1, 2:][::-1]]


@pytest.mark.parametrize("stated", [None, ["mu"]])
def test_label_arrays_follow(stated):
    rng = np.random.default_rng(0)
    perms = shuffles(50, 3, rng)
    mu, z = rng.normal([0, 4, 8], 0.2, (50, 3)), np.tile(rng.integers(1, 4, 30), (50, 1))
    raw = {"mu": permute(mu, perms), "z": relabel_values(z, perms, 1)}
    assert np.array_equal(us.align(raw, to={"mu": [0, 4, 8]}, components=stated)["z"], z)


def test_estimates_that_all_move_alike_are_asked_about_unless_the_shape_tells():
    one = {"mean": [5.0, 0.0, 9.0], "weight": [0.2, 0.3, 0.5]}
    assert us.align(one, to={"mean": [0, 5, 9]})["weight"].tolist() == [0.3, 0.2, 0.5]
    with pytest.raises(us.AmbiguousError, match=r"components={'mean': 0, 'se': 0,"):
        us.align(one | {"se": [0.1, 0.2, 0.4]}, to={"mean": [0, 5, 9]})


@pytest.mark.parametrize("count", [1, 30])
def test_signs_and_rotations(count):
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(12, 3))
    true = {"L": loadings + 0.05 * rng.normal(size=(count, 12, 3))}
    signed, rotation = us.symmetries.SignedPermutation({"L": 1}), us.symmetries.Rotation({"L": 1})
    turned = true["L"][:, :, [1, 2, 0]] * rng.choice([-1, 1], (count, 1, 3)) * [1, -1, 1]
    assert np.array_equal(us.align(turned, to=loadings), true["L"])
    found = us.alignment({"L": turned}, {"L": loadings}, symmetries=[signed])
    assert np.array_equal(
        permute(turned, found.permutations, (1,)) * found.signs[:, None], true["L"]
    )
    rotated = true["L"] @ np.linalg.qr(rng.normal(size=(count, 3, 3)))[0]
    assert np.allclose(
        us.align({"L": rotated}, {"L": loadings}, symmetries=rotation)["L"], true["L"], atol=0.1
    )
    assert us.align({"L": rotated}, symmetries=rotation)["L"].std(axis=0).max() < 0.1


def test_two_symmetries_on_one_table():
    rng = np.random.default_rng(0)
    blocks = rng.normal(size=(3, 4))
    true = blocks + 0.02 * rng.normal(size=(25, 3, 4))
    raw = permute(permute(true, shuffles(25, 3, rng)), shuffles(25, 4, rng), (1,))
    both = [us.symmetries.Permutation({"alpha": axis}) for axis in (0, 1)]
    assert np.array_equal(
        us.align({"alpha": raw}, {"alpha": blocks}, symmetries=both)["alpha"], true
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_result_is_whole_and_does_not_depend_on_names_units_or_incoming_order(seed):
    rng = np.random.default_rng(seed)
    truth = rng.normal(size=(2, 4))
    true, perms = truth + rng.normal(size=(60, 2, 4)) * [[0.3], [0.6]], shuffles(60, 4, rng)
    raw = permute(true, perms, (1,))
    first = us.alignment({"a": true[:, 0], "b": true[:, 1]}, {"a": truth[0], "b": truth[1]})
    second = us.alignment(
        {"mean": 1e6 * raw[:, 1] + 5, "x": raw[:, 0]}, {"mean": 1e6 * truth[1] + 5, "x": truth[0]}
    )
    assert np.array_equal(permute(perms, second.permutations), first.permutations)
    assert np.array_equal(second.estimates["x"], permute(raw[:, 0], second.permutations))
    assert np.allclose(first.margins, second.margins) and np.allclose(first.scores, second.scores)


def test_margins_are_those_of_enumeration_and_ambiguous_matches_are_counted_aloud():
    rng = np.random.default_rng(0)
    truth = np.array([0, 1.0, 5])
    raw = truth + 0.6 * rng.normal(size=(200, 3))
    found = us.alignment(raw, truth)
    costs = np.sort(
        [((raw[:, o] - truth) ** 2).sum(axis=1) for o in itertools.permutations(range(3))], axis=0
    )
    assert np.allclose(found.margins, (costs[1] - costs[0]) / (costs[0].mean() / 3))
    wrong = found.permutations[:, 0] != 0
    assert found.ambiguous[wrong].mean() > 2 * found.ambiguous[~wrong].mean() > 0
    with pytest.warns(us.UnswitchWarning, match=f"{found.ambiguous.sum()} of 200 matches"):
        us.align(raw, truth)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "id,seed,region,version,mean1,mean2\n003,9007199254740993,NA,1.10,5.10,0.20\n"
            "004,9007199254740995,-x,1.20,0.1,4.9\n",
            "id,seed,region,version,mean1,mean2\n003,9007199254740993,NA,1.10,0.20,5.10\n"
            "004,9007199254740995,-x,1.20,0.1,4.9\n",
        ),
        (
            ";mean1;mean2\nr_1;5,5;0,25\nr_2;0,5;4,75\n",
            ";mean1;mean2\nr_1;0,25;5,5\nr_2;0,5;4,75\n",
        ),
    ],
)
def test_the_command_keeps_every_other_cell_as_it_was_typed(text, expected, tmp_path):
    (tmp_path / "in.csv").write_text(text)
    words = ["align", tmp_path / "in.csv", "--to", "mean=[0,5]", "-o", tmp_path / "out.csv"]
    assert CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).exit_code == 0
    assert (tmp_path / "out.csv").read_text() == expected


@pytest.mark.parametrize(
    ("estimates", "options", "message"),
    [
        (pd.DataFrame([[1, 2, 3]], columns=["m1", "m2", "m2"]), {}, "several columns named m2"),
        ([], {}, "no estimates"),
        ({"a": np.ones((3, 2)), "b": np.ones((4, 2))}, {}, "same replicates"),
        ({"a": np.ones((3, 2)), "b": np.ones((3, 2))}, {"to": [0, 1]}, "Name the reference's"),
        (np.full((3, 2), np.nan), {"to": [0, 1]}, "Every estimate has missing"),
        (np.ones((3, 2)), {"to": [0, np.nan]}, "must be finite"),
        (np.ones((3, 2, 4)), {"to": np.ones((3, 5))}, "in nothing else"),
        (np.ones((3, 2)), {"metric": "angle"}, "no metric"),
        (np.ones((3, 2)), {"least_score": 0.5}, "Give one with to="),
        (np.ones((3, 2)), {"symmetries": "theta"}, "must be a list"),
        (TRUTH, {"logits": "weight"}, "Leave out logits"),
    ],
)
def test_bad_input_is_named(estimates, options, message):
    with pytest.raises(us.InputError, match=message):
        us.align(estimates, **options)


def test_one_fit_is_sorted_or_permuted():
    fit = {
        "weight": [0.2, 0.5, 0.3],
        "trans": np.arange(9.0).reshape(3, 3),
        "z": [1, 1, 2, 3],
        "n": 4,
    }
    stated = {"components": {"weight": 0, "trans": (0, 1)}, "labels": {"z": 1}}
    found = us.reorder(fit, by="weight", descending=True, **stated)
    assert found["z"].tolist() == [3, 3, 1, 2] and found["trans"][0].tolist() == [4, 5, 3]
    assert np.array_equal(
        us.reorder(found, invert(np.array([1, 2, 0])), **stated)["trans"], fit["trans"]
    )
    assert np.array_equal(us.reorder(TRUTH, by=lambda m: -m.mean).mean, np.sort(TRUTH.mean)[::-1])
    assert us.reorder(np.eye(5, 3), [1, 2, 0])[0].tolist() == [0, 0, 1]
    with pytest.raises(us.AmbiguousError, match="trans"):
        us.reorder(fit, [1, 2, 0])
    with pytest.raises(us.InputError, match="0 to 2, each once"):
        us.reorder(TRUTH, [1, 2, 3])


def test_the_answers_to_a_question_can_be_typed_on_the_command_line(tmp_path):
    rng = np.random.default_rng(0)
    means = permute(rng.normal([0, 5], 0.1, (100, 2)), shuffles(100, 2, rng))
    table = pd.DataFrame(means, columns=["mean1", "mean2"]).assign(p=rng.random(100))
    table.to_csv(tmp_path / "in.csv", index=False)
    words = ["align", str(tmp_path / "in.csv"), "--to", "mean=[0,5]", "-o", str(tmp_path / "o.csv")]
    question = CliRunner().invoke(app, words, catch_exceptions=False).stderr
    answers = re.findall(r"give (--.*?)(?:, and|\.$)", question, re.MULTILINE)
    for answer, p in zip(
        answers, (np.where(means[:, 0] > 2, 1 - table.p, table.p), table.p), strict=True
    ):
        CliRunner().invoke(
            app, words + shlex.split(answer.replace(", ", " ")), catch_exceptions=False
        )
        assert np.allclose(pd.read_csv(tmp_path / "o.csv")["p"], p)
