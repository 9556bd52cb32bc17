"""Making zip and tar files."""

import io
import tarfile
import warnings
import zipfile
from compression import zstd
from pathlib import Path


def pack(name, members):
    """From a dict, or from pairs if a name comes twice."""
    path, pairs = Path(name), members.items() if isinstance(members, dict) else members
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path, "w") as archive, warnings.catch_warnings(action="ignore"):
            for member, content in pairs:
                archive.writestr(member, content)
        return str(name)
    codec = {".gz": "gz", ".tgz": "gz", ".bz2": "bz2", ".xz": "xz"}.get(path.suffix, "")
    with tarfile.open(path, f"w:{codec}", **({"compresslevel": 1} if codec == "gz" else {})) as archive:
        for member, content in pairs:
            info = tarfile.TarInfo(member)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    if path.suffix == ".zst":
        path.write_bytes(zstd.compress(path.read_bytes()))
    return str(name)
