"""What the races of a nightly feed share: the new versions to merge, and setting up without being measured."""

import multiprocessing
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from benchmarks.inputs import Stored


def write_new_versions(data: Stored, path: Path) -> int:
    """Every hundredth record again. Returns their number."""
    with Path(data.files[0]).open("rb") as file:
        lines = list(islice(file, 0, None, 100))
    path.write_bytes(b"".join(lines))
    return len(lines)


def apart(setup: Callable[..., object], *arguments: object) -> None:
    """In another process, whose memory does not count."""
    child = multiprocessing.get_context("spawn").Process(target=setup, args=arguments)
    child.start()
    child.join()
    if child.exitcode:
        raise RuntimeError("the set-up failed")


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise ValueError(f"{what}: {found}, not {expected}")
