"""Rows with frequencies, and new rows whose columns are found by name."""

import numpy as np
import pandas as pd
import pytest
from cases import DATA, MIXTURES, simulated
from scipy import stats

import unswitch as us
from unswitch.mixtures.data import Observations
from unswitch.mixtures.model import Model
from unswitch.mixtures.prediction import predictive_probabilities

IRIS = pd.read_csv(DATA / "fitting" / "iris.csv")


@pytest.mark.parametrize("name", MIXTURES)
def test_weights_are_repeated_rows(name):
    mixture, y, _, x = simulated(name, 300)
    counts = np.random.default_rng(0).integers(4, size=300)
    rows = np.repeat(np.arange(300), counts)
    options = {"k": mixture.k, "family": mixture.family, "initial": mixture, "tolerance": 1e-13}
    weighted = us.fit(y, x=x, weights=counts, **options)
    repeated = us.fit(y[rows], x=None if x is None else x[rows], **options)
    for fact in ("log_likelihood", "bic", "icl", "entropy"):
        assert getattr(weighted, fact) == pytest.approx(getattr(repeated, fact), rel=1e-5)
    for kind in ("observed", "expected"):
        np.testing.assert_allclose(weighted.summary(kind), repeated.summary(kind), 2e-3, 1e-5)
    assert len(weighted.probabilities()) == 300
    for kind in ("nonparametric", "parametric"):
        found = [us.bootstrap(f, 10, kind=kind, rng=0).summary() for f in (weighted, repeated)]
        np.testing.assert_allclose(*found, rtol=0.02, atol=5e-3)


def test_weights_of_any_size_cost_no_more():
    table = pd.DataFrame({"y": np.arange(30)})
    table["often"] = np.round(1e10 * MIXTURES["poisson"].density(table["y"]))
    fit = us.fit(table, 2, "poisson", weights="often", rng=0)
    np.testing.assert_allclose(fit.mixture.rows, MIXTURES["poisson"].rows, rtol=1e-4)
    resampled = us.bootstrap(fit, 200, rng=0).summary()
    assert fit.plot().axes
    np.testing.assert_allclose(resampled["se"], fit.summary()["se"], rtol=0.25)


def test_a_table_of_frequencies_in_a_file():
    fit = us.fit(DATA / "fitting" / "whiskey.csv", 4, "bernoulli", weights="count", rng=0)
    assert fit.model.n == 2218 and fit.log_likelihood == pytest.approx(-12985, abs=0.1)


@pytest.mark.parametrize("weights", [[1, 0.5, 1], [1, -1, 1], [1, 1], [0, 0, 0], [1, np.nan, 1]])
def test_weights_that_are_no_frequencies_are_refused(weights):
    with pytest.raises(us.InputError, match="weights"):
        us.fit([1.0, 2.0, 4.0], 1, weights=weights)


def test_equal_counts_with_other_covariates_stay_apart():
    y, x = np.array([[1.0], [1], [1], [2]]), np.array([[0.0], [5], [0], [0]])
    family = us.families.Poisson()
    merged = Model.of(family, Observations(y, x, ("y",))).merged().observations
    rows = np.column_stack([merged.y, merged.x, merged.counts])
    assert sorted(rows.tolist()) == [[1, 0, 2], [1, 5, 1], [2, 0, 1]]


def test_new_rows_are_matched_by_name():
    fit = us.fit(IRIS.drop(columns="class"), 3, starts=8, rng=0)
    other = IRIS.iloc[:, ::-1].rename(columns=str.upper)
    for new in (other, other.iloc[:, 1:], IRIS.to_numpy()[:, :4], DATA / "fitting" / "iris.csv"):
        np.testing.assert_array_equal(fit.probabilities(new), fit.probabilities())
        np.testing.assert_array_equal(fit.mixture.probabilities(new), fit.probabilities())
    with pytest.raises(us.InputError, match=r"no column 'Sepal\.Length'"):
        fit.probabilities(IRIS.iloc[:, :4].set_axis(list("abcd"), axis=1))
    with pytest.raises(us.InputError, match=r"initial\.family"):
        us.fit(other.iloc[:, 1:], 3, initial=fit.mixture)


def test_new_covariates_are_matched_by_name():
    fit = us.fit(IRIS, 2, x=["Sepal.Length", "Sepal.Width"], columns="Petal.Length", rng=0)
    apart = fit.probabilities(IRIS["Petal.Length"], x=IRIS[["Sepal.Width", "Sepal.Length"]])
    for found in (fit.probabilities(IRIS.iloc[:, ::-1]), apart):
        np.testing.assert_array_equal(found, fit.probabilities())
    with pytest.raises(us.InputError, match="no column"):
        fit.probabilities(IRIS["Petal.Length"], x=IRIS[["Petal.Width", "Sepal.Length"]])


def test_probabilities_from_draws_are_shares_of_the_predictive_density():
    mixture, y, _, _ = simulated("normal", 50)
    rows = mixture.rows * np.random.default_rng(0).uniform(0.9, 1.1, (20, 3, 3))
    model, new = Model.from_input(y, "normal"), np.array([6.0, 9.0, 12.0])[:, None, None]
    terms = (rows[..., 0] * stats.norm.pdf(new, rows[..., 1], rows[..., 2] ** 0.5)).mean(axis=1)
    found = predictive_probabilities(model, model.inward(rows), new.ravel())
    np.testing.assert_allclose(found, terms / terms.sum(axis=1, keepdims=True))


def test_tables_keep_the_names_of_answers():
    answers = pd.DataFrame(
        {"pet": ["cat", "dog", "dog", "eel"], "car": ["no", "yes", "yes", "yes"]}
    )
    table = us.fit(answers, 1, "categorical").summary()["estimate"]
    assert table["probability[0,pet,eel]"] == 0.25 and table["probability[0,car,yes]"] == 0.75


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": 5, "initial": MIXTURES["normal"]}, "no other starts"),
        ({"decimal": ","}, "decimal"),
        ({"information": "junk"}, "kind of information"),
        ({"k": range(1, 4)}, "fit_table"),
    ],
)
def test_arguments_that_fit_would_not_use_are_refused(options, message):
    with pytest.raises(us.InputError, match=message):
        us.fit(np.arange(9.0), **{"k": 3} | options)
