"""Single top against W+jets: decorrelate from the factorization scale at LO, and hold NLO out."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from tqdm import trange

from scorebin.audit import ClassifierAudit, Sample, audit_classifier
from scorebin.decorrelation import Adversary, Classifier, train_classifier
from studies import report, scale_band
from studies.scale_band import Band, Bands
from studies.tables import SCALES, Floats, Table, load

PAPER_BATCH, PAPER_RATE, PAPER_STEPS = 200, 2e-6, 157_000
TENFOLD = 10
THEIRS, THEIRS_WITHOUT = "their optimiser", "their optimiser, no scale dependence"


def scale_weights(table: Table, gain: int) -> Floats:
    """The weights at each scale, each set adding up to one, with ``gain`` times the variation."""
    weights = table.weights[:, None] * table.scale_factors**gain
    return np.asarray(weights / weights.sum(axis=0))


def classifiers(
    top: Table, w_jets: Table, seed: int, epochs: int, shortening: int
) -> Iterator[tuple[str, int, Classifier]]:
    """Each classifier, with the gain of the variation that it is judged on."""
    features = np.vstack([top.features, w_jets.features])
    labels = np.arange(len(features)) < len(top.features)
    none, true, amplified = (
        np.vstack([scale_weights(top, gain), scale_weights(w_jets, gain)])
        for gain in (0, 1, TENFOLD)
    )
    train = partial(train_classifier, features, labels, seed=seed, epochs=epochs, progress=False)
    adversarial = partial(train, nuisance=SCALES, decorrelation=Adversary("continuous"))

    nominal = train(none[:, 0])
    yield "nominal", 1, nominal
    yield "adversary", 1, adversarial(true, on="signal")

    passes = PAPER_STEPS / shortening / math.ceil(len(features) / PAPER_BATCH)
    theirs = partial(
        adversarial,
        on="both",
        batch_size=PAPER_BATCH,
        learning_rate=PAPER_RATE * shortening,
        epochs=round(passes),
    )
    yield THEIRS, 1, theirs(true)
    yield THEIRS_WITHOUT, 0, theirs(none)
    yield f"{THEIRS}, no adversary", 1, theirs(true, nuisance=None, decorrelation=None)

    yield "tenfold, nominal", TENFOLD, nominal
    yield "tenfold, adversary", TENFOLD, adversarial(amplified, on="signal")
    yield "tenfold, adversary on both classes", TENFOLD, adversarial(amplified, on="both")


def audit(
    classifier: Classifier, top: Table, w_jets: Table, nlo: Table, weights: Sequence[Floats]
) -> ClassifierAudit:
    """``weights`` holds those of the signal and of the background at each scale."""
    signal, background = classifier.predict(top.features), classifier.predict(w_jets.features)
    nominal = Sample(signal, background, top.weights, w_jets.weights)
    scales = map(nominal.reweighted, weights[0].T, weights[1].T)
    higher_order = Sample(classifier.predict(nlo.features), background, nlo.weights, w_jets.weights)
    return audit_classifier(
        nominal, {"scale": list(scales)}, {"NLO": higher_order}, efficiencies=report.EFFICIENCIES
    )


def band_of(run: ClassifierAudit, background: Floats) -> Band:
    at = report.EFFICIENCIES.index(scale_band.EFFICIENCY)
    rejections = np.array([run.rejections[name][at] for name in run.sources["scale"]])
    return Band(SCALES, rejections, background.sum() ** 2 / (background**2).sum() / 2)


def draw_bands(ax: Axes, whole: Bands, halved: Bands) -> None:
    """The scale band before and after the adversary, in each version of the study."""
    true, split = (
        {key: [band.half_width for band in own] for key, own in bands.items()}
        for bands in (whole, halved)
    )
    versions = {
        "True band": (true["nominal"], true["adversary"]),
        "As published": (split["published, nominal"], split["published, adversary"]),
        "Their\nprocedure": (split["nominal"], split[THEIRS]),
        "The same, no\nscale dependence": (
            split["nominal, no scale dependence"],
            split[THEIRS_WITHOUT],
        ),
        "True band,\ntenfold": (true["tenfold, nominal"], true["tenfold, adversary"]),
    }
    for place, (before, after) in enumerate(versions.values()):
        report.draw_seeds(ax, [place - 0.1], [before], None, "C0o", "Nominal classifier")
        report.draw_seeds(ax, [place + 0.1], [after], None, "C3s", "With the adversary")
    ax.legend(*(part[:2] for part in ax.get_legend_handles_labels()), frameon=False)
    ax.set_xticks(range(len(versions)), list(versions))
    ax.set(ylabel="Half-width of the scale band, %", ylim=(0, None))
    ax.set_title(f"{scale_band.EFFICIENCY:.0%} single-top efficiency")


def draw_coverage(ax: Axes, runs: report.Runs) -> None:
    """The quoted uncertainty against NLO's shift, at the first efficiency."""
    methods = ["nominal", "adversary", "tenfold, nominal", "tenfold, adversary"]
    report.draw_coverage(ax, runs, methods, 0, ("Scale", "NLO"), line="")
    ax.set_xticks(range(len(methods)), [method.replace(" ", "\n") for method in methods])
    ax.set(ylabel="Distance from the LO rejection, %", ylim=(0, None))
    ax.set_title(f"{report.EFFICIENCIES[0]:.0%} single-top efficiency")
    ax.legend(frameon=False, loc="upper left")


def main() -> None:
    parser = report.command_line(__doc__)
    parser.add_argument(
        "--shortening",
        type=int,
        default=10,
        help="give the authors' optimiser this many times fewer steps, at that many times the rate",
    )
    options = parser.parse_args()
    training = load("top_lo", training=True), load("w_jets", training=True)
    top, w_jets, nlo = (load(name, training=False) for name in ("top_lo", "w_jets", "top_nlo"))
    runs = defaultdict(list)
    bands = defaultdict(list, {name: [band] for name, band in scale_band.published()})
    for seed in trange(options.seeds, unit="seed"):
        random, trained = np.random.default_rng(seed), {}
        for method, gain, classifier in classifiers(
            *training, seed, options.epochs, options.shortening
        ):
            weights = [scale_weights(table, gain) for table in (top, w_jets)]
            runs[method].append(audit(classifier, top, w_jets, nlo, weights))
            trained[method] = classifier, gain
        trained["nominal, no scale dependence"] = trained["nominal"][0], 0
        for method in ("nominal", THEIRS, "nominal, no scale dependence", THEIRS_WITHOUT):
            classifier, gain = trained[method]
            weights = [scale_weights(table, gain) for table in (top, w_jets)]
            halves = [each * random.integers(2, size=each.shape) for each in weights]
            halved = audit(classifier, top, w_jets, nlo, halves)
            bands[method].append(band_of(halved, w_jets.weights))
    tables = report.classifier_tables(runs, {"LO": "nominal", "NLO": "NLO"})
    tables.append(scale_band.table(bands))
    whole = {key: [band_of(run, w_jets.weights) for run in own] for key, own in runs.items()}
    figure = Figure(figsize=(10.5, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    draw_bands(left, whole, bands)
    draw_coverage(right, runs)
    report.publish(options.output, "single-top", tables, figure)


if __name__ == "__main__":
    main()
