"""Providers, which turn observations into scores."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np

from scorebin._base.arrays import column_names
from scorebin._base.input import Table, column_positions
from scorebin._base.lazy import refuse_lazy
from scorebin._base.settings import as_callable
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin._scores.data.config import ExecutionConfig, as_execution
from scorebin._scores.data.observations import IntegrationSource, ObservationSample
from scorebin._scores.data.provenance import UNKNOWN_PROVENANCE, ScoreProvenance, as_provenance
from scorebin._scores.data.sample import ScoreSample, as_sample, borrow_sample, score_table
from scorebin._scores.data.schema import ScoreSchema, as_schema
from scorebin.errors import ContractError

SourceKind = Literal["score_sample", "observation_sample", "integration_source"]


@runtime_checkable
class ScoreProvider(Protocol):
    """Anything with a ``provenance`` and a ``score`` method. A ``schema`` is used if it has one."""

    @property
    def provenance(self) -> ScoreProvenance:
        """Where the scores come from."""

    def score(self, observations: Any, /) -> Any:
        """Map N observations to scores of shape [N, P]."""


class BaseProvider(Value):
    """The checks that our own providers share."""

    schema: ScoreSchema | None

    @property
    def _fitted_variables(self) -> tuple[str, ...]:
        """The columns of the frame that the provider's estimator was fitted on, if it says."""
        return ()

    def _raw_scores(self, observations: Any) -> Any:
        raise NotImplementedError

    def score(self, observations: Any, *, execution: ExecutionConfig | None = None) -> Floats:
        """Compute scores.

        Parameters
        ----------
        observations
            N rows of observables.
        execution
            Accepted for uniformity; a provider runs on the calling thread.

        Returns
        -------
        numpy.ndarray
            Finite scores of shape [N, P].
        """
        as_execution(execution)
        refuse_lazy(observations, "observations")
        return _provided(self._raw_scores(observations), self.schema, observations).values


def fitted_attribute(method: Callable[..., Any], name: str) -> tuple[Any, ...]:
    """Return a vector that a scikit-learn estimator learnt, given one of its methods."""
    return tuple(np.asarray(getattr(getattr(method, "__self__", None), name, ())).tolist())


def _provided(scores: Any, schema: ScoreSchema | None, observations: Any) -> Table:
    table = score_table(scores, schema, "the provider's result").joined()
    # The length of a dict or of a tuple of arrays need not be a number of rows.
    shape = getattr(observations, "shape", ())
    if shape and shape[0] != len(table.values):
        raise ContractError(
            f"the provider returned {len(table.values):,} rows for {shape[0]:,} observations"
        )
    return table


@dataclass(frozen=True, repr=False)
class ScoreFunction(BaseProvider):
    """A provider made from a function.

    Parameters
    ----------
    function
        Maps N observations to an array of shape [N, P], a data frame or a dict of columns.
    provenance
        Where its scores come from.
    schema
        The names of the parameters.
    """

    function: Callable[[Any], Any]
    provenance: ScoreProvenance = UNKNOWN_PROVENANCE
    schema: ScoreSchema | None = None

    def __post_init__(self) -> None:
        as_callable(self.function, "function")
        self._set(provenance=as_provenance(self.provenance), schema=as_schema(self.schema))

    @property
    def _fitted_variables(self) -> tuple[str, ...]:
        return fitted_attribute(self.function, "feature_names_in_")

    def _raw_scores(self, observations: Any) -> Any:
        return self.function(observations)


def materialize(
    source: Any, provider: ScoreProvider | None, *, training: Any = None
) -> tuple[ScoreSample, SourceKind]:
    """Return the scores of any source, and the kind of source that it was.

    A bare array or frame holds scores, or observations if there is a provider. For a validation
    source, pass the training source as ``training``: named observables are then put in its
    order, and a `ScoreSample` is accepted beside the provider.
    """
    if isinstance(source, ScoreSample):
        if provider is not None and training is None:
            raise ContractError("provider must be omitted with a ScoreSample, which holds scores")
        return source, "score_sample"
    if provider is None:
        if isinstance(source, ObservationSample | IntegrationSource):
            raise ContractError(f"an {type(source).__name__} needs a provider to give its scores")
        return as_sample(source), "score_sample"
    if not isinstance(provider, ScoreProvider):
        raise TypeError(
            "provider must have a score method and a provenance: wrap a function in ScoreFunction"
        )

    sample = _observed(source)
    observations = sample.observations
    if sample.variables is not None:
        order = _column_order(provider, sample.variables, training)
        if order != sample.variables:
            positions = column_positions(sample.variables, order, "observations")
            observations = observations.take(positions, axis=1)
        if isinstance(provider, BaseProvider) and order == provider._fitted_variables:
            observations = _as_frame(observations, order)

    schema = as_schema(getattr(provider, "schema", None))
    # Our own providers' raw results still have their column names and their precision.
    compute = provider._raw_scores if isinstance(provider, BaseProvider) else provider.score
    table = _provided(compute(observations), schema, observations)
    scores = borrow_sample(table, sample.weights, schema, provider.provenance)
    is_grid = isinstance(source, IntegrationSource)
    return scores, "integration_source" if is_grid else "observation_sample"


def _as_frame(values: Any, columns: tuple[str, ...]) -> Any:
    """An estimator that was fitted on a frame may pick its columns by name."""
    import narwhals as nw

    library = next(filter(None, map(sys.modules.get, ("pandas", "polars", "pyarrow"))), None)
    return (
        values if library is None else nw.from_numpy(values, columns, backend=library).to_native()
    )


def _observed(source: Any) -> ObservationSample:
    if isinstance(source, IntegrationSource):
        return source.materialize()
    return source if isinstance(source, ObservationSample) else ObservationSample(source)


def _column_order(
    provider: ScoreProvider, present: tuple[str, ...], training: Any
) -> tuple[str, ...]:
    """Return the named observables that the provider takes, in the order of its array."""
    if (variables := getattr(provider, "variables", None)) is not None:
        return tuple(variables)
    fitted = provider._fitted_variables if isinstance(provider, BaseProvider) else ()
    # LightGBM makes names up for the columns of an array.
    if not set(fitted).isdisjoint(present):
        return fitted
    if isinstance(training, ObservationSample):
        return training.variables or present
    return column_names(training, "observations") or present
