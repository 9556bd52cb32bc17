"""Telling URLs from paths, and showing them without their credentials."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_plus, urlsplit

from cdm_jsonl.files.disk import as_text, user_path

ARCHIVE_PROTOCOLS = ("zip", "tar")

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+(://|::.*://)")
_URL_IN_TEXT = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{1,30}://\S+")
_NEXT_LINK = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+(://|::)")
# `urlsplit` drops or refuses these, and none of them divides a URL.
_UNSPLITTABLE = re.compile(r"[^!-~]|[][]")
_PARAMETERS = re.compile(r"([\w.%-]*&)*[\w.%-]+=")
_AZURE = ("abfs", "abfss", "az", "wasb", "wasbs")
_SECRET_OPTION = re.compile(r"key|secret|token|pass|auth|credential|cookie|connection_string", re.IGNORECASE)
# A shorter value of a query, such as `1`, is hidden only beside its name.
_LEAST_SECRET_LENGTH = 8


class Link(NamedTuple):
    """One URL of an fsspec chain such as `zip://a.jsonl::s3://bucket/b.zip`. Its parts add up to its text."""

    scheme: str
    """With its `://`. A path has none, nor has a bare protocol such as `simplecache`."""
    credentials: str
    """With their `@`."""
    host: str
    path: str
    query: str
    """With its `?`."""

    @property
    def protocol(self) -> str:
        return self.scheme.removesuffix("://").lower() or self.path

    @property
    def public(self) -> str:
        return self.scheme + self.host + self.path

    def __str__(self) -> str:
        return "".join(self)


def parse_url(url: str) -> list[Link]:
    """Its links, outermost first."""
    first, _, rest = url.partition("::")
    link = _parse_link(first)
    # `::` may also stand in a password, a query or an IPv6 address.
    is_chained = link.protocol in ARCHIVE_PROTOCOLS or (_NEXT_LINK.match(rest) and not link.query)
    return [link, *parse_url(rest)] if rest and is_chained else [_parse_link(url)]


def _parse_link(text: str) -> Link:
    protocol, separator, rest = text.partition("://")
    if not separator:
        return Link("", "", "", text, "")
    if protocol in ARCHIVE_PROTOCOLS:
        return Link(f"{protocol}://", "", "", rest, "")
    parts = urlsplit("//" + _UNSPLITTABLE.sub("_", rest), allow_fragments=False)
    host_start, host_end = parts.netloc.rfind("@") + 1, len(parts.netloc)
    _, colon, port = rest[host_start:host_end].rpartition("]")[2].partition(":")
    if colon and not port.isdigit() and (at := rest.find("@", host_end)) >= 0:
        # That is no port, but the start of a password with a bare `/`, as cloud keys often have.
        link = _parse_link(f"{protocol}://{rest[at + 1 :]}")
        return link._replace(credentials=rest[: at + 1] + link.credentials)
    if protocol.lower() in _AZURE and parts.password is None:  # `container@account` is a place, not a user
        host_start = 0
    # Outside HTTP, a `?` is a wildcard or part of a name unless parameters follow it.
    has_query = protocol.lower() in ("http", "https") or _PARAMETERS.match(parts.query)
    path_end = host_end + len(parts.path) if has_query else len(rest)
    return Link(
        f"{protocol}://", rest[:host_start], rest[host_start:host_end], rest[host_end:path_end], rest[path_end:]
    )


def join_url(folder: str, name: str) -> str:
    """For a folder's public URL. In a chain, the name belongs to the first link that has a path."""
    if "::" not in folder:
        return f"{folder}/{name}"
    links = list(map(str, parse_url(folder)))
    index = next((index for index, link in enumerate(links) if "://" in link), -1)
    links[index] += name if links[index].endswith("://") else f"/{name}"
    return "::".join(links)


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
    if is_url(location) and ("@" in location or "?" in location):
        location = "::".join(link.public for link in parse_url(location))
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


def _secrets_in(link: Link) -> Iterator[str]:
    yield link.credentials.removesuffix("@").split(":", 1)[-1]
    if "=" in link.query:
        yield link.query[1:]
    for parameter in link.query[1:].split("&"):
        if "=" in parameter or len(parameter) >= _LEAST_SECRET_LENGTH:
            yield parameter
        if len(value := parameter.partition("=")[2]) >= _LEAST_SECRET_LENGTH:
            yield value


class Redactor:
    """Takes the credentials in some URLs and their options out of text that may quote them."""

    def __init__(self, storage_options: Mapping[str, Any] | None = None, *urls: str) -> None:
        links = [link for url in urls for link in parse_url(url)]
        secrets = {*_secret_options(storage_options), *(secret for link in links for secret in _secrets_in(link))}
        secrets |= {*map(unquote, secrets), *map(unquote_plus, secrets)}
        self._secrets = sorted(secrets - {""}, key=len, reverse=True)

    def redact(self, text: str) -> str:
        # First, since a secret may hold a space, which ends a URL in a sentence.
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return _URL_IN_TEXT.sub(lambda found: _without_secrets(found[0]), text)

    def describe(self, error: BaseException) -> str:
        """On one line, without the stack frames that dlt and Spark quote, which are the indented lines."""
        lines = [line for line in str(error).splitlines() if line[:1].strip()]
        lines = [line.removesuffix("Traceback (most recent call last):").strip() for line in lines]
        return self.redact(" ".join(filter(None, dict.fromkeys(lines))))


def _without_secrets(url: str) -> str:
    return "::".join(link.public + ("?***" if link.query else "") for link in parse_url(url))
