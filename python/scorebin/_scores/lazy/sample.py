"""A weighted table in Dask, and the passes that read it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from typing import Any, NamedTuple, TypeVar

from scorebin._base.dask.blocks import Block, Blocks, lazy_labels, names_of, select
from scorebin._base.input import Table, as_labels, as_vector, column_positions
from scorebin._base.lazy import LazyRows, is_lazy
from scorebin._base.progress import note
from scorebin._base.types import Labels
from scorebin._base.value import Value
from scorebin._scores.data.provenance import ScoreProvenance
from scorebin._scores.data.providers import ScoreProvider, materialize
from scorebin._scores.data.sample import ScoreSample, as_sample, borrow_sample, score_table
from scorebin._scores.data.schema import ScoreSchema, as_schema
from scorebin.errors import ContractError

T = TypeVar("T")
Labeller = Callable[[ScoreSample], Labels]


@dataclass(frozen=True, repr=False, init=False, eq=False)
class LazySample(Value, LazyRows):
    """What `scorebin.ScoreSample` is for rows in memory. Nothing is read until a call needs it.

    Parameters
    ----------
    rows
        A Dask array or frame of scores, or a dict of Dask columns. They are observations if the
        fit is given a provider.
    weights
        One for each row, in Dask or in memory. They may be signed.
    schema, provenance
        As in `scorebin.ScoreSample`.
    """

    rows: Any
    weights: Any
    schema: ScoreSchema | None
    provenance: ScoreProvenance | None

    def __init__(
        self,
        rows: Any,
        weights: Any = None,
        *,
        schema: ScoreSchema | Iterable[str] | None = None,
        provenance: ScoreProvenance | None = None,
    ) -> None:
        if not is_lazy(rows) or isinstance(rows, LazyRows):
            raise TypeError(f"rows must be a Dask array or frame, not {type(rows).__name__}")
        schema = as_schema(schema)
        if schema is not None and set(schema.parameters) & set(names_of(rows) or ()):
            rows = picked(rows, schema.parameters, "scores")
        self._set(rows=rows, weights=weights, schema=schema, provenance=provenance)

    def _summary(self) -> dict[str, object]:
        return {
            "parameters": self.schema.parameters if self.schema else names_of(self.rows),
            "weighted": self.weights is not None,
        }


def picked(rows: Any, wanted: Iterable[str] | None, name: str) -> Any:
    """Match named columns to those wanted. Rows without names go by position."""
    names = names_of(rows)
    if names is None or wanted is None:
        return rows
    wanted = list(wanted)
    column_positions(names, wanted, name)
    return select(rows, wanted)


class Part(NamedTuple):
    """One partition, checked. Its weights need not have a positive sum."""

    sample: ScoreSample
    labels: Labels | None
    number: int


class _Reader(NamedTuple):
    """Turns rows into scores. It is sent to the workers, so it holds no collection."""

    own_schema: ScoreSchema | None
    provenance: ScoreProvenance | None
    provider: ScoreProvider | None
    schema: ScoreSchema | None

    def scores(self, rows: Any) -> ScoreSample:
        if self.provider is not None:
            sample, _ = materialize(rows, self.provider)
        else:
            table = score_table(rows, self.own_schema)
            sample = borrow_sample(table, None, self.own_schema, self.provenance)
        return as_sample(sample, schema=self.schema)

    def labels(self, label: Labeller, rows: Any) -> Labels:
        return label(self.scores(rows))

    def part(self, block: Block, number: int, n_bins: int | None) -> Part:
        sample, weights, labels = self.scores(block["scores"]), None, None
        if "weights" in block:
            weights = as_vector(block["weights"], "weights")
        if "assignments" in block:
            labels, _ = as_labels(block["assignments"], len(sample.scores), n_bins, weights=weights)
        return Part(with_rows(sample, sample.scores, weights), labels, number)


def with_rows(like: ScoreSample, scores: Any, weights: Any) -> ScoreSample:
    """Return other checked rows under a sample's names, precision and provenance."""
    return borrow_sample(Table(scores, None, like.epsilon), weights, like.schema, like.provenance)


class Passes:
    """The arguments of a call, ready to be read any number of times."""

    def __init__(
        self,
        scores: Any,
        weights: Any = None,
        *,
        schema: ScoreSchema | None = None,
        provider: ScoreProvider | None = None,
        variables: Iterable[str] | None = None,
        assignments: Any = None,
        n_bins: int | None = None,
    ) -> None:
        schema = as_schema(schema)
        if not isinstance(scores, LazySample):
            scores = LazySample(scores, weights)
        elif weights is not None:
            raise ContractError("weights must be omitted with a LazySample, which carries its own")
        self.rows = scores.rows
        if provider is not None:
            variables = getattr(provider, "variables", None) or variables
            self.rows = picked(self.rows, variables, "observations")
        elif schema is not None and scores.schema is None:
            self.rows = picked(self.rows, schema.parameters, "scores")
        self._reader = _Reader(scores.schema, scores.provenance, provider, schema)
        self._arguments = {"weights": scores.weights, "assignments": assignments}
        self._n_bins, self._numbers = n_bins, count(1)

    @cached_property
    def _blocks(self) -> Blocks:
        return Blocks(scores=self.rows, **self._arguments)

    def reduce(self, work: Callable[[Part], T], combine: Callable[[T, T], T]) -> T:
        """Make one pass."""
        reader, n_bins = self._reader, self._n_bins
        note(f"pass {next(self._numbers)} over {len(self._blocks):,} partitions")
        result = self._blocks.reduce(lambda rows, at: work(reader.part(rows, at, n_bins)), combine)
        note("")
        if result is None:
            raise ContractError("scores is empty: it has no rows")
        return result

    def labels(self, label: Labeller) -> Any:
        """Return a rule's labels, not yet computed."""
        return lazy_labels(self.rows, partial(self._reader.labels, label))
