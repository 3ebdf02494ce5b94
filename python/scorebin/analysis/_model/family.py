"""Models that differ in their signals, as one family of hypotheses."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from scorebin.errors import ContractError
from scorebin.likelihood._templates import Channel, ProcessTemplate, Templates


def family_of(members: Mapping[str, Templates]) -> Templates:
    """The backgrounds of the first, and each member's signal under its name."""
    (first_name, first), *_ = members.items()
    parameters = {name: one.parameters[0]._replace(name=name) for name, one in members.items()}
    samples: dict[str, list[ProcessTemplate]] = {channel.name: [] for channel in first.channels}
    for at, (name, member) in enumerate(members.items()):
        if len(member.interests) > 1:
            raise ContractError("each of several hypotheses must have one strength")
        if list(map(_backgrounds, member.channels)) != list(map(_backgrounds, first.channels)):
            raise ContractError(
                f"the hypotheses {first_name!r} and {name!r} differ in their bins or backgrounds"
            )
        for parameter in member.parameters[1:]:
            parameters.setdefault(parameter.name, parameter)
        known = {title: place for place, title in enumerate(parameters)}
        places = np.array([at, *(known[one.name] for one in member.parameters[1:])])
        for channel in member.channels:
            samples[channel.name] += [
                one.renumbered(places)._replace(
                    process=f"{one.process} {name}" if 0 in one.factors else one.process
                )
                for one in channel.samples
                if 0 in one.factors or not at
            ]
    every = [one for own in samples.values() for one in own]
    signal = {one.process for one in every if min(one.factors, default=len(members)) < len(members)}
    return replace(
        first,
        parameters=tuple(parameters.values()),
        channels=tuple(c._replace(samples=tuple(samples[c.name])) for c in first.channels),
        processes=tuple(sorted({one.process for one in every})),
        signal=tuple(sorted(signal)),
        family=first.parameters[0].name,
    )


def _backgrounds(channel: Channel) -> tuple[str, int, dict[str, list[float]]]:
    yields = {one.process: one.yields.tolist() for one in channel.samples if 0 not in one.factors}
    return channel.name, channel.n_bins, yields
