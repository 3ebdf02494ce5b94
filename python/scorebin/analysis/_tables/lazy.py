"""Dask tables of events for `scorebin.analysis`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from scorebin._base.dask.blocks import Blocks, lazy_labels, names_of
from scorebin._base.types import Labels
from scorebin._scores.lazy.sample import picked
from scorebin.analysis._tables.rows import EventRows

T = TypeVar("T")

# Row numbers seed the folds, so each partition gets a range of its own.
_ROWS_PER_PARTITION = 1 << 40


class LazyEvents:
    """An `EventTable` whose blocks are Dask's partitions."""

    def __init__(self, events: Any, title: str) -> None:
        names = names_of(events)
        if names is None:
            raise TypeError(
                f"{title} must have named columns, like a Dask frame or a dict of Dask arrays"
            )
        self.names, self._events, self._title = names, events, title

    def reduce(
        self, columns: Sequence[str], work: Callable[[EventRows], T], combine: Callable[[T, T], T]
    ) -> T:
        title = self._title
        # Even a pass that reads no column has to count the rows.
        columns = list(dict.fromkeys(columns)) or self.names[:1]
        result = Blocks(events=picked(self._events, columns, title)).reduce(
            lambda block, number: work(
                EventRows(block["events"], title, number * _ROWS_PER_PARTITION)
            ),
            combine,
        )
        return (
            work(EventRows(dict.fromkeys(columns, np.empty(0)), title))
            if result is None
            else result
        )


def predict(events: Any, columns: Sequence[str], label: Callable[[Any], Labels]) -> Any:
    return lazy_labels(
        picked(events, dict.fromkeys(columns), "events") if columns else events, label
    )
