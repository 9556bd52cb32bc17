"""Making a record for each of very many files, quickly."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any


def as_records[Record: tuple[Any, ...]](record_type: type[Record], rows: Iterable[Iterable[Any]]) -> Iterator[Record]:
    """A named tuple's own constructor is Python code, which this skips. Each row must have every field."""
    return map(partial(tuple.__new__, record_type), rows)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Records hold no cycles, so looking for some among them is wasted time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
