"""The synthetic problems of the examples, under the module name that scorequant's examples use."""

from scorebin.datasets import MixtureProblem, MixtureSample, signal_background_shape

__all__ = ["MixtureProblem", "MixtureSample", "signal_background_shape"]
