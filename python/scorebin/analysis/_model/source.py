"""What the search and the exports need from a model, whether it holds events or histograms."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from scorebin._base.types import Mask
from scorebin._base.value import Value
from scorebin.analysis._formats.card_writer import write_card
from scorebin.analysis._formats.pyhf_writer import write_workspace
from scorebin.analysis._model.declaration import SIGNAL_STRENGTH
from scorebin.analysis._model.grid import GRID_ROWS, Spectrum, grid_rule
from scorebin.analysis._model.groups import Counts, pooled
from scorebin.analysis._rules.base import EdgeAxis, Rule, Rules
from scorebin.analysis._tables.rows import as_text
from scorebin.errors import ContractError
from scorebin.likelihood._templates import Templates

Observables = Mapping[str, tuple[str, ...]]
"""The columns that each channel's rule reads."""


class Tally(NamedTuple):
    """The templates of some bins, and their nominal sums in each group of events."""

    templates: Templates
    counts: Counts


class Source(Value, ABC):
    """Processes, channels and parameters, and the templates of any rules' bins."""

    processes: tuple[str, ...]
    signal: tuple[str, ...]
    channels: tuple[str, ...]
    channel_column: str | None
    parameters: tuple[str, ...]
    hypotheses: tuple[str, ...]
    _empty_channels: tuple[str, ...]
    _chosen: int | None = None
    """The one hypothesis of its family that the model stands for."""

    def hypothesis(self, name: Any) -> Self:
        """Return the model in which one of the `hypotheses` is the signal, to fit or export."""
        if (name := as_text(name)) not in self.hypotheses:
            raise ContractError(f"the model has no hypothesis {name!r}, only {self.hypotheses}")
        return self._member(self.hypotheses.index(name))

    def _member(self, at: int) -> Self:
        other, nuisances = copy.copy(self), self.parameters[len(self.hypotheses) :]
        other._set(_chosen=at, hypotheses=(), parameters=(SIGNAL_STRENGTH, *nuisances))
        return other

    def _tally(self, rules: Rules, *, is_final: bool = True) -> Tally:
        """The rules must cover the model's channels. Fine cells, to be joined, are not final."""
        templates, counts = self._whole_tally(rules, is_final)
        return Tally(templates if self._chosen is None else templates.member(self._chosen), counts)

    @abstractmethod
    def _whole_tally(self, rules: Rules, is_final: bool) -> Tally:
        """That of all hypotheses."""

    @abstractmethod
    def _with_smoothing(self, smooth: bool) -> Self:
        """The same model with its noisy variations smoothed, or raw."""

    @abstractmethod
    def _counts(self, rules: Rules) -> Counts:
        """Only the nominal sums, of any channels."""

    @abstractmethod
    def _spectra(self, on: Mapping[str, str], max_rows: int) -> dict[str, Spectrum]:
        """What a grid on each channel's observable is made from."""

    @abstractmethod
    def _regrouped(self, seed: int) -> Self:
        """The same model with its events in other groups."""

    def _fold_counts(self, folds: list[Mask], rules: list[Rules]) -> Counts:
        """Each group's sums under the rules of the fold that holds it out."""
        return pooled(folds, list(map(self._counts, rules)))

    def _grids(self, on: Observables, n_cells: int, decimals: int | None = None) -> dict[str, Rule]:
        """Ordered cells for each channel, whose runs can be bins."""
        columns = {channel: own[0] for channel, own in on.items()}
        return {
            channel: grid_rule(columns[channel], spectrum, self._is_signal, n_cells, decimals)
            for channel, spectrum in self._spectra(columns, GRID_ROWS).items()
        }

    def _check_output(self, path: Path) -> None:
        """Refuse a file that the model was read from."""

    def _to_workspace(self, templates: Templates) -> dict[str, Any]:
        return write_workspace(templates.single(), None)

    def _to_cards(
        self, folder: Path, rules: Rules, templates: Templates, *, has_own_data: bool
    ) -> list[Path]:
        return write_card(folder, templates.single(), axes_of(rules))

    @property
    def _is_signal(self) -> Mask:
        return np.array([process in self.signal for process in self.processes])

    def _summary(self) -> dict[str, object]:
        return {
            name: getattr(self, name) for name in ("processes", "signal", "channels", "parameters")
        }


def axes_of(rules: Rules) -> dict[str, EdgeAxis]:
    return {channel: rule._axis for channel, rule in rules.items() if rule._axis is not None}
