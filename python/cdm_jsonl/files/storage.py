"""The fsspec file system behind a URL: who may use it at once, and errors that never show its credentials."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import import_module
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from cdm_jsonl.errors import needs_extra
from cdm_jsonl.files.urls import Link, Redactor, parse_url, public_name

_HTTP = {"http", "https"}
_GCS = {"gs", "gcs"}
_WITH_BUCKETS = {"s3", "abfs", *_GCS}
# Their requests all run on fsspec's one event loop, or on descriptors of their own.
_THREAD_SAFE = {"file", *_HTTP, *_WITH_BUCKETS}
CONTENT_STAMPS = ("generation", "ETag", "etag")
"""Unlike a time, which a store may give to the minute, these are sure to change with the content."""
# The most exact first.
_STAMPS = (*CONTENT_STAMPS, "LastModified", "last_modified", "Last-Modified", "mtime")

# By file system, since fsspec gives one instance to every URL with the same options.
_locks: WeakValueDictionary[int, threading.RLock] = WeakValueDictionary()


class Version(NamedTuple):
    """What a store says of a file, as far as it does."""

    size: int | None
    stamp: object

    @classmethod
    def of(cls, info: Mapping[str, Any]) -> Version:
        return cls(info.get("size"), next((info[key] for key in _STAMPS if info.get(key)), None))


class Storage(Redactor):
    """Has the file system as `fs`, to be used only within `in_use`, and the URL's path within it as `root`."""

    protocols: frozenset[str] = frozenset()
    """Those of `fs`. A cache has its own, not those of the store behind it."""
    is_http = is_cache = has_buckets = is_thread_safe = False
    identity: object
    """Equal for two storages whose paths mean the same files."""

    def __init__(self, url: str, storage_options: Mapping[str, Any] | None = None) -> None:
        import fsspec
        from fsspec.implementations.cached import CachingFileSystem

        super().__init__(storage_options, url)
        self._url, self.options = url, storage_options
        name, links = public_name(url), parse_url(url)
        if any(link.protocol in ("s3", "s3a") for link in links):
            with needs_extra("s3", name):
                import_module("s3fs")
        try:
            self.fs, self.root = fsspec.core.url_to_fs(url, **_driver_options(links, storage_options or {}))
            self.fs.invalidate_cache()  # fsspec keeps listings for the life of the process
            self._learn_names(links)
        except ImportError as error:
            raise ImportError(f"Cannot open {name}: {error}") from None
        except Exception as error:
            raise ValueError(f"Cannot open {name}: {self.redact(str(error))}") from None

        store = self.fs
        while (inner := vars(store).get("fs")) is not None:
            store = inner
        self.identity = self.fs._fs_token
        self.protocols = _protocols(self.fs)
        self.is_http = bool(self.protocols & _HTTP)
        self.is_cache = isinstance(self.fs, CachingFileSystem)
        self.has_buckets = bool(_protocols(store) & _WITH_BUCKETS)
        self.is_thread_safe = bool(self.protocols & _THREAD_SAFE)
        self._lock: AbstractContextManager[object] = (
            nullcontext() if self.is_thread_safe else _locks.setdefault(id(store), threading.RLock())
        )

    def _learn_names(self, links: list[Link]) -> None:
        """A path within `fs` has lost the URL's host, and the rest of its chain."""
        index = next(index for index, link in enumerate(links) if link.scheme)
        link = links[index]
        self._scheme = "".join(f"{each.public}::" for each in links[:index]) + link.scheme
        self._head = f"{self._scheme}{link.host}/"
        self._tail = "".join(f"::{each.public}" for each in links[index + 1 :])
        self._base: str = self.fs._strip_protocol(f"{link.scheme}{link.credentials}{link.host}/").rstrip("/") + "/"

    def url(self, path: str) -> str:
        """The public URL of a path within `fs`. A folder's has no last `/`."""
        if f"{path}/".startswith(self._base):
            start = self._head + path[len(self._base) :]
        else:  # what looked like a host was a wildcard
            start = self._scheme + path.lstrip("/")
        return public_name((start if start.endswith("://") else start.removesuffix("/")) + self._tail)

    def path_of(self, url: str) -> str | None:
        """The reverse of `url`. None for a URL that lies elsewhere."""
        if url.startswith(self._head) and url.endswith(self._tail):
            return self._base + url.removeprefix(self._head).removesuffix(self._tail)
        return None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """One thread at a time, unless `fs` is known to take more. Any failure becomes an OSError fit to show."""
        try:
            with self._lock:
                yield
        except Exception as error:
            kinds = (FileNotFoundError, FileExistsError, PermissionError)
            kind = next((kind for kind in kinds if isinstance(error, kind)), OSError)
            # `from None`, because the original and its causes may quote the credentials.
            raise kind(self.redact(f"{type(error).__name__}: {error}")) from None

    def afresh(self) -> Storage:
        with self.in_use():
            self.fs.invalidate_cache()
        return self

    def info(self, path: str) -> dict[str, Any]:
        with self.in_use():
            return dict(self.fs.info(path))

    def listing(self, path: str) -> list[dict[str, Any]]:
        with self.in_use():
            self.fs.invalidate_cache()
            return list(self.fs.ls(path, detail=True))

    def version(self, path: str) -> Version:
        """As it is now."""
        with self.in_use():
            if "ftp" in self.protocols:
                return _ftp_version(self.fs, path)
            self._forget(path)
            return self.version_from(path, self.fs.info(path))

    def version_from(self, path: str, info: Mapping[str, Any]) -> Version:
        """Some drivers leave the time of change out of `info`."""
        version = Version.of(info)
        if version.stamp is None:
            with self.in_use(), suppress(NotImplementedError):
                return version._replace(stamp=self.fs.modified(path))
        return version

    def open(self, path: str, **options: Any) -> Any:
        """The driver's own file, which is also to be used only within `in_use`."""
        with self.in_use():
            self._forget(path)  # a size from an old listing could cut the file short
            return self.fs.open(path, "rb", **options)

    def read(self, path: str) -> bytes:
        with self.in_use():
            return bytes(self.fs.cat_file(path))

    def _forget(self, path: str) -> None:
        self.fs.invalidate_cache(path)
        if "ftp" not in self.protocols:  # it would list the whole folder again for each file
            self.fs.invalidate_cache(self.fs._parent(path))

    def require_bucket(self, path: str) -> None:
        """FileNotFoundError if the store says that it has none for this path."""
        bucket = path.partition("/")[0]
        if self.has_buckets and _is_missing(self.info, bucket) and _is_missing(self.listing, bucket):
            raise FileNotFoundError(f"There is no bucket {bucket!r}. Correct its name, or create it first.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self._url, self.options)


def _is_missing(request: Any, path: str) -> bool:
    try:
        request(path)
    except OSError as error:  # credentials for one prefix may not ask about its bucket
        return isinstance(error, FileNotFoundError)
    return False


def _protocols(fs: Any) -> frozenset[str]:
    return frozenset([fs.protocol] if isinstance(fs.protocol, str) else fs.protocol)


def _ftp_version(fs: Any, path: str) -> Version:
    from ftplib import error_perm

    size = modified = None
    fs.ftp.voidcmd("TYPE I")
    with suppress(error_perm):  # an old server has neither command
        size = fs.ftp.size(path)
        modified = fs.ftp.voidcmd(f"MDTM {path}")
    return Version(size, modified)


def _driver_options(links: list[Link], given: Mapping[str, Any]) -> dict[str, Any]:
    """Ask for the stored bytes. aiohttp would undo a `Content-Encoding`, and not notice a stream cut short."""
    protocol = links[-1].protocol
    if protocol not in _HTTP | _GCS:
        return dict(given)
    # In a chain, a link's options go under the name of its protocol.
    others = {name: value for name, value in given.items() if name != protocol}
    options = {**given.get(protocol, {}), **(others if len(links) == 1 else {})}
    if protocol in _GCS:
        options["session_kwargs"] = {**(options.get("session_kwargs") or {}), "auto_decompress": False}
    else:
        # By default aiohttp ends any download after five minutes, stalled or not.
        timeout = import_module("aiohttp").ClientTimeout(connect=300, sock_read=300)
        client = {"timeout": timeout, **options.get("client_kwargs", {}), "auto_decompress": False}
        client["headers"] = {"Accept-Encoding": "identity", **(client.get("headers") or {})}
        options["client_kwargs"] = client
    return options if len(links) == 1 else {**others, protocol: options}
