"""The calls on a table of scores."""

from collections.abc import Callable
from functools import partial

import numpy as np

import scorebin as sb
from scorebin import datasets
from scorebin.likelihood import TemplateModel

SHAPES = ("1e3x1x2", "1e3x3x8", "1e5x1x256", "1e5x3x8", "1e5x8x256", "1e5x50x64", "1e7x3x8")
# A table of shares has an entry for each row and bin.
MOST_SHARES = 10**8


def calls(n_rows: int, n_columns: int, n_bins: int) -> dict[str, Callable[[], object]]:
    scores, weights = datasets.templates(n_rows, max(n_columns, 2), seed=41)
    sample = sb.ScoreSample(scores[:, :n_columns], weights)
    scores = sample.scores
    partition = partial(sb.optimize_partition, n_bins=n_bins)
    fit = partial(sb.fit_quantizer, sample, n_bins=n_bins)
    result = partition(sample)
    rule, labels = result.compile_quantizer(), result.labels
    forms = {
        "float32": scores.astype(np.float32),
        "columns": dict(enumerate(np.asfortranarray(scores).T)),
        "sorted": scores[np.argsort(scores[:, 0])],
        "each row five times": scores[np.arange(n_rows) % (n_rows // 5)],
    }
    signs = np.where(np.arange(n_rows) % 11, 1, -1)
    found: dict[str, Callable[[], object]] = {
        "partition": lambda: partition(sample),
        **{f"partition, {name}": partial(partition, form) for name, form in forms.items()},
        "partition, signed": partial(partition, scores, weights=signs * weights),
        "partition, Lloyd": lambda: partition(sample, config=sb.MahalanobisLloydConfig()),
        "rule": fit,
        "rule, k-means": lambda: fit(config=sb.KMeansConfig()),
        "rule, 20 soft steps": lambda: fit(config=sb.SoftVoronoiConfig(max_iter=20)),
        "scan of two budgets": lambda: sb.scan_bin_budget(sample, n_bins=[n_bins, n_bins + 1]),
        "predict_scores": lambda: rule.predict_scores(scores),
        "predict_scores, float32": lambda: rule.predict_scores(forms["float32"]),
        "predict_scores, columns": lambda: rule.predict_scores(forms["columns"]),
        "evaluate_scores": lambda: rule.evaluate_scores(sample),
        "transform": lambda: rule.transform.apply(scores),
        "fisher_information": lambda: sb.fisher_information(sample),
        "information_report": lambda: sb.information_report(sample, labels),
        "retention_uncertainty": lambda: sb.retention_uncertainty(sample, labels),
        "stability report": lambda: sb.certify.exchange_stability_report(sample, labels),
        "geometry": lambda: result.geometry,
        "fit from scores": lambda: TemplateModel.from_scores(scores, labels, weights).fit(),
    }
    if n_rows * n_bins <= MOST_SHARES:
        shares = np.eye(n_bins)[labels]
        fractional = sb.information.fractional_fisher_information
        found["fractional information"] = lambda: fractional(sample, shares)
    if n_columns > 1:
        profiled = sb.ProfiledDOptimality(0)
        bound = partial(sb.efficient_score_bound, sample, interest=0, n_bins=n_bins)
        found |= {
            "profiled partition, repr": lambda: repr(partition(sample, criterion=profiled)),
            "profiled rule": lambda: fit(criterion=profiled),
            "profiled report": lambda: sb.profiled_information_report(sample, labels, interest=0),
            "efficient_scores": lambda: sb.information.efficient_scores(sample, interest=0),
            "ceiling": bound,
            "tight ceiling": lambda: bound(tighten=True),
        }
    return found
