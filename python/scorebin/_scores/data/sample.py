"""The weighted table of scores that every report and solver reads."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from scorebin import _core
from scorebin._base.arrays import check_same_rows, joined, named_columns, snapshot
from scorebin._base.input import (
    HeldTable,
    Table,
    as_table,
    as_weights,
    column_positions,
    hold_table,
)
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin._scores.data.provenance import ScoreProvenance, as_provenance
from scorebin._scores.data.schema import ScoreSchema, as_schema
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False, init=False, eq=False)
class ScoreSample(Value):
    """A weighted table of scores, with a row for each event and a column for each parameter.

    The sample keeps its own read-only copy of the numbers.

    Parameters
    ----------
    scores
        An array of shape [N, P], a data frame or a dict of columns. A 1-D array is one column.
    weights
        One for each row, by default 1. They may be signed, but must have a positive sum.
    schema
        The names of the parameters, by default a frame's column names. Columns of a frame are
        picked by these names; a frame that has none of them is renamed in order.
    provenance
        Where the scores came from.

    Attributes
    ----------
    given_weights
        The weights, or None if there were none.
    epsilon
        The machine epsilon of the coarsest float type that the scores came in.
    """

    if not TYPE_CHECKING:
        # The properties below, as fields, so that `dataclasses.replace` keeps them.
        scores: Floats
        weights: Floats
    given_weights: Floats | None = field(init=False)
    provenance: ScoreProvenance
    schema: ScoreSchema | None
    epsilon: float = field(init=False)
    if TYPE_CHECKING:
        _blocks: list[NDArray[Any]]

    def __init__(
        self,
        scores: Any,
        weights: Any = None,
        *,
        schema: ScoreSchema | Iterable[str] | None = None,
        provenance: ScoreProvenance | None = None,
    ) -> None:
        schema = as_schema(schema)
        check_same_rows({"scores": scores, "weights": weights})
        point = as_provenance(provenance).reference_point
        if schema is not None and point is not None and np.size(point) != schema.dimension:
            raise ContractError(
                f"schema names {schema.dimension} parameters, but the provenance's "
                f"reference_point has {np.size(point)} entries"
            )
        table = score_table(scores, schema)
        self._fill(table, as_weights(weights, len(table.blocks[0])), schema, provenance)._own(None)

    def _own(self, n_threads: int | None) -> "ScoreSample":
        """Replace the caller's arrays by read-only copies."""
        scores, weights = _core.pack(self._blocks, n_threads), self.given_weights
        scores.flags.writeable = False
        weights = None if weights is None else snapshot(weights, n_threads)
        self._set(_blocks=[scores], scores=scores, given_weights=weights)
        vars(self).pop("weights", None)
        return self

    def _fill(
        self,
        table: Table | HeldTable,
        weights: Floats | None,
        schema: ScoreSchema | None,
        provenance: ScoreProvenance | None,
    ) -> "ScoreSample":
        if schema is None and table.names is not None:
            schema = ScoreSchema(table.names)
        self.__dict__.update(
            _blocks=table.blocks,
            given_weights=weights,
            provenance=as_provenance(provenance),
            schema=schema,
            epsilon=table.epsilon,
        )
        return self

    @cached_property
    def scores(self) -> Floats:
        """The scores, as float64 rows."""
        return joined(self._blocks)

    @property
    def _shape(self) -> tuple[int, int]:
        """That of `scores`, which a fit never needs to pack."""
        return len(self._blocks[0]), sum(block.shape[1] for block in self._blocks)

    @cached_property
    def weights(self) -> Floats:
        """The weight of each row."""
        if self.given_weights is not None:
            return self.given_weights
        ones = np.ones(self._shape[0])
        ones.flags.writeable = False  # No fit would see an edit.
        return ones

    def _summary(self) -> dict[str, object]:
        return {
            "n_rows": self._shape[0],
            "n_columns": self._shape[1],
            "weighted": self.given_weights is not None,
            "parameters": self.schema and self.schema.parameters,
            "provenance": self.provenance.kind,
        }


def score_table(scores: Any, schema: ScoreSchema | None, name: str = "scores") -> HeldTable:
    """Check scores that ``schema`` names: it picks from a frame, or renames an unrelated one."""
    by_name = schema and named_columns(scores, name)
    if schema and by_name and set(schema.parameters).isdisjoint(map(str, by_name)):
        scores = dict(enumerate(by_name.values()))
    return hold_table(scores, name, schema.parameters if schema else None).finite(name)


def borrow_sample(
    table: Table | HeldTable,
    weights: Floats | None,
    schema: ScoreSchema | None = None,
    provenance: ScoreProvenance | None = None,
) -> ScoreSample:
    """Wrap a checked table and checked weights without copying them."""
    return ScoreSample.__new__(ScoreSample)._fill(table, weights, schema, provenance)


def as_sample(
    scores: Any,
    weights: Any = None,
    *,
    schema: ScoreSchema | None = None,
    provenance: ScoreProvenance | None = None,
) -> ScoreSample:
    """Check the scores and weights of a call. Clean arrays are borrowed, not copied.

    A `ScoreSample` passes through. With ``schema``, named columns are matched to it.
    """
    schema = as_schema(schema)
    if not isinstance(scores, ScoreSample):
        check_same_rows({"scores": scores, "weights": weights})
        held = hold_table(scores, "scores", schema.parameters if schema else None).finite()
        return borrow_sample(held, as_weights(weights, len(held.blocks[0])), schema, provenance)

    if weights is not None or provenance is not None:
        extra = "provenance" if weights is None else "weights"
        raise ContractError(f"{extra} must be omitted with a ScoreSample, which carries its own")
    if schema is None or schema == scores.schema:
        return scores
    values = scores.scores
    if scores.schema is not None:
        order = column_positions(scores.schema.parameters, schema.parameters, "the sample")
        values = values.take(order, axis=1)
    table = as_table(values, columns=schema.parameters)._replace(epsilon=scores.epsilon)
    return borrow_sample(table, scores.given_weights, schema, scores.provenance)
