"""Pack the generators' rows into studies/data, and thin the QCD test jets on the way."""

import argparse
from pathlib import Path

import numpy as np

from scorebin.decorrelation import Classifier, ConditionalQuantile, train_classifier
from studies.jets import Jets, pooled
from studies.tables import (
    FOLDER,
    GENERATORS,
    JET_FEATURES,
    MASS,
    SCALE_POWERS,
    SCALES,
    TOP_FEATURES,
    Columns,
    Floats,
    Table,
)

# The first chunks of a sample train. The held-out samples only test.
TRAINING_CHUNKS = {"pythia": 3, "herwig": 3, "sherpa": 0, "top_lo": 2, "w_jets": 2, "top_nlo": 0}
# A QCD test jet is always kept if a pilot tagger puts it in this share of the most W-like, among
# all jets or at its own mass. No working point passes half as many. Of the rest, one in five stays.
KEPT_TAIL, ONE_IN = 0.15, 5


def _read_rows(folder: Path, width: int, training_chunks: int) -> Floats:
    """The rows, with whether each trains in place of its event's number."""
    chunks = []
    for path in sorted(folder.glob("*.f32")):
        values = np.fromfile(path, "f4")
        chunks.append(values[: len(values) // width * width].reshape(-1, width))
        chunks[-1][:, 0] = int(path.stem) < training_chunks
    return np.concatenate(chunks, dtype=np.float64)


def _compact(is_training: Floats, weights: Floats, columns: dict[str, Floats]) -> Columns:
    columns["weight"] = weights / np.median(np.abs(weights))
    halves = {name: column.astype(np.float16) for name, column in columns.items()}
    return {"is_training": is_training == 1, **halves}


def jet_columns(work: Path, generator: str, kind: str) -> Columns:
    """All the selected jets of one sample, unthinned."""
    folder = work / "rows" / f"{generator}_{kind}"
    rows = _read_rows(folder, 3 + len(JET_FEATURES), TRAINING_CHUNKS[generator])
    rank, pt = rows[:, 1], rows[:, 3 + JET_FEATURES.index("pt")]
    # Only the leading jet of a WZ event is the W; both jets of a dijet event are QCD.
    rows = rows[(pt > 300) & (pt < 400) & ((rank == 0) | (kind == "qcd"))]
    return _compact(rows[:, 0], rows[:, 2], dict(zip(JET_FEATURES, rows.T[3:], strict=True)))


def top_columns(work: Path, sample: str) -> Columns:
    n_scales = 0 if sample == "top_nlo" else len(SCALES)
    width = 2 + len(TOP_FEATURES) + n_scales
    rows = _read_rows(work / "rows" / sample, width, TRAINING_CHUNKS[sample])
    is_training, features, weights, scaled = np.split(rows.T, np.cumsum([1, len(TOP_FEATURES), 1]))
    columns = dict(zip(TOP_FEATURES, features, strict=True))
    if n_scales:
        columns["scale_coefficients"] = np.linalg.lstsq(SCALE_POWERS.T, scaled / weights - 1)[0]
    return _compact(is_training[0], weights[0], columns)


def unthinned(work: Path, generator: str, *, training: bool = False) -> Jets:
    w, qcd = (jet_columns(work, generator, kind) for kind in ("w", "qcd"))
    return Jets(Table.of(w, training=training), Table.of(qcd, training=training))


def thinned(columns: Columns, pilot: Classifier, qcd: Table, seed: int) -> Columns:
    """Drop test jets at random, and weight the others so that every expected sum stays."""
    features = np.column_stack([columns[name] for name in JET_FEATURES]).astype(np.float64)
    output, reference = pilot.predict(features), pilot.predict(qcd.features)
    at_own_mass = ConditionalQuantile.fit(reference, qcd.features[:, MASS], qcd.weights)
    is_kept = columns["is_training"] | (output > np.quantile(reference, 1 - KEPT_TAIL))
    is_kept |= at_own_mass.transform(output, features[:, MASS]) > 1 - KEPT_TAIL
    rows = is_kept | (np.random.default_rng(seed).integers(ONE_IN, size=len(output)) == 0)
    weights = np.where(is_kept, columns["weight"], ONE_IN * columns["weight"])
    return {name: column[rows] for name, column in {**columns, "weight": weights}.items()}


def pack(work: Path) -> None:
    training = unthinned(work, "pythia", training=True)
    features, part, weights = pooled(training)
    # No tagger of the study has this seed.
    pilot = train_classifier(features, part == 0, weights, seed=1000, progress=False)
    samples = {name: top_columns(work, name) for name in ("top_lo", "w_jets", "top_nlo")}
    for generator in GENERATORS:
        samples |= {
            f"{generator}_{kind}": jet_columns(work, generator, kind) for kind in ("w", "qcd")
        }
    for seed, (name, whole) in enumerate(samples.items()):
        kept = thinned(whole, pilot, training.qcd, seed) if name.endswith("qcd") else whole
        np.savez_compressed(FOLDER / name, allow_pickle=False, **kept)
        print(
            f"{name}: {len(whole['weight']):,} rows, {whole['is_training'].sum():,} train,",
            f"{len(kept['weight']):,} stored, {np.mean(whole['weight'] < 0):.1%} negative",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder given to generation/setup.sh")
    pack(parser.parse_args().work)
