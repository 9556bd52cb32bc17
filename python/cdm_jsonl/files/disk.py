"""Local paths, and making what is written to them survive a power cut."""

import errno
import os
from pathlib import Path

# Plain strings where a path is handled once for each input file.
# ruff: noqa: PTH100, PTH111, PTH118


def as_text(value: object) -> str:
    """A path as it is, or a string stripped."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if not isinstance(value, str):
        raise ValueError(f"Input should be a string or a path, not {type(value).__name__}")
    return value.strip()


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. `Path.expanduser` would raise for a name that merely starts with one."""
    return Path(os.path.expanduser(path))


def absolute_path(path: str) -> str:
    """A link keeps its own name. Unlike `os.path.abspath`, this leaves `link/..` where the system does."""
    if ".." in path:
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder), name)
    return os.path.abspath(path)


def local_version(file: str | int) -> tuple[int, ...]:
    """A value that changes when the file at a path or a descriptor does. It starts with the size."""
    status = os.stat(file)  # noqa: PTH116
    return status.st_size, status.st_mtime_ns, status.st_ino


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """A rename is durable only once its folder is synced, and a new folder once its parent is."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # A write-only folder cannot be opened, nor can any on Windows, and some network file systems sync none.
        if error.errno not in (errno.EACCES, errno.EINVAL):
            raise


def make_folder(folder: Path, *, exist_ok: bool = True) -> None:
    """With its parents, durably."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=exist_ok)
    for each in missing:
        sync_folder(each.parent)
