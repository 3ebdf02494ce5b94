"""The scikit-learn estimator, beside the calls that it wraps."""

from collections.abc import Callable

import numpy as np
import pandas as pd

import scorebin as sb
from scorebin import datasets
from scorebin.sklearn import FisherBinner

SHAPES = ("1e3x1x2", "1e5x3x8", "1e5x8x256", "1e5x50x64", "1e7x3x8")


def calls(n_rows: int, n_columns: int, n_bins: int) -> dict[str, Callable[[], object]]:
    scores, weights = datasets.templates(n_rows, max(n_columns, 2), seed=45)
    scores = np.ascontiguousarray(scores[:, :n_columns])
    frame = pd.DataFrame(scores.astype(np.float32)).add_prefix("p")
    repeated = scores[np.arange(n_rows) * 100 // n_rows % (n_columns + 4)]
    plain, named = (
        FisherBinner(n_bins).fit(scores),
        FisherBinner(n_bins, encode="onehot").fit(frame),
    )
    return {
        "fit_quantizer": lambda: sb.fit_quantizer(sb.ScoreSample(scores, weights), n_bins=n_bins),
        "fit": lambda: FisherBinner(n_bins).fit(scores, sample_weight=weights),
        "fit, few distinct rows": lambda: FisherBinner().fit(repeated, sample_weight=weights),
        "predict_scores": lambda: plain.quantizer_.predict_scores(scores),
        "predict": lambda: plain.predict(scores),
        "predict, float32 frame": lambda: named.predict(frame),
        "transform, one-hot": lambda: named.transform(frame),
        "score": lambda: plain.score(scores, sample_weight=weights),
    }
