"""What a binning gives on a model: its templates, and the fit's uncertainty."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from scorebin._base.settings import listed
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin.analysis._model.binned import as_source
from scorebin.analysis._model.groups import Counts, jackknife_error
from scorebin.analysis._model.source import Source
from scorebin.analysis._objectives.base import Objective
from scorebin.analysis._objectives.discovery import Discovery
from scorebin.analysis._objectives.limit import Limit
from scorebin.analysis._objectives.sigma import Sigma
from scorebin.analysis._rules.base import Rules, bin_channels, bin_widths
from scorebin.analysis._search.judging import Judged
from scorebin.analysis._search.limits import BinContents, BinLimits, broken_limits
from scorebin.errors import ContractError
from scorebin.likelihood import Likelihood
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._information import Linearised, covariance_of
from scorebin.likelihood._templates import Note, Templates


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Value):
    """The Asimov fit of a model in some bins.

    Attributes
    ----------
    sigma
        The uncertainty on the signal strength with every nuisance and the simulation's error
        profiled; infinite if these bins cannot measure it. For several strengths or
        hypotheses it is the geometric mean of `sigmas`.
    sigma_error
        The jackknife error of ``sigma`` from the finite simulation.
    statistical_sigma
        The uncertainty if every nuisance and template were known exactly.
    processes, yields, variances
        The templates and their sums of squared weights, of shape [bins, processes].
    channels
        Each bin's channel.
    broken_limits
        The bins that break each of the binning's limits on this model. A bin without a positive
        yield counts as holding no information.
    notes
        What was smoothed, symmetrised, clipped at zero or pruned, and which variations move the
        yields the same way on both sides.
    """

    sigma: float
    sigma_error: float
    statistical_sigma: float
    processes: tuple[str, ...] = field(repr=False)
    yields: Floats = field(repr=False)
    variances: Floats = field(repr=False)
    channels: tuple[str, ...] = field(repr=False)
    broken_limits: dict[str, tuple[int, ...]]
    notes: tuple[Note, ...] = field(repr=False)
    _templates: Templates
    _counts: Counts
    _replicates: Floats

    _derived: ClassVar[tuple[str, ...]] = ("signal", "background", "impacts")

    @property
    def signal(self) -> Floats:
        """Each bin's signal yield."""
        return np.asarray(self.yields @ self._templates.is_signal)

    @property
    def background(self) -> Floats:
        """Each bin's background yield."""
        return np.asarray(self.yields @ ~self._templates.is_signal)

    @property
    def sigmas(self) -> dict[str, float]:
        """The uncertainty on each parameter of interest, with the others profiled."""
        return self._by_interest(Sigma().figures(self._engine()))

    @cached_property
    def expected_limits(self) -> dict[str, float]:
        """The median CLs limit at 95% on each strength or hypothesis, without a signal."""
        return self._by_interest(Limit().figures(Engine(self._templates)))

    @cached_property
    def significances(self) -> dict[str, float]:
        """The expected significance of each strength or hypothesis."""
        figures = Discovery().figures(Engine(self._templates))
        with np.errstate(divide="ignore"):  # Signal without background is infinitely significant.
            return self._by_interest(1 / figures)

    @property
    def expected_limit(self) -> float:
        """The geometric mean of `expected_limits`."""
        return _geometric_mean(self.expected_limits.values())

    @property
    def significance(self) -> float:
        """The geometric mean of `significances`."""
        return _geometric_mean(self.significances.values())

    @property
    def correlations(self) -> Floats:
        """The correlations of the parameters of interest, in the order of `sigmas`."""
        covariance = Linearised.of(self._engine()).covariance(
            np.arange(len(self._templates.single().interests))
        )
        errors = np.sqrt(covariance.diagonal())
        with np.errstate(invalid="ignore"):
            return np.asarray(covariance / errors / errors[:, None])

    @property
    def impacts(self) -> dict[str, float]:
        """How far the first strength or hypothesis moves when a parameter moves by its error.

        The largest comes first.
        """
        engine, _ = next(self._engine().fits())
        fit = Linearised.of(engine)
        covariance = covariance_of(fit.information())
        shifts, impacts = covariance[0] / np.sqrt(covariance.diagonal()), dict[str, float]()
        for at, shift in zip(fit.parameters[1:], shifts[1:].tolist(), strict=True):
            name = engine.parameters[at].name
            impacts[name] = float(np.copysign(np.hypot(shift, impacts.get(name, 0)), shift))
        return dict(sorted(impacts.items(), key=lambda impact: -abs(impact[1])))

    @property
    def constraints(self) -> dict[str, float]:
        """Each constrained nuisance's expected error after the fit, over its prior one."""
        engine, _ = next(self._engine().fits())
        fit = Linearised.of(engine)
        ratios = np.sqrt(covariance_of(fit.information()).diagonal() * fit.precisions)
        pairs = list(zip(fit.parameters, ratios.tolist(), strict=True))[
            : np.count_nonzero(~engine.is_fixed)
        ]
        return {engine.parameters[at].name: ratio for at, ratio in pairs if ratio}

    def likelihood(self) -> Likelihood:
        """Return the full likelihood, which is that of the exported workspace."""
        return Likelihood(self._templates)

    def _judged(self, objective: Objective) -> Judged:
        return Judged(objective, self._engine(), self._counts)

    def _by_interest(self, figures: Floats) -> dict[str, float]:
        return dict(zip(self._templates.interests, figures.tolist(), strict=True))

    def _engine(self) -> Engine:
        return Engine(self._templates, as_stated=True)

    def _noted(self) -> dict[str, tuple[str, ...]]:
        kinds = dict.fromkeys(note.what for note in self.notes)
        return {
            what: tuple(sorted({n.systematic for n in self.notes if n.what == what}))
            for what in kinds
        }

    def _summary(self) -> dict[str, object]:
        return super()._summary() | {
            what.replace("-", "_"): own for what, own in self._noted().items()
        }


def _geometric_mean(values: Collection[float]) -> float:
    return math.prod(value ** (1 / len(values)) for value in values)


def fingerprint(templates: Templates) -> Floats:
    """Figures of the events in some bins, which no systematic and no luminosity changes."""
    yields, variances = templates.yields, templates.variances
    counts = (yields**2 / np.where(variances > 0, variances, np.inf)).sum(axis=0)
    return np.append(counts, yields.std(axis=0) / (np.abs(yields).sum(axis=0) + 1e-300))


def checked_model(model: object, rules: Rules) -> Source:
    source = as_source(model)
    if unknown := [channel for channel in source.channels if channel not in rules]:
        raise ContractError(
            f"the model has the channel {listed(unknown)}, but the binning has only "
            f"{listed(list(rules))}"
        )
    return source


def contents_of(templates: Templates, rules: Rules) -> BinContents:
    # The limits see a process as it was simulated, even where Combine would crop it.
    yields = Linearised.of(Engine(templates, is_additive=True)).yields
    scales = np.divide(
        yields, templates.yields, out=np.ones_like(yields), where=templates.yields != 0
    )
    return BinContents(
        yields,
        templates.variances * scales**2,
        bin_channels(rules),
        templates.processes,
        templates.is_signal,
        bin_widths(rules),
    )


@serial_blas()
def evaluate(source: Source, rules: Rules, limits: BinLimits, fixed: tuple[str, ...]) -> Evaluation:
    templates, counts = source._tally(rules)
    engine = Engine(templates, as_stated=True)
    judged, fit = Judged(Sigma(), engine, counts), Linearised.of(engine)
    contents = contents_of(templates, rules)
    channels = np.array(list(rules))[contents.channels]
    broken = {
        title: np.flatnonzero(bins & ~np.isin(channels, fixed))
        for title, bins in broken_limits(limits, contents).items()
    }
    exact = [
        Linearised.of(own).statistical_sigma(len(own.templates.interests), at)
        for own, at in engine.fits()
    ]
    folded = fit.parameters[np.count_nonzero(~engine.is_fixed) :]
    return Evaluation(
        sigma=judged.figure,
        sigma_error=jackknife_error(judged.replicates),
        statistical_sigma=_geometric_mean(exact),
        processes=templates.processes,
        yields=contents.yields,
        variances=contents.variances,
        channels=tuple(channels.tolist()),
        broken_limits={title: tuple(bins.tolist()) for title, bins in broken.items() if len(bins)},
        notes=(
            *templates.notes,
            *(Note(engine.parameters[at].name, "", "", "same-sided") for at in folded),
        ),
        _templates=templates,
        _counts=counts,
        _replicates=judged.replicates,
    )
