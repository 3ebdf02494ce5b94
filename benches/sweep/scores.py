"""The calls on a table of scores."""

from collections.abc import Callable

import numpy as np

import scorebin as sb
from scorebin import datasets
from scorebin.likelihood import TemplateModel

SHAPES = ("1e3x1x2", "1e3x3x8", "1e5x1x256", "1e5x3x8", "1e5x8x256", "1e5x50x64", "1e7x3x8")


def calls(n_rows: int, n_columns: int, n_bins: int) -> dict[str, Callable[[], object]]:
    scores, weights = datasets.templates(n_rows, max(n_columns, 2), seed=41)
    sample = sb.ScoreSample(scores[:, :n_columns], weights)
    signed = sb.ScoreSample(sample.scores, np.where(np.arange(n_rows) % 11, weights, -weights))
    result = sb.optimize_partition(sample, n_bins=n_bins)
    rule, labels = result.compile_quantizer(), result.labels
    soft = sb.SoftVoronoiConfig(max_iter=20)
    found: dict[str, Callable[[], object]] = {
        "optimize_partition": lambda: sb.optimize_partition(sample, n_bins=n_bins),
        "the same, signed": lambda: sb.optimize_partition(signed, n_bins=n_bins),
        "k-means": lambda: sb.fit_quantizer(sample, n_bins=n_bins, config=sb.KMeansConfig()),
        "soft, 20 steps": lambda: sb.fit_quantizer(sample, n_bins=n_bins, config=soft),
        "predict_scores": lambda: rule.predict_scores(sample),
        "information_report": lambda: sb.information_report(sample, labels),
        "retention_uncertainty": lambda: sb.retention_uncertainty(sample, labels),
        "stability report": lambda: sb.certify.exchange_stability_report(sample, labels),
        "geometry": lambda: result.geometry,
        "fit and interval": lambda: (
            TemplateModel.from_scores(sample.scores, labels, weights).fit().interval(0)
        ),
    }
    if n_columns > 1:
        profiled = {"n_bins": n_bins, "criterion": sb.ProfiledDOptimality(0)}
        found |= {
            "profiled partition, repr": lambda: repr(sb.optimize_partition(sample, **profiled)),
            "profiled rule": lambda: sb.fit_quantizer(sample, **profiled),
            "ceiling": lambda: sb.efficient_score_bound(sample, interest=0, n_bins=n_bins),
        }
    return found
