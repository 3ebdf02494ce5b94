"""Fitted rules, and how they hold on new rows."""

from unittest.mock import patch

import numpy as np
import pytest

import scorebin as sb
from scorebin import datasets, plotting
from scorebin._scores.measure.task import CORE_TUNING
from tests import oracles

PROFILED = sb.ProfiledDOptimality(0)


def on_new_rows(fit, scores, weights):
    labels = fit.predict_scores(scores)
    unbinned = np.linalg.inv(scores.T @ (weights[:, None] * scores))[0, 0]
    return np.exp(oracles.objective(scores, weights, labels, (0,))) * unbinned


def split(table, n_train=20_000):
    scores, weights = table
    train = sb.ScoreSample(scores[:n_train], weights[:n_train])
    return train, (scores[n_train:], weights[n_train:])


HELD_OUT_CASES = [
    (datasets.gaussian, 3, 8, 0.955),
    (datasets.templates, 4, 6, 0.914),
    (datasets.templates, 6, 8, 0.885),
    (datasets.templates, 6, 16, 0.965),
]


@pytest.mark.parametrize(("make", "n_columns", "n_bins", "least"), HELD_OUT_CASES)
def test_the_default_profiled_rule_holds_on_new_rows(make, n_columns, n_bins, least):
    train, new = split(make(220_000, n_columns))
    fit = sb.fit_quantizer(train, n_bins=n_bins, criterion=PROFILED)
    assert on_new_rows(fit, *new) >= least
    assert fit.held_out.method == "cross_validation"
    assert 0 < fit.held_out.standard_error < 0.02
    assert fit.held_out.retention == fit.held_out.candidates[fit.held_out.blend]


@pytest.mark.parametrize(("make", "n_columns"), [(datasets.gaussian, 5), (datasets.templates, 8)])
def test_batch_steps_on_a_large_table_keep_what_the_exchange_does(make, n_columns):
    def fit(train, **options):
        return sb.fit_quantizer(train, n_bins=32, criterion=PROFILED, **options)

    gaps = []
    for seed in (11, 12, 13):
        train, new = split(make(170_000, n_columns, seed), 70_000)
        stepped = fit(train)
        with patch.dict(CORE_TUNING, large_table=1e15):
            gaps.append(on_new_rows(stepped, *new) - on_new_rows(fit(train), *new))
    assert np.mean(gaps) > -1e-3
    assert stepped.held_out.method == "cross_validation"
    serial = fit(train, execution=sb.ExecutionConfig(n_threads=1))
    np.testing.assert_array_equal(serial.labels, stepped.labels)


@pytest.mark.parametrize(("make", "n_columns", "n_bins", "least"), HELD_OUT_CASES)
def test_it_does_so_over_many_seeds(make, n_columns, n_bins, least):
    """A sample can be so lopsided in a nuisance that none of its rules reaches the threshold.

    The default must then be as good as the candidate that hindsight would have chosen.
    """
    retentions = []
    for seed in range(1, 9):
        train, new = split(make(220_000, n_columns, seed))
        options = {"n_bins": n_bins, "criterion": PROFILED}
        retentions.append(on_new_rows(sb.fit_quantizer(train, **options), *new))
        if retentions[-1] < least:
            hindsight = sb.fit_quantizer(train, validation=sb.ScoreSample(*new), **options)
            assert retentions[-1] > max(hindsight.held_out.candidates.values()) - 1e-4
    assert np.mean(retentions) >= least


@pytest.mark.parametrize("with_validation", [False, True])
def test_the_default_profiled_rule_on_the_peak_problem(with_validation):
    problem = datasets.signal_background_shape(sizes=(4000, 2000, 15000), seed=50)
    train, check = (
        sb.ScoreSample(s.scores, s.weights) for s in (problem.train, problem.validation)
    )
    fit = sb.fit_quantizer(
        train, n_bins=4, criterion=PROFILED, validation=check if with_validation else None
    )
    assert on_new_rows(fit, problem.test.scores, problem.test.weights) >= 0.980
    if with_validation:
        expected = on_new_rows(fit, check.scores, check.weights)
        assert fit.held_out.retention == pytest.approx(expected)
        assert fit.validation_profiled_report.retention == pytest.approx(expected)


@pytest.mark.parametrize("seed", [11, 12, 13])
@pytest.mark.parametrize(
    ("make", "n_columns", "n_bins"),
    [(datasets.gaussian, 4, 6), (datasets.templates, 5, 7), (datasets.heavy_tails, 3, 5)],
)
def test_the_default_is_no_worse_than_the_other_rules(make, n_columns, n_bins, seed):
    train, new = split(make(105_000, n_columns, seed), 5000)
    fit = sb.fit_quantizer(train, n_bins=n_bins, criterion=PROFILED)
    config = sb.SoftVoronoiConfig(max_iter=300)
    soft = sb.fit_quantizer(train, n_bins=n_bins, criterion=PROFILED, config=config)
    rivals = [on_new_rows(rule, *new) for rule in (soft, sb.fit_quantizer(train, n_bins=n_bins))]
    assert on_new_rows(fit, *new) >= max(rivals) - 2 * fit.held_out.standard_error


def test_a_partition_says_when_its_retention_will_not_survive():
    train, _ = split(datasets.templates(220_000, 4))
    fragile = sb.optimize_partition(train, n_bins=6, criterion=PROFILED)
    assert fragile.retention > 0.93
    assert fragile.profiled_report.expected_retention < 0.6
    assert "expected_on_new_rows" in repr(fragile)
    sound = sb.optimize_partition(
        sb.ScoreSample(*datasets.peak(4000)), n_bins=4, criterion=PROFILED
    )
    assert sound.profiled_report.expected_retention == pytest.approx(sound.retention, abs=1e-3)


def test_too_few_rows_to_validate_give_the_plain_rule():
    scores = np.random.default_rng(0).normal(1, size=(7, 2))
    fit = sb.fit_quantizer(scores, n_bins=5, criterion=PROFILED)
    assert fit.held_out is None
    assert len(set(fit.labels)) == 5


@pytest.mark.parametrize("whiten", [True, False])
def test_k_means_ends_at_a_fixed_point_and_reports_its_squared_error(whiten):
    scores, weights = datasets.templates(3000, 4)
    config = sb.KMeansConfig(whiten=whiten, tolerance=0)
    fit = sb.fit_quantizer(sb.ScoreSample(scores, weights), n_bins=6, config=config)
    points = fit.transform.apply(scores)
    means = [np.average(points[fit.labels == k], 0, weights[fit.labels == k]) for k in range(6)]
    np.testing.assert_allclose(fit.centers, means, atol=1e-12)
    error = weights @ ((points - fit.centers[fit.labels]) ** 2).sum(axis=1)
    assert fit.trace.objective[-1] == pytest.approx(error)
    assert fit.retention == pytest.approx(fit.train_report.arithmetic_mean_retention)


@pytest.mark.parametrize("whiten", [True, False])
def test_the_soft_trace_is_the_information_of_the_soft_bins(whiten):
    scores, weights = datasets.peak(1500)
    config = sb.SoftVoronoiConfig(whiten=whiten, max_iter=50, record_every=20)
    sample = sb.ScoreSample(scores, weights)
    fit = sb.fit_quantizer(sample, n_bins=4, criterion=PROFILED, config=config, diagnostics="full")
    trace, points = fit.trace, fit.transform.apply(scores)
    assert trace.steps.tolist() == [0, 20, 40, 50]
    assert trace.temperatures[-1] / trace.temperatures[0] == pytest.approx(0.05)
    assert np.isfinite(trace.train_hard_retention).all()
    for centres, temperature, objective in zip(
        trace.centers, trace.temperatures, trace.objective, strict=True
    ):
        logits = -((points[:, None] - centres) ** 2).sum(axis=2) / (2 * temperature**2)
        shares = np.exp(logits - logits.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        information = sb.information.fractional_fisher_information(scores, shares, weights)
        assert objective == pytest.approx(-np.log(np.linalg.inv(information)[0, 0]), abs=1e-5)
    assert fit.hardening_gap == pytest.approx(trace.soft_retention[-1] - fit.retention)


@pytest.mark.parametrize("n_columns", [1, 2, 3, 4, 5, 9])
def test_prediction_is_the_documented_formula(n_columns):
    scores, _ = datasets.gaussian(1003, n_columns)
    rule = sb.fit_quantizer(scores[:500], n_bins=12).quantizer
    offsets = (scores @ rule.transform.matrix)[:, None] - rule.centers
    expected = np.einsum("nkp,pq,nkq->nk", offsets, rule.metric, offsets).argmin(axis=1)
    assert np.array_equal(rule.predict_scores(scores), expected)


@pytest.mark.parametrize("criterion", [None, PROFILED])
def test_the_budget_scan(criterion):
    sample = sb.ScoreSample(*datasets.peak(3000))
    scan = sb.scan_bin_budget(sample, n_bins=[8, 2, 3, 4, 6], target=0.97, criterion=criterion)
    assert scan.n_bins.tolist() == [2, 3, 4, 6, 8]
    assert scan.train_retention[0] == scan.held_out_retention[0] == 0
    assert (
        scan.train_retention[2] == sb.fit_quantizer(sample, n_bins=4, criterion=criterion).retention
    )
    assert (scan.train_retention <= scan.ceiling).all()
    np.testing.assert_allclose(scan.held_out_retention, scan.train_retention, atol=0.005)
    assert scan.smallest_budget == (4 if criterion else 6)
    assert f"{scan.smallest_budget} bins reach" in str(scan)
    (ax,) = plotting.plot_bin_budget(scan).axes
    np.testing.assert_array_equal(ax.lines[0].get_ydata()[1:], scan.ceiling[1:])


LAYOUTS = {
    "float32": lambda scores: scores.astype(np.float32),
    "Fortran order": np.asfortranarray,
    "mixed columns": lambda scores: {
        at: column.astype(np.float32 if at % 2 else np.float64)
        for at, column in enumerate(scores.T)
    },
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("n_columns", "n_bins"), [(1, 1), (3, 5), (6, 9)])
def test_prediction_reads_any_layout_and_names_a_bad_entry(layout, n_columns, n_bins):
    scores = np.random.default_rng(0).normal(1, size=(1003, n_columns)).astype(np.float32)
    scores = scores.astype(np.float64)
    rule = sb.fit_quantizer(scores[:300], n_bins=n_bins).quantizer
    offsets = (scores @ rule.transform.matrix)[:, None] - rule.centers
    nearest = np.einsum("nkp,pq,nkq->nk", offsets, rule.metric, offsets).argmin(axis=1)
    assert np.array_equal(rule.predict_scores(layout(scores)), nearest)
    for bad, name in [(np.nan, "NaN"), (-np.inf, "an infinity")]:
        scores[1001, -1] = bad
        with pytest.raises(sb.ContractError, match=f"{name}.* at row 1001"):
            rule.predict_scores(layout(scores))


def test_a_profiled_rule_gains_from_half_a_million_rows():
    scores, weights = datasets.templates(800_000, 3)
    few, many = (
        sb.fit_quantizer(sb.ScoreSample(scores[:n], weights[:n]), n_bins=6, criterion=PROFILED)
        for n in (10_000, 500_000)
    )
    new = scores[500_000:], weights[500_000:]
    assert on_new_rows(many, *new) > on_new_rows(few, *new)


def test_the_scalar_programme_counts_distinct_rows_against_its_cap():
    values = np.arange(100.0) % 10
    assert sb.fit_quantizer(values, n_bins=3, config=sb.ScalarDPConfig(max_rows=10)).n_bins == 3
    with pytest.raises(sb.ContractError, match="max_rows=9"):
        sb.fit_quantizer(values, n_bins=3, config=sb.ScalarDPConfig(max_rows=9))


def test_an_outlier_in_a_nuisance_gets_no_bin_of_its_own():
    scores, weights = datasets.gaussian(110_000, 3)
    scores[0] = [1, 0, 100]
    train, new = sb.ScoreSample(scores[:10_000]), (scores[10_000:], weights[10_000:])
    fit = sb.fit_quantizer(train, n_bins=8, criterion=PROFILED)
    clean = sb.fit_quantizer(scores[1:10_000], n_bins=8, criterion=PROFILED)
    assert np.bincount(fit.labels).min() > 10
    assert on_new_rows(fit, *new) > on_new_rows(clean, *new) - 0.02
