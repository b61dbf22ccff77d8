import inspect
import pickle
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import covariance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import robustarray as ra
import robustarray.sklearn as classes
from benchmarks.group_cases import labelled
from tests.support import shifted

pytestmark = pytest.mark.filterwarnings("ignore::robustarray.FitWarning")

# These pin what we do not do on purpose, or call none of the two classes.
NOT_OURS = {
    "test_mcd_increasing_det_warning": "our determinant never rises, so there is no such warning",
    "test_fast_mcd_on_invalid_input": "it calls a function of scikit-learn's",
}
THEIR_TESTS = [
    (module, name)
    for module in (
        import_module(f"sklearn.covariance.tests.test_{topic}")
        for topic in ("robust_covariance", "elliptic_envelope")
    )
    for name in vars(module)
    if name.startswith("test_") and name not in NOT_OURS
]


@pytest.mark.parametrize("name", classes.__all__)
def test_scikit_learns_checks(name):
    estimator = getattr(classes, name)()
    if "n_starts" in estimator.get_params():
        estimator.set_params(n_starts=min(50, estimator.n_starts))
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 30
    assert {
        r["check_name"]: str(r["exception"])[:150] for r in results if r["status"] == "failed"
    } == {}


@pytest.mark.parametrize(("module", "name"), THEIR_TESTS, ids=[name for _, name in THEIR_TESTS])
@pytest.mark.parametrize("seed", [42, 0, 1])
def test_scikit_learns_own_tests_pass_on_our_classes(module, name, seed, monkeypatch):
    for replaced in ("MinCovDet", "EllipticEnvelope"):
        monkeypatch.setattr(module, replaced, getattr(classes, replaced), raising=False)
    test = getattr(module, name)
    given = {"global_random_seed": seed, "n_samples": 2000, "n_features": 10}
    test(**{key: given[key] for key in inspect.signature(test).parameters})


@pytest.mark.parametrize("name", ["MinCovDet", "EllipticEnvelope"])
@pytest.mark.parametrize("centred", [False, True])
def test_drop_ins_have_the_same_parameters_and_attributes(name, centred):
    x = shifted(2000)
    ours, theirs = (
        getattr(m, name)(assume_centered=centred, random_state=0).fit(x)
        for m in (classes, covariance)
    )
    assert ours.get_params() == {**theirs.get_params(), "backend": None}
    assert {n for n in dir(theirs) if n[0] != "_"} <= set(dir(ours))
    for attribute in ("location_", "covariance_", "precision_", "raw_location_", "raw_covariance_"):
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=0.1)
    assert np.mean(ours.support_ == theirs.support_) > 0.99
    assert_allclose(
        ours.raw_covariance_,
        covariance.empirical_covariance(x[ours.raw_support_], assume_centered=centred),
    )
    assert_allclose(
        ours.dist_ if not centred else ours.mahalanobis(x),
        covariance.MinCovDet.mahalanobis(ours, x),
    )


def test_rows_off_an_exact_fit_are_ranked():
    x = shifted(100, share=0)
    x[30:, 0] = 0
    flagged = classes.EllipticEnvelope().fit_predict(x) < 0
    assert_array_equal(np.flatnonzero(flagged), np.sort(np.argsort(-np.abs(x[:, 0]))[:10]))


@pytest.mark.parametrize("name", classes.__all__)
def test_defaults_are_the_functions_own(name):
    estimator = getattr(classes, name)()
    known = {"PCA": ra.pca, "Lin": ra.lda, "Qua": ra.qda, "GLM": ra.glm}
    function = getattr(estimator, "_function", known.get(name[:3], ra.mcd))
    theirs = inspect.signature(function).parameters
    shared = {key: value for key, value in estimator.get_params().items() if key in theirs}
    assert shared == {key: theirs[key].default for key in shared}


def test_pipelines_grid_searches_names_and_pickles():
    x, y = labelled((300, 4))
    table = pd.DataFrame(x, columns=list("abcd"))
    steps = make_pipeline(classes.PCA(), classes.LinearDiscriminantAnalysis()).set_output(
        transform="pandas"
    )
    search = GridSearchCV(steps, {"pca__n_components": [1, 3]}, cv=2).fit(table, y)
    best = pickle.loads(pickle.dumps(search.best_estimator_))
    assert best[0].n_components_ == 3
    assert list(best[0].fit_.to_frame().index) == list("abcd")
    assert list(best[1].feature_names_in_) == ["pca0", "pca1", "pca2"]
    assert_array_equal(best.predict(table), ra.lda(ra.pca(x, n_components=3).scores, y).labels)


def test_a_backend_gives_the_same_numpy_arrays():
    x = shifted()
    ours = classes.MRegressor(backend="jax").fit(x[:, :2], x[:, 2], weights=np.arange(120))
    assert type(ours.predict(x[:, :2])) is np.ndarray
    assert_allclose(ours.coef_, ra.m_regression(x[:, :2], x[:, 2], weights=np.arange(120)).coef)
