import numpy as np
import pytest
from sklearn.decomposition import FastICA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bss

# docs/python.md lists these.
EXPECTED_FAILURES = dict.fromkeys(
    ["check_estimators_nan_inf", "check_n_features_in_after_fitting"], "it fits fewer than 4 samples for each feature"
)


@pytest.mark.filterwarnings("ignore::bss.BSSWarning")
@parametrize_with_checks([bss.ICA()], expected_failed_checks=lambda _: EXPECTED_FAILURES, xfail_strict=True)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_pipeline_round_trip(mixture, assert_recovered):
    pipeline = make_pipeline(StandardScaler(), bss.ICA(algorithm="lsnlpca", random_state=np.random.RandomState(1)))
    estimates = pipeline.fit_transform(mixture)
    assert_recovered(estimates)
    np.testing.assert_allclose(pipeline.inverse_transform(estimates), mixture, atol=1e-4)


def test_attributes_agree_with_fastica(mixture):
    ica, peer = bss.ICA().fit(mixture), FastICA(random_state=0).fit(mixture)
    permutation = abs(ica.components_ @ peer.mixing_)
    np.testing.assert_allclose(np.sort(permutation), [[0, 0, 1]] * 3, atol=0.03)
    np.testing.assert_allclose(ica.mean_, peer.mean_, atol=1e-4)
    np.testing.assert_allclose(ica.transform(mixture), bss.separate(mixture)[0], atol=1e-4)
    assert ica.result_.verdict == "separated" and not hasattr(ica.result_, "files")


def test_nan_and_wrong_feature_count_are_rejected(mixture):
    ica = bss.ICA().fit(mixture)
    with pytest.raises(ValueError, match="expecting 3 features"):
        ica.transform(mixture[:, :2])
    mixture[5, 0] = np.nan
    for method in (ica.fit, ica.transform):
        with pytest.raises(ValueError, match="NaN"):
            method(mixture)


def test_every_column_is_a_feature(mixture):
    with_counter = np.c_[np.arange(len(mixture)), mixture, np.ones(len(mixture))]
    assert bss.ICA(3).fit(with_counter).components_.shape == (3, 5)
