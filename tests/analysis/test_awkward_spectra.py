import hist
import numpy as np
import pytest
import uproot

from scorebin import ContractError, RefusalError, datasets
from scorebin import analysis as sa

from .models import NORMS, XS, model_of


def falling(power, seed):
    """A steep spectrum, simulated flat in the logarithm, with a bump in its tail."""
    rng = np.random.default_rng(seed)
    x = 10 ** rng.uniform(0, 3, 6_000)
    signal = {"x": rng.normal(400, 40, 2_000), "weight": np.full(2_000, 0.01)}
    return {"b": {"x": x, "weight": 0.05 * (x / 400) ** -power}, "signal": signal}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("power", [2, 4, 5.5])
def test_limits_hold_on_steep_spectra_and_mirroring_changes_nothing(power, seed):
    tables, limits = falling(power, seed), sa.BinLimits(max_mc_error=0.1)
    mirrored = {name: own | {"x": -own["x"]} for name, own in tables.items()}
    found, other = (
        sa.optimize_binning(model_of(own, []), "x", 8, limits=limits) for own in (tables, mirrored)
    )
    bins, weight = found.predict(tables["b"]), tables["b"]["weight"]
    assert (np.bincount(bins, weight**2) ** 0.5 <= 0.1 * np.bincount(bins, weight)).all()
    assert other.training_sigma == pytest.approx(found.training_sigma, rel=1e-6)
    by_hand = sa.from_edges(model_of(tables, []), "x", [0, 250, 330, 470, 1000])
    assert found.training_sigma < by_hand.sigma


def test_edges_that_pile_up_print_apart(events):
    binning = sa.optimize_binning(
        model_of(events | {"bdt": 1 - (1 - events["bdt"]) ** 6}), "bdt", 6
    )
    assert len(set(repr(binning).partition("edges='")[2].partition("'")[0].split())) == 7


def test_more_free_factors_than_bins_measure_nothing(events):
    split = events | {
        "process": np.where(events["process"] == "top", np.arange(24_000) % 20, events["process"])
    }
    model = model_of(split, [sa.Normalization(f"k{at}", at, None) for at in (1, 5, 9, 13, 17)])
    assert sa.equal_width(model, "bdt", 5).sigma == np.inf
    with pytest.raises(RefusalError, match="use more bins"):
        sa.optimize_binning(model, "bdt", 5)


@pytest.mark.parametrize("shape", [None, "tree"])
def test_how_far_a_placeholder_lies_does_not_matter(shape):
    events, is_missing = datasets.analysis(12_000), np.random.default_rng(0).random(12_000) < 0.05
    models = (
        model_of(events | {"x1": np.where(is_missing, mark, events["x1"])}) for mark in (-9, -999)
    )
    near, far = (sa.optimize_binning(one, XS, 5, shape=shape, folds=None).sigma for one in models)
    assert far == pytest.approx(near, rel=1e-3)


def test_figures_carry_their_right_labels(events, model, edges):
    changed = model_of(events, [*model.systematics, sa.Normalization("tiny", "top", 1e-3)])
    assert sa.compare(changed, [edges]).rows[0].events == "training"
    assert (
        len({sa.optimize_binning(model, "bdt", 8, folds=20, seed=s).sigma_error for s in (0, 1)})
        == 2
    )
    with pytest.raises(ContractError, match="too few distinct values"):
        model_of(events | {"id": np.ones(24_000)}, NORMS, event_id="id")


def test_categories_are_matched_by_value():
    def counts(order, amounts):
        return hist.new.IntCat(order).Weight().fill(np.repeat([2, 5, 9], amounts))

    model = sa.BinnedModel(
        {"s": counts([2, 5, 9], [0, 1, 30]), "b": counts([9, 2, 5], [400, 300, 20])}, signal="s"
    )
    found = sa.rebin(model, 2)
    assert found.predict([2, 5, 9]).tolist() == [0, 0, 1]
    np.testing.assert_allclose(found.evaluate().yields, [[700, 1], [20, 30]])


def test_flow_is_shown_and_can_be_dropped():
    cut = {
        name: hist.new.Reg(4, 0, 1).Weight().fill(np.linspace(0, 0.99, n))[2:]
        for name, n in (("s", 40), ("b", 400))
    }
    assert sa.rebin(cut, 2, signal="s").flow == {"s": 20, "b": 202}
    assert sa.rebin(cut, 2, signal="s", flow="drop").evaluate().background.sum() == 198


def test_histograms_that_hold_no_yields_or_errors_are_refused(tmp_path):
    counts = hist.new.Reg(2, 0, 1).Weight().fill([0.2, 0.7] * 20)
    with pytest.raises(ContractError, match="is a profile"):
        sa.rebin(
            {"s": hist.new.Reg(2, 0, 1).Mean().fill([0.2], sample=[3.0]), "b": counts}, signal="s"
        )
    with uproot.recreate(tmp_path / "h.root") as file:
        file["s"] = np.histogram([0.2, 0.7], 2, (0, 1), weights=[0.3, 0.4])
    with uproot.open(tmp_path / "h.root") as file, pytest.raises(ContractError, match="Sumw2"):
        sa.rebin({"s": file["s"], "b": counts}, signal="s")
