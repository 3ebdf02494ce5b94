"""Bad input gets an ordinary exception that names the cause and the place."""

import numpy as np
import pandas as pd
import pytest

import scorebin as sq
from scorebin import information, ratios
from scorebin._base.input import MAX_COLUMNS
from scorebin._base.settings import MAX_BINS

from .calls import (
    CEILINGS,
    LABELS,
    MATRICES,
    PROFILED,
    PROFILED_REPORTS,
    PROFILED_SOLVERS,
    REPORTS,
    SEARCHES,
    SOLVERS,
    S,
    budget,
    each,
    partition,
    proof,
    rule,
)

ONES = np.ones(300)
TAKE_LABELS = {
    **REPORTS,
    "binned": MATRICES["binned"],
    "initial labels": lambda s, b, w: partition(s, w, initial_labels=b),
    "incumbent": lambda s, b, w: proof(s, w, incumbent=b),
}
TAKE_WEIGHTS = {
    **SEARCHES,
    **{
        name: lambda s, w, call=call: call(s, LABELS, w)
        for name, call in (REPORTS | MATRICES).items()
    },
    "efficient": lambda s, w: information.efficient_scores(s, interest=0, weights=w),
    "evaluate": lambda s, w: rule(S).result.evaluate_scores(s, w),
    "validation": lambda s, w: rule(S, validation=s if w is None else sq.ScoreSample(s, w)),
    "sample": sq.ScoreSample,
    "observations": sq.ObservationSample,
}
TAKE_TABLES = {name: lambda s, call=call: call(s, None) for name, call in TAKE_WEIGHTS.items()} | {
    "predict": lambda s: rule(S).result.predict_scores(s),
    "transform": lambda s: rule(S).result.transform.apply(s),
    "components": lambda s: sq.scores_from_components(s, [1, 1, 1]),
    "ratios": ratios.IntensityParameterization([1, 1, 1]).scores,
    "posteriors": lambda s: ratios.ratios_from_posteriors(s, [0.2, 0.3, 0.5]),
    "closure": ratios.ratio_closure_report,
    "provider": lambda s: sq.ScoreFunction(lambda _: s).score([0] * 300),
}


def spoiled(array, value, dtype=float):
    copy = array.astype(dtype)
    copy[(7, 2)[: array.ndim]] = value
    return copy


def spoilings(array, place):
    return [
        (spoiled(array, np.nan), f"NaN.*{place}"),
        (spoiled(array, -np.inf), f"infinity.*{place}"),
        (np.ma.masked_invalid(spoiled(array, np.nan)), f"masked.*{place}"),
        (spoiled(array, 1j, complex), f"complex.*{place}"),
        (spoiled(array, "1.5", object), f"text.*{place}"),
        (spoiled(array, None, object), f"missing.*{place}"),
        (array.astype(str), "text"),
    ]


def assert_refused(call, cases):
    for bad, message in cases:
        with pytest.raises(sq.ContractError, match=message):
            call(bad)


@each("call", TAKE_TABLES)
def test_bad_tables(call):
    frame = pd.DataFrame(spoiled(S, np.nan), columns=["mu", "a", "b"])
    cases = [
        (frame, "row 7, column 'b'"),
        (S[:, :0], "empty"),
        ([], "empty"),
        (np.broadcast_to(0.0, (2**31, 3)), "rows; the limit"),
        (np.broadcast_to(0.0, (2**30, MAX_COLUMNS + 1)), "columns; the limit"),
    ]
    if call is not TAKE_TABLES["predict"]:
        cases.append((S[:0], "empty"))
    assert_refused(call, spoilings(S, "row 7, column 2") + cases)


@each("call", TAKE_WEIGHTS)
def test_bad_weights(call):
    cases = [(ONES[1:], "length 299"), (0 * ONES, "positive sum"), (-ONES, "positive sum")]
    assert_refused(lambda weights: call(S, weights), spoilings(ONES, "row 7") + cases)
    with pytest.raises(sq.ContractError, match="different pandas indexes"):
        call(pd.DataFrame(S).sort_values(0), pd.Series(ONES))


@each("call", TAKE_LABELS)
def test_bad_labels(call):
    cases = [
        (LABELS[1:], "length 299"),
        (spoiled(LABELS, -1, int), "row 7 has the label -1"),
        (spoiled(LABELS, 0.5), "row 7 has the label 0.5"),
        (spoiled(LABELS, 2**62, np.int64), "must be below.*row 7"),
    ]
    assert_refused(lambda labels: call(S, labels, None), spoilings(LABELS, "row 7") + cases)
    with pytest.raises(sq.ContractError, match="different pandas indexes"):
        call(pd.DataFrame(S).sort_values(0), pd.Series(LABELS), None)


@each("search", SEARCHES)
def test_bad_bin_counts(search):
    cases = [(2**62, "at most 4,096"), (MAX_BINS + 1, "at most 4,096"), (0, "at least 1")]
    assert_refused(lambda n_bins: search(S, n_bins=n_bins), cases)
    with pytest.raises(sq.ContractError, match="20 distinct rows"):
        search(np.tile(S[:20], (5, 1)), n_bins=21)


@pytest.mark.parametrize(
    "report", [sq.information_report, sq.binned_fisher_information, sq.retention_uncertainty]
)
def test_bad_bin_counts_in_reports(report):
    cases = [(2**62, "at most 4,096"), (4, "below n_bins=4")]
    assert_refused(lambda n_bins: report(S, LABELS, n_bins=n_bins), cases)


@each("solve", {name: solve for name, solve in SOLVERS.items() if name != "kmeans"})
@pytest.mark.parametrize("n_bins", [2, 3])
def test_centred_scores_need_more_bins_than_columns(solve, n_bins):
    with pytest.raises(sq.RefusalError, match="at least 4 bins") as caught:
        solve(S - S.mean(axis=0), n_bins=n_bins)
    assert isinstance(caught.value, sq.ContractError)


@pytest.mark.parametrize("solve", [partition, rule, proof])
def test_with_a_prior_fewer_bins_do(solve):
    criterion = sq.DOptimality(np.diag([0, 100, 100]))
    assert solve(S - S.mean(axis=0), n_bins=2, criterion=criterion).result.retention > 0.3


EXPLAINED = np.column_stack([S[:, 1] - 2 * S[:, 2], S[:, 1:]])


def by_close_nuisances(step):
    return np.column_stack([S[:, 0], S[:, 1], S[:, 1] + step * S[:, 0]])


@each(
    "call",
    PROFILED_SOLVERS
    | CEILINGS
    | {name: TAKE_TABLES[name] for name in [*PROFILED_REPORTS, "efficient"]}
    | {"budget": lambda scores: budget(scores, criterion=PROFILED)},
)
def test_an_interest_that_the_nuisances_explain(call):
    tables = [
        EXPLAINED,
        EXPLAINED.astype(np.float32),
        by_close_nuisances(1e-6),
        by_close_nuisances(1e-2).astype(np.float32),
    ]
    assert_refused(call, [(table, "explain column 0") for table in tables])


@each("bound", CEILINGS)
def test_the_gap_to_a_partition_of_something_else(bound):
    cases = [
        (partition(S[::-1] * 1.001, criterion=PROFILED), "other rows"),
        (partition(S[1:], criterion=PROFILED), "other rows"),
        (partition(S, spoiled(ONES, 2), criterion=PROFILED), "other weights"),
        (partition(S, 2 * ONES, criterion=PROFILED), "other weights"),
        (partition(S, n_bins=6, criterion=PROFILED), "bins"),
        (partition(S, criterion=sq.ProfiledDOptimality(1)), "interest"),
        (partition(S), "ProfiledDOptimality"),
    ]
    assert_refused(lambda found: bound(S).gap_to(found.result), cases)
    assert bound(S).gap_to(partition(S, ONES, criterion=PROFILED).result) >= 0


def test_a_rule_given_another_number_of_columns():
    fitted = rule(S).result
    for call in (fitted.predict_scores, fitted.evaluate_scores, fitted.transform.apply):
        assert_refused(call, [(S[:, :2], "2 columns"), (S[0], "1 columns")])


def test_the_stated_limits_can_be_reached():
    random = np.random.default_rng(0)
    many_bins = sq.fit_quantizer(
        random.normal(size=2 * MAX_BINS), n_bins=MAX_BINS, config=sq.ScalarDPConfig()
    )
    assert len(set(many_bins.labels)) == MAX_BINS
    wide = random.normal(size=(2000, 4)) @ random.normal(size=(4, MAX_COLUMNS))
    assert partition(wide).result.rank == 4


@each("search", SEARCHES | {"report": TAKE_TABLES["report"]})
def test_scores_that_are_all_zero(search):
    with pytest.raises(sq.ContractError, match=r"all zero|explain column 0"):
        search(0 * S)
