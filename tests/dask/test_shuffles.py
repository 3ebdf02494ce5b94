"""Dask equals memory after any shuffle."""

import dask
import numpy as np
import pytest

import scorebin as sq
from scorebin import analysis as sa
from scorebin.dask import LazySample
from tests.hard_input.calls import each

from .tables import EVENTS, frame

TABLE = EVENTS[:3000].assign(size=lambda table: np.exp(-(table.x0**2)))
XS = ["x0", "x1"]


def merged(lazy, **options):
    weights = frame(
        TABLE[["id", "size", "weight"]].sample(frac=1, random_state=0, ignore_index=True)
    )
    return lazy.drop(columns=["size", "weight"]).merge(weights, on="id", **options)


SHUFFLES = {
    "merge": merged,
    "groupby": lambda lazy: lazy.groupby("id").first(split_out=3).reset_index(),
    "shuffle": lambda lazy: lazy.shuffle("id", ignore_index=True),
    "sort": lambda lazy: lazy.sort_values("x2", ignore_index=True),
    "index": lambda lazy: lazy.set_index("x2").reset_index(),
}


@each("shuffle", SHUFFLES | {"merge on disk": lambda lazy: merged(lazy, shuffle_method="disk")})
def test_columns_of_one_frame_stay_together(shuffle):
    lazy = shuffle(frame(TABLE))
    for rows in (lazy[XS], {name: lazy[name] for name in XS}):
        np.testing.assert_allclose(
            sq.fisher_information(LazySample(rows, lazy["size"])),
            sq.fisher_information(TABLE[XS], TABLE["size"]),
        )
    fit = sq.fit_quantizer(LazySample(lazy[XS], lazy["size"]), n_bins=4)
    report = sq.information_report(lazy[XS], fit.labels, lazy["size"])
    assert report.retention == pytest.approx(
        fit.evaluate_scores(TABLE[XS], TABLE["size"]).retention
    )


@each("shuffle", SHUFFLES)
def test_an_analysis_of_shuffled_columns_equals_that_in_memory(shuffle):
    lazy = shuffle(frame(TABLE))
    roles = {"process": "process", "weight": "weight", "signal": "signal", "event_id": "id"}
    columns = {name: lazy[name] for name in ("process", "weight", "id", "bdt")}
    found, whole = (sa.optimize_binning(sa.Model(e, **roles), "bdt", 3) for e in (columns, TABLE))
    np.testing.assert_allclose(found.edges, whole.edges)
    assert found.sigma == pytest.approx(whole.sigma)


def test_arrays_from_separate_runs_of_a_shuffle_are_refused():
    with dask.config.set({"dataframe.shuffle.method": "disk"}):
        lazy = merged(frame(TABLE))
        scores, weights = lazy[XS].to_dask_array(), lazy["size"].to_dask_array()
    for given in (weights, lazy["size"], TABLE["size"].to_numpy()):
        with pytest.raises(sq.ContractError, match="no fixed order"):
            sq.fisher_information(scores, given)
