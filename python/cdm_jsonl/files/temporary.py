"""Folders in the system's temporary folder, which do not outlast a killed run for long."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TEMPORARY_PREFIX = "cdm_jsonl-"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """An empty one. It holds a lock while it is in use, so the next call removes one that a killed run left."""
    with tempfile.TemporaryDirectory(prefix=_TEMPORARY_PREFIX, ignore_cleanup_errors=True) as name:
        root = Path(name)
        (root / "scratch").mkdir()
        with (root / "new-lock").open("w") as lock:
            if sys.platform != "win32" and _try_to_lock(lock.fileno()):
                (root / "new-lock").rename(root / _lock_name())
                _remove_abandoned(root)
            yield root / "scratch"


def _lock_name() -> str:
    """On a shared disk, one machine may not see the locks of another."""
    return f"lock-of-{os.uname().nodename.replace('/', '_')}"


def _remove_abandoned(own: Path) -> None:
    for folder in own.parent.glob(f"{_TEMPORARY_PREFIX}*"):
        with suppress(OSError):  # it has no lock yet, or has just gone
            if folder != own and folder.lstat().st_uid == os.getuid():
                with (folder / _lock_name()).open("r+") as lock:
                    if _try_to_lock(lock.fileno()):
                        shutil.rmtree(folder / "scratch", ignore_errors=True)  # the lock must be the last to go
                        shutil.rmtree(folder)


def _try_to_lock(descriptor: int) -> bool:
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
