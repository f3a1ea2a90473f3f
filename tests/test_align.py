import numpy as np
import pandas as pd
import pytest
from cases import MIXTURES
from hmmlearn import hmm, vhmm
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture

import unswitch as us
from unswitch.permutations import permute
from unswitch.permutations.algebra import shuffles
from unswitch.runs.alignment import alignment

TRUTH = MIXTURES["normal"]
CENTRES = np.array([[0.0, 0, 0], [9, 0, 3], [0, 9, 6]])
STATES = np.repeat(np.random.default_rng(0).choice(3, 60, p=[0.2, 0.3, 0.5]), 6)
POINTS = CENTRES[STATES] + np.random.default_rng(1).normal(size=(360, 3)) * (
    1 + STATES[:, None] / 4
)
ORDERS = [[1, 2, 0], [2, 0, 1]]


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
    means = alignment(shuffled, TRUTH).summary()["mean"]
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


@pytest.mark.parametrize("form", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("kind", ["plain", "dirichlet_distribution", "dirichlet_process"])
def test_scikit_learn(form, kind):
    options = {"n_components": 3, "covariance_type": form, "random_state": 0}
    model = (
        GaussianMixture(**options)
        if kind == "plain"
        else BayesianGaussianMixture(weight_concentration_prior_type=kind, **options)
    ).fit(POINTS)
    means = model.means_.copy()
    for order in ORDERS:
        aligned = us.align(model, to={"mean": means[order]})
        np.testing.assert_allclose(
            aligned.predict_proba(POINTS), model.predict_proba(POINTS)[:, order], atol=1e-12
        )
        np.testing.assert_allclose(aligned.score_samples(POINTS), model.score_samples(POINTS))
        assert (aligned.weights_ == model.weights_[order]).all() and (model.means_ == means).all()
        assert (us.align([aligned], to=model)[0].precisions_ == model.precisions_).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "data"),
    [
        *(
            (hmm.GaussianHMM(3, form, random_state=1), POINTS)
            for form in ("full", "tied", "diag", "spherical")
        ),
        *(
            (vhmm.VariationalGaussianHMM(3, form, random_state=1), POINTS)
            for form in ("full", "tied")
        ),
        (hmm.GMMHMM(3, n_mix=2, covariance_type="tied", random_state=1), POINTS),
        (hmm.PoissonHMM(3, random_state=1), np.abs(POINTS).astype(int)),
        (hmm.CategoricalHMM(3, random_state=1), STATES[:, None]),
    ],
)
def test_hmmlearn(model, data):
    from unswitch.runs.estimators import reordered

    model.fit(data)
    for order in ORDERS:
        moved = reordered(model, np.array(order))
        np.testing.assert_allclose(
            moved.predict_proba(data), model.predict_proba(data)[:, order], atol=1e-9
        )
        assert moved.score(data) == pytest.approx(model.score(data))
        assert (us.align(moved, to=model).transmat_ == model.transmat_).all()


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
