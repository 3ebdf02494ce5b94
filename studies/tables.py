"""The stored feature tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Columns = Mapping[str, NDArray[Any]]

FOLDER = Path(__file__).parent / "data"
GENERATORS = ("pythia", "herwig", "sherpa")
JET_FEATURES = ("mass", "pt", "tau21", "c2_beta1", "d2_beta1", "c2_beta2", "d2_beta2")
MASS = JET_FEATURES.index("mass")
TOP_FEATURES = (
    *(f"muon_{name}" for name in ("pt", "eta", "phi")),
    *(f"jet{rank}_{name}" for rank in (1, 2) for name in ("pt", "eta", "phi", "mass")),
    "ht",
)
SCALES = np.arange(5, 21) / 10
# A scale weight is smooth in log(scale), so four coefficients stand for its sixteen values.
SCALE_POWERS = np.log(SCALES) ** np.arange(1, 5)[:, None]


class Table(NamedTuple):
    features: Floats
    weights: Floats
    scale_factors: Floats
    """What each weight is multiplied by at each of `SCALES`; no columns if the sample has none."""

    @classmethod
    def of(cls, columns: Columns, *, training: bool) -> "Table":
        """The training rows of a sample, or its test rows. No event has jets in both."""
        rows = columns["is_training"] == training
        names = JET_FEATURES if "tau21" in columns else TOP_FEATURES
        features = np.column_stack([columns[name][rows] for name in names]).astype(np.float64)
        factors = np.empty((len(features), 0))
        if "scale_coefficients" in columns:
            factors = 1 + columns["scale_coefficients"].T[rows] @ SCALE_POWERS
        return cls(features, columns["weight"][rows].astype(np.float64), factors)


def load(sample: str, *, training: bool) -> Table:
    with np.load(FOLDER / f"{sample}.npz") as stored:
        return Table.of(stored, training=training)
