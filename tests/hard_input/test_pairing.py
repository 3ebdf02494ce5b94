"""Rows, columns and bins meet their own partners, however they are held."""

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import scorebin as sq
from scorebin.likelihood import TemplateModel

from .calls import LABELS, REPORTS, S, each

COLUMNS = dict(zip("abc", S.T.copy(), strict=True))
CONTAINERS = {
    "record batch": pa.record_batch,
    "batch reader": lambda columns: pa.table(columns).to_reader(),
    "struct array": lambda columns: pa.record_batch(columns).to_struct_array(),
    "chunked structs": lambda columns: pa.table(columns).to_struct_array(),
    "polars struct": lambda columns: pl.DataFrame(columns).to_struct(),
    "pandas struct": lambda columns: (
        pa.table(columns).to_struct_array().to_pandas(types_mapper=pd.ArrowDtype)
    ),
    "awkward records": ak.zip,
}


@each("hold", CONTAINERS)
def test_columns_are_read_by_name(hold):
    rule = sq.fit_quantizer(COLUMNS, n_bins=6)
    reordered = {name: COLUMNS[name] for name in "cab"}
    np.testing.assert_array_equal(rule.predict_scores(hold(reordered)), rule.labels)
    assert sq.ScoreSample(hold(reordered)).schema.parameters == ("c", "a", "b")


def test_counts_out_of_the_order_of_the_bins_are_refused():
    templates = pd.DataFrame({"signal": [1, 4, 12, 30], "top": [200, 90, 10, 6]})
    counts = pd.Series(np.repeat([0, 1, 2, 3], [201, 94, 22, 36])).value_counts()
    for model in (TemplateModel(templates), TemplateModel(templates.to_numpy())):
        with pytest.raises(sq.ContractError, match="order of the bins"):
            model.fit(counts)
        assert model.fit(counts.sort_index()).estimates[0] == pytest.approx(1)
    for name in ("expected", "variances"):
        with pytest.raises(sq.ContractError, match="order of the bins"):
            TemplateModel(templates, **{name: counts})
    reordered = TemplateModel(templates.loc[counts.index])
    assert reordered.fit(counts).estimates[0] == pytest.approx(1)
    with pytest.raises(sq.ContractError, match="order of the bins"):
        reordered.fit(counts.sort_index())


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.DataFrame, dict])
def test_a_pipeline_that_picks_columns_by_name_gets_a_frame(hold):
    frame = pd.DataFrame(COLUMNS)
    picking = make_column_transformer(("passthrough", ["a", "b"]))
    pipeline = make_pipeline(picking, LogisticRegression()).fit(frame, frame.a + frame.c > 0)
    provider = sq.ratios.DensityRatioScore.from_classifier(
        pipeline.predict_proba, [0.5, 0.5], sq.ratios.IntensityParameterization([1, 1])
    )
    fit = sq.fit_quantizer(hold({n: COLUMNS[n] for n in "cba"}), provider=provider, n_bins=4)
    np.testing.assert_array_equal(fit.labels, fit.predict_scores(provider.score(frame)))


@each("report", REPORTS)
@pytest.mark.parametrize("label", [-1, 7, np.nan])
def test_the_label_of_a_row_without_weight_is_not_read(report, label):
    weights = np.r_[0, np.ones(299)]
    assert report(S, np.r_[label, LABELS[1:]], weights) == report(S, LABELS, weights)
