"""Penalties on the dependence between a classifier's output and a nuisance."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from scorebin._base.edges import bin_of
from scorebin._base.input import as_vector
from scorebin._base.settings import as_integer
from scorebin._base.types import Floats, Labels
from scorebin.decorrelation._distance import value_and_gradients
from scorebin.decorrelation._groups import as_bins, equal_weight_edges
from scorebin.decorrelation._torch.batch import constant, flattened, like, on_host
from scorebin.errors import ContractError

# The running sums are taken a stretch at a time, so that they stay in the cache.
_WALK_NUMBERS = 1 << 15


class _DistanceCorrelation(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, output: Tensor, nuisance: Any, values: Floats, weights: Floats) -> Tensor:
        """``nuisance`` only ties the result into the graph; ``values`` holds its numbers."""
        value, by_output, by_nuisance = value_and_gradients(
            on_host(output), values, weights, ctx.needs_input_grad[:2], ("output", "nuisance")
        )
        if by_nuisance is not None:
            by_nuisance = by_nuisance.reshape(-1, *nuisance.shape).sum(axis=0)
        ctx.gradients = [
            None if gradient is None else like(gradient, model)
            for gradient, model in ((by_output, output), (by_nuisance, nuisance))
        ]
        ctx.save_for_backward(*(each for each in (output, nuisance) if isinstance(each, Tensor)))
        return output.new_tensor(value)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        scaled = (
            None if each is None else _LastDerivative.apply(each, *inputs) * upstream.to(each)
            for each in ctx.gradients
        )
        return *scaled, None, None


class _LastDerivative(torch.autograd.Function):
    """A gradient that depends on the inputs, and refuses to be differentiated by them."""

    @staticmethod
    def forward(ctx: Any, gradient: Tensor, *inputs: Tensor) -> Tensor:
        return gradient.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> None:
        raise NotImplementedError("DisCo has no second derivative: use Flatness or MoDe")


class DisCo(nn.Module):
    """The squared distance correlation between a classifier's output and a nuisance.

    The value and the gradient are computed on the CPU in float64, in O(n log n) time, and returned
    on the output's device. The nuisance may need a gradient too, as when it is a second network's
    output. Asking for a second derivative raises an error.
    """

    def forward(self, output: Tensor, nuisance: Any, weights: Any = None) -> Tensor:
        """The penalty of one batch.

        Parameters
        ----------
        output
            The classifier's output, of shape [N] or [N, 1].
        nuisance
            One value for each event, or for each column of ``weights``.
        weights
            Signed event weights of shape [N], or [N, K] for K variations of the same events.
        """
        output, values, weights = flattened(output, on_host(nuisance), weights)
        penalty: Tensor = _DistanceCorrelation.apply(output, nuisance, values, weights)
        return penalty


class MoDe(nn.Module):
    """Moment decorrelation: lets the output depend on the nuisance as a polynomial, and no more.

    The penalty is ``sum_m b_m integral (F_m(s) - P_m(s))^2 ds``. Here ``F_m`` is the cumulative
    distribution of the output in nuisance bin ``m``, ``b_m`` that bin's share of the weight, and
    ``P_m`` the least-squares fit of a polynomial in the nuisance to the ``F_m``. The integral is
    exact, and the gradient is the derivative of that value.

    Parameters
    ----------
    order
        The polynomial's degree. A nuisance with no more than ``order + 1`` values is fitted
        exactly, and gives 0.
    bins
        The edges of the nuisance's bins, or their number. A number gives bins of similar weight
        in each batch.
    """

    def __init__(self, order: int = 1, bins: int | ArrayLike = 16) -> None:
        super().__init__()
        self.order = as_integer(order, "order", 0, 4094)
        self.bins = as_bins(bins)
        n_bins = self.bins if isinstance(self.bins, int) else len(self.bins) + 1
        if n_bins <= self.order + 1:
            raise ContractError(f"order {self.order} needs at least {self.order + 2} bins")

    def forward(self, output: Tensor, nuisance: Any, weights: Any = None) -> Tensor:
        """The penalty of one batch. The arguments are those of `DisCo.forward`."""
        output, values, weights = flattened(output, constant(nuisance, "nuisance"), weights)
        order = np.argsort(as_vector(on_host(output), "output"))
        shares = weights / weights.sum()
        edges = self.bins
        if isinstance(edges, int):
            edges = equal_weight_edges(values, shares, edges)
        index = bin_of(values, edges)
        heights = _squared_walk(self._residuals(values, shares, index), index[order], shares[order])
        # The integrand is constant between neighbouring outputs, so the penalty is linear in them.
        # Its gradient is a difference of nearly equal heights, which half precision cannot hold.
        wide = output.to(torch.promote_types(output.dtype, torch.float32))
        gaps = wide[torch.as_tensor(order, device=output.device)].diff()
        return (gaps * like(heights[:-1], wide)).sum().to(output.dtype)

    def _residuals(self, values: Floats, shares: Floats, index: Labels) -> Floats:
        """What a unit share in each bin adds to ``sqrt(b_m) (F_m - P_m)``, in a rotated basis."""
        bin_shares = np.bincount(index, shares)
        used = np.bincount(index, np.abs(shares)) > 0
        if (impossible := np.flatnonzero(used & (bin_shares <= 0))).size:
            raise ContractError(
                f"nuisance bin {impossible[0]} has no positive net weight in this batch, and so no "
                "distribution: use wider bins or larger batches, or give bins as a number"
            )
        root = np.sqrt(bin_shares[used])
        counted = values[shares != 0]
        low, high = counted.min(), counted.max()
        position = 2 * (values.clip(low, high) - low) / (high - low or 1) - 1
        polynomials = np.polynomial.legendre.legvander(position, self.order)
        # With each polynomial's mean in the bin, a polynomial dependence is fitted exactly.
        design = np.stack([np.bincount(index, shares * each)[used] for each in polynomials.T], 1)
        basis = np.linalg.qr(design / root[:, None], mode="complete").Q
        residual = np.zeros((len(used), max(len(root) - self.order - 1, 0)))
        residual[used] = basis[:, self.order + 1 :] / root[:, None]
        return residual


def _squared_walk(steps: Floats, index: Labels, shares: Floats) -> Floats:
    """The squared length of each running sum of ``shares * steps[index]``."""
    heights, position = np.empty(len(index)), np.zeros(steps.shape[1])
    size = _WALK_NUMBERS // len(steps)
    for start in range(0, len(index), size):
        rows = slice(start, start + size)
        walk = steps.take(index[rows], axis=0)
        walk *= shares[rows, None]
        walk[0] += position
        position = np.cumsum(walk, axis=0, out=walk)[-1]
        heights[rows] = np.einsum("ij,ij->i", walk, walk)
    return heights


class Flatness(MoDe):
    """The flatness penalty ``sum_m b_m integral (F_m(s) - F(s))^2 ds``: `MoDe` of order 0.

    Parameters
    ----------
    bins
        As for `MoDe`.
    """

    def __init__(self, bins: int | ArrayLike = 16) -> None:
        super().__init__(0, bins)
