"""The input edge, on its own."""

from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from scorebin import ContractError, ScoreProvenance, ScoreSample, ScoreSchema
from scorebin._base.input import MAX_COLUMNS, as_labels, as_table, as_vector, as_weights
from scorebin._base.settings import as_bin_count, as_number
from scorebin._scores.data.sample import as_sample

S = np.random.default_rng(0).normal(size=(6, 3))
COLUMNS = dict(zip("abc", S.T, strict=True))
FRAMES = [
    dict,
    pd.DataFrame,
    pl.DataFrame,
    pa.table,
    lambda c: pd.DataFrame(c).to_records(index=False),
]


def test_clean_arrays_are_borrowed():
    weights = np.ones(6)
    sample = as_sample(S, weights)
    assert sample.scores is S
    assert sample.weights is weights
    assert as_sample(S).given_weights is None
    assert as_sample(S).weights.tolist() == [1] * 6


def test_a_sample_is_out_of_reach_of_later_edits():
    scores, weights = S.copy(), np.ones(6)
    sample = ScoreSample(scores, weights)
    scores[0] = weights[0] = np.nan
    assert np.array_equal(sample.scores, S)
    assert sample.weights.sum() == 6


@pytest.mark.parametrize("make", FRAMES)
def test_frames_are_matched_by_name(make):
    assert as_table(make(COLUMNS)).names == ("a", "b", "c")
    wider = make({"process": np.array(list("uvwxyz")), **COLUMNS})
    table = as_table(wider, columns=["c", "a"])
    assert np.array_equal(table.values, S[:, [2, 0]])
    assert table.values.flags.c_contiguous
    with pytest.raises(ContractError, match="no column 'd'"):
        as_table(wider, columns=["a", "d"])
    with pytest.raises(ContractError, match=r"column 'process'.*text"):
        as_table(wider)


def test_integer_column_labels_are_not_names():
    table = as_table(pd.DataFrame(S), columns=["x", "y", "z"])
    assert table.names is None
    assert np.array_equal(table.values, S)


@pytest.mark.parametrize(
    ("values", "epsilon"),
    [
        (S, 2.0**-52),
        (S.astype(np.longdouble), 2.0**-52),
        (S.astype(int), 2.0**-52),
        (np.round(S) + 1e7, 2.0**-52),
        (np.round(S * 8) / 8, 2.0**-52),
        (S.astype(np.float32).tolist(), 2.0**-23),
        (S.astype(">f4"), 2.0**-23),
        (S.astype(np.float16), 2.0**-10),
        (pd.DataFrame(COLUMNS).astype({"b": "float32"}), 2.0**-23),
        (pd.DataFrame(COLUMNS).astype("Float32"), 2.0**-23),
        (pd.DataFrame(COLUMNS).astype("float32[pyarrow]"), 2.0**-23),
        (pl.DataFrame(COLUMNS).cast(pl.Float32), 2.0**-23),
    ],
)
def test_epsilon_is_that_of_the_coarsest_column(values, epsilon):
    assert as_table(values).epsilon == epsilon


def test_exact_number_types_are_accepted():
    assert as_vector([Fraction(1, 4), Decimal("0.5"), 10**20], "x").tolist() == [0.25, 0.5, 1e20]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pd.DataFrame({"a": pd.array([1, None], "Int64")}), "row 1"),
        (pd.DataFrame({"a": pd.array([True, None], "boolean")}), "row 1"),
        (pl.DataFrame({"a": [1, 2], "b": [1, None]}), "row 1, column 'b'"),
        (pa.table({"a": [1.0, None]}), "row 1"),
        ([[1, 2], [3, None]], "row 1, column 1"),
        ([[1, 2], ["3", 4]], "text: '3' at row 1, column 0"),
        ([[1, 2], [3]], "rectangular"),
        (list(np.ma.masked_equal([[1, 2], [3, 4]], 3)), "masked entry at row 1, column 0"),
        (np.array(["2020-01-01"], "datetime64[D]"), "dates"),
        ({"a": [1, 2], "b": [1]}, "column 'b' has length 1"),
        (pd.DataFrame(S, columns=list("aab")), "duplicate"),
        (pd.DataFrame({"Unnamed: 0": range(6), **COLUMNS}), "saved row index"),
        (pl.DataFrame(COLUMNS).lazy(), "lazy"),
        (np.zeros((2, 2, 2)), r"\[rows, columns\]"),
        (None, "NoneType"),
        ({}, "empty"),
        ([10**400], "too large"),
        (np.broadcast_to(1, (2**31, 1000)), "rows; the limit"),
        (np.broadcast_to(1, (3, MAX_COLUMNS + 1)), "transposed"),
    ],
)
def test_bad_tables_are_refused_with_the_place(values, message):
    with pytest.raises(ContractError, match=message):
        as_table(values)


def test_pandas_rows_that_may_not_pair_up_are_refused():
    frame = pd.DataFrame(COLUMNS)
    weights = pd.Series(np.arange(1.0, 7))
    with pytest.raises(ContractError, match="different pandas indexes"):
        as_sample(frame.sort_values("a"), weights)
    with pytest.raises(ContractError, match="different pandas indexes"):
        ScoreSample(frame[1:4], weights[2:5])
    with pytest.raises(ContractError, match="different pandas indexes"):
        as_table({"a": frame.a.sort_values(), "b": frame.b})
    fresh = pd.Series([1.0, 2.0, 3.0])
    assert as_sample(frame[3:], fresh).weights.tolist() == [1, 2, 3]


def test_weights_may_be_signed_but_need_a_positive_sum():
    assert as_weights([2, -1], 2).tolist() == [2, -1]
    for weights, message in [
        ([1, -1], "positive sum"),
        ([np.inf, -np.inf], "infinity at row 0"),
        ([1e308, 1e308], "overflows"),
        ([1], "length 1"),
    ]:
        with pytest.raises(ContractError, match=message):
            as_weights(weights, 2)


def test_labels():
    labels, n_bins = as_labels([0.0, 2.0], 2)
    assert (labels.dtype, labels.tolist(), n_bins) == (np.int32, [0, 2], 3)
    assert as_labels([True, False], 2, np.int8(4))[1] == 4
    for bad, n_bins in [([0, -1], None), ([0, 0.5], None), ([0, 2], 2), ([0, 2**32], None)]:
        with pytest.raises(ContractError, match="row 1"):
            as_labels(bad, 2, n_bins)


@pytest.mark.parametrize("value", [True, "3", None, 1j])
def test_settings_of_the_wrong_type(value):
    with pytest.raises(TypeError, match="n_bins"):
        as_bin_count(value)
    with pytest.raises(TypeError, match="level"):
        as_number(value, "level")


def test_a_schema_picks_from_a_frame_or_renames_it():
    frame = pd.DataFrame(COLUMNS)
    assert ScoreSample(frame).schema == ScoreSchema(["a", "b", "c"])
    assert np.array_equal(ScoreSample(frame, schema=("c", "a")).scores, S[:, [2, 0]])
    assert np.array_equal(ScoreSample(frame, schema=("x", "y", "z")).scores, S)
    with pytest.raises(ContractError, match="no column 'z'"):
        ScoreSample(frame, schema=("a", "b", "z"))
    with pytest.raises(ContractError, match="no column 'x'"):
        as_sample(frame, schema=ScoreSchema(("x", "y", "z")))


def test_a_sample_passes_through_or_is_matched_by_name():
    sample = ScoreSample(COLUMNS, np.arange(6), provenance=ScoreProvenance("exact"))
    assert as_sample(sample) is sample
    matched = as_sample(sample, schema=ScoreSchema(("c", "a")))
    assert np.array_equal(matched.scores, S[:, [2, 0]])
    assert matched.weights.tolist() == list(range(6))
    assert matched.provenance.exact_fisher
    with pytest.raises(ContractError, match="weights must be omitted"):
        as_sample(sample, np.ones(6))


def test_replacing_a_field_of_a_sample_keeps_the_others():
    sample = replace(ScoreSample(COLUMNS, np.arange(6)), provenance=ScoreProvenance("exact"))
    assert sample.weights.tolist() == list(range(6))
    assert sample.schema.parameters == ("a", "b", "c")


def test_a_reference_point_has_an_entry_for_each_name():
    with pytest.raises(ContractError, match="reference_point has 2 entries"):
        ScoreSample(S, schema=("a", "b", "c"), provenance=ScoreProvenance(reference_point=(1, 1)))
