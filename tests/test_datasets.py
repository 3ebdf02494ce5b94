import numpy as np
import pytest

from scorebin import ContractError, datasets


def test_mixture_components_are_normalised_densities():
    problem = datasets.signal_background_shape(background_rates=(0.5, 2, 7), sizes=(200_000, 1, 1))
    sample = problem.train
    assert problem.interest == (0,)
    assert problem.nuisance == (1, 2, 3)
    np.testing.assert_allclose(sample.scores @ problem.coefficients, 1.0)
    np.testing.assert_allclose(sample.weights @ sample.scores / 200_000, 1.0, rtol=0.02)


def test_default_mixture_gives_the_published_unbinned_error():
    train = datasets.signal_background_shape().train
    information = train.scores.T @ (train.weights[:, None] * train.scores)
    assert np.linalg.inv(information)[0, 0] ** 0.5 == pytest.approx(0.011258, abs=5e-7)


@pytest.mark.parametrize(
    "bad", [{"background_rates": ()}, {"background_rates": (0,)}, {"sizes": (5, 5)}]
)
def test_bad_mixture_settings_are_named(bad):
    with pytest.raises(ContractError, match=next(iter(bad))):
        datasets.signal_background_shape(**bad)


@pytest.mark.parametrize("table", [datasets.gaussian, datasets.templates, datasets.heavy_tails])
def test_tables_follow_their_seed(table):
    scores, weights = table(50, 4, seed=1)
    assert scores.shape == (50, 4)
    assert (weights > 0).all()
    np.testing.assert_array_equal(scores, table(50, 4, seed=1)[0])
    assert not np.array_equal(scores, table(50, 4, seed=2)[0])


def test_signed_analysis_weights_sum_to_the_yields():
    events = datasets.analysis(200_000)
    assert np.mean(events["weight"] < 0) == pytest.approx(0.1, abs=0.005)
    for process, expected in datasets.ANALYSIS_YIELDS.items():
        total = events["weight"][events["process"] == process].sum()
        assert total == pytest.approx(expected, rel=0.02)
