"""From class probabilities to density ratios, and from those to scores."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scorebin._base.arrays import check_same_rows, snapshot
from scorebin._base.input import Table, as_table, as_vector, as_weights, require
from scorebin._base.settings import as_integer
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin._scores.data.components import check_order, labels_of, over_intensity
from scorebin._scores.data.config import ExecutionConfig, as_execution
from scorebin.errors import ContractError

_SHARE_TOLERANCE = 2e-5
# A row's sum cancels in every score. The check is only there to catch logits and raw outputs, so
# it lets through probabilities that were rounded when they were saved.
_POSTERIOR_TOLERANCE = 2e-3


def _per_component(values: Any, name: str) -> Floats:
    vector = as_vector(values, name)
    if len(vector) < 2:
        raise ContractError(f"{name} needs at least two components")
    # pandas' value_counts puts the most frequent class first.
    check_order(labels_of(values), range(len(vector)), name)
    return snapshot(vector)


def as_shares(values: Any, name: str) -> Floats:
    """Check the components' positive shares of a whole."""
    shares = _per_component(values, name)
    require(shares > 0, f"{name} must be positive")
    if abs(shares.sum() - 1) > _SHARE_TOLERANCE:
        raise ContractError(f"{name} must sum to one, not {shares.sum():g}")
    return shares


def _non_negative(values: Any, name: str, n_components: int | None) -> Table:
    table = as_table(values, name)
    if n_components not in (None, n_columns := table.values.shape[1]):
        raise ContractError(
            f"{name} needs a column for each of the {n_components} components, but has {n_columns}"
        )
    require(table.values >= 0, f"{name} must not be negative")
    return table


def check_sums_to_one(probabilities: Floats, epsilon: float, name: str) -> None:
    """Refuse unless the probabilities along the last axis sum to one."""
    n_classes = probabilities.shape[-1]
    errors = probabilities.reshape(-1, n_classes) @ np.ones(n_classes)
    errors -= 1
    is_close = np.abs(errors, out=errors) <= max(_POSTERIOR_TOLERANCE, 2 * epsilon)
    require(
        is_close.reshape(probabilities.shape[:-1]), f"{name} must be probabilities that sum to one"
    )


def ratios_from_posteriors(
    posteriors: Any, class_priors: Any, *, execution: ExecutionConfig | None = None
) -> Floats:
    """Divide a calibrated classifier's probabilities by the class shares it was trained with.

    Parameters
    ----------
    posteriors
        Class probabilities of shape [N, K].
    class_priors
        The K shares of the training weight, which sum to one.
    execution
        Accepted for uniformity.

    Returns
    -------
    numpy.ndarray
        Each class's density over that of the training mixture, of shape [N, K].
    """
    as_execution(execution)
    priors = as_shares(class_priors, "class_priors")
    table, names, epsilon = _non_negative(posteriors, "posteriors", len(priors))
    check_order(labels_of(class_priors), names or (), "class_priors")
    check_sums_to_one(table, epsilon, "posteriors")
    return table / priors


@dataclass(frozen=True, repr=False, init=False, eq=False)
class IntensityParameterization(Value):
    """Every component has a free yield: the scores are ``r_k / sum_j c_j r_j``.

    Parameters
    ----------
    coefficients
        The K reference yields, in the order of the ratio columns.
    """

    coefficients: Floats
    _labels: tuple[Any, ...] = field(init=False)

    def __init__(self, coefficients: Any) -> None:
        self._set(
            coefficients=_per_component(coefficients, "coefficients"),
            _labels=labels_of(coefficients),
        )

    @property
    def n_components(self) -> int:
        """The number of ratio columns."""
        return len(self.coefficients)

    def scores(self, ratios: Any, *, execution: ExecutionConfig | None = None) -> Floats:
        """Turn ratios to one common density, of shape [N, K], into scores of shape [N, K]."""
        as_execution(execution)
        table = _ratios_for(self, ratios)
        return over_intensity(table, table, self.coefficients)

    def _record(self) -> dict[str, Any]:
        return {"parameterization": "intensity", "coefficients": tuple(self.coefficients.tolist())}


@dataclass(frozen=True, repr=False, init=False, eq=False)
class MixtureParameterization(Value):
    """The fractions sum to one: the scores are ``(r_k - r_ref) / sum_j f_j r_j``.

    Parameters
    ----------
    reference_fractions
        The K positive fractions, in the order of the ratio columns.
    reference_component
        The component that takes up the remainder, and so has no score column.
    """

    reference_fractions: Floats
    reference_component: int
    _labels: tuple[Any, ...] = field(init=False)

    def __init__(self, reference_fractions: Any, *, reference_component: int = -1) -> None:
        fractions = as_shares(reference_fractions, "reference_fractions")
        count = len(fractions)
        reference = as_integer(reference_component, "reference_component", -count, count - 1)
        self._set(
            reference_fractions=fractions,
            reference_component=reference,
            _labels=labels_of(reference_fractions),
        )

    @property
    def n_components(self) -> int:
        """The number of ratio columns."""
        return len(self.reference_fractions)

    def scores(self, ratios: Any, *, execution: ExecutionConfig | None = None) -> Floats:
        """Turn ratios to one common density, of shape [N, K], into scores of shape [N, K - 1]."""
        as_execution(execution)
        table, reference = _ratios_for(self, ratios), self.reference_component
        contrasts = table.take(np.delete(np.arange(self.n_components), reference), axis=1)
        contrasts -= table[:, reference, None]
        return over_intensity(contrasts, table, self.reference_fractions, in_place=True)

    def _record(self) -> dict[str, Any]:
        return {
            "parameterization": "mixture",
            "reference_fractions": tuple(self.reference_fractions.tolist()),
            "reference_component": self.reference_component % self.n_components,
        }


RatioParameterization = IntensityParameterization | MixtureParameterization


def _ratios_for(parameterization: RatioParameterization, ratios: Any) -> Floats:
    table, names, _ = _non_negative(ratios, "ratios", parameterization.n_components)
    check_order(parameterization._labels, names or (), "the parameterization")
    return table


@dataclass(frozen=True, repr=False)
class RatioClosureReport(Value):
    """Whether density ratios average to one.

    Attributes
    ----------
    normalizers
        The weighted mean of each ratio column.
    max_residual
        The largest distance of one of them from one.
    """

    normalizers: Floats
    max_residual: float


def ratio_closure_report(
    ratios: Any, weights: Any = None, *, execution: ExecutionConfig | None = None
) -> RatioClosureReport:
    """Check ratios on events drawn from their denominator, where each should average to one.

    Closure is necessary for good ratios, but does not prove them right.

    Parameters
    ----------
    ratios
        Density ratios of shape [N, K].
    weights
        The weights under which the events follow the denominator's density.
    execution
        Accepted for uniformity.
    """
    as_execution(execution)
    check_same_rows({"ratios": ratios, "weights": weights})
    table = _non_negative(ratios, "ratios", None).values
    given = as_weights(weights, len(table))
    shares = np.full(len(table), 1 / len(table)) if given is None else given / given.sum()
    means = shares @ table
    return RatioClosureReport(means, float(np.abs(means - 1).max()))
