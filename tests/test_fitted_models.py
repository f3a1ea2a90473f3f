"""A reordered copy of another library's model predicts and scores as the original does."""

import copy

import numpy as np
import pytest
from gensim.models import LdaModel
from hmmlearn import hmm, vhmm
from sklearn import cluster, decomposition
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from stepmix.stepmix import StepMix

import unswitch as us
from unswitch.interop.fitted import adapt

pytestmark = pytest.mark.filterwarnings("ignore")

# Three components and three features, so that no axis can be told by its length.
CENTRES = np.array([[0.0, 0, 0], [9, 0, 3], [0, 9, 6]])
STATES = np.repeat(np.random.default_rng(0).choice(3, 40, p=[0.2, 0.3, 0.5]), 6)
POINTS = CENTRES[STATES] + np.random.default_rng(1).normal(size=(240, 3)) * (
    1 + STATES[:, None] / 4
)
COUNTS = np.abs(POINTS).astype(int)
FORMS = ("full", "tied", "diag", "spherical")
CYCLE = np.array([1, 2, 0])
SEEDED = {"random_state": 1}

CLUSTERINGS = [
    *((GaussianMixture(3, covariance_type=form, **SEEDED), POINTS) for form in FORMS),
    *(
        (
            BayesianGaussianMixture(
                n_components=3,
                covariance_type=form,
                weight_concentration_prior_type=prior,
                **SEEDED,
            ),
            POINTS,
        )
        for form in FORMS
        for prior in ("dirichlet_distribution", "dirichlet_process")
    ),
    (cluster.KMeans(3, **SEEDED), POINTS),
    (cluster.MiniBatchKMeans(3, **SEEDED), POINTS),
    (cluster.BisectingKMeans(3, **SEEDED), POINTS),
    (decomposition.LatentDirichletAllocation(3, max_iter=2, **SEEDED), COUNTS),
    *((hmm.GaussianHMM(3, form, means_prior=np.ones(3), **SEEDED), POINTS) for form in FORMS),
    *((vhmm.VariationalGaussianHMM(3, form, n_iter=5, **SEEDED), POINTS) for form in FORMS),
    *((hmm.GMMHMM(3, n_mix=2, covariance_type=form, **SEEDED), POINTS) for form in FORMS),
    (hmm.PoissonHMM(3, **SEEDED), COUNTS),
    (hmm.CategoricalHMM(3, **SEEDED), STATES[:, None]),
    (vhmm.VariationalCategoricalHMM(3, n_iter=5, **SEEDED), STATES[:, None]),
    *(
        (StepMix(3, measurement=measurement, progress_bar=0, max_iter=10, **SEEDED), data)
        for measurement, data in (
            *((f"gaussian_{form}", POINTS) for form in (*FORMS, "unit", "diag_nan")),
            ("binary", POINTS > 3),
            ("categorical", COUNTS // 4),
            (
                {
                    "a": {"model": "gaussian_tied", "n_columns": 2},
                    "b": {"model": "gaussian_diag", "n_columns": 1},
                },
                POINTS,
            ),
        )
    ),
]
DECOMPOSITIONS = [
    decomposition.PCA(3, whiten=True),
    decomposition.IncrementalPCA(3),
    decomposition.TruncatedSVD(3, **SEEDED),
    decomposition.FastICA(3, **SEEDED),
    decomposition.FactorAnalysis(3, rotation="varimax", **SEEDED),
]


def name(case):
    return type(case).__name__


@pytest.mark.parametrize(("model", "data"), CLUSTERINGS, ids=name)
def test_a_copy_predicts_and_scores_as_the_original(model, data):
    original = adapt(model.fit(data))
    before = original.memberships(data)
    moved = adapt(original.reordered(CYCLE))
    np.testing.assert_allclose(moved.memberships(data), before[:, CYCLE], atol=1e-9)
    np.testing.assert_allclose(moved.profile(), original.profile()[CYCLE], atol=1e-9)
    assert moved.model.score(data) == pytest.approx(model.score(data))
    assert np.array_equal(original.memberships(data), before)
    back = adapt(us.align(moved.model, to=model))
    np.testing.assert_allclose(back.profile(), original.profile(), atol=1e-9)
    if hasattr(model, "labels_"):
        assert np.array_equal(CYCLE[moved.model.labels_], model.labels_)


@pytest.mark.parametrize("model", DECOMPOSITIONS, ids=name)
def test_signs_follow(model):
    data = np.hstack([POINTS, POINTS**2 / 9, np.sin(POINTS)])
    signs = np.array([1, -1, -1])
    moved = adapt(model.fit(data)).reordered(CYCLE, signs)
    scores = model.transform(data)
    np.testing.assert_allclose(moved.transform(data), scores[:, CYCLE] * signs, atol=1e-9)
    for to in (model, model.components_):
        assert np.array_equal(us.align(moved, to=to).components_, model.components_)
    first, second = us.align([moved, model])
    assert np.array_equal(first.components_, second.components_)
    if hasattr(model, "inverse_transform"):
        np.testing.assert_allclose(
            moved.inverse_transform(moved.transform(data)), model.inverse_transform(scores)
        )
    if hasattr(model, "score"):
        assert moved.score(data) == pytest.approx(model.score(data))


def test_nmf_is_matched_whatever_its_scales():
    model = decomposition.NMF(3, max_iter=2000, tol=1e-9, **SEEDED).fit(COUNTS)
    moved = us.reorder(model, CYCLE)
    np.testing.assert_allclose(
        moved.transform(COUNTS), model.transform(COUNTS)[:, CYCLE], atol=1e-3
    )
    found = us.alignment(moved, model.components_ * [[100], [1], [0.01]])
    assert np.array_equal(found.estimates.components_, model.components_)
    assert np.allclose(found.scores, 1)


def test_models_of_different_libraries_and_sizes_are_matched():
    means = cluster.KMeans(3, **SEEDED).fit(POINTS)
    mixture = us.align(GaussianMixture(3, **SEEDED).fit(POINTS), to=means)
    assert np.mean(mixture.predict(POINTS) == means.labels_) > 0.98
    found = us.alignment(
        means, {"cluster_centers_": [CENTRES[2], [50, 50, 50], CENTRES[0], [0, 0, 40]]}
    )
    assert (found.permutations[0] >= 0).tolist() == [True, False, True, False, True]
    assert np.allclose(found.estimates.cluster_centers_, CENTRES[[2, 0, 1]], atol=1)
    assert np.diff(us.reorder(mixture, by="weights_").weights_).min() > 0


def test_a_structural_model_follows():
    model = StepMix(
        3, measurement="gaussian_diag", structural="covariate", progress_bar=0, max_iter=5, **SEEDED
    ).fit(POINTS, POINTS[:, :1])
    np.testing.assert_allclose(
        adapt(model).reordered(CYCLE).predict_proba(POINTS, POINTS[:, :1]),
        model.predict_proba(POINTS, POINTS[:, :1])[:, CYCLE],
        atol=1e-12,
    )


def test_gensim():
    # gensim infers from a random start, so the topics are made plain enough for one answer.
    corpus = [[(state, 50)] for state in STATES[::4]]
    model = LdaModel(corpus, 3, alpha="auto", eta=0.01 + np.diag([50, 70, 90]), passes=5, **SEEDED)
    moved = adapt(model).reordered(CYCLE)
    assert np.array_equal(moved.get_topics(), model.get_topics()[CYCLE])
    np.testing.assert_allclose(
        adapt(moved).memberships(corpus), adapt(model).memberships(corpus)[:, CYCLE], atol=1e-3
    )
    assert np.array_equal(us.align(moved, to=model).get_topics(), model.get_topics())
    assert moved.log_perplexity(corpus) == pytest.approx(model.log_perplexity(corpus), rel=1e-3)


def test_attributes_of_a_subclass_follow_or_are_asked_about():
    class Annotated(GaussianMixture):
        def fit(self, data):
            self.assigned_ = self.fit_predict(data)
            self.sizes_ = np.bincount(self.assigned_)
            self.names_ = ["a", "b", "c"]
            self.responsibilities_ = self.predict_proba(data)
            self.range_ = np.ptp(data, axis=0)
            return self

    model = Annotated(3, **SEEDED).fit(POINTS[:, :2])
    moved = adapt(model).reordered(CYCLE)
    assert np.array_equal(moved.assigned_, moved.predict(POINTS[:, :2]))
    assert np.array_equal(moved.sizes_, np.bincount(moved.assigned_))
    assert np.allclose(moved.responsibilities_, moved.predict_proba(POINTS[:, :2]))
    assert moved.names_ == ["b", "c", "a"] and np.array_equal(moved.range_, model.range_)

    square = adapt(copy.deepcopy(model).fit(POINTS))
    with pytest.raises(us.AmbiguousError, match="sizes_"):
        square.reordered(CYCLE)
    stated = {"sizes_": (0,), "names_": (0,), "responsibilities_": (1,), "range_": ()}
    assert np.array_equal(square.reordered(CYCLE, stated=stated).range_, square.model.range_)


def test_models_that_cannot_be_used_say_why():
    with pytest.raises(us.InputError, match="Fit it first"):
        adapt(decomposition.NMF(3))
    with pytest.raises(us.InputError, match="labels or parameters as arrays"):
        adapt(cluster.DBSCAN().fit(POINTS))
    assert adapt(POINTS) is None
