"""How each parameter moves the sums of some features of the events."""

from collections.abc import Sequence

import numpy as np

from scorebin._base.types import Floats, Labels
from scorebin.analysis._model.decoding import Events
from scorebin.analysis._model.events import Model
from scorebin.analysis._model.filling import Assignment
from scorebin.analysis._model.systematics import Pair
from scorebin.analysis._rules.scores import Features


def feature_slopes(
    model: Model, channel: str, columns: Sequence[str], features: Features
) -> dict[int, Floats]:
    """Each parameter's slope of the summed features, as [group, process, feature]."""

    def assign(events: Events) -> tuple[Labels, Floats]:
        index = events.in_channel(channel)
        own = features._of([events.rows.finite(name, index) for name in columns])
        if index is None:
            return np.zeros(len(own), np.int32), own
        cells = np.full(len(events.rows), -1, dtype=np.int32)
        factors = np.zeros((len(cells), len(features)))
        cells[index], factors[index] = 0, own
        return cells, factors

    found: dict[int, Floats] = {}
    cells = Assignment(columns, 1, assign, len(features), None)
    if model.couplings:
        slopes = np.tensordot(model.couplings._slopes, model._term_sums(model.couplings, cells), 1)
        found = dict(
            zip(map(model.parameters.index, model.couplings._point), slopes[:, :, 0], strict=True)
        )
    if model._declared.pairs:
        shifts = model._samples.varied.spread(model._samples.fill(cells).shifts[:, :, 0]).swapaxes(
            1, 2
        )
        for item, own in model._declared.variations:
            if isinstance(item, Pair):
                down, up = item._sides(shifts[own])
                place = model.parameters.index(item.name)
                found[place] = found.get(place, 0) + (up - down) / 2
    return found
