"""Runs specs/pipelines/jsonlines_jsonschema, each case through the function and through the command.

`--smoke-pipeline`, `--dlt-config-dir` and `--settings-file` run the same cases in another environment.
"""

import json
import runpy
import shutil
import subprocess
import sys
import tomllib
import uuid
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import cdm_jsonl as cj
from cdm_jsonl.pipeline import cli, ncbi_datasets_cli
from common import REPO

SPECS = REPO / "specs" / "pipelines" / "jsonlines_jsonschema"
BASE = "jsonlines_jsonschema"
COMMANDS = {BASE: cli, "ncbi_datasets": ncbi_datasets_cli}
EXIT_CODES = {"completed": 0, "completed with errors": 3}


def load(path):
    return tomllib.loads(path.read_text()) if path.suffix == ".toml" else yaml.safe_load(path.read_bytes())


CASES = {path.parent: load(path) for path in sorted(SPECS.rglob("case.yaml"))}
ERRORS = load(SPECS / "spec" / "errors" / "manifest.yaml")["errors"]


def pytest_generate_tests(metafunc):
    chosen = metafunc.config.getoption("--smoke-pipeline") or BASE
    if "run" in metafunc.fixturenames:
        runs = [
            pytest.param(folder, run, id=f"{folder.name}-{run['id']}")
            for folder, case in CASES.items()
            for run in case["runs"]
            if chosen in {BASE, case["pipeline"]}
        ]
        metafunc.parametrize(("folder", "run"), runs)
    if "error" in metafunc.fixturenames:
        metafunc.parametrize("error", ERRORS if chosen == BASE else [], ids=lambda error: error["file"])


@pytest.fixture
def overrides(request, folder, tmp_path, monkeypatch):
    """The settings of the environment that the options name."""
    settings_file = request.config.getoption("--settings-file")
    if config_dir := request.config.getoption("--dlt-config-dir"):
        shutil.copytree(config_dir, tmp_path / "dlt" / ".dlt")
        monkeypatch.setenv("DLT_PROJECT_DIR", str(tmp_path / "dlt"))
        settings_file = settings_file or next(config_dir.glob("settings.*"), None)
    settings = load(settings_file) if settings_file else {}
    pipelines = settings.pop("pipelines", {})
    return settings | pipelines.get(CASES[folder]["pipeline"], {})


@pytest.fixture
def values(folder, run, overrides, tmp_path):
    case, params = CASES[folder], dict(run.get("params", {}))
    input_dir = folder / run["data"]
    if "settings_file" in case:
        values = load(folder / case["settings_file"])
    else:
        entity = params.pop("entity_type")
        params.pop("extra_entities", None)
        # A destination outlives the test, so each run needs a dataset of its own there.
        suffix = f"_{uuid.uuid4().hex[:8]}" if "use_destination" in overrides else ""
        values = {
            "dataset_name": f"jsonl_spec_dataset{suffix}",
            "entity_schemas": f"specs.pipelines.{BASE}.sample_registry",
        }
        if input_dir.is_file():
            (tmp_path / "in" / entity).mkdir(parents=True)
            input_dir = Path(shutil.copy(input_dir, tmp_path / "in" / entity)).parents[1]
    if "use_destination" in overrides:  # or it would skip the files that an earlier test loaded into ncbi_datasets
        values["write_disposition"] = "append"
    return values | params | overrides | {"input_dir": input_dir, "output_dir": tmp_path / "out"}


def as_flags(values):
    text = {
        name: json.dumps(value) if isinstance(value, bool | dict | list) else value for name, value in values.items()
    }
    return [f"--{name.replace('_', '-')}={value}" for name, value in text.items()]


def run_command(name, values):
    command = [Path(sys.executable).with_name(name), *as_flags(values)]
    return subprocess.run(command, cwd=REPO, text=True, capture_output=True)


def expected_schemas(folder):
    return runpy.run_path(str(folder / "expected_schema.py"))["EXPECTED_SCHEMAS"]


def as_stored(schema):
    """Parquet renames the child of a list."""
    file = pa.BufferOutputStream()
    pq.write_table(schema.empty_table(), file)
    return pq.read_schema(pa.BufferReader(file.getvalue()))


def as_json(table):
    return json.loads(json.dumps(table.to_pylist(), default=str))


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def check_rows(folder, run, tables, *, typed):
    expected = json.loads((folder / run["expected_json"]).read_bytes())
    assert {name: table.num_rows for name, table in tables.items()} == run["expected_counts"]
    actual = {name: as_json(table) for name, table in tables.items()}
    if not typed:  # JSON Lines output keeps undeclared fields, so compare the expected ones
        actual = {name: [{key: row.get(key) for key in expected[name][0]} for row in actual[name]] for name in actual}
    if CASES[folder]["pipeline"] != BASE or not typed:
        actual, expected = without_nulls(actual), without_nulls(expected)
    assert actual == expected


def check_output(folder, run, values):
    output = values["output_dir"]
    report = load(output / "report.txt")
    assert {key: report[key] for key in run["expected_report"]} == run["expected_report"]
    assert report["row_counts"] == run["expected_counts"]
    if values.get("use_output_dir_for_pipeline_metadata"):
        assert load(output / "pipeline_metadata" / "report.txt") == report
    if "use_destination" in values or values.get("loader_file_format") == "jsonl":
        return
    tables = {path.name: pq.read_table(path) for path in (output / report["dataset"]).iterdir()}
    assert tables.pop("_load_info")["loads_ids"].to_pylist() == [report["load_ids"]]
    if "_rejected" in tables:
        assert tables.pop("_errors") == pq.read_table(output / "errors.parquet")
    check_rows(folder, run, tables, typed=True)
    schemas = expected_schemas(folder) | {"_rejected": cj.REJECTED_PYARROW_SCHEMA}
    for name, table in tables.items():
        assert table.schema.equals(as_stored(schemas[name]), check_metadata=True), table.schema


def test_function(folder, run, values):
    settings = COMMANDS[CASES[folder]["pipeline"]].settings_cls(**values)
    result = cj.run_jsonlines_pipeline(settings)

    assert result.status == run["expected_report"]["status"]
    assert result.row_counts == run["expected_counts"]
    check_rows(folder, run, result.tables, typed=settings.use_pyarrow)
    check_output(folder, run, values)
    if settings.use_destination:
        [package] = result.load_info.load_packages
        loaded = {job.job_file_info.table_name for job in package.jobs["completed_jobs"]}
        assert loaded - {"_dlt_pipeline_state"} == set(run["expected_counts"])
    for name, schema in expected_schemas(folder).items() if settings.use_pyarrow else ():
        assert settings.schema_map.registry[name].equals(schema, check_metadata=True)
        if name in result.tables and not settings.use_destination:
            assert result.tables[name].schema.equals(schema, check_metadata=True)


def test_command(folder, run, values):
    done = run_command(CASES[folder]["pipeline"], values)

    assert done.returncode == EXIT_CODES[run["expected_report"]["status"]], done.stderr
    check_output(folder, run, values)


def test_error(error, tmp_path):
    document = json.loads((SPECS / "spec" / "errors" / error["file"]).read_bytes())
    params = error.get("params", {})
    registry = document if params.get("raw_registry") else {params.get("entity_key", "items"): document}
    module = tmp_path / "registry.py"
    module.write_text(f"ENTITY_SCHEMAS = {registry!r}")
    values = {"input_dir": tmp_path, "output_dir": tmp_path / "out", "dataset_name": "d", "entity_schemas": module}

    with pytest.raises(getattr(cj, error["exception"]), match=error["match"]) as raised:
        cj.JsonlJsonschemaIngestSettings(**values)
    done = run_command(BASE, values)

    assert raised.value.code == error["code"]
    assert isinstance(raised.value, cj.JsonlJsonschemaError)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == f"{BASE}: {error['code']} {error['exception']}: {str(raised.value).rstrip()}\n"
    assert not (tmp_path / "out").exists()


def test_the_cases_cover_every_rule():
    assert {rule for case in CASES.values() for rule in case["rules"]} == set(load(SPECS / "rules.yaml"))


def test_the_shared_registry_holds_each_cases_own_schemas():
    registry = runpy.run_path(str(SPECS / "sample_registry.py"))["ENTITY_SCHEMAS"]
    for folder, case in CASES.items():
        for params in (run["params"] for run in case["runs"] if "params" in run):
            if "entity_schemas" not in params:
                for entity, name in {params["entity_type"]: case["schema"], **params.get("extra_entities", {})}.items():
                    assert registry[entity] == json.loads((folder / name).read_bytes())
