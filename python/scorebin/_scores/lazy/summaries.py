"""What a partition sends back in place of its rows: a digest, and sums by bin. Both merge."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.input import as_weights
from scorebin._base.types import Floats, Labels
from scorebin._scores.data.config import ExecutionConfig
from scorebin._scores.data.criteria import Criterion, resolve_criterion
from scorebin._scores.data.sample import ScoreSample
from scorebin._scores.lazy.sample import with_rows
from scorebin._scores.measure.binned import Binned
from scorebin._scores.measure.frame import Frame, Rows
from scorebin._scores.measure.task import Task
from scorebin.errors import ContractError


class Digest(NamedTuple):
    """A few made-up rows with the same total weight and information as many real ones.

    They are square roots of the information, so the rank can be read from them as accurately as
    from the rows. Each sign of weight has its own, as a part of a signed sample may be indefinite.
    """

    sample: ScoreSample
    n_rows: int

    @classmethod
    def of(cls, sample: ScoreSample) -> "Digest":
        weights, width = sample.given_weights, sample.scores.shape[1]
        sides = {1: weights}
        if weights is not None and weights.min() <= 0:
            sides = {sign: np.maximum(sign * weights, 0) for sign in (1, -1)}
        rows, shares = [np.zeros((1, width))], [0.0]
        for sign, sizes in sides.items():
            if sizes is None or sizes.any():
                plain = resolve_criterion(None, width, None)
                frame = Frame.of(Rows(sample._blocks, sizes, None), plain, 0.0, rank_rtol=0)
                root = frame.loadings if frame.rank else rows[0]
                rows.append(root * math.sqrt(len(root)))
                shares += [sign * frame.total_weight / len(root)] * len(root)
        return cls(with_rows(sample, np.concatenate(rows), np.array(shares)), len(sample.scores))

    def plus(self, other: "Digest") -> "Digest":
        merged = Digest.of(stacked(self.sample, other.sample))
        return merged._replace(n_rows=self.n_rows + other.n_rows)

    def task(
        self,
        criterion: Criterion | None,
        n_bins: int,
        rank_rtol: float | None,
        execution: ExecutionConfig | None,
    ) -> Task:
        """Return a task with the frame of all the rows."""
        as_weights(self.sample.weights, len(self.sample.scores))
        return Task.of(self.sample, criterion, n_bins, rank_rtol, execution)


def stacked(first: ScoreSample, second: ScoreSample) -> ScoreSample:
    """Return the rows of one sample followed by those of another."""
    if first.schema != second.schema or first.scores.shape[1] != second.scores.shape[1]:
        raise ContractError("the partitions of scores do not all have the same columns")
    scores = np.concatenate([first.scores, second.scores])
    coarser = max(first, second, key=lambda sample: sample.epsilon)
    return with_rows(coarser, scores, np.concatenate([first.weights, second.weights]))


class Totals(NamedTuple):
    """The sums of a `Binned`, with the weights in units of ``unit``, as the total is not known."""

    counts: NDArray[np.int64]
    moments: Floats
    unit: float

    @classmethod
    def of(cls, sample: ScoreSample, labels: Labels, n_bins: int) -> "Totals":
        weights = sample.given_weights
        unit = max(1.0 if weights is None else float(np.abs(weights).max()), 1e-307)
        return cls(*_core.bin_totals(Rows.of(sample, None), labels, n_bins, 1 / unit), unit)

    def plus(self, other: "Totals") -> "Totals":
        unit, n_bins = max(self.unit, other.unit), max(len(self.counts), len(other.counts))
        counts, moments = np.zeros(n_bins, np.int64), np.zeros((n_bins, self.moments.shape[1]))
        for part in (self, other):
            counts[: len(part.counts)] += part.counts
            moments[: len(part.counts)] += part._moments_in(unit)
        return Totals(counts, moments, unit)

    def binned(self, frame: Frame) -> Binned:
        return Binned(frame, self.counts, self._moments_in(frame.total_weight))

    def _moments_in(self, unit: float) -> Floats:
        moments = self.moments * (self.unit / unit)
        moments[:, -1] *= self.unit / unit
        return moments
