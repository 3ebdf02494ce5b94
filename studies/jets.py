"""One generator's W and QCD jets, as the trainer and the audit take them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorebin.audit import Sample
from studies.tables import Floats, Table, load

Output = Callable[[Floats], NDArray[Any]]


class Jets(NamedTuple):
    w: Table
    qcd: Table

    @classmethod
    def load(cls, generator: str, *, training: bool = False) -> "Jets":
        return cls(*(load(f"{generator}_{kind}", training=training) for kind in cls._fields))


def pooled(tables: Sequence[Table]) -> tuple[Floats, NDArray[np.intp], Floats]:
    """The features, each row's table, and weights that add up to one in each table."""
    return (
        np.vstack([table.features for table in tables]),
        np.repeat(np.arange(len(tables)), [len(table.weights) for table in tables]),
        np.concatenate([table.weights / table.weights.sum() for table in tables]),
    )


def sample(output: Output, jets: Jets) -> Sample:
    return Sample(
        output(jets.w.features), output(jets.qcd.features), jets.w.weights, jets.qcd.weights
    )
