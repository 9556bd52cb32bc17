"""Importing the user's modules, by dotted name or by the path of a `.py` file."""

import hashlib
import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, ModuleType


def names_a_path(location: str) -> bool:
    return location.endswith(".py") or os.sep in location


def search_working_directory() -> None:
    """For a command. As `python -m` does, but last, so that no file there can hide an installed module."""
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)


def load_named(reference: str) -> object:
    """What `FILE.py:NAME` or `MODULE:NAME` names. Raises ImportError."""
    module, _, name = reference.rpartition(":")
    try:
        found = UserModules().attribute(module, name)
    except Exception as error:  # a user's module can raise anything
        raise ImportError(f"Cannot load {module}: {type(error).__name__}: {error}") from None
    if found is None:
        raise ImportError(f"{module} has nothing called {name!r}")
    return found


class UserModules:
    """A file runs once for each instance, so settings that are built later see its edits."""

    def __init__(self) -> None:
        self._files: dict[str, ModuleType] = {}

    def load(self, location: str) -> ModuleType:
        if not names_a_path(location):
            return importlib.import_module(location)
        if location not in self._files:
            self._files[location] = _run_file(Path(location))
        return self._files[location]

    def attribute(self, location: str, name: str) -> object:
        return getattr(self.load(location), name, None)


def _run_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise ImportError(f"No such module file: {path}")
    # The name is unique to the path, so a file called `json.py` or `schemas.py` hides no real module.
    module = ModuleType(f"_cdm_jsonl_user_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and pydantic look a class's module up here
    # Compiled from source: cached bytecode misses an edit of the same size made within the same second.
    exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
    return module


def source_code(module: ModuleType, function: object) -> list[bytes]:
    """The text of a module, and of the one that defines `function` if that is another."""
    owners = (module, inspect.getmodule(function))
    # A preset names a file that stands for its code, so that only a change to its rows counts as a change.
    paths = (getattr(owner, "_FINGERPRINT_FILE", None) or getattr(owner, "__file__", None) for owner in owners)
    if texts := [Path(path).read_bytes() for path in dict.fromkeys(paths) if path and Path(path).is_file()]:
        return texts
    code = getattr(function, "__code__", None)  # a notebook has no file
    return list(_instructions(code)) if code else []


def _instructions(code: CodeType) -> Iterator[bytes]:
    yield code.co_code + repr(code.co_names).encode()
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
        else:  # a set's order changes from process to process
            yield repr(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant).encode()
