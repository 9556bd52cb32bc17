"""The engine's imports point one way. import-linter checks the Python package's, in `make lint`."""

import graphlib
import re

import pytest

from common import REPO

FOLDERS = ["json", "input", "reject", "columns", "schema", "record", "direct", "output", "stored", "engine", "python"]
# A struct column holds columns, so these two are one recursive type.
RECURSIVE = {"columns": ("record", "column")}


def test_every_folder_is_listed():
    assert {path.name for path in (REPO / "src").iterdir() if path.is_dir()} == set(FOLDERS)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_those_before_it_and_has_no_cycle(folder):
    sources = {path.stem: path.read_text(encoding="utf-8") for path in (REPO / "src" / folder).glob("*.rs")}
    crate_imports = " ".join(re.findall(r"crate::(\w+|\{[^}]*\})", "".join(sources.values())))
    assert not set(re.findall(r"\w+", crate_imports)) & set(FOLDERS[FOLDERS.index(folder) + 1 :])

    imports = {name: set(re.findall(r"use super::(\w+)::", text)) for name, text in sources.items()}
    if folder in RECURSIVE:
        inner, outer = RECURSIVE[folder]
        imports[inner].remove(outer)
    graphlib.TopologicalSorter(imports).prepare()  # raises CycleError
