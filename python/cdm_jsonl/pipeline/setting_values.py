"""What the user typed for a setting, to the value that is kept."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from cdm_jsonl.disk import user_path
from cdm_jsonl.options import as_names
from cdm_jsonl.storage import is_url, require_local
from cdm_jsonl.user_modules import names_a_path

# For job runners whose arguments cannot hold these characters.
GLOB_TOKENS = {
    "__GLOBSTAR__": "**",
    "__STAR__": "*",
    "__QMARK__": "?",
    "__LBRACK__": "[",
    "__RBRACK__": "]",
    "__BANG__": "!",
}


def text(value: object) -> str:
    """A string or a path, stripped."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if not isinstance(value, str):
        raise ValueError(f"Input should be a string or a path, not {type(value).__name__}")
    return value.strip()


def local_path(location: str) -> str | None:
    """The path that a `file:` URL or a plain path names; None for any other URL."""
    if location[:7].lower() == "file://":
        return unquote(location[7:].removeprefix("localhost"), errors="surrogateescape")
    return None if is_url(location) else location


def folder(value: object) -> Path | str:
    """A resolved local path, or a URL."""
    location = text(value)
    if not location:
        raise ValueError("Path must not be empty.")
    if (path := local_path(location)) is not None:
        return user_path(path).resolve()
    protocol, _, rest = location.partition("://")
    return f"{protocol.lower()}://{rest.rstrip('/')}"


def input_folder(value: object) -> str:
    location = folder(value)
    if isinstance(location, Path) and not location.is_dir():
        raise ValueError(f"Path does not point to a directory: {location}")
    return str(location)


def module(value: object) -> str:
    """A dotted name, or an absolute path, which a change of working directory cannot affect."""
    location = text(value)
    if not location:
        raise ValueError("String should have at least 1 character")
    return str(user_path(location).absolute()) if names_a_path(location) else location


def entity_schemas(value: object) -> str | dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    location = text(value)
    is_package = any(Path(location).glob("__init__.py"))
    is_folder = location and not is_package and any(Path(location).glob("*.json"))
    if is_folder or (location.endswith(".json") and Path(location).is_file()):
        return str(Path(location).absolute())
    return module(location)


def file_glob(value: str) -> str:
    for token, wildcard in GLOB_TOKENS.items():
        value = value.replace(token, wildcard)
    steps = [step for step in value.split("/") if step != "."]
    if not steps or {"", ".."} & set(steps):
        raise ValueError("file_glob must match files inside an entity's folder, as *.jsonl and **/*.jsonl do")
    if any("**" in step and step != "**" for step in steps):
        raise ValueError("** must stand alone between slashes, as in **/*.jsonl")
    return "/".join(steps)


def names(value: Any) -> Any:
    if isinstance(value, str):
        return as_names(value)
    return sorted(value) if isinstance(value, set | frozenset) else value


def lintol(value: object) -> Path:
    require_local(location := text(value), "The Lintol report", "file")
    return user_path(location).resolve()
