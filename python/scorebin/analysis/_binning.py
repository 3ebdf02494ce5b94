"""A binning: the rule, how good it is, and the ways out to other tools."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from scorebin._base import json_text
from scorebin._base.files import AnyPath, as_path, write_file
from scorebin._base.input import as_table
from scorebin._base.lazy import is_lazy
from scorebin._base.settings import as_flag, listed
from scorebin._base.types import Floats, Labels
from scorebin._base.value import Value
from scorebin.analysis._evaluation import Evaluation, checked_model, evaluate
from scorebin.analysis._formats import cpp, root
from scorebin.analysis._formats.card_reader import Cards
from scorebin.analysis._formats.cuts import Cuts
from scorebin.analysis._model.binned import BinnedModel
from scorebin.analysis._model.groups import N_GROUPS
from scorebin.analysis._model.source import Source, axes_of
from scorebin.analysis._rules import rule_from_dict
from scorebin.analysis._rules.base import Rules, columns_of, edge_texts, label_rows
from scorebin.analysis._search.limits import BinLimits, as_limits
from scorebin.analysis._tables.rows import EventRows, is_table, rows_by_code
from scorebin.errors import ContractError
from scorebin.likelihood._engine import Engine
from scorebin.likelihood._likelihood import as_counts
from scorebin.likelihood._templates import Templates

if TYPE_CHECKING:
    from hist import Hist

_FORMAT = "scorebin-binning"


@dataclass(frozen=True, repr=False)
class CandidateScore(Value):
    """One kind of rule: its cross-validated sigma, and its sigma on the events that fitted it.

    The first is None if the second already ruled it out.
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
    training_sigma
        The sigma of this very rule on the events that chose it, which their workspace gives too.
    certified_gap
        For edges, a bound in nats on how much more information any edges on the grid keep within
        the limits, by the templates that the search saw. A gap ``g`` is a factor ``exp(g / 2)`` in
        sigma. None for baselines and several observables.
    limits, fixed
        The limits, and the channels that were fixed and so are exempt from them.
    candidates
        Every family of rules that was tried.
    objective
        What the bins were chosen for. None for baselines.
    settings
        The arguments that chose them, besides `limits` and `fixed`.
    losses
        For each hypothesis, its figure over that of its own best bins. With ``worst_case`` also
        for each of several strengths.
    shape_cost
        For a tree or a grid, its figure over that of the free rule with as many bins.
    limit_costs
        For each limit that binds, and for ``"all"``, the factor by which it raises the error.
    given_sigma
        After `rebin`, the sigma of the bins that it was given.
    flow
        After `rebin`, the yield of each process that came from the histograms' flow bins.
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
    _fingerprint: Floats | None
    objective: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    losses: dict[str, float] = field(default_factory=dict)
    shape_cost: float | None = None
    limit_costs: dict[str, float] = field(default_factory=dict)
    given_sigma: float | None = None
    flow: dict[str, float] = field(default_factory=dict)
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
            name: np.array([0.0, 1.0]) if not rule.columns else rule._axis and rule._axis.edges
            for name, rule in self.rules.items()
        }
        if any(own is None for own in edges.values()):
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
            from scorebin.analysis._tables.lazy import predict

            channel = [] if self.channel_column is None else [self.channel_column]
            return cast(Labels, predict(events, [*self.columns, *channel], self.predict))
        if not is_table(events) and self.channel_column is None:
            is_text = any(
                cuts is None for rule in self.rules.values() for cuts in (rule._cuts or {}).values()
            )
            values = (
                np.reshape(np.array(events, object), (-1, len(self.columns)))
                if is_text
                else as_table(events, "events", columns=self.columns).values
            )
            events = dict(zip(self.columns, values.T, strict=True))
        rows = EventRows(events)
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
            The data: a table of events, or a count for each bin. By default the model's own, or
            else the Asimov data.
        """
        source = self._source(model)
        return source._to_workspace(self._with_data(source, observed))

    def to_datacard(self, folder: AnyPath, model: Any = None, observed: Any = None) -> list[Path]:
        """Write Combine datacards with their ROOT shapes into a folder, and return their paths.

        Cards that were read keep their names and their lines. Any other model, or other
        ``observed`` data, gives ``card.txt`` and ``shapes.root``. See `to_pyhf` for the arguments.
        """
        source = self._source(model)
        templates = self._with_data(source, observed)
        return source._to_cards(
            as_path(folder), self.rules, templates, has_own_data=observed is None
        )

    def export(self, path: AnyPath, model: Any = None) -> list[Path]:
        """Write what the model came from: datacards into a folder, or else a workspace's file."""
        source = self._source(model)
        if isinstance(getattr(source, "_origin", None), Cards):
            return self.to_datacard(path, source)
        source._check_output(as_path(path))
        return [write_file(path, json.dumps(self.to_pyhf(source), indent=1).encode())]

    def report(self, model: Any = None, path: AnyPath | None = None) -> str:
        """Return one self-contained HTML page on these bins, and write it if given a path.

        It shows no observed data, and needs the ``plot`` extra.
        """
        from scorebin.analysis._report import page

        source = self._source(model)
        if path is not None:
            source._check_output(as_path(path))
        text = page(self, source)
        if path is not None:
            write_file(path, text.encode(errors="backslashreplace"))
        return text

    def to_hist(self, model: Any = None) -> "dict[str, Hist[Any]]":
        """Return `hist` histograms with variances.

        The keys are ``process``, ``process_variationUp`` and ``process_variationDown``, each
        after ``channel/`` if there are several channels. A varied histogram carries the nominal
        variances.
        """
        return {key: root.as_hist(one) for key, one in self._histograms_of(model).items()}

    def to_root(self, path: AnyPath, model: Any = None) -> Path:
        """Write the histograms of `to_hist` to a ROOT file, as TH1D."""
        return write_file(path, root.root_file(self._histograms_of(model)))

    def to_cpp(self, name: str = "bin_index") -> str:
        """Return C++11 source of a function that equals `predict`, and gives -1 for bad input."""
        return cpp.function(
            name, self.rules, self.channel_column is not None or len(self.rules) > 1
        )

    def cuts(self) -> Cuts:
        """Return edges, a tree or a grid as a table of cuts, and as selections."""
        return Cuts.of(self.rules, self.channel_column)

    def to_json(self) -> str:
        """Return the binning as JSON, from which every number comes back bit for bit."""
        figures: dict[str, Any] = self.to_dict() | {
            "replicates": self._replicates,
            "fingerprint": self._fingerprint,
        }
        # A list, because tools that sort a JSON object's keys would renumber the bins.
        rules = [{"channel": name, **rule} for name, rule in figures.pop("rules").items()]
        rule = {"channel_column": figures.pop("channel_column"), "rules": rules}
        return (
            json_text.dumps({"format": _FORMAT, "format_version": 2, **rule, "figures": figures})
            + "\n"
        )

    def save(self, path: AnyPath) -> Path:
        """Write `to_json` at exactly this path, replacing any file there in one step."""
        return write_file(path, self.to_json().encode())

    @classmethod
    def load(cls, path: AnyPath) -> "Binning":
        """Read a file that `save` wrote."""
        return cls.from_json(as_path(path).read_bytes(), str(path))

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
        if model is None and self._histograms is None:
            raise ContractError(
                "pass a model: only a result of rebin that was never saved has its own"
            )
        return checked_model(self._histograms if model is None else model, self.rules)

    def _histograms_of(self, model: Any) -> dict[str, root.Histogram]:
        return root.histograms_of(
            self._source(model)._tally(self.rules).templates, axes_of(self.rules)
        )

    def _with_data(self, source: Source, observed: Any) -> Templates:
        """The templates of an export, with counts in every channel."""
        templates = source._tally(self.rules).templates
        sizes = {channel: rule.n_bins for channel, rule in self.rules.items()}
        if observed is None and templates.observed is not None:
            return templates
        engine = Engine(templates)
        counts = engine.totals(engine.initial)
        if (counts < 0).any():
            raise ContractError(
                f"bin {counts.argmin()} has the negative yield {counts.min():g}, so no fit can "
                "use it: choose the bins on these events, or with tighter limits"
            )
        is_by_channel = isinstance(observed, dict) and observed.keys() == sizes.keys()
        if observed is not None and is_table(observed) and not is_by_channel:
            counts = np.bincount(np.asarray(self.predict(observed)), minlength=self.n_bins).astype(
                float
            )
        elif observed is not None:
            counts = as_counts(observed, sizes, "observed")
        return templates.with_observed(counts)

    def __str__(self) -> str:
        is_cut = len(self.columns) > 1 and all(rule._boxes for rule in self.rules.values())
        return f"{self!r}\n{self.cuts()}" if is_cut else repr(self)

    def _summary(self) -> dict[str, object]:
        shown: dict[str, object] = {
            "method": self.method,
            "n_bins": self.n_bins,
            "columns": self.columns,
        }
        if len(self.rules) > 1:
            shown["channels"] = tuple(self.rules)
        elif hasattr(self, "edges"):
            shown["edges"] = " ".join(edge_texts(self.edges))
        shown |= {"sigma": self.sigma, "sigma_error": self.sigma_error, "held_out": self.held_out}
        extras = {name: getattr(self, name) for name in ("given_sigma", "certified_gap", "flow")}
        extras["shape_cost"] = self.shape_cost
        for title, costs in (("limit_costs", self.limit_costs), ("losses", self.losses)):
            extras[title] = {name: round(cost, 3) for name, cost in costs.items()}
        return shown | {name: value for name, value in extras.items() if value not in (None, {})}


def _number(saved: Any) -> float | None:
    return None if saved is None else float(saved)


def _numbers(saved: Any) -> dict[str, float]:
    return {name: float(value) for name, value in dict(saved).items()}


def _from_document(saved: Mapping[str, Any]) -> Binning:
    # Version 1 has its figures beside the rule.
    if json_text.check_header(saved, _FORMAT, latest=2) > 1:
        saved = {**saved["figures"], **saved}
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
        _fingerprint=None
        if saved.get("fingerprint") is None
        else np.array(saved["fingerprint"], float),
        objective=saved.get("objective", "sigma" if saved["candidates"] else None),
        settings=dict(saved.get("settings", {})),
        losses=_numbers(saved.get("losses", {})),
        shape_cost=_number(saved.get("shape_cost")),
        limit_costs=_numbers(saved.get("limit_costs", {})),
        given_sigma=_number(saved.get("given_sigma")),
        flow=_numbers(saved.get("flow", {})),
    )
