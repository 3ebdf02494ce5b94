"""The entry points of the search: one bin budget, or a scan of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from scorebin._base.progress import counted, shows_progress
from scorebin._base.settings import as_integer, as_number, listed
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin.analysis._binned import BinnedModel, as_source
from scorebin.analysis._binning import Binning
from scorebin.analysis._choice import LARGEST_TIE, first_level
from scorebin.analysis._division import LimitsError
from scorebin.analysis._limits import DEFAULT_LIMITS, BinLimits, as_limits
from scorebin.analysis._rows import as_text
from scorebin.analysis._rules import SINGLE_BIN, EdgeRule, Rule, ScoreRule
from scorebin.analysis._score_model import MAX_OBSERVABLES
from scorebin.analysis._search import Field, Search, Task, Validated, quoted, split_groups
from scorebin.analysis._source import Source, check_known
from scorebin.analysis._sums import N_GROUPS
from scorebin.analysis._systematics import Systematic, as_names
from scorebin.analysis._workspace import is_workspace
from scorebin.errors import ContractError, RefusalError

MAX_BINS = 128
_BUDGETS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32)
_TOLERANCE = 0.02


@dataclass(frozen=True, repr=False, eq=False)
class BinScan(Value):
    """The best binning for each bin budget that the limits allow.

    Attributes
    ----------
    n_bins
        The budgets.
    sigma, sigma_error, training_sigma
        As in `Binning`, for each budget.
    binnings
        The binnings.
    """

    n_bins: tuple[int, ...]
    sigma: Floats
    sigma_error: Floats
    training_sigma: Floats
    binnings: tuple[Binning, ...] = field(repr=False)
    _validated: tuple[Validated, ...]

    def smallest(self, tolerance: float = _TOLERANCE) -> Binning:
        """Return the fewest bins within ``tolerance`` of the best sigma, as ``"auto"`` does.

        Up to 3% of paired error counts as a tie. The result's sigma is also corrected for this
        choice, so it may differ from that budget's in `sigma`.
        """
        training = [min(c.training_sigma for c in b.candidates) for b in self.binnings]
        tolerance = as_number(tolerance, "tolerance", 0)
        return _smallest(training, self._validated.__getitem__, tolerance)


def _smallest(
    training: Sequence[float], validate: Callable[[int], Validated], tolerance: float
) -> Binning:
    """Choose among rising budgets, of which ``training`` has the least training sigmas."""
    rivals: list[Validated] = []
    for at in counted(range(len(training))[::-1]):
        # A budget this far behind, even in training, could not be chosen.
        best = min((rival.choice.winner.sigma for rival in rivals), default=np.inf)
        if training[at] <= best * (1 + tolerance) * np.exp(LARGEST_TIE):
            rivals.insert(0, validate(at))
    choice = first_level([rival.choice for rival in rivals], tolerance)
    binning = next(rival.binning for rival in rivals if rival.choice.winner is choice.winner)
    return replace(binning, **quoted(choice)) if binning.held_out else binning


@shows_progress
def optimize_binning(
    model: Source,
    on: Any,
    n_bins: int | Literal["auto"] = "auto",
    *,
    limits: BinLimits = DEFAULT_LIMITS,
    fixed: Any = None,
    decimals: int | None = None,
    folds: int | None = 10,
    seed: int = 0,
) -> Binning:
    """Choose the bins that minimise the uncertainty on the signal strength.

    Several kinds of rule are fitted, and the one with the least cross-validated sigma is returned.
    A kind that is free to follow the templates' fluctuations must win by more than the error.
    The quoted sigma is corrected for the luck of winning, among kinds and among budgets.

    Parameters
    ----------
    model
        The events and the fit.
    on
        The observable, a list of them, or a dict of either for each channel.
    n_bins
        The number of bins, shared among the channels that are not fixed. ``"auto"`` takes the
        fewest that come within 2% of the best held-out sigma; see `scan_bins`.
    limits
        What every optimised bin must satisfy.
    fixed
        Channels whose bins are given. They are part of the fit, but not of the budget or the
        limits. A list makes each a single bin; a dict maps each to its edges, to an `EdgeRule`,
        or to None for a single bin.
    decimals
        Edges have this many decimals: 2 for steps of 0.01, -1 for steps of 10.
    folds
        The number of cross-validation folds, from 2 to 20. None returns the best binning of
        these very events, whose sigma is then optimistic.
    seed
        Seeds the folds.

    Raises
    ------
    RefusalError
        If no such bins keep the limits. The message names the limit that binds.
    """
    task = _as_task(model, on, limits, fixed, decimals, folds, seed)
    if not (isinstance(n_bins, str) and n_bins == "auto"):
        budget = _as_budget(n_bins, task)
        search = Search(task, budget)
        return search.validate(search.fit(budget)).binning
    search, fields = _fit_budgets(task, None)
    training = [min(one.training.values()) for one in fields]
    return _smallest(training, lambda at: search.validate(fields[at]), _TOLERANCE)


@shows_progress
def scan_bins(
    model: Source,
    on: Any,
    n_bins: Iterable[int] | None = None,
    *,
    limits: BinLimits = DEFAULT_LIMITS,
    fixed: Any = None,
    decimals: int | None = None,
    folds: int | None = 10,
    seed: int = 0,
) -> BinScan:
    """Run `optimize_binning` for several bin budgets, by default up to 32.

    Budgets that break the limits, or are too small to measure the signal, are left out.
    """
    search, fields = _fit_budgets(_as_task(model, on, limits, fixed, decimals, folds, seed), n_bins)
    validated = tuple(search.validate(one) for one in counted(fields))
    binnings = tuple(one.binning for one in validated)
    figures = np.array([(b.sigma, b.sigma_error, b.training_sigma) for b in binnings])
    sigma, errors, training = figures.T
    budgets = tuple(one.budget.n_bins for one in fields)
    return BinScan(budgets, sigma, errors, training, binnings, validated)


def _fit_budgets(task: Task, n_bins: Iterable[int] | None) -> tuple[Search, list[Field]]:
    if n_bins is None:
        n_bins = [min(count + len(task.on) - 1, MAX_BINS) for count in _BUDGETS]
    budgets = sorted({_as_budget(count, task) for count in n_bins})
    if not budgets:
        raise ContractError("n_bins must hold at least one number of bins")
    search, fields, refusal = Search(task, budgets[-1]), [], None
    for budget in counted(budgets):
        try:
            fields.append(search.fit(budget))
        except RefusalError as error:
            refusal = error
            if isinstance(error, LimitsError):
                break
    if refusal and not fields:
        raise refusal
    return search, fields


@shows_progress
def rebin(
    histograms: Any,
    n_bins: int | Literal["auto"] = "auto",
    *,
    signal: Any = None,
    systematics: Iterable[Systematic] = (),
    limits: BinLimits = DEFAULT_LIMITS,
    fixed: Any = None,
    folds: int | None = 10,
    seed: int = 0,
) -> Binning:
    """Merge the fine bins of a workspace or of histograms, as `optimize_binning` would.

    The result remembers the histograms, so ``to_pyhf()`` and ``evaluate()`` need no model.
    Cross-validation deals each fine bin's effective events out among the folds.

    Parameters
    ----------
    histograms
        A pyhf workspace or its dict, a `BinnedModel`, or the histograms that make one.
    signal, systematics
        For histograms, as in `BinnedModel`. A workspace has its own.
    n_bins, limits, fixed, folds, seed
        As in `optimize_binning`, except that a channel in the list ``fixed`` keeps its bins.
    """
    systematics = tuple(systematics)
    if isinstance(histograms, BinnedModel) or is_workspace(histograms):
        if signal is not None or systematics:
            raise ContractError("a workspace or a model has its own signal and systematics")
        model = (
            histograms if isinstance(histograms, BinnedModel) else BinnedModel.from_pyhf(histograms)
        )
    else:
        model = BinnedModel(histograms, signal=signal, systematics=systematics)
    if not isinstance(fixed, Mapping):
        check_known(_listed_channels(fixed), model.channels, "fixed", "channel")
        fixed = {channel: model.edges[channel] for channel in _listed_channels(fixed)}
    options: dict[str, Any] = {"limits": limits, "fixed": fixed, "folds": folds, "seed": seed}
    return replace(optimize_binning(model, model.observable, n_bins, **options), _histograms=model)


def _listed_channels(fixed: Any) -> tuple[str, ...]:
    return as_names(fixed, "fixed") if fixed is not None and np.size(fixed) else ()


def _as_budget(n_bins: Any, task: Task) -> int:
    count = as_integer(n_bins, "n_bins", 1, MAX_BINS)
    if count < len(task.on):
        raise ContractError(
            f"n_bins={count} is shared by {len(task.on)} channels, and each needs one"
        )
    return count


def _as_task(
    model: Any, on: Any, limits: Any, fixed: Any, decimals: Any, folds: Any, seed: Any
) -> Task:
    model = as_source(model)
    observables, fixed_rules = resolve_channels(model, on, fixed)
    seed = as_integer(seed, "seed", 0, 2**64 - 1)
    return Task(
        model,
        observables,
        fixed_rules,
        as_limits(limits),
        [] if folds is None else split_groups(as_integer(folds, "folds", 2, N_GROUPS), seed),
        None if decimals is None else as_integer(decimals, "decimals", -100, 100),
    )


def resolve_channels(
    model: Source, on: Any, fixed: Any
) -> tuple[dict[str, tuple[str, ...]], dict[str, Rule]]:
    """The observables of each free channel, and the rule of each fixed one."""
    by_channel = on if isinstance(on, Mapping) else dict.fromkeys(model.channels, on)
    columns = {as_text(channel): as_names(names, "on") for channel, names in by_channel.items()}
    check_known(columns, model.channels, "on", "channel")
    if (most := max(map(len, columns.values()), default=0)) > MAX_OBSERVABLES:
        raise ContractError(
            f"on has {most} observables; the limit is {MAX_OBSERVABLES}. Train a classifier on "
            "them, and pass its outputs"
        )
    if not isinstance(fixed, Mapping):
        fixed = dict.fromkeys(_listed_channels(fixed))
    rules = {as_text(c): _fixed_rule(as_text(c), given, columns) for c, given in fixed.items()}
    check_known(rules, model.channels, "fixed", "channel")
    free = [channel for channel in model.channels if channel not in rules]
    if not free:
        raise ContractError("every channel is fixed, which leaves nothing to choose")
    if missing := [channel for channel in free if channel not in columns]:
        raise ContractError(f"on has no observable for {listed(missing)}: give one, or fix it")
    return {channel: columns[channel] for channel in free}, rules


def _fixed_rule(channel: str, given: Any, columns: Mapping[str, tuple[str, ...]]) -> Rule:
    if given is None:
        return SINGLE_BIN
    if isinstance(given, EdgeRule | ScoreRule):
        return given
    if len(columns.get(channel, ())) != 1:
        raise ContractError(
            f"the fixed edges of {channel!r} need one observable: use EdgeRule(column, edges)"
        )
    return EdgeRule(columns[channel][0], given)
