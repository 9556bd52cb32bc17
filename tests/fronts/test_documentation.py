"""The examples in the README, the manual and the notebook are run, in a copy of examples/."""

import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest

from common import REPO
from manual import NEEDS_SERVERS, PAGES, blocks, copy_examples, run_block, shell

SPECS = "specs/pipelines/jsonlines_jsonschema"
PRESET = "python/cdm_jsonl/presets/ncbi_datasets"
DERIVE = "python scripts/derive_ncbi_schemas.py datasets.openapi.yaml\n"


@pytest.fixture(autouse=True)
def examples(tmp_path):
    copy_examples(tmp_path)


def provide_what_the_page_assumes(page):
    if page == "docs/output.md":
        shell("cdm-jsonl load -i soil/input -m soil/schemas -o out --dataset-name soil").check_returncode()
    if page == "docs/pipeline.md":
        shutil.copytree(REPO / SPECS / "presets/ncbi_datasets/01_valid_and_filtered/input", "downloads")
        for name in ("tests", "specs"):
            shutil.copytree(REPO / name, name)
        shutil.copy(REPO / "pyproject.toml", ".")
        Path("env").mkdir()
        Path("env/settings.toml").write_text("threads = 1")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page) and page != NEEDS_SERVERS])
def test_the_examples_run_and_print_what_they_show(page):
    provide_what_the_page_assumes(page)
    namespace = {}
    for language, code in blocks(page):
        if code != DERIVE:  # the next test has its input
            run_block(language, code, namespace)


def test_the_presets_schemas_are_what_the_documented_command_derives(shared_data):
    assert ("sh", DERIVE) in blocks("docs/pipeline.md")
    shutil.copy(shared_data / "ncbi" / "datasets.openapi.yaml", ".")
    shutil.copytree(REPO / "scripts", "scripts")
    Path(PRESET).mkdir(parents=True)
    run_block("sh", DERIVE, {})
    for name in ("annotation_report.schema.json", "dataset_report.schema.json"):
        assert Path(PRESET, name).read_bytes() == (REPO / PRESET / name).read_bytes()


def test_the_pipelines_example_hooks_load_the_example_data():
    [hooks] = [code for _, code in blocks("docs/pipeline.md") if "TABLE_TRANSFORMS" in code]
    Path("hooks.py").write_text(hooks)
    modules = "--preprocessors-module hooks.py --transforms-module hooks.py --output-schemas-module hooks.py"
    done = shell(f"cdm-jsonl load -i soil/input -m soil/schemas -o out --dataset-name soil {modules}")
    assert done.returncode == 0
    assert "taxa " in done.stdout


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
