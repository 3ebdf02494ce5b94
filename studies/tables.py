"""The compact feature tables: reading them, and packing them from the generators' rows.

python -m studies.tables WORK
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

FOLDER = Path(__file__).parent / "data"
JET_FEATURES = ("mass", "pt", "tau21", "c2_beta1", "d2_beta1", "c2_beta2", "d2_beta2")
TOP_FEATURES = (
    *(f"muon_{name}" for name in ("pt", "eta", "phi")),
    *(f"jet{rank}_{name}" for rank in (1, 2) for name in ("pt", "eta", "phi", "mass")),
    "ht",
)
SCALES = np.arange(5, 21) / 10
# A scale weight is smooth in log(scale), so four coefficients stand for its sixteen values.
_SCALE_POWERS = np.log(SCALES) ** np.arange(1, 5)[:, None]
_JET_SAMPLES = [
    f"{name}_{kind}" for name in ("pythia", "herwig", "sherpa") for kind in ("qcd", "w")
]


class Table(NamedTuple):
    """One sample. ``half`` splits it in two by event, so that no event has jets in both halves."""

    features: Floats
    weights: Floats
    half: NDArray[np.bool_]
    scale_factors: Floats
    """What each weight is multiplied by at each of `SCALES`; no columns if the sample has none."""

    def part(self, half: int) -> "Table":
        rows = self.half == half
        return Table(
            self.features[rows], self.weights[rows], self.half[rows], self.scale_factors[rows]
        )


def load(sample: str) -> Table:
    with np.load(FOLDER / f"{sample}.npz") as stored:
        names = JET_FEATURES if sample in _JET_SAMPLES else TOP_FEATURES
        features = np.column_stack([stored[name] for name in names]).astype(np.float64)
        factors = np.empty((len(features), 0))
        if "scale_coefficients" in stored:
            factors = 1 + stored["scale_coefficients"].T @ _SCALE_POWERS
        return Table(features, stored["weight"].astype(np.float64), stored["half"], factors)


def _read_rows(work: Path, sample: str, width: int) -> Floats:
    chunks = [np.fromfile(path, "f4") for path in sorted((work / "rows" / sample).glob("*.f32"))]
    whole_rows = [chunk[: len(chunk) // width * width] for chunk in chunks]
    return np.concatenate(whole_rows, dtype=np.float64).reshape(-1, width)


def _save(sample: str, events: Floats, weights: Floats, columns: dict[str, Floats]) -> None:
    columns["weight"] = weights / np.median(np.abs(weights))
    halves = {name: column.astype(np.float16) for name, column in columns.items()}
    np.savez_compressed(FOLDER / sample, allow_pickle=False, half=events % 2 == 1, **halves)
    print(f"{sample}: {len(events):,} rows, {np.mean(weights < 0):.2%} negative weights")


def pack(work: Path) -> None:
    FOLDER.mkdir(exist_ok=True)
    for sample in _JET_SAMPLES:
        rows = _read_rows(work, sample, 3 + len(JET_FEATURES))
        rank, pt = rows[:, 1], rows[:, 3 + JET_FEATURES.index("pt")]
        # Only the leading jet of a WZ event is the W; both jets of a dijet event are QCD.
        rows = rows[(pt > 300) & (pt < 400) & ((rank == 0) | sample.endswith("qcd"))]
        _save(sample, rows[:, 0], rows[:, 2], dict(zip(JET_FEATURES, rows.T[3:], strict=True)))
    for sample, n_scales in (("top_lo", len(SCALES)), ("w_jets", len(SCALES)), ("top_nlo", 0)):
        rows = _read_rows(work, sample, 2 + len(TOP_FEATURES) + n_scales)
        events, features, weights, scaled = np.split(rows.T, np.cumsum([1, len(TOP_FEATURES), 1]))
        columns = dict(zip(TOP_FEATURES, features, strict=True))
        if n_scales:
            changes = scaled / weights - 1
            columns["scale_coefficients"] = np.linalg.lstsq(_SCALE_POWERS.T, changes)[0]
        _save(sample, events[0], weights[0], columns)
        if n_scales:
            errors = np.abs(load(sample).scale_factors - (scaled / weights).T).max(axis=1)
            print(f"  99.9% of the scale factors are stored to {np.quantile(errors, 0.999):.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Pack the generators' rows into studies/data.")
    parser.add_argument("work", type=Path, help="the folder given to generation/setup.sh")
    pack(parser.parse_args().work)
