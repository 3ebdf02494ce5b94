"""Tables of events, in memory or in Dask."""

from typing import Any

from scorebin._base.lazy import is_lazy
from scorebin.analysis._tables.rows import EventRows, EventTable


def as_events(events: Any, title: str) -> EventTable:
    """Wrap a user's table."""
    if is_lazy(events):
        from scorebin.analysis._tables.lazy import LazyEvents

        return LazyEvents(events, title)
    return EventRows(events, title)
