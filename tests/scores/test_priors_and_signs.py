"""Constraints and signed weights, through every solver and report."""

import numpy as np
import pytest

import scorebin as sb
from scorebin import datasets
from scorebin.certify import exchange_stability_report
from tests import oracles

PROFILED = sb.ProfiledDOptimality(0)


def profiled_information(information):
    return 1 / np.linalg.inv(information)[0, 0]


def test_eight_bins_and_a_hundred_constrained_nuisances():
    rng = np.random.default_rng(0)
    base, weights = datasets.templates(8000, 4)
    scores = np.column_stack([base[:, 0], 0.02 * np.tanh(base @ rng.normal(size=(4, 100)))])
    sample = sb.ScoreSample(scores, weights)
    criterion = sb.ProfiledDOptimality(0, constraints=dict.fromkeys(range(1, 101), 1.0))
    prior = np.diag([0.0] + [1.0] * 100)
    result = sb.optimize_partition(sample, n_bins=8, criterion=criterion)
    kept = profiled_information(oracles.binned_information(scores, weights, result.labels, prior))
    assert result.objective == pytest.approx(np.log(kept))
    assert result.exchange_stable
    assert result.certified_gap < 1e-3
    fit = sb.fit_quantizer(sample, n_bins=8, criterion=criterion)
    assert result.retention - 0.01 < fit.retention <= result.retention + 1e-4
    with pytest.raises(sb.RefusalError, match="bins"):
        sb.optimize_partition(sample, n_bins=8, criterion=PROFILED)


def test_a_luminosity_nuisance_that_is_the_sum_of_the_others():
    base, weights = datasets.peak(2000)
    scores = np.column_stack([base, base.sum(axis=1)])
    with pytest.raises(sb.ContractError, match="explain column 0 completely"):
        sb.optimize_partition(scores, weights=weights, n_bins=4, criterion=PROFILED)
    criterion = sb.ProfiledDOptimality(0, constraints={3: 0.02})
    prior = np.diag([0, 0, 0, 0.02**-2])
    result = sb.optimize_partition(scores, weights=weights, n_bins=4, criterion=criterion)
    free = sb.optimize_partition(base, weights=weights, n_bins=4, criterion=PROFILED)
    # Luminosity only adds its variance to that of the signal.
    assert np.exp(-result.objective) == pytest.approx(np.exp(-free.objective) + 0.02**2)
    report = sb.profiled_information_report(
        scores, result.labels, interest=0, weights=weights, prior=prior
    )
    assert report.objective == pytest.approx(result.objective)


@pytest.mark.parametrize(
    "config", [None, sb.MahalanobisLloydConfig(), sb.SoftVoronoiConfig(max_iter=100)]
)
def test_a_strong_prior_turns_the_bins_to_the_other_column(config):
    scores = np.random.default_rng(0).normal(size=(4000, 2))
    prior = np.diag([0, 1e7])
    fit = sb.fit_quantizer(scores, n_bins=4, criterion=sb.DOptimality(prior), config=config)
    alone = sb.fit_quantizer(scores[:, 0], n_bins=4)
    assert fit.train_report.fisher_binned[0, 0] == pytest.approx(
        alone.train_report.fisher_binned[0, 0], rel=5e-3
    )
    expected = oracles.binned_information(scores, np.ones(4000), fit.labels, prior)
    np.testing.assert_allclose(fit.evaluate_scores(scores).fisher_binned, expected, rtol=1e-9)


def signed(n_rows, negative_share, seed=0):
    scores, weights = datasets.templates(n_rows, 3, seed)
    is_negative = np.random.default_rng(seed + 100).uniform(size=n_rows) < negative_share
    return scores, np.where(is_negative, -weights, weights), weights


def test_reports_take_signed_weights_as_they_are():
    scores, weights, _ = signed(3000, 0.2)
    labels = np.argsort(np.argsort(scores[:, 1])) // 600
    report = sb.information_report(scores, labels, weights)
    np.testing.assert_allclose(report.fisher_unbinned, scores.T @ (weights[:, None] * scores))
    expected = oracles.binned_information(scores, weights, labels)
    np.testing.assert_allclose(report.fisher_binned, expected)
    profiled = sb.profiled_information_report(scores, labels, interest=0, weights=weights)
    assert profiled.schur_binned[0, 0] == pytest.approx(profiled_information(expected))


@pytest.mark.parametrize("negative_share", [0.1, 0.3])
@pytest.mark.parametrize("criterion", [None, PROFILED])
def test_solvers_do_not_exploit_negative_weights(criterion, negative_share):
    scores, weights, sizes = signed(30_000, negative_share)
    sample, clean = sb.ScoreSample(scores, weights), sb.ScoreSample(scores, sizes)
    result = sb.optimize_partition(sample, n_bins=6, criterion=criterion)
    fit = sb.fit_quantizer(sample, n_bins=6, criterion=criterion)
    honest = sb.optimize_partition(clean, n_bins=6, criterion=criterion).retention
    for found in (result, fit):
        net = np.bincount(found.labels, weights) / np.bincount(found.labels, sizes)
        assert net.min() > 0.4 * (1 - 2 * negative_share)
        assert found.retention == pytest.approx(honest, abs=0.02)
    if criterion is None:
        assert np.array_equal(result.compile_quantizer().predict_scores(scores), result.labels)
    else:
        bound = sb.efficient_score_bound(sample, interest=0, n_bins=6, tighten=True)
        assert 0 <= bound.gap_to(result) < 1e-3
    scan = exchange_stability_report(sample, result.labels, criterion=criterion)
    assert scan.best_gain < 1e-3


@pytest.mark.parametrize(
    "config", [sb.KMeansConfig(), sb.SoftVoronoiConfig(max_iter=50), sb.ScalarDPConfig()]
)
def test_every_rule_solver_takes_signed_weights(config):
    scores, weights, _ = signed(5000, 0.15)
    fit = sb.fit_quantizer(sb.ScoreSample(scores[:, 1], weights), n_bins=5, config=config)
    np.testing.assert_allclose(fit.train_report.bin_weights, np.bincount(fit.labels, weights))
    assert fit.train_report.bin_weights.min() > 0
    assert 0.95 < fit.retention < 1


def test_information_or_a_bin_that_is_not_positive_is_refused():
    scores = np.array([[1.0], [1.1], [0.9], [10.0]])
    with pytest.raises(sb.ContractError, match="information of this sample is not positive"):
        sb.optimize_partition(scores, weights=[1, 1, 1, -1], n_bins=2)
    with pytest.raises(sb.ContractError, match="bin 1 has a net weight of -1"):
        sb.information_report(scores, [0, 0, 1, 0], [1, 1, -1, 1])


def test_a_large_signed_table_keeps_its_sums_and_its_positive_twins_retention():
    scores, weights = datasets.templates(150_000, 3)
    signed = np.where(np.arange(len(weights)) % 9, weights, -weights)
    result = sb.optimize_partition(scores, weights=signed, n_bins=6, criterion=PROFILED)
    # The solver's value comes from the merged groups, the oracle's from the rows.
    kept = profiled_information(oracles.binned_information(scores, signed, result.labels))
    assert result.objective_history[-1] == pytest.approx(np.log(kept), abs=1e-9)
    twin = sb.optimize_partition(scores, weights=weights, n_bins=6, criterion=PROFILED)
    assert result.retention == pytest.approx(twin.retention, abs=5e-3)


def test_signed_copies_that_net_to_equal_weights():
    scores, _ = datasets.templates(200, 3)
    result = sb.optimize_partition(np.r_[scores, scores], weights=np.repeat([2, -1], 200), n_bins=5)
    assert result.retention == pytest.approx(sb.optimize_partition(scores, n_bins=5).retention)
