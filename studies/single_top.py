"""Single top against W+jets: decorrelate from the factorization scale at LO, and hold NLO out."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
from tqdm import trange

from scorebin.audit import ClassifierAudit, Sample, audit_classifier
from scorebin.decorrelation import Adversary, Classifier, train_classifier
from studies import report
from studies.tables import SCALES, Floats, Table, load


def scale_weights(table: Table) -> Floats:
    """The weights at each scale, each set normalised to one."""
    weights = table.weights[:, None] * table.scale_factors
    return np.asarray(weights / weights.sum(axis=0))


def classifiers(
    top: Table, w_jets: Table, seed: int, epochs: int
) -> Iterator[tuple[str, Classifier]]:
    features = np.vstack([top.features, w_jets.features])
    labels = np.arange(len(features)) < len(top.features)
    weights = np.vstack([scale_weights(top), scale_weights(w_jets)])
    train = partial(train_classifier, features, labels, seed=seed, epochs=epochs, progress=False)
    adversarial = partial(
        train, weights, nuisance=SCALES, decorrelation=Adversary("continuous"), on="signal"
    )
    yield "nominal", train(weights[:, SCALES == 1])
    yield "adversary, λ = 0", adversarial(strength=0)
    yield "adversary", adversarial()


def audit(classifier: Classifier, top: Table, w_jets: Table, nlo: Table) -> ClassifierAudit:
    signal, background = classifier.predict(top.features), classifier.predict(w_jets.features)
    nominal = Sample(signal, background, top.weights, w_jets.weights)
    scales = map(nominal.reweighted, scale_weights(top).T, scale_weights(w_jets).T)
    higher_order = Sample(classifier.predict(nlo.features), background, nlo.weights, w_jets.weights)
    return audit_classifier(
        nominal, {"scale": list(scales)}, {"NLO": higher_order}, efficiencies=report.EFFICIENCIES
    )


def main() -> None:
    options = report.command_line(__doc__)
    top, w_jets, nlo = map(load, ("top_lo", "w_jets", "top_nlo"))
    runs = defaultdict(list)
    for seed in trange(options.seeds, unit="seed"):
        training, test = ((top.part(half), w_jets.part(half)) for half in (seed % 2, 1 - seed % 2))
        for method, classifier in classifiers(*training, seed, options.epochs):
            runs[method].append(audit(classifier, *test, nlo))
    tables = report.classifier_tables(runs, {"LO": "nominal", "NLO": "NLO"})
    report.publish(options.output, "single-top", "LO", tables, runs)


if __name__ == "__main__":
    main()
