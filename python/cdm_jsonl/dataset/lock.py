"""A local dataset's hidden folder, and the lock under which runs take turns in it."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cdm_jsonl.dataset.names import HIDDEN_FOLDER

logger = logging.getLogger(__name__)


@contextmanager
def locked_scratch(dataset: Path) -> Iterator[Path]:
    """Wait for other runs, then give an empty scratch folder on the dataset's own file system.

    Afterwards nothing is left, unless there is a journal that could not be settled.
    """
    hidden = dataset / HIDDEN_FOLDER
    scratch = hidden / "scratch"
    made_here = [hidden] if dataset.exists() else [hidden, dataset]
    try:
        with _locked(hidden / "lock"):
            try:
                shutil.rmtree(scratch, ignore_errors=True)  # what a killed run left
                scratch.mkdir()
                yield scratch
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    finally:
        for folder in made_here:
            with suppress(OSError):  # not empty
                folder.rmdir()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The system releases the lock of a process that dies, so none is ever stale."""
    import fcntl

    while True:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except FileNotFoundError:  # a run that just ended removed the folder
            continue
        except FileExistsError as error:
            if os.path.lexists(error.filename) and not Path(error.filename).is_dir():
                raise
            continue  # as above, between the two steps of `mkdir`
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                logger.warning("Waiting for another run on %s", path.parent.parent)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            # The last holder removes the file, and a lock on a removed file keeps nobody out.
            if _is_same_file(descriptor, path):
                try:
                    yield
                finally:
                    with suppress(OSError):
                        path.unlink()
                return
        finally:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would not release it if a transform has forked
            os.close(descriptor)


def _is_same_file(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False
