"""Keywords, settings, flags, variables and the manual all agree with the one table of options."""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from cdm_jsonl import cli, options
from cdm_jsonl.pipeline import cli as pipeline_cli
from common import REPO
from fronts.support import SCHEMA, write

FUNCTIONS = {
    "read": options.ReadOptions,
    "check": options.ReadOptions,
    "convert": options.ConvertOptions,
    "scan": options.ScanOptions,
    "describe": options.DescribeOptions,
    "infer_schema": options.InferOptions,
    "stage_batch": options.StageOptions,
    "convert_schema_to_pyarrow": options.LayoutOptions,
}
COMMANDS = {
    "check": options.options_of(options.ReadOptions),
    "convert": options.options_of(options.ConvertOptions),
    "describe": options.options_of(options.DescribeOptions),
    "infer": options.options_of(options.InferOptions),
    "schema": options.options_of(options.LayoutOptions),
    "stage": options.options_of(options.StageOptions),
    "load": options.SETTINGS,
}
SOIL = REPO / "examples" / "soil"
REQUIRED = {"input_dir": SOIL / "input", "output_dir": "out", "dataset_name": "d", "entity_schemas": SOIL / "schemas"}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_shows_its_options_in_its_signature_and_help(name):
    function = getattr(cj, name)
    parameters = inspect.signature(function).parameters
    assert FUNCTIONS[name].__name__ in str(inspect.unwrap(function).__annotations__["options"])  # for type checkers
    assert all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values())
    for option in options.options_of(FUNCTIONS[name]).values():
        assert (parameters[option.name].default, parameters[option.name].annotation) == (option.default, option.type)
        assert f"{option.name}: {option.help}" in function.__doc__


def test_a_type_checker_sees_the_options():
    program = """import cdm_jsonl as cj
cj.read("a", prune={"error"}, framing="values").table
cj.convert("a", output="a.parquet", compression="zstd")
cj.NcbiDatasetsSettings(input_dir="in", output_dir="out").threads
cj.run_jsonlines_pipeline(cj.JsonlJsonschemaIngestSettings(input_dir="in", threads=1)).loads_ids
cj.read("a", framing="array")
cj.scan("a", unique_key=["id"])
"""
    Path("program.py").write_text(program)
    done = subprocess.run([sys.executable, "-m", "mypy", "program.py"], capture_output=True, text=True)
    assert re.findall(r"^program.py:(\d+): error", done.stdout, re.MULTILINE) == ["6", "7"], done.stdout


def test_convert_needs_an_output_but_no_schema():
    cj.convert(write("a.jsonl", {"id": 1}), output="a.parquet")
    assert pq.read_table("a.parquet").to_pylist() == [{"id": 1}]
    with pytest.raises(TypeError, match="output="):
        cj.convert("a.jsonl", "b.parquet")


def test_chunk_bytes_is_not_an_option():
    with pytest.raises(TypeError, match="unexpected keyword argument 'chunk_bytes'"):
        cj.read(write("a.jsonl", {"id": 1}), SCHEMA, chunk_bytes=64)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_help_has_each_option(command, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "500")
    with pytest.raises(SystemExit, match="0"):
        cli.run([command, "--help"])
    shown = capsys.readouterr().out
    for option in COMMANDS[command].values():
        assert re.search(rf"--{option.name.replace('_', '-')}\b.*\s+{re.escape(option.help)}", shown), option.name


def example(option):
    """A value that is not the default, and how it is typed."""
    Path("hooks.py").write_text(
        "import pyarrow as pa\nFILE_PREPROCESSORS = [id]\nTABLE_TRANSFORMS = {'sites': id}\n"
        "OUTPUT_SCHEMAS = {'t': pa.schema({'x': pa.int64()})}"
    )
    if option.choices:
        return (str(option.choices[1]),) * 2
    if option.is_list:
        return ["date", "email"], "date,email"
    if option.name == "column_types":
        return {"sites": {"/site_id": "int64"}}, "sites/site_id=int64"
    if option.default is True:
        return False, "false"
    if option.is_mapping:
        return {"sites": "site_id"}, "sites=site_id"
    if option.name.endswith("_module"):
        return "hooks.py", "hooks.py"
    value = {bool: True, int: 7, float: 0.5}.get(option.base_type, "utf-16")
    return value, value if isinstance(value, str) else json.dumps(value)


@pytest.mark.parametrize("name", [name for name in options.SETTINGS if name not in {*REQUIRED, "log_config_file"}])
def test_a_setting_means_the_same_as_a_keyword_a_flag_and_a_variable(name, monkeypatch):
    monkeypatch.setattr(pipeline_cli, "pipeline_fn", lambda settings: settings)
    value, text = example(options.SETTINGS[name])
    if name == "merge_order_by":
        monkeypatch.setenv("CDL_MERGE_KEYS", text)
    by_keyword = cj.JsonlJsonschemaIngestSettings(**REQUIRED, **{name: value})
    assert getattr(by_keyword, name) != getattr(cj.JsonlJsonschemaIngestSettings(**REQUIRED), name)

    assert pipeline_cli.run([f"--{name.replace('_', '-')}", text], **REQUIRED) == by_keyword
    monkeypatch.setenv(f"CDL_{name.upper()}", text)
    assert cj.JsonlJsonschemaIngestSettings(**REQUIRED) == by_keyword


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--prune a --prune b,c", {"prune": ["a", "b", "c"]}),
        ('--prune ["a,b"]', {"prune": ["a,b"]}),
        (
            '--unique-keys sites=site_id --unique-keys {"samples":"ph"}',
            {"unique_keys": {"sites": ["site_id"], "samples": ["ph"]}},
        ),
        ("--storage-options a=1,b=x=y", {"storage_options": {"a": "1", "b": "x=y"}}),
        ('--storage-options a="b,c",d="e"', {"storage_options": {"a": "b,c", "d": "e"}}),
        ("--provenance yes --json-fallback=0", {"provenance": True, "json_fallback": False}),
        ("--provenance --no-provenance --progress null", {"provenance": False, "progress": None}),
    ],
)
def test_how_values_are_typed(flags, expected, monkeypatch):
    monkeypatch.setattr(pipeline_cli, "pipeline_fn", lambda settings: settings)
    settings = pipeline_cli.run(flags.split(), **REQUIRED)
    assert {name: getattr(settings, name) for name in expected} == expected


def test_a_keyword_replaces_a_variables_mapping(monkeypatch):
    monkeypatch.setenv("CDL_STORAGE_OPTIONS", '{"key": "old", "token": "old"}')
    assert cj.JsonlJsonschemaIngestSettings(**REQUIRED, storage_options={"key": "new"}).storage_options == {
        "key": "new"
    }


def test_a_switch_may_stand_before_a_file():
    assert cli.run(["convert", "--provenance", write("null", {"id": 1}), "-o", "a.parquet"]) == 0
    assert pq.read_table("a.parquet")["_source_file"].to_pylist() == ["null"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("check", "the following arguments are required: FILE"),
        ("check a.jsonl --threads many", "--threads must be a whole number"),
        ("check a.jsonl --framing array", "framing must be one of 'auto', 'lines', 'values'"),
        ("check a.jsonl --storage-options hunter2", "--storage-options must be key=value, or JSON"),
        ("load --storage-options hunter2", "--storage-options must be key=value, or JSON"),
    ],
)
def test_a_mistake_in_the_flags_is_one_line(arguments, message, capsys):
    assert cli.run(arguments.split()) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert "hunter2" not in line


def table_under(page, heading):
    """Each row's cells, without Markdown's marks."""
    section = (REPO / "docs" / page).read_text(encoding="utf-8").partition(f"\n{heading}\n")[2].partition("\n#")[0]
    rows = [re.sub(r"\[([^][]*)\]\([^)]*\)", r"\1", row) for row in section.splitlines() if row.startswith("| `")]
    return [[cell.strip() for cell in row.replace("`", "").strip("|").split("|")] for row in rows]


def shown_default(option):
    if option.default is options.REQUIRED:
        return "required"
    return "" if option.default in (None, (), {}) else str(option.default)


@pytest.mark.parametrize(
    ("page", "heading", "expected"),
    [
        ("python.md", "## Options", options.OPTIONS),
        (
            "pipeline.md",
            "## Settings",
            {name: option for name, option in options.SETTINGS.items() if option != options.OPTIONS.get(name)},
        ),
    ],
)
def test_the_manuals_tables_are_the_options(page, heading, expected):
    rows = {names: (default, meaning) for names, default, meaning in table_under(page, heading)}
    assert rows.keys() == {", ".join(filter(None, [option.name, option.short])) for option in expected.values()}
    for names, (default, meaning) in rows.items():
        option = expected[names.partition(",")[0]]
        assert (default, meaning[: len(option.help)]) == (shown_default(option), option.help)
