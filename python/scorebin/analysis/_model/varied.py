"""Which member of a variation changes which process. Changes have a row for each such pair."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from scorebin._base.types import Floats, Indices, Mask


@dataclass(frozen=True, eq=False)
class Varied:
    mask: Mask
    """Of shape [member, process]. The members of one variation agree."""

    def __len__(self) -> int:
        return len(self.processes)

    @cached_property
    def rows(self) -> Indices:
        """The row of each pair in the mask."""
        return np.cumsum(self.mask).reshape(self.mask.shape) - 1

    @cached_property
    def processes(self) -> Indices:
        """Each row's process."""
        return np.nonzero(self.mask)[1]

    def of(self, members: Indices | list[int] | int) -> Indices:
        """The rows of some members, in order."""
        return np.asarray(self.rows[members][self.mask[members]])

    def spread(self, values: Floats) -> Floats:
        """Values by row, as [member, process, ...] with zeros for the other pairs."""
        table = np.zeros((*self.mask.shape, *values.shape[1:]))
        table[self.mask] = values
        return table


class Varying(Protocol):
    @property
    def affected(self) -> tuple[bool, ...]:
        """For each process, whether it changes."""


def varied_by(members: Sequence[Varying], n_processes: int) -> Varied:
    return Varied(np.array([one.affected for one in members], bool).reshape(-1, n_processes))
