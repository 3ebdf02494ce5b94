"""The exchange, against trying every move and every labelling."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scorebin as sb
from scorebin import datasets
from scorebin.certify import exchange_stability_report
from tests import oracles

INTERESTS = [(), (0,), (2,), (3, 1)]


def criterion_for(interest, prior=None):
    return sb.ProfiledDOptimality(interest, prior=prior) if interest else sb.DOptimality(prior)


def small_table(seed, n_rows=40, n_columns=4):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(2, n_columns))
    prior = root.T @ root if seed % 2 else None
    return rng.normal(0.3, size=(n_rows, n_columns)), rng.lognormal(size=n_rows), prior


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000), interest=st.sampled_from(INTERESTS))
def test_the_scan_finds_the_best_move_of_any_labelling(seed, interest):
    scores, weights, prior = small_table(seed)
    labels = np.random.default_rng(seed).permutation(40) % 6
    gain, row, to = oracles.best_single_move(scores, weights, labels, interest, prior)
    criterion = criterion_for(interest, prior)
    report = exchange_stability_report(scores, labels, weights=weights, criterion=criterion)
    assert report.best_gain == pytest.approx(gain, abs=1e-9)
    assert report.best_move == (row, to)


CONFIGS = [
    None,
    sb.DExchangeConfig(seed=3, solver_restarts=2),
    sb.DExchangeConfig(init="random"),
    sb.DExchangeConfig(init="random", batch_moves=False),
    sb.DExchangeConfig(init="random", first_improvement=True),
    sb.MahalanobisLloydConfig(),
]


@pytest.mark.parametrize("interest", INTERESTS)
@pytest.mark.parametrize("seed", range(len(CONFIGS)))
def test_a_stable_result_has_no_move_that_gains(seed, interest):
    scores, weights, prior = small_table(seed)
    criterion = criterion_for(interest, prior)
    result = sb.optimize_partition(
        scores, weights=weights, n_bins=6, criterion=criterion, config=CONFIGS[seed]
    )
    gain, _, _ = oracles.best_single_move(scores, weights, result.labels, interest, prior)
    assert result.exchange_stable
    assert gain < 1e-10
    assert result.best_remaining_gain == pytest.approx(gain, abs=1e-9)
    assert (np.diff(result.objective_history) > 0).all()
    assert result.objective_history[-1] == pytest.approx(result.objective, abs=1e-9)
    kept = oracles.objective(scores, weights, result.labels, interest, prior)
    unbinned = oracles.objective(scores, weights, np.arange(40), interest, prior)
    assert result.objective == pytest.approx(kept if interest else kept - unbinned, abs=1e-9)
    assert result.retention == pytest.approx(np.exp((kept - unbinned) / (len(interest) or 4)))


def test_a_row_that_dwarfs_its_bin_is_scanned_too():
    scores, weights, _ = small_table(0, n_rows=12, n_columns=2)
    weights[0], scores[0] = 1e8, scores[0] * 1e-4
    labels = np.array([0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 2])
    scores[1:3] += 5
    gain, row, to = oracles.best_single_move(scores, weights, labels)
    report = exchange_stability_report(scores, labels, weights=weights)
    assert report.best_gain == pytest.approx(gain, rel=1e-6)
    assert report.best_move == (row, to)


@pytest.mark.parametrize("interest", [(), (0,)])
@pytest.mark.parametrize("seed", range(4))
def test_the_default_finds_the_global_optimum_of_tiny_tables(seed, interest):
    scores, weights, prior = small_table(seed, n_rows=8, n_columns=2)
    labellings = oracles.all_labellings(8, 3)
    best = max(oracles.objective(scores, weights, one, interest, prior) for one in labellings)
    criterion = criterion_for(interest, prior)
    labels = sb.optimize_partition(scores, weights=weights, n_bins=3, criterion=criterion).labels
    assert oracles.objective(scores, weights, labels, interest, prior) == pytest.approx(best)


def test_single_moves_take_the_best_one_each_scan():
    scores, weights, _ = small_table(2)
    labels = np.arange(40) % 6
    _, row, to = oracles.best_single_move(scores, weights, labels)
    config = sb.DExchangeConfig(batch_moves=False, max_iter=1)
    result = sb.optimize_partition(
        scores, weights=weights, n_bins=6, config=config, initial_labels=labels
    )
    assert np.flatnonzero(result.labels != labels).tolist() == [row]
    assert (result.labels[row], result.accepted_moves, result.scans) == (to, 1, 1)
    assert not result.exchange_stable
    with pytest.raises(sb.RefusalError, match="exchange-stable"):
        result.compile_quantizer()


def test_guarded_batch_steps_only_gain_and_skip_the_exchange_on_request():
    scores, weights = datasets.gaussian(2000, 3)
    config = sb.MahalanobisLloydConfig(guard="reject", max_iter=3)
    start = np.digitize(scores[:, 0] * scores[:, 1] + scores[:, 2], [-2, -1, 0, 1, 2])
    result = sb.optimize_partition(
        scores, weights=weights, n_bins=6, config=config, initial_labels=start
    )
    assert result.lloyd_iterations == result.accepted_lloyd_steps == 3
    assert (np.diff(result.objective_history) > 0).all()
    assert not result.exchange_stable


@pytest.mark.parametrize(
    ("table", "n_bins", "peer_retention"),
    [
        (lambda: datasets.peak(100_000), 8, 0.985681),
        (lambda: datasets.gaussian(100_000, 3), 8, 0.644825),
        (lambda: datasets.templates(100_000, 6), 16, 0.904289),
        (lambda: datasets.heavy_tails(100_000, 4), 12, 0.581744),
    ],
)
def test_large_tables_match_scorequant_compile_and_ignore_the_thread_count(
    table, n_bins, peer_retention
):
    scores, weights = table()
    one, many = (
        sb.optimize_partition(
            scores, weights=weights, n_bins=n_bins, execution=sb.ExecutionConfig(n_threads=threads)
        )
        for threads in (1, 3)
    )
    assert one.retention > peer_retention - 1e-4
    assert one.objective == many.objective
    assert np.array_equal(one.labels, many.labels)
    assert np.array_equal(one.compile_quantizer().predict_scores(scores), one.labels)


def test_a_stable_partition_is_nearest_mean_under_a_prior():
    scores, weights, prior = small_table(1, n_rows=500)
    result = sb.optimize_partition(
        scores, weights=weights, n_bins=3, criterion=sb.DOptimality(50 * prior)
    )
    metric = np.linalg.inv(oracles.binned_information(scores, weights, result.labels, 50 * prior))
    offsets = scores[:, None] - result.cell_score_means
    distances = np.einsum("nkp,pq,nkq->nk", offsets, metric, offsets)
    assert np.array_equal(distances.argmin(axis=1), result.labels)
    assert result.geometry.voronoi_consistent
    assert result.geometry.violating_moves == 0


@pytest.mark.parametrize("interest", [(), (0,)])
def test_the_geometry_of_unsettled_labels_matches_a_loop_over_moves(interest):
    scores, weights, _ = small_table(2, n_rows=70, n_columns=3)
    result = sb.optimize_partition(
        scores,
        weights=weights,
        n_bins=5,
        criterion=criterion_for(interest),
        config=sb.DExchangeConfig(max_iter=1, batch_moves=False),
        initial_labels=np.arange(70) % 5,
    )
    labels, totals = result.labels, result.cell_weights
    information = oracles.binned_information(scores, weights, labels)
    inverse = np.linalg.inv(information)
    metric = inverse - (np.pad(np.linalg.inv(information[1:, 1:]), (1, 0)) if interest else 0)
    violations, allowances, gains = [], [], []
    for row, to in np.argwhere(labels[:, None] != np.arange(5)):
        own, other = scores[row] - result.cell_score_means[[labels[row], to]]
        violations.append(own @ metric @ own - other @ metric @ other)
        shares = weights[row] / totals[[labels[row], to]]
        allowances.append(own @ inverse @ own * shares.sum())
        moved = np.where(np.arange(70) == row, to, labels)
        gains.append(np.linalg.det(oracles.binned_information(scores, weights, moved) @ inverse))
    violations = np.array(violations)
    report = result.profiled_geometry or result.geometry
    assert (report.evaluated_moves, report.violating_moves) == (70 * 4, (violations > 0).sum())
    if interest:
        assert report.metric == pytest.approx(metric)
        assert report.maximum_positive_violation == pytest.approx(violations.max())
        assert report.maximum_theoretical_bound == pytest.approx(max(allowances))
        assert report.maximum_bound_residual == pytest.approx((violations - allowances).max())
    else:
        assert report.maximum_voronoi_violation == pytest.approx(violations.max())
        largest = np.log(gains)[violations > 0].max()
        assert report.maximum_violation_gain == pytest.approx(largest)
        assert 0 < report.guaranteed_violation_gain < largest
        assert not report.voronoi_consistent


def test_equal_rows_in_one_bin_move_together_wherever_their_first_copy_is():
    scores, _, _ = small_table(0, n_columns=2)
    labels = np.arange(40) % 3
    repeated = exchange_stability_report(np.r_[scores, scores, scores], np.r_[labels, [0] * 80])
    weighted = exchange_stability_report(
        np.r_[scores, scores], np.r_[labels, [0] * 40], weights=np.repeat([1, 2], 40)
    )
    assert repeated.best_gain == pytest.approx(weighted.best_gain)


def test_the_geometry_counts_equal_rows_once():
    scores, _, _ = small_table(0, n_columns=2)
    repeated = np.concatenate([scores, scores[:7], scores[:3] * [1, -1]])
    result = sb.optimize_partition(repeated, n_bins=3)
    assert result.geometry.evaluated_moves == 43 * 2


def test_reports_are_of_the_rows_as_they_were_at_the_call():
    scores, weights, _ = small_table(0)
    result = sb.optimize_partition(scores, weights=weights, n_bins=5)
    kept = scores.copy()
    scores[:] = 0
    assert np.array_equal(result.compile_quantizer().predict_scores(kept), result.labels)


def test_the_profiled_optimum_need_not_be_nearest_mean():
    """The eight-row witness of the scorequant project, in exact fractions."""
    raw = [(4, -4), (-5, 2), (-1, 0), (-5, -1), (2, -2), (4, 3), (2, 4), (2, -4)]
    rows = np.array([[Fraction(value) for value in row] for row in raw])
    rows -= rows.sum(axis=0) / 8

    def information(labels):
        sums = [(rows[labels == bin].sum(axis=0), int((labels == bin).sum())) for bin in range(3)]
        return sum(np.outer(total, total) / (8 * count) for total, count in sums)

    def profiled(labels):
        (own, cross), (_, nuisance) = information(labels)
        return own - (cross**2 / nuisance if nuisance else 0)

    best = max(oracles.all_labellings(8, 3), key=profiled)
    assert best.tolist() == [0, 1, 2, 1, 2, 0, 0, 2]
    assert profiled(best) == Fraction(20449, 1920)
    (_, cross), (_, nuisance) = information(best)
    efficient = rows[:, 0] - rows[:, 1] * cross / nuisance
    distances = [(efficient[6] - efficient[best == bin].mean()) ** 2 for bin in range(3)]
    assert (distances[0] - distances[2]) / profiled(best) == Fraction(8, 195)

    result = sb.optimize_partition(
        rows.astype(float), weights=[1 / 8] * 8, n_bins=3, criterion=sb.ProfiledDOptimality(0)
    )
    assert profiled(result.labels) == profiled(best)
    assert result.profiled_geometry.maximum_positive_violation == pytest.approx(8 / 195)
    assert result.profiled_geometry.bound_certified
    assert not hasattr(result, "predict_scores")
    with pytest.raises(
        ValueError, match=r"no canonical inductive compilation.*fit_quantizer"
    ) as refusal:
        result.compile_quantizer()
    assert isinstance(refusal.value, RuntimeError)


def test_symmetric_grids_whose_best_bins_are_blind_to_the_nuisance():
    axis = np.linspace(-1, 1, 21)
    scores = np.stack(np.meshgrid(axis + 0.3, axis), axis=-1).reshape(-1, 2)
    result = sb.optimize_partition(scores, n_bins=3, criterion=sb.ProfiledDOptimality(0))
    alone = sb.fit_quantizer(scores[:, 0], n_bins=3, config=sb.ScalarDPConfig())
    assert result.retention == pytest.approx(alone.retention, abs=1e-12)
    assert result.exchange_stable
    assert result.certified_gap < 1e-9
