"""The networks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import expit
from torch import nn

from scorebin._base.input import as_table
from scorebin._base.settings import as_integer
from scorebin._base.types import Floats
from scorebin.decorrelation._torch.batch import like, on_host
from scorebin.errors import ContractError

_PREDICTION_ROWS = 16_384


def perceptron(n_inputs: int, hidden: Sequence[int]) -> nn.Sequential:
    """ReLU layers and one linear output."""
    widths = [n_inputs, *(as_integer(width, "a hidden width", 1, 65_536) for width in hidden), 1]
    layers = [layer for shape in pairwise(widths) for layer in (nn.Linear(*shape), nn.ReLU())]
    network = nn.Sequential(*layers[:-1])
    network.apply(initialise)
    return network


def initialise(layer: nn.Module) -> None:
    """Keras's initialisation. With PyTorch's, a deep adversary starts almost blind to its input."""
    if isinstance(layer, nn.Linear):
        nn.init.xavier_uniform_(layer.weight)
        nn.init.zeros_(layer.bias)


class Classifier:
    """A trained network with its input scaling, as `train_classifier` returns it.

    Attributes
    ----------
    network
        Maps standardised features to the logit.
    centre, scale
        The features are standardised as ``(features - centre) / scale``.
    columns
        The features' names, if the training table had any.
    history
        For each epoch, the mean ``"classification"`` and ``"decorrelation"`` losses.
    """

    def __init__(
        self, network: nn.Module, centre: Floats, scale: Floats, columns: tuple[str, ...] | None
    ) -> None:
        self.network = network
        self.centre = centre
        self.scale = scale
        self.columns = columns
        self.history: dict[str, list[float]] = {"classification": [], "decorrelation": []}

    def predict(self, features: ArrayLike | Any) -> Floats:
        """The output between 0 and 1 for each row. A data frame's columns are matched by name."""
        table = as_table(on_host(features), "features", columns=self.columns).values
        if table.shape[1] != len(self.centre):
            raise ContractError(
                f"features has {table.shape[1]} columns, but {len(self.centre)} are needed"
            )
        model = next(self.network.parameters())
        chunks = np.split(table, range(_PREDICTION_ROWS, len(table), _PREDICTION_ROWS))
        with torch.no_grad():
            logits = [
                on_host(self.network(like((chunk - self.centre) / self.scale, model)))
                for chunk in chunks
            ]
        # In float32 the sigmoid would tie every logit above 17.
        return np.asarray(expit(np.concatenate(logits)[:, 0]))
