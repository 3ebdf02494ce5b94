"""A binning: the rule, how good it is, and the ways out to other tools."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from scorebin._base import json_text
from scorebin._base.files import write_atomically
from scorebin._base.input import as_table
from scorebin._base.lazy import is_lazy
from scorebin._base.settings import as_flag, listed
from scorebin._base.types import Floats, Labels
from scorebin._base.value import Value
from scorebin.analysis import _cpp, _export
from scorebin.analysis._binned import BinnedModel
from scorebin.analysis._evaluation import Evaluation, checked_model, evaluate
from scorebin.analysis._limits import BinLimits, as_limits
from scorebin.analysis._rows import Rows, is_table, rows_by_code
from scorebin.analysis._rules import EdgeRule, Rules, columns_of, label_rows, rule_from_dict
from scorebin.analysis._source import Source
from scorebin.analysis._sums import N_GROUPS
from scorebin.errors import ContractError

if TYPE_CHECKING:
    from hist import Hist

_FORMAT = "scorebin-binning"


@dataclass(frozen=True, repr=False)
class CandidateScore(Value):
    """One kind of rule: its cross-validated sigma, and its sigma on the events that fitted it.

    ``sigma`` is not corrected for the choice, so the winner's is at most `Binning.sigma`. It is
    None if the rule was too far behind, even in training, to be worth validating.
    """

    method: str
    sigma: float | None
    training_sigma: float


@dataclass(frozen=True, repr=False, eq=False)
class Binning(Value):
    """A rule that puts any event in a bin, from `optimize_binning`, `rebin` or a baseline.

    Attributes
    ----------
    rules
        Each channel's rule. Bins are numbered through the channels in this order.
    channel_column
        The column that names an event's channel, if any.
    method
        The kind of rule.
    sigma, sigma_error
        The uncertainty on the signal strength, and its jackknife error.
    held_out
        Whether ``sigma`` is cross-validated: each event binned by a rule fitted without it.
        It is then raised by the luck that the winner of several candidates and budgets has.
    training_sigma
        The sigma of this very rule on the events that chose it, which their workspace gives too.
    certified_gap
        For optimised edges, a bound in nats on how much more information any edges on the grid
        keep of these events within the limits. A gap ``g`` is a factor ``exp(g / 2)`` in sigma.
        None for baselines, several observables, and workspaces that start away from nominal.
    limits, fixed
        The limits, and the channels that were fixed and so are exempt from them.
    candidates
        Every family of rules that was tried.
    """

    rules: Rules
    channel_column: str | None
    method: str
    sigma: float
    sigma_error: float
    held_out: bool
    training_sigma: float
    certified_gap: float | None
    limits: BinLimits
    fixed: tuple[str, ...]
    candidates: tuple[CandidateScore, ...]
    _replicates: Floats
    _histograms: BinnedModel | None = field(default=None)

    @property
    def n_bins(self) -> int:
        """The number of bins in all channels, fixed ones included."""
        return sum(rule.n_bins for rule in self.rules.values())

    @property
    def columns(self) -> tuple[str, ...]:
        """The observables that the rules read."""
        return columns_of(self.rules)

    @property
    def edges(self) -> Any:
        """The edges, outer ones included; with several channels, a dict of them."""
        edges = {
            name: rule.edges for name, rule in self.rules.items() if isinstance(rule, EdgeRule)
        }
        if len(edges) < len(self.rules):
            raise AttributeError(
                "a rule on several observables has no edges: use predict or to_cpp"
            )
        return edges if len(edges) > 1 else next(iter(edges.values()))

    def predict(self, events: Any) -> Labels:
        """Return each event's bin. Values beyond the outer edges go to the outer bins.

        Parameters
        ----------
        events
            A table, whose columns are matched by name. Without channels, an array with the
            columns in the order of `columns` does too. Dask gives a lazy result.
        """
        if is_lazy(events):
            from scorebin.analysis._lazy_table import predict

            channel = [] if self.channel_column is None else [self.channel_column]
            return cast(Labels, predict(events, [*self.columns, *channel], self.predict))
        if not is_table(events) and self.channel_column is None:
            values = as_table(events, "events", columns=self.columns).values
            events = dict(zip(self.columns, values.T, strict=True))
        rows = Rows(events)
        if self.channel_column is None:
            if len(self.rules) > 1:
                raise ContractError("the binning has several channels, but no column names them")
            return label_rows(self.rules, rows, lambda channel: None)
        names, codes = rows.categories(self.channel_column)
        if unknown := [name for name in names if name not in self.rules]:
            raise ContractError(
                f"events has the channel {listed(unknown)}, but the binning has only "
                f"{listed(list(self.rules))}"
            )

        found = dict(zip(names, rows_by_code(codes, len(names)), strict=True))
        return label_rows(self.rules, rows, lambda name: found.get(name, np.empty(0, np.intp)))

    def evaluate(self, model: Any = None, limits: BinLimits | None = None) -> Evaluation:
        """Fill these bins with a model's events, and measure the fit.

        Parameters
        ----------
        model
            Any model with these observables. After `rebin` it defaults to the histograms.
        limits
            The limits to check, by default the binning's own.
        """
        limits = self.limits if limits is None else as_limits(limits)
        return evaluate(self._source(model), self.rules, limits, self.fixed)

    def to_pyhf(self, model: Any = None, observed: Any = None) -> dict[str, Any]:
        """Return a HistFactory workspace, for ``pyhf.Workspace`` or ``json.dump``.

        A model that came from a workspace keeps its modifiers, measurements and observations.

        Parameters
        ----------
        model
            As in `evaluate`.
        observed
            The data: a table of events, or a count for each bin. By default the Asimov data.
        """
        if observed is not None and is_table(observed):
            observed = np.bincount(self.predict(observed), minlength=self.n_bins)
        return _export.workspace(self._source(model), self.rules, observed)

    def to_hist(self, model: Any = None) -> "dict[str, Hist[Any]]":
        """Return `hist` histograms with variances.

        The keys are ``process``, ``process_variationUp`` and ``process_variationDown``, each
        after ``channel/`` if there are several channels. A varied histogram carries the nominal
        variances.
        """
        return _export.histograms(self._source(model), self.rules)

    def to_root(self, path: str | os.PathLike[str], model: Any = None) -> Path:
        """Write the histograms of `to_hist` to a ROOT file, as TH1D."""
        write_atomically(Path(path), _export.root_file(self.to_hist(model)))
        return Path(path)

    def to_cpp(self, name: str = "bin_index") -> str:
        """Return C++11 source of a function that equals `predict`, and gives -1 for bad input."""
        return _cpp.function(
            name, self.rules, self.channel_column is not None or len(self.rules) > 1
        )

    def to_json(self) -> str:
        """Return the binning as JSON, from which every number comes back bit for bit."""
        header = {"format": _FORMAT, "format_version": 1}
        # A list, because tools that sort a JSON object's keys would renumber the bins.
        rules = [{"channel": name, **rule.to_dict()} for name, rule in self.rules.items()]
        content = {**self.to_dict(), "rules": rules, "replicates": self._replicates}
        return json_text.dumps({**header, **content}) + "\n"

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write `to_json` at exactly this path, replacing any file there in one step."""
        write_atomically(Path(path), self.to_json().encode())
        return Path(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Binning":
        """Read a file that `save` wrote."""
        return cls.from_json(Path(path).read_bytes(), os.fspath(path))

    @classmethod
    def from_json(cls, text: str | bytes, title: str = "the text") -> "Binning":
        """Read what `to_json` returned; ``title`` names it in a message."""
        try:
            return _from_document(json_text.loads(text.encode() if isinstance(text, str) else text))
        except KeyError as error:
            cause = f"it lacks the part {error}"
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            cause = str(error)
        raise ContractError(f"{title} is not a usable saved binning: {cause}")

    def _source(self, model: Any) -> Source:
        return checked_model(self._histograms if model is None else model, self.rules)

    def _summary(self) -> dict[str, object]:
        shown: dict[str, object] = {
            "method": self.method,
            "n_bins": self.n_bins,
            "columns": self.columns,
        }
        if len(self.rules) > 1:
            shown["channels"] = tuple(self.rules)
        elif hasattr(self, "edges"):
            shown["edges"] = " ".join(f"{edge:.4g}" for edge in self.edges)
        shown |= {"sigma": self.sigma, "sigma_error": self.sigma_error, "held_out": self.held_out}
        return (
            shown if self.certified_gap is None else {**shown, "certified_gap": self.certified_gap}
        )


def _number(saved: Any) -> float | None:
    return None if saved is None else float(saved)


def _from_document(saved: Mapping[str, Any]) -> Binning:
    json_text.check_header(saved, _FORMAT)
    rules = {rule["channel"]: rule_from_dict(rule) for rule in saved["rules"]}
    names = [*rules, saved["method"], saved["channel_column"] or ""]
    if not rules or len(rules) < len(saved["rules"]) or not all(isinstance(n, str) for n in names):
        raise ContractError("it needs one rule for each channel, and text for every name")
    return Binning(
        rules=rules,
        channel_column=saved["channel_column"],
        method=saved["method"],
        sigma=float(saved["sigma"]),
        sigma_error=float(saved["sigma_error"]),
        held_out=as_flag(saved["held_out"], "held_out"),
        training_sigma=float(saved["training_sigma"]),
        certified_gap=_number(saved["certified_gap"]),
        limits=BinLimits(**saved["limits"]),
        fixed=tuple(saved["fixed"]),
        candidates=tuple(
            CandidateScore(one["method"], _number(one["sigma"]), float(one["training_sigma"]))
            for one in saved["candidates"]
        ),
        _replicates=np.array([float(sigma) for sigma in saved["replicates"]]).reshape(N_GROUPS),
    )
