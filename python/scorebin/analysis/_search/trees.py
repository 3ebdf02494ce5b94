"""Growing trees of cuts, by a beam search."""

from typing import NamedTuple

import numpy as np

from scorebin._base.types import Floats, Indices, Labels
from scorebin.analysis._model.source import Observables
from scorebin.analysis._rules import TreeRule
from scorebin.analysis._rules.base import Rule
from scorebin.analysis._search.cut_rows import CutSearch, Ends
from scorebin.analysis._search.limits import is_wide
from scorebin.analysis._search.runs import Budget

Tree = tuple[tuple[int, int, int], ...]
"""Splits as (leaf, column, cut). Each channel starts as a leaf, and each split adds one."""

# `benches/categories.py` set these: the trees kept at each size, and those whose cuts then move.
_BEAM, _N_POLISHED = 24, 4
# The cuts offered in each leaf. Later splits can make up for a poor one, so they are spread out.
_SPREAD = 8


class Leaf(NamedTuple):
    channel: int
    ends: Ends

    def halves(self, column: int, cut: int) -> "tuple[Leaf, Leaf]":
        (first, last), before, after = (
            self.ends[column],
            self.ends[:column],
            self.ends[column + 1 :],
        )
        low, high = (
            Leaf(self.channel, (*before, own, *after)) for own in ((first, cut), (cut + 1, last))
        )
        return low, high


class _Offers(NamedTuple):
    sums: Floats
    cuts: Indices
    """Rows of a column and a cut."""
    contrasts: list[Floats]
    """For each view, the vector whose square each cut adds to the information."""


class Trees:
    name = "tree"

    def __init__(self, search: CutSearch, on: Observables, discriminant: str | None) -> None:
        self._search, self._on, rows = search, on, search.rows
        self._roots = [
            Leaf(at, ((0, rows.n_codes - 1),) * len(rows.codes)) for at in range(len(on))
        ]
        self._last = [
            own.index(discriminant) if discriminant in own else None for own in on.values()
        ]
        self._offers: dict[Leaf, _Offers] = {}
        self._beams: dict[Budget, list[list[Tree]]] = {}

    def best(self, budget: Budget) -> Tree | None:
        # The beams of a shared budget serve every total.
        beams = self._beams.setdefault(budget if len(budget) > 1 else (), [[()]])
        while len(beams) <= sum(budget) - len(self._roots):
            beams.append(self._grown(beams[-1], budget))
        field = map(self.polished, beams[sum(budget) - len(self._roots)][:_N_POLISHED])
        return min(
            field, key=lambda tree: float(self._search.rows.losses(self.sums(tree))), default=None
        )

    def polished(self, tree: Tree) -> Tree:
        """Move each cut to its best place, until none moves."""
        size = len(self._roots) + len(tree)
        for _ in range(4):
            before = tree
            for at, (_, column, _) in enumerate(tree):

                def moved(cut: int, tree: Tree = tree, at: int = at) -> Tree:
                    return (*tree[:at], (*tree[at][:2], cut), *tree[at + 1 :])

                below, above = (self._labels(moved(cut)) for cut in (self._search.rows.n_codes, -1))
                _, cut = self._search.best_cut(
                    below, above, column, size, lambda c: self._is_wide(moved(c))
                )
                tree = moved(cut) if cut >= 0 else tree
            if tree == before:
                break
        return tree

    def sums(self, tree: Tree) -> Floats:
        return self._search.rows.sums(self._labels(tree), len(self._roots) + len(tree))

    def rules(self, tree: Tree) -> dict[str, Rule]:
        channels, rules = [leaf.channel for leaf in self._leaves(tree)], dict[str, Rule]()
        for at, (name, columns) in enumerate(self._on.items()):
            splits = tuple(
                (
                    channels[:leaf].count(at),
                    columns[column],
                    self._search.rows.cuts[at][column][cut],
                )
                for leaf, column, cut in tree
                if channels[leaf] == at
            )
            rules[name] = TreeRule(columns, splits, np.arange(len(splits) + 1, dtype=np.int32))
        return rules

    def _is_wide(self, tree: Tree) -> bool:
        limits = self._search.limits
        return not limits.min_width or is_wide(self.rules(tree), limits)

    def _labels(self, tree: Tree) -> Labels:
        rows = self._search.rows
        labels = rows.channels.copy()
        for new, (leaf, column, cut) in enumerate(tree, len(self._roots)):
            labels += np.int32(new - leaf) * ((labels == leaf) & (rows.codes[column] > cut))
        return labels

    def _leaves(self, tree: Tree) -> list[Leaf]:
        leaves = list(self._roots)
        for leaf, column, cut in tree:
            leaves[leaf], upper = leaves[leaf].halves(column, cut)
            leaves.append(upper)
        return leaves

    def _grown(self, beam: list[Tree], budget: Budget) -> list[Tree]:
        children = [self._children(tree, budget) for tree in beam]
        if not children:
            return []
        losses, splits = map(np.concatenate, zip(*children, strict=True))
        parents = np.repeat(np.arange(len(beam)), [len(own) for own, _ in children])
        found: dict[frozenset[Leaf], Tree] = {}
        for at in np.argsort(losses, kind="stable"):
            tree = (*beam[parents[at]], tuple(splits[at].tolist()))
            # Trees that differ only a little in their cuts would crowd out all others.
            rough = self._leaves(
                tuple((leaf, column, cut // _SPREAD) for leaf, column, cut in tree)
            )
            if frozenset(rough) not in found and self._is_wide(tree):
                found[frozenset(rough)] = tree
            if len(found) == _BEAM:
                break
        return list(found.values())

    def _children(self, tree: Tree, budget: Budget) -> tuple[Floats, Indices]:
        """The losses of a tree's best further splits, and those splits."""
        leaves = self._leaves(tree)
        offers = list(map(self._offers_of, leaves))
        owners = np.repeat(np.arange(len(leaves)), [len(own.cuts) for own in offers])
        splits = np.column_stack([owners, np.vstack([own.cuts for own in offers])])
        losses = np.zeros(len(splits))
        for at, view in enumerate(self._search.rows.views(np.array([own.sums for own in offers]))):
            covariance, contrasts = (
                view.covariance(),
                np.vstack([own.contrasts[at] for own in offers]),
            )
            solved = contrasts @ covariance
            left = covariance[0, 0] - solved[:, 0] ** 2 / (1 + (solved * contrasts).sum(axis=1))
            losses += view.weight * np.log(np.maximum(left, 1e-14 * abs(covariance[0, 0])))
        ranked = np.argsort(losses)
        if len(budget) > 1:
            channels = np.array([one.channel for one in leaves])
            ranked = ranked[(np.bincount(channels) < budget)[channels[owners[ranked]]]]
        return losses[ranked[: _BEAM * _SPREAD]], splits[ranked[: _BEAM * _SPREAD]]

    def _offers_of(self, leaf: Leaf) -> _Offers:
        if leaf not in self._offers:
            rows, last = self._search.rows, self._last[leaf.channel]
            sums = rows.in_box(*leaf)
            low, high = np.cumsum(sums[:, :-1], axis=1), np.cumsum(sums[:, :0:-1], axis=1)[:, ::-1]
            is_offered = self._search.is_allowed(low) & self._search.is_allowed(high)
            if last is not None and leaf.ends[last] != self._roots[0].ends[last]:
                is_offered &= np.arange(len(sums))[:, None] == last
            contrasts = [
                (a.means - b.means)
                * np.sqrt(np.abs(a.variances * b.variances / (a.variances + b.variances)))[:, None]
                for a, b in zip(
                    rows.views(low[is_offered]), rows.views(high[is_offered]), strict=True
                )
            ]
            self._offers[leaf] = _Offers(sums[0].sum(axis=0), np.argwhere(is_offered), contrasts)
        return self._offers[leaf]
