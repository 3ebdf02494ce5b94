"""Units, offsets, outliers and extreme weights must not change the answer."""

import itertools
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

import scorebin as sq
from scorebin import information

from .calls import (
    CEILINGS,
    LABELS,
    MATRICES,
    PLAIN_REPORTS,
    PLAIN_SOLVERS,
    PROFILED,
    PROFILED_REPORTS,
    REPORTS,
    SOLVERS,
    S,
    budget,
    each,
    exact_retention,
    partition,
    proof,
    rule,
    same_groups,
)

WEIGHTS = np.random.default_rng(2).lognormal(sigma=0.5, size=300)
UNITS = np.array([1e9, 1, 1e-9])
TYPES = {
    "units": (S, S * UNITS),
    "integer": (np.round(S * 1000), np.round(S * 1000).astype(np.int16)),
    "float32": (S.astype(np.float32).astype(float), S.astype(np.float32)),
    "long double": (S, S.astype(np.longdouble)),
    "big-endian": (S, S.astype(">f8")),
}
ILL_CONDITIONED = {
    "offset": (S + 1e6, None),
    "outlier": (np.vstack([[1e7] * 3, S[1:]]), None),
    "heavy weight": (S, np.r_[1e12, np.ones(299)]),
    "close columns": (np.column_stack([S[:, 0], S[:, 1], S[:, 1] + 1e-3 * S[:, 2]]), None),
    "close to the interest": (np.column_stack([S[:, 1] + 1e-3 * S[:, 0], S[:, 1:]]), None),
    "heavy zero": (np.vstack([[0.0] * 3, S[1:]]), np.r_[1e18, np.ones(299)]),
}
DEPENDENT = {
    "copy": np.column_stack([S, S[:, 2]]),
    "sum": np.column_stack([S, 0.1 * S[:, 1] + 3 * S[:, 2]]),
    "float32 sum": np.column_stack([S, 0.1 * S[:, 1] + 3 * S[:, 2]]).astype(np.float32),
    "widened sum": np.column_stack([S, (S[:, 1] + S[:, 2]).astype(np.float32)]),
    "zero": np.column_stack([S, np.zeros(300)]),
}


@each("pair", TYPES)
class TestTypesAndUnits:
    @each("solve", SOLVERS)
    def test_solvers(self, solve, pair):
        clean, awkward = map(solve, pair)
        assert awkward.retention == pytest.approx(clean.retention, abs=1e-9)
        assert getattr(awkward.result, "rank", 3) == 3

    @each("report", REPORTS)
    def test_reports(self, report, pair):
        clean, awkward = (report(scores, LABELS, None) for scores in pair)
        assert awkward == pytest.approx(clean, rel=1e-12)

    @each("bound", CEILINGS)
    def test_ceilings(self, bound, pair):
        clean, awkward = map(bound, pair)
        assert awkward.retention == pytest.approx(clean.retention, abs=1e-7)

    def test_budget(self, pair):
        clean, awkward = (budget(scores).train_retention for scores in pair)
        assert awkward == pytest.approx(clean)


def test_the_clean_table_keeps_what_it_should():
    assert partition(S).retention == pytest.approx(0.57, abs=0.015)


@each("matrix", MATRICES)
def test_matrices_carry_the_units(matrix):
    scaled = matrix(S * UNITS, LABELS, WEIGHTS) / np.outer(UNITS, UNITS)
    np.testing.assert_allclose(scaled, matrix(S, LABELS, WEIGHTS), rtol=1e-11)


@each("table", ILL_CONDITIONED)
class TestIllConditioned:
    @each("solve", SOLVERS)
    def test_solvers(self, solve, table):
        found = solve(*table)
        exact = exact_retention(table[0], found.labels, table[1], found.is_profiled)
        assert found.retention == pytest.approx(exact, rel=1e-7)
        assert found.retention > 0.5
        assert getattr(found.result, "rank", 3) == 3

    def test_reports(self, table):
        scores, weights = table
        labels = partition(scores, weights).labels
        for reports, is_profiled in [(PLAIN_REPORTS, False), (PROFILED_REPORTS, True)]:
            exact = exact_retention(scores, labels, weights, is_profiled)
            for report in reports.values():
                assert report(scores, labels, weights) == pytest.approx(exact, rel=1e-7)

    @each("bound", CEILINGS)
    def test_no_ceiling_is_below_an_achieved_objective(self, bound, table):
        best = partition(*table, criterion=PROFILED).result
        assert bound(*table).upper_bound >= best.objective
        assert bound(*table).gap_to(best) >= 0
        assert best.certified_gap >= 0

    def test_no_proof_is_below_an_achieved_objective(self, table):
        small = table[0][:14], None if table[1] is None else table[1][:14]
        certificate = proof(*small, n_bins=4, incumbent=np.arange(14) % 4).result
        assert certificate.upper_bound >= partition(*small, n_bins=4).result.objective - 1e-8


@each("scores", DEPENDENT)
class TestDependentColumns:
    @each("solve", SOLVERS)
    def test_solvers(self, solve, scores):
        found = solve(scores)
        assert found.retention == pytest.approx(solve(S).retention, abs=1e-6)
        assert getattr(found.result, "rank", 3) == 3

    @each("report", REPORTS)
    def test_reports(self, report, scores):
        assert report(scores, LABELS, None) == pytest.approx(report(S, LABELS, None), abs=1e-6)

    @each("bound", CEILINGS)
    def test_ceilings(self, bound, scores):
        assert bound(scores).upper_bound == pytest.approx(bound(S).upper_bound, abs=1e-5)

    def test_efficient_scores(self, scores):
        found, clean = (information.efficient_scores(table, interest=0) for table in (scores, S))
        assert found == pytest.approx(clean, abs=1e-6)


@pytest.mark.parametrize("factor", [1e-300, 1e300])
class TestScaledWeights:
    @each("solve", SOLVERS)
    def test_solvers(self, solve, factor):
        clean, scaled = solve(S, WEIGHTS), solve(S, WEIGHTS * factor)
        assert np.array_equal(scaled.labels, clean.labels)
        assert scaled.retention == pytest.approx(clean.retention, rel=1e-9)

    @each("report", REPORTS)
    def test_reports(self, report, factor):
        assert report(S, LABELS, WEIGHTS * factor) == pytest.approx(report(S, LABELS, WEIGHTS))

    @each("matrix", MATRICES)
    def test_matrices(self, matrix, factor):
        assert matrix(S, LABELS, WEIGHTS * factor) / factor == pytest.approx(
            matrix(S, LABELS, WEIGHTS)
        )

    @each("bound", CEILINGS)
    def test_ceilings(self, bound, factor):
        shift = bound(S, WEIGHTS * factor).upper_bound - bound(S, WEIGHTS).upper_bound
        assert shift == pytest.approx(np.log(factor), abs=1e-6)

    def test_errors(self, factor):
        clean, scaled = (
            sq.retention_uncertainty(S, LABELS, weights=WEIGHTS * f) for f in (1, factor)
        )
        assert scaled.standard_error == pytest.approx(clean.standard_error)

    @pytest.mark.parametrize("name", ["rule.json", "rule.sqz"])
    def test_saved_rules(self, name, factor, tmp_path):
        found = rule(S * UNITS, WEIGHTS * factor)
        loaded = sq.Quantizer.load(found.result.quantizer.save(tmp_path / name))
        assert np.array_equal(loaded.predict_scores(S * UNITS), found.labels)


def scalar_ceiling(values, weights=None, n_bins=5):
    """A nuisance that is always zero leaves the scalar problem."""
    scores = np.column_stack([values, np.zeros(len(values))])
    return sq.efficient_score_bound(scores, weights=weights, n_bins=n_bins, interest=0)


SCALAR_SOLVERS = {
    "programme": partial(rule, config=sq.ScalarDPConfig()),
    "partition": partition,
    "rule": rule,
    "ceiling": scalar_ceiling,
}
X = S[:16, 0]
SCALAR_TABLES = {
    "offset": X + 1e8,
    "two groups": X + 1e8 * (np.arange(16) % 2),
    "outlier": np.r_[-1e9, X[1:]],
}


def squared_error(groups):
    return sum(sum(x * x for x in group) - sum(group) ** 2 / len(group) for group in groups)


@each("values", SCALAR_TABLES)
@each("solve", SCALAR_SOLVERS)
def test_scalar_optima_are_exact(solve, values):
    exact = np.array([Fraction(value) for value in values])
    cuts = itertools.combinations(range(1, len(values)), 3)
    optimum = min(squared_error(np.split(np.sort(exact), at)) for at in cuts)
    labels = solve(values, n_bins=4).labels
    assert squared_error([exact[labels == label] for label in range(4)]) == optimum


@each("solve", PLAIN_SOLVERS | SCALAR_SOLVERS)
class TestTinyTables:
    def test_equal_rows_stay_together(self, solve):
        values = [0, 3, 3, 3, 3, 9]
        assert same_groups(solve(values, n_bins=3).labels, values)
        with pytest.raises(sq.ContractError, match="3 distinct"):
            solve(values, n_bins=4)

    def test_light_rows_follow_the_heavy_ones(self, solve):
        labels = solve([0, 0, 4, 4, 500, 500], [1e7] * 4 + [1e-7] * 2, n_bins=2).labels
        assert same_groups(labels, [0, 0, 1, 1, 1, 1])


@each("solve", SOLVERS | CEILINGS)
def test_a_far_row_without_weight_changes_nothing_and_gets_a_label(solve):
    clean = solve(S, WEIGHTS)
    padded = solve(np.vstack([[1e9] * 3, S]), np.r_[0, WEIGHTS])
    assert np.array_equal(padded.labels[1:], clean.labels)
    assert 0 <= padded.labels[0] < 5
    assert padded.retention == pytest.approx(clean.retention, rel=1e-9)


@each("report", REPORTS | MATRICES)
def test_reports_ignore_a_row_without_weight(report):
    padded = report(np.vstack([[1e9] * 3, S]), np.r_[0, LABELS], np.r_[0, WEIGHTS])
    assert padded == pytest.approx(report(S, LABELS, WEIGHTS))


COPIES = np.arange(300) % 3 + 1


@each("report", REPORTS | MATRICES)
def test_a_weight_counts_as_copies_in_reports(report):
    repeated = report(S.repeat(COPIES, axis=0), LABELS.repeat(COPIES), None)
    assert repeated == pytest.approx(report(S, LABELS, COPIES))


# The default profiled rule is chosen on held-out rows, of which copies give it more.
@each(
    "solve",
    {name: solve for name, solve in (SOLVERS | CEILINGS).items() if name != "profiled rule"},
)
def test_a_weight_counts_as_copies_in_solvers(solve):
    scores, copies = S[:40], COPIES[:40]
    weighted, repeated = solve(scores, copies), solve(scores.repeat(copies, axis=0))
    assert np.array_equal(repeated.labels, weighted.labels.repeat(copies))


@pytest.mark.parametrize(
    "config", [None, sq.ScalarDPConfig(), sq.KMeansConfig(), sq.SoftVoronoiConfig(max_iter=20)]
)
@pytest.mark.parametrize("far", [1e18, 1e200])
def test_far_values_go_to_the_outermost_bins(config, far):
    found = rule(S[:, 0], config=config)
    outermost = found.labels[[S[:, 0].argmin(), S[:, 0].argmax()]]
    assert np.array_equal(found.result.predict_scores([-far, far]), outermost)
