"""Symmetries as values: what they name, and that each action is one of its group."""

import numpy as np
import pytest
from scipy.special import expit, softmax

import unswitch as us
from unswitch.draws.containers import Variable
from unswitch.symmetries import Permutation, Rotation, Sign, SignedPermutation

S, K = 40, 3


def variables_of(values):
    return {
        name: Variable(
            "posterior",
            name,
            v,
            tuple(f"{name}_dim_{a}" for a in range(v.ndim - 1)),
            tuple(map(np.arange, v.shape[1:])),
        )
        for name, v in values.items()
    }


def values():
    rng = np.random.default_rng(0)
    shapes = {"mu": [3], "m4": [4], "T": [3, 3], "L": [5, 3], "g": [2, 5], "R": [3, 2], "th": [8]}
    shapes |= {"a1": [], "a2": [], "a3": [], "e": [2]}
    return {name: rng.normal(size=(S, *shape)) for name, shape in shapes.items()} | {
        "z": rng.integers(1, 4, (S, 9)),
        "z0": rng.integers(0, 4, (S, 9)),
        "v": rng.random((S, 3)),
        "w": rng.dirichlet([2] * 3, S)[:, :2],
    }


SYMMETRIES = [
    Permutation({"mu": 0, "T": (0, 1), "L": 1}, {"z": 1}, circular={"mu": 360}),
    Permutation({"mu": 0, "m4": 0}, {"z0": 1}, fixed={"m4": 0, "z0": 0}),
    Permutation(blocks=[["th[0]", "a1"], ["th[2]", "a2"], ["th[4]", "a3"]]),
    Permutation({"a{k}": 0, "g": 0}, logits={"g": 2}),
    Permutation({"R": (0, 1)}, unconstrained={"R": "simplex"}),
    Permutation("mu", sticks="v", shares="w", unconstrained={"e": "zerosum"}),
    Permutation("mu", unconstrained={"e": "sticks", "v": "sticks"}),
    Sign(["L", "th[3]"]),
    Sign({"L": 1, "T": (0, 1)}),
    SignedPermutation({"L": 1, "mu": 0, "v": 0}, unsigned="v"),
    Rotation({"L": 1, "T": (0, 1), "m4": 0}, fixed={"m4": -1}),
]


@pytest.mark.parametrize("stated", SYMMETRIES, ids=repr)
def test_actions_compose_invert_and_print_as_their_group(stated):
    raw, rng = values(), np.random.default_rng(1)
    symmetry = stated.bound(variables_of(raw))
    first, second = symmetry.random(S, rng), symmetry.random(S, rng)
    once = symmetry.apply(raw, first)
    twice = symmetry.apply(once, second)
    joined, back = symmetry.apply(raw, first.then(second)), symmetry.apply(once, first.inverse())
    for name in symmetry.variables:
        assert not np.allclose(once[name], raw[name]) and once[name].dtype == raw[name].dtype
        np.testing.assert_allclose(twice[name], joined[name], atol=1e-9)
        np.testing.assert_allclose(back[name], raw[name], atol=1e-9)
        np.testing.assert_array_equal(raw[name], values()[name])
    again = eval(repr(symmetry), vars(us.symmetries)).bound(variables_of(raw))
    assert set(again.actions) == set(symmetry.actions) and len({again, symmetry}) == 1


def test_a_permutation_reorders_what_each_code_stands_for():
    raw = values()
    stated = Permutation("mu", {"z": 1}, logits={"R": 1}, unconstrained={"e": "sticks"}, sticks="v")
    symmetry = stated.bound(variables_of(raw))
    elements = symmetry.random(S, np.random.default_rng(2))
    moved, order = symmetry.apply(raw, elements), elements.permutations

    def pieces(v):
        return v * np.cumprod(np.c_[np.ones(S), 1 - v[:, :-1]], axis=1)

    for meaning in (
        lambda d: d["mu"],
        lambda d: pieces(d["v"]),
        lambda d: pieces(np.c_[expit(d["e"]), np.ones(S)]),
        lambda d: softmax(np.insert(d["R"][:, 0], 1, 0, axis=1), axis=1),
        lambda d: d["z"][:, :1] == [1, 2, 3],
    ):
        np.testing.assert_allclose(meaning(moved), np.take_along_axis(meaning(raw), order, 1))


@pytest.mark.parametrize("group", [Sign, SignedPermutation, Rotation])
def test_elements_are_their_matrices(group):
    raw = values()
    symmetry = group({"L": 1}).bound(variables_of(raw))
    elements = symmetry.random(S, np.random.default_rng(3))
    np.testing.assert_allclose(symmetry.apply(raw, elements)["L"], raw["L"] @ elements.matrices())


def test_a_symmetry_cannot_be_changed():
    with pytest.raises(AttributeError):
        Permutation("mu").k = 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"blocks": [["a1"], ["a1"]]}, "none twice"),
        ({"blocks": [["a1"], ["mu"]]}, "differ in shape"),
        ({"blocks": [["th[8]"], ["th[1]"]]}, r"no 'th\[8\]'"),
        ({"components": ["mu", "m4"]}, "fixed="),
        ({"components": "mu", "fixed": {"th": 0}}, "does not move"),
        ({"components": "mu", "fixed": {"mu": 3}}, "outside 0 to 2"),
        ({"components": "mu", "labels": {"z0": 1}}, "from 1 to 3"),
        ({"components": "mu", "sticks": "e"}, "between 0 and 1"),
        ({"components": "mu", "logits": "th"}, "2 or 3 logits"),
        ({"components": 3}, "names of variables"),
    ],
)
def test_nonsense_is_refused(arguments, message):
    with pytest.raises(us.InputError, match=message):
        Permutation(**arguments).bound(variables_of(values()))
