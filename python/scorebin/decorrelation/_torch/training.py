"""The trainer."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from scorebin._base import progress as _progress
from scorebin._base.arrays import check_same_rows
from scorebin._base.input import as_table
from scorebin._base.settings import as_choice, as_flag, as_integer, as_number
from scorebin._base.threads import MAX_THREADS
from scorebin._base.types import Floats
from scorebin.decorrelation._groups import signal_mask
from scorebin.decorrelation._torch.adversary import Adversary
from scorebin.decorrelation._torch.batch import like, nuisance_table, on_host, weight_table
from scorebin.decorrelation._torch.classifier import Classifier, initialise, perceptron
from scorebin.decorrelation._torch.penalties import MoDe
from scorebin.errors import ContractError

# From the outputs of a batch and their rows in the training table to the decorrelation loss.
BatchLoss = Callable[[Tensor, Tensor], Tensor]


def train_classifier(
    features: ArrayLike | Any,
    labels: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    nuisance: ArrayLike | None = None,
    decorrelation: nn.Module | None = None,
    strength: float = 10.0,
    on: Literal["background", "signal", "both"] | None = None,
    hidden: Sequence[int] = (50, 50),
    epochs: int = 20,
    batch_size: int = 100,
    learning_rate: float = 1e-3,
    seed: int = 0,
    device: str | torch.device = "cpu",
    n_threads: int = 1,
    progress: bool = True,
) -> Classifier:
    """Train a classifier with Adam on cross-entropy plus ``strength`` times a decorrelation loss.

    The defaults are those of Ghosh and Nachman, *A Cautionary Tale of Decorrelating Theory
    Uncertainties*.

    Parameters
    ----------
    features
        An array or data frame with one row for each event. It is standardised here.
    labels
        1 for signal, 0 for background.
    weights
        Signed event weights of shape [N], or [N, K] for K variations of the same events. The
        cross-entropy sums over the variations. The classes are not rebalanced.
    nuisance
        One value for each event, or for each column of ``weights``.
    decorrelation
        A `DisCo`, `Flatness`, `MoDe` or `Adversary`, or any module called like `DisCo`. A copy is
        trained; an adversary's copy starts afresh from ``seed``.
    strength
        The factor of the decorrelation loss, lambda.
    on
        The class to decorrelate: by default both for an adversary, else the background. With
        ``"both"``, a penalty is taken in each class and summed.
    hidden
        The widths of the hidden ReLU layers.
    epochs, batch_size, learning_rate
        Settings of the optimisation. The penalties compare distributions within a batch, and work
        best with a few thousand events in it.
    seed
        Fixes the initial networks and the batches. PyTorch's global random state is left alone.
    device, n_threads
        Where PyTorch runs. Networks of the default size are fastest on one thread.
    progress
        Whether a long training shows a bar in a terminal or notebook.

    Returns
    -------
    Classifier
        Its `predict` gives the output for new events.
    """
    check_same_rows(
        {"features": features, "labels": labels, "weights": weights, "nuisance": nuisance}
    )
    table, columns, _ = as_table(on_host(features), "features")
    if (nuisance is None) != (decorrelation is None):
        raise ContractError("nuisance and decorrelation go together: give both or neither")
    if not isinstance(decorrelation, nn.Module | None):
        raise TypeError(f"decorrelation must be a module like DisCo(), not {decorrelation!r:.40}")
    variations = weight_table(on_host(weights), len(table))
    event_weights = variations.sum(axis=1)
    is_signal = signal_mask(on_host(labels), event_weights)
    if on is None:
        on = "both" if isinstance(decorrelation, Adversary) else "background"
    classes = {"background": [~is_signal], "signal": [is_signal], "both": [~is_signal, is_signal]}
    groups = classes[as_choice(on, "on", tuple(classes))]
    strength = as_number(strength, "strength", 0)
    epochs = as_integer(epochs, "epochs", 1, 10**6)
    n_batches = math.ceil(len(table) / as_integer(batch_size, "batch_size", 1, 2**31))
    learning_rate = as_number(learning_rate, "learning_rate", above=0)
    n_threads = as_integer(n_threads, "n_threads", 1, MAX_THREADS)
    random = np.random.default_rng(as_integer(seed, "seed", 0, 2**64 - 1))

    decorrelation = copy.deepcopy(decorrelation)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(random.integers(2**63)))
        network = perceptron(table.shape[1], hidden).to(device)
        if isinstance(decorrelation, Adversary):
            decorrelation.apply(initialise)
    model = next(network.parameters())
    trained = nn.ModuleList([network] if decorrelation is None else [network, decorrelation])
    optimiser = torch.optim.Adam(trained.to(model).parameters(), learning_rate, fused=True)

    classifier = Classifier(network, *_standardisation(table, event_weights), columns)
    inputs = like((table - classifier.centre) / classifier.scale, model)
    targets = like(is_signal.astype(np.float64), model)
    # Dividing by a batch's own weight instead would bias the loss, and could divide by zero.
    shares = like(event_weights / event_weights.sum() * n_batches, model)
    extra_loss: BatchLoss | None = None
    if decorrelation is not None:
        values = nuisance_table(on_host(nuisance), variations)
        chosen = variations * np.any(groups, axis=0)[:, None]
        _check_has_effect(decorrelation, len(np.unique(values[chosen != 0])))
        if isinstance(decorrelation, Adversary):
            moments = like(decorrelation.moments(values, chosen / chosen.sum() * n_batches), model)
            extra_loss = _adversary_loss(decorrelation, targets, moments)
        else:
            extra_loss = _penalty_loss(decorrelation, groups, values, variations)

    is_shown = as_flag(progress, "progress")
    bar = _progress.progress("train_classifier") if is_shown else nullcontext()
    with bar, _threads(n_threads), torch.enable_grad():
        for epoch in range(epochs):
            totals = model.new_zeros(2)
            order = torch.as_tensor(random.permutation(len(table)), device=device)
            for batch, rows in enumerate(order.tensor_split(n_batches), epoch * n_batches):
                logits = network(inputs[rows]).squeeze(1)
                loss = nn.functional.binary_cross_entropy_with_logits(
                    logits, targets[rows], shares[rows], reduction="sum"
                )
                totals[0] += loss.detach()
                if extra_loss is not None:
                    extra = extra_loss(logits.sigmoid(), rows)
                    totals[1] += extra.detach()
                    loss = loss + strength * extra
                optimiser.zero_grad()
                torch.autograd.backward(loss)
                optimiser.step()
                _progress.count_steps(batch + 1, epochs * n_batches)
            losses = _record(classifier, (totals / n_batches).tolist())
            _progress.note(", ".join(f"{name}={mean:.3g}" for name, mean in losses.items()))
    return classifier


def _standardisation(table: Floats, weights: Floats) -> tuple[Floats, Floats]:
    counted = table[weights != 0]
    spread = counted.std(axis=0)
    return counted.mean(axis=0), np.where(np.ptp(counted, axis=0) > 0, spread, 1.0)


def _check_has_effect(decorrelation: nn.Module, n_values: int) -> None:
    if n_values == 1:
        raise ContractError("the nuisance has a single value in the class to be decorrelated")
    if isinstance(decorrelation, MoDe) and n_values <= decorrelation.order + 1:
        raise ContractError(
            f"MoDe of order {decorrelation.order} fits the nuisance's {n_values} values exactly, "
            "and so would have no effect: lower the order"
        )


def _adversary_loss(adversary: Adversary, targets: Tensor, moments: Tensor) -> BatchLoss:
    return lambda output, rows: adversary.summed_loss(output, targets[rows], moments[rows])


def _penalty_loss(
    penalty: nn.Module, groups: list[NDArray[np.bool_]], values: Floats, weights: Floats
) -> BatchLoss:
    def loss(output: Tensor, rows: Tensor) -> Tensor:
        total = output.new_zeros(())
        host_rows = rows.cpu().numpy()
        for group in groups:
            positions = np.flatnonzero(group[host_rows])
            chosen = host_rows[positions]
            # A batch without a positive net weight has no distribution to compare.
            if weights[chosen].sum() > 0:
                nuisance = values[chosen, 0] if values.shape[1] == 1 else values[0].copy()
                total = total + penalty(
                    output[torch.as_tensor(positions, device=output.device)],
                    torch.from_numpy(nuisance),
                    torch.from_numpy(weights[chosen]).squeeze(1),
                )
        return total

    return loss


def _record(classifier: Classifier, means: list[float]) -> dict[str, float]:
    """Add an epoch's mean losses to the history, and stop a training that has run away."""
    losses = dict(zip(classifier.history, means, strict=True))
    for name, mean in losses.items():
        if not math.isfinite(mean):
            raise ContractError(f"the {name} loss diverged: lower learning_rate or strength")
        if mean < -1e-3:
            raise ContractError(
                f"the {name} loss fell below zero, because the network has singled out events of "
                "negative weight: train on more events, for fewer epochs or with narrower layers"
            )
        classifier.history[name].append(mean)
    return losses


@contextmanager
def _threads(n_threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(n_threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
