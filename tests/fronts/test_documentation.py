"""The examples in the README, the manual and the notebook are run, in a copy of examples/."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest

from common import REPO

MANUAL = [f"docs/{page}.md" for page in ("python", "commands", "gate", "pruning", "lintol")]


@pytest.fixture(autouse=True)
def examples(tmp_path):
    # A page may name a file as from within examples/ or as from the repository's root.
    shutil.copytree(REPO / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(REPO / "examples", tmp_path / "examples")


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```$", (REPO / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL
    )


@pytest.mark.parametrize("page", ["README.md", *(page for page in MANUAL if page != "docs/commands.md")])
def test_python_blocks_run(page):
    code = blocks(page, "python")
    assert code
    namespace = {}
    for number, block in enumerate(code, 1):
        exec(compile(block, f"{page}, block {number}", "exec"), namespace)


@pytest.mark.parametrize("page", [page for page in MANUAL if page != "docs/python.md"])
def test_console_blocks_print_what_they_show(page):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    sessions = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE)
    assert sessions
    for command, shown in sessions:
        done = subprocess.run(
            command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env={**os.environ, "PATH": path}
        )
        assert done.stdout.decode() == shown, command


def test_the_notebook_runs():
    notebook = nbformat.read("dirty_folder.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell("print(result.table.num_rows, by_biome.samples.sum())"))
    nbclient.NotebookClient(notebook, timeout=120).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("is not an integer" in output.get("data", {}).get("text/html", "") for output in outputs)
    before_the_fix, after = map(int, outputs[-1]["text"].split())
    assert before_the_fix < after == 151


def test_long_work_shows_progress_in_jupyter():
    slow_read = """
import io, time, cdm_jsonl as cj
class Slow(io.BytesIO):
    def read(self, size):
        time.sleep(0.4)
        return super().read(size)
result = cj.read(Slow(b"{}"), "dirty.schema.json")
"""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(slow_read)])
    nbclient.NotebookClient(notebook, timeout=120).execute()
    shown = str(notebook.cells[0].outputs)
    assert "rejected]" in shown
    assert "Warning" not in shown
