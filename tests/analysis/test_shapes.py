import itertools

import dask.dataframe as dd
import hist
import numpy as np
import pandas as pd
import pytest

import scorebin as sq
from scorebin import ContractError, datasets
from scorebin import analysis as sa
from scorebin.analysis._baselines import from_rules

from .models import NORMS, XS, direct_sigma, model_of, rows
from .peers import compiled_bins


@pytest.fixture(scope="module", params=["tree", "grid"])
def cut(request, regions):
    on = {"high": ["x0", "x1"], "low": XS}
    limits = sa.BinLimits(100, 0.15, min_width=0.5)
    return sa.optimize_binning(
        regions, on, 10, shape=request.param, decimals=1, limits=limits, fixed=["control"], folds=3
    )


def test_cuts_select_their_bins_and_keep_the_limits(cut, events, regions):
    frame, bins = pd.DataFrame(events), cut.predict(events)
    for at, (query, selection) in enumerate(
        zip(cut.cuts().to_pandas(), cut.cuts().to_root(), strict=True)
    ):
        for text in (query, selection.replace("&&", "and")):
            np.testing.assert_array_equal(frame.query(text).index, np.flatnonzero(bins == at))
    ends = np.array([one for box in cut.cuts().ranges for one in box.values()])
    assert np.diff(ends).min() >= 0.5 - 1e-9
    np.testing.assert_array_equal(ends, ends.round(1))
    assert direct_sigma(events, bins) == pytest.approx(cut.training_sigma, rel=1e-9)
    assert not cut.evaluate(regions).broken_limits
    assert 0.9 < cut.shape_cost < 1.6
    assert (
        len(str(cut).splitlines()) == cut.n_bins + 2 == len(cut.cuts().to_latex().splitlines()) - 2
    )


def test_every_shape_saves_compiles_and_runs_on_dask(cut, events, tmp_path):
    few = pd.DataFrame(rows(events, slice(2_000))).round(1)
    bins = cut.predict(few)
    np.testing.assert_array_equal(sa.Binning.load(cut.save(tmp_path / "b")).predict(few), bins)
    np.testing.assert_array_equal(compiled_bins(cut, few, tmp_path), bins)
    np.testing.assert_array_equal(cut.predict(dd.from_pandas(few, 3)).compute(), bins)


def test_a_tree_beats_one_observable_on_new_events(model):
    new = model_of(datasets.analysis(200_000, 1))
    tree = sa.optimize_binning(model, XS, 8, shape="tree", folds=3)
    assert tree.evaluate(new).sigma < 0.9 * sa.optimize_binning(model, "x0", 8).evaluate(new).sigma


def test_a_tree_may_end_in_edges_on_a_discriminant(model):
    (rule,) = sa.optimize_binning(
        model, ["x1", "x2"], 8, shape="tree", discriminant="bdt", folds=None
    ).rules.values()
    is_ended = [False]
    for leaf, column, _ in rule.splits:
        assert column == "bdt" or not is_ended[leaf]
        is_ended[leaf] = column == "bdt"
        is_ended.append(is_ended[leaf])
    assert {column for _, column, _ in rule.splits} > {"bdt"}


@pytest.mark.parametrize("seed", range(3))
def test_histograms_of_two_axes_against_every_small_grid_and_tree(seed):
    events = datasets.analysis(20_000, seed)
    histograms = {
        name: hist.new.Reg(6, -1, 3.5, name="x0")
        .Reg(5, -1.5, 2.5, name="x2")
        .Weight()
        .fill(own["x0"], own["x2"], weight=own["weight"])
        for name, own in pd.DataFrame(events).groupby("process")
    }
    model = sa.BinnedModel(histograms, signal="signal", systematics=NORMS)
    axes = {axis.name: axis.edges for axis in histograms["top"].axes}
    cuts = [(name, cut) for name, edges in axes.items() for cut in edges[1:-1]]

    def sigma(rule):
        return from_rules("", model, {"main": rule}, {}, sa.BinLimits()).sigma

    trees = (
        sa.TreeRule(tuple(axes), [(0, *a), (leaf, *b)], [0, 1, 2])
        for a, b in itertools.permutations(cuts, 2)
        for leaf in (0, 1)
        if a[0] != b[0] or (b[1] > a[1]) == leaf
    )
    options = {"objective": "sigma", "limits": sa.BinLimits(None, None), "folds": None}
    assert sa.rebin(model, 3, shape="tree", **options).sigma == pytest.approx(
        min(map(sigma, trees))
    )
    grids = (
        sa.LookupRule(
            tuple(axes), [[-9, *(c for n, c in own if n == name), 9] for name in axes], range(4)
        )
        for size in (2, 3)
        for own in itertools.combinations(cuts, size)
        if len({name for name, _ in own}) == 4 - size
    )
    assert sa.rebin(model, 4, shape="grid", **options).sigma <= 1.005 * min(map(sigma, grids))
    assert sa.rebin(model, 5).n_bins == sa.rebin(model, 5, shape="tree").n_bins == 5


def test_names_in_cuts_stay_text():
    rule = sa.TreeRule(("a b", "x_1"), [(0, "a b", 1.5), (1, "x_1", -2)], [0, 1, 2])
    cuts = sa.Cuts.of({'"} & %': rule}, "my channel")
    frame = pd.DataFrame({"a b": [1, 2, 2], "x_1": [0, -3, 0], "my channel": '"} & %'})
    assert [list(frame.query(one).index) for one in cuts.to_pandas()] == [[0], [1], [2]]
    assert r"x\_1" in cuts.to_latex()
    with pytest.raises(ContractError, match="not the name of a ROOT branch"):
        cuts.to_root()


def test_a_network_finds_a_mass_in_four_vectors(tmp_path):
    events, on = (
        datasets.four_vectors(24_000),
        [f"{n}_{jet}" for jet in "ab" for n in ("pt", "eta", "phi")],
    )
    found = sa.optimize_binning(model_of(events, NORMS), on, 5, folds=2)
    simple = min(one.training_sigma for one in found.candidates if "network" not in one.method)
    new = [
        found.evaluate(model_of(datasets.four_vectors(24_000, seed), NORMS)).sigma
        for seed in (1, 2, 3)
    ]
    assert found.method.startswith("network")
    assert np.mean(new) < 0.5 * simple
    assert abs(found.sigma - np.mean(new)) < 3 * found.sigma_error
    few = pd.DataFrame(events)[:2_000]
    np.testing.assert_array_equal(
        sa.Binning.from_json(found.to_json()).predict(few), found.predict(few)
    )
    np.testing.assert_array_equal(compiled_bins(found, few, tmp_path), found.predict(few))
    sq.set_threads(1)
    try:
        assert (
            sa.optimize_binning(model_of(events, NORMS), on, 5, folds=2).to_json()
            == found.to_json()
        )
    finally:
        sq.set_threads(None)


def test_rows_that_trained_a_classifier_take_no_part(events):
    is_trained = np.arange(24_000) % 3 == 0
    # A classifier that has learnt its own rows by heart.
    marked = events | {
        "trained": is_trained,
        "bdt": np.where(is_trained, events["process"] == "signal", events["bdt"]),
    }
    model, kept = model_of(marked, trained_on="trained"), rows(events, ~is_trained)
    scales = {
        name: total / kept["weight"][kept["process"] == name].sum()
        for name, total in model_of(events).yields.items()
    }
    factors = pd.Series(kept["process"]).map(scales).to_numpy()
    kept |= {name: kept[name] * factors for name in kept if name == "weight" or "_" in name}
    for on in ("bdt", ["bdt", "x1"]):
        found = sa.optimize_binning(model, on, 5, folds=3)
        assert found.training_sigma == pytest.approx(
            direct_sigma(kept, found.predict(kept)), rel=1e-9
        )
    with pytest.raises(ContractError, match="leaves no yield of 'top'"):
        model_of(events | {"t": events["process"] == "top"}, trained_on="t")
    with pytest.raises(ContractError, match="true or false"):
        model_of(events, trained_on="bdt")
