"""Studies of several estimators, of other models than the truth, and of simulators."""

import numpy as np
import pytest
import xarray as xr
from cases import MIXTURES
from scipy import stats
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from stepmix.stepmix import StepMix

import unswitch as us
from unswitch.families import Normal
from unswitch.studies.fitters import adjusted_rand

SHARED = Normal(shared_variance=True)
TRUTH = us.Mixture("normal", weight=[0.3, 0.7], mean=[0, 3.5], variance=1)


def recording(fitter, results):
    def recorded(y, k, rng):
        results.append(fitter(y, k, rng))
        return results[-1]

    return recorded


def test_named_estimators_see_the_same_replicates(tmp_path):
    fitters = {"em": None, "fit": lambda y, k, rng: us.fit(y, k, starts=4, rng=rng), "one": SHARED}
    found = us.study(TRUTH, [150, 300], 8, "risk", fitter=fitters, rng=0)
    means = found.estimates["mean"]
    assert means.dims == ("n", "estimator", "scheme", "replicate", "component")
    np.testing.assert_allclose(means.sel(estimator="em"), means.sel(estimator="fit"), atol=5e-3)
    alone = us.study(TRUTH, [150, 300], 8, "risk", rng=0).estimates["mean"]
    np.testing.assert_array_equal(means.sel(estimator="em"), alone)
    assert found.summary().index.names == ["n", "estimator", "scheme", "parameter"]
    assert (found.predictive()["kl"].abs() < 0.06).all() and "Prediction" in repr(found)
    assert found.plot(estimator="one").axes and found.to_dict()["components_chosen"]
    found.save(tmp_path / "found.nc")
    with xr.open_datatree(tmp_path / "found.nc") as saved:
        assert saved["replicates"]["kl"].dims == ("n", "estimator", "replicate")


def test_a_shared_variance_fit_keeps_its_own_errors():
    fits = []
    fitters = {
        "fit": recording(lambda y, k, rng: us.fit(y, k, SHARED, starts=3, rng=rng), fits),
        "mixture": lambda y, k, rng: us.fit(y, k, SHARED, starts=3, rng=rng).mixture,
        "tied": lambda y, k, rng: GaussianMixture(
            k, covariance_type="tied", tol=1e-9, reg_covar=0, random_state=0
        ).fit(y[:, None]),
    }
    errors = us.study(TRUTH, 200, 5, "order", fitter=fitters, rng=0).standard_errors["variance"]
    own = [fit.standard_errors()["variance"] for fit in fits]
    for name in fitters:
        np.testing.assert_allclose(errors.sel(estimator=name)[0], own, rtol=2e-3)


def test_an_estimators_own_intervals_decide_its_coverage():
    def lopsided(y, k, rng):
        mean = np.array([3.4, 0.1])  # in the other order, and with the truth above both intervals
        ends = {"lower": {"mean": mean - [1, 0.5]}, "upper": {"mean": np.add(mean, [0.05, 0.01])}}
        return {"weight": [0.7, 0.3], "mean": mean, "variance": [1, 1], **ends}

    table = us.study(TRUTH, 50, 3, "risk", fitter=lopsided, rng=0).summary().loc["risk"]
    assert list(table.loc[["mean[0]", "mean[1]"], "coverage"]) == [1, 0]
    assert list(table.loc[["mean[0]", "mean[1]"], "width"]) == pytest.approx([0.51, 1.05])


def test_a_bayes_estimator_reports_its_credible_intervals():
    trees = []
    sampler = recording(lambda y, k, rng: us.sample(y, k, draws=300, chains=2, rng=rng), trees)
    table = us.study(TRUTH, 200, 2, "risk", fitter=sampler, level=0.8, rng=0).summary()
    lows = [tree["posterior"]["mean"].min("component").to_numpy().ravel() for tree in trees]
    row = table.loc[("risk", "mean[0]")]
    assert row["bias"] == pytest.approx(np.mean(lows))
    assert row["width"] == pytest.approx(np.diff(np.quantile(lows, [0.1, 0.9], 1), axis=0).mean())


def test_another_k_is_judged_without_labels():
    fits = []
    three = recording(lambda y, k, rng: us.fit(y, k, starts=2, rng=rng), fits)
    found = us.study(TRUTH, 200, 4, fitter=three, k=3, rng=0)
    distances = [
        stats.wasserstein_distance(f.mixture.mean, TRUTH.mean, f.mixture.weight, TRUTH.weight)
        for f in fits
    ]
    assert found.label_free().loc["mean[k]", "wasserstein"] == pytest.approx(np.mean(distances))
    assert found.chosen_k()[3].item() == 1 and found.estimates["mean"].isnull().all()
    assert found.counts()["failed"].item() == 0 and "another K" in repr(found)


def test_the_kl_risk_of_one_normal_is_its_divergence_from_the_truth():
    grid = np.linspace(-8, 12, 4001)
    best = stats.norm(0.7 * 3.5, np.sqrt(1 + 0.21 * 3.5**2))
    exact = np.trapezoid(TRUTH.density(grid) * (TRUTH.log_density(grid) - best.logpdf(grid)), grid)
    row = us.study(TRUTH, 2000, 20, k=1, rng=0).predictive().iloc[0]
    assert row["kl"] == pytest.approx(exact, abs=4 * row["kl_mcse"]) and row["kl_mcse"] < exact / 20


def heavy_tails(n, rng):
    z = rng.integers(2, size=n)
    return 12 * z + rng.standard_t(30, n), z


def test_any_simulator_can_be_the_truth(tmp_path):
    found = us.study(heavy_tails, 200, 6, k=range(1, 4), rng=0)
    assert found.chosen_k()[2].item() > 0.8 and found.summary()["adjusted_rand"].item() > 0.9
    assert found.summary()["log_loss"].item() == pytest.approx(
        stats.t(30).entropy() + np.log(2), abs=0.1
    )
    assert "without labels" in repr(found) and found.plot().axes
    found.save(tmp_path / "found.nc")


def test_the_rand_index_is_scikit_learns():
    a, b = np.random.default_rng(0).integers(4, size=(2, 60))
    for first, second in ((a, b), (a, a % 3), (a * 0, b * 0)):
        assert adjusted_rand(first, second) == pytest.approx(adjusted_rand_score(first, second))


BLOCKS = {name: {"model": "binary", "n_columns": count} for name, count in (("a", 2), ("b", 3))}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "measurement"),
    [
        ("bernoulli", "categorical"),
        ("bernoulli", BLOCKS),
        ("categorical", "categorical_nan"),
        ("mvnormal", "gaussian_full"),
        ("mvnormal shared", "gaussian_tied"),
        ("mvnormal diagonal", "continuous"),
        ("mvnormal diagonal", "continuous_nan"),
        ("normal shared", "gaussian_tied"),
    ],
)
def test_stepmix_agrees_with_the_built_in_em(name, measurement):
    def stepmix(y, k, rng):
        options = {"measurement": measurement, "progress_bar": 0, "random_state": 0}
        return StepMix(k, abs_tol=1e-9, init_params="kmeans", **options).fit(y.reshape(len(y), -1))

    found = us.study(MIXTURES[name], 600, 1, "risk", fitter={"a": None, "b": stepmix}, rng=0)
    assert not found.replicates["error"].any()
    for part in (found.estimates, found.standard_errors):
        for values in part.values():
            np.testing.assert_allclose(values[1], values[0], rtol=0.02, atol=2e-3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("measurement", ["gaussian_unit", "gaussian_spherical"])
def test_a_constraint_that_no_family_has_gives_no_standard_errors(measurement):
    truth = us.Mixture("mvnormal", weight=[0.5, 0.5], mean=[[0, 0], [5, 5]], covariance=np.eye(2))
    model = StepMix(2, measurement=measurement, progress_bar=0, random_state=0)
    found = us.study(truth, 300, 1, "risk", fitter=lambda y, k, rng: model.fit(y), rng=0)
    assert found.summary()["bias"].abs().max() < 0.3 and found.counts()["without_se"].item() == 1


@pytest.mark.parametrize(
    "options",
    [
        {"fitter": np.mean, "starts": 3},
        {"fitter": np.mean, "tolerance": 1e-3},
        {"fitter": SHARED, "from_truth": True},
        {"schemes": "order", "weight": np.eye(6)},
        {"weight": np.eye(6), "loss": np.subtract},
        {"truth": heavy_tails, "k": 2, "schemes": "risk"},
    ],
)
def test_an_argument_that_would_not_be_used_is_refused(options):
    with pytest.raises(us.InputError, match="would not be used"):
        us.study(**{"truth": TRUTH, "n": 50} | options)
