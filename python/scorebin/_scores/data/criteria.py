"""What a binning maximises."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, SupportsIndex, cast

import numpy as np

from scorebin._base.arrays import column_names, snapshot
from scorebin._base.input import MAX_COLUMNS, as_semidefinite
from scorebin._base.settings import as_integer, as_number, listed
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin._scores.data.schema import ScoreSchema
from scorebin.errors import ContractError

Column = int | str
Prior = Floats | dict[str, Floats]
"""A matrix, or its columns by name."""


class _Criterion(Value):
    """Equality, hashing and the handling of a prior."""

    prior: Prior | None
    _optional: ClassVar[tuple[str, ...]] = ("constraints", "prior")

    def _prior_on(self, schema: ScoreSchema | None) -> Floats | None:
        """Return the prior, with the columns of one that has names placed by the schema."""
        if not isinstance(self.prior, dict):
            return self.prior
        columns = [column_index(name, schema) for name in self.prior]
        placed = np.zeros((cast(ScoreSchema, schema).dimension,) * 2)
        placed[np.ix_(columns, columns)] = list(self.prior.values())
        return placed

    def _public_fields(self) -> list[str]:
        return [
            name
            for name in super()._public_fields()
            if name not in self._optional or getattr(self, name) is not None
        ]

    def _key(self) -> tuple[object, ...]:
        if isinstance(self.prior, dict):
            return tuple((name, column.tobytes()) for name, column in self.prior.items())
        return () if self.prior is None else (self.prior.tobytes(),)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash((type(self).__name__, self._key()))


@dataclass(frozen=True, repr=False, eq=False, init=False)
class DOptimality(_Criterion):
    """Keep the most information about all parameters: maximise ``logdet(I + prior)``.

    Parameters
    ----------
    prior
        Information that the fit has from elsewhere: a symmetric positive semi-definite matrix of
        shape [P, P]. A data frame or a dict of columns is matched to the parameters by name, may
        cover only some of them, and is kept as a dict.
    """

    name: Literal["d_optimality"] = field(default="d_optimality", init=False, repr=False)
    prior: Prior | None

    def __init__(self, prior: Any = None) -> None:
        self._set(prior=_as_prior(prior))


@dataclass(frozen=True, repr=False, eq=False, init=False)
class ProfiledDOptimality(_Criterion):
    """Keep the most information about some parameters, with the others profiled (D_s).

    The objective is the log determinant of the Schur complement of the nuisance block.

    Parameters
    ----------
    interest
        The parameters of interest: a column index or a name, or a sequence of either kind.
    constraints
        Gaussian constraints on nuisances, as ``{name or index: sigma}``. Each adds
        ``1 / sigma**2`` to the diagonal of the prior.
    prior
        As in `DOptimality`.
    """

    name: Literal["profiled_d_optimality"] = field(
        default="profiled_d_optimality", init=False, repr=False
    )
    interest: tuple[int, ...] | tuple[str, ...]
    constraints: Mapping[Column, float] | None
    prior: Prior | None

    def __init__(
        self,
        interest: SupportsIndex | str | Iterable[SupportsIndex] | Iterable[str],
        constraints: Mapping[Any, float] | None = None,
        prior: Any = None,
    ) -> None:
        self._set(interest=_as_interest(interest), constraints=_as_constraints(constraints))
        self._set(prior=_as_prior(prior))

    @property
    def named(self) -> bool:
        """Whether the parameters of interest are given by name."""
        return isinstance(self.interest[0], str)

    @property
    def interest_indices(self) -> tuple[int, ...]:
        """The columns of interest. Names must first be turned into indices by `resolve`."""
        return tuple(column_index(column, None) for column in self.interest)

    def resolve(self, schema: ScoreSchema | None) -> "ProfiledDOptimality":
        """Return the same criterion with column indices in place of all names."""
        given = self.constraints or {}
        has_names = isinstance(self.prior, dict) or any(isinstance(key, str) for key in given)
        if not (self.named or has_names):
            return self
        constraints = {column_index(column, schema): sigma for column, sigma in given.items()}
        if len(constraints) < len(given):
            raise ContractError("constraints has a parameter both by name and by index")
        interest = [column_index(column, schema) for column in self.interest]
        return ProfiledDOptimality(interest, constraints, self._prior_on(schema))

    def _key(self) -> tuple[object, ...]:
        return self.interest, frozenset((self.constraints or {}).items()), *super()._key()


@dataclass(frozen=True, repr=False)
class NormalizedTrace(Value):
    """Keep the largest mean share of information over whitened directions, as k-means does."""

    name: Literal["normalized_trace"] = field(default="normalized_trace", init=False, repr=False)


Criterion = DOptimality | ProfiledDOptimality | NormalizedTrace


class ResolvedCriterion(NamedTuple):
    """A criterion checked against one table."""

    criterion: Criterion
    """The criterion, with indices in place of names."""
    interest: tuple[int, ...]
    """The columns of interest; empty unless profiled."""
    prior: Floats | None
    """The whole prior, constraints included, of shape [P, P]."""


def resolve_criterion(
    criterion: Criterion | None, n_columns: int, schema: ScoreSchema | None
) -> ResolvedCriterion:
    """Check a criterion against a table's columns; None is plain D."""
    if criterion is None:
        return ResolvedCriterion(DOptimality(), (), None)
    if isinstance(criterion, NormalizedTrace):
        return ResolvedCriterion(criterion, (), None)
    if isinstance(criterion, DOptimality):
        prior = _sized(criterion._prior_on(schema), n_columns)
        is_named = isinstance(criterion.prior, dict)
        return ResolvedCriterion(DOptimality(prior) if is_named else criterion, (), prior)
    if not isinstance(criterion, ProfiledDOptimality):
        raise TypeError(
            "criterion must be DOptimality(), ProfiledDOptimality(...) or NormalizedTrace(), "
            f"not {criterion!r:.60}"
        )

    criterion = criterion.resolve(schema)
    interest = criterion.interest_indices
    constraints = cast(Mapping[int, float], criterion.constraints or {})
    for title, columns in (("interest", interest), ("constraints", constraints)):
        if columns and max(columns) >= n_columns:
            raise ContractError(
                f"{title} has the column {max(columns)}, but the scores have {n_columns} columns"
            )
    if len(interest) == n_columns:
        raise ContractError(
            "every column is of interest, which leaves no nuisance to profile: use DOptimality()"
        )
    prior = _sized(criterion._prior_on(schema), n_columns)
    if constraints:
        prior = np.zeros((n_columns, n_columns)) if prior is None else prior.copy()
        for column, sigma in constraints.items():
            if column in interest:
                raise ContractError(
                    f"constraints has column {column}, which is a parameter of interest and not a "
                    "nuisance. To constrain it on purpose, use prior="
                )
            prior[column, column] += sigma**-2
    return ResolvedCriterion(criterion, interest, prior)


def _sized(prior: Floats | None, n_columns: int) -> Floats | None:
    if prior is not None and len(prior) != n_columns:
        raise ContractError(
            f"prior has shape {prior.shape}, but the scores have {n_columns} columns"
        )
    return prior


def column_index(column: Column, schema: ScoreSchema | None) -> int:
    """Return the index of a column that is given by index or by name."""
    if not isinstance(column, str):
        return column
    if schema is None:
        raise ContractError(
            f"the parameter {column!r} is given by name, but the scores have no names: pass a "
            "data frame or ScoreSample(scores, schema=ScoreSchema(...)), or use column indices"
        )
    return schema.index(column)


def _as_column(column: Any, title: str) -> Column:
    if isinstance(column, str):
        return str.__str__(column)
    return as_integer(column, f"a column index in {title}", 0, MAX_COLUMNS - 1)


def _as_interest(interest: Any) -> tuple[Column, ...]:
    is_single = isinstance(interest, str) or not np.iterable(interest)
    given: Sequence[Any] = [interest] if is_single else list(interest)
    columns = tuple(_as_column(column, "interest") for column in given)
    if not columns:
        raise ContractError("interest must hold at least one column")
    if len(set(map(type, columns))) > 1:
        raise TypeError("interest must be all column indices or all names")
    if len(set(columns)) < len(columns):
        raise ContractError(f"interest must be unique, not {listed(list(map(str, columns)))}")
    return columns


def _as_prior(prior: Any) -> Prior | None:
    if prior is None:
        return None
    # Adding zero turns -0.0 into 0.0, so that equal priors have equal bytes.
    matrix, names = snapshot(as_semidefinite(prior, "prior") + 0.0), column_names(prior, "prior")
    return matrix if names is None else dict(zip(names, matrix, strict=True))


def _as_constraints(constraints: Any) -> dict[Column, float] | None:
    if constraints is None:
        return None
    if not hasattr(constraints, "items"):
        raise TypeError("constraints must map each nuisance's name or index to its sigma")
    # Below this sigma, 1 / sigma**2 overflows.
    smallest = 1e-150
    return {
        _as_column(column, "constraints"): as_number(
            sigma, f"the constraint on {column!r}", smallest
        )
        for column, sigma in constraints.items()
    } or None
