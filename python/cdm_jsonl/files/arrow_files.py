"""A folder's storage as pyarrow takes it."""

from typing import Any

import pyarrow as pa
import pyarrow.fs

from cdm_jsonl.files.folders import Folder, RemoteFolder
from cdm_jsonl.files.remote_files import RemoteFile
from cdm_jsonl.files.storage import Storage


def arrow_file_system(folder: Folder) -> Any:
    """pyarrow reads on threads of its own, so it gets a driver itself only if that is thread-safe."""
    if isinstance(folder, RemoteFolder) and not folder.storage.is_thread_safe:
        return pyarrow.fs.PyFileSystem(_InTurns(folder.storage))
    return folder.fs


class _InTurns(pyarrow.fs.FSSpecHandler):  # type: ignore[misc]
    def __init__(self, storage: Storage) -> None:
        super().__init__(storage.fs)
        self._storage = storage

    def get_file_info(self, paths: list[str]) -> list[Any]:
        return [self._create_file_info(path, self._storage.info(path)) for path in paths]

    def open_input_file(self, path: str) -> Any:
        return pa.PythonFile(RemoteFile(self._storage, path).open(), mode="r")

    open_input_stream = open_input_file

    def __reduce__(self) -> tuple[Any, ...]:
        return _InTurns, (self._storage,)
