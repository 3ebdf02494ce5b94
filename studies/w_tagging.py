"""W tagging: decorrelate from the difference between Pythia and Herwig, and hold Sherpa out."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tqdm import trange

from scorebin.audit import ClassifierAudit, audit_classifier
from scorebin.decorrelation import (
    Adversary,
    Classifier,
    DisCo,
    Flatness,
    MoDe,
    planing_weights,
    train_classifier,
)
from studies import pack, report, w_binning
from studies.jets import Jets, pooled, sample
from studies.tables import GENERATORS, MASS

# The penalties compare distributions within a batch, so they need larger ones.
PENALTY_BATCH = 1000
STRENGTHS = (0, 10, 50, 200)


def classifiers(
    pythia: Jets, herwig: Jets, seed: int, epochs: int
) -> Iterator[tuple[str, Classifier]]:
    train = partial(train_classifier, seed=seed, epochs=epochs, progress=False)
    penalised = partial(train, batch_size=PENALTY_BATCH, epochs=2 * epochs)

    features, part, weights = pooled([*pythia, *herwig])
    both, is_herwig = (features, part % 2 == 0, weights), part >= 2
    features, part, weights = pooled(pythia)
    alone, mass = (features, part == 0, weights), features[:, MASS]

    yield "nominal", train(*alone)
    yield "adversary, λ = 0", train(*both)
    for strength in STRENGTHS[1:]:
        yield (
            f"adversary, λ = {strength}",
            train(*both, nuisance=is_herwig, decorrelation=Adversary(), strength=strength),
        )

    by_generator = partial(penalised, *both, nuisance=is_herwig, on="both")
    yield "DisCo, generator", by_generator(decorrelation=DisCo(), strength=10)
    yield "flatness, generator", by_generator(decorrelation=Flatness(), strength=100)

    by_mass = partial(penalised, *alone, nuisance=mass)
    yield "planing, mass", train(features, part == 0, planing_weights(mass, part == 0, weights))
    yield "DisCo, mass", by_mass(decorrelation=DisCo(), strength=10)
    yield "flatness, mass", by_mass(decorrelation=Flatness(), strength=100)
    yield "MoDe 1, mass", by_mass(decorrelation=MoDe(1), strength=100)


def audit(classifier: Classifier, *generators: Jets) -> ClassifierAudit:
    pythia, herwig, sherpa = (sample(classifier.predict, jets) for jets in generators)
    return audit_classifier(
        pythia, {"Herwig": herwig}, {"Sherpa": sherpa}, efficiencies=report.EFFICIENCIES
    )


def draw_scan(runs: report.Runs) -> Figure:
    """The apparent uncertainty and Sherpa's shift against the adversary's strength."""
    methods = ["nominal", *(f"adversary, λ = {strength}" for strength in STRENGTHS)]
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for at, ax in enumerate(figure.subplots(1, 2, sharey=True)):
        report.draw_coverage(ax, runs, methods, at, ("Herwig", "Sherpa"), line="-")
        ax.set_xticks(range(len(methods)), ["Pythia\nalone", *map(str, STRENGTHS)])
        ax.set_title(f"{report.EFFICIENCIES[at]:.0%} W efficiency")
        ax.set_xlabel("The adversary's strength λ")
    figure.axes[0].set(ylabel="Distance from Pythia's QCD rejection, %", ylim=(0, None))
    figure.axes[0].legend(frameon=False)
    return figure


def thinning_table(runs: report.Runs, whole: report.Runs) -> str:
    """How far the stored jets' rejections lie from those of all the test jets."""
    rows = []
    for method, audits in runs.items():
        stored, errors, exact, exact_errors = (
            np.array([list(getattr(one, field).values()) for one in source])
            for source in (audits, whole[method])
            for field in ("rejections", "rejection_errors")
        )
        change, pulls = 100 * (stored / exact - 1), (stored - exact) / exact_errors
        cells = change.mean(), np.abs(change).max(), np.abs(pulls).max()
        growth = np.median(errors / exact_errors, axis=0).max()
        rows.append([method, *(f"{cell:.2f}" for cell in (*cells, growth))])
    header = ["classifier", "mean change, %", "largest, %", "largest, in errors", "error grows by"]
    return report.markdown("Thinned against whole", header, rows)


def main() -> None:
    parser = report.command_line(__doc__)
    parser.add_argument("--work", type=Path, help="the generators' folder, to check the thinning")
    options = parser.parse_args()
    training = Jets.load("pythia", training=True), Jets.load("herwig", training=True)
    test = list(map(Jets.load, GENERATORS))
    whole = [pack.unthinned(options.work, name) for name in GENERATORS if options.work]
    runs, whole_runs, binnings = defaultdict(list), defaultdict(list), defaultdict(list)
    for seed in trange(options.seeds, unit="seed"):
        trained = dict(classifiers(*training, seed, options.epochs))
        for method, classifier in trained.items():
            runs[method].append(audit(classifier, *test))
            if whole:
                whole_runs[method].append(audit(classifier, *whole))
        for method, rule in w_binning.rules(trained["nominal"], *training, seed, options.epochs):
            binnings[method].append(w_binning.audit(rule, *test))
            if whole:
                binnings[f"{method}, unthinned"].append(w_binning.audit(rule, *whole))
    samples = {"Pythia": "nominal", "Herwig": "Herwig", "Sherpa": "Sherpa"}
    tables = [*report.classifier_tables(runs, samples), w_binning.table(binnings)]
    if whole:
        tables.append(thinning_table(runs, whole_runs))
    report.publish(options.output, "w-tagging", tables, draw_scan(runs))


if __name__ == "__main__":
    main()
