"""Choosing by held-out sigma, and undoing the luck that the winner owes to being chosen."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from scorebin._base.types import Floats
from scorebin.analysis._sums import N_HALVES, Sums, paired_error

# These follow every fluctuation of the templates, so they must win by more than the error.
FREE = ("optimised edges", "tuned score thresholds")
# A candidate whose own sigma is erratic has a large error, which must not count in its favour.
LARGEST_TIE = 0.1
# Among many budgets a small one is often level by chance, and may then fail badly on new events.
_LARGEST_BUDGET_TIE = 0.03


class Outcome(NamedTuple):
    """A candidate's held-out sigma: on all groups, without each one, and on each half of them."""

    name: str
    training_sigma: float
    sigma: float
    replicates: Floats
    halves: Floats

    @classmethod
    def of(cls, name: str, training_sigma: float, pooled: Sums) -> Self:
        replicates, halves = pooled.without_each_group().sigma(), pooled.in_each_half().sigma()
        return cls(name, training_sigma, float(pooled.total().sigma()), replicates, halves)


class Choice(NamedTuple):
    """The winner on all groups, and the winner on each half of them."""

    winner: Outcome
    by_half: list[Outcome]

    def optimism(self) -> float:
        """The factor by which winning has lowered the winner's sigma.

        Half of the groups fluctuate about the sample as the sample does about the truth, and the
        other half by as much the other way. So a half's winner leads there by twice its luck.
        """
        pairs = np.array([won.halves[[at, -1 - at]] for at, won in enumerate(self.by_half)])
        own, other = np.log(pairs[np.isfinite(pairs).all(axis=1)]).T
        return max(float(np.exp((other - own).sum() / (2 * max(len(own), 1)))), 1.0)


def best_candidate(outcomes: Sequence[Outcome], *, held_out: bool) -> Choice:
    """The least sigma, or a steady candidate that is level with it."""
    if not held_out:
        best = min(outcomes, key=lambda outcome: outcome.sigma)
        return Choice(best, [best] * N_HALVES)
    steady = [outcome for outcome in outcomes if outcome.name not in FREE]

    def pick(sigma: Callable[[Outcome], float]) -> Outcome:
        best = min(outcomes, key=sigma)
        rival = min(steady, key=sigma, default=best)
        return rival if sigma(rival) < sigma(best) * _tie(rival, best, LARGEST_TIE) else best

    return Choice(pick(_on_all), [pick(_on_half(at)) for at in range(N_HALVES)])


def first_level(choices: Sequence[Choice], tolerance: float) -> Choice:
    """The first budget's winner that is within ``tolerance``, plus the error, of the best one."""

    def pick(winners: Sequence[Outcome], sigma: Callable[[Outcome], float]) -> Outcome:
        best = min(winners, key=sigma)
        enough = sigma(best) * (1 + tolerance)
        level = (w for w in winners if sigma(w) < enough * _tie(w, best, _LARGEST_BUDGET_TIE))
        return next(level, best)

    return Choice(
        pick([choice.winner for choice in choices], _on_all),
        [pick([c.by_half[at] for c in choices], _on_half(at)) for at in range(N_HALVES)],
    )


def _on_all(outcome: Outcome) -> float:
    return outcome.sigma


def _on_half(at: int) -> Callable[[Outcome], float]:
    return lambda outcome: outcome.halves[at]


def _tie(first: Outcome, second: Outcome, largest: float) -> float:
    """The ratio of sigmas up to which two candidates are level. Equal ones always are."""
    error = min(paired_error(first.replicates, second.replicates), largest)
    return float(np.exp(error + 1e-12))
