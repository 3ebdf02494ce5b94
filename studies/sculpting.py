"""Mass sculpting in W tagging: the conditional quantile against DisCo."""

from collections import defaultdict
from functools import partial

import numpy as np

from scorebin.audit import Sample, plot_sculpting, sculpting
from scorebin.decorrelation import ConditionalQuantile, DisCo, train_classifier
from studies import report
from studies.jets import Jets, pooled, sample
from studies.tables import MASS
from studies.w_tagging import PENALTY_BATCH

EDGES = np.linspace(50, 250, 21)


def main() -> None:
    options, found = report.command_line(__doc__).parse_args(), defaultdict(list)
    training, test = Jets.load("pythia", training=True), Jets.load("pythia")
    features, part, weights = pooled(training)
    for seed in range(options.seeds):
        train = partial(
            train_classifier,
            features,
            part == 0,
            weights,
            epochs=options.epochs,
            seed=seed,
            progress=False,
        )
        nominal, qcd = train(), training.qcd
        disco = train(
            nuisance=features[:, MASS],
            decorrelation=DisCo(),
            strength=30,
            batch_size=PENALTY_BATCH,
            epochs=2 * options.epochs,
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
            found[name].append(sculpting(outputs, test.qcd.features[:, MASS], 0.5, EDGES))
    rows = [
        [
            name,
            report.spread((each.rejections[0] for each in runs), ".1f"),
            report.spread((1 / each.jsd[0] for each in runs), ".0f"),
            report.spread((1 / each.floor[0] for each in runs), ".0f"),
        ]
        for name, runs in found.items()
    ]
    header = ["classifier", "rejection at 50%", "1 / JSD", "for a random cut"]
    figure = plot_sculpting({name: runs[0] for name, runs in found.items()})
    report.publish(
        options.output, "sculpting", [report.markdown("Sculpting", header, rows)], figure
    )


if __name__ == "__main__":
    main()
