"""Estimating the score from observables, to serve as coordinates for a rule.

Information is never computed from these estimates, which would flatter it: bins are judged by the
true processes and weights of the events in them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize
from scipy.special import softmax

from scorebin import _core
from scorebin._base.arrays import packed
from scorebin._base.types import Floats, Labels, Mask
from scorebin.analysis._model.events import Model
from scorebin.analysis._model.grid import Points
from scorebin.analysis._model.groups import ALL_GROUPS, N_GROUPS
from scorebin.analysis._rules.scores import Features, Scaling, ScoreRule
from scorebin.analysis._search.moments import feature_slopes
from scorebin.analysis._search.runs import LimitsError

MAX_OBSERVABLES = 32
FIT_ROWS = 120_000
TRIAL_ROWS = 12_000
"""The size of the subsample that chooses features and estimates curvatures."""

TRAINING = np.arange(N_GROUPS) % 3 > 0
"""The groups that try sets of features. The others judge them."""
LEARNING = np.arange(N_GROUPS) % 5 > 0
"""The same for a network that a rule keeps."""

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


@dataclass(frozen=True)
class Fitted:
    """A score model, and what it says of a subsample of the events that fitted it."""

    scores: Scores
    columns: list[Floats]
    weights: Floats
    """The variance of the count that each event stands for."""
    yields: Floats
    """The yield of each process that it stands for, as [event, process]."""

    @cached_property
    def values(self) -> Floats:
        """The estimated scores."""
        return self.scores.values(self.scores.slopes, self.columns)

    @cached_property
    def information(self) -> Floats:
        """The unbinned information of the estimated scores, which only guides the search."""
        return np.asarray(self.values.T @ (self.values * self.weights[:, None]))


class Totals(NamedTuple):
    """For each process in a channel: the factor on its yield, its variance over its yield, and the
    relative slope of its total by each parameter, as [parameter, process].
    """

    factors: Floats
    units: Floats
    slopes: Floats

    @property
    def excess(self) -> Floats:
        """The variance of each count over its yield. A process that is off keeps a trace."""
        return np.maximum(self.factors + self.factors**2 * self.units, 1e-9)


class ScoreFitter:
    """Fits one channel's score model on any groups of its events."""

    def __init__(
        self,
        model: Model,
        channel: str,
        columns: tuple[str, ...],
        points: Points,
        trial: Points,
        totals: Totals,
        features: Features | None = None,
    ) -> None:
        factors, slopes = totals.factors, totals.slopes
        present = self.present = np.bincount(points.process, points.weight, len(factors)) > 0
        if not present.any():
            raise LimitsError(f"the channel {channel!r} has no positive yield: list it in fixed=")
        self._excess = totals.excess[present]
        self._factors, self._total_slopes = factors[present], slopes[:, present]
        self.columns, self.trial = columns, trial
        self.best = (
            _choose_features(trial, present)
            if features is None
            else tried(trial, features, present)
        )
        _, self._features, start = self.best
        self._classifier = _Classifier(points, self._features, present)
        self._trial_classifier = _Classifier(trial, self._features, present)
        self._root = self._trial_classifier.root(start, self._classifier.sizes)
        self._whole = self._classifier.fit(
            LEARNING if self._features.layers else ALL_GROUPS, start, self._root
        )
        self._moments = feature_slopes(model, channel, columns, self._features)
        self._grams = self._classifier.grams() if self._moments else None

    def fit(self, groups: Mask) -> Fitted:
        """A network's own groups stand in for all, so that the others can judge it."""
        classifier, excess = self._classifier, self._excess
        logits = (
            self._whole.copy() if groups.all() else classifier.fit(groups, self._whole, self._root)
        )
        groups = groups & LEARNING if self._features.layers else groups
        logits[:, 0] += np.log(classifier.unit_weights * excess)
        slopes = np.zeros((len(self._total_slopes), *logits.shape))
        if self._grams is not None:
            grams = self._grams[groups].sum(axis=0)
            ridge = np.diag(np.r_[1e-6, np.full(logits.shape[1] - 1, _SHRINKING_EVENTS)])
            inverses = np.linalg.pinv(grams + ridge, hermitian=True)
            moments = np.array(
                [own[groups][:, self.present].sum(axis=0) for own in self._moments.values()]
            )
            shapes = (inverses @ (moments / classifier.unit_weights[:, None])[..., None])[..., 0]
            # The regression gives the shape, and the templates the change of the total.
            shapes[..., 0] -= (shapes * grams[:, 0]).sum(axis=-1) / np.maximum(
                grams[:, 0, 0], 1e-300
            )
            slopes[list(self._moments)] = shapes * self._factors[:, None]
        slopes[:, :, 0] += self._total_slopes
        scores = Scores(self.columns, self._features, logits, slopes / excess[:, None])
        # Each event stands in for every process, in the model's proportions. A rare background
        # then has the weight of all events near it, and not of the few that were simulated.
        trial, each = self._trial_classifier, np.zeros((len(logits), *logits.shape))
        each[:, :, 0] = np.diag(1 / excess)
        kept = groups[trial.group]
        columns = [column[self.present[self.trial.process]][kept] for column in self.trial.columns]
        shares = scores.values(each, columns)
        weights = trial.weight[kept] / (shares @ (1 / trial.unit_weights)) / groups.mean()
        yields = np.zeros((len(weights), len(self.present)))
        yields[:, self.present] = shares * weights[:, None]
        return Fitted(scores, columns, weights, yields)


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


class Tried(NamedTuple):
    loss: float
    """The cross-entropy of held-back events, for each effective one."""
    features: Features
    logits: Floats


def tried(points: Points, features: Features, present: Mask) -> Tried:
    classifier = _Classifier(points, features, present)
    logits = np.zeros((present.sum(), len(features)))
    logits[:, 0] = np.log(classifier.sizes)
    for max_steps in (8, 30):
        logits = classifier.fit(TRAINING, logits, classifier.root(logits), max_steps)
    loss = classifier.loss(logits, classifier.weight * ~TRAINING[classifier.group])[0]
    # A toll on each coefficient keeps chance from choosing a richer set.
    return Tried(
        (loss + 0.1 * logits.size) / (classifier.sizes.sum() * (~TRAINING).mean()), features, logits
    )


def _choose_features(points: Points, present: Mask) -> Tried:
    """The simplest features that classify held-back events as well as any."""
    plain, *richer = _feature_sets(points.columns)
    sets = [plain, *(one for one in richer if len(one) * present.sum() <= _MAX_COEFFICIENTS)]
    return min((tried(points, one, present) for one in sets), key=lambda one: one.loss)


def scaled_axes(columns: list[Floats]) -> Features:
    """The observables alone, in their logarithms if they are not negative."""
    return Features(tuple(_scaling(column, *_bulk(column), True) for column in columns))


def _feature_sets(columns: list[Floats]) -> Iterator[Features]:
    bulks = list(map(_bulk, columns))
    # Probabilities and momenta are usually simpler in their logarithms.
    for logarithmic in [False, True] if any(low >= 0 for low, _, _ in bulks) else [False]:
        axes = tuple(
            _scaling(column, *bulk, logarithmic)
            for column, bulk in zip(columns, bulks, strict=True)
        )
        plain = Features(axes)
        # A hinge at the end of the bulk gives what lies beyond it a coefficient of its own.
        ends = plain._of([np.array(bulk[:2]) for bulk in bulks])[:, 1:]
        marks = tuple(
            (at, ends[side, at])
            for at, axis in enumerate(axes)
            for side, end in enumerate(axis[:2])
            if not bulks[at][0] <= end <= bulks[at][1]
        )
        products = tuple(combinations_with_replacement(range(len(axes)), 2))
        knots = np.quantile(plain._of(columns)[:, 1:], [0.1, 0.3, 0.5, 0.7, 0.9], axis=0)
        hinges = tuple((at, knot) for at, own in enumerate(knots.T) for knot in np.unique(own))
        yield Features(axes, (), marks)
        yield Features(axes, products, marks)
        yield Features(axes, products if len(axes) <= 8 else (), marks + hinges)


def _bulk(values: Floats) -> tuple[float, float, tuple[float, float]]:
    """The ends of the values that hang together, and where those beyond a wide gap are put.

    How far a placeholder or an outlier lies from the rest then does not matter.
    """
    distinct = np.unique(values)
    middle, ends, clamps = len(distinct) // 2, [], []
    usual = np.quantile(np.diff(distinct), 0.5, method="lower") if len(distinct) > 1 else 0.0
    for outward, sign in ((distinct[middle::-1], -1), (distinct[middle:], 1)):
        widest = np.maximum(0.25 * np.abs(outward - outward[0]), 1.5 * usual)
        is_wide = (np.abs(np.diff(outward)) > widest[:-1]) & (
            np.arange(len(outward) - 1) >= (len(outward) - 1) // 2
        )
        last = int(is_wide.argmax()) if is_wide.any() else len(outward) - 1
        ends.append(float(outward[last]))
        clamps.append(float(outward[last] + sign * widest[last] * is_wide.any()))
    return ends[0], ends[1], (clamps[0], clamps[1])


def _scaling(
    values: Floats, first: float, last: float, clamps: tuple[float, float], logarithmic: bool
) -> Scaling:
    low, high = np.quantile(values.clip(*clamps), [1e-4, 1 - 1e-4], method="nearest")
    shift, inside = None, values.clip(max(low, first), min(high, last))
    if logarithmic and first >= 0 and inside.max() > 0:
        shift = float(np.quantile(inside[inside > 0], 0.002))
        low, inside = max(low, (first - shift) / 2), np.log(inside + shift)
    return low, high, shift, inside.mean(), inside.std() or 1.0
