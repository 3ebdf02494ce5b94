"""An analysis of Dask events equals that of the same events in memory."""

from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pytest

from scorebin import analysis as sa
from scorebin._base.dask.blocks import Blocks
from tests.analysis.models import XS, direct_sigma, model_of

from .tables import EVENTS, array, frame

COLUMNS = {name: column.to_numpy() for name, column in EVENTS.items()}
COLUMNS["process"] = COLUMNS["process"].astype(str)


def held(way):
    if way == "frame":
        return frame(EVENTS, 4)
    if way == "categories":
        return frame(EVENTS, 4).astype({"process": "category"})
    if way == "arrays":
        return {name: array(column, 5000) for name, column in COLUMNS.items()}
    lazy = frame(EVENTS, 4)
    return {name: lazy[lazy["process"] == name] for name in EVENTS["process"].unique()}


@pytest.mark.parametrize("way", ["frame", "categories", "arrays", "by process"])
def test_edges_equal_those_in_memory(way):
    found = sa.optimize_binning(model_of(held(way), event_id="id"), "bdt", 6)
    expected = sa.optimize_binning(model_of(EVENTS, event_id="id"), "bdt", 6)
    np.testing.assert_allclose(found.edges, expected.edges)
    assert found.sigma == pytest.approx(expected.sigma, rel=1e-9)


def test_several_observables_and_lazy_bins():
    lazy = frame(EVENTS, 3)
    model = model_of(lazy)
    binning = sa.optimize_binning(model, XS, 6, folds=2)
    bins = binning.predict(lazy)
    assert isinstance(bins, dd.Series)
    np.testing.assert_array_equal(bins.compute(), binning.predict(EVENTS))
    rows = array(EVENTS[list(binning.columns)].to_numpy())
    np.testing.assert_array_equal(binning.predict(rows).compute(), binning.predict(EVENTS))
    expected = direct_sigma(COLUMNS, binning.predict(EVENTS))
    assert binning.evaluate(model).sigma == pytest.approx(expected, rel=1e-9)


def test_a_varied_sample_may_be_lazy():
    def sigma(shifted):
        model = model_of(EVENTS, [sa.SampleVariation("shift", up=shifted)])
        return sa.equal_width(model, "x0", 4).evaluate(model).sigma

    shifted = EVENTS.assign(x0=EVENTS["x0"] + 0.05)
    assert sigma(frame(shifted)) == pytest.approx(sigma(shifted), rel=1e-9)


@pytest.mark.parametrize(("on", "most"), [("x0", 5), (XS, 15)])
def test_varied_columns_cost_no_further_pass(on, most):
    events = EVENTS.assign(**{f"up{at}": EVENTS["x0"] + 0.02 * at for at in range(1, 7)})
    varied = [sa.ColumnVariation(f"v{at}", up={"x0": f"up{at}"}) for at in range(1, 7)]

    def search(table):
        return sa.optimize_binning(model_of(table, varied, event_id="id"), on, 4, folds=2)

    with patch.object(Blocks, "reduce", autospec=True, side_effect=Blocks.reduce) as passes:
        found = search(frame(events, 3))
    assert passes.call_count <= most + 1  # The identifiers take one.
    assert found.sigma == pytest.approx(search(events).sigma, rel=1e-6)


def test_faults_are_named():
    lazy = frame(EVENTS, 4)
    with pytest.raises(ValueError, match="no rows"):
        model_of(lazy[lazy["id"] < 0])
    with pytest.raises(ValueError, match=r"partition 2, events column 'weight' .* row 1"):
        model_of(lazy.assign(weight=lazy["weight"].where(lazy["id"] != 6001)))
