"""Records of where scores came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from scorebin._base.settings import listed
from scorebin._base.value import Value, to_plain
from scorebin.errors import ContractError

ScoreKind = Literal["unknown", "exact", "autodiff", "estimated_ratio", "custom_estimated"]
InformationKind = Literal["exact_fisher", "supplied_score_surrogate"]


def _frozen(values: Any) -> Any:
    """Nested lists and arrays as tuples, so that a record equals its saved and loaded copy."""
    plain = to_plain(values)
    return tuple(map(_frozen, plain)) if isinstance(plain, list) else plain


@dataclass(frozen=True, repr=False)
class RatioProvenance(Value):
    """How density ratios were estimated and turned into scores.

    Parameters
    ----------
    estimator, calibration
        Free text on the model that gave the ratios, and on its calibration.
    parameterization
        The map from ratios to scores.
    coefficients, reference_fractions, reference_component, deltas
        The settings of that map.
    training_priors
        The class shares that the classifier was trained with.
    gauges
        For each ratio column, a name of the density that it is divided by. All must be the same.
    """

    estimator: str | None = None
    parameterization: Literal["intensity", "mixture", "central_log_ratio"] | None = None
    coefficients: tuple[float, ...] | None = None
    reference_fractions: tuple[float, ...] | None = None
    reference_component: int | None = None
    training_priors: tuple[float, ...] | tuple[tuple[float, float], ...] | None = None
    calibration: str | None = None
    deltas: tuple[float, ...] | None = None
    gauges: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        self._set(**{name: _frozen(getattr(self, name)) for name in self._public_fields()})
        if self.gauges is None:
            return
        if not isinstance(self.gauges, tuple) or not all(isinstance(g, str) for g in self.gauges):
            raise TypeError("gauges must be a tuple of strings, one for each ratio column")
        if len(set(self.gauges)) > 1:
            raise ContractError(
                f"the ratio columns are in different gauges ({listed(self.gauges)}), so their "
                "denominators would not cancel in the scores: divide all by the same density"
            )

    def _summary(self) -> dict[str, object]:
        return {name: value for name, value in super()._summary().items() if value is not None}


@dataclass(frozen=True, repr=False)
class ScoreProvenance(Value):
    """Where a table of scores came from. It travels with results and saved rules.

    Parameters
    ----------
    kind
        Only ``"exact"`` and ``"autodiff"`` scores give the model's true Fisher information.
    description
        Free text.
    reference_point
        The parameter values at which the scores were taken.
    metadata
        Anything else that JSON can hold.
    ratio
        The details of scores that were estimated from density ratios.
    """

    kind: ScoreKind = "unknown"
    description: str | None = None
    reference_point: tuple[float, ...] | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, hash=False)
    ratio: RatioProvenance | None = None

    _derived: ClassVar[tuple[str, ...]] = ("exact_fisher",)

    def __post_init__(self) -> None:
        for name, kind in (
            ("kind", str),
            ("description", str | None),
            ("metadata", Mapping),
            ("ratio", RatioProvenance | None),
        ):
            if not isinstance(value := getattr(self, name), kind):
                raise TypeError(f"a provenance's {name} cannot be a {type(value).__name__}")
        self._set(reference_point=_frozen(self.reference_point), metadata=dict(self.metadata))

    @property
    def exact_fisher(self) -> bool:
        """Whether information computed from these scores is the model's true information."""
        return self.kind in ("exact", "autodiff")


UNKNOWN_PROVENANCE = ScoreProvenance()


def as_provenance(provenance: ScoreProvenance | None) -> ScoreProvenance:
    """Check a ``provenance`` argument; None is an unknown origin."""
    if provenance is None:
        return UNKNOWN_PROVENANCE
    if not isinstance(provenance, ScoreProvenance):
        raise TypeError(f"provenance must be a ScoreProvenance, not {type(provenance).__name__}")
    return provenance


def information_kind(provenance: ScoreProvenance) -> InformationKind:
    """Say whether information from such scores is exact, or stands in for the true one."""
    return "exact_fisher" if provenance.exact_fisher else "supplied_score_surrogate"
