"""What sharing one binning costs each of several hypotheses or strengths."""

from dataclasses import replace

import numpy as np

from scorebin._base.progress import counted
from scorebin._base.types import Floats
from scorebin.analysis._search.search import Choice, Search, choose

_ROUNDS = 12


def member_losses(shared: Choice, *, worst_case: bool) -> tuple[Choice, Floats]:
    """Each member's figure over that of its own best bins, with as many of them.

    With ``worst_case`` the members that lose most gain weight, and the best round is kept.
    """
    request, budget = shared.winner.request, shared.winner.budget

    def chosen(weights: Floats) -> Choice:
        objective = replace(request.objective, weights=tuple(weights / weights.sum()))
        return choose(Search(request._replace(objective=objective), sum(budget)).trials(budget))

    def figures(choice: Choice) -> Floats:
        return choice.winner.training(request.objective).figures

    rounds = [(shared, figures(shared))]
    size = len(rounds[0][1])
    alone = (chosen(one).winner for one in counted(list(np.eye(size))))
    own = np.array([trial.trained.figure for trial in alone])
    weights = np.ones(size)
    for done in range(_ROUNDS * worst_case):
        losses = np.log(rounds[-1][1] / own)
        weights *= np.exp(
            (losses - losses.max()) / (np.ptp(losses) + 1e-3) * 1.5 / np.sqrt(1 + done)
        )
        rounds.append((choice := chosen(weights), figures(choice)))
    own = np.min([own, *(found for _, found in rounds)], axis=0)
    best, found = min(rounds, key=lambda one: (one[1] / own).max())
    return best, found / own
