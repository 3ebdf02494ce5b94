"""The entry points of the search: one bin budget, or a scan of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from scorebin._base.progress import counted, shows_progress
from scorebin._base.settings import as_flag, as_number
from scorebin._base.threads import serial_blas
from scorebin._base.types import Floats
from scorebin._base.value import Value
from scorebin.analysis._baselines import from_rules
from scorebin.analysis._binning import Binning, CandidateScore
from scorebin.analysis._evaluation import contents_of, fingerprint
from scorebin.analysis._formats.histograms import Flow
from scorebin.analysis._formats.pyhf_reader import is_workspace
from scorebin.analysis._model.binned import BinnedModel
from scorebin.analysis._model.declaration import check_known
from scorebin.analysis._model.groups import jackknife_error
from scorebin.analysis._model.source import Source
from scorebin.analysis._model.systematics import Systematic
from scorebin.analysis._objectives import ObjectiveName, as_objective
from scorebin.analysis._objectives.sigma import Sigma
from scorebin.analysis._request import as_budget, as_request, listed_channels
from scorebin.analysis._search.cells import Request
from scorebin.analysis._search.judging import Judged
from scorebin.analysis._search.limits import DEFAULT_LIMITS, BinLimits, as_limits, broken_limits
from scorebin.analysis._search.members import member_losses
from scorebin.analysis._search.runs import LimitsError
from scorebin.analysis._search.search import Choice, Search, Trial, choose, fewest_bins
from scorebin.errors import ContractError, RefusalError
from scorebin.likelihood._engine import Engine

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
    _fields: list[list[Trial]]
    _worst_case: bool

    def smallest(self, tolerance: float = _TOLERANCE) -> Binning:
        """Return the fewest bins within ``tolerance`` of the best error, as ``"auto"`` does.

        The errors that count are those of smooth templates, so no fluctuation picks the number.
        """
        return _binning(
            fewest_bins(self._fields, as_number(tolerance, "tolerance", 0)), self._worst_case
        )


@shows_progress
def optimize_binning(
    model: Source,
    on: Any,
    n_bins: int | Mapping[Any, int] | Literal["auto"] = "auto",
    *,
    objective: ObjectiveName | None = None,
    worst_case: bool = False,
    shape: Literal["tree", "grid"] | None = None,
    discriminant: str | None = None,
    limits: BinLimits = DEFAULT_LIMITS,
    fixed: Any = None,
    decimals: int | None = None,
    folds: int | None = 10,
    seed: int = 0,
) -> Binning:
    """Choose the bins that give the best error, limit or significance.

    The bins are placed on smooth estimates of the templates, so that they cannot follow the
    fluctuations of the simulation, and are then filled with its events.

    Parameters
    ----------
    model
        The events and the fit.
    on
        The observable, a list of them, or a dict of either for each channel.
    n_bins
        The number of bins, shared among the channels that are not fixed. A dict gives each its
        own. ``"auto"`` takes the fewest that come within 2% of the best error; see `scan_bins`.
    objective
        ``"sigma"`` is the error, ``"limit"`` the expected upper limit, and ``"discovery"`` the
        expected significance. Several strengths or hypotheses combine by the geometric mean, and
        ``"volume"`` is the determinant of their covariance. By default the bins serve both the
        error and the limit, so the signal's cross section may be arbitrary.
    worst_case
        Whether to minimise the largest loss of any hypothesis or strength against its own best
        bins, in place of the mean.
    shape
        With several observables, ``"tree"`` gives bins that are plain cuts, and ``"grid"`` edges on
        each of two or three. A grid may have fewer bins than ``n_bins``.
    discriminant
        An observable in whose edges a tree ends: no cut on another follows a cut on it.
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
        these very events, fluctuations included, whose sigma is then optimistic.
    seed
        Seeds the folds, and a network if one is trained.

    Raises
    ------
    RefusalError
        If no such bins keep the limits. The message names the limit that binds.
    """
    request = as_request(
        model,
        on,
        objective=objective,
        shape=shape,
        discriminant=discriminant,
        limits=limits,
        fixed=fixed,
        decimals=decimals,
        folds=folds,
        seed=seed,
    )
    if isinstance(n_bins, str) and n_bins == "auto":
        return _binning(fewest_bins(_fields(request, None), _TOLERANCE), worst_case, is_auto=True)
    budget = as_budget(n_bins, request)
    return _binning(choose(Search(request, sum(budget)).trials(budget)), worst_case)


@shows_progress
def scan_bins(
    model: Source,
    on: Any,
    n_bins: Iterable[int] | None = None,
    *,
    objective: ObjectiveName | None = None,
    worst_case: bool = False,
    shape: Literal["tree", "grid"] | None = None,
    discriminant: str | None = None,
    limits: BinLimits = DEFAULT_LIMITS,
    fixed: Any = None,
    decimals: int | None = None,
    folds: int | None = 10,
    seed: int = 0,
) -> BinScan:
    """Run `optimize_binning` for several bin budgets, by default up to 32.

    Budgets that break the limits, or are too small to measure the signal, are left out.
    """
    fields = _fields(
        as_request(
            model,
            on,
            objective=objective,
            shape=shape,
            discriminant=discriminant,
            limits=limits,
            fixed=fixed,
            decimals=decimals,
            folds=folds,
            seed=seed,
        ),
        n_bins,
    )
    found, refusal = {}, None
    for trials in counted(fields):
        try:
            found[sum(trials[0].budget)] = _binning(choose(trials), worst_case)
        except RefusalError as error:
            refusal = error
    if refusal and not found:
        raise refusal
    sigma, errors, training = np.array(
        [(b.sigma, b.sigma_error, b.training_sigma) for b in found.values()]
    ).T
    return BinScan(tuple(found), sigma, errors, training, tuple(found.values()), fields, worst_case)


def _fields(request: Request, n_bins: Iterable[int] | None) -> list[list[Trial]]:
    """The trials of each budget, in rising order, as far as the limits allow."""
    if n_bins is None:
        n_bins = [count + len(request.on) - 1 for count in _BUDGETS]
    budgets = sorted({as_budget(count, request) for count in n_bins}, key=sum)
    if not budgets:
        raise ContractError("n_bins must hold at least one number of bins")
    search, fields = Search(request, sum(budgets[-1])), list[list[Trial]]()
    for budget in counted(budgets):
        try:
            fields.append(search.trials(budget))
        except LimitsError:
            if not fields:
                raise
            break
    return fields


@serial_blas()
def _binning(choice: Choice, worst_case: bool, *, is_auto: bool = False) -> Binning:
    templates, losses = choice.winner.templates, {}
    if len(templates.interests) > 1 and (as_flag(worst_case, "worst_case") or templates.family):
        choice, found = member_losses(choice, worst_case=worst_case)
        losses = dict(zip(templates.interests, found.tolist(), strict=True))
    winner, request, sigma = choice.winner, choice.winner.request, Sigma()
    quoted = winner.held_out(sigma)
    scores = {
        trial: CandidateScore(
            trial.candidate.name,
            trial.held_out(sigma).figure if trial.is_validated else None,
            trial.training(sigma).figure,
        )
        for trial in choice.field
    }
    return Binning(
        rules=winner.ordered_rules(),
        channel_column=request.model.channel_column,
        method=winner.candidate.name,
        sigma=quoted.figure,
        sigma_error=jackknife_error(quoted.replicates),
        held_out=bool(request.folds),
        training_sigma=scores[winner].training_sigma,
        certified_gap=winner.division.gap,
        limits=request.limits,
        fixed=tuple(request.fixed),
        candidates=tuple(scores.values()),
        objective=request.objective.name,
        limit_costs=winner.limit_costs(),
        shape_cost=winner.search.shape_cost(winner),
        losses=losses,
        settings=_settings(winner, worst_case) | ({"n_bins": "auto"} if is_auto else {}),
        _replicates=quoted.replicates,
        _fingerprint=fingerprint(winner.templates),
    )


def _settings(winner: Trial, worst_case: bool) -> dict[str, Any]:
    request, budget = winner.request, winner.budget
    return {
        "on": {channel: list(columns) for channel, columns in request.on.items()},
        "n_bins": dict(zip(request.on, budget, strict=True)) if len(budget) > 1 else budget[0],
        "objective": request.objective.name if request.objective != as_objective(None) else None,
        "worst_case": bool(worst_case),
        "folds": len(request.folds) or None,
        **{name: getattr(request, name) for name in ("shape", "discriminant", "decimals", "seed")},
    }


@shows_progress
@serial_blas()
def rebin(
    histograms: Any,
    n_bins: int | Mapping[Any, int] | Literal["auto"] = "auto",
    *,
    signal: Any = None,
    hypotheses: Any = None,
    systematics: Iterable[Systematic] = (),
    flow: Flow = "merge",
    smooth: bool = True,
    merge: Mapping[Any, Any] | None = None,
    objective: ObjectiveName | None = None,
    worst_case: bool = False,
    shape: Literal["tree", "grid"] | None = None,
    discriminant: str | None = None,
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
        A pyhf workspace or its dict, a `BinnedModel`, or what `BinnedModel` or its ``from_hist``
        takes.
    signal, hypotheses, systematics, flow, smooth
        For histograms, as in `BinnedModel`. A workspace has its own.
    merge
        ``{name: channels}`` treats channels of one bin each, in this order, as the bins of one.
        In an export each new bin is a channel again, named after those that it holds.
    n_bins, objective, worst_case, shape, discriminant, limits, fixed, folds, seed
        As in `optimize_binning`, except that a channel in the list ``fixed`` keeps its bins.
    """
    systematics = tuple(systematics)
    if isinstance(histograms, BinnedModel) or is_workspace(histograms):
        if signal is not None or hypotheses is not None or systematics:
            raise ContractError("a workspace or a model has its own signal and systematics")
        model = (
            histograms if isinstance(histograms, BinnedModel) else BinnedModel.from_pyhf(histograms)
        )
    else:
        read = BinnedModel if isinstance(histograms, Mapping) else BinnedModel.from_hist
        model = read(
            histograms,
            signal=signal,
            hypotheses=hypotheses,
            systematics=systematics,
            flow=flow,
            smooth=smooth,
        )
    model = model._joined(merge) if merge else model
    given = model._own_rules()
    if not isinstance(fixed, Mapping):
        check_known(listed_channels(fixed), model.channels, "fixed", "channel")
        fixed = {channel: given[channel] for channel in listed_channels(fixed)}
    templates, counts = model._tally(given)
    contents, channels = contents_of(templates, given), list(given)
    # A bin that is its whole channel has nothing to merge with, whichever limits it breaks.
    for bins in broken_limits(as_limits(limits), contents).values():
        names = (channels[at] for at in contents.channels[bins])
        fixed = {name: given[name] for name in names if given[name].n_bins == 1} | dict(fixed)
    options: dict[str, Any] = {"objective": objective, "worst_case": worst_case, "shape": shape}
    options |= {"discriminant": discriminant, "limits": limits, "fixed": fixed, "folds": folds}
    is_settled = len(fixed) == len(given) == templates.n_bins
    binning = (
        from_rules("given bins", model, given, {}, limits)
        if is_settled
        else optimize_binning(model, model.observable, n_bins, seed=seed, **options)
    )
    flows = {process: amount for process, amount in model.flow.items() if amount}
    sigma = Judged(Sigma(), Engine(templates, as_stated=True), counts).figure
    return replace(binning, given_sigma=sigma, flow=flows, _histograms=model)
