"""Features that a small neural network learns, where simple ones miss the score."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scorebin import _core
from scorebin._base.arrays import packed
from scorebin._base.types import Floats, Mask
from scorebin.analysis._model.events import Model
from scorebin.analysis._model.grid import Points
from scorebin.analysis._rules.scores import Features
from scorebin.analysis._search.score_model import (
    LEARNING,
    TRAINING,
    ScoreFitter,
    scaled_axes,
    tried,
)


class Training(NamedTuple):
    groups: Mask
    widths: tuple[int, ...]
    most_epochs: int
    most_rows: int
    """How many rows it sees in all epochs together."""
    batch: int
    rate: float


# `benches/categories.py` set these. The pilot must cost little where simple features suffice.
PILOT = Training(TRAINING, (24, 16), 15, 120_000, 64, 0.03)
FULL = Training(LEARNING, (32,) * 6, 60, 6_000_000, 512, 0.01)
NETWORK_ROWS = 600_000
_LEAST_ROWS = 3_000
# The pilot must lower the cross-entropy by this share.
_LEAST_GAIN = 0.01


def is_promising(model: Model, fitter: ScoreFitter) -> bool:
    """Whether a network may beat the simple features. These seldom fit the terms of couplings."""
    trial = fitter.trial
    if len(trial.weight) < _LEAST_ROWS or model.couplings:
        return len(trial.weight) >= _LEAST_ROWS
    pilot = _trained(trial, fitter.present, np.empty((len(trial.weight), 0)), PILOT, model)
    return tried(trial, pilot, fitter.present).loss < (1 - _LEAST_GAIN) * fitter.best.loss


def learned_features(model: Model, channel: str, fitter: ScoreFitter) -> Features:
    points, slopes = _coupled_points(model, channel, fitter.columns)
    targets = [
        np.where(points.process == at, own / size, np.nan)
        for at in np.flatnonzero(fitter.present)
        for own in slopes
        if (size := own[points.process == at].std()) > 0
    ]
    table = np.reshape(targets, (len(targets), len(points.weight))).T
    return _trained(points, fitter.present, table, FULL, model)


def _coupled_points(model: Model, channel: str, columns: tuple[str, ...]) -> tuple[Points, Floats]:
    """Points, and the relative slope of their weights by each coupling: [coupling, point]."""
    couplings, weight = model.couplings, model._samples.nominal.layout.weight
    extra = [*couplings._columns, *filter(None, [weight])] if couplings else []
    points = model._samples.points({channel: [*columns, *extra]}, NETWORK_ROWS)[channel]
    slopes, terms = np.empty((0, len(points.weight))), points.columns[len(columns) :]
    if couplings:
        weights = terms.pop() if weight else np.ones(len(points.weight))
        slopes = couplings._slopes @ couplings._mixtures @ np.nan_to_num(terms)
        is_coupled = model._declared.mask(couplings.processes)[points.process]
        slopes /= np.where(is_coupled & (weights != 0), weights, np.inf)
    return points._replace(columns=points.columns[: len(columns)]), slopes


def _trained(
    points: Points, present: Mask, targets: Floats, training: Training, model: Model
) -> Features:
    kept = training.groups[points.group] & present[points.process]
    columns, weight = [column[kept] for column in points.columns], points.weight[kept]
    classes = (np.cumsum(present, dtype=np.int32) - 1)[points.process[kept]]
    # Each process counts for its number of rows, however small its yield.
    sizes = np.bincount(classes, np.abs(weight)) / np.maximum(np.bincount(classes), 1)
    plain = scaled_axes([column[:: 1 + len(column) // 20_000] for column in columns])
    epochs = min(training.most_epochs, -(-training.most_rows // len(weight)))
    layers = _core.train_network(
        packed(plain._of(columns)[:, 1:]),
        classes,
        weight / np.maximum(sizes, 1e-300)[classes],
        packed(targets[kept]),
        (
            training.widths,
            epochs,
            training.batch,
            training.rate,
            model._samples.nominal.layout.seed,
        ),
    )
    shaped = (
        np.reshape(one, (width, -1)) for one, width in zip(layers, training.widths, strict=True)
    )
    return replace(plain, layers=tuple(shaped))
