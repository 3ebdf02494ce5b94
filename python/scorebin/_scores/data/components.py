"""Exact scores of an intensity that is linear in its parameters."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scorebin._base.arrays import side_by_side
from scorebin._base.input import as_table, as_vector, check_finite, require
from scorebin._base.settings import as_callable, listed
from scorebin._base.types import Floats
from scorebin._scores.data.config import ExecutionConfig, as_execution
from scorebin._scores.data.provenance import ScoreProvenance, as_provenance
from scorebin._scores.data.providers import BaseProvider
from scorebin._scores.data.schema import ScoreSchema, as_names
from scorebin.errors import ContractError

Component = Callable[[Floats], Any]
_EXACT = ScoreProvenance("exact", "linear-component event score")


def scores_from_components(
    components: Any, coefficients: Any, *, execution: ExecutionConfig | None = None
) -> Floats:
    """Compute the scores ``phi_k / sum_j c_j phi_j`` of the coefficients of a linear intensity.

    Parameters
    ----------
    components
        The value of each component at each event, as an array of shape [N, K] or a data frame.
        Single components may be negative, as interference terms are.
    coefficients
        The K reference coefficients. A dict or a pandas Series is matched to a frame by name.
    execution
        Accepted for uniformity.

    Returns
    -------
    numpy.ndarray
        Scores of shape [N, K], in the order of the components.

    Raises
    ------
    ContractError
        If the intensity is not positive at some event.
    """
    as_execution(execution)
    values, names, _ = as_table(components, "components")
    return over_intensity(values, values, _coefficients(coefficients, names, values.shape[1]))


def over_intensity(
    numerators: Floats, components: Floats, coefficients: Floats, *, in_place: bool = False
) -> Floats:
    """Divide each row of the numerators by the intensity of its components."""
    with np.errstate(over="ignore", invalid="ignore"):
        intensity = components @ coefficients
        require(
            (intensity > 0) & (intensity < np.inf),
            "the reference intensity must be finite and positive at every event",
        )
        scores: Floats = np.divide(
            numerators, intensity[:, None], out=numerators if in_place else None
        )
    check_finite(scores, "scores")
    return scores


def labels_of(values: Any) -> tuple[Any, ...]:
    """Return the keys of a dict or the index of a Series; nothing for any other input."""
    return tuple(values.keys()) if hasattr(values, "keys") else ()


def check_order(labels: Sequence[Any], columns: Iterable[Any], name: str) -> None:
    """Refuse values that go by position, if their labels show that the columns run otherwise."""
    given = set(labels)
    expected = [column for column in columns if column in given]
    if len(expected) == len(labels) and expected != list(labels):
        raise ContractError(
            f"{name} has the order {listed(labels)}, but the components have {listed(expected)}: "
            "they are matched by position, so reorder it"
        )


def _coefficients(coefficients: Any, names: Sequence[str] | None, count: int) -> Floats:
    keys = labels_of(coefficients)
    if names is not None and any(isinstance(key, str) for key in keys):
        if set(keys) != set(names):
            raise ContractError(
                f"coefficients has {listed(keys)}, but the components are {listed(names)}"
            )
        coefficients = [coefficients[name] for name in names]
    elif isinstance(coefficients, Mapping):
        raise TypeError("coefficients are given by name, but the components have no names")
    check_order(keys, range(count), "coefficients")
    return as_vector(coefficients, "coefficients", count)


@dataclass(frozen=True, repr=False, init=False)
class LinearComponentScore(BaseProvider):
    """A provider of exact scores for the intensity ``sum_k c_k phi_k(x)``.

    Parameters
    ----------
    components
        Functions that map observations of shape [N, D] to N values: a dict by name, or a
        sequence. Their names become the names of the parameters.
    coefficients
        The reference coefficients, by name or in the order of the components.
    variables
        The names of the D observables. Columns of a frame are picked by them.
    provenance
        By default the scores are recorded as exact.
    """

    components: tuple[Component, ...] = field(repr=False)
    coefficients: tuple[float, ...]
    component_names: tuple[str, ...] = field(init=False)
    variables: tuple[str, ...] | None
    provenance: ScoreProvenance = field(repr=False)

    def __init__(
        self,
        components: Mapping[str, Component] | Sequence[Component],
        coefficients: Any,
        *,
        variables: Iterable[str] | None = None,
        provenance: ScoreProvenance | None = None,
    ) -> None:
        if not isinstance(components, Mapping):
            components = {f"component_{at}": function for at, function in enumerate(components)}
        names = as_names(components.keys(), "components")
        self._set(
            components=tuple(as_callable(components[n], f"component {n!r}") for n in names),
            coefficients=tuple(_coefficients(coefficients, names, len(names)).tolist()),
            component_names=names,
            variables=None if variables is None else as_names(variables, "variables"),
            provenance=_EXACT if provenance is None else as_provenance(provenance),
            schema=ScoreSchema(names),
        )

    def evaluate_components(self, X: Any, *, execution: ExecutionConfig | None = None) -> Floats:
        """Evaluate every component at the observations ``X``, as an array of shape [N, K]."""
        as_execution(execution)
        points = as_table(X, "observations", columns=self.variables).values
        columns = [
            as_vector(function(points), f"component {name!r}", len(points))
            for name, function in zip(self.component_names, self.components, strict=True)
        ]
        return side_by_side(columns)

    def _raw_scores(self, observations: Any) -> Floats:
        values = self.evaluate_components(observations)
        return over_intensity(values, values, np.array(self.coefficients), in_place=True)
