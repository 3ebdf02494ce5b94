from collections import OrderedDict

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import uproot

from scorebin import ContractError
from scorebin import analysis as sa

from .models import NORMS, SHAPES, direct_sigma, model_of, rows

CUTS = [0, 0.1, 0.5, 0.8, 0.95, 1]


def sigma(model):
    return sa.from_edges(model, "bdt", CUTS).sigma


def test_sigma_is_that_of_the_template_information(events, model):
    bins = np.digitize(events["bdt"], CUTS[1:-1])
    assert sigma(model) == pytest.approx(direct_sigma(events, bins), rel=1e-9)


def from_root(events, folder, kind):
    columns = {name: ak.to_packed(column) for name, column in events.items()}
    with uproot.recreate(folder / "events.root") as file:
        if kind == "tree":
            file.mktree("events", {name: column.type for name, column in columns.items()})
            file["events"].extend(columns)
        else:
            pytest.importorskip("uproot", minversion="5.7")  # older ones cannot write the file
            file.mkrntuple("events", columns)
    return uproot.open(folder / "events.root")["events"]


HOLDERS = {
    "pandas": lambda events, _: pd.DataFrame(events, index=np.arange(24_000)[::-1]),
    "pandas categories": lambda events, _: pd.DataFrame(events).astype({"process": "category"}),
    "polars": lambda events, _: pl.DataFrame(events),
    "polars categories": lambda events, _: pl.DataFrame(events).cast({"process": pl.Categorical}),
    "arrow": lambda events, _: pa.table(events),
    "records": lambda events, _: np.rec.fromarrays(list(events.values()), names=list(events)),
    "lists": lambda events, _: {name: column.tolist() for name, column in events.items()},
    "bytes": lambda events, _: {**events, "process": events["process"].astype("S")},
    "big-endian": lambda events, _: {**events, "weight": events["weight"].astype(">f8")},
    "by process": lambda events, _: dict(list(pd.DataFrame(events).groupby("process"))),
    "tree": lambda events, folder: from_root(events, folder, "tree"),
    "ntuple": lambda events, folder: from_root(events, folder, "ntuple"),
    "awkward": lambda events, folder: from_root(events, folder, "tree").arrays(),
    "uproot numpy": lambda events, folder: from_root(events, folder, "tree").arrays(library="np"),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_events_may_be_held_in_any_table(holder, events, model, tmp_path):
    held = model_of(HOLDERS[holder](events, tmp_path))
    assert held.processes == model.processes
    assert sigma(held) == pytest.approx(sigma(model), rel=1e-10)


def test_single_precision_and_process_codes(events, model):
    single = {n: c.astype(np.float32) for n, c in events.items() if c.dtype.kind == "f"}
    single["process"] = np.unique(events["process"], return_inverse=True)[1].astype(np.float32)
    norms = [sa.Normalization(str(code), code, s) for code, s in ((0, 0.2), (1, 0.3), (3, 0.1))]
    assert sigma(model_of(single, [*norms, *SHAPES], signal=2)) == pytest.approx(sigma(model), 1e-5)


def test_every_way_to_state_a_variation_agrees(events, model):
    is_top = events["process"] == "top"
    top_only = {**events, "patchy": np.where(is_top, events["scale_up"], np.nan)}
    up, down = ({**events, "weight": events[f"scale_{side}"]} for side in ("up", "down"))
    for scale in (
        sa.WeightVariation("scale", up="scale_up"),
        sa.WeightVariation("scale", down="scale_down"),
        sa.WeightVariation("scale", up="patchy", processes="top"),
        sa.SampleVariation("scale", up=up, down=down),
        sa.SampleVariation("scale", down=rows(down, is_top)),
        sa.SampleVariation("scale", up={"top": rows(up, is_top)}, down=down, processes=["top"]),
    ):
        varied = model_of(top_only, [*NORMS, scale, SHAPES[1]])
        assert sigma(varied) == pytest.approx(sigma(model), rel=1e-9)


def test_a_process_without_a_variations_column_is_not_varied(events, model):
    tables = dict(list(pd.DataFrame(events).groupby("process")))
    tables["fakes"] = tables["fakes"][["bdt", "weight"]]
    assert sigma(model_of(tables, process=None)) == pytest.approx(sigma(model), rel=1e-10)


def test_a_variation_is_never_lost_or_halved_by_a_missing_column(events):
    tables = OrderedDict(list(pd.DataFrame(events).groupby("process")))
    tables["top"] = tables["top"].drop(columns="scale_down")
    for scale in (SHAPES[0], sa.WeightVariation("scale", down="scale_down", processes="top")):
        with pytest.raises(ContractError, match=r"events\['top'\] has no column 'scale_down'"):
            model_of(tables, [scale], process=None)


def test_channels_may_be_numbers(events):
    model = model_of({**events, "jets": (events["x0"] > 0).astype(int)}, channel="jets")
    assert sa.from_edges(model, "bdt", {0: CUTS, 1.0: [0, 1]}).n_bins == 6


def test_a_floating_yield_has_its_closed_form():
    events = {"x": [0, 1, 0, 1], "p": ["s", "s", "b", "b"], "w": [0.0, 5.0, 40.0, 20.0]}
    floating = [sa.Normalization("k", "b", None)]
    model = sa.Model(events, process="p", weight="w", signal="s", systematics=floating)
    result = sa.from_edges(model, "x", [-np.inf, 0.5, np.inf]).evaluate(model)
    # The signal bin's count, less half of the other's.
    assert result.sigma == pytest.approx(np.sqrt((25 + 425) + (40 + 1600) / 4) / 5)
    assert result.statistical_sigma == pytest.approx(1)
    assert result.likelihood().fit().errors[0] == pytest.approx(result.sigma)
    assert sa.from_edges(model, "x", [0, 2]).sigma == np.inf


def test_a_normalisation_may_act_in_some_channels(events):
    split = {**events, "process": np.where(events["region"] == "low", "top", "other")}
    split["process"] = np.where(events["process"] == "top", split["process"], events["process"])
    in_low = model_of(events, [sa.Normalization("k", "top", 0.1, "low")], channel="region")
    renamed = model_of(split, [sa.Normalization("k", "top", 0.1)], channel="region")
    assert sigma(in_low) == pytest.approx(sigma(renamed), rel=1e-10)


def test_an_event_id_makes_folds_independent_of_row_order(events):
    numbered = {**events, "id": np.arange(24_000)}
    found = [
        sa.optimize_binning(model_of(table, event_id="id"), "bdt", 6).sigma
        for table in (numbered, rows(numbered, slice(None, None, -1)))
    ]
    assert found[0] == pytest.approx(found[1], rel=1e-9)


def spoiled(events, column, value):
    values = events[column].astype(object if value is None else events[column].dtype)
    values[7] = value
    return {**events, column: values}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda e: model_of(spoiled(e, "weight", np.nan)), "'weight' must be finite.*row 7"),
        (lambda e: model_of(spoiled(e, "tune_up", np.inf)), "'tune_up'.*row 7.*processes="),
        (lambda e: model_of(spoiled(e, "process", None)), "missing value at row 7"),
        (lambda e: model_of(pl.DataFrame(e).with_columns(process=None)), "missing value"),
        (lambda e: sigma(model_of(spoiled(e, "bdt", np.nan))), "'bdt' must be finite.*row 7"),
        (lambda e: model_of({**e, "weight": e["weight"][1:]}), "23,999 rows"),
        (lambda e: model_of({**e, "weight": -e["weight"]}), "positive sum"),
        (lambda e: model_of(e, weight="region"), "text"),
        (lambda e: model_of(e, weight="w"), "no column 'w'"),
        (lambda e: model_of(e, process=None), "process="),
        (lambda e: model_of(e, process="bdt"), "distinct values"),
        (lambda e: model_of(e, signal="higgs"), "'higgs'.*'diboson'"),
        (lambda e: model_of(e, [], signal=np.unique(e["process"])), "needs a background"),
        (lambda e: model_of(rows(e, slice(0))), "empty"),
        (lambda e: model_of(e, [sa.Normalization("k", "ttbar", 0.1)]), "'ttbar'"),
        (lambda e: model_of(e, NORMS * 2), "two normalisations named 'top_norm'"),
        (lambda e: model_of(e, [sa.WeightVariation("v", "nope")]), "no column 'nope'"),
        (lambda e: model_of(e, [sa.SampleVariation("v", e, rows(e, slice(2)))]), "no events of"),
        (
            lambda e: model_of(
                e, [sa.SampleVariation("v", rows(e, e["x2"] < 1))], channel="region"
            ),
            "no events in the channel 'high'",
        ),
        (lambda e: sa.Normalization("k", "top", 10), "sigma of 'k'"),
        (lambda e: sa.Normalization("k", "top", -0.1), "sigma of 'k'"),
        (lambda e: sa.WeightVariation("v"), "up=, down="),
    ],
)
def test_bad_input_names_its_cause(events, call, cause):
    with pytest.raises(ContractError, match=cause):
        call(events)
