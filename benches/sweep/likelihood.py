"""The binned fit. A shape is bins, coefficients and the mean count in a bin."""

from collections.abc import Callable

import numpy as np

from scorebin.likelihood import TemplateModel

SHAPES = ("8x3x100", "256x50x1", "256x500x100", "1e4x50x10", "1e5x8x1", "1e6x3x1")


def calls(n_bins: int, n_coefficients: int, mean_count: int) -> dict[str, Callable[[], object]]:
    rng = np.random.default_rng(41)
    templates = rng.gamma(0.5, 2 * mean_count / n_coefficients, (n_bins, n_coefficients))
    constraints = dict.fromkeys(range(2, n_coefficients), 0.3)
    model = TemplateModel(templates, constraints=constraints)
    noisy = TemplateModel(templates, constraints=constraints, variances=0.1 * model.expected)
    counts, no_signal = rng.poisson(model.expected), rng.poisson(templates[:, 1:].sum(axis=1))
    return {
        "TemplateModel": lambda: TemplateModel(templates, constraints=constraints),
        "fit": lambda: model.fit(counts),
        "fit and interval": lambda: model.fit(counts).interval(),
        "the same, simulation error": lambda: noisy.fit(counts).interval(),
        "the same, no signal": lambda: model.fit(no_signal).interval(),
        "fit and scan": lambda: model.fit(counts).scan(),
    }
