"""Plain against profiled binning, for a fit of the W yield with the generator as a nuisance."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

import scorebin as sb
from scorebin.audit import BinningAudit, audit_binning
from scorebin.decorrelation import Classifier, train_classifier
from studies import report
from studies.jets import Jets, Output, pooled, sample
from studies.tables import Floats

# Far fewer than the simulated jets, so that the templates' own noise stays below the data's.
YIELDS = (500.0, 10_000.0)
N_BINS = 8
MIN_JETS = 50


def odds(classifier: Classifier, features: Floats) -> Floats:
    output = classifier.predict(features).clip(max=1 - 1e-9)
    return np.asarray(output / (1 - output))


def scores(tagger: Classifier, to_herwig: Sequence[Classifier], features: Floats) -> Floats:
    """The scores of the W yield, the QCD yield and the step from Pythia to Herwig."""
    purity = 1 - 1 / (1 + odds(tagger, features) * YIELDS[0] / YIELDS[1])
    w_ratio, qcd_ratio = (odds(classifier, features) for classifier in to_herwig)
    return np.column_stack([purity, 1 - purity, purity * w_ratio + (1 - purity) * qcd_ratio - 1])


def without_sparse_bins(labels: NDArray[np.int32], purity: Floats) -> NDArray[np.intp]:
    """Map each bin with too few jets for a template to the nearest in purity."""
    counts = np.bincount(labels, minlength=N_BINS)
    means = np.bincount(labels, purity, N_BINS) / counts.clip(1)
    distances = np.where(counts >= MIN_JETS, np.abs(means[:, None] - means), np.inf)
    return np.asarray(distances.argmin(axis=1))


def rules(
    tagger: Classifier, pythia: Jets, herwig: Jets, seed: int, epochs: int
) -> Iterator[tuple[str, Output]]:
    """For each criterion, the map from features to bins."""
    to_herwig = [
        train_classifier(*pooled(pair), seed=seed, epochs=epochs, batch_size=1000, progress=False)
        for pair in zip(pythia, herwig, strict=True)
    ]
    score = partial(scores, tagger, to_herwig)
    features, part, weights = pooled(pythia)
    table, weights = score(features), weights * np.take(YIELDS, part)
    prior = np.diag([0.0, 0.0, 1.0])

    def fitted(n_columns: int, criterion: sb.DOptimality | sb.ProfiledDOptimality) -> Output:
        source = sb.ScoreSample(table[:, :n_columns], weights)
        rule = sb.fit_quantizer(source, n_bins=N_BINS, criterion=criterion)
        merged = without_sparse_bins(rule.predict_scores(source.scores), table[:, 0])
        return lambda features: merged[rule.predict_scores(score(features)[:, :n_columns])]

    yield "D, yields only", fitted(2, sb.DOptimality())
    yield "plain D", fitted(3, sb.DOptimality(prior=prior))
    yield "profiled D_s", fitted(3, sb.ProfiledDOptimality(0, prior=prior))


def audit(rule: Output, *generators: Jets) -> BinningAudit:
    pythia, herwig, sherpa = (sample(rule, jets) for jets in generators)
    return audit_binning(
        pythia,
        {"Herwig": herwig},
        {"Sherpa": sherpa},
        yields=YIELDS,
        background_uncertainty=math.inf,
    )


def table(runs: Mapping[str, Sequence[BinningAudit]]) -> str:
    header = ["binning", "without Herwig", "quoted", "interval", "bias", "ratio", "verdicts"]
    rows = [
        [
            method,
            report.spread((each.statistical_uncertainty for each in audits), ".3f"),
            report.spread((each.uncertainty for each in audits), ".3f"),
            *report.finding_cells([each.findings[0] for each in audits], 1, ".3f"),
        ]
        for method, audits in runs.items()
    ]
    return report.markdown("Signal strength with Sherpa injected", header, rows)
