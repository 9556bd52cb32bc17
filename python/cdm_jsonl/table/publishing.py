"""How `convert` replaces a table and its side files as one set, whenever it may be killed.

No rename moves several files. So the earlier table leaves first and the new one comes last, and a table only ever
stands beside its own side files. The earlier files wait in the run's scratch folder, from where they can be put back.
A store has no renames, so there the side files are only uploaded before the table.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from cdm_jsonl._native import ERRORS, PRUNED, REJECTED
from cdm_jsonl.files.disk import make_folder, sync_folder
from cdm_jsonl.files.folders import Folder, LocalFolder
from cdm_jsonl.files.outputs import Output
from cdm_jsonl.files.temporary import temporary_folder
from cdm_jsonl.table.formats import holds_lines

_LOCK = "lock"
# The folder of the earlier files, while they move into it and once all have.
_LEAVING, _LEFT = "leaving", "left"


def side_names(name: str) -> dict[str, str]:
    """By side table. Readers of a folder of Parquet files pass over names that start with `_`."""
    suffix = ".parquet" if holds_lines(name) else ""
    return {table: f"{table}/{name}{suffix}" for table in (REJECTED, ERRORS, PRUNED)}


def scratch_for(output: Output) -> AbstractContextManager[Scratch | Upload]:
    return Upload.to(output.folder) if output.folder.fs else Scratch.beside(Path(output.folder.path(output.name)))


class Upload:
    """As `Scratch`, for an output behind a URL."""

    def __init__(self, path: Path, folder: Folder) -> None:
        self._path, self._folder = path, folder

    @classmethod
    @contextmanager
    def to(cls, folder: Folder) -> Iterator[Upload]:
        with temporary_folder() as path:
            yield cls(path, folder)

    def emptied(self) -> Path:
        return _emptied(self._path)

    def publish(self, name: str, table: str | None, sides: Mapping[str, str]) -> None:
        names = side_names(name)
        self._folder.move_in({names[side]: path for side, path in sides.items()} | ({name: table} if table else {}))
        stale = (own for side, own in names.items() if side not in sides)
        self._folder.remove(list(filter(self._folder.exists, stale)))


def _emptied(folder: Path) -> Path:
    for path in folder.iterdir():
        if path.name != _LOCK:
            path.unlink()
    return folder


class Scratch:
    """One run's hidden folder, beside the output so that publishing is a rename within one file system."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._folder = LocalFolder(path.parent.parent)

    @classmethod
    @contextmanager
    def beside(cls, output: Path) -> Iterator[Scratch]:
        """It first clears up after runs that were killed in the same folder."""
        make_folder(output.parent)
        # One for each user, since nobody else may enter it.
        hidden = output.absolute().with_name(f".cdm-jsonl-{os.getuid() if os.name == 'posix' else 0}")
        scratch = cls(hidden / os.urandom(8).hex())
        own_lock = None
        try:
            with _turn(hidden):
                for path in hidden.iterdir():
                    if path.name != _LOCK:
                        cls(path)._clear_if_abandoned()
                scratch._path.mkdir()
                own_lock = _lock(scratch._path / _LOCK, wait=True)
            yield scratch
        finally:
            try:
                with suppress(OSError):  # the earlier files then wait for the next run
                    scratch._clear()
                    hidden.rmdir()
            finally:
                _unlock(own_lock)

    def emptied(self) -> Path:
        """The folder for the engine to write in, without the parts of an earlier attempt."""
        return _emptied(self._path)

    def publish(self, name: str, table: str | None, sides: Mapping[str, str]) -> None:
        """Give the finished files their names. With no `table`, only the side files are replaced."""
        with _turn(self._path.parent):
            names = side_names(name)
            earlier = [side for side in names.values() if os.path.lexists(self._folder.path(side))]
            new = {names[side]: path for side, path in sides.items()}
            if table is None:
                self._folder.remove(side for side in earlier if side not in new)
                self._folder.move_in(new)
                return
            if not earlier and not new:
                self._folder.move_in({name: table})
                return
            try:
                if (self._folder.root / name).exists():
                    self._set_aside([name, *earlier], {name: table, **new})
                self._folder.remove(side for side in earlier if side not in new)
                self._folder.move_in(new)
                self._folder.move_in({name: table})
            finally:
                self._put_back()

    def _set_aside(self, names: list[str], successors: Mapping[str, str]) -> None:
        leaving = self._path / _LEAVING
        for name in names:
            if name in successors:
                with suppress(FileNotFoundError):  # a broken link
                    shutil.copymode(self._folder.root / name, successors[name])
            (leaving / name).parent.mkdir(exist_ok=True)
            shutil.move(self._folder.root / name, leaving / name)
        leaving.rename(self._path / _LEFT)
        sync_folder(self._path)

    def _put_back(self) -> None:
        """Restore the earlier set, unless a table has taken its place. This too may be killed, and done again."""
        leaving, left = self._path / _LEAVING, self._path / _LEFT
        kept = left if left.exists() else leaving
        if not kept.exists():
            return
        name = next((path.name for path in kept.iterdir() if path.is_file()), None)
        if name is not None and not os.path.lexists(self._folder.root / name):
            sides = side_names(name).values()
            if kept == left:
                self._folder.remove(sides)
                left.rename(leaving)
            self._folder.move_in({side: str(leaving / side) for side in sides if (leaving / side).exists()})
            self._folder.move_in({name: str(leaving / name)})
        elif name is not None:
            (kept / name).unlink()  # before its side files, so that it can never come back without them

    def _clear(self) -> None:
        self._put_back()
        shutil.rmtree(self._path, ignore_errors=True)

    def _clear_if_abandoned(self) -> None:
        if (lock := _lock(self._path / _LOCK, wait=False)) is not None:
            try:
                self._clear()
            finally:
                _unlock(lock)


@contextmanager
def _turn(hidden: Path) -> Iterator[None]:
    """Runs in one folder take turns to start and to publish."""
    lock = None
    # A run that ends removes the folder, which the file of the lock then prevents.
    while lock is None:
        with suppress(FileExistsError):
            hidden.mkdir(0o700)
        lock = _lock(hidden / _LOCK, wait=True)
    try:
        yield
    finally:
        with suppress(OSError):
            (hidden / _LOCK).unlink()
        _unlock(lock)


def _lock(path: Path, *, wait: bool) -> int | None:
    """A descriptor that holds the lock until its process dies. None if another holds it, or the file was removed."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except FileNotFoundError, NotADirectoryError:
        if os.path.lexists(path.parent) and not path.parent.is_dir() and wait:
            raise
        return None
    is_held = False
    try:
        try:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except ImportError, OSError:
            # Where there are no locks, a run goes ahead, and takes every other to be alive.
            if not wait:
                return None
        with suppress(FileNotFoundError):
            is_held = os.path.samestat(os.fstat(descriptor), path.stat())
        return descriptor if is_held else None
    finally:
        if not is_held:
            os.close(descriptor)


def _unlock(descriptor: int | None) -> None:
    if descriptor is not None:
        with suppress(ImportError, OSError):
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would not release it if the process has forked
        os.close(descriptor)
