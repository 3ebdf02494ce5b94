"""Make a classifier's output independent of a nuisance.

`ConditionalQuantile`, `planing_weights` and `distance_correlation` work without PyTorch. The other
names need it, the ``torch`` extra, and import it on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scorebin._base.extras import needs_extra
from scorebin.decorrelation._distance import distance_correlation
from scorebin.decorrelation._planing import planing_weights
from scorebin.decorrelation._quantile import ConditionalQuantile

if TYPE_CHECKING:
    from scorebin.decorrelation._torch import (
        Adversary,
        Classifier,
        DisCo,
        Flatness,
        MoDe,
        reverse_gradient,
        train_classifier,
    )

__all__ = [
    "Adversary",
    "Classifier",
    "ConditionalQuantile",
    "DisCo",
    "Flatness",
    "MoDe",
    "distance_correlation",
    "planing_weights",
    "reverse_gradient",
    "train_classifier",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("torch"):
        return getattr(import_module(f"{__name__}._torch"), name)
