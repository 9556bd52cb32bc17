"""The local file system as dlt is given it. dlt's own writes in place and syncs nothing."""

import os
import secrets
import shutil
import stat
from pathlib import Path

from fsspec.implementations.local import LocalFileSystem

from cdm_jsonl.files.disk import make_folder, sync_file
from cdm_jsonl.files.folders import LocalFolder


class SafeDisk(LocalFileSystem):  # type: ignore[misc]
    """No crash leaves half a file, or a record without its rows. Files are finished in the folder `temporary`."""

    cachable = False

    def __init__(self, temporary: str) -> None:
        super().__init__()
        self._temporary = Path(temporary)

    def makedirs(self, path: str, exist_ok: bool = True) -> None:
        """dlt would refuse the folder of a first run that died early."""
        make_folder(Path(path))

    def pipe_file(self, path: str, value: bytes, mode: str = "overwrite") -> None:
        via = self._temporary / f"{secrets.token_hex(4)}.tmp"
        LocalFolder(Path(path).parent).write(Path(path).name, value, exclusive=mode == "create", via=via)

    def write_text(self, path: str, value: str, encoding: str) -> None:
        self.pipe_file(path, value.encode(encoding))

    def put_file(self, path1: str, path2: str) -> None:
        source, target = Path(path1), Path(path2)
        via = self._temporary / f"{source.name}.tmp"
        make_folder(via.parent)
        if not _link(source, via):
            shutil.copyfile(source, via)
        sync_file(via)
        LocalFolder(target.parent).move_in({target.name: str(via)})


def _link(source: Path, target: Path) -> bool:
    """False if it cannot be done, or if a new file would take a group or an ACL from the folder, as a link does not."""
    try:
        attributes = os.listxattr(target.parent) if hasattr(os, "listxattr") else []
        if target.parent.stat().st_mode & stat.S_ISGID or any("acl" in name for name in attributes):
            return False
        os.link(source, target)
    except OSError:
        return False
    return True
