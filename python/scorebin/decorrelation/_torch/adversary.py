"""An adversary that guesses the nuisance from the classifier's output."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from scorebin._base.settings import as_choice, as_number
from scorebin._base.types import Floats
from scorebin.decorrelation._groups import as_binary
from scorebin.decorrelation._torch.batch import (
    as_output,
    constant,
    like,
    nuisance_table,
    on_host,
    weight_table,
)
from scorebin.decorrelation._torch.classifier import perceptron


def reverse_gradient(values: Tensor, factor: float = 1.0) -> Tensor:
    """The identity, with the gradient multiplied by ``-factor`` on its way back."""
    frozen = values.detach()
    return frozen - factor * (values - frozen)


class Adversary(nn.Module):
    """A network that guesses the nuisance from the classifier's output and the class label.

    Add its loss to the classifier's, and give both networks' parameters to one optimiser. The
    adversary then descends on that loss, while the classifier climbs it.

    Parameters
    ----------
    kind
        ``"two-point"`` for a nuisance of 0 or 1, with cross-entropy; ``"continuous"`` for any
        other, with the squared error in the nuisance's own units.
    hidden
        The widths of the hidden ReLU layers.
    reversal
        The gradient that reaches the classifier is multiplied by ``-reversal``.
    """

    def __init__(
        self,
        kind: Literal["two-point", "continuous"] = "two-point",
        *,
        hidden: Sequence[int] = (50,) * 5,
        reversal: float = 10.0,
    ) -> None:
        super().__init__()
        self.kind = as_choice(kind, "kind", ("two-point", "continuous"))
        self.reversal = as_number(reversal, "reversal")
        self.network = perceptron(2, hidden)

    def forward(
        self, output: Tensor, nuisance: Any, weights: Any = None, *, labels: Any = None
    ) -> Tensor:
        """The adversary's weighted mean loss on one batch.

        Parameters
        ----------
        output, nuisance, weights
            As for `DisCo.forward`.
        labels
            1 for signal, 0 for background. Leave it out if the batch holds one class.
        """
        output = as_output(output)
        table = weight_table(weights, len(output))
        values = nuisance_table(constant(nuisance, "nuisance"), table)
        classes = np.zeros(len(output))
        if labels is not None:
            classes += as_binary(on_host(labels), "labels", len(output), "0 or 1")
        moments = self.moments(values, table / table.sum())
        return self.summed_loss(output, like(classes, output), like(moments, output))

    def moments(self, values: Floats, weights: Floats) -> Floats:
        """Each event's sums of ``w``, ``w z`` and ``w z^2`` over its variations ``z``.

        The guess is the same for all variations of an event, so the loss needs nothing else.
        """
        if self.kind == "two-point":
            as_binary(values.reshape(-1), "a two-point nuisance", None, "0 or 1")
        return np.stack([(weights * values**power).sum(axis=1) for power in range(3)], axis=1)

    def summed_loss(self, output: Tensor, labels: Tensor, moments: Tensor) -> Tensor:
        """The loss summed over events, from their `moments`."""
        inputs = torch.stack([reverse_gradient(output, self.reversal), labels], dim=1)
        guess: Tensor = self.network(inputs).squeeze(1)
        weight, first, second = moments.unbind(1)
        if self.kind == "two-point":
            return (weight * nn.functional.softplus(guess) - first * guess).sum()
        return ((weight * guess - 2 * first) * guess + second).sum()
