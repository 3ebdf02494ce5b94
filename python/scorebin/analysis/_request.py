"""Checking what a search is asked for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from scorebin._base.settings import as_choice, as_integer, listed
from scorebin.analysis._model.binned import as_source
from scorebin.analysis._model.declaration import check_known
from scorebin.analysis._model.groups import N_GROUPS, split_groups
from scorebin.analysis._model.source import Source
from scorebin.analysis._model.systematics import as_names
from scorebin.analysis._objectives import as_objective
from scorebin.analysis._rules import KINDS, EdgeRule
from scorebin.analysis._rules.base import Rule
from scorebin.analysis._rules.edges import SINGLE_BIN
from scorebin.analysis._search.cells import Request
from scorebin.analysis._search.limits import as_limits
from scorebin.analysis._search.runs import Budget
from scorebin.analysis._search.score_model import MAX_OBSERVABLES
from scorebin.analysis._search.shapes import SHAPES
from scorebin.analysis._tables.rows import as_text
from scorebin.errors import ContractError

MAX_BINS = 128
"""Each channel after the first may have one more."""


def as_request(
    model: Any,
    on: Any,
    *,
    objective: Any,
    shape: Any,
    discriminant: Any,
    limits: Any,
    fixed: Any,
    decimals: Any,
    folds: Any,
    seed: Any,
) -> Request:
    source, seed = as_source(model), as_integer(seed, "seed", 0, 2**64 - 1)
    observables, fixed_rules = resolve_channels(source, on, fixed)
    # A channel without any weight has nothing to divide.
    for channel in [name for name in source._empty_channels if name in observables]:
        fixed_rules[channel] = SINGLE_BIN
        del observables[channel]
    if discriminant is not None:
        if shape != "tree":
            raise ContractError('a discriminant ends a tree, so it needs shape="tree"')
        observables = {c: as_names([*own, discriminant], "on") for c, own in observables.items()}
    most = max(map(len, observables.values()), default=0)
    if shape is not None and as_choice(shape, "shape", tuple(SHAPES)) == "grid" and most > 3:
        raise ContractError(f"a grid takes at most three observables, not {most}")
    if most > 1 and shape is None and as_limits(limits).min_width:
        raise ContractError(
            'min_width needs edges or cuts: one observable, or shape="tree" or "grid"'
        )
    return Request(
        source._regrouped(seed),
        observables,
        fixed_rules,
        as_objective(objective),
        as_limits(limits),
        [] if folds is None else split_groups(as_integer(folds, "folds", 2, N_GROUPS), seed),
        None if decimals is None else as_integer(decimals, "decimals", -100, 100),
        shape if most > 1 else None,
        discriminant,
        seed,
    )


def as_budget(n_bins: Any, request: Request) -> Budget:
    n_channels = len(request.on)
    if isinstance(n_bins, Mapping):
        counts = {as_text(channel): count for channel, count in n_bins.items()}
        if counts.keys() != request.on.keys():
            raise ContractError(
                f"n_bins must have the channels that are not fixed: {listed(list(request.on))}"
            )
        return tuple(as_integer(counts[channel], "n_bins", 1, MAX_BINS) for channel in request.on)
    count = as_integer(n_bins, "n_bins", 1, 2**63)
    if count >= MAX_BINS + n_channels:
        raise ContractError(
            f"n_bins must be at most {MAX_BINS}, and one more for each further channel"
        )
    if count < n_channels:
        raise ContractError(
            f"n_bins={count} is shared by {n_channels} channels, and each needs one"
        )
    return (count,)


def listed_channels(fixed: Any) -> tuple[str, ...]:
    return as_names(fixed, "fixed") if fixed is not None and np.size(fixed) else ()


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
        fixed = dict.fromkeys(listed_channels(fixed))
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
    if isinstance(given, KINDS):
        return given
    if len(columns.get(channel, ())) != 1:
        raise ContractError(
            f"the fixed edges of {channel!r} need one observable: use EdgeRule(column, edges)"
        )
    return EdgeRule(columns[channel][0], given)
