"""FisherBinner as scikit-learn's own tools use it."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import scorebin as sq
from scorebin.sklearn import FisherBinner

RANDOM = np.random.default_rng(0)
SCORES = pd.DataFrame(RANDOM.normal(size=(900, 3)), columns=["mu", "a", "b"])
SCORES["a"] += SCORES["mu"] ** 2
WEIGHTS = RANDOM.lognormal(sigma=0.5, size=900)


@estimator_checks.parametrize_with_checks([FisherBinner(), FisherBinner(encode="onehot")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("encode", ["ordinal", "onehot"])
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_checks_of_names_and_frames(check, encode):
    check("FisherBinner", FisherBinner(encode=encode))


@pytest.mark.parametrize("criterion", [None, sq.ProfiledDOptimality("mu"), sq.NormalizedTrace()])
def test_it_is_fit_quantizer(criterion):
    binner = FisherBinner(5, criterion=criterion).fit(SCORES, sample_weight=WEIGHTS)
    fit = sq.fit_quantizer(sq.ScoreSample(SCORES, WEIGHTS), n_bins=5, criterion=criterion)
    np.testing.assert_array_equal(binner.predict(SCORES), fit.labels)
    assert binner.score(SCORES, sample_weight=WEIGHTS) == pytest.approx(fit.retention, rel=1e-12)


def test_score_is_the_retention_of_the_rows_it_is_given():
    binner, new = FisherBinner(5).fit(SCORES[:450]), SCORES[450:]
    means = new.groupby(binner.predict(new)).transform("mean").to_numpy()
    ratio = np.linalg.det(means.T @ means) / np.linalg.det(new.T @ new)
    assert binner.score(new) == pytest.approx(ratio ** (1 / 3), rel=1e-10)


def test_pipeline_with_pandas_output():
    events = SCORES.set_axis(np.arange(900) * 2)
    pipeline = make_pipeline(FunctionTransformer(np.tanh), FisherBinner(4, encode="onehot"))
    table = pipeline.set_output(transform="pandas").fit_transform(events)
    assert list(table.columns) == ["bin_0", "bin_1", "bin_2", "bin_3"]
    assert table.index.equals(events.index)
    np.testing.assert_array_equal(table.to_numpy().argmax(axis=1), pipeline.predict(events))


def test_grid_search_finds_that_more_bins_keep_more():
    search = GridSearchCV(FisherBinner(), {"n_bins": [4, 8, 16]}, cv=3, error_score="raise")
    search.fit(SCORES, sample_weight=WEIGHTS)
    assert (np.diff(search.cv_results_["mean_test_score"]) > 0).all()
    train, test = next(KFold(3).split(SCORES))
    by_hand = FisherBinner(4).fit(SCORES.iloc[train], sample_weight=WEIGHTS[train])
    score = by_hand.score(SCORES.iloc[test], sample_weight=WEIGHTS[test])
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(score)


def test_weights_can_be_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        binner = FisherBinner(4).set_fit_request(sample_weight=True)
        binner.set_score_request(sample_weight=True)
        weighted = cross_val_score(binner, SCORES, params={"sample_weight": WEIGHTS}, cv=2)
    by_hand = FisherBinner(4).fit(SCORES[450:], sample_weight=WEIGHTS[450:])
    assert weighted[0] == pytest.approx(by_hand.score(SCORES[:450], sample_weight=WEIGHTS[:450]))


def test_single_precision_does_not_invent_a_direction():
    scores = SCORES.assign(b=SCORES["mu"] + SCORES["a"]).astype({"b": np.float32})
    assert FisherBinner(4).fit(scores).quantizer_.rank == 2


def test_the_default_has_no_more_bins_than_distinct_rows_with_weight():
    scores = np.repeat([[0.0], [-0.0], [1], [2], [3]], 1000, axis=0)
    assert FisherBinner().fit(scores).n_bins_ == 4
    assert FisherBinner().fit(scores, sample_weight=scores[:, 0] != 2).n_bins_ == 3


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="masked entry"):
        FisherBinner().fit(np.ma.masked_greater(SCORES.to_numpy(), 2))
    with pytest.raises(ValueError, match="encode"):
        FisherBinner(encode="dense").fit(SCORES)
    with pytest.raises(ValueError, match="pandas indexes"):
        FisherBinner().fit(SCORES, sample_weight=pd.Series(WEIGHTS).sort_values())
