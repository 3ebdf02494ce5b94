"""Checking the tensors that a loss is given."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from scorebin._base.input import as_table, as_vector, as_weights
from scorebin._base.types import Floats
from scorebin.errors import ContractError


def on_host(values: Any) -> Any:
    """A tensor from any device as a float64 array; anything else as it is."""
    return values.detach().cpu().double().numpy() if isinstance(values, Tensor) else values


def constant(values: Any, name: str) -> Any:
    """`on_host` for an argument whose gradient would otherwise be dropped in silence."""
    if isinstance(values, Tensor) and values.requires_grad and torch.is_grad_enabled():
        raise ContractError(f"this loss has no gradient by {name}: pass {name}.detach()")
    return on_host(values)


def like(values: Floats, model: Tensor) -> Tensor:
    """An array as a tensor of the model's type, on its device."""
    return torch.tensor(values, dtype=model.dtype, device=model.device)


def as_output(output: Tensor) -> Tensor:
    """The classifier's output as a vector; a single column counts as one."""
    if not (isinstance(output, Tensor) and output.is_floating_point()):
        raise TypeError("output must be a floating-point tensor")
    if output.ndim == 0 or output.shape[1:] not in {(), (1,)} or len(output) == 0:
        raise ContractError(f"output must hold one value an event, not shape {tuple(output.shape)}")
    return output.reshape(-1)


def weight_table(weights: Any, n_events: int) -> Floats:
    """Check signed weights of shape [events] or [events, variations]; return the latter."""
    if weights is None:
        return np.ones((n_events, 1))
    table = as_table(constant(weights, "weights"), "weights").values
    if len(table) != n_events:
        raise ContractError(f"weights has {len(table):,} rows, but {n_events:,} are needed")
    as_weights(table.reshape(-1), table.size)
    return table


def nuisance_table(nuisance: Any, weights: Floats) -> Floats:
    """Check one value an event, or one a variation; return them in the `weight_table`'s shape."""
    n_events, n_variations = weights.shape
    if n_variations == 1:
        return as_vector(nuisance, "nuisance", n_events)[:, None]
    values = as_vector(nuisance, "nuisance (one value a column of weights)", n_variations)
    return np.broadcast_to(values, weights.shape)


def flattened(output: Tensor, nuisance: Any, weights: Any) -> tuple[Tensor, Floats, Floats]:
    """Three vectors with one entry for each pair of an event and a variation."""
    output = as_output(output)
    table = weight_table(weights, len(output))
    values = nuisance_table(nuisance, table)
    return output[:, None].expand(table.shape).reshape(-1), values.reshape(-1), table.reshape(-1)
