"""A dark-matter search in Z(ll) + missing energy, from simulated events to a fitted interval.

FOLDER holds one CSV file for each process, made from the ATLAS Collaboration's 13 TeV open data
(CERN Open Data record atlas-93942). The files have no systematic variations, so the normalisation
uncertainties below are assumed. Needs pandas, scikit-learn and scorebin[plot,hep].

    python examples/atlas_monoz.py FOLDER [--output FOLDER]
"""

import argparse
import csv
import json
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from scorebin import analysis as sa

SIGNAL = "DM_300"
ASSUMED_UNCERTAINTIES = {"ZZ": 0.10, "WZ": 0.10, "Z+jets": 0.30, "Non-resonant_ll": 0.20}
FLOATING = ("ZZ", "Z+jets", "Non-resonant_ll")
PROCESSES = (SIGNAL, *ASSUMED_UNCERTAINTIES)
OUTPUTS = [f"p_{process}" for process in PROCESSES]
WEIGHT = "totalWeight"
FEATURES = [
    "lead_lep_pt",
    "sublead_lep_pt",
    "mll",
    "ETmiss",
    "dRll",
    "dphi_pTll_ETmiss",
    "fractional_pT_difference",
    "ETmiss_over_HT",
    "N_bjets",
]
N_BINS = 8
N_CLASSIFIERS = 4


def read_sample(path: Path) -> pd.DataFrame:
    """Read one process's weights and features, or raise a ValueError that says what is wrong."""
    try:
        # Read without a header, a row with too many fields is an error and not a shifted row.
        text = pd.read_csv(
            path,
            sep=None,
            engine="python",
            header=None,
            dtype=str,
            encoding="utf-8-sig",
            skip_blank_lines=False,
        )
    except (OSError, ValueError, csv.Error) as error:
        raise ValueError(f"cannot read {path} as a UTF-8 table under one header: {error}") from None
    text = text[text.fillna("").map(str.strip).ne("").any(axis=1)]
    header, wanted = (
        [str(name).strip().lower() for name in np.ravel(text.head(1))],
        [WEIGHT, *FEATURES],
    )
    if unclear := [name for name in wanted if header.count(name.lower()) != 1]:
        raise ValueError(f"the first line of {path} must name {', '.join(unclear)} once")
    text = text.iloc[1:, [header.index(name.lower()) for name in wanted]].set_axis(wanted, axis=1)
    if text.empty:
        raise ValueError(f"{path} has no events")
    numbers = text.apply(pd.to_numeric, errors="coerce").astype(float)
    for row, column in np.argwhere(~np.isfinite(numbers.to_numpy()))[:1]:
        found = text.iloc[row, column]
        raise ValueError(
            f"{path}, line {text.index[row] + 1}: {wanted[column]} is {found!r}, not a number"
        )
    return numbers


def read_samples(folder: Path) -> pd.DataFrame:
    samples = [read_sample(folder / f"{name}.csv").assign(process=name) for name in PROCESSES]
    return pd.concat(samples, ignore_index=True)


def classify(events: pd.DataFrame, seed: int = 0, usable: np.ndarray | None = None) -> pd.DataFrame:
    """Add five class probabilities, each event's from a classifier that was not trained on it.

    Only ``usable`` events train. Trees need positive weights, so those that are negative sit out
    here; the classifier is just an observable, and the bins and the fit use every event.
    """
    features, weight = events[FEATURES].to_numpy(), events[WEIGHT].to_numpy()
    classes = pd.Categorical(events["process"], PROCESSES).codes
    usable = weight > 0 if usable is None else usable & (weight > 0)
    folds = np.random.default_rng(seed).permutation(len(events)) % N_CLASSIFIERS
    outputs = np.zeros((len(events), len(PROCESSES)))
    for fold in range(N_CLASSIFIERS):
        train = usable & (folds != fold)
        shares = weight[train] / np.bincount(classes[train], weight[train])[classes[train]]
        trees = HistGradientBoostingClassifier(
            max_iter=60,
            max_depth=3,
            min_samples_leaf=40,
            l2_regularization=100,
            early_stopping=False,
        ).fit(features[train], classes[train], sample_weight=shares / shares.mean())
        outputs[np.ix_(folds == fold, trees.classes_)] = trees.predict_proba(
            features[folds == fold]
        )
    return events.assign(**dict(zip(OUTPUTS, outputs.T, strict=True)))


def build_model(events: pd.DataFrame, floating: Collection[str] = ()) -> sa.Model:
    norms = [
        sa.Normalization(f"{process}_norm", process, None if process in floating else sigma)
        for process, sigma in ASSUMED_UNCERTAINTIES.items()
    ]
    return sa.Model(events, process="process", weight=WEIGHT, signal=SIGNAL, systematics=norms)


def report(title: str, model: sa.Model, on: Sequence[str]) -> dict[str, sa.Binning]:
    """Optimise, compare with the usual binnings of the signal's output, and fit."""
    binning = sa.optimize_binning(model, on, N_BINS)
    binnings = {
        "TransfoD(4, 4)": sa.transfo_d(model, OUTPUTS[0]),
        "equal width": sa.equal_width(model, OUTPUTS[0], N_BINS),
        "scorebin": binning,
    }
    interval = binning.evaluate(model).likelihood().fit().interval("mu")
    print(f"\n{title}\n{sa.compare(model, binnings)}")
    print(f"Chosen: {binning.method}")
    ends = f"[{interval.lower:.3f}, {interval.upper:.3f}]"
    print(f"Asimov fit of these templates: mu = {interval.estimate:.2f}, 68% interval {ends}")
    return binnings


def export(folder: Path, model: sa.Model, binnings: dict[str, sa.Binning]) -> None:
    from scorebin.analysis import plotting

    binning = binnings["scorebin"]
    binning.save(folder / "binning.json")
    binning.to_root(folder / "templates.root", model)
    (folder / "workspace.json").write_text(json.dumps(binning.to_pyhf(model), indent=1), "utf-8")
    (folder / "bin_index.h").write_text(binning.to_cpp(), "utf-8")
    figures = {
        "templates": plotting.plot_templates(binning, model),
        "impacts": plotting.plot_impacts(binning, model),
        "scan": plotting.plot_profile_scan(
            {n: binnings[n] for n in ("TransfoD(4, 4)", "scorebin")}, model
        ),
        "map": plotting.plot_bin_map(binning, model, OUTPUTS[0], OUTPUTS[-1]),
    }
    for name, figure in figures.items():
        figure.savefig(folder / f"{name}.png", dpi=120)
    print(f"\nThe rule, workspace, templates and plots of the last fit are in {folder}")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help=f"holds {', '.join(PROCESSES)} as CSV files")
    parser.add_argument("--output", type=Path, default=Path("build/atlas_monoz"))
    options = parser.parse_args(arguments)
    try:
        events = read_samples(options.folder)
    except ValueError as error:
        parser.exit(1, f"{error}\n")
    print(f"{len(events):,} events, {(events[WEIGHT] < 0).sum():,} of them with negative weights")
    assumed = ", ".join(f"{name} {sigma:.0%}" for name, sigma in ASSUMED_UNCERTAINTIES.items())
    print(f"Assumed normalisation uncertainties: {assumed}")

    events = classify(events)
    report(
        "All backgrounds constrained; bins of the signal's output", build_model(events), OUTPUTS[:1]
    )
    model = build_model(events, FLOATING)
    binnings = report(f"{', '.join(FLOATING)} floating; bins of all five outputs", model, OUTPUTS)
    export(options.output, model, binnings)


if __name__ == "__main__":
    main()
