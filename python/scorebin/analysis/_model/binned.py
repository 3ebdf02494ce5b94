"""A model whose processes are already histograms: how it is read and written."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from scorebin._base import json_text
from scorebin._base.files import as_path
from scorebin._base.settings import as_choice, as_flag
from scorebin._base.types import Floats
from scorebin.analysis._formats.card_reader import Cards, read_cards
from scorebin.analysis._formats.card_writer import rewrite_cards
from scorebin.analysis._formats.histograms import (
    Axis,
    Flow,
    read_histogram,
    split_by_category,
)
from scorebin.analysis._formats.pyhf_reader import (
    Measurements,
    is_workspace,
    patched,
    read_workspace,
)
from scorebin.analysis._formats.pyhf_writer import write_workspace
from scorebin.analysis._model.declaration import (
    Interests,
    as_strengths,
    as_systematics,
    check_known,
)
from scorebin.analysis._model.family import family_of
from scorebin.analysis._model.fine_histograms import FineHistograms
from scorebin.analysis._model.groups import Counts
from scorebin.analysis._model.histograms import read_histograms
from scorebin.analysis._model.joining import join
from scorebin.analysis._model.source import Source, axes_of
from scorebin.analysis._model.sums import Sums
from scorebin.analysis._model.systematics import SampleVariation, Systematic, as_names
from scorebin.analysis._rules.base import Rules
from scorebin.analysis._tables.rows import as_text
from scorebin.errors import ContractError
from scorebin.likelihood import Likelihood
from scorebin.likelihood._templates import Channel, Templates


@dataclass(frozen=True, repr=False, init=False, eq=False)
class BinnedModel(FineHistograms):
    """Finely binned histograms and the template fit of them; usable wherever a `Model` is.

    Parameters
    ----------
    histograms
        ``{process: histogram}`` or ``{channel: {process: histogram}}``. A histogram has one axis
        or two, and comes from `hist`, boost-histogram, uproot or ROOT, or is a tuple
        ``(yields, edges, variances)``. Categories are matched by value.
    signal, hypotheses, smooth
        As in `Model`.
    systematics
        `Normalization` objects, and `SampleVariation`, `Envelope` and `Replicas` objects whose
        members are histograms laid out as the nominal ones.
    observable
        The name by which ``on=`` and ``predict`` know the histograms' axis, or the names of two.
    flow
        ``"merge"`` adds the underflow and overflow to the outer bins. ``"drop"`` leaves them out,
        as a histogram that was cut by slicing needs.
    observed
        The data's histogram, or a dict of them by channel.

    Attributes
    ----------
    edges
        Each channel's edges, if it has one axis of numbers.
    flow
        The yield of each process that came from the flow bins.
    """

    processes: tuple[str, ...]
    signal: tuple[str, ...]
    channels: tuple[str, ...]
    systematics: tuple[Systematic, ...]
    observable: str | tuple[str, ...]
    edges: dict[str, Floats]
    flow: dict[str, float]
    hypotheses: tuple[str, ...]
    _origin: Measurements | Cards | None = field(init=False)
    _files: frozenset[Path] = field(init=False, default=frozenset())
    _read_members: tuple[Self, ...] = field(init=False, default=())
    """The models that a family was made of."""

    def __init__(
        self,
        histograms: Mapping[Any, Any],
        *,
        signal: Any = None,
        hypotheses: Any = None,
        systematics: Iterable[Systematic] = (),
        observable: Any = None,
        flow: Flow = "merge",
        observed: Any = None,
        smooth: bool = True,
    ) -> None:
        items, flow = as_systematics(systematics), as_choice(flow, "flow", ("merge", "drop"))
        read = read_histograms(histograms, observed, Interests.of(signal, hypotheses), items, flow)
        n_axes = {len(axes) for axes in read.axes.values()}
        first = next(iter(read.axes.values()))
        usual = (
            ("x",)
            if len(first) == 1
            else tuple(axis.name or name for axis, name in zip(first, "xy", strict=True))
        )
        names = usual if observable is None else as_names(observable, "observable")
        if n_axes != {len(names)}:
            raise ContractError(
                f"observable must name each axis, and every channel must have {len(names)}"
            )
        self._set(
            systematics=items, flow=read.flow, _observed=read.observed, _parts={}, _origin=None
        )
        self._adopt(read.declared, tuple(read.declared.parameters), read.axes, names, read.sums)
        self._set(
            hypotheses=tuple(read.declared.interests.strengths) * (hypotheses is not None),
            _versions=(read.raw, read.sums),
            _sums=read.sums if as_flag(smooth, "smooth") else read.raw,
        )

    @classmethod
    def from_hist(
        cls,
        histogram: Any,
        *,
        signal: Any = None,
        hypotheses: Any = None,
        process: str = "process",
        systematic: str | None = None,
        channel: str | None = None,
        nominal: str = "nominal",
        data: str | None = None,
        systematics: Iterable[Systematic] = (),
        flow: Flow = "merge",
        smooth: bool = True,
    ) -> Self:
        """Read the one histogram, with category axes, that a coffea analysis fills.

        Parameters
        ----------
        histogram
            Besides the category axes it has one or two observables, which keep their names.
        process, systematic, channel
            The names of those axes. The last two default to ``"systematic"`` or ``"variation"``,
            and to ``"region"`` or ``"channel"``, if it has such an axis.
        nominal
            The nominal label of the systematic axis. Others that end in ``Up`` and ``Down``, or in
            ``_up`` and ``_down``, are the sides of one variation.
        data
            The process that holds the observed events; by default ``"data"``, if there is one.
        signal, hypotheses, systematics, flow, smooth
            As in the constructor; ``systematics`` come on top of the histogram's own.
        """
        whole = read_histogram(
            histogram, "the histogram", as_choice(flow, "flow", ("merge", "drop"))
        )
        names = [axis.name for axis in whole.axes]
        systematic = systematic or next(
            (name for name in ("systematic", "variation") if name in names), None
        )
        channel = channel or next((name for name in ("region", "channel") if name in names), None)
        central, variations = split_by_category(whole, process, channel, systematic, nominal)
        filled = list(next(iter(central.values())))
        data = data or next((name for name in filled if name.lower() in ("data", "data_obs")), None)
        check_known([data] if data else [], filled, "data", "process")
        observed = {name: own.pop(data) for name, own in central.items()} if data else None
        varied = []
        for name, sides in variations.items():
            kept = {
                side: {
                    c: {p: one for p, one in own.items() if p != data} for c, own in layer.items()
                }
                for side, layer in sides.items()
            }
            varied.append(SampleVariation(name, kept.get("up"), kept.get("down")))
        observables = [name for name in names if name not in (process, systematic, channel)]
        return cls(
            central,
            signal=signal,
            hypotheses=hypotheses,
            systematics=[*varied, *systematics],
            observable=observables,
            observed=observed,
            smooth=smooth,
        )

    @classmethod
    def from_pyhf(
        cls, workspace: Mapping[str, Any], measurement: str | None = None, *, patches: Any = None
    ) -> Self:
        """Read a HistFactory workspace at its initial values, with the signal strength at 1.

        The observable is ``"bin"``, with the edges 0, 1, 2... A channel with a ``shapefactor``
        must keep its bins.

        Parameters
        ----------
        workspace
            A ``pyhf.Workspace``, or its dict.
        measurement
            By default the first.
        patches
            A ``pyhf.PatchSet`` or its dict. Each patch then is a hypothesis.
        """
        if patches is not None:
            return cls._of_members(
                {name: cls.from_pyhf(one, measurement) for name, one in patched(workspace, patches)}
            )
        templates, measurements = read_workspace(workspace, measurement)
        edges = {channel.name: np.arange(channel.n_bins + 1.0) for channel in templates.channels}
        return cls._of_templates(templates, edges, "bin", measurements)

    @classmethod
    def from_datacard(cls, cards: Any, *, mass: Any = None, signal: Any = None) -> Self:
        """Read one Combine datacard, or several that are one fit. The observable is ``"x"``.

        Parameters
        ----------
        cards
            A path, or a list of them. Channels that share a name get their card's as a prefix.
        mass
            What ``$MASS`` stands for. Each of a list of masses is a hypothesis.
        signal
            A dict from the names of strengths to their processes. By default ``"r"`` scales those
            whose number is not positive.
        """
        paths = list(map(as_path, [cards] if isinstance(cards, str | os.PathLike) else cards))
        if not paths:
            raise ContractError("cards must hold at least one path")
        if np.ndim(mass):
            return cls._of_members(
                {
                    one: cls.from_datacard(paths, mass=one, signal=signal)
                    for one in as_names(mass, "mass")
                }
            )
        strengths = (
            None
            if signal is None
            else as_strengths(signal if isinstance(signal, Mapping) else {"r": signal})
        )
        templates, axes, read = read_cards(
            paths, None if mass is None else as_text(mass), strengths
        )
        return cls._of_templates(
            templates, {name: axis.edges for name, axis in axes.items()}, "x", read
        )

    @classmethod
    def load(cls, paths: Any, *, mass: Any = None, measurement: str | None = None) -> Self:
        """Read one workspace, whose name ends in ``.json``, or datacards."""
        files = list(map(as_path, [paths] if isinstance(paths, str | os.PathLike) else paths))
        if not any(path.suffix.lower() == ".json" for path in files):
            return cls.from_datacard(files, mass=mass)
        if len(files) > 1 or mass is not None:
            raise ContractError(
                "a workspace comes alone and has no mass: combine or patch it with pyhf"
            )
        try:
            spec = json_text.loads(files[0].read_bytes())
        except ContractError as error:
            raise ContractError(f"cannot read {files[0]}: {error}") from None
        if not is_workspace(spec):
            raise ContractError(f"{files[0]} is not a pyhf workspace: it has no list of channels")
        model = cls.from_pyhf(spec, measurement)
        model._set(_files=frozenset(files))
        return model

    def _check_output(self, path: Path) -> None:
        files = set(self._files)
        for one in self._read_members or [self]:
            if isinstance(one._origin, Cards):
                files |= {*one._origin.files, *(card.path for card in one._origin.cards)}
        if path.exists() and any(file.exists() and path.samefile(file) for file in files):
            raise ContractError(f"{path} is an input of the model: choose another name")

    def likelihood(self) -> Likelihood:
        """Return the likelihood of the bins as they are."""
        return Likelihood(self._tally(self._own_rules()).templates)

    @classmethod
    def _of_members(cls, members: Mapping[str, Self]) -> Self:
        if not members:
            raise ContractError("a family needs at least one hypothesis")
        first = next(iter(members.values()))
        templates = family_of(
            {name: one._tally(one._own_rules()).templates for name, one in members.items()}
        )
        family = cls._of_templates(templates, first.edges, str(first.observable), first._origin)
        family._set(_read_members=tuple(members.values()))
        return family

    def _member(self, at: int) -> Self:
        return self._read_members[at] if self._read_members else super()._member(at)

    @classmethod
    def _of_templates(
        cls,
        templates: Templates,
        edges: Mapping[str, Floats],
        observable: str,
        origin: Measurements | Cards | None,
        parts: dict[str, list[Channel]] | None = None,
    ) -> Self:
        parts = parts or {channel.name: [channel] for channel in templates.channels}
        model, random, sums = cls.__new__(cls), np.random.default_rng(0), {}
        for name, channels in parts.items():
            own = replace(templates, channels=tuple(channels))
            sums[name] = Sums.unvaried(Counts.dealt(own.yields, own.variances, random))
        if not templates.yields[:, templates.is_signal].any():
            raise ContractError("the signal has no yield")
        model._set(systematics=(), flow={}, _observed={}, _parts=parts, _origin=origin)
        model._set(
            hypotheses=templates.interests if templates.family else (), _versions=(sums, sums)
        )
        axes = {name: (Axis(observable, edges[name], False),) for name in parts}
        model._adopt(
            templates, tuple(one.name for one in templates.parameters), axes, (observable,), sums
        )
        return model

    def _joined(self, merge: Mapping[Any, Any]) -> Self:
        """The model in which some channels of one bin each are the bins of new ones."""
        if not isinstance(self._given, Templates):
            raise ContractError("merge is for the channels of a workspace or of datacards")
        parts, edges = dict(self._parts), dict(self.edges)
        for name, listed in merge.items():
            check_known(members := as_names(listed, "merge"), list(parts), "merge", "channel")
            channels = [channel for member in members for channel in parts.pop(member)]
            if as_text(name) in parts or any(channel.n_bins != 1 for channel in channels):
                raise ContractError(
                    f"merge needs a new name, and channels of one bin each, for {name!r}"
                )
            join(channels)
            parts[as_text(name)], edges[as_text(name)] = channels, np.arange(len(channels) + 1.0)
        origin = self._origin if isinstance(self._origin, Measurements) else None
        joined = self._of_templates(self._given, edges, str(self.observable), origin, parts)
        joined._set(
            _files=self._files,
            _read_members=tuple(one._joined(merge) for one in self._read_members),
        )
        return joined

    def _to_workspace(self, templates: Templates) -> dict[str, Any]:
        return write_workspace(
            templates.single(), self._origin if isinstance(self._origin, Measurements) else None
        )

    def _to_cards(
        self, folder: Path, rules: Rules, templates: Templates, *, has_own_data: bool
    ) -> list[Path]:
        if not (isinstance(self._origin, Cards) and has_own_data):
            return super()._to_cards(folder, rules, templates, has_own_data=has_own_data)
        bins = {channel: self._bins(channel, rules[channel]) for channel in self.channels}
        # Masses may have files of their own. One file that they share is written whole by any.
        origins = [one._origin for one in self._read_members or [self]]
        by_files = {one.files: one for one in origins if isinstance(one, Cards)}
        return list(
            {
                path: None
                for one in by_files.values()
                for path in rewrite_cards(folder, one, bins, axes_of(rules))
            }
        )

    def _summary(self) -> dict[str, object]:
        n_bins = sum(own.shifts.shape[1] for own in self._sums.values())
        return {
            "n_bins": n_bins,
            **super()._summary(),
            **({"flow": self.flow} if any(self.flow.values()) else {}),
        }


def as_source(model: object) -> Source:
    if isinstance(model, Source):
        return model
    if isinstance(model, Mapping) and is_workspace(model):
        return BinnedModel.from_pyhf(model)
    raise TypeError(
        f"model must be a Model, a BinnedModel or a workspace, not {type(model).__name__}"
    )
