import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import DATA, MIXTURES, dataset, simulated
from sklearn.mixture import GaussianMixture

import unswitch as us
from unswitch.families import MultivariateNormal


@pytest.mark.parametrize(
    ("name", "k"), [("faithful", 2), ("faithful", 3), ("galaxy", 3), ("galaxy", 4), ("acidity", 3)]
)
@pytest.mark.parametrize(
    ("ours", "theirs"), [("full", "full"), ("diagonal", "diag"), ("shared", "tied")]
)
def test_the_likelihood_is_at_least_scikit_learns(name, k, ours, theirs):
    y = dataset(name).reshape(len(dataset(name)), -1)
    peer = GaussianMixture(k, covariance_type=theirs, tol=1e-7, max_iter=2000, random_state=0).fit(
        y
    )
    fit = us.fit(y, k, MultivariateNormal(ours), rng=0)
    assert fit.converged and not fit.degenerate
    assert fit.log_likelihood >= peer.score(y) * len(y) - 1e-6
    assert fit.log_likelihood == pytest.approx(fit.mixture.log_density(y).sum())
    assert fit.bic == pytest.approx(peer.bic(y) - 2 * (fit.log_likelihood - peer.score(y) * len(y)))


@pytest.mark.parametrize("name", MIXTURES)
def test_the_fit_is_near_the_truth(name):
    mixture, y, _, x = simulated(name, 3000)
    fit = us.fit(y, mixture.k, mixture.family, x=x, rng=0)
    assert np.abs((fit.mixture.rows - mixture.sorted().rows) / fit.error_rows()).max() < 4


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e9)])
def test_units_and_offsets_change_nothing(scale, offset):
    y = dataset("galaxy")
    plain, moved = us.fit(y, 3, rng=0), us.fit(y * scale + offset, 3, rng=0)
    assert moved.log_likelihood + len(y) * np.log(scale) == pytest.approx(
        plain.log_likelihood, abs=1e-4
    )
    np.testing.assert_allclose(
        moved.standard_errors()["mean"] / scale, plain.standard_errors()["mean"], rtol=1e-4
    )


def test_covariates_with_a_large_offset():
    _, y, _, x = simulated("regression", 400)
    plain, moved = (us.fit(y, 2, "regression", x=x + shift, rng=0) for shift in (0, 1e7))
    assert moved.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-4)
    slopes = [np.sort(f.standard_errors()["coefficient"][:, 1]) for f in (plain, moved)]
    np.testing.assert_allclose(*slopes, rtol=1e-3)


def test_tight_clusters_far_apart_are_not_mistaken_for_a_collapse():
    y = np.random.default_rng(0).normal(size=400) + np.repeat([0, 1e5], 200)
    fit = us.fit(y, 2, rng=0)
    assert not fit.degenerate
    np.testing.assert_allclose(fit.mixture.variance, [y[:200].var(), y[200:].var()], rtol=1e-4)


def test_tied_values_do_not_capture_a_component():
    _, y, _, _ = simulated("normal", 300)
    fit = us.fit(np.concatenate([y, [12.0] * 4]), 3, rng=0)
    assert not fit.degenerate and fit.mixture.variance.min() > 0.05


def test_a_fit_that_can_only_collapse_says_so():
    y = [1.0] * 20 + [2.0] * 20
    fit = us.fit(y, 2, starts=1, rng=0)
    assert fit.degenerate and fit.summary()["se"].isna().all()
    assert repr(fit).startswith("Degenerate")
    assert "collapsed" in repr(us.fit(y, 2, rng=0))


def test_singular_information_gives_no_standard_errors():
    _, y, _, _ = simulated("bernoulli", 500)
    fit = us.fit(y[:, :2], 2, "bernoulli", rng=0)
    assert fit.singular and "singular" in repr(fit)
    assert fit.summary()["se"].isna().all() and fit.summary("expected")["se"].isna().all()


def test_an_estimate_on_the_boundary_loses_only_its_own_error():
    _, y, z, _ = simulated("bernoulli", 2000)
    rng = np.random.default_rng(0)
    extra = np.column_stack([np.zeros(2000), z, z]) * (rng.random((2000, 3)) < 0.9)
    table = us.fit(np.hstack([y, extra]), 2, "bernoulli", rng=0).summary()
    assert np.isnan(table.loc["probability[0,y5]", "se"])
    assert 0.005 < table.loc["weight[0]", "se"] < 0.02


def test_running_out_of_steps_is_reported():
    fit = us.fit(dataset("acidity"), 4, max_steps=3, rng=0)
    assert not fit.converged and "Not converged" in repr(fit)


def test_large_data_take_the_threaded_path_to_the_same_answer():
    mixture, y, _, _ = simulated("normal", 60_000)
    searched, started = us.fit(y, 3, rng=0), us.fit(y, 3, initial=mixture)
    assert searched.log_likelihood == pytest.approx(started.log_likelihood, abs=1e-3)
    assert searched.log_likelihood == pytest.approx(searched.mixture.log_density(y).sum())


def test_every_container_gives_the_same_fit():
    path = DATA / "evidence" / "faithful.csv"
    forms = [dataset("faithful"), pd.read_csv(path), pl.read_csv(path), path]
    assert len({us.fit(y, 2, "mvnormal", rng=0).log_likelihood for y in forms}) == 1
    by_name = us.fit(path, 2, "regression", x="Waiting", rng=0)
    by_array = us.fit(forms[0][:, 0], 2, "regression", x=forms[0][:, 1], rng=0)
    assert by_name.log_likelihood == by_array.log_likelihood
    assert "coefficient[0,waiting]" in by_name.summary().index


def test_answers_in_words():
    _, y, _, _ = simulated("categorical", 300)
    words = pd.DataFrame(np.array(["agree", "neutral", "oppose"])[y])
    fit = us.fit(words, 2, "categorical", rng=0)
    assert fit.log_likelihood == us.fit(y + 1, 2, "categorical", rng=0).log_likelihood
    assert fit.mixture.log_density(words).sum() == pytest.approx(fit.log_likelihood)


@pytest.mark.parametrize(
    ("y", "family", "message"),
    [
        ([1.0, 2.0, np.nan, 4.0], "normal", "row 2 of column 'y' is missing"),
        ([1.0, 2.0, np.inf, 4.0], "normal", "row 2 .* is inf"),
        (pd.DataFrame({"a": [1, 2, 4], "b": [3, 3, 3]}), "mvnormal", "'b' is constant"),
        (pd.DataFrame({"a": [1, 2, 4], "b": [2, 4, 8]}), "mvnormal", "'b' is a linear combination"),
        (pd.DataFrame({"a": [1, 2, 4], "b": [2, 4, 9]}), "normal", "columns="),
        ([1, -2, 3], "poisson", "row 1 .* whole numbers"),
        ([1, 2, 3.5], "poisson", "row 2 .* whole numbers"),
        ([1.0, 2.0], "normal", "2 rows, fewer than k=3"),
        (pd.Series(["1", "two", "3"], name="v"), "normal", "row 1 of column 'v' holds 'two'"),
        ([[1, 2], [0, 1], [1, 1]], "bernoulli", "row 0 of column 'y1' is 2"),
        ([1.0, 2.0, 3.0], "regression", "needs covariates"),
        ([1.0, 2.0, 3.0], "poison", "Did you mean 'poisson'"),
        ([], "normal", "empty"),
    ],
)
def test_bad_data_are_named(y, family, message):
    with pytest.raises(us.InputError, match=message):
        us.fit(y, 3, family)


def test_the_expected_information_is_refused_when_answers_are_missing():
    rng = np.random.default_rng(0)
    y = np.where(rng.random((200, 5)) < 0.3, np.nan, rng.random((200, 5)) < 0.5)
    with pytest.raises(us.InputError, match="observed information"):
        us.fit(y, 1, "bernoulli").summary("expected")


def test_a_residual_of_zero_does_not_make_the_information_singular():
    y, x = np.random.default_rng(0).normal(size=50), np.eye(50)[:, :1]
    fit = us.fit(y, 1, "regression", x=x)
    design = np.c_[np.ones(50), x]
    exact = np.sqrt(np.diag(np.linalg.inv(design.T @ design)) * fit.mixture.rows[0, -1])
    assert np.allclose(fit.error_rows()[0, 1:3], exact)


def test_the_information_of_a_regression_does_not_depend_on_the_number_of_rows():
    truth = us.Mixture(
        "regression", weight=[0.8, 0.2], coefficient=[[0, 1], [0, 1]], variance=[1, 400]
    )
    x = np.linspace(-1, 1, 100)[:, None]
    few, many = (np.diag(truth.information(x=np.tile(x, (copies, 1)))) for copies in (1, 100))
    assert np.allclose(few, many, rtol=0.01)


def test_items_with_one_answer_are_refused():
    with pytest.raises(us.InputError, match="single answer"):
        us.fit(np.ones((20, 3)), 1, "categorical")
