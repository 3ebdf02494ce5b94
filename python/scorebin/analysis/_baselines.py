"""The binnings that analyses use today, to compare with."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np

from scorebin._base.settings import as_choice, as_integer, as_number
from scorebin._base.types import Floats, Mask
from scorebin.analysis._binning import Binning
from scorebin.analysis._evaluation import evaluate, fingerprint
from scorebin.analysis._formats.histograms import nearest
from scorebin.analysis._model.binned import as_source
from scorebin.analysis._model.grid import MAX_CELLS, outer_edges
from scorebin.analysis._model.source import Source
from scorebin.analysis._request import resolve_channels
from scorebin.analysis._rules import EdgeRule
from scorebin.analysis._rules.base import Rules, bin_channels, bin_ranges, bin_widths
from scorebin.analysis._search.limits import (
    NO_LIMITS,
    BinContents,
    BinLimits,
    allowed_segments,
    as_limits,
    requirements_of,
)
from scorebin.analysis._tables.rows import as_text
from scorebin.errors import ContractError


def transfo_d(
    model: Source,
    on: Any,
    z_signal: float = 4,
    z_background: float = 4,
    *,
    limits: BinLimits | None = None,
    fixed: Any = None,
) -> Binning:
    """Bin each channel by TransfoD, which gives at most ``z_signal + z_background`` bins.

    From the high end, a bin closes once ``z_signal`` times its share of the signal plus
    ``z_background`` times its share of the background passes 1.

    Parameters
    ----------
    model, on, fixed
        As in `optimize_binning`, with one observable in each channel.
    z_signal, z_background
        The two factors.
    limits
        If given, a bin also stays open until it keeps them.
    """
    z_signal = as_number(z_signal, "z_signal", 0)
    z_background = as_number(z_background, "z_background", 0)
    limits = NO_LIMITS if limits is None else as_limits(limits)

    def cuts(signal: Floats, background: Floats, allowed: Mask) -> list[int]:
        shares = z_signal * signal + z_background * background
        starts, running = [len(shares)], 0.0
        for start in range(len(shares) - 1, 0, -1):
            running += shares[start]
            if running > 1 and allowed[starts[-1] - 1, start]:
                starts.append(start)
                running = 0.0
        while len(starts) > 1 and not allowed[starts[-1] - 1, 0]:
            starts.pop()
        return starts[1:]

    return _on_grid(f"TransfoD({z_signal:g}, {z_background:g})", model, on, fixed, limits, cuts)


def quantiles(
    model: Source,
    on: Any,
    n_bins: int,
    *,
    of: Literal["background", "signal"] = "background",
    fixed: Any = None,
) -> Binning:
    """Give each channel ``n_bins`` bins with equal yields of the background, or of the signal.

    The edges come from a grid of about 2,000 cells, so the yields are equal to within one cell's.
    """
    n_bins = as_integer(n_bins, "n_bins", 1, MAX_CELLS // 8)
    as_choice(of, "of", ("background", "signal"))

    def cuts(signal: Floats, background: Floats, allowed: Mask) -> list[int]:
        running = np.cumsum(signal if of == "signal" else background)
        return [int(np.abs(running - k / n_bins).argmin()) + 1 for k in range(1, n_bins)]

    return _on_grid(f"{of} quantiles", model, on, fixed, None, cuts)


def equal_width(model: Source, on: Any, n_bins: int, *, fixed: Any = None) -> Binning:
    """Give each channel ``n_bins`` bins of one width, between round numbers around the events."""
    n_bins = as_integer(n_bins, "n_bins", 1, MAX_CELLS)
    source, columns, fixed_rules = _resolve(model, on, fixed)
    rules = {}
    for channel, axis in source._spectra(columns, 1).items():
        if axis.edges is None:
            edges = np.linspace(*outer_edges(axis.low, axis.high), n_bins + 1)
        else:
            wanted = np.linspace(axis.low, axis.high, n_bins + 1)
            edges = np.unique(axis.edges[nearest(wanted, axis.edges)])
        rules[channel] = EdgeRule(columns[channel], edges)
    return from_rules("equal width", source, rules, fixed_rules, NO_LIMITS)


def from_edges(model: Source, on: Any, edges: Any, *, fixed: Any = None) -> Binning:
    """Make a binning of given edges, outer ones included, or of a dict of them by channel."""
    source, columns, fixed_rules = _resolve(model, on, fixed)
    given = edges if isinstance(edges, Mapping) else dict.fromkeys(columns, edges)
    by_channel = {as_text(channel): own for channel, own in given.items()}
    if by_channel.keys() != columns.keys():
        raise ContractError(f"edges must have the channels {list(columns)}, not {list(by_channel)}")
    rules = {channel: EdgeRule(column, by_channel[channel]) for channel, column in columns.items()}
    return from_rules("given edges", source, rules, fixed_rules, NO_LIMITS)


def _resolve(model: Any, on: Any, fixed: Any) -> tuple[Source, dict[str, str], Rules]:
    source = as_source(model)
    observables, fixed_rules = resolve_channels(source, on, fixed)
    if any(len(columns) > 1 for columns in observables.values()):
        raise ContractError("this binning needs one observable in each channel")
    return source, {channel: columns[0] for channel, columns in observables.items()}, fixed_rules


def _on_grid(
    method: str,
    model: Any,
    on: Any,
    fixed: Any,
    limits: BinLimits | None,
    cuts: Callable[[Floats, Floats, Mask], list[int]],
) -> Binning:
    """``limits`` is None if ``cuts`` never asks which runs are allowed."""
    source, columns, fixed_rules = _resolve(model, on, fixed)
    grids = source._grids({channel: (column,) for channel, column in columns.items()}, MAX_CELLS)
    yields, variances = (one[:, : len(source.processes)] for one in source._counts(grids).total())
    cells = BinContents(
        yields,
        variances,
        bin_channels(grids),
        source.processes,
        source._is_signal,
        bin_widths(grids),
    )
    allowed = allowed_segments(requirements_of(limits, cells) if limits else [], cells)
    rules = {}
    for (channel, own), runs in zip(bin_ranges(grids).items(), allowed, strict=True):
        amounts = (cells.yields[own] @ kind for kind in (cells.is_signal, ~cells.is_signal))
        signal, background = (one / one.sum() if one.sum() > 0 else 0 * one for one in amounts)
        starts = np.unique(cuts(signal, background, runs))
        rules[channel] = grids[channel]._merged(
            np.searchsorted(starts, np.arange(len(signal)), "right")
        )
    return from_rules(method, source, rules, fixed_rules, limits or NO_LIMITS)


def from_rules(method: str, model: Source, free: Rules, fixed: Rules, limits: BinLimits) -> Binning:
    rules = {**free, **fixed}
    result = evaluate(model, rules, limits, tuple(fixed))
    return Binning(
        rules=rules,
        channel_column=model.channel_column,
        method=method,
        sigma=result.sigma,
        sigma_error=result.sigma_error,
        held_out=False,
        training_sigma=result.sigma,
        certified_gap=None,
        limits=limits,
        fixed=tuple(fixed),
        candidates=(),
        _replicates=result._replicates,
        _fingerprint=fingerprint(result._templates),
    )
