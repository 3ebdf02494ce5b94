import json
import subprocess

import hist
import numpy as np
import pyhf
import pytest
import uproot

from scorebin import ContractError
from scorebin import analysis as sa
from scorebin.analysis import plotting
from scorebin.analysis._rules.scores import Features

from .models import NORMS, SHAPES, XS, model_of, rows
from .peers import minuit_interval, minuit_sigma, pyhf_sigma

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")


def test_sigma_agrees_with_pyhf_and_minuit(events, model, regions, edges, shared_budget):
    wide = [sa.Normalization("t", "top", None), sa.Normalization("f", ["fakes", "diboson"], 1.0)]
    shifted = sa.SampleVariation("shift", up={**events, "bdt": events["bdt"] ** 0.95})
    other = model_of(events, [*wide, shifted])
    for binning, source in ((edges, model), (shared_budget, regions), (edges, other)):
        ours = binning.evaluate(source).sigma
        assert minuit_sigma(binning.to_pyhf(source)) == pytest.approx(ours, rel=0.02)


def test_observed_events_are_counted(events, regions, shared_budget):
    data = rows(events, slice(500))
    spec = shared_budget.to_pyhf(regions, observed=data)
    counts = [count for channel in spec["observations"] for count in channel["data"]]
    assert counts == list(np.bincount(shared_budget.predict(data), minlength=10))


def test_histograms_and_the_root_file(events, regions, shared_budget, tmp_path):
    top = rows(events, (events["process"] == "top") & (events["region"] == "high"))
    edges = shared_budget.rules["high"].edges
    with uproot.open(shared_budget.to_root(tmp_path / "new" / "t.root", regions)) as file:
        for found in (shared_budget.to_hist(regions), file):
            for name, values, weights in (
                ("high/top", "values", top["weight"]),
                ("high/top", "variances", top["weight"] ** 2),
                ("high/top_scaleDown", "values", top["scale_down"]),
            ):
                expected = np.histogram(top["bdt"], edges, weights=weights)[0]
                np.testing.assert_allclose(getattr(found[name], values)(), expected)
            np.testing.assert_allclose(found["high/top"].to_numpy()[1], edges, rtol=1e-15)
            assert "high/top_tuneUp" not in found


@pytest.fixture(scope="module")
def awkward_names(events):
    """Every kind of feature and both kinds of cell, under names that are not identifiers."""
    rng = np.random.default_rng(0)
    axes = ((0.0, 1.0, 1e-3, -1.0, 2.0), (-2.0, 3.0, None, -0.5, 1.5))
    features = Features(axes, ((0, 1), (1, 1)), ((1, -0.3),))
    columns, channels = ("class", 'p_T "*/\n$'), ['a/b;"\\', "é??/", "%n"]
    logits, forms = rng.normal(size=(3, 6)), rng.normal(size=(5, 3, 6))
    fixed = {
        channels[0]: sa.ScoreRule(columns, features, logits, forms, [], [0, 1, 2, 1, 0]),
        channels[1]: sa.ScoreRule(columns, features, logits, forms[:1], [-0.2, 0.1], [1, 2, 0]),
    }
    region = np.array(channels)[np.arange(24_000) // 4 % 3]
    table = {**events, columns[0]: events["bdt"], columns[1]: events["x1"], "region": region}
    model = model_of(table, channel="region")
    return table, model, sa.optimize_binning(model, "class", 4, fixed=fixed)


def test_the_cpp_function_equals_predict(events, edges, score_rule, awkward_names, tmp_path):
    table, _, mixed = awkward_names
    cases = {"edges": edges, "scores": score_rule, "mixed": mixed}
    few = rows(table, slice(3_000))
    few["bdt"] = np.r_[edges.edges, few["bdt"][9:]]
    columns = ["bdt", *XS, *mixed.columns]
    (tmp_path / "main.cpp").write_text(
        "".join(binning.to_cpp(name) for name, binning in cases.items())
        + """#include <iostream>
        #include <string>
        int main() {
            std::string channel; double a, b, c, d, e, f;
            while (std::cin >> channel >> a >> b >> c >> d >> e >> f)
                std::cout << edges(a) << ' ' << scores(b, c, d) << ' '
                          << mixed(channel.c_str(), e, f) << ' ';
            return edges(NAN) != -1 || mixed("unknown", 0, 0) != -1;
        }"""
    )
    flags = ["-std=c++11", "-Wall", "-Wextra", "-Werror", "-pedantic"]
    subprocess.run(["c++", *flags, "main.cpp", "-o", "main"], cwd=tmp_path, check=True)
    lines = zip(*(few[name].tolist() for name in ["region", *columns]), strict=True)
    text = "\n".join(" ".join(map(str, line)) for line in lines)
    run = subprocess.run([tmp_path / "main"], input=text.encode(), capture_output=True, check=True)
    expected = np.column_stack([binning.predict(few) for binning in cases.values()])
    assert len(np.unique(expected[:, 2])) >= 9
    np.testing.assert_array_equal(np.array(run.stdout.split(), int).reshape(-1, 3), expected)


def test_names_stay_text_in_root_files_and_plots(awkward_names, tmp_path):
    _, model, binning = awkward_names
    with uproot.open(binning.to_root(tmp_path / "t.root", model)) as file:
        assert len(file.keys(recursive=False)) == 3
    plotting.plot_bin_map(binning, model, *binning.columns).savefig(tmp_path / "map.png")


def test_a_saved_binning_comes_back_bit_for_bit(awkward_names, edges, score_rule, model, tmp_path):
    table, _, mixed = awkward_names
    for binning in (edges, score_rule, mixed, sa.from_edges(model, "x0", [-np.inf, 0, np.inf])):
        loaded = sa.Binning.load(binning.save(tmp_path / "rule"))
        assert loaded.to_json() == binning.to_json()
        resaved = json.dumps(json.loads(binning.to_json()), sort_keys=True)
        for found in (loaded, sa.Binning.from_json(resaved)):
            np.testing.assert_array_equal(found.predict(table), binning.predict(table))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda saved: saved.pop("rules"), "lacks the part 'rules'"),
        (lambda saved: saved.update(format_version=3), "format_version"),
        (lambda saved: saved["rules"][0].update(cuts=[2, 1]), "increasing"),
        (lambda saved: saved["rules"][0]["logits"].pop(), "do not agree"),
        (lambda saved: saved["rules"][0]["forms"][0][0].__setitem__(0, np.nan), "NaN"),
        (lambda saved: saved["rules"][0]["bins"].pop(), "length"),
        (lambda saved: saved["rules"][0]["features"].update(products=[[0, 9]]), "axis"),
    ],
)
def test_a_damaged_file_is_refused(score_rule, spoil, cause):
    saved = json.loads(score_rule.to_json())
    spoil(saved)
    with pytest.raises(ContractError, match=cause):
        sa.Binning.from_json(json.dumps(saved))
    with pytest.raises(ContractError, match="truncated"):
        sa.Binning.from_json(score_rule.to_json()[:-9])


def test_rebinning_histograms_equals_binning_their_events(events, model):
    def filled(weight, names):
        found = {n: hist.new.Regular(50, 0, 1).Weight() for n in names}
        for name, histogram in found.items():
            own = rows(events, events["process"] == name)
            histogram.fill(own["bdt"], weight=own[weight])
        return found

    shapes = [
        sa.SampleVariation("scale", filled("scale_up", ["top"]), filled("scale_down", ["top"])),
        sa.SampleVariation("tune", filled("tune_up", ["diboson"])),
    ]
    nominal = filled("weight", model.processes)
    found = sa.rebin(nominal, 6, signal="signal", systematics=[*NORMS, *shapes])
    assert found.held_out
    assert found.method == "optimised edges"
    same = sa.from_edges(model, "bdt", found.edges)
    assert found.training_sigma == pytest.approx(same.sigma, rel=1e-9)
    assert found.sigma_error == pytest.approx(same.sigma_error, rel=0.6)
    assert minuit_sigma(found.to_pyhf()) == pytest.approx(same.sigma, rel=0.02)


def test_histograms_of_a_root_file_rebin_by_channel(regions, tmp_path):
    fine = sa.equal_width(regions, "bdt", 20)
    with uproot.open(fine.to_root(tmp_path / "fine.root", regions)) as file:
        read = {c: {p: file[c][p] for p in regions.processes} for c in regions.channels}
        up = {channel: {"top": file[channel]["top_scaleUp"]} for channel in regions.channels}
    systematics = [*NORMS, sa.SampleVariation("scale", up)]
    found = sa.rebin(read, 6, signal="signal", systematics=systematics, fixed={"control": None})
    assert found.n_bins == 7
    expected = found.evaluate().yields
    edges = {name: found.edges[name] for name in ("high", "low")}
    refilled = sa.from_edges(regions, "bdt", edges, fixed=["control"]).evaluate(regions)
    np.testing.assert_allclose(refilled.yields, expected)


def test_overflow_is_kept_and_unknown_variances_are_refused():
    signal = hist.new.Regular(2, 0, 1, underflow=False).Double().fill([0.7, 5.0])
    background = np.histogram([0.1] * 30 + [0.9] * 20, 2, (0, 1))
    result = sa.rebin({"s": signal, "b": background}, 2, signal="s").evaluate()
    np.testing.assert_allclose(result.yields, [[30, 0], [20, 2]])
    with pytest.raises(ContractError, match="squared weights"):
        sa.rebin({"s": signal, "b": (background[0] / 3, background[1])}, 2, signal="s")
    with pytest.raises(ContractError, match="other edges"):
        sa.rebin({"s": signal, "b": (background[0], [0, 0.4, 1])}, 2, signal="s")


def test_rebinning_a_workspace_keeps_its_modifiers_and_data(events):
    model = model_of(
        events, [sa.Normalization("k", "top", None), *NORMS[1:], *SHAPES], channel="region"
    )
    fine = sa.quantiles(model, "bdt", 30, of="signal", fixed={"control": [0, 0.2, 1]})
    spec = fine.to_pyhf(model)
    for channel in spec["channels"]:
        for sample in channel["samples"]:
            sample["modifiers"].append({"name": "lumi", "type": "lumi", "data": None})
    lumi = {"name": "lumi", "inits": [1], "auxdata": [1], "sigmas": [0.1], "bounds": [[0, 2]]}
    per_bin = {"name": "staterror_low", "inits": [1.0] * 30}
    settings = spec["measurements"][0]["config"]["parameters"]
    settings += [lumi, per_bin]
    before = json.dumps(spec)

    found = sa.rebin(pyhf.Workspace(spec), 7, fixed=["control"])
    merged = found.to_pyhf()
    assert json.dumps(spec) == before
    assert sum(len(channel["data"]) for channel in merged["observations"]) == 9
    for old, new in zip(spec["observations"], merged["observations"], strict=True):
        assert sum(new["data"]) == pytest.approx(sum(old["data"]))
    assert pyhf.Workspace(merged).modifiers == pyhf.Workspace(spec).modifiers
    assert minuit_sigma(merged) == pytest.approx(found.training_sigma, rel=2e-3)

    settings.append({"name": "k", "inits": [1.5]})
    scaled = found.evaluate(spec).yields
    np.testing.assert_allclose(scaled, found.evaluate().yields * [1, 1, 1, 1.5])


def scaled_workspace(events, settings, extra=()):
    """Two channels of 12 bins, in which ``k`` scales top and ``extra`` modifies the fakes."""
    table = {**events, "region": np.where(events["x2"] < 0, "control", "search")}
    model = model_of(table, [sa.Normalization("k", "top", None), *NORMS[1:]], channel="region")
    spec = sa.quantiles(model, "bdt", 12, of="signal").to_pyhf(model)
    for channel in spec["channels"]:
        fakes = next(sample for sample in channel["samples"] if sample["name"] == "fakes")
        fakes["modifiers"] += extra
    spec["measurements"][0]["config"]["parameters"] += settings
    return spec


SPURIOUS = {"name": "spurious", "type": "normfactor", "data": None}
FREE_SHAPE = {"name": "free", "type": "shapefactor", "data": None}


@pytest.mark.parametrize(
    ("settings", "extra"),
    [
        ([{"name": "k", "inits": [1.5]}], []),
        ([{"name": "k", "inits": [0.3], "fixed": True}], []),
        ([{"name": "spurious", "inits": [0.0], "bounds": [[-5, 5]]}], [SPURIOUS]),
    ],
)
def test_a_workspace_that_starts_away_from_one_agrees_with_pyhf(events, settings, extra):
    spec = scaled_workspace(events, settings, extra)
    found = sa.rebin(spec, 7)
    result = found.evaluate()
    assert found.training_sigma == pytest.approx(pyhf_sigma(found.to_pyhf()), rel=1e-6)
    assert result.sigma == pytest.approx(found.training_sigma, rel=1e-9)
    assert result.likelihood().fit().errors[0] == pytest.approx(result.sigma, rel=1e-6)
    assert 0 <= found.certified_gap < 0.02


def test_channels_with_a_shapefactor_keep_their_bins(events):
    spec = scaled_workspace(
        events, [{"name": "free", "inits": [1.2] * 6 + [0.7] * 6}], [FREE_SHAPE]
    )
    plain = scaled_workspace(rows(events, events["x1"] > 0), [])
    for part in ("channels", "observations"):
        spec[part].append({**plain[part][1], "name": "other"})
    for sample in spec["channels"][-1]["samples"]:
        sample["modifiers"][-1]["name"] = "staterror_other"
    found = sa.rebin(spec, 4, fixed=["control", "search"])
    assert found.n_bins == 28
    assert found.training_sigma == pytest.approx(pyhf_sigma(found.to_pyhf()), rel=1e-6)
    for fixed in (["control"], {"control": None, "search": np.arange(13)}):
        with pytest.raises(ContractError, match=r"shapefactor 'free'.*fixed="):
            sa.rebin(spec, 4, fixed=fixed)


def test_a_constrained_modifier_may_be_fixed_off_its_nominal(events):
    found = sa.rebin(
        scaled_workspace(events, [{"name": "fakes_norm", "inits": [1.0], "fixed": True}]), 4
    )
    assert found.training_sigma == pytest.approx(pyhf_sigma(found.to_pyhf()), rel=1e-6)


def test_plots_show_the_figures_of_the_fit(model, regions, edges, score_rule, shared_budget):
    result, figure = (
        shared_budget.evaluate(regions),
        plotting.plot_templates(shared_budget, regions),
    )
    for channel, upper, lower in zip(
        shared_budget.rules, figure.axes[::2], figure.axes[1::2], strict=True
    ):
        own, (*stack, signal, band) = np.array(result.channels) == channel, upper.patches
        np.testing.assert_allclose(
            max((one.get_data().values for one in stack), key=sum), result.background[own]
        )
        np.testing.assert_allclose(signal.get_data().values, result.signal[own])
        np.testing.assert_allclose(
            lower.patches[0].get_data().values, (result.signal / result.background)[own]
        )
        assert (band.get_data().values > 1.05 * result.background[own]).all()

    ax = plotting.plot_impacts(edges, model, limit=3).axes[0]
    impacts = list(edges.evaluate(model).impacts.values())
    assert [bar.get_width() for bar in ax.patches[:3]] == impacts[:3]

    mu, deviance = plotting.plot_profile_scan(edges, model).axes[0].lines[0].get_data()
    crossing = np.interp(1, deviance[mu > 1], mu[mu > 1])
    upper = minuit_interval(edges.to_pyhf(model))[1]
    assert crossing - 1 == pytest.approx(upper - 1, rel=0.02)

    scan = sa.scan_bins(model, "bdt", [2, 4])
    np.testing.assert_array_equal(
        plotting.plot_bin_scan(scan).axes[0].lines[0].get_ydata(), scan.sigma
    )
    tree = sa.optimize_binning(model, ["x0", "x1"], 4, shape="tree", folds=None)
    mesh = plotting.plot_bin_map(tree, model, "x0", "x1").axes[0].collections[0]
    middles = (mesh.get_coordinates()[1:, 1:] + mesh.get_coordinates()[:-1, :-1]) / 2
    np.testing.assert_array_equal(
        mesh.get_array().ravel(), tree.predict(middles.data.reshape(-1, 2))
    )
    assert (
        len(
            np.unique(
                plotting.plot_bin_map(score_rule, model, "x0", "x1")
                .axes[0]
                .collections[0]
                .get_array()
            )
        )
        > 5
    )
