"""Choosing among candidate rules on events that did not fit them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scorebin._blas import serial_blas
from scorebin._progress import counted
from scorebin._types import Floats
from scorebin.analysis._binning import Binning, CandidateScore
from scorebin.analysis._candidates import (
    Candidate,
    EdgeCandidates,
    ScoreCandidates,
    Trial,
    grids_on,
)
from scorebin.analysis._division import Budget, LimitsError
from scorebin.analysis._grid import cells_for
from scorebin.analysis._limits import BinLimits
from scorebin.analysis._model import Model
from scorebin.analysis._rules import EdgeRule, Features, Rule, Rules, ScoreRule, bin_ranges
from scorebin.analysis._source import Source
from scorebin.analysis._sums import (
    ALL_GROUPS,
    N_GROUPS,
    Mask,
    Sums,
    covariance_of,
    jackknife_error,
    paired_error,
)
from scorebin.errors import ContractError, RefusalError

# A candidate whose own sigma is erratic has a large error, which must not count in its favour.
_LARGEST_TIE = 0.1


class Task(NamedTuple):
    """A checked request. ``on`` covers the channels that are not ``fixed``."""

    model: Source
    on: Mapping[str, tuple[str, ...]]
    fixed: Rules
    limits: BinLimits
    folds: list[Mask]
    """The groups that each fold holds out; none if there is no cross-validation."""
    decimals: int | None


class _Outcome(NamedTuple):
    name: str
    trial: Trial
    training_sigma: float
    sigma: float
    replicates: Floats


class Search:
    """The candidates of one task, kept so that many bin budgets can share their passes."""

    @serial_blas()
    def __init__(self, task: Task, most_bins: int) -> None:
        self._task, model = task, task.model
        self._fixed = model._sums(task.fixed) if task.fixed else None
        self._several = [channel for channel, columns in task.on.items() if len(columns) > 1]
        n_cells, scores = cells_for(most_bins), None
        single = {channel: columns[0] for channel, columns in task.on.items()}
        if self._several:
            if not isinstance(model, Model):
                raise ContractError("histograms have one observable, so on= must name one")
            scores = ScoreCandidates(model, task.on, n_cells, self._elsewhere)
            single = scores.best_columns()
        grids = grids_on(model, single, n_cells, task.decimals)
        edges = EdgeCandidates(model, grids, self._elsewhere)
        # From the simplest to the freest.
        self._candidates: dict[str, Candidate] = {
            "balanced edges": edges.balanced,
            "optimised edges": edges.fine,
        }
        if scores is not None:
            scores.plain_grids = {name: grids[name] for name in grids if name not in self._several}
            if not scores.plain_grids:
                self._candidates["score cells"] = scores.cells
            self._candidates["score thresholds"] = scores.thresholds

    def _elsewhere(self, groups: Mask) -> Floats:
        if self._fixed is None:
            return np.diag(self._task.model._precisions)
        return self._fixed.total(groups).information()

    @serial_blas()
    def run(self, n_bins: int) -> Binning:
        outcomes = self._outcomes(Budget(n_bins, self._task.limits, strict=True))
        best = min(outcomes, key=lambda outcome: (outcome.sigma, outcome.training_sigma))
        if np.isinf(best.training_sigma):
            raise RefusalError(
                f"with {n_bins} bins the nuisances that float explain the whole signal: use more "
                "bins, constrain them, or add a control region",
                "CE-DS-MARGINS-RANK-VACUITY-001",
            )
        chosen = best
        if self._task.folds:
            level = (
                o for o in outcomes if is_level(o.sigma, o.replicates, best.sigma, best.replicates)
            )
            chosen = next(level, best)
        ceiling = None if self._several else outcomes[-1].trial.ceiling
        return Binning(
            rules={**self._ordered(chosen.trial), **self._task.fixed},
            channel_column=self._task.model.channel_column,
            method=chosen.name,
            sigma=chosen.sigma,
            sigma_error=jackknife_error(chosen.replicates),
            held_out=bool(self._task.folds),
            training_sigma=chosen.training_sigma,
            certified_gap=ceiling and max(float(np.log(ceiling * chosen.training_sigma**2)), 0.0),
            limits=self._task.limits,
            fixed=tuple(self._task.fixed),
            candidates=tuple(CandidateScore(o.name, o.sigma, o.training_sigma) for o in outcomes),
            _replicates=chosen.replicates,
        )

    def _outcomes(self, budget: Budget) -> list[_Outcome]:
        trials, refusals = {}, []
        for name, candidate in self._candidates.items():
            try:
                trials[name] = candidate(ALL_GROUPS, budget)
            except LimitsError as refusal:
                refusals.append(refusal)
        if not trials:
            raise refusals[0]
        # Fold by fold, so that candidates can share the work on one fold's cells.
        parts: dict[str, list[Sums]] = {name: [] for name in trials}
        for held in counted(self._task.folds):
            for name, trial in trials.items():
                fold = self._candidates[name](~held, replace(budget, strict=False)).sums
                parts[name].append(self._aligned(fold, ~held, trial.sums))
        outcomes = []
        for name, trial in trials.items():
            pooled = _pooled(parts[name], self._task.folds) if parts[name] else trial.sums
            training, pooled = (sums.followed_by(self._fixed) for sums in (trial.sums, pooled))
            fitted, held_out = (float(sums.total().sigma()) for sums in (training, pooled))
            replicates = pooled.without_each_group().sigma()
            outcomes.append(_Outcome(name, trial, fitted, held_out, replicates))
        return outcomes

    def _aligned(self, fold: Sums, training: Mask, final: Sums) -> Sums:
        """Renumber a fold's bins as the final rule's bins that are most like them."""
        target = final.total()
        covariance = covariance_of(target.data_information() + self._elsewhere(ALL_GROUPS))
        # Distance in all scores, with that along the signal's efficient score counted twice.
        metric = covariance + np.outer(covariance[0], covariance[0]) / covariance[0, 0]
        steps = fold.total(training).means[:, None] - target.means
        distances = ((steps @ metric) * steps).sum(axis=-1)
        bins = np.where(fold.channels[:, None] == final.channels, distances, np.inf).argmin(axis=1)
        return fold.merged(bins, final.channels)

    def _ordered(self, trial: Trial) -> Rules:
        """Number the bins of several observables by rising signal over background."""
        rules, sums = dict(trial.rules), trial.sums.total()
        purity = sums.signal / sums.yields.sum(axis=1)
        for channel, own in bin_ranges(trial.rules).items():
            if channel in self._several:
                ranks = np.argsort(np.argsort(purity[own], kind="stable"))
                rules[channel] = _as_score_rule(rules[channel])._merged(ranks)
        return {channel: rules[channel] for channel in self._task.on}


def is_level(sigma: float, replicates: Floats, best: float, best_replicates: Floats) -> bool:
    """Whether a sigma is within the paired error of the best one."""
    error = min(paired_error(replicates, best_replicates), _LARGEST_TIE)
    return bool(np.isfinite(sigma) and sigma <= best * np.exp(error))


def split_groups(n_folds: int, seed: int) -> list[Mask]:
    folds = np.random.default_rng(seed).permutation(N_GROUPS) % n_folds
    return [folds == fold for fold in range(n_folds)]


def _pooled(parts: list[Sums], folds: list[Mask]) -> Sums:
    """Every group's sums under the rule that never saw it."""
    fold_of, groups = np.argmax(folds, axis=0), np.arange(N_GROUPS)
    names = ("yields", "variances", "slopes")
    arrays = {n: np.array([getattr(part, n) for part in parts])[fold_of, groups] for n in names}
    return replace(parts[0], **arrays)


def _as_score_rule(rule: Rule) -> ScoreRule:
    if not isinstance(rule, EdgeRule):
        return rule
    identity = Features(((rule.edges[0], rule.edges[-1], None, 0.0, 1.0),))
    form, bins = np.array([[[0.0, 1.0]]]), np.arange(rule.n_bins, dtype=np.int32)
    return ScoreRule(rule.columns, identity, np.zeros((1, 2)), form, rule.edges[1:-1], bins)
