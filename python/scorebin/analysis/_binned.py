"""A model whose processes are already histograms."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorebin._base.arrays import snapshot
from scorebin._base.input import as_vector
from scorebin._base.types import Floats
from scorebin.analysis._rows import as_text
from scorebin.analysis._rules import EdgeRule, Rule, Rules, bin_ranges
from scorebin.analysis._sample import SINGLE_CHANNEL
from scorebin.analysis._source import Axis, Points, Source, Templates, check_known, mirrored
from scorebin.analysis._sums import N_GROUPS, Sums
from scorebin.analysis._systematics import SampleVariation, Systematic, as_names
from scorebin.analysis._workspace import Workspace, is_workspace, read_workspace
from scorebin.errors import ContractError


@dataclass(frozen=True, repr=False, init=False, eq=False)
class BinnedModel(Source):
    """Finely binned histograms and the template fit of them; usable wherever a `Model` is.

    Parameters
    ----------
    histograms
        ``{process: histogram}`` or ``{channel: {process: histogram}}``. A histogram is a 1-D one
        of `hist`, boost-histogram or uproot, whose overflow is added to its outer bins, or a
        tuple ``(yields, edges, variances)``.
    signal
        The signal process, or several.
    systematics
        `Normalization` objects, and `SampleVariation` objects whose sides are histograms laid out
        as the nominal ones.
    observable
        The name by which ``on=`` and ``predict`` know the histograms' axis.
    """

    processes: tuple[str, ...]
    signal: tuple[str, ...]
    channels: tuple[str, ...]
    systematics: tuple[Systematic, ...]
    observable: str
    edges: dict[str, Floats]
    _fine: dict[str, Templates] = field(init=False)
    _shares: dict[str, Floats] = field(init=False)
    _gammas: dict[str, Floats] = field(init=False)
    _workspace: Workspace | None = field(init=False)

    def __init__(
        self,
        histograms: Mapping[Any, Any],
        *,
        signal: Any,
        systematics: Iterable[Systematic] = (),
        observable: str = "x",
    ) -> None:
        nominal = _by_channel(histograms, "histograms")
        self._set(
            processes=tuple(sorted({name for own in nominal.values() for name in own})),
            channels=tuple(nominal),
            signal=as_names(signal, "signal"),
            systematics=tuple(systematics),
            observable=observable,
            edges={},
            _workspace=None,
        )
        self._check_names()
        fine = {
            name: Templates(*self._stack(name, own, "histograms"), {})
            for name, own in nominal.items()
        }
        for item in self._variations:
            if not isinstance(item, SampleVariation):
                raise ContractError(
                    f"histograms have no weight columns: make {item.name!r} a SampleVariation"
                )
            up, down = (self._changes(item, side, fine) for side in ("up", "down"))
            if up and down and up.keys() != down.keys():
                raise ContractError(f"the two sides of {item.name!r} must hold the same histograms")
            for key in up or down:
                shape = fine[key[0]].yields.shape
                pair = fine[key[0]].variations.setdefault(
                    item.name, (np.zeros(shape), np.zeros(shape))
                )
                for table, change in zip(pair, mirrored(up.get(key), down.get(key)), strict=True):
                    table[:, key[1]] = change
        self._finish(fine, {name: np.zeros((*own.yields.shape, 0)) for name, own in fine.items()})

    @classmethod
    def from_pyhf(
        cls, workspace: Mapping[str, Any], measurement: str | None = None
    ) -> "BinnedModel":
        """Read a HistFactory workspace at its initial values, with the signal strength at 1.

        The observable is ``"bin"``, with the edges 0, 1, 2... ``measurement`` is by default the
        first. Constrained modifiers are taken at their nominal values. A channel with a
        ``shapefactor`` must keep its bins.
        """
        read = read_workspace(workspace, measurement)
        model, fine = cls.__new__(cls), {name: own.templates for name, own in read.channels.items()}
        model._set(
            processes=read.processes,
            channels=tuple(read.channels),
            signal=read.signal,
            systematics=read.modifiers,
            observable="bin",
            edges={name: np.arange(len(own.yields) + 1.0) for name, own in fine.items()},
            _workspace=read,
            _interest=read.interest,
        )
        model._check_names()
        model._finish(fine, read.gammas())
        return model

    def _finish(self, fine: dict[str, Templates], gammas: dict[str, Floats]) -> None:
        self._check_totals(np.sum([own.yields.sum(axis=0) for own in fine.values()], axis=0))
        rng, shares = np.random.default_rng(0), {}
        for name, (yields, variances, _) in fine.items():
            # Deal each fine bin's effective events out among the groups, as if they were real.
            counts = np.divide(
                yields**2, variances, out=np.full(yields.shape, np.inf), where=variances > 0
            )
            whole = np.clip(np.round(counts), 1, 1e15).astype(np.int64)
            dealt = rng.multinomial(whole, np.full(N_GROUPS, 1 / N_GROUPS)) / whole[..., None]
            shares[name] = np.moveaxis(
                np.where(np.isinf(counts)[..., None], 1 / N_GROUPS, dealt), -1, 0
            )
        self._set(
            _fine=fine,
            _shares=shares,
            _gammas=gammas,
            channel_column="channel" if len(fine) > 1 else None,
        )

    def _stack(
        self, channel: str, histograms: Mapping[str, Any], title: str
    ) -> tuple[Floats, Floats]:
        """Yields and variances of shape [bin, process]."""
        tables = None
        for process, histogram in histograms.items():
            name = f"{title}[{process!r}]"
            yields, edges, variances = _contents(histogram, name, title == "histograms")
            common = self.edges.setdefault(channel, edges)
            if len(edges) != len(common) or not _close(edges, common, common).all():
                raise ContractError(f"{name} has other edges than the rest of its channel")
            if tables is None:
                tables = np.zeros((2, len(yields), len(self.processes)))
            tables[:, :, self.processes.index(process)] = yields, variances
        assert tables is not None
        return tables[0], tables[1]

    def _changes(
        self, variation: SampleVariation, side: str, fine: Mapping[str, Templates]
    ) -> dict[tuple[str, int], Floats]:
        """One side's change in each channel and process that it holds."""
        if getattr(variation, side) is None:
            return {}
        title = f"the {side} side of {variation.name!r}"
        changes: dict[tuple[str, int], Floats] = {}
        for channel, own in _by_channel(getattr(variation, side), title).items():
            check_known([channel], self.channels, title, "channel")
            check_known(own, self.processes, title, "process")
            change = self._stack(channel, own, title)[0] - fine[channel].yields
            varied = (name for name in own if name in (variation.processes or own))
            changes |= {(channel, at): change[:, at] for at in map(self.processes.index, varied)}
        return changes

    def _starts(self, channel: str, rule: Rule) -> NDArray[np.intp]:
        """The first fine bin of each of a rule's bins."""
        if not isinstance(rule, EdgeRule):
            raise ContractError("a rule on several observables cannot merge histograms")
        if rule.column is not None:
            check_known(rule.columns, [self.observable], "the binning", "observable")
        edges, cuts = self.edges[channel], rule.edges[1:-1]
        places = np.searchsorted(edges[:-1] / 2 + edges[1:] / 2, cuts)
        starts = np.append(0, places)
        if (
            not _close(cuts, edges[places], edges).all()
            or (np.diff(np.r_[starts, len(edges) - 1]) < 1).any()
        ):
            raise ContractError(
                f"the edges in {channel!r} are not among the histograms' inner edges"
            )
        if len(starts) < len(edges) - 1:
            self._check_mergeable(channel)
        return starts

    def _check_mergeable(self, channel: str) -> None:
        if self._workspace and (names := self._workspace.channels[channel].shapefactors):
            raise ContractError(
                f"{channel!r} has the shapefactor {names[0]!r}, which is free in each bin, so "
                f"merging would change the model: keep its bins with rebin(fixed=[{channel!r}])"
            )

    def _shared(self, rules: Rules) -> Iterable[tuple[str, slice, NDArray[np.intp]]]:
        for channel, bins in bin_ranges(rules).items():
            if channel in self._fine:
                yield channel, bins, self._starts(channel, rules[channel])

    def _sums(self, rules: Rules) -> Sums:
        n_bins = sum(rule.n_bins for rule in rules.values())
        yields, variances = np.zeros((2, N_GROUPS, n_bins, len(self.processes)))
        slopes = np.zeros((len(self._variations), N_GROUPS, n_bins))
        gammas = np.zeros((N_GROUPS, n_bins, self._gammas[self.channels[0]].shape[-1]))
        for channel, bins, starts in self._shared(rules):
            fine, shares = self._fine[channel], self._shares[channel]
            yields[:, bins] = np.add.reduceat(shares * fine.yields, starts, axis=1)
            variances[:, bins] = np.add.reduceat(shares * fine.variances, starts, axis=1)
            terms = np.einsum("gfp,fpk->gfk", shares, self._gammas[channel])
            gammas[:, bins] = np.add.reduceat(terms, starts, axis=1)
            for item, table in zip(self._variations, slopes, strict=True):
                if item.name in fine.variations:
                    up, down = fine.variations[item.name]
                    slope = np.einsum("gfp,fp->gf", shares, (up - down) / 2)
                    table[:, bins] = np.add.reduceat(slope, starts, axis=1)
        return replace(self._assemble(rules, yields, variances, slopes), gammas=gammas)

    def _templates(self, rules: Rules) -> Templates:
        shape = (sum(rule.n_bins for rule in rules.values()), len(self.processes))
        changes = {item.name: (np.zeros(shape), np.zeros(shape)) for item in self._variations}
        merged = Templates(np.zeros(shape), np.zeros(shape), changes)
        for channel, bins, starts in self._shared(rules):
            fine = self._fine[channel]
            pairs = [(merged.yields, fine.yields), (merged.variances, fine.variances)]
            for name, sides in fine.variations.items():
                pairs += zip(changes[name], sides, strict=True)
            for total, values in pairs:
                total[bins] = np.add.reduceat(values, starts)
        return merged

    def _axes(self, on: Mapping[str, str], max_rows: int) -> dict[str, Axis]:
        check_known(on.values(), [self.observable], "on", "observable")
        axes = {}
        for channel in on:
            self._check_mergeable(channel)
            edges, yields = self.edges[channel], self._fine[channel].yields
            bins, process = np.indices(yields.shape, dtype=np.int32).reshape(2, -1)
            centres = (edges[:-1] / 2 + edges[1:] / 2)[bins]
            points = Points([centres], yields.ravel(), process, np.zeros_like(process))
            axes[channel] = Axis(edges[0], edges[-1], points, edges)
        return axes

    def _summary(self) -> dict[str, object]:
        n_bins = sum(len(edges) - 1 for edges in self.edges.values())
        return {"n_bins": n_bins, **super()._summary()}


def as_source(model: object) -> Source:
    if isinstance(model, Source):
        return model
    if isinstance(model, Mapping) and is_workspace(model):
        return BinnedModel.from_pyhf(model)
    raise TypeError(
        f"model must be a Model, a BinnedModel or a workspace, not {type(model).__name__}"
    )


def _close(values: Floats, others: Floats, edges: Floats) -> NDArray[np.bool_]:
    return np.asarray(np.abs(values - others) <= 1e-3 * np.diff(edges).min())


def _by_channel(histograms: Any, title: str) -> dict[str, dict[str, Any]]:
    if not isinstance(histograms, Mapping) or not histograms:
        raise TypeError(
            f"{title} must be a dict of histograms by process, or by channel and process"
        )
    is_nested = all(isinstance(entry, dict) and entry for entry in histograms.values())
    nested = histograms if is_nested else {SINGLE_CHANNEL: histograms}
    return {as_text(c): {as_text(p): h for p, h in own.items()} for c, own in nested.items()}


def _contents(histogram: Any, title: str, needs_variances: bool) -> tuple[Floats, Floats, Floats]:
    if hasattr(histogram, "axes"):
        if len(histogram.axes) != 1:
            raise ContractError(f"{title} must have one axis, not {len(histogram.axes)}")
        inner, edges = histogram.to_numpy()
        yields, variances = histogram.values(flow=True), histogram.variances(flow=True)
        n_flow = len(yields) - len(inner)
        has_underflow = n_flow == 2 or (n_flow == 1 and histogram.axes[0].traits.underflow)
        starts = np.r_[0, np.arange(1, len(inner)) + has_underflow]
        yields = np.add.reduceat(yields, starts)
        variances = None if variances is None else np.add.reduceat(variances, starts)
    elif isinstance(histogram, tuple | list) and len(histogram) in (2, 3) and np.ndim(histogram[0]):
        yields, edges, variances = (*histogram, None)[:3]
        if variances is None and np.asarray(yields).dtype.kind in "iu":
            variances = yields
    else:
        raise TypeError(f"{title} must be a histogram, or a tuple (yields, edges, variances)")
    if variances is None and needs_variances:
        raise ContractError(
            f"{title} does not know its sums of squared weights: fill it with Weight storage, or "
            "pass (yields, edges, variances)"
        )
    edges = snapshot(as_vector(edges, f"the edges of {title}"))
    if (np.diff(edges) <= 0).any():
        raise ContractError(f"the edges of {title} must be strictly increasing")
    yields = as_vector(yields, title, len(edges) - 1)
    squares = as_vector(
        0 * yields if variances is None else variances, f"the variances of {title}", len(yields)
    )
    if (squares < 0).any():
        raise ContractError(f"the variances of {title} must not be negative")
    return yields, edges, squares
