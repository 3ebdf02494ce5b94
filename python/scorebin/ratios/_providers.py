"""Providers whose scores come from a ratio function or from classifiers."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from scorebin._base.arrays import packed, real_array, snapshot
from scorebin._base.input import as_table, as_vector, check_finite, require
from scorebin._base.settings import as_callable
from scorebin._base.types import Floats
from scorebin._scores.data.components import check_order, labels_of
from scorebin._scores.data.provenance import RatioProvenance, ScoreProvenance, as_provenance
from scorebin._scores.data.providers import BaseProvider, fitted_attribute
from scorebin._scores.data.schema import ScoreSchema, as_schema
from scorebin.errors import ContractError
from scorebin.ratios._maps import (
    RatioParameterization,
    as_shares,
    check_sums_to_one,
    ratios_from_posteriors,
)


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
                f"the parameterization has {parameterization.n_components} components, but the "
                f"class priors or the provenance's gauges have {len(declared.gauges)}"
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
        priors = tuple(as_shares(class_priors, "class_priors").tolist())
        record = RatioProvenance(
            estimator="calibrated_classifier",
            training_priors=priors,
            calibration=calibration,
            gauges=("training_mixture",) * len(priors),
        )
        provider = cls(
            _ClassifierRatios(as_callable(predict, "predict"), priors),
            parameterization,
            provenance=_estimated(record, description, metadata),
            schema=schema,
        )
        # scikit-learn sorts its classes, whatever order the user thinks of them in.
        classes = fitted_attribute(predict, "classes_")
        check_order(labels_of(class_priors), classes, "class_priors")
        check_order(parameterization._labels, classes, "the parameterization")
        check_order(provider.schema.parameters if provider.schema else (), classes, "schema")
        return provider

    @property
    def _fitted_variables(self) -> tuple[str, ...]:
        function = self.ratio.predict if isinstance(self.ratio, _ClassifierRatios) else self.ratio
        return fitted_attribute(function, "feature_names_in_")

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
        check_order(labels_of(class_priors), (0, 1), "class_priors")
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

    @property
    def _fitted_variables(self) -> tuple[str, ...]:
        return fitted_attribute(self.predict, "feature_names_in_")

    def _raw_scores(self, observations: Any) -> Floats:
        name = "the classifiers' outputs"
        given, epsilon = real_array(self.predict(observations), name)
        pairs = packed(given[:, None] if given.ndim == 2 else given)
        if pairs.shape[1:] != self.class_priors.shape:
            raise ContractError(
                f"{name} must have shape [N, {len(self.deltas)}, 2], not {given.shape}"
            )
        check_finite(pairs, name)
        # Below this the odds overflow.
        require(pairs >= sys.float_info.min, f"{name} must be above zero, or a score is infinite")
        check_sums_to_one(pairs, epsilon, name)
        scores = _log_odds(pairs)
        scores -= _log_odds(self.class_priors)
        scores /= 2 * self.deltas
        return scores


def _log_odds(pairs: Floats) -> Floats:
    odds: Floats = pairs[..., 1] / pairs[..., 0]
    return np.log(odds, out=odds)
