"""Scores from density ratios, such as those that a calibrated classifier estimates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scorebin._arrays import check_same_rows, real_array, snapshot
from scorebin._input import as_callable, as_integer, as_table, as_vector, as_weights, require
from scorebin._types import Floats
from scorebin._value import Value
from scorebin.components import over_intensity
from scorebin.config import ExecutionConfig, as_execution
from scorebin.errors import ContractError
from scorebin.provenance import RatioProvenance, ScoreProvenance, as_provenance
from scorebin.providers import BaseProvider
from scorebin.schema import ScoreSchema, as_schema

__all__ = [
    "CentralLogRatioScore",
    "DensityRatioScore",
    "IntensityParameterization",
    "MixtureParameterization",
    "RatioClosureReport",
    "RatioProvenance",
    "ratio_closure_report",
    "ratios_from_posteriors",
]

_SHARE_TOLERANCE = 2e-5
# A row's sum cancels in every score. The check is only there to catch logits and raw outputs, so
# it lets through probabilities that were rounded when they were saved.
_POSTERIOR_TOLERANCE = 2e-3


def _per_component(values: Any, name: str) -> Floats:
    vector = as_vector(values, name)
    if len(vector) < 2:
        raise ContractError(f"{name} needs at least two components")
    return snapshot(vector)


def _shares(values: Any, name: str) -> Floats:
    shares = _per_component(values, name)
    require(shares > 0, f"{name} must be positive")
    if abs(shares.sum() - 1) > _SHARE_TOLERANCE:
        raise ContractError(f"{name} must sum to one, not {shares.sum():g}")
    return shares


def _non_negative(values: Any, name: str, n_components: int | None) -> tuple[Floats, float]:
    table, _, epsilon = as_table(values, name)
    if n_components is not None and table.shape[1] != n_components:
        raise ContractError(
            f"{name} needs a column for each of the {n_components} components, "
            f"but has {table.shape[1]}"
        )
    require(table >= 0, f"{name} must not be negative")
    return table, epsilon


def _check_sums_to_one(sums: Floats, epsilon: float, name: str) -> None:
    tolerance = max(_POSTERIOR_TOLERANCE, 2 * epsilon)
    require(np.abs(sums - 1) <= tolerance, f"{name} must be probabilities that sum to one")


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
    priors = _shares(class_priors, "class_priors")
    table, epsilon = _non_negative(posteriors, "posteriors", len(priors))
    _check_sums_to_one(table @ np.ones(len(priors)), epsilon, "posteriors")
    return table / priors


@dataclass(frozen=True, repr=False, init=False, eq=False)
class IntensityParameterization(Value):
    """Every component has a free yield: the scores are ``r_k / sum_j c_j r_j``.

    Parameters
    ----------
    coefficients
        The K reference yields.
    """

    coefficients: Floats

    def __init__(self, coefficients: Any) -> None:
        self._set(coefficients=_per_component(coefficients, "coefficients"))

    @property
    def n_components(self) -> int:
        """The number of ratio columns."""
        return len(self.coefficients)

    def scores(self, ratios: Any, *, execution: ExecutionConfig | None = None) -> Floats:
        """Turn ratios to one common density, of shape [N, K], into scores of shape [N, K]."""
        as_execution(execution)
        table, _ = _non_negative(ratios, "ratios", self.n_components)
        return over_intensity(table, table, self.coefficients)

    def _record(self) -> dict[str, Any]:
        return {"parameterization": "intensity", "coefficients": tuple(self.coefficients.tolist())}


@dataclass(frozen=True, repr=False, init=False, eq=False)
class MixtureParameterization(Value):
    """The fractions sum to one: the scores are ``(r_k - r_ref) / sum_j f_j r_j``.

    Parameters
    ----------
    reference_fractions
        The K positive fractions.
    reference_component
        The component that takes up the remainder, and so has no score column.
    """

    reference_fractions: Floats
    reference_component: int

    def __init__(self, reference_fractions: Any, *, reference_component: int = -1) -> None:
        fractions = _shares(reference_fractions, "reference_fractions")
        count = len(fractions)
        reference = as_integer(reference_component, "reference_component", -count, count - 1)
        self._set(reference_fractions=fractions, reference_component=reference)

    @property
    def n_components(self) -> int:
        """The number of ratio columns."""
        return len(self.reference_fractions)

    def scores(self, ratios: Any, *, execution: ExecutionConfig | None = None) -> Floats:
        """Turn ratios to one common density, of shape [N, K], into scores of shape [N, K - 1]."""
        as_execution(execution)
        table, _ = _non_negative(ratios, "ratios", self.n_components)
        reference = self.reference_component
        contrasts = np.delete(table, reference, axis=1) - table[:, [reference]]
        return over_intensity(np.ascontiguousarray(contrasts), table, self.reference_fractions)

    def _record(self) -> dict[str, Any]:
        return {
            "parameterization": "mixture",
            "reference_fractions": tuple(self.reference_fractions.tolist()),
            "reference_component": self.reference_component % self.n_components,
        }


RatioParameterization = IntensityParameterization | MixtureParameterization


@dataclass(frozen=True)
class _ClassifierRatios:
    """A class and not a closure, so that the provider can be pickled."""

    predict: Callable[[Any], Any]
    class_priors: tuple[float, ...]

    def __call__(self, observations: Any) -> Floats:
        return ratios_from_posteriors(self.predict(observations), self.class_priors)


@dataclass(frozen=True, repr=False, init=False)
class DensityRatioScore(BaseProvider):
    """A provider made from a function that gives density ratios.

    Parameters
    ----------
    ratio
        Maps N observations to each component's density over one common density, of shape [N, K].
    parameterization
        The map from ratios to scores.
    provenance
        By default the scores are recorded as estimated. The parameterization is added to it.
    schema
        The names of the parameters.
    """

    ratio: Callable[[Any], Any]
    parameterization: RatioParameterization
    provenance: ScoreProvenance = field(repr=False)
    schema: ScoreSchema | None

    def __init__(
        self,
        ratio: Callable[[Any], Any],
        parameterization: RatioParameterization,
        *,
        provenance: ScoreProvenance | None = None,
        schema: ScoreSchema | None = None,
    ) -> None:
        if not isinstance(parameterization, RatioParameterization):
            raise TypeError(
                "parameterization must be an IntensityParameterization or a MixtureParameterization"
            )
        provenance = as_provenance(provenance or ScoreProvenance("estimated_ratio"))
        declared = provenance.ratio or RatioProvenance()
        settings = parameterization._record()
        for name, actual in settings.items():
            if getattr(declared, name) not in (None, actual):
                raise ContractError(
                    f"the provenance declares {name}={getattr(declared, name)!r}, "
                    f"but the parameterization has {actual!r}"
                )
        if declared.gauges is not None and len(declared.gauges) != parameterization.n_components:
            raise ContractError(
                f"the provenance declares {len(declared.gauges)} gauges, "
                f"but there are {parameterization.n_components} ratio columns"
            )
        self._set(
            ratio=as_callable(ratio, "ratio"),
            parameterization=parameterization,
            provenance=replace(provenance, ratio=replace(declared, **settings)),
            schema=as_schema(schema),
        )

    @classmethod
    def from_classifier(
        cls,
        predict: Callable[[Any], Any],
        class_priors: Any,
        parameterization: RatioParameterization,
        *,
        calibration: str | None = None,
        description: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        schema: ScoreSchema | None = None,
    ) -> "DensityRatioScore":
        """Make a provider from a calibrated classifier of the components.

        Parameters
        ----------
        predict
            Maps N observations to class probabilities of shape [N, K], as ``predict_proba`` does.
        class_priors
            The K shares of the training weight, which sum to one.
        parameterization, schema
            As in the constructor.
        calibration, description, metadata
            Recorded in the provenance.
        """
        priors = tuple(_shares(class_priors, "class_priors").tolist())
        record = RatioProvenance(
            estimator="calibrated_classifier",
            training_priors=priors,
            calibration=calibration,
            gauges=("training_mixture",) * len(priors),
        )
        return cls(
            _ClassifierRatios(as_callable(predict, "predict"), priors),
            parameterization,
            provenance=_estimated(record, description, metadata),
            schema=schema,
        )

    def _raw_scores(self, observations: Any) -> Floats:
        return self.parameterization.scores(self.ratio(observations))


def _estimated(
    record: RatioProvenance, description: str | None, metadata: Mapping[str, Any] | None
) -> ScoreProvenance:
    return ScoreProvenance("estimated_ratio", description, metadata=metadata or {}, ratio=record)


@dataclass(frozen=True, repr=False, init=False, eq=False)
class CentralLogRatioScore(BaseProvider):
    """A provider of finite-difference scores, from one classifier for each parameter.

    Each classifier tells events at ``theta - delta`` from events at ``theta + delta``. The score
    is its log density ratio over ``2 delta``.

    Parameters
    ----------
    predict
        Maps N observations to the probabilities of (minus, plus), of shape [N, P, 2]; [N, 2] will
        do for one parameter.
    deltas
        The P positive half steps.
    class_priors
        The training weights of (minus, plus): one pair, or one for each parameter.
    description, metadata
        Recorded in the provenance.
    schema
        The names of the parameters.
    """

    predict: Callable[[Any], Any]
    deltas: Floats
    class_priors: Floats
    description: str | None
    metadata: Mapping[str, Any]
    schema: ScoreSchema | None

    def __init__(
        self,
        predict: Callable[[Any], Any],
        deltas: Any,
        class_priors: Any,
        *,
        description: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        schema: ScoreSchema | None = None,
    ) -> None:
        steps = as_vector(deltas, "deltas")
        require(steps > 0, "deltas must be positive")
        priors = as_table(class_priors, "class_priors").values
        if priors.shape not in ((2, 1), (len(steps), 2)):
            raise ContractError(f"class_priors must have shape (2,) or ({len(steps)}, 2)")
        require(priors > 0, "class_priors must be positive")
        pairs = np.broadcast_to(priors.reshape(-1, 2), (len(steps), 2))
        self._set(
            predict=as_callable(predict, "predict"),
            deltas=snapshot(steps),
            class_priors=snapshot(pairs / pairs.sum(axis=1, keepdims=True)),
            description=description,
            metadata=dict(metadata or {}),
            schema=as_schema(schema),
        )

    @property
    def provenance(self) -> ScoreProvenance:
        """The record of the classifiers and the steps."""
        record = RatioProvenance(
            estimator="calibrated_classifier",
            parameterization="central_log_ratio",
            training_priors=self.class_priors.tolist(),
            deltas=self.deltas.tolist(),
        )
        return _estimated(record, self.description, self.metadata)

    def _raw_scores(self, observations: Any) -> Floats:
        name = "the classifiers' outputs"
        pairs, epsilon = real_array(self.predict(observations), name)
        if pairs.ndim == 2:
            pairs = pairs[:, None]
        if pairs.shape[1:] != self.class_priors.shape:
            raise ContractError(
                f"{name} must have shape [N, {len(self.deltas)}, 2], not {pairs.shape}"
            )
        minus, plus = (as_table(pairs[..., side], name).values for side in (0, 1))
        require((minus > 0) & (plus > 0), f"{name} must be above zero, or a score is infinite")
        _check_sums_to_one(minus + plus, epsilon, name)
        prior_log_odds = np.log(self.class_priors[:, 1] / self.class_priors[:, 0])
        scores: Floats = (np.log(plus) - np.log(minus) - prior_log_odds) / (2 * self.deltas)
        return scores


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
    table, _ = _non_negative(ratios, "ratios", None)
    given = as_weights(weights, len(table))
    means = table.mean(axis=0) if given is None else (given / given.sum()) @ table
    return RatioClosureReport(means, float(np.abs(means - 1).max()))
