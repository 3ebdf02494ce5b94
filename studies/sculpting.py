"""Mass sculpting in W tagging: the conditional quantile against DisCo, over both halves."""

from collections import defaultdict
from functools import partial

import numpy as np

from scorebin.audit import Sample, sculpting
from scorebin.decorrelation import ConditionalQuantile, DisCo, train_classifier
from studies.jets import Jets, pooled, sample
from studies.tables import JET_FEATURES
from studies.w_tagging import PENALTY_BATCH

MASS, EDGES = JET_FEATURES.index("mass"), np.linspace(50, 250, 21)


def main() -> None:
    pythia, found = Jets.load("pythia"), defaultdict(list)
    for half in (0, 1):
        training, test = pythia.part(half), pythia.part(1 - half)
        features, part, weights = pooled(training)
        train = partial(train_classifier, features, part == 0, weights, seed=half, progress=False)
        nominal, qcd = train(), training.qcd
        disco = train(
            nuisance=features[:, MASS],
            decorrelation=DisCo(),
            strength=30,
            batch_size=PENALTY_BATCH,
            epochs=40,
        )
        quantile = ConditionalQuantile.fit(
            nominal.predict(qcd.features), qcd.features[:, MASS], qcd.weights
        )
        signal, background = (
            quantile.transform(nominal.predict(one.features), one.features[:, MASS]) for one in test
        )
        samples = {
            "nominal": sample(nominal.predict, test),
            "DisCo, λ = 30": sample(disco.predict, test),
            "conditional quantile": Sample(signal, background, test.w.weights, test.qcd.weights),
        }
        for name, outputs in samples.items():
            result = sculpting(outputs, test.qcd.features[:, MASS], 0.5, EDGES)
            found[name].append((result.rejections[0], result.jsd[0], result.floor[0]))
    print("| Classifier | Rejection at 50% | 1 / JSD | For a random cut |\n" + "| --- " * 4 + "|")
    for name, halves in found.items():
        rejection, jsd, floor = np.mean(halves, axis=0)
        print(f"| {name} | {rejection:.1f} | {1 / jsd:.0f} | {1 / floor:.0f} |")


if __name__ == "__main__":
    main()
