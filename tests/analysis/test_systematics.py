import hist
import numpy as np
import pandas as pd
import polars as pl
import pytest

from scorebin import ContractError
from scorebin import analysis as sa

from .models import NORMS, model_of, rows
from .peers import PyhfFit, pyhf_sigma

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")

CUTS = np.array([0, 0.1, 0.5, 0.8, 0.95, 1])
S, B = np.array([2.0, 6, 14, 25]), np.array([400.0, 200, 90, 40])


def exact(yields):
    return np.asarray(yields, float), np.arange(len(yields) + 1.0), np.zeros(len(yields))


def simple(*systematics):
    model = sa.BinnedModel({"s": exact(S), "b": exact(B)}, signal="s", systematics=systematics)
    return sa.from_edges(model, "x", range(5)), model


def templates(model, name):
    found = sa.from_edges(model, "bdt", CUTS).to_hist(model)
    return [found[f"top{end}"].values() for end in (f"_{name}Down", "", f"_{name}Up")]


def filled(events, weights, column="bdt"):
    is_top = events["process"] == "top"
    return np.histogram(events[column][is_top], CUTS, weights=weights[is_top])[0]


def test_one_name_is_one_nuisance_with_any_sizes_and_kinds():
    slope = 0.02 * S + 0.1 * B
    expected = (
        np.linalg.inv(np.array([S, slope]) / (S + B) @ np.array([S, slope]).T + np.diag([0, 1]))[
            0, 0
        ]
        ** 0.5
    )
    for systematics in (
        [sa.Normalization("k", {"s": 0.02, "b": 0.1})],
        [sa.Normalization("k", "s", 0.02), sa.Normalization("k", "b", 0.1)],
        [sa.Normalization("k", "s", 0.02), sa.SampleVariation("k", {"b": exact(1.1 * B)})],
    ):
        assert simple(*systematics)[0].sigma == pytest.approx(expected, rel=1e-9)


def test_asymmetric_and_large_normalisations():
    for size in (
        sa.Normalization("k", {"b": (-0.05, 0.5)}),
        sa.Normalization("k", {"b": (0.95, 1.5)}, factors=True),
    ):
        binning, model = simple(size)
        np.testing.assert_allclose(binning.to_hist(model)["b_kDown"].values(), 0.95 * B)
        np.testing.assert_allclose(binning.to_hist(model)["b_kUp"].values(), 1.5 * B)
    binning, model = simple(sa.Normalization("k", "b", 3.0), sa.Normalization("t", "s", 4.0))
    assert pyhf_sigma(binning.to_pyhf(model)) == pytest.approx(binning.sigma, rel=1e-6)
    assert (
        binning.to_pyhf(model)["measurements"][0]["config"]["parameters"][0]["bounds"][0][1]
        > 1 + 5 * binning.sigma
    )


def test_both_sides_may_move_the_same_way():
    binning, model = simple(sa.SampleVariation("v", {"b": exact(B + S)}, {"b": exact(B + S)}))
    result = binning.evaluate(model)
    interval = result.likelihood().fit().interval("mu")
    # pyhf and Minuit, from several starts.
    assert [interval.lower, interval.upper] == pytest.approx([-0.041, 1.302], abs=2e-3)
    assert result.sigma == pytest.approx(interval.half_width, rel=0.1)
    assert ("v", "", "", "same-sided") in result.notes


def test_a_mirrored_side_is_never_negative():
    binning, model = simple(sa.SampleVariation("v", {"b": exact(B * [1, 1, 1.5, 2.5])}))
    np.testing.assert_allclose(binning.to_hist(model)["b_vDown"].values(), B * [1, 1, 0.5, 0])
    assert ("v", "main", "b", "clipped") in binning.evaluate(model).notes


def test_the_simulation_error_scales_with_a_fitted_factor():
    edges = np.arange(5.0)
    histograms = {"s": exact(S), "b": (B / 10, edges, B / 50)}
    model = sa.BinnedModel(histograms, signal="s", systematics=[sa.Normalization("k", "b", None)])
    binning = sa.from_edges(model, "x", edges)
    assert model.likelihood().significance(S + 0.9 * B) == pytest.approx(
        PyhfFit(binning.to_pyhf(model, S + 0.9 * B)).significance(), rel=2e-3
    )


def test_factors_and_shapes_only(events, model):
    table = events | {side: events[f"scale_{side}"] / events["weight"] for side in ("up", "down")}
    by_factors = model_of(table, [sa.WeightVariation("scale", "up", "down", factors=True)])
    np.testing.assert_allclose(templates(by_factors, "scale"), templates(model, "scale"))
    table["more"] = 1.3 * events["scale_up"]
    _, nominal, up = templates(
        model_of(table, [sa.WeightVariation("v", "more", shape_only=True)]), "v"
    )
    np.testing.assert_allclose(
        up, (own := filled(events, table["more"])) * nominal.sum() / own.sum()
    )
    with pytest.raises(ContractError, match="factors=True"):
        model_of(table, [sa.WeightVariation("scale", "up", "down")])


def test_shifted_columns_are_a_varied_sample(events):
    table = events | {"up": events["bdt"] ** 0.97, "down": events["bdt"] ** 1.03}
    shifted = sa.ColumnVariation("jes", {"bdt": "up"}, {"bdt": "down"}, processes="top")
    down, _, up = templates(model_of(table, [shifted], smooth=False), "jes")
    np.testing.assert_allclose(
        [down, up], [filled(table, table["weight"], side) for side in ("down", "up")]
    )
    sample = sa.SampleVariation(
        "jes", table | {"bdt": table["up"]}, table | {"bdt": table["down"]}, "top"
    )
    np.testing.assert_allclose(
        *(templates(model_of(table, [one]), "jes") for one in (shifted, sample))
    )


@pytest.mark.parametrize("held", ["columns", "matrix", "pandas", "polars"])
def test_envelopes_and_replicas_are_formed_bin_by_bin(events, held):
    weights = events["weight"][:, None] * (
        1 + 0.05 * np.sin(np.outer(events["x0"], [1, 2, 3, -1.5]))
    )
    table, members = (
        events | {f"w{at}": own for at, own in enumerate(weights.T)},
        ["w0", "w1", "w2", "w3"],
    )
    if held != "columns":
        frames = {
            "matrix": lambda: events | {"w": weights},
            "pandas": lambda: pd.DataFrame(events | {"w": list(weights)}),
            "polars": lambda: pl.DataFrame(events | {"w": weights.tolist()}),
        }
        table, members = frames[held](), "w"
    model = model_of(
        table,
        [
            sa.Envelope("e", members),
            sa.Replicas("r", members),
            sa.Replicas("h", members, hessian=True),
        ],
    )
    varied = np.array([filled(events, own) for own in weights.T])
    down, nominal, up = templates(model, "e")
    np.testing.assert_allclose(
        [down, up],
        [np.minimum(varied.min(axis=0), nominal), np.maximum(varied.max(axis=0), nominal)],
    )
    np.testing.assert_allclose(templates(model, "r")[2] - nominal, varied.std(axis=0, ddof=1))
    np.testing.assert_allclose(
        templates(model, "h")[2] - nominal, np.linalg.norm(varied - nominal, axis=0)
    )


def test_a_process_may_have_several_tables(events, model):
    tables = {name: [own[:100], own[100:]] for name, own in pd.DataFrame(events).groupby("process")}
    np.testing.assert_allclose(templates(model_of(tables), "scale"), templates(model, "scale"))


def test_the_one_histogram_of_a_coffea_analysis(events, regions):
    whole = (
        hist.new.StrCat([], name="process", growth=True)
        .StrCat([], name="systematic", growth=True)
        .StrCat([], name="region", growth=True)
        .Variable(CUTS, name="bdt")
        .Weight()
    )
    columns = {
        "nominal": "weight",
        **{f"{n}{s.title()}": f"{n}_{s}" for n in ("scale", "tune") for s in ("up", "down")},
    }
    for label, weight in columns.items():
        whole.fill(events["process"], label, events["region"], events["bdt"], weight=events[weight])
    data = rows(events, slice(300))
    whole.fill("data", "nominal", data["region"], data["bdt"])
    model = sa.BinnedModel.from_hist(whole, signal="signal", systematics=NORMS, smooth=False)
    assert sa.from_edges(model, "bdt", CUTS).sigma == pytest.approx(
        sa.from_edges(regions, "bdt", CUTS).sigma, rel=1e-9
    )
    assert model.likelihood().observed.sum() == 300
    assert model.parameters == ("mu", "scale", "tune", *(one.name for one in NORMS))


def test_an_identical_variation_is_noted(events):
    model = model_of(events, [sa.WeightVariation("v", "weight")])
    assert sa.from_edges(model, "bdt", CUTS).evaluate(model).notes == (("v", "", "", "pruned"),)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: simple(sa.SampleVariation("v", {"s": exact(0 * S)})), "has nothing of 's'"),
        (lambda: simple(sa.SampleVariation("v", {"b": exact(50 * B)})), "50 times the yield"),
        (lambda: sa.Normalization("lumi", {"s": 0.02, "b": 0.05}, 0.02), "either a dict"),
        (lambda: sa.Normalization("k", {"b": (0.95, 1.1)}), "factors=True"),
        (
            lambda: simple(sa.Normalization("k", "b", None), sa.Normalization("k", "s", 0.1)),
            "named 'k'",
        ),
        (lambda: simple(sa.WeightVariation("v", "up")), "histograms have no columns"),
    ],
)
def test_mistaken_systematics_name_their_cause(call, cause):
    with pytest.raises(ContractError, match=cause):
        call()


def test_only_the_varied_process_of_a_sample_is_read_and_its_rows_keep_their_numbers(events):
    def sigma(values):
        varied = sa.SampleVariation("shift", events | {"bdt": values}, processes="top")
        return sa.from_edges(model_of(events, [varied]), "bdt", [0, 0.5, 0.9, 1]).sigma

    is_top, shifted = events["process"] == "top", events["bdt"] ** 1.1
    assert sigma(np.where(is_top, shifted, np.nan)) == sigma(shifted)
    shifted[row := np.flatnonzero(is_top)[-1]] = np.nan
    with pytest.raises(ContractError, match=f"nan at row {row}$"):
        sigma(shifted)
