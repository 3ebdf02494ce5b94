"""What a binning gives on a model: its templates, and the fit's uncertainty."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from scorebin._base.settings import listed
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin.analysis._model.binned import as_source
from scorebin.analysis._model.groups import jackknife_error
from scorebin.analysis._model.source import Source
from scorebin.analysis._objectives.base import interests
from scorebin.analysis._objectives.sigma import Sigma, covariance_of_interests
from scorebin.analysis._rules.base import Rules, bin_channels
from scorebin.analysis._search.limits import BinLimits, Contents, broken_limits
from scorebin.analysis._search.search import Judged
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
        profiled; infinite if these bins cannot measure it. For several strengths it is the
        geometric mean of `sigmas`.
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
        engine = self._engine()
        names = (engine.parameters[at].name for at in interests(engine))
        return dict(
            zip(names, np.sqrt(covariance_of_interests(engine).diagonal()).tolist(), strict=True)
        )

    @property
    def impacts(self) -> dict[str, float]:
        """How far the first parameter of interest moves when another moves by its fitted error.

        The largest comes first.
        """
        engine = self._engine()
        fit = Linearised.of(engine)
        covariance = covariance_of(fit.information())
        shifts, impacts = covariance[0] / np.sqrt(covariance.diagonal()), dict[str, float]()
        for at, shift in zip(fit.parameters[1:], shifts[1:].tolist(), strict=True):
            name = engine.parameters[at].name
            impacts[name] = float(np.copysign(np.hypot(shift, impacts.get(name, 0)), shift))
        return dict(sorted(impacts.items(), key=lambda impact: -abs(impact[1])))

    def likelihood(self) -> Likelihood:
        """Return the full likelihood, which is that of the exported workspace."""
        return Likelihood(self._templates)

    def _engine(self) -> Engine:
        return Engine(self._templates, as_stated=True)

    def _summary(self) -> dict[str, object]:
        changed = {
            note.what: sorted({one.systematic for one in self.notes if one.what == note.what})
            for note in self.notes
        }
        return super()._summary() | {
            what.replace("-", "_"): tuple(names) for what, names in changed.items()
        }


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


@serial_blas()
def evaluate(source: Source, rules: Rules, limits: BinLimits, fixed: tuple[str, ...]) -> Evaluation:
    templates, counts = source._tally(rules)
    engine = Engine(templates, as_stated=True)
    judged, fit = Judged(Sigma(), engine, counts), Linearised.of(engine)
    # The limits see a process as it was simulated, even where Combine would crop it.
    yields = Linearised.of(Engine(templates, is_additive=True)).yields
    scales = np.divide(
        yields, templates.yields, out=np.ones_like(yields), where=templates.yields != 0
    )
    contents = Contents(
        yields,
        templates.variances * scales**2,
        bin_channels(rules),
        templates.processes,
        templates.is_signal,
    )
    channels = np.array(list(rules))[contents.channels]
    broken = {
        title: np.flatnonzero(bins & ~np.isin(channels, fixed))
        for title, bins in broken_limits(limits, contents).items()
    }
    exact = fit.only(fit.columns_of(interests(engine)))._replace(simulation=0 * fit.simulation)
    folded = fit.parameters[np.count_nonzero(~engine.is_fixed) :]
    return Evaluation(
        sigma=judged.figure,
        sigma_error=jackknife_error(judged.replicates),
        statistical_sigma=float(
            np.exp(np.log(exact.covariance(np.arange(len(exact.parameters))).diagonal()).mean() / 2)
        ),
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
        _replicates=judged.replicates,
    )
