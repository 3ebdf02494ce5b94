"""Treating channels of one bin each as the bins of one channel."""

from collections.abc import Sequence

import numpy as np

from scorebin._base.types import Floats, Indices
from scorebin.errors import ContractError
from scorebin.likelihood._templates import Channel, Norms, ProcessTemplate, Shapes, SimulationError


def joined_channels(channels: Sequence[Channel], bins: Indices) -> list[Channel]:
    """A channel for each new bin, as normalisations cannot differ among the bins of one."""
    return [
        join([channel for channel, at in zip(channels, bins, strict=True) if at == new])
        for new in range(bins.max() + 1)
    ]


def join(channels: Sequence[Channel]) -> Channel:
    """The sum of some channels. Each effect has the sum's size at one standard deviation."""
    first, *others = channels
    if not others:
        return first
    name = "+".join(channel.name for channel in channels)
    by_process: dict[str, list[ProcessTemplate]] = {}
    for sample in (sample for channel in channels for sample in channel.samples):
        by_process.setdefault(sample.process, []).append(sample)
    counts = [channel.observed for channel in channels if channel.observed is not None]
    observed = np.sum(counts, axis=0) if len(counts) == len(channels) else None
    return Channel(
        name, 1, tuple(_sum(own, name) for own in by_process.values()), observed, first.convention
    )


def _sum(samples: list[ProcessTemplate], channel: str) -> ProcessTemplate:
    first = samples[0]
    if any(sorted(one.factors) != sorted(first.factors) or one.bin_factors for one in samples):
        raise ContractError(
            f"{first.process!r} does not have the same free factors in all of {channel}"
        )
    sizes = np.array([abs(one.yields[0]) for one in samples]) + 1e-300
    norms: dict[int, Floats] = {}
    shapes: dict[int, Floats] = {}
    errors: dict[tuple[str, bool], SimulationError] = {}
    for one, share in zip(samples, sizes / sizes.sum(), strict=True):
        for at, down, up, _ in zip(*one.norms, strict=True):
            norms[at] = norms.get(at, 1.0) + share * (np.array([down, up]) - 1)
        for at, down, up, scale in zip(*one.shapes, strict=True):
            shapes[at] = shapes.get(at, 0.0) + scale * np.array([down, up])
        for error in one.errors:
            stem = (
                f"shapesys_{channel}_{one.process}"
                if error.kind == "poisson"
                else f"staterror_{channel}"
            )
            known = errors.get((error.kind, error.is_fixed))
            variances = error.variances + (known.variances if known else 0)
            errors[error.kind, error.is_fixed] = SimulationError(
                stem + "_fixed" * error.is_fixed, error.kind, variances, error.is_fixed
            )
    return first._replace(
        yields=np.sum([one.yields for one in samples], axis=0),
        norms=Norms.of([(at, sides[0], sides[1], np.nan) for at, sides in norms.items()]),
        shapes=Shapes.of([(at, sides[0], sides[1], 1.0) for at, sides in shapes.items()], 1),
        errors=tuple(errors.values()),
    )
