"""The audits. In a shape, the columns stand for quoted sources: pairs of reweighted samples."""

from collections.abc import Callable

import numpy as np

from scorebin.audit import Sample, audit_binning, audit_classifier

SHAPES = ("1e3x1x2", "1e5x1x8", "1e5x1x256", "1e5x50x64", "1e7x1x8")


def calls(n_rows: int, n_sources: int, n_bins: int) -> dict[str, Callable[[], object]]:
    random = np.random.default_rng(42)

    def outputs(separation: float) -> Sample:
        values = 1 / (1 + np.exp(-random.normal([[separation], [0]], size=(2, n_rows // 2))))
        return Sample(*values.astype(np.float32), *random.lognormal(0, 0.5, values.shape))

    nominal, held_out = outputs(1.0), {"other": outputs(1.1)}
    signal, background = nominal.classes
    tilts = {
        f"tilt {at}": [
            nominal.reweighted(None, background.weights * (1 + size * background.values**at))
            for size in (-0.02, 0.02)
        ]
        for at in range(1, n_sources + 1)
    }
    tied = Sample(np.sort(signal.values.round(2)), np.sort(background.values.round(2)))
    fit = {
        "edges": np.quantile(background.values, np.linspace(0, 1, n_bins + 1)),
        "yields": (50, 1e4),
    }
    many = np.linspace(0.01, 0.99, 100)
    return {
        "Sample": lambda: Sample(signal.values, background.values, signal.weights),
        "audit_classifier": lambda: audit_classifier(nominal, tilts, held_out),
        "the same, sorted ties": lambda: audit_classifier(tied, {}, {"same": tied}),
        "the same, 100 efficiencies": lambda: audit_classifier(
            nominal, tilts, held_out, efficiencies=many
        ),
        "audit_binning": lambda: audit_binning(nominal, tilts, held_out, **fit),
        "the same, each source left out": lambda: audit_binning(nominal, tilts, **fit),
        "the same, simulation_error": lambda: audit_binning(
            nominal, tilts, held_out, simulation_error=True, **fit
        ),
    }
