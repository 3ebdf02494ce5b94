"""The scalar programme and the ceilings that rest on it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scorebin as sb
from scorebin import datasets
from tests import oracles

PROFILED = sb.ProfiledDOptimality(0)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10_000),
    n_bins=st.integers(1, 4),
    offset=st.sampled_from([0, 1e4, 1e8]),
    share_offset=st.sampled_from([0.1, 0.5, 1]),
    decades=st.sampled_from([0, 3, 7]),
)
def test_the_programme_is_exact(seed, n_bins, offset, share_offset, decades):
    rng = np.random.default_rng(seed)
    values = rng.permutation(np.r_[0:5, rng.integers(0, 40, 6)]) / 4
    values += offset * (rng.uniform(size=11) < share_offset)
    weights = 10 ** rng.uniform(-decades, decades, 11)
    fit = sb.fit_quantizer(
        sb.ScoreSample(values, weights), n_bins=n_bins, config=sb.ScalarDPConfig()
    )
    found = oracles.exact_squared_error(values, weights, fit.labels.tolist())
    assert found <= oracles.least_squared_error(values, weights, n_bins) * (1 + 1e-7)
    assert len(set(fit.labels)) == n_bins


@pytest.mark.parametrize("interest", [(0,), (1,), (2, 0)])
@pytest.mark.parametrize("seed", range(6))
def test_no_labelling_beats_a_ceiling(seed, interest):
    rng = np.random.default_rng(seed)
    scores, weights = rng.normal(0.3, size=(7, 3)), rng.lognormal(size=7)
    root = rng.normal(size=(seed % 3, 3))
    prior = root.T @ root
    labellings = oracles.all_labellings(7, 4)
    best = max(oracles.objective(scores, weights, one, interest, prior) for one in labellings)
    plain, tight = (
        sb.efficient_score_bound(
            scores, interest=interest, weights=weights, n_bins=4, prior=prior, tighten=tighten
        )
        for tighten in (False, True)
    )
    assert best <= tight.upper_bound <= plain.upper_bound
    assert tight.efficient_scores.shape == (7, len(interest))


def test_the_plain_ceiling_is_the_best_intervals_of_the_efficient_score():
    scores, weights = datasets.templates(300, 4)
    root = np.sqrt(weights)[:, None]
    regression = np.linalg.lstsq(root * scores[:, 1:], root * scores[:, :1])[0]
    efficient = scores[:, :1] - scores[:, 1:] @ regression
    bound = sb.efficient_score_bound(scores, interest=0, weights=weights, n_bins=5)
    np.testing.assert_allclose(bound.efficient_scores, efficient, atol=1e-10)
    assert bound.upper_bound == pytest.approx(oracles.objective(efficient, weights, bound.labels))
    assert (np.diff(bound.labels[np.argsort(efficient[:, 0])]) >= 0).all()


@pytest.mark.parametrize("n_bins", range(3, 17))
def test_the_default_proves_the_peak_problem_optimal(n_bins):
    train = datasets.signal_background_shape(sizes=(4000, 2000, 15000), seed=50).train
    sample = sb.ScoreSample(train.scores, train.weights)
    result = sb.optimize_partition(sample, n_bins=n_bins, criterion=PROFILED)
    bound = sb.efficient_score_bound(sample, interest=0, n_bins=n_bins, tighten=True)
    assert 0 <= result.certified_gap <= 1e-6
    assert bound.gap_to(result) == pytest.approx(result.certified_gap, abs=1e-10)


@pytest.mark.parametrize(
    ("table", "n_bins", "gap"),
    [
        (lambda: datasets.peak(100_000), 8, 1e-6),
        (lambda: datasets.gaussian(100_000, 3), 8, 1e-5),
        (lambda: datasets.gaussian(20_000, 6), 7, 1e-5),
        (lambda: datasets.templates(100_000, 6), 16, 1e-5),
        (lambda: datasets.templates(20_000, 4), 6, 1e-5),
        (lambda: datasets.heavy_tails(100_000, 4), 12, 1e-5),
        (lambda: datasets.templates(20_000, 12), 16, 1e-3),
        (lambda: datasets.gaussian(20_000, 12), 16, 1e-3),
    ],
)
def test_the_default_closes_the_gap(table, n_bins, gap):
    scores, weights = table()
    result = sb.optimize_partition(scores, weights=weights, n_bins=n_bins, criterion=PROFILED)
    assert result.exchange_stable
    assert result.certified_gap <= gap


def test_gap_to_refuses_a_partition_that_the_ceiling_does_not_cover():
    scores, weights = datasets.peak(200)
    bound = sb.efficient_score_bound(scores, interest=0, weights=weights, n_bins=4)
    constrained = sb.ProfiledDOptimality(0, constraints={1: 0.1})
    for change, message in [
        ({"criterion": None}, "ProfiledDOptimality"),
        ({"criterion": constrained}, "prior"),
        ({"n_bins": 5}, "5 bins"),
        ({"weights": weights[::-1]}, "other weights"),
    ]:
        call = {"weights": weights, "n_bins": 4, "criterion": PROFILED} | change
        with pytest.raises(sb.ContractError, match=message):
            bound.gap_to(sb.optimize_partition(scores, **call))
