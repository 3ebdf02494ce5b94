"""Everything that imports PyTorch."""

from scorebin.decorrelation._torch.adversary import Adversary, reverse_gradient
from scorebin.decorrelation._torch.classifier import Classifier
from scorebin.decorrelation._torch.penalties import DisCo, Flatness, MoDe
from scorebin.decorrelation._torch.training import train_classifier

__all__ = [
    "Adversary",
    "Classifier",
    "DisCo",
    "Flatness",
    "MoDe",
    "reverse_gradient",
    "train_classifier",
]
