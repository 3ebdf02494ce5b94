"""The calls on simulated events. A shape's columns are its two-sided weight variations."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scorebin import analysis as sa
from tests.analysis.models import many_variations as simulate
from tests.analysis.models import many_variations_model as model_of

SHAPES = ("1e3x1x2", "1e5x3x8", "1e5x3x128", "1e5x50x8", "1e5x300x32", "1e7x3x8")


def calls(n_rows: int, n_variations: int, n_bins: int) -> dict[str, Callable[[], object]]:
    events, rng = simulate(n_rows, n_variations, seed=41), np.random.default_rng(42)
    observables = ["bdt", "mass", "angle"]
    events["mass"] = (rng.gamma(3, 20, n_rows) + 50 * (events["process"] == "signal")).round()
    events["angle"] = rng.normal(events["bdt"]).astype(np.float32)
    events["region"] = rng.integers(min(n_bins, 6), size=n_rows)
    model, regions = model_of(events, n_variations), model_of(events, n_variations, "region")
    edges = sa.quantiles(model, "bdt", n_bins, of="signal")
    rule = sa.optimize_binning(model, observables, 2, folds=None)
    workspace = sa.quantiles(model, "bdt", min(n_rows // 50, 256)).to_pyhf(model)
    folder = TemporaryDirectory()
    (given := Path(folder.name, "given.json")).write_text(json.dumps(workspace))
    command = [
        Path(sys.executable).with_name("scorebin"),
        "rebin",
        given,
        "-o",
        given.with_stem("new"),
    ]
    return {
        "Model": lambda: model_of(events, n_variations),
        "edges": lambda: sa.optimize_binning(model, "bdt", n_bins),
        "edges, auto": lambda: sa.optimize_binning(model, "bdt"),
        "edges, channels": lambda: sa.optimize_binning(regions, "bdt", n_bins),
        "three observables": lambda: sa.optimize_binning(model, observables, n_bins),
        "three observables, auto": lambda: sa.optimize_binning(model, observables),
        "three observables, channels": lambda: sa.optimize_binning(regions, observables, n_bins),
        "rebin": lambda: sa.rebin(workspace, min(n_bins, 64)).to_pyhf(),
        "tree": lambda: sa.optimize_binning(model, observables, min(n_bins, 12), shape="tree"),
        "grid": lambda: sa.optimize_binning(model, observables, min(n_bins, 12), shape="grid"),
        "transfo_d": lambda: sa.transfo_d(model, "bdt"),
        "quantiles": lambda: sa.quantiles(regions, "bdt", n_bins),
        "equal_width": lambda: sa.equal_width(model, "bdt", n_bins),
        "predict, edges": lambda: edges.predict(events),
        "predict, rule": lambda: rule.predict(events),
        "evaluate and impacts": lambda: edges.evaluate(model).impacts,
        "profile scan": lambda: edges.evaluate(model).likelihood().fit().scan(),
        "compare": lambda: sa.compare(model, [edges, rule]),
        "to_pyhf": lambda: json.dumps(edges.to_pyhf(model)),
        "to_datacard": lambda: edges.to_datacard(Path(folder.name, "cards"), model),
        "to_root": lambda: edges.to_root(Path(folder.name, "templates.root"), model),
        "limit": lambda: edges.evaluate(model).likelihood().upper_limit(),
        "significance": lambda: edges.evaluate(model).likelihood().significance(),
        "fitted impacts": lambda: edges.evaluate(model).likelihood().fit().impacts(),
        "closure": lambda: sa.closure(sa.optimize_binning(model, "bdt", n_bins), model),
        "report": lambda: edges.report(model),
        "command line": lambda: subprocess.check_output(command, stderr=subprocess.STDOUT),
        "to_hist": lambda: edges.to_hist(model),
        "to_json and to_cpp": lambda: sa.Binning.from_json(rule.to_json()).to_cpp(),
    }
