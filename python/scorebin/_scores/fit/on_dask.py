"""`fit_quantizer` on Dask: fit a bounded sample, then refine the rule by passes over all rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import dask
import numpy as np

from scorebin._base.dask.blocks import names_of
from scorebin._base.input import MAX_ROWS
from scorebin._base.lazy import is_lazy
from scorebin._base.settings import as_integer
from scorebin._base.types import Floats
from scorebin._scores.data.config import ExecutionConfig, QuantizerConfig
from scorebin._scores.data.criteria import Criterion, resolve_criterion
from scorebin._scores.data.providers import ScoreProvider, materialize
from scorebin._scores.data.sample import ScoreSample, as_sample
from scorebin._scores.data.schema import ScoreSchema
from scorebin._scores.fit.in_memory import fit_in_memory
from scorebin._scores.fit.refinement import refined
from scorebin._scores.lazy.reports import digest
from scorebin._scores.lazy.sample import LazySample, Part, Passes, with_rows
from scorebin._scores.lazy.summaries import Digest, Totals, stacked
from scorebin._scores.measure.frame import Rows
from scorebin._scores.measure.task import Task
from scorebin._scores.measure.uncertainty import error_from_influence, influence_sums
from scorebin._scores.results.fit import HeldOutRetention, QuantizerResult, retention_under
from scorebin.errors import ContractError, ScoreQuantError

# Without it, the draws would be the very numbers of a simulation that was seeded alike.
_SALT = 0x5C0EB1D5
_SAMPLE_ROWS = 500_000
_SAMPLE_NUMBERS = 16_000_000


def fit_on_dask(
    source: Any,
    provider: ScoreProvider | None,
    validation: Any,
    n_bins: int,
    criterion: Criterion,
    config: QuantizerConfig | None,
    execution: ExecutionConfig,
) -> QuantizerResult:
    rank_rtol = None if config is None else config.rank_rtol
    seed = getattr(config, "seed", 0)
    train = Passes(source, provider=provider)
    if provider is None and (names := names_of(train.rows)):
        # A misspelt name should not cost a pass.
        own = source.schema if isinstance(source, LazySample) else None
        resolve_criterion(criterion, len(names), own or ScoreSchema(names))
    whole = digest(train)
    task = whole.task(criterion, n_bins, rank_rtol, execution)
    criterion, schema, variables = task.resolved.criterion, task.sample.schema, names_of(train.rows)

    check = None
    if is_lazy(validation):
        passes = Passes(validation, schema=schema, provider=provider, variables=variables)
        held = digest(passes)
        check = passes, held.task(criterion, n_bins, rank_rtol, execution)
        validation = _draw(passes, held, check[1], seed + 1)
    elif validation is not None:
        named = dict.fromkeys(variables or ())
        validation = as_sample(materialize(validation, provider, training=named)[0], schema=schema)

    sample = _draw(train, whole, task, seed)
    is_sampled = whole.n_rows > _sample_size(task)
    try:
        first = fit_in_memory(
            sample, None, validation, n_bins, criterion, config, execution, "final"
        )
    except ScoreQuantError as error:
        if is_sampled:
            error.add_note(
                f"This is so in a sample of {len(sample.scores):,} of the {whole.n_rows:,} rows. "
                "The Dask setting scorebin.sample-rows changes its size."
            )
        raise
    result = replace(first, source_kind="observation_sample" if provider else "score_sample")
    if is_sampled:
        result = refined(result, train, task, whole.n_rows, sample)
    result = replace(result, labels=train.labels(result.quantizer.predict_scores))
    if validation is None:
        return result
    if check is None:
        held_task = Task.of(validation, criterion, n_bins, rank_rtol, execution)
        return _validated(result, held_task, lambda work, _: work(Part(validation, None, 0)))
    return _validated(result, check[1], check[0].reduce)


def _sample_size(task: Task) -> int:
    usual = min(_SAMPLE_ROWS, _SAMPLE_NUMBERS // len(task.frame.matrix))
    size = dask.config.get("scorebin.sample-rows", max(usual, 50 * task.n_bins))
    return as_integer(size, "the Dask setting scorebin.sample-rows", 10 * task.n_bins, MAX_ROWS)


def _draw(passes: Passes, whole: Digest, task: Task, seed: int) -> ScoreSample:
    """Gather a bounded sample, weighted so that it stands for all rows.

    A row's chance is an even mix of its shares of the rows, of the weight and of the information.
    So the rare rows that carry a direction are kept, and heavy rows do not crowd out the rest.
    """
    size, n_rows, matrix = _sample_size(task), whole.n_rows, task.frame.matrix
    if n_rows <= size:
        return passes.reduce(lambda part: part.sample, stacked)
    if not task.frame.rank:
        raise ContractError("the scores are all zero, so they hold no information")

    def leverage(sample: ScoreSample) -> Floats:
        whitened = sample.scores @ matrix
        return np.asarray(np.einsum("ij,ij->i", whitened, whitened))

    sizes = np.abs(whole.sample.weights)
    total = sizes.sum()
    mean_leverage = (sizes / total) @ leverage(whole.sample)

    def thin(part: Part) -> ScoreSample:
        sample = part.sample
        shares = np.abs(sample.weights) / total
        chances = (1 / n_rows + shares * (1 + leverage(sample) / mean_leverage)) * (size / 3)
        draws = np.random.default_rng([_SALT, seed, part.number]).random(len(chances))
        kept = np.flatnonzero((draws < chances) & (shares > 0))
        weights = sample.weights[kept] / np.minimum(chances[kept], 1)
        return with_rows(sample, sample.scores[kept], weights)

    return passes.reduce(thin, stacked)


def _validated(result: QuantizerResult, task: Task, reduce: Callable[..., Any]) -> QuantizerResult:
    """Replace the held-out figures with those of the final rule on all the validation rows."""
    rule = result.quantizer
    totals = reduce(
        lambda part: Totals.of(part.sample, rule.predict_scores(part.sample), rule.n_bins),
        Totals.plus,
    )
    binned, error = totals.binned(task.frame), 0.0
    if binned.retention > 0:
        sums = reduce(
            lambda part: influence_sums(
                Rows.of(part.sample, None), binned, rule.predict_scores(part.sample)
            ),
            np.add,
        )
        error = error_from_influence(binned, *sums)
    held_out = result.held_out or HeldOutRetention(0.0, 0.0, "validation")
    held_out = replace(held_out, retention=binned.retention, standard_error=error)
    retentions = np.full(len(result.trace.steps), np.nan)
    retentions[-1] = retention_under(rule.criterion, binned)
    trace = replace(result.trace, validation_hard_retention=retentions)
    return replace(result, held_out=held_out, trace=trace, _validation=binned)
