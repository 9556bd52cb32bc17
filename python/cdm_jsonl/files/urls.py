"""Telling URLs from paths, and showing them without their credentials."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from cdm_jsonl.files.disk import as_text, user_path

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+(://|::.*://)")
# A password may hold a bare `/`, as cloud keys often do; `host:port/` and fsspec's `::` do not start one.
_USER_INFO = re.compile(r"(?<=://)([^/:\s]*:(?!:|\d+/)\S*|[^/]*)@")
_HTTP_QUERY = re.compile(r"(https?://[^?\s]*)\?([^\s'\"]*)", re.IGNORECASE)
_SECRET_OPTION = re.compile(r"key|secret|token|pass|auth|credential|cookie|connection_string", re.IGNORECASE)


def is_url(location: str) -> bool:
    return _URL.match(location) is not None


def local_path(location: str) -> str | None:
    """The path that a `file:` URL or a plain path names; None for any other URL."""
    if location[:7].lower() == "file://":
        return unquote(location[7:].removeprefix("localhost"), errors="surrogateescape")
    return None if is_url(location) else location


def resolve_folder(location: object) -> Path | str:
    """A resolved local path, or a tidied URL."""
    text = as_text(location)
    if not text:
        raise ValueError("Path must not be empty.")
    if (path := local_path(text)) is not None:
        return user_path(path).resolve()
    protocol, _, rest = text.partition("://")
    return f"{protocol.lower()}://{rest.rstrip('/')}"


def require_local(location: str, subject: str, kind: str) -> None:
    """ValueError for a URL, which would otherwise be written to a local folder named for its protocol."""
    if is_url(location):
        raise ValueError(f"{subject} must be a local {kind}, not {public_name(location)}")


def public_name(location: str) -> str:
    """A path or URL as it may be shown and stored: valid Unicode, with no user, password or signed query."""
    if "://" not in location and location.isascii():  # this runs several times a file
        return location
    if is_url(location):
        location = _HTTP_QUERY.sub(r"\1", _USER_INFO.sub("", location))
    return os.fsencode(location).decode("utf-8", "backslashreplace")


def _secret_options(value: object, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secret_options(item, is_secret or name == "headers" or bool(_SECRET_OPTION.search(str(name))))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secret_options(item, is_secret)
    elif is_secret and isinstance(value, str):
        yield value


class Redactor:
    """Takes the credentials in a URL and its options out of text that may quote them."""

    def __init__(self, url: str, storage_options: Mapping[str, Any] | None = None) -> None:
        secrets = set(_secret_options(storage_options))
        secrets.update(user_info.split(":", 1)[-1] for user_info in _USER_INFO.findall(url))
        secrets.update(query for _, query in _HTTP_QUERY.findall(url))
        self._secrets = sorted((secrets | set(map(unquote, secrets))) - {""}, key=len, reverse=True)

    def redact(self, text: str) -> str:
        text = _HTTP_QUERY.sub(r"\1", _USER_INFO.sub("", text))
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def describe(self, error: Exception) -> str:
        """On one line, without the stack frames that dlt and Spark quote, which are the indented lines."""
        lines = [line for line in str(error).splitlines() if line[:1].strip()]
        lines = [line.removesuffix("Traceback (most recent call last):").strip() for line in lines]
        return self.redact(" ".join(filter(None, dict.fromkeys(lines))))
