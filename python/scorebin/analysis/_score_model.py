"""Estimating the score from observables, to serve as coordinates for a rule.

Information is never computed from these estimates, which would flatter it: bins are judged by the
true processes and weights of the events in them.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import softmax

from scorebin import _core
from scorebin._base.arrays import packed
from scorebin._base.types import Floats, Labels
from scorebin.analysis._division import LimitsError
from scorebin.analysis._model import Model
from scorebin.analysis._rules import SINGLE_BIN, Axis, Features, ScoreRule
from scorebin.analysis._source import Points
from scorebin.analysis._sums import ALL_GROUPS, N_GROUPS, Mask

MAX_OBSERVABLES = 32
FIT_ROWS = 120_000
TRIAL_ROWS = 12_000
"""The size of the subsample that chooses features and estimates curvatures."""

_MAX_COEFFICIENTS = 1200
# Gaussian priors on the logits' coefficients: curved terms need more evidence than straight ones.
_LINEAR_PRECISION = 0.25
_CURVED_PRECISION = 4.0
# A variation's dependence on the features is shrunk as if by this many unvaried events.
_SHRINKING_EVENTS = 10.0


class Scores(NamedTuple):
    """A fitted score model: ``slopes[parameter]`` is the form of that parameter's score.

    A score is a slope over the variance of the count, which includes the simulation's.
    """

    columns: tuple[str, ...]
    features: Features
    logits: Floats
    slopes: Floats

    def along(self, directions: Floats) -> Floats:
        """The forms of the linear combinations of scores in the rows of ``directions``."""
        return packed(np.tensordot(directions, self.slopes, 1))

    def values(self, forms: Floats, columns: list[Floats]) -> Floats:
        flat = _core.score_forms(self.features, self.logits, forms, columns)
        return flat.reshape(-1, len(forms))

    def rule(self, forms: Floats, cuts: Floats) -> ScoreRule:
        cells = np.arange(max(len(forms), len(cuts) + 1), dtype=np.int32)
        return ScoreRule(self.columns, self.features, self.logits, forms, cuts, cells)


class Fitted(NamedTuple):
    scores: Scores
    values: Floats
    weights: Floats
    """The estimated scores of a subsample of the fitted events, and their weights."""
    information: Floats
    """The unbinned information of the estimated scores, which only guides the search."""


class ScoreFitter:
    """Fits one channel's score model on any groups of its events."""

    def __init__(
        self, model: Model, channel: str, columns: tuple[str, ...], points: Points, trial: Points
    ) -> None:
        totals = np.bincount(points.process, points.weight, len(model.processes))
        present = self._present = totals > 0
        if not present.any():
            raise LimitsError(f"the channel {channel!r} has no positive yield", "LIMITS")
        # The variance of each process's count over its yield.
        whole = model._sums({channel: SINGLE_BIN}).total()
        self._excess = 1 + whole.variances[0] / np.where(present, totals, np.inf)
        self.columns, self.points, self.trial = columns, points, trial
        self._features, start = _choose_features(trial, present)
        self._classifier = _Classifier(points, self._features, present)
        self._trial_classifier = _Classifier(trial, self._features, present)
        self._root = self._trial_classifier.root(start, self._classifier.sizes)
        self._whole = self._classifier.fit(ALL_GROUPS, start, self._root)

        self._scaled = model._scaled_processes([channel])[0, present]
        self._is_variation = model._is_variation
        self._moments = model._moments(channel, columns, self._features)[:, :, present]
        self._grams = self._classifier.grams() if len(self._moments) else None

    def fit(self, groups: Mask) -> Fitted:
        classifier = self._classifier
        logits = (
            self._whole.copy() if groups.all() else classifier.fit(groups, self._whole, self._root)
        )
        excess = self._excess[self._present]
        logits[:, 0] += np.log(classifier.unit_weights * excess)
        slopes = np.zeros((len(self._is_variation), *logits.shape))
        slopes[:, :, 0] = self._scaled.T
        if self._grams is not None:
            ridge = np.diag(np.r_[1e-6, np.full(logits.shape[1] - 1, _SHRINKING_EVENTS)])
            inverses = np.linalg.pinv(self._grams[groups].sum(axis=0) + ridge, hermitian=True)
            moments = self._moments[:, groups].sum(axis=1) / classifier.unit_weights[:, None]
            slopes[self._is_variation] = (inverses @ moments[..., None])[..., 0]
        scores = Scores(self.columns, self._features, logits, slopes / excess[:, None])
        # Each event stands in for every process, in the model's proportions. A rare background
        # then has the weight of all events near it, and not of the few that were simulated.
        trial = self._trial_classifier
        per_variance = np.zeros((1, *logits.shape))
        per_variance[0, :, 0] = 1 / (trial.unit_weights * excess)
        kept = groups[trial.group]
        columns = [column[self._present[self.trial.process]][kept] for column in self.trial.columns]
        values = scores.values(scores.slopes, columns)
        weights = trial.weight[kept] / scores.values(per_variance, columns)[:, 0] / groups.mean()
        return Fitted(scores, values, weights, values.T @ (values * weights[:, None]))


class _Classifier:
    """A multinomial logistic model of the process, with signed weights taken as they are."""

    def __init__(self, points: Points, features: Features, present: Mask) -> None:
        kept = present[points.process]
        self.classes: Labels = (np.cumsum(present, dtype=np.int32) - 1)[points.process[kept]]
        self.table = features._of([column[kept] for column in points.columns])
        self.columns = list(packed(self.table.T))
        self.group, weight = points.group[kept], points.weight[kept]
        totals, squares = (np.bincount(self.classes, w, present.sum()) for w in (weight, weight**2))
        # Each process counts for its effective number of events, however small its yield.
        self.unit_weights = np.where(totals > 0, squares, 1) / np.where(totals > 0, totals, 1)
        self.weight = weight / self.unit_weights[self.classes]
        self.sizes = np.maximum(totals / self.unit_weights, 1.0)
        self.precisions = np.full(len(features), _CURVED_PRECISION)
        self.precisions[: 1 + len(features.axes)] = _LINEAR_PRECISION
        self.precisions[0] = 1e-3

    def loss(self, logits: Floats, weight: Floats) -> tuple[float, Floats]:
        return _core.cross_entropy(self.columns, self.classes, weight, logits.ravel())

    def root(self, logits: Floats, sizes: Floats | None = None) -> Floats:
        """A change of variables that makes the curvature about 1, for classes of ``sizes``."""
        sizes = self.sizes if sizes is None else sizes
        # Any positive curvature serves as a preconditioner; the minimum does not depend on it.
        weight = np.abs(self.weight) * (sizes / self.sizes)[self.classes]
        shares = softmax(self.table @ logits.T + np.log(sizes / self.sizes), axis=1)
        rooted = self.table * np.sqrt(weight)[:, None]
        terms = (shares[:, :, None] * rooted[:, None, :]).reshape(len(rooted), logits.size)
        curvature = block_diag(*np.split(terms.T @ rooted, len(logits))) - terms.T @ terms
        curvature += np.diag(np.tile(self.precisions, len(logits)))
        return np.asarray(np.linalg.inv(np.linalg.cholesky(curvature)))

    def fit(self, groups: Mask, start: Floats, root: Floats, max_steps: int = 60) -> Floats:
        weight = self.weight * groups[self.group]

        def logits_at(step: Floats) -> Floats:
            return np.asarray(start + (step @ root).reshape(start.shape))

        def objective(step: Floats) -> tuple[float, Floats]:
            logits = logits_at(step)
            loss, gradient = self.loss(logits, weight)
            pull = self.precisions * logits
            return loss + (pull * logits).sum() / 2, root @ (gradient + pull.ravel())

        # The gradient is in standard errors of the coefficients.
        options = {"gtol": 0.05, "ftol": 0.0, "maxiter": max_steps}
        found = minimize(
            objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
        )  # type: ignore[call-overload]
        return logits_at(found.x)

    def grams(self) -> Floats:
        """The weighted products of features, of shape [group, class, feature, feature]."""
        n_classes, n_features = len(self.sizes), self.table.shape[1]
        cells = self.group * n_classes + self.classes
        columns = [column * self.weight for column in self.columns]
        sums = _core.sum_columns(cells, N_GROUPS * n_classes, columns, self.table)
        return np.moveaxis(sums.reshape(n_features, N_GROUPS, n_classes, n_features), 0, -1)


def _choose_features(points: Points, present: Mask) -> tuple[Features, Floats]:
    """The simplest features that classify held-back events as well as any, and their logits."""
    training = np.arange(N_GROUPS) % 3 > 0
    best: tuple[float, Features, Floats] | None = None
    for features in _feature_sets(points.columns):
        if best is not None and len(features) * present.sum() > _MAX_COEFFICIENTS:
            continue
        classifier = _Classifier(points, features, present)
        logits = np.zeros((present.sum(), len(features)))
        logits[:, 0] = np.log(classifier.sizes)
        for max_steps in (8, 30):
            logits = classifier.fit(training, logits, classifier.root(logits), max_steps)
        loss = classifier.loss(logits, classifier.weight * ~training[classifier.group])[0]
        # A toll on each coefficient keeps chance from choosing a richer set.
        loss += 0.1 * logits.size
        if best is None or loss < best[0]:
            best = loss, features, logits
    assert best is not None
    return best[1:]


def _feature_sets(columns: list[Floats]) -> Iterator[Features]:
    # Probabilities and momenta are usually simpler in their logarithms.
    scales = [False, True] if any(column.min() >= 0 for column in columns) else [False]
    for logarithmic in scales:
        axes = tuple(_axis(column, logarithmic) for column in columns)
        linear = Features(axes)
        products = tuple(combinations_with_replacement(range(len(axes)), 2))
        knots = np.quantile(linear._of(columns)[:, 1:], [0.1, 0.3, 0.5, 0.7, 0.9], axis=0)
        hinges = tuple((at, knot) for at, own in enumerate(knots.T) for knot in np.unique(own))
        yield linear
        yield Features(axes, products)
        yield Features(axes, products if len(axes) <= 8 else (), hinges)


def _axis(values: Floats, logarithmic: bool) -> Axis:
    low, high = np.quantile(values, [1e-4, 1 - 1e-4], method="nearest")
    clamped, shift = np.clip(values, low, high), None
    if logarithmic and low >= 0 and high > 0:
        shift = float(np.quantile(clamped[clamped > 0], 0.002))
        clamped = np.log(clamped + shift)
    return low, high, shift, clamped.mean(), clamped.std() or 1.0
