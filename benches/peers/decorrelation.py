"""Distance correlation against the `dcor` package and the dense formula in PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial

import dcor
import numpy as np
import torch

from benches.peers.timing import Row, timed
from scorebin.decorrelation import DisCo, distance_correlation

Penalty = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def dense(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    def centred(values: torch.Tensor) -> torch.Tensor:
        distances = (values[:, None] - values).abs()
        means = distances.mean(dim=0)
        return distances - means - (means - means.mean())[:, None]

    a, b = centred(x), centred(y)
    return (a * b).mean() / ((a * a).mean() * (b * b).mean()).sqrt()


def gradient(penalty: Penalty, output: torch.Tensor, nuisance: torch.Tensor) -> torch.Tensor:
    return torch.autograd.grad(penalty(output, nuisance), output)[0]


def rows() -> Iterator[Row]:
    x, noise = np.random.default_rng(0).normal(size=(2, 1_000_000))
    y = x**2 + noise

    batch = torch.tensor(x[:8192]).float().requires_grad_(), torch.tensor(y[:8192]).float()
    seconds, ours = timed(partial(gradient, DisCo(), *batch))
    peer_seconds, theirs = timed(partial(gradient, dense, *batch))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-8)
    case = "forward and backward, batch of 8,192, float32"
    yield Row("DisCo", case, seconds, "dense PyTorch", peer_seconds, 50)

    seconds, value = timed(partial(distance_correlation, x, y))
    peer_seconds, peer_value = min(
        timed(partial(dcor.distance_correlation_sqr, x, y, method=method))
        for method in ("mergesort", "avl")
    )
    np.testing.assert_allclose(value, peer_value, rtol=1e-8)
    yield Row("distance_correlation", "1,000,000 rows", seconds, "dcor", peer_seconds, 2)
