"""`amor` under stated symmetries, against exact expectations."""

import functools
import itertools

import numba
import numpy as np
import pytest
from test_amor import z_score

import unswitch as us
from unswitch import symmetries as S
from unswitch.samplers.amor import adaptation, sampler


def entries(*positions):
    return [f"theta[{position}]" for position in positions]


def closure(*generators):
    """Every product of signed orders, in which -2 means minus the second number, as matrices."""
    steps = [np.eye(4, dtype=int)[np.abs(g) - 1] * np.sign(g)[:, None] for g in generators]
    found = {(start := np.eye(4, dtype=int)).tobytes(): start}
    for _ in range(8):
        products = [step @ known for step, known in itertools.product(steps, found.values())]
        found |= {product.tobytes(): product for product in products}
    return np.array(list(found.values()), float)


ROWS = S.Permutation(blocks=[entries(0, 1), entries(2, 3)])
COLUMNS = S.Permutation(blocks=[entries(0, 2), entries(1, 3)])
GROUPS = {
    "blocks around a shared number": (
        [S.Permutation(blocks=[entries(3), entries(0), entries(2)])],
        [(3, 2, 1, 4), (3, 2, 4, 1)],
    ),
    "a sign": ([S.Sign(entries(0, 2))], [(-1, 2, -3, 4)]),
    "signed permutations": (
        [S.SignedPermutation(blocks=[entries(0), entries(1), entries(2)])],
        [(2, 3, 1, 4), (2, 1, 3, 4), (-1, 2, 3, 4)],
    ),
    "rows and columns": ([ROWS, COLUMNS], [(3, 4, 1, 2), (2, 1, 4, 3)]),
}
MEAN = np.array([0.3, 2.0, -1.0, 0.8])
COVARIANCE = np.outer(*[[3, 0.4, 1, 0.6]] * 2) * (0.5 + 0.5 * np.eye(4))
WHITENER = np.linalg.inv(np.linalg.cholesky(COVARIANCE))
WHITE_MEAN = WHITENER @ MEAN


@numba.njit
def averaged(theta, matrices):
    """An overlapping normal, averaged over a group whose matrices come whitened."""
    total = -np.inf
    for matrix in matrices:
        square = 0.0
        for i in range(4):
            white = -WHITE_MEAN[i]
            for j in range(4):
                white += matrix[i, j] * theta[j]
            square += white**2
        total = np.logaddexp(total, -0.5 * square)
    return total


@functools.cache
def density(name):
    matrices = WHITENER @ closure(*GROUPS[name][1])
    return numba.njit(lambda theta: averaged(theta, matrices))


def worst_z(name, **options):
    tree = us.amor(density(name), MEAN, symmetries=GROUPS[name][0], thin=2, rng=0, **options)
    theta, variances = tree["posterior"]["theta"].values, np.diag(COVARIANCE)
    fourth = MEAN**4 + 6 * MEAN**2 * variances + 3 * variances**2
    exact = {2: np.sum(MEAN**2 + variances), 4: fourth.sum()}
    return max(z_score((theta**power).sum(axis=2), value) for power, value in exact.items())


@pytest.mark.parametrize("name", GROUPS)
@pytest.mark.parametrize("jumps", [True, False])
def test_expectations_that_no_symmetry_changes_are_exact(name, jumps):
    assert worst_z(name, jumps=jumps) < 4


def test_the_uncorrected_ratio_fails_the_same_test(monkeypatch):
    monkeypatch.setattr(sampler, "Chain", functools.partial(adaptation.Chain, corrected=False))
    assert worst_z("signed permutations", jumps=False) > 5


STAYS, LOADINGS = np.array([[30, 3], [10, 20]]), np.array([1.0, -2.0])


def named_model(p):
    """Dirichlet rows of a transition matrix that follow two means, and loadings with a sign."""
    order = np.argsort(p["mu"])
    chain = np.sum(STAYS * np.log(p["P"][order][:, order])) - 8 * np.sum(
        (p["mu"][order] - [1, 5]) ** 2
    )
    return chain - 8 * min(np.sum((p["a"] - LOADINGS) ** 2), np.sum((p["a"] + LOADINGS) ** 2))


def test_named_values_from_unlike_starts_come_back_aligned_and_relabel_without_options():
    starts = [
        {"a": sign * LOADINGS, "mu": [1, 5][::sign], "P": np.full((2, 2), 0.5)} for sign in (1, -1)
    ]
    stated = [S.Permutation({"mu": 0, "P": (0, 1)}), S.Sign(["a"])]
    options = {"simplex": "P", "bounds": {"mu": (-9, 9)}, "chains": 2, "explore": False}
    tree = us.amor(
        named_model, starts, symmetries=stated, draws=2500, warmup=3000, rng=0, **options
    )
    means = {
        name: values.mean("draw").values for name, values in tree["posterior"].data_vars.items()
    }
    order = np.argsort(means["mu"][0])
    np.testing.assert_allclose(means["mu"][:, order], [[1, 5]] * 2, atol=0.1)
    np.testing.assert_allclose(means["P"][:, order, order], [[31 / 35, 21 / 32]] * 2, atol=0.03)
    np.testing.assert_allclose(means["a"] * np.sign(means["a"][0, 0]), [LOADINGS] * 2, atol=0.1)
    assert us.relabel(tree).verdict != "unresolved"


def test_permuted_draws_show_every_image():
    stated = GROUPS["a sign"][0]
    tree = us.amor(density("a sign"), MEAN, symmetries=stated, permuted=True, rng=0)
    means = tree["posterior"]["theta"].mean(("chain", "draw"))
    np.testing.assert_allclose(means, [0, 2, 0, 0.8], atol=0.08)


@pytest.mark.parametrize(
    ("initial", "options", "message"),
    [
        ({"L": np.eye(2)}, {"symmetries": S.Rotation({"L": 1})}, "cannot sample under a Rotation"),
        ({"z": [0, 1]}, {"symmetries": S.Permutation(labels={"z": 0})}, "cannot move z"),
        ({"v": [0.5, 0.5]}, {"symmetries": S.Permutation(sticks="v")}, "cannot move v"),
        ({"a": 1.0}, {"symmetries": S.Sign(["b"])}, "'b'"),
        ({"a": 1.0}, {"symmetries": S.Sign(["a"]), "bounds": {"a": (0, 2)}}, "bounds .* not symm"),
        ({"a": 1.0}, {"symmetries": S.Sign(["a"]), "shared": [1]}, "shared is not used"),
        ({"a": 1.0}, {"symmetries": S.Sign(["a"]), "simplex": "w"}, "'w'"),
        ({"a": 1.0}, {}, "give symmetries="),
        (MEAN, {}, "give symmetries="),
        (MEAN, {"symmetries": ROWS, "bounds": {0: (0, None)}}, "bounds .* not symm"),
        ([[0.0], [1.0]], {"shared_bounds": [(0, 1)]}, "not used without shared"),
        ([[0.0], [1.0]], {"explore": True, "jumps": False}, "needs jumps"),
    ],
)
def test_what_cannot_be_done_or_would_not_be_used_is_refused(initial, options, message):
    with pytest.raises(us.InputError, match=message):
        us.amor(lambda values: 0.0, initial, **options)


def test_a_false_symmetry_is_named():
    with pytest.raises(us.InputError, match=r"not symmetric under Sign\(\['theta\[1\]'\]\)"):
        us.amor(density("rows and columns"), MEAN, symmetries=[ROWS, S.Sign(entries(1))], rng=0)


@pytest.mark.parametrize("unused", [{"initial": [[0], [1]]}, {"simplex": 0}, {"symmetries": ROWS}])
def test_a_built_in_target_takes_no_description(unused):
    target = us.mixture_target(np.random.default_rng(0).normal(size=30), 2)
    with pytest.raises(us.InputError, match=f"{next(iter(unused))} would not be used"):
        us.amor(target, **unused)
