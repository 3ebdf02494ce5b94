"""Sources, providers and density ratios, against closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

import scorebin as sq
from scorebin import ratios
from scorebin._scores.data.providers import materialize

X = np.linspace(-2, 3, 11)[:, None]
MEANS = np.array([0.0, 1.0, 2.5])
FRACTIONS = np.array([0.2, 0.3, 0.5])
TRAINING_SHARES = np.array([0.6, 0.1, 0.3])


def densities(x):
    return norm.pdf(np.asarray(x), MEANS)


def ideal_classifier(x):
    joint = densities(x) * TRAINING_SHARES
    return joint / joint.sum(axis=1, keepdims=True)


def log_intensity_slopes(directions):
    """Differentiate the log intensity by a complex step, which is exact to rounding."""
    return np.log(densities(X) @ (FRACTIONS + 1e-30j * directions).T).imag / 1e-30


def test_component_scores_are_slopes_of_the_log_intensity():
    expected = log_intensity_slopes(np.eye(3))
    assert_allclose(sq.scores_from_components(densities(X), FRACTIONS), expected)
    frame = pd.DataFrame(densities(X), columns=list("abc"))
    by_name = {"c": 0.5, "a": 0.2, "b": 0.3}
    for coefficients in (by_name, pd.Series(by_name)):
        assert_allclose(sq.scores_from_components(frame, coefficients), expected)


@pytest.mark.parametrize(
    ("parameterization", "directions"),
    [
        (ratios.IntensityParameterization(FRACTIONS), np.eye(3)),
        (ratios.MixtureParameterization(FRACTIONS), np.array([[1, 0, -1], [0, 1, -1]])),
        (
            ratios.MixtureParameterization(FRACTIONS, reference_component=1),
            np.array([[1, -1, 0], [0, -1, 1]]),
        ),
    ],
)
def test_an_ideal_classifier_gives_exact_scores(parameterization, directions):
    provider = ratios.DensityRatioScore.from_classifier(
        ideal_classifier, TRAINING_SHARES, parameterization, calibration="none"
    )
    restored = pickle.loads(pickle.dumps(provider))
    assert_allclose(restored.score(X), log_intensity_slopes(directions), atol=1e-14)
    assert restored.provenance.kind == "estimated_ratio"
    assert restored.provenance.ratio.training_priors == (0.6, 0.1, 0.3)


def test_central_log_ratio_of_a_shifted_gaussian_is_its_score():
    deltas = np.array([0.1, 0.4])

    def predict(x):
        plus = expit(2 * deltas * x + np.log(3))
        return np.stack([1 - plus, plus], axis=-1)

    provider = ratios.CentralLogRatioScore(predict, deltas, [100, 300])
    assert_allclose(provider.score(X), np.hstack([X, X]), atol=1e-13)
    assert provider.provenance.ratio.training_priors == ((0.25, 0.75),) * 2


def test_ratios_close_under_their_denominator_only():
    grid = sq.IntegrationSource(
        [[-8, 11]],
        density=lambda x: densities(x) @ TRAINING_SHARES,
        quadrature=sq.GaussLegendreConfig(80),
    ).materialize()
    table = ratios.ratios_from_posteriors(ideal_classifier(grid.observations), TRAINING_SHARES)
    assert ratios.ratio_closure_report(table, grid.weights).max_residual < 1e-12
    assert ratios.ratio_closure_report(table, None).max_residual > 0.1


def test_quadrature_is_exact_for_polynomials():
    source = sq.IntegrationSource(
        [[0, 1], [1, 3]], density=lambda x: x[:, 0] ** 2, quadrature=sq.GaussLegendreConfig(3)
    )
    sample, kind = materialize(source, sq.ScoreFunction(lambda x: {"cube": x[:, 1] ** 3}))
    assert kind == "integration_source"
    assert sample.schema.parameters == ("cube",)
    assert sample.weights @ sample.scores[:, 0] == pytest.approx(20 / 3)


def test_linear_components_pick_their_variables_by_name():
    provider = sq.LinearComponentScore(
        {"signal": lambda x: x[:, 0], "background": lambda x: x[:, 1]},
        {"background": 3, "signal": 1},
        variables=["u", "v"],
    )
    frame = pd.DataFrame({"extra": [9.0], "v": [2.0], "u": [4.0]})
    assert provider.score(frame).tolist() == [[0.4, 0.2]]
    sample, kind = materialize(sq.ObservationSample(frame, [5]), provider)
    assert (kind, sample.scores.tolist()) == ("observation_sample", [[0.4, 0.2]])
    assert sample.weights.tolist() == [5]
    assert sample.schema.parameters == ("signal", "background")
    assert sample.provenance.exact_fisher


@pytest.mark.parametrize("wrap", [sq.ObservationSample, pd.DataFrame])
def test_validation_observables_follow_the_training_order(wrap):
    provider = sq.ScoreFunction(lambda x: x)
    training = wrap({"u": [1.0], "v": [2.0]})
    sample, _ = materialize(wrap({"v": [4.0], "u": [3.0]}), provider, training=training)
    assert sample.scores.tolist() == [[3, 4]]


def test_any_object_can_provide_and_float32_is_kept():
    class Network:
        provenance = sq.ScoreProvenance("autodiff")

        def score(self, observations):
            return observations * 2

    sample, _ = materialize(sq.ObservationSample(X.astype(np.float32)), Network())
    assert sample.epsilon == 2.0**-23
    assert_allclose(sample.scores, 2 * X)


INTENSITY = ratios.IntensityParameterization([1, 1])
REFUSALS = {
    "needs a provider": lambda: materialize(sq.ObservationSample(X), None),
    "must be omitted": lambda: materialize(sq.ScoreSample(X), sq.ScoreFunction(abs)),
    "10 rows for 11": lambda: sq.ScoreFunction(lambda x: x[1:]).score(X),
    "NaN.*row 1": lambda: sq.ScoreFunction(lambda x: [1, np.nan]).score(X[:2]),
    "intensity.*row 1": lambda: sq.scores_from_components([[1, 1], [1, -1]], [1, 1]),
    "'b', but the components are 'a'": lambda: sq.LinearComponentScore({"a": abs}, {"b": 1}),
    "negative.*row 0, column 1": lambda: INTENSITY.scores([[2, -1]]),
    "each of the 2 components": lambda: ratios.ratios_from_posteriors([0.2, 0.8], [0.5, 0.5]),
    "sum to one.*row 1": lambda: ratios.ratios_from_posteriors([[1, 0], [1, 1]], [0.5, 0.5]),
    "sum to one, not 1.1": lambda: ratios.MixtureParameterization([0.5, 0.6]),
    "different gauges": lambda: ratios.RatioProvenance(gauges=("a", "b")),
    "declares coefficients": lambda: ratios.DensityRatioScore(
        abs,
        INTENSITY,
        provenance=sq.ScoreProvenance(ratio=ratios.RatioProvenance(coefficients=(1, 2))),
    ),
    "above zero": lambda: ratios.CentralLogRatioScore(lambda x: [[0, 1]], [1], [1, 1]).score(X),
    "max_points": lambda: sq.IntegrationSource([[0, 1]] * 30, density=abs).materialize(),
    "pair for each axis": lambda: sq.IntegrationSource({"x": [0, 1], "y": [2, 3]}, density=abs),
    "3 components, but the class priors": lambda: ratios.DensityRatioScore.from_classifier(
        abs, [0.5, 0.5], ratios.MixtureParameterization(FRACTIONS)
    ),
    "upper bound.*row 1": lambda: sq.IntegrationSource([[0, 1], [1, 1]], density=abs),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(sq.ContractError, match=message):
        REFUSALS[message]()


def labelled_events():
    """Named observables and classes, neither in alphabetical order, and the rarest class first."""
    random = np.random.default_rng(0)
    source = random.choice(3, size=600, p=[0.1, 0.6, 0.3])
    frame = pd.DataFrame(random.normal(size=(600, 2)) + np.eye(3, 2)[source], columns=["v", "u"])
    return frame, pd.Series(source), pd.Series(np.array(["signal", "top", "fakes"])[source])


def test_labels_that_contradict_the_positions_are_refused():
    frame, numbers, names = labelled_events()
    by_number, by_name = (one.value_counts(normalize=True) for one in (numbers, names))
    predict = LogisticRegression().fit(frame, names).predict_proba
    named = pd.DataFrame(predict(frame), columns=sorted(by_name.index))
    from_classifier, intensity = (
        ratios.DensityRatioScore.from_classifier,
        ratios.IntensityParameterization,
    )
    for call in (
        lambda: ratios.ratios_from_posteriors(predict(frame), by_number),
        lambda: ratios.ratios_from_posteriors(named, by_name),
        lambda: ratios.MixtureParameterization(by_name).scores(named),
        lambda: sq.scores_from_components(predict(frame), by_number),
        lambda: intensity(by_number),
        lambda: ratios.CentralLogRatioScore(predict, [1], numbers.clip(0, 1).value_counts()),
        lambda: from_classifier(predict, by_name, intensity(FRACTIONS)),
        lambda: from_classifier(predict, FRACTIONS, intensity(by_name)),
        lambda: from_classifier(predict, FRACTIONS, intensity(FRACTIONS), schema=by_name.index),
    ):
        with pytest.raises(sq.ContractError, match="matched by position, so reorder it"):
            call()
    shares = by_name.sort_index()
    provider = from_classifier(predict, shares, intensity(shares), schema=shares.index)
    assert_allclose(provider.score(frame), predict(frame) / shares.to_numpy())


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_an_estimator_gets_the_columns_that_it_was_fitted_on():
    frame, source, _ = labelled_events()
    predict = LogisticRegression().fit(frame, source == 0).predict_proba
    for provider in (
        sq.ScoreFunction(predict),
        ratios.DensityRatioScore.from_classifier(predict, [0.9, 0.1], INTENSITY),
        ratios.CentralLogRatioScore(predict, [1], [9, 1]),
    ):
        sample, _ = materialize(frame[["u", "v"]].assign(extra=1.0), provider)
        assert_allclose(sample.scores, provider.score(frame))
        with pytest.raises(sq.ContractError, match="no column 'v'"):
            materialize(frame.rename(columns={"v": "w"}), provider)


def test_a_float32_frame_stays_float32():
    frame = labelled_events()[0].astype(np.float32)
    assert sq.ObservationSample(frame).observations.dtype == np.float32
    assert sq.ObservationSample(frame.assign(w=0.1)).observations.dtype == np.float64


def test_the_callers_tables_are_not_overwritten():
    table = ideal_classifier(X)
    column = table[:, 0].copy()
    ratios.MixtureParameterization(FRACTIONS).scores(table)
    sq.LinearComponentScore([lambda _: column], [2]).score(X)
    assert np.array_equal(table, ideal_classifier(X))
    assert np.array_equal(column, table[:, 0])
