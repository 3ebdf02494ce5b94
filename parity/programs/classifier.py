"""A program written for scorequant: from classifiers to a rule and its held-out error."""

import json

import jax.numpy as jnp
import numpy as np
import scorequant as sq
from scorequant.certify import exchange_stability_report
from scorequant.ratios import (
    CentralLogRatioScore,
    DensityRatioScore,
    IntensityParameterization,
    MixtureParameterization,
    ratio_closure_report,
    ratios_from_posteriors,
)
from sklearn.linear_model import LogisticRegression

random = np.random.default_rng(1)
shares = np.array([0.2, 0.3, 0.5])


def simulate(n_events):
    process = random.choice(3, n_events, p=shares)
    return np.array([[2.0, 0], [0, 2], [-1, -1]])[process] + random.normal(
        size=(n_events, 2)
    ), process


classifier = LogisticRegression().fit(*simulate(2000))
train, test = simulate(300)[0], simulate(2000)[0]
provider = DensityRatioScore.from_classifier(
    classifier.predict_proba, shares, MixtureParameterization(shares), calibration="none"
)
result = sq.fit_quantizer(sq.ObservationSample(train), provider=provider, n_bins=3)
scores = provider.score(jnp.asarray(test))
labels = jnp.asarray(result.predict_scores(jnp.asarray(scores)))
ratios = ratios_from_posteriors(classifier.predict_proba(test), shares)

shifted = LogisticRegression().fit(
    np.r_[train - np.array([0.2, 0]), train + np.array([0.2, 0])], np.repeat([0, 1], 300)
)
slope = CentralLogRatioScore(shifted.predict_proba, [0.2], [0.5, 0.5])
wrapped = sq.ScoreFunction(slope.score, slope.provenance, sq.ScoreSchema(("shift",)))
intervals = sq.fit_quantizer(
    sq.ObservationSample(train), provider=wrapped, n_bins=5, config=sq.ScalarDPConfig()
)

findings = {
    "scores": scores,
    "yields": IntensityParameterization([20, 30, 50]).scores(ratios),
    "closure": ratio_closure_report(ratios, np.ones(2000)),
    "error": sq.retention_uncertainty(scores, labels, confidence_level=0.68),
    "stable": exchange_stability_report(provider.score(train), result.labels).stable,
    "kind": result.information_kind,
    "provenance": json.dumps([result.provenance.to_dict(), intervals.provenance.to_dict()]),
    "centres": intervals.centers,
    "labels": intervals.labels,
}
