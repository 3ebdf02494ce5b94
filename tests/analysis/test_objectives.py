import itertools

import numpy as np
import pyhf
import pytest

from scorebin import ContractError, datasets
from scorebin import analysis as sa

from .models import NORMS, model_of, two_signals_model
from .peers import PyhfFit

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")

EDGES = np.linspace(0, 1, 11)
MIDDLES = (EDGES[1:] + EDGES[:-1]) / 2
FREE = sa.BinLimits(None, None)


def histogram(yields, error=0.03):
    return yields, EDGES, (error * yields) ** 2


def bump(at, total, width=0.15):
    shape = np.exp(-0.5 * ((MIDDLES - at) / width) ** 2)
    return histogram(total * shape / shape.sum())


def spectrum(seed, scale=1.0, **interests):
    rng = np.random.default_rng(seed)
    histograms = {
        "b": histogram(rng.uniform(50, 2000) * np.exp(-rng.uniform(4, 8) * MIDDLES)),
        "flat": histogram(np.full(10, rng.uniform(0.3, 3))),
        "s1": bump(rng.uniform(0.6, 0.9), scale * rng.uniform(5, 30)),
    }
    if interests:
        histograms["s2"] = bump(rng.uniform(0.2, 0.5), scale * rng.uniform(30, 100), 0.08)
    norms = [sa.Normalization("b", "b", 0.1), sa.Normalization("flat", "flat", 0.3)]
    return sa.BinnedModel(histograms, systematics=norms, **(interests or {"signal": "s1"}))


def figure(result, objective):
    if objective == "volume":
        return result.sigma * np.linalg.det(result.correlations) ** 0.25
    return (
        result.sigma
        if objective == "sigma"
        else result.expected_limit
        if objective == "limit"
        else 1 / result.significance
    )


BOTH = {"signal": {"one": "s1", "two": "s2"}}
FAMILY = {"hypotheses": ["s1", "s2"]}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("objective", "interests"),
    [*itertools.product(["sigma", "limit", "discovery"], [{}, BOTH, FAMILY]), ("volume", BOTH)],
)
def test_edges_match_an_exhaustive_search(objective, interests, seed):
    model = spectrum(seed, **interests)
    found = sa.rebin(model, 3, objective=objective, limits=FREE, folds=None)
    binnings = (
        sa.from_edges(model, "x", [0, *cuts, 1]) for cuts in itertools.combinations(EDGES[1:-1], 2)
    )
    best = min(figure(binning.evaluate(model), objective) for binning in binnings)
    assert figure(found.evaluate(), objective) <= 1.005 * best


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_by_default_the_cross_section_cannot_ruin_the_limit(scale):
    for seed in range(4):
        best = sa.rebin(spectrum(seed), objective="limit").evaluate().expected_limit
        assert scale * sa.rebin(spectrum(seed, scale)).evaluate().expected_limit < 1.05 * best


def test_the_limit_and_the_significance_are_pyhfs():
    binning = sa.rebin(spectrum(0), 4, objective="discovery")
    result = binning.evaluate()
    assert result.significance == pytest.approx(PyhfFit(binning.to_pyhf()).significance(), rel=2e-3)
    without_signal = PyhfFit(binning.to_pyhf(observed=result.background))
    assert without_signal.cls(result.expected_limit)[1] == pytest.approx(0.05, rel=0.01)


def test_several_strengths_are_profiled_over_each_other():
    model = spectrum(1, **BOTH)
    binning = sa.rebin(model, 5, objective="volume")
    result = binning.evaluate()
    totals = result.yields.sum(axis=1) + result.variances.sum(axis=1)
    slopes = result.yields[:, [2, 3, 0, 1]]
    covariance = np.linalg.inv(slopes.T / totals @ slopes + np.diag([0, 0, 100, 1 / 0.09]))[:2, :2]
    errors = np.sqrt(covariance.diagonal())
    assert list(result.sigmas.values()) == pytest.approx(errors)
    np.testing.assert_allclose(result.correlations, covariance / errors / errors[:, None])
    assert {"one", "two"} < set(pyhf.Workspace(binning.to_pyhf()).model().config.parameters)


def test_two_signals_each_get_their_bins():
    model = two_signals_model(datasets.two_signals(40_000))
    found = sa.optimize_binning(model, ["p1", "p2"], 5, objective="discovery")
    summed = sa.optimize_binning(
        model_of(datasets.two_signals(40_000), [], signal=["s1", "s2"]), ["p1", "p2"], 5
    )
    table = sa.compare(
        two_signals_model(datasets.two_signals(40_000, 1)), [summed, found], objective="discovery"
    )
    assert table.rows[1].ratio > 1.2 + table.rows[1].ratio_error
    assert "significance" in str(table)


def test_a_hypothesis_is_the_model_with_only_its_signal():
    events = datasets.two_signals(20_000)
    norms = [sa.Normalization("k", ["b1", "s2"], 0.1)]
    family = model_of(events, norms, signal=None, hypotheses=["s1", "s2"])
    binning = sa.optimize_binning(family, ["p1", "p2"], 4, objective="limit")
    alone = model_of(
        {n: c[events["process"] != "s1"] for n, c in events.items()}, norms, signal="s2"
    )
    expected = binning.evaluate(alone)
    assert binning.evaluate(family).expected_limits["s2"] == pytest.approx(
        expected.expected_limit, rel=1e-4
    )
    assert binning.evaluate(family.hypothesis("s2")).sigma == pytest.approx(expected.sigma)
    samples = binning.to_pyhf(family.hypothesis("s2"))["channels"][0]["samples"]
    assert [sample["name"] for sample in samples] == list(alone.processes)
    assert sa.optimize_binning(family.hypothesis("s2"), ["p1", "p2"], 4).sigma < expected.sigma
    for export in (binning.to_pyhf, lambda model: binning.evaluate(model).likelihood()):
        with pytest.raises(ContractError, match=r"model\.hypothesis\('s1'\)"):
            export(family)


@pytest.mark.parametrize("seed", range(4))
def test_losses_and_the_worst_case_against_every_binning(seed):
    model, options = spectrum(seed, **FAMILY), {"objective": "sigma", "limits": FREE, "folds": None}
    binnings = (
        sa.from_edges(model, "x", [0, *cuts, 1]) for cuts in itertools.combinations(EDGES[1:-1], 2)
    )
    sigmas = np.array([list(binning.evaluate(model).sigmas.values()) for binning in binnings])
    mean, worst = (sa.rebin(model, 3, worst_case=flag, **options) for flag in (False, True))
    assert list(mean.losses.values()) == pytest.approx(
        list(mean.evaluate().sigmas.values()) / sigmas.min(axis=0)
    )
    assert max(worst.losses.values()) <= min(
        max(mean.losses.values()), 1.03 * (sigmas / sigmas.min(axis=0)).max(axis=1).min()
    )


def test_a_patch_set_is_a_family():
    model = spectrum(0, **FAMILY)
    fine = sa.from_edges(model, "x", EDGES)
    specs = {
        name: fine.to_pyhf(model.hypothesis(name), np.full(10, 5)) for name in model.hypotheses
    }
    signals = {name: spec["channels"][0]["samples"].pop() for name, spec in specs.items()}
    background = specs["s1"]
    patches = {
        "metadata": {
            "references": {"hepdata": "ins1234567"},
            "description": "",
            "labels": ["mass"],
            "digests": {"sha256": pyhf.utils.digest(background)},
        },
        "patches": [
            {
                "metadata": {"name": name, "values": [at]},
                "patch": [{"op": "add", "path": "/channels/0/samples/0", "value": signal}],
            }
            for at, (name, signal) in enumerate(signals.items())
        ],
        "version": "1.0.0",
    }
    family = sa.BinnedModel.from_pyhf(background, patches=patches)
    found = sa.rebin(family, 4, objective="limit")
    expected = sa.from_edges(model, "x", EDGES[found.edges.astype(int)]).evaluate(model)
    assert found.evaluate().expected_limits == pytest.approx(expected.expected_limits, rel=1e-4)
    assert found.to_pyhf(family.hypothesis("s2"))["channels"][0]["samples"][0]["name"] == "s2"
    with pytest.raises(ContractError, match="not a patch set of this workspace"):
        sa.BinnedModel.from_pyhf(fine.to_pyhf(model.hypothesis("s1")), patches=patches)


def test_a_least_width_and_a_budget_for_each_channel(regions):
    limits, counts = sa.BinLimits(min_width=0.12), {"control": 1, "low": 5, "high": 3}
    found = sa.optimize_binning(regions, "bdt", counts, limits=limits)
    assert {name: rule.n_bins for name, rule in found.rules.items()} == counts
    assert min(np.diff(edges).min() for edges in found.edges.values()) >= 0.12
    assert found.limit_costs["min_width"] > 1.01
    with pytest.raises(ContractError, match="min_width needs edges or cuts"):
        sa.optimize_binning(regions, ["x0", "x1"], 6, limits=limits)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda e: sa.optimize_binning(model_of(e), "bdt", objective="cls"), "objective"),
        (lambda e: model_of(e, NORMS, hypotheses=["signal"]), "either hypotheses"),
        (lambda e: model_of(e, NORMS, signal=None), "either hypotheses"),
        (lambda e: model_of(e, signal={"a": "signal", "b": "signal"}), "two strengths"),
        (lambda e: sa.rebin(spectrum(0, **FAMILY), objective="volume"), "never fitted together"),
        (lambda e: spectrum(0, **FAMILY).hypothesis("s3"), "no hypothesis 's3'"),
    ],
)
def test_bad_objectives_name_their_cause(events, call, cause):
    with pytest.raises(ContractError, match=cause):
        call(events)
