"""The PyTorch losses on one batch of all rows, and one epoch of training."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from scorebin.decorrelation import Adversary, DisCo, Flatness, MoDe, train_classifier

SHAPES = ("1e3x1x4", "1e5x8x16", "1e5x50x256", "1e6x8x16")


def calls(n_rows: int, n_columns: int, n_bins: int) -> dict[str, Callable[[], object]]:
    random = np.random.default_rng(44)
    labels, weights = random.integers(2, size=n_rows), random.lognormal(0, 0.5, n_rows)
    features = random.normal(labels[:, None] / 2, size=(n_rows, n_columns)).astype(np.float32)
    mass = features[:, 0] + random.normal(size=n_rows)
    output = torch.tensor(features[:, 0]).sigmoid().requires_grad_()
    train = partial(train_classifier, features, labels, weights, epochs=1, progress=False)
    classifier = train_classifier(features[:100], labels[:100], epochs=1)
    found: dict[str, Callable[[], object]] = {
        "predict": lambda: classifier.predict(features),
        "an epoch, batches of 100": train,
        "an epoch, batches of 2,000": partial(train, batch_size=2000),
    }
    for loss in (DisCo(), Flatness(n_bins), MoDe(2, n_bins), Adversary("continuous")):
        name = type(loss).__name__
        found[f"{name}, with gradient"] = lambda loss=loss: loss(output, mass, weights).backward()
        found[f"{name}, batches of 2,000"] = partial(
            train, batch_size=2000, nuisance=mass, decorrelation=loss
        )
    return found
