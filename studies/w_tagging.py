"""W tagging: decorrelate from the difference between Pythia and Herwig, and hold Sherpa out."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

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
from studies import report, w_binning
from studies.jets import Jets, pooled, sample
from studies.tables import JET_FEATURES

# The penalties compare distributions within a batch, so they need larger ones.
PENALTY_BATCH = 1000


def classifiers(
    pythia: Jets, herwig: Jets, seed: int, epochs: int
) -> Iterator[tuple[str, Classifier]]:
    train = partial(train_classifier, seed=seed, epochs=epochs, progress=False)
    penalised = partial(train, batch_size=PENALTY_BATCH, epochs=2 * epochs)

    features, part, weights = pooled([*pythia, *herwig])
    both, is_herwig = (features, part % 2 == 0, weights), part >= 2
    features, part, weights = pooled(pythia)
    alone, mass = (features, part == 0, weights), features[:, JET_FEATURES.index("mass")]

    yield "nominal", train(*alone)
    adversarial = partial(train, *both, nuisance=is_herwig, decorrelation=Adversary())
    yield "adversary, λ = 0", adversarial(strength=0)
    yield "adversary", adversarial()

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


def main() -> None:
    options = report.command_line(__doc__)
    pythia, herwig, sherpa = map(Jets.load, ("pythia", "herwig", "sherpa"))
    runs, binnings = defaultdict(list), defaultdict(list)
    for seed in trange(options.seeds, unit="seed"):
        training, test = (
            (pythia.part(half), herwig.part(half)) for half in (seed % 2, 1 - seed % 2)
        )
        trained = dict(classifiers(*training, seed, options.epochs))
        for method, classifier in trained.items():
            runs[method].append(audit(classifier, *test, sherpa))
        for method, rule in w_binning.rules(trained["nominal"], *training, seed, options.epochs):
            binnings[method].append(w_binning.audit(rule, *test, sherpa))
    samples = {"Pythia": "nominal", "Herwig": "Herwig", "Sherpa": "Sherpa"}
    tables = [*report.classifier_tables(runs, samples), w_binning.table(binnings)]
    report.publish(options.output, "w-tagging", "Pythia", tables, runs)


if __name__ == "__main__":
    main()
