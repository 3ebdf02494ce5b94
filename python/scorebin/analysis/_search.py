"""Choosing among candidate rules on events that did not fit them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from scorebin._base.progress import counted
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats
from scorebin.analysis._binning import Binning, CandidateScore
from scorebin.analysis._candidates import (
    Candidate,
    FineCells,
    ScoreCandidates,
    Trial,
    grids_on,
)
from scorebin.analysis._choice import FREE, Choice, Outcome, best_candidate
from scorebin.analysis._division import Budget, LimitsError
from scorebin.analysis._grid import cells_for
from scorebin.analysis._limits import BinLimits
from scorebin.analysis._model import Model
from scorebin.analysis._rules import EdgeRule, Features, Rule, Rules, ScoreRule, bin_ranges
from scorebin.analysis._source import Source
from scorebin.analysis._sums import ALL_GROUPS, N_GROUPS, Mask, Sums, covariance_of, jackknife_error
from scorebin.errors import ContractError, RefusalError

# A candidate this far behind in training, against another's held-out sigma, is not validated.
_HOPELESS = 1.05


class Task(NamedTuple):
    """A checked request. ``on`` covers the channels that are not ``fixed``."""

    model: Source
    on: Mapping[str, tuple[str, ...]]
    fixed: Rules
    limits: BinLimits
    folds: list[Mask]
    """The groups that each fold holds out; none if there is no cross-validation."""
    decimals: int | None


class Field(NamedTuple):
    """The candidates of one budget, fitted on all events, and their sigmas there."""

    budget: Budget
    trials: dict[str, Trial]
    training: dict[str, float]


class Validated(NamedTuple):
    """The binning of one budget, and the choice among candidates that led to it."""

    binning: Binning
    choice: Choice


class Search:
    """The candidates of one task, kept so that many bin budgets can share their passes."""

    @serial_blas()
    def __init__(self, task: Task, most_bins: int) -> None:
        self._task, model = task, task.model
        self._fixed = model._sums(task.fixed) if task.fixed else None
        self._several = [channel for channel, columns in task.on.items() if len(columns) > 1]
        n_cells = cells_for(most_bins, len(task.on))
        self._candidates: dict[str, Candidate] = {}
        if not self._several:
            single = {channel: columns[0] for channel, columns in task.on.items()}
            grids = grids_on(model, single, n_cells, task.decimals)
        elif isinstance(model, Model):
            scores = ScoreCandidates(model, task.on, n_cells, task.decimals, self._elsewhere)
            grids = scores.grids
            self._candidates["score thresholds"] = scores.thresholds
            self._candidates["tuned score thresholds"] = scores.tuned_thresholds
            if len(self._several) == len(task.on):
                self._candidates["score cells"] = scores.cells
        else:
            raise ContractError("histograms have one observable, so on= must name one")
        edges = FineCells(model, grids, self._elsewhere)
        self._candidates = {
            "balanced edges": edges.balanced,
            "optimised edges": edges.optimised if self._several else edges.certified,
            **self._candidates,
        }

    def _elsewhere(self, groups: Mask) -> Floats:
        if self._fixed is None:
            return np.diag(self._task.model._precisions)
        return self._fixed.total(groups).information()

    @serial_blas()
    def fit(self, n_bins: int) -> Field:
        budget, trials, refusals = Budget(n_bins, self._task.limits, strict=True), {}, []
        for name, candidate in self._candidates.items():
            try:
                trials[name] = candidate(ALL_GROUPS, budget)
            except LimitsError as refusal:
                refusals.append(refusal)
        if not trials:
            raise refusals[0]
        training = {
            name: float(trial.sums.followed_by(self._fixed).total().sigma())
            for name, trial in trials.items()
        }
        if np.isinf(min(training.values())):
            raise RefusalError(
                f"with {n_bins} bins the nuisances that float explain the whole signal: use more "
                "bins, constrain them, or add a control region",
                "CE-DS-MARGINS-RANK-VACUITY-001",
            )
        return Field(budget, trials, training)

    @serial_blas()
    def validate(self, field: Field) -> Validated:
        budget, trials, training = field
        outcomes: list[Outcome] = []
        for name in sorted(trials, key=training.__getitem__):
            steady = (outcome.sigma for outcome in outcomes if outcome.name not in FREE)
            if training[name] < _HOPELESS * min(steady, default=np.inf):
                pooled = self._held_out(name, trials[name], budget).followed_by(self._fixed)
                outcomes.append(Outcome.of(name, training[name], pooled))
        choice = best_candidate(outcomes, held_out=bool(self._task.folds))
        chosen = choice.winner
        ceiling = None if self._several else trials["optimised edges"].ceiling
        validated = {outcome.name: outcome.sigma for outcome in outcomes}
        binning = Binning(
            rules={**self._ordered(trials[chosen.name]), **self._task.fixed},
            channel_column=self._task.model.channel_column,
            method=chosen.name,
            held_out=bool(self._task.folds),
            training_sigma=chosen.training_sigma,
            certified_gap=ceiling and max(float(np.log(ceiling * chosen.training_sigma**2)), 0.0),
            limits=self._task.limits,
            fixed=tuple(self._task.fixed),
            candidates=tuple(
                CandidateScore(name, validated.get(name), training[name]) for name in trials
            ),
            **quoted(choice),
        )
        return Validated(binning, choice)

    def _held_out(self, name: str, trial: Trial, budget: Budget) -> Sums:
        """Every group's sums under the rule that never saw it."""
        if not self._task.folds:
            return trial.sums
        pooled = trial.sums
        for held in counted(self._task.folds):
            fold = self._candidates[name](~held, replace(budget, strict=False)).sums
            # Balanced edges hardly move between folds, so their order already pairs them up.
            is_paired = name == "balanced edges" and np.array_equal(fold.channels, pooled.channels)
            aligned = fold if is_paired else self._aligned(fold, ~held, trial.sums)
            pooled = pooled.with_groups(held, aligned)
        return pooled

    def _aligned(self, fold: Sums, training: Mask, final: Sums) -> Sums:
        """Renumber a fold's bins as the final rule's bins that are most like them in training."""
        parts = fold.followed_by(final).followed_by(self._fixed).total(training).compressed()
        means, targets, _ = np.split(parts.means, np.cumsum([fold.n_bins, final.n_bins]))
        target_slopes = parts.slopes * (np.arange(parts.n_bins) >= fold.n_bins)[:, None]
        covariance = covariance_of(replace(parts, slopes=target_slopes).information())
        # Distance in all scores, with that along the signal's efficient score counted twice.
        metric = covariance + np.outer(covariance[0], covariance[0]) / covariance[0, 0]
        steps = means[:, None] - targets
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
                rules[channel] = _as_score_rule(rules[channel], self._task.on[channel])._merged(
                    ranks
                )
        return {channel: rules[channel] for channel in self._task.on}


def quoted(choice: Choice) -> dict[str, Any]:
    """The fields of a `Binning` that give the winner's sigma, less its luck."""
    factor = choice.optimism()
    sigma, replicates = factor * choice.winner.sigma, factor * choice.winner.replicates
    return {"sigma": sigma, "sigma_error": jackknife_error(replicates), "_replicates": replicates}


def split_groups(n_folds: int, seed: int) -> list[Mask]:
    folds = np.random.default_rng(seed).permutation(N_GROUPS) % n_folds
    return [folds == fold for fold in range(n_folds)]


def _as_score_rule(rule: Rule, columns: tuple[str, ...]) -> ScoreRule:
    """Edges as a rule on all ``columns``, so that its callers need not know which kind won."""
    if not isinstance(rule, EdgeRule):
        return rule
    low, high = rule.edges[[0, -1]]
    features = Features(((low, high, None, 0.0, 1.0),) * len(columns))
    form = np.array([[[0.0, *(column == rule.column for column in columns)]]])
    bins = np.arange(rule.n_bins, dtype=np.int32)
    return ScoreRule(columns, features, 0 * form[0], form, rule.edges[1:-1], bins)
