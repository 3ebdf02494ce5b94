"""The audit of a binning and its fit: the bias of the signal strength on Asimov data."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, cast

import numpy as np

from scorebin._base.edges import as_inner_edges, bin_of
from scorebin._base.input import as_labels, as_vector
from scorebin._base.progress import counted, shows_progress
from scorebin._base.settings import as_flag, as_number
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats, Labels
from scorebin._base.value import Value
from scorebin.audit._bootstrap import resamplers
from scorebin.audit._findings import MAX_FAILED_SHARE, Finding, Verdict, table, worst
from scorebin.audit._injection import Injection
from scorebin.audit._sample import (
    NOMINAL,
    AuditPlan,
    HeldOutCheck,
    Sample,
    Variations,
    effective_count,
)
from scorebin.errors import ContractError
from scorebin.likelihood import Fit

if TYPE_CHECKING:
    from scorebin.analysis import BinnedModel, Binning, Model


@dataclass(frozen=True, repr=False, eq=False)
class BinningAudit(Value):
    """The result of `audit_binning`. Printing it gives a table of the findings.

    Attributes
    ----------
    findings
        One for each injected sample. ``shift`` is the bias of the signal strength, and ``ratio``
        that bias in units of the fit's interval.
    uncertainty
        The half-width of the signal strength's 68% interval on the nominal Asimov data, with every
        quoted source in the fit.
    statistical_uncertainty
        The same without the quoted sources.
    sparse_bins
        The bins with too few events for a fit: the nominal sample has none where another has
        some, or a net weight is negative, as observed or in over 1% of the replicas. The findings
        that rest on them have no verdict, so merge them with others.
    """

    findings: tuple[Finding, ...]
    uncertainty: float
    statistical_uncertainty: float
    sparse_bins: tuple[int, ...]

    _derived: ClassVar[tuple[str, ...]] = ("verdict",)

    @property
    def verdict(self) -> Verdict:
        """The worst verdict among the findings."""
        return worst(self.findings)

    def __str__(self) -> str:
        lines = [table(self.findings, "bias")]
        if self.sparse_bins:
            lines.append(f"Merge the bins with too few events: {list(self.sparse_bins)}")
        return "\n".join(lines)

    def _summary(self) -> dict[str, object]:
        return {"verdict": str(self.verdict), "uncertainty": self.uncertainty}


@shows_progress
@serial_blas()
def audit_binning(
    nominal: "Sample | Binning",
    quoted: "Variations | Model | BinnedModel | None" = None,
    held_out: Variations | Iterable[str] | None = None,
    *,
    edges: Any = None,
    yields: tuple[float, float] | None = None,
    signal_strength: float = 1.0,
    background_uncertainty: float = 0.0,
    simulation_error: bool = False,
    confidence_level: float = 0.95,
    n_bootstrap: int = 400,
    seed: int = 0,
) -> BinningAudit:
    """Inject held-out variations as Asimov data, and compare the fit's bias with its interval.

    The fit is a `TemplateModel` of an unbounded signal strength. Each quoted source is a nuisance
    with a unit Gaussian constraint, which changes the yields linearly.

    ``audit_binning(binning, model, names)`` audits an analysis instead, with its full likelihood.
    The named systematics leave the fit, and each side of each is injected; by default one at a
    time. Only ``signal_strength`` and the last three options then apply.

    Parameters
    ----------
    nominal
        Each event's bin label, as from a rule's ``predict_scores``, or its value if ``edges`` is
        given. Weights are expected numbers of events, unless ``yields`` is given.
    quoted
        The fit's sources of uncertainty, by name. A source is one sample, taken as one standard
        deviation in either direction, or a pair ``(down, up)``, of which half the difference is.
    held_out
        Variations that neither the binning nor the fit has seen. By default each quoted source
        is taken out of the fit in turn, and its samples are injected.
    edges
        Bin edges. A bin holds its lower edge, and values outside join the outer bins.
    yields
        The expected signal and background totals. Every sample is scaled to them, so that
        variations change shapes only.
    signal_strength
        The true value in the injected data.
    background_uncertainty
        The relative constraint on the background's normalisation: 0 fixes it, ``math.inf`` frees
        it.
    simulation_error
        Whether the fit has Barlow-Beeston terms for the nominal templates.
    confidence_level, n_bootstrap, seed
        As for `audit_classifier`.
    """
    level = as_number(confidence_level, "confidence_level", 0.5, below=1)
    truth = as_number(signal_strength, "signal_strength", 0)
    if hasattr(nominal, "rules"):
        from scorebin.audit._analysis import held_out_findings

        if edges is not None or yields is not None or background_uncertainty:
            raise ContractError(
                "a Binning and its model have their own edges, yields and systematics"
            )
        found, *widths = held_out_findings(
            cast("Binning", nominal), quoted, held_out, truth, level, n_bootstrap, seed
        )
        return BinningAudit(tuple(found), widths[0], widths[1], ())
    plan = AuditPlan(nominal, cast(Variations, quoted), cast(Variations | None, held_out))
    for source, members in plan.sources.items():
        if len(members) > 2:
            raise ContractError(f"the source {source!r} must be one sample or a (down, up) pair")
    if background_uncertainty != math.inf:
        background_uncertainty = as_number(background_uncertainty, "background_uncertainty", 0)
    has_variances = as_flag(simulation_error, "simulation_error")
    templates = _fill(plan, _labeller(edges), _totals(plan, yields), n_bootstrap, seed)
    model = _Model(plan, templates, truth, background_uncertainty, has_variances)

    with_sources, without = (
        model.fitted(HeldOutCheck(NOMINAL, sources)).observed.interval(0).half_width
        for sources in (tuple(plan.sources), ())
    )
    n_effective = {
        name: min(effective_count(events.weights) for events in sample.classes)
        for name, sample in plan.samples.items()
    }
    findings, sparse_bins = [], set()
    for trial in counted(plan.trials):
        injection, observed, sparse = model.fitted(trial)
        fewest = 0 if sparse else min(n_effective[name] for name in plan.names_in(trial))
        replicas = injection.replicas(observed)
        findings.append(Finding.of(trial.variation, None, *replicas, fewest, level))
        sparse_bins.update(sparse)
    return BinningAudit(tuple(findings), with_sources, without, tuple(sorted(sparse_bins)))


class _Template(NamedTuple):
    """One class's bin yields, as observed and then in each replica, and their variances."""

    yields: Floats
    variances: Floats


def _labeller(edges: Any) -> Callable[[Floats, Floats, str], Labels]:
    if edges is None:
        return lambda values, weights, name: as_labels(
            values, len(values), name=f"without edges, the bin labels of {name!r}", weights=weights
        )[0]
    inner = as_inner_edges(edges, "edges")
    return lambda values, *_: bin_of(values, inner)


def _totals(plan: AuditPlan, yields: tuple[float, float] | None) -> Floats | None:
    if yields is not None:
        totals = as_vector(yields, "yields (signal, background)", 2)
        if totals.min() <= 0:
            raise ContractError("yields must be positive")
        return totals
    for name, sample in plan.samples.items():
        for own, nominal in zip(sample.classes, plan.samples[NOMINAL].classes, strict=True):
            is_alike = not nominal.is_weighted and len(own.values) == len(nominal.values)
            if not (own.is_weighted or is_alike):
                raise ContractError(
                    f"{name!r} has no weights, so its size would count as a change of rate: give "
                    "weights in expected events, or yields=(signal, background)"
                )
    return None


def _fill(
    plan: AuditPlan,
    label: Callable[[Floats, Floats, str], Labels],
    totals: Floats | None,
    n_bootstrap: int,
    seed: int,
) -> dict[str, list[_Template]]:
    labels = {
        name: [label(events.values, events.weights, name) for events in sample.classes]
        for name, sample in plan.samples.items()
    }
    n_bins = 1 + max(int(each.max()) for pair in labels.values() for each in pair)
    templates: dict[str, list[_Template]] = {name: [] for name in labels}
    for name, own in resamplers(plan.samples, n_bootstrap, seed).items():
        for at, events in enumerate(plan.samples[name].classes):
            weights = events.weights
            if totals is not None:
                weights = weights / weights.sum() * totals[at]
            sums = own[at].histograms(labels[name][at], weights, n_bins)
            if totals is not None:
                drawn = sums.sum(axis=1, keepdims=True)
                sums *= totals[at] / np.where(drawn > 0, drawn, np.nan)
            variances = np.bincount(labels[name][at], weights**2, n_bins)
            templates[name].append(_Template(sums, np.asarray(variances, np.float64)))
    return templates


class _Fitted(NamedTuple):
    injection: Injection
    observed: Fit
    sparse_bins: list[int]


class _Model(NamedTuple):
    plan: AuditPlan
    templates: dict[str, list[_Template]]
    truth: float
    background_uncertainty: float
    has_variances: bool

    def fitted(self, trial: HeldOutCheck) -> _Fitted:
        """Fit the observed sample, in the bins that a fit can use."""
        injection = self._injection(trial)
        impossible = injection.impossible()
        is_sparse = impossible[0] | (impossible.mean(axis=0) > MAX_FAILED_SHARE)
        injection = injection.in_bins(~impossible[0] & (injection.expected[0] > 0))
        try:
            if not injection.expected.size:
                raise ContractError("no bin has a positive nominal yield")
            return _Fitted(injection, injection.fit(), np.flatnonzero(is_sparse).tolist())
        except ContractError as error:
            raise ContractError(f"cannot fit the sample {trial.variation!r}: {error}") from None

    def _expected(self, name: str) -> Floats:
        signal, background = self.templates[name]
        return self.truth * signal.yields + background.yields

    def _injection(self, trial: HeldOutCheck) -> Injection:
        (signal, background), expected = self.templates[NOMINAL], self._expected(NOMINAL)
        slopes, widths = {"signal strength": signal.yields}, [math.inf]
        for source in trial.sources:
            *down, up = map(self._expected, self.plan.sources[source])
            slopes[f"source {source}"] = (up - down[0]) / 2 if down else up - expected
            widths.append(1.0)
        if self.background_uncertainty > 0:
            slopes["background normalisation"] = background.yields
            widths.append(self.background_uncertainty)
        variances = (self.truth**2 * signal.variances + background.variances) * self.has_variances
        counts = self._expected(trial.variation)
        return Injection(slopes, np.array(widths), expected, counts, variances)
