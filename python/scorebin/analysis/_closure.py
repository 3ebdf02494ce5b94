"""Whether an analysis's quoted error comes true, by resampling its simulation."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from scorebin._base.progress import counted, shows_progress
from scorebin._base.settings import as_integer
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats, Indices
from scorebin._base.value import Value
from scorebin.analysis._binning import Binning
from scorebin.analysis._model.grid import cells_for
from scorebin.analysis._model.shift_estimates import OPTIONS
from scorebin.analysis._model.source import Source
from scorebin.analysis._objectives import as_objective
from scorebin.analysis._objectives.base import View
from scorebin.analysis._rules import EdgeRule
from scorebin.analysis._rules.base import Rule, within
from scorebin.analysis._search.cells import Cells, Request
from scorebin.analysis._search.runs import Slopes
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._fit import Key, index_of
from scorebin.likelihood._information import Linearised


@dataclass(frozen=True, repr=False)
class Closure(Value):
    """How the fit would fare over many simulations like this one.

    Attributes
    ----------
    quoted, realised
        The mean error that the fit gives, and the root mean square of its true error.
    bias, bias_error
        The mean shift of the estimate, and its error from the number of runs.
    coverage
        How often the truth lies within the quoted error. It should be 0.68.
    needs_events
        The share of the variance that comes from the finite simulation of each process and
        variation, the largest first.
    """

    quoted: float
    realised: float
    bias: float
    bias_error: float
    coverage: float
    needs_events: dict[str, float]


@shows_progress
@serial_blas()
def closure(
    binning: Binning, model: Any = None, *, parameter: Key = 0, runs: int = 200, seed: int = 0
) -> Closure:
    """Estimate the bias and the coverage of a fit in these bins.

    The smoothed templates stand for the truth, and what stays unknown of them counts as real. Each
    run draws a new simulation of the same size, and chooses optimised edges again as they were
    chosen. Other bins are kept, so their luck with the events that chose them is not seen.

    Parameters
    ----------
    binning, model
        As in `Binning.evaluate`.
    parameter
        The parameter of interest, by its name or place.
    runs, seed
        The number of simulations, and their seed.
    """
    from scipy.special import ndtr

    source, runs = binning._source(model), as_integer(runs, "runs", 2, 10**6)
    cells = _cells(binning, source)
    interests = cells.engine.templates.single().interests
    view = View(index_of(parameter, interests, len(interests)))
    rules = {**cells.rules, **cells.request.fixed}
    yields, variances = cells.smooth_sums(*cells.counts.total())
    following = _following(cells.counts.total(), yields, variances)
    smooth = source._with_smoothing(True)._tally(rules, is_final=False).templates
    engine = Engine(smooth, as_stated=True, is_additive=True).refilled(yields, variances)
    truth, given = Linearised.of(engine), _given_bins(binning, rules)
    effects = _effects(engine, truth)

    def response(fit: Linearised, bins: Indices) -> tuple[float, Floats]:
        """The error, and the estimate's change for one more count in each cell."""
        merged = Slopes(fit.slopes, fit.variances, np.diag(fit.precisions), 1).merged(bins)
        row = merged.covariance()[0]
        return math.sqrt(abs(row[0])), (merged.means @ row)[bins]

    random, outcomes = np.random.default_rng(as_integer(seed, "seed", 0, 2**64 - 1)), []
    counts, is_edged = truth.yields.sum(axis=1), binning.objective and cells.rules
    _, usual = response(view.of(cells.engine), given)
    for _ in counted(range(runs)):
        drawn, bins = _drawn(yields, variances, following, random), given.copy()
        if is_edged:
            bins[cells.free] = cells.best_bins(
                *drawn, given[cells.free], is_smooth=binning.held_out
            )
        fit = view.of(cells.engine.refilled(*drawn))
        sigma, per_count = response(fit, bins)
        spread = math.sqrt(per_count**2 @ counts + ((per_count @ effects) ** 2).sum())
        missing = counts - fit.yields.sum(axis=1)
        outcomes.append((sigma, per_count @ missing, spread, (per_count - usual) @ missing))
    # What fixed weights make of the fluctuations averages to zero, and is left out of the bias.
    sigmas, shifts, spreads, biases = np.array(outcomes).T

    parts = Counter[str]()
    parts.update(
        dict(zip(source.processes, usual**2 @ (variances * cells.factors**2), strict=False))
    )
    moves = usual @ effects
    for at, shift in zip(truth.parameters, moves, strict=True):
        shares = smooth.doubts.get(engine.parameters[at].name, {})
        parts.update({name: share * shift**2 for name, share in shares.items()})
    whole = usual**2 @ (counts + truth.simulation) + moves @ moves
    return Closure(
        quoted=float(sigmas.mean()),
        realised=float(np.sqrt(np.mean(shifts**2 + spreads**2))),
        bias=float(biases.mean()),
        bias_error=float(biases.std(ddof=1) / math.sqrt(runs)),
        coverage=float(
            np.mean(ndtr((sigmas - shifts) / spreads) - ndtr((-sigmas - shifts) / spreads))
        ),
        needs_events={name: float(part / whole) for name, part in (+parts).most_common()},
    )


def _cells(binning: Binning, source: Source) -> Cells:
    """Edges are made finer, by the grid that they were chosen from."""
    free = {
        c: rule._axis
        for c, rule in binning.rules.items()
        if c in source.channels and c not in binning.fixed
    }
    axes = {c: axis for c, axis in free.items() if axis and all(free.values())}
    on = {channel: (axis.column,) for channel, axis in axes.items()}
    fine: dict[str, Rule] = {}
    for channel, grid in source._grids(on, cells_for(binning.n_bins, max(len(on), 1))).items():
        column, edges = axes[channel]
        inner = np.union1d(edges[1:-1], (grid._axis or axes[channel]).edges[1:-1])
        fine[channel] = EdgeRule(column, np.r_[-np.inf, inner, np.inf])
    fixed = {channel: rule for channel, rule in binning.rules.items() if channel not in fine}
    objective = as_objective(binning.settings.get("objective", "sigma"))
    return Cells(Request(source, on, fixed, objective, binning.limits, [], None, None, None), fine)


def _given_bins(binning: Binning, rules: dict[str, Rule]) -> Indices:
    """The bin of each cell, with the channels in the order of ``rules``."""
    parts, start = [], 0
    for channel, fine in rules.items():
        rule = binning.rules[channel]
        own = (
            within(fine._axis.edges, rule._axis.edges)
            if fine._axis and rule._axis
            else np.arange(rule.n_bins)
        )
        parts.append(start + own)
        start += rule.n_bins
    return np.concatenate(parts)


def _effects(engine: Engine, truth: Linearised) -> Floats:
    """Each nuisance's true change of the cells at one standard deviation; none if it floats."""
    is_doubt = [engine.parameters[at].name in engine.templates.doubts for at in truth.parameters]
    precisions = truth.precisions * np.where(is_doubt, OPTIONS.caution, 1)
    return np.asarray(truth.slopes / np.sqrt(np.where(precisions > 0, precisions, np.inf)))


def _following(raw: tuple[Floats, Floats], yields: Floats, variances: Floats) -> Floats:
    """How far each process's variances follow the fluctuations of its yields.

    With negative weights they do less: a dip can hold more events, and not fewer.
    """
    is_noisy = (yields > 0) & (variances > 0)
    spread, pulls = np.where(is_noisy, variances, np.inf), raw[0] - yields
    along = (pulls * (raw[1] - variances) * yields / spread / spread).sum(axis=0)
    whole = (pulls**2 / spread).sum(axis=0)
    return np.asarray(np.divide(along, whole, out=np.ones_like(whole), where=whole > 1).clip(0, 1))


def _drawn(
    yields: Floats, variances: Floats, following: Floats, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Yields and variances of a Poisson number of effective events."""
    is_noisy = (yields > 0) & (variances > 1e-12 * yields**2)
    means = np.divide(yields**2, variances, out=np.ones_like(yields), where=is_noisy)
    shares = np.where(is_noisy, random.poisson(means) / np.maximum(means, 1e-300), 1)
    return yields * shares, variances * (1 + following * (shares - 1))
