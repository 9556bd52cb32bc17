import copy
import enum
import json
import pickle
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pydantic
import pytest
from pydantic import ValidationError

import cdm_jsonl as cj

DIALECT = "https://json-schema.org/draft/2020-12/schema"
UNION = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}


def test_defaults_and_public_members(project):
    settings = project.settings(input_dir=f"  file://{project.input}/ ", dataset_name=" lab ")

    assert (settings.input_dir, settings.output_dir, settings.dataset_name) == (
        str(project.input),
        project.output,
        "lab",
    )
    assert not project.output.exists()
    assert (settings.file_glob, settings.loader_file_format, settings.buffer_size) == ("*.jsonl*", "parquet", 100)
    assert settings.write_disposition == "incremental"
    assert settings.schema_registry.registry["events"].jsonschema == project.schemas["events"]
    assert settings.schema_map.registry["events"].types == [pa.int64(), pa.string()]
    assert (settings.table_transforms, settings.file_preprocessors) == (None, None)
    assert (settings.get_table_transform("events"), settings.get_file_preprocessors()) == (None, ())
    assert settings.model_dump()["report_path"] == project.output / "report.txt"
    assert settings.model_dump()["pipeline_dir"] is None
    with pytest.raises(TypeError):
        settings.schema_map.registry["other"] = None
    with pytest.raises(ValidationError, match="frozen"):
        settings.dataset_name = "other"


def test_metadata_folder(project):
    settings = project.settings(use_output_dir_for_pipeline_metadata=True)
    assert settings.pipeline_dir == project.output / "pipeline_metadata"
    assert settings.report_path == settings.pipeline_dir / "report.txt"


def test_environment_is_read_but_not_argv(project, monkeypatch):
    monkeypatch.setattr("sys.argv", ["program", "--buffer-size", "9"])
    for name, value in [
        ("FILE_GLOB", "__GLOBSTAR__/__LBRACK____BANG__x__RBRACK____QMARK____STAR__"),
        ("DATASET_NAME", "ignored"),
        ("PRUNE", "error,a__string"),
        ("IGNORE_FORMATS", '["email"]'),
        ("UNIQUE_KEYS", '{"events": ["id"]}'),
    ]:
        monkeypatch.setenv(f"CDL_{name}", value)
    settings = project.settings()

    assert (settings.file_glob, settings.dataset_name, settings.buffer_size) == ("**/[!x]?*", "lab", 100)
    assert (settings.prune, settings.ignore_formats) == (["error", "a__string"], ["email"])
    assert settings.unique_keys == {"events": ["id"]}


def test_a_keyword_replaces_a_variables_mapping_whole(project, monkeypatch):
    monkeypatch.setenv("CDL_STORAGE_OPTIONS", '{"token": "old", "client_kwargs": {"region_name": "old"}}')
    monkeypatch.setenv("CDL_UNIQUE_KEYS", "events=id")
    settings = project.settings(storage_options={"client_kwargs": {"verify": False}}, unique_keys={})
    assert (settings.storage_options, settings.unique_keys) == ({"client_kwargs": {"verify": False}}, {})


def test_true_false_and_null_are_values_in_storage_options_but_names_in_keys(project, monkeypatch):
    project.schemas = {"events": project.schema(true="integer")}
    monkeypatch.setenv("CDL_STORAGE_OPTIONS", 'anon=false,use_ssl=True,token=null,key=007,secret="false"')
    monkeypatch.setenv("CDL_UNIQUE_KEYS", "events=true")
    settings = project.settings()
    assert settings.storage_options == {"anon": False, "use_ssl": True, "token": None, "key": "007", "secret": "false"}
    assert settings.unique_keys == {"events": ["true"]}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"input_dir": ""}, "Path must not be empty."),
        ({"input_dir": "/no/such/folder"}, "Path does not point to a directory"),
        ({"input_dir": 3}, "string or a path"),
        ({"output_dir": f"{__file__}/out"}, "Cannot create directory"),
        ({"dataset_name": " "}, "at least 1 character"),
        ({"dataset_name": "../up"}, "plain folder name"),
        ({"dataset_name": "blocked"}, "is taken"),
        ({"file_glob": "../*.jsonl"}, "inside an entity's folder"),
        ({"file_glob": "**.jsonl"}, "must stand alone"),
        ({"buffer_size": 0}, "greater than 0"),
        ({"encoding": "klingon"}, "klingon"),
        ({"max_rejected_fraction": 5}, "less than or equal to 1"),
        ({"unique_keys": {"evnts": ["id"]}}, "Unknown table names in unique_keys: evnts"),
        ({"unique_keys": {"events": []}}, "at least 1 item"),
        ({"loader_file_format": "iceberg"}, "needs use_destination"),
        ({"use_destination": "x", "write_disposition": "replace"}, "only appends"),
        ({"dev_mode": True}, "Extra inputs"),
    ],
)
def test_bad_values(project, values, message):
    with pytest.raises(ValidationError, match=message):
        project.settings(**values)


def test_a_destination_appends(project):
    assert project.settings(use_destination="local_fs").write_disposition == "incremental"


def test_urls_are_tidied_and_their_credentials_never_shown(project):
    settings = project.settings(input_dir="S3://user:hunter2@bucket/in/", storage_options={"secret": "hunter2"})
    assert settings.input_dir == "s3://user:hunter2@bucket/in"
    assert "hunter2" not in f"{settings} {settings!r}"
    assert "storage_options" not in settings.model_dump()
    with pytest.raises(ValidationError) as raised:
        cj.JsonlJsonschemaIngestSettings(storage_options={"secret": "hunter2"})
    assert "hunter2" not in str(raised.value)


def test_entity_schemas_as_module_file_and_folder(project, monkeypatch):
    expected = project.settings().schema_map.registry["events"]
    monkeypatch.chdir(project.root)
    monkeypatch.syspath_prepend(project.root)
    Path("lab_registry.py").write_text(f"ENTITY_SCHEMAS = {{' events ': {project.schemas['events']!r}}}")
    Path("schemas").mkdir()
    Path("schemas/common.json").write_text(json.dumps({"$schema": DIALECT, "$defs": {"id": {"type": "integer"}}}))
    events = project.schema(id={"$ref": "common.json#/$defs/id"}, note="string")
    Path("schemas/events.json").write_text(json.dumps(events))

    for location in ["lab_registry", "lab_registry.py", "schemas", Path("schemas"), "./schemas/"]:
        assert project.settings(entity_schemas=location).schema_map.registry == {"events": expected}


def test_entity_schemas_may_hold_pydantic_models(project):
    model = pydantic.create_model("Event", id=(int, ...))
    assert project.settings(entity_schemas={"events": model}).schema_map.registry["events"].names == ["id"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", r"registry.py.ENTITY_SCHEMAS must be a dictionary, not NoneType"),
        ("ENTITY_SCHEMAS = []", "must be a dictionary, not list"),
        ("import no_such_module", "No module named 'no_such_module'"),
        ("def", "SyntaxError"),
        ("ENTITY_SCHEMAS = {1: {}}", "non-empty table names"),
        ("ENTITY_SCHEMAS = {'a': {}, 'a ': {}}", "twice"),
        ("ENTITY_SCHEMAS = {'../a': {}}", r"\.\./a"),
        ("ENTITY_SCHEMAS = {'_load_info': {}}", "_load_info"),
        ("ENTITY_SCHEMAS = {'a': 1}", "not int"),
    ],
)
def test_bad_entity_registries(project, source, message):
    (project.root / "registry.py").write_text(source)
    with pytest.raises(cj.InvalidEntitySchemasRegistryError, match=message):
        project.settings(entity_schemas=project.root / "registry.py")


def test_one_schema_is_not_a_registry(project):
    with pytest.raises(cj.InvalidEntitySchemasRegistryError, match="table name to schema"):
        project.settings(entity_schemas=project.schemas["events"])


def test_conversion_errors_are_gathered_and_e5_wins(project):
    project.schemas = {"a": project.schema(x={"$ref": "#/$defs/gone"}), "b": project.schema(x=UNION)}
    with pytest.raises(cj.UnsupportedJsonlArrowSchemaError) as raised:
        project.settings()
    heading, first, second = str(raised.value).splitlines()
    assert heading == "The following errors were found when converting schemas to PyArrow:"
    assert first.startswith("a: Unable to resolve $ref")
    assert second.startswith("b: ")


def test_what_makes_conversion_unnecessary(project):
    project.schemas = {"events": project.schema(x=UNION)}
    assert project.settings(json_fallback=True).schema_map.registry["events"].types[0].names == ["_value", "_items"]
    assert project.settings(loader_file_format="jsonl").schema_map is None
    project.hooks("TABLE_TRANSFORMS = {'events': dict}")
    assert project.settings().schema_map is None


def test_a_dangling_reference_is_found_even_without_conversion(project):
    project.schemas = {"events": project.schema(x={"$ref": "#/$defs/gone"})}
    with pytest.raises(cj.UnresolvableJsonlSchemaRefError):
        project.settings(loader_file_format="jsonl")


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("TABLE_TRANSFORMS = {'b': id, 'a': id}", ValidationError, "Unknown table names in transforms_module: a, b"),
        ("FILE_PREPROCESSORS = {'a': id}", ValidationError, "Unknown table names in preprocessors_module: a"),
        ("TABLE_TRANSFORMS = {}", ValidationError, "at least 1 item"),
        ("FILE_PREPROCESSORS = []", ValidationError, "at least 1 item"),
        ("TABLE_TRANSFORMS = {'events': 1}", ValidationError, "must be callable"),
        ("FILE_PREPROCESSORS = [1]", ValidationError, "must be callable"),
        ("OUTPUT_SCHEMAS = {'events': {}}", ValidationError, "pyarrow.Schema"),
        ("OUTPUT_SCHEMAS = {'_rejected': pa.schema([])}", ValidationError, "ArrowSchemaRegistry cannot use reserved"),
        ("OUTPUT_SCHEMAS = {'t': pa.schema({'x': pa.month_day_nano_interval()})}", ValidationError, "(?i)interval"),
        ("# TABLE_TRANSFORMS", TypeError, "TABLE_TRANSFORMS must be a dictionary, not NoneType"),
        ("FILE_PREPROCESSORS = id", TypeError, "must be a dictionary or a sequence of callables, not builtin"),
        ("import no_such_module  # OUTPUT_SCHEMAS", ImportError, "no_such_module"),
    ],
)
def test_bad_hook_registries(project, source, error, message):
    project.hooks(source)
    with pytest.raises(error, match=message):
        project.settings()


def test_copies_and_pickles_still_run(project):
    project.put("events/a.jsonl", 1, 2)
    project.hooks("TABLE_TRANSFORMS = {'events': lambda record: {'events': [{'id': -record['id']}]}}")
    settings = project.settings(write_disposition="append", storage_options={"key": "k"})

    for twin in (pickle.loads(pickle.dumps(settings)), copy.deepcopy(settings), settings.model_copy()):
        assert twin == settings
        assert cj.run_jsonlines_pipeline(twin).tables["events"]["id"].to_pylist() == [-1, -2]
    assert settings.model_copy(update={"transforms_module": None}).table_transforms is None


def test_settings_of_the_replaced_pipeline_are_read_by_attribute(project):
    project.put("events/a.ndjson", 1)
    theirs = SimpleNamespace(
        **project.values(input_dir=str(project.input)),
        file_glob="*.ndjson",
        loader_file_format=enum.StrEnum("TheirFormat", ["parquet"]).parquet,
        buffer_size=100,
        log_config_file=None,
        transforms_module=None,
        schema_map=object(),
    )
    result = cj.run_jsonlines_pipeline(theirs)

    assert project.ids() == [1]
    assert (result.dataset_name, result.has_failed_jobs) == ("lab", False)
    assert result.pipeline.pipeline_name == "jsonlines_jsonschema"


def test_building_settings_writes_nothing_and_the_run_makes_the_folder(project):
    before = project.snapshot(project.root)
    settings = project.settings(output_dir=project.output / "deep", lintol=project.root / "reports" / "a.json")
    assert project.snapshot(project.root) == before
    cj.run_jsonlines_pipeline(settings)
    assert (project.output / "deep" / "report.txt").exists()


def test_a_run_uses_the_hooks_that_were_loaded_when_the_settings_were_built(project):
    project.put("events/a.jsonl", 1)
    path = project.hooks("TABLE_TRANSFORMS = {'events': lambda record: {'events': [{'id': -record['id']}]}}")
    settings = project.settings()
    path.unlink()
    assert cj.run_jsonlines_pipeline(settings).tables["events"]["id"].to_pylist() == [-1]


def test_a_changed_copy_is_checked_and_a_plain_one_ignores_a_later_environment(project, monkeypatch):
    project.put("events/a.jsonl", 1)
    settings = project.settings()
    with pytest.raises(ValidationError, match="plain folder name"):
        settings.model_copy(update={"dataset_name": "../up"})
    cj.run_jsonlines_pipeline(settings)
    monkeypatch.setenv("CDL_WRITE_DISPOSITION", "replace")
    for twin in (settings.model_copy(), pickle.loads(pickle.dumps(settings))):
        assert cj.run_jsonlines_pipeline(twin).already_loaded == ["events/a.jsonl"]


def test_a_subclass_with_its_own_default_keeps_the_check(project):
    class LabSettings(cj.JsonlJsonschemaIngestSettings):
        dataset_name: str = "lab"

    with pytest.raises(ValidationError, match="plain folder name"):
        LabSettings(**project.values(dataset_name="../up"))
