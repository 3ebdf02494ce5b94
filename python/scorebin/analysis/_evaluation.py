"""What a binning gives on a model: its templates, and the fit's uncertainty."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from scorebin._base.settings import listed
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin.analysis._binned import as_source
from scorebin.analysis._limits import BinLimits, broken_limits
from scorebin.analysis._rules import Rules
from scorebin.analysis._source import Source
from scorebin.analysis._sums import Sums, covariance_of, jackknife_error
from scorebin.errors import ContractError
from scorebin.likelihood import TemplateModel


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation(Value):
    """The Asimov fit of a model in some bins.

    Attributes
    ----------
    sigma
        The uncertainty on the signal strength with every nuisance and the simulation's error
        profiled; infinite if these bins cannot measure it.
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
    """

    sigma: float
    sigma_error: float
    statistical_sigma: float
    processes: tuple[str, ...] = field(repr=False)
    yields: Floats = field(repr=False)
    variances: Floats = field(repr=False)
    channels: tuple[str, ...] = field(repr=False)
    broken_limits: dict[str, tuple[int, ...]]
    _parameters: tuple[str, ...]
    _sums: Sums
    _replicates: Floats

    _derived: ClassVar[tuple[str, ...]] = ("signal", "background", "impacts")

    @property
    def signal(self) -> Floats:
        """Each bin's signal yield."""
        return self._sums.signal

    @property
    def background(self) -> Floats:
        """Each bin's background yield."""
        return self._sums.background

    @property
    def impacts(self) -> dict[str, float]:
        """How far the signal strength moves when a nuisance moves by its fitted error.

        The largest comes first.
        """
        covariance = covariance_of(self._sums.information())
        shifts = (covariance[0] / np.sqrt(covariance.diagonal())).tolist()
        impacts = zip(self._parameters[1:], shifts[1:], strict=True)
        return dict(sorted(impacts, key=lambda impact: -abs(impact[1])))

    def likelihood(self) -> TemplateModel:
        """Return the fit, linear in the nuisances, for intervals, scans and observed counts.

        ``"mu"`` is 1 at the reference and may go negative. Each nuisance is a shift from 0.
        """
        sums = self._sums
        expected = sums.yields.sum(axis=1)
        # A floating yield with nothing in these bins has no template.
        used = (sums.precisions > 0) | sums.slopes.any(axis=0)
        names = np.array(self._parameters)
        constrained = sums.precisions > 0
        return TemplateModel(
            sums.slopes[:, used] * (expected != 0)[:, None],
            (names[used] == names[0]).astype(float),
            expected=expected,
            names=names[used].tolist(),
            constraints=dict(
                zip(names[constrained], sums.precisions[constrained] ** -0.5, strict=True)
            ),
            variances=sums.simulation_variances,
            bounds={0: (None, None)},
        )


def checked_model(model: object, rules: Rules) -> Source:
    source = as_source(model)
    if unknown := [channel for channel in source.channels if channel not in rules]:
        raise ContractError(
            f"the model has the channel {listed(unknown)}, but the binning has only "
            f"{listed(list(rules))}"
        )
    return source


def evaluate(source: Source, rules: Rules, limits: BinLimits, fixed: tuple[str, ...]) -> Evaluation:
    grouped = source._sums(rules)
    sums, replicates = grouped.total(), grouped.without_each_group().sigma()
    channels = np.array(list(rules))[sums.channels]
    free = ~np.isin(channels, fixed)
    broken = {
        title: np.flatnonzero(bins & free) for title, bins in broken_limits(limits, sums).items()
    }
    exact = replace(
        sums,
        variances=np.zeros_like(sums.variances),
        slopes=sums.slopes[:, :1],
        gammas=sums.gammas[:, :0],
        precisions=np.zeros(1),
    )
    return Evaluation(
        sigma=float(sums.sigma()),
        sigma_error=jackknife_error(replicates),
        statistical_sigma=float(exact.sigma()),
        processes=source.processes,
        yields=sums.yields,
        variances=sums.variances,
        channels=tuple(channels.tolist()),
        broken_limits={title: tuple(bins.tolist()) for title, bins in broken.items() if len(bins)},
        _parameters=source.parameters,
        _sums=sums,
        _replicates=replicates,
    )
