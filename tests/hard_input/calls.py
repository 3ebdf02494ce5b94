"""The public calls under common signatures, and an exact recomputation to check them by."""

from functools import partial
from typing import NamedTuple

import mpmath
import numpy as np
import pytest

import scorebin as sq
from scorebin import certify, information

S = np.random.default_rng(0).normal(size=(300, 3))
LABELS = np.argmax(S @ np.random.default_rng(1).normal(size=(3, 5)), axis=1)
PROFILED = sq.ProfiledDOptimality(0)
SOFT = sq.SoftVoronoiConfig(max_iter=30)
SHORT_PROOF = certify.CertificationConfig(max_nodes=1000, max_rows=512)


class Found(NamedTuple):
    labels: np.ndarray
    retention: float
    is_profiled: bool
    result: object


def partition(scores, weights=None, n_bins=5, **options):
    result = sq.optimize_partition(scores, weights=weights, n_bins=n_bins, **options)
    return Found(result.labels, result.retention, "criterion" in options, result)


def rule(scores, weights=None, n_bins=5, **options):
    source = scores if weights is None else sq.ScoreSample(scores, weights)
    result = sq.fit_quantizer(source, n_bins=n_bins, **options)
    assert np.array_equal(result.predict_scores(scores), result.labels)
    report = result.train_profiled_report or result.train_report
    return Found(result.labels, report.retention, "criterion" in options, result)


def proof(scores, weights=None, n_bins=5, **options):
    result = certify.certify_partition(
        scores, weights=weights, n_bins=n_bins, config=SHORT_PROOF, **options
    )
    return Found(result.labels, result.retention, False, result)


def ceiling(scores, weights=None, n_bins=5, **options):
    return sq.efficient_score_bound(scores, weights=weights, n_bins=n_bins, interest=0, **options)


def budget(scores, weights=None, n_bins=5, **options):
    return sq.scan_bin_budget(
        scores if weights is None else sq.ScoreSample(scores, weights), n_bins=[n_bins], **options
    )


PLAIN_SOLVERS = {
    "partition": partition,
    "lloyd": partial(partition, config=sq.MahalanobisLloydConfig()),
    "rule": rule,
    "kmeans": partial(rule, config=sq.KMeansConfig()),
    "soft": partial(rule, config=SOFT),
    "proof": proof,
}
PROFILED_SOLVERS = {
    "profiled partition": partial(partition, criterion=PROFILED),
    "profiled exchange": partial(partition, criterion=PROFILED, config=sq.DExchangeConfig()),
    "profiled rule": partial(rule, criterion=PROFILED),
    "profiled soft": partial(rule, criterion=PROFILED, config=SOFT),
}
SOLVERS = PLAIN_SOLVERS | PROFILED_SOLVERS
CEILINGS = {"ceiling": ceiling, "tight ceiling": partial(ceiling, tighten=True)}
SEARCHES = SOLVERS | CEILINGS | {"budget": budget}

# Each maps scores, labels and weights to a retention.
PLAIN_REPORTS = {
    "report": lambda s, b, w: sq.information_report(s, b, w).retention,
    "uncertainty": lambda s, b, w: sq.retention_uncertainty(s, b, weights=w).estimate,
    "stability": lambda s, b, w: certify.exchange_stability_report(s, b, weights=w).retention,
}
PROFILED_REPORTS = {
    "profiled report": lambda s, b, w: (
        sq.profiled_information_report(s, b, weights=w, interest=0).retention
    ),
    "profiled uncertainty": lambda s, b, w: (
        sq.retention_uncertainty(s, b, weights=w, criterion=PROFILED).estimate
    ),
    "profiled stability": lambda s, b, w: (
        certify.exchange_stability_report(s, b, weights=w, criterion=PROFILED).retention
    ),
}
REPORTS = PLAIN_REPORTS | PROFILED_REPORTS
MATRICES = {
    "fisher": lambda s, _, w: sq.fisher_information(s, w),
    "binned": lambda s, b, w: sq.binned_fisher_information(s, b, w),
    "fractional": lambda s, b, w: information.fractional_fisher_information(s, np.eye(5)[b], w),
}


def each(name, calls):
    return pytest.mark.parametrize(name, calls.values(), ids=calls)


def exact_retention(scores, labels, weights=None, is_profiled=False):
    """The retention by its definition, in 100 digits."""
    with mpmath.workdps(100):
        precise = np.frompyfunc(mpmath.mpf, 1, 1)
        scores = precise(np.asarray(scores, dtype=float).reshape(len(labels), -1))
        weights = precise(np.ones(len(labels)) if weights is None else weights)
        weighted = scores * weights[:, None]
        binned = 0
        for rows in (labels == label for label in np.unique(labels)):
            total = weighted[rows].sum(axis=0)
            binned = binned + np.outer(total, total) / weights[rows].sum()

        def volume(matrix):
            whole = mpmath.det(matrix.tolist())
            return whole / mpmath.det(matrix[1:, 1:].tolist()) if is_profiled else whole

        ratio = volume(binned) / volume(weighted.T @ scores)
        return float(ratio if is_profiled else mpmath.root(ratio, scores.shape[1]))


def same_groups(labels, others):
    """Whether two labellings differ only in the numbers of their bins."""
    return len(set(zip(labels, others, strict=True))) == len(set(labels)) == len(set(others))
