import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic_settings import SettingsError

import cdm_jsonl as cj
from cdm_jsonl.pipeline import cli, ncbi_datasets_cli
from common import REPO


@pytest.fixture(autouse=True)
def _restore_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_load_takes_short_flags_and_a_module_in_the_working_directory(project):
    project.put("events/a.ndjson", 1, {"id": "x"})
    (project.root / "lab_schemas.py").write_text(f"ENTITY_SCHEMAS = {project.schemas!r}")
    arguments = "load -i in -o out -m lab_schemas -g __STAR__.ndjson -f parquet -p true --dataset-name lab"
    done = project.command(*arguments.split(), name="cdm-jsonl")

    assert (done.returncode, done.stderr) == (0, "")
    assert "1 loaded, 1 rejected" in done.stdout
    assert "`/id` is not an integer" in done.stdout
    assert (project.output / "pipeline_metadata" / "report.txt").exists()
    assert project.report()["top_causes"][0]["count"] == 1


def test_run_gives_the_result_and_flags_override_keywords(project, monkeypatch):
    project.put("events/a.jsonl", 1, 1, 2)
    monkeypatch.setenv("CDL_DATASET_NAME", "from_environment")
    assert cli.run(**project.values()).dataset_name == "lab"
    flags = ["--dataset-name", "flag", "--unique-keys", "events=id", "--max-rejected", "null", "--prune", "a,b"]
    result = cli.run(flags, **project.values(max_rejected=0))
    assert (result.dataset_name, result.status, result.row_counts["events"]) == ("flag", "completed", 1)
    for flags in (["--dataset", "x"], ["--dataset_name", "x"], ["-p"]):
        with pytest.raises(SettingsError):
            cli.run(flags, **project.values())


@pytest.mark.parametrize("exit_zero", [False, True])
@pytest.mark.parametrize(
    ("flags", "status", "exit_code"),
    [
        ([], "completed", 0),
        (["--preprocessors-module", "cdm_jsonl.pipeline.preprocessors"], "completed with errors", 3),
        (["--max-rejected", "0"], "blocked", 1),
        (["--file-glob", "sub/*.jsonl*"], "error", 1),
    ],
)
def test_exit_codes(project, monkeypatch, flags, status, exit_code, exit_zero):
    for name in ["a.jsonl", "sub/a.jsonl", "sub/a.jsonl.gz"]:
        project.put(f"events/{name}", 1, "{")
    monkeypatch.setenv("CDL_EXIT_ZERO", str(exit_zero))
    assert cli.main(project.flags(*flags)) == (0 if exit_zero else exit_code)
    assert project.report()["status"] == status


def test_switches_are_written_as_in_the_other_commands(project, capsys):
    project.put("events/a.jsonl", 1)
    result = cli.run(["--provenance", "--no-progress", "--prune-invalid"], **project.values(progress=True))
    assert result.tables["events"]["_line_no"].to_pylist() == [1]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("prune", ["error, failure", '["error", "failure"]', {"error", "failure"}])
def test_a_list_of_names_means_the_same_here_as_in_read(project, prune):
    path = project.put("events/a.jsonl", 1, {"id": 2, "error": "x"}, {"id": 3, "failure": "y"})
    project.run(prune=prune)
    assert project.ids() == cj.read(path, project.schemas["events"], prune=prune).table["id"].to_pylist() == [1]


def test_a_lintol_report_replaces_only_another(project):
    project.put("events/a.jsonl", 1)
    flags = project.flags("--lintol")
    registry = (project.root / "registry.py").read_bytes()
    assert cli.main([*flags, project.root / "registry.py"]) == 1
    assert (project.root / "registry.py").read_bytes() == registry
    assert [cli.main([*flags, project.root / "lintol.json"]) for _ in range(2)] == [0, 0]


def test_sigterm_leaves_no_scratch_files(project):
    project.put("events/a.jsonl", 1)
    project.hooks("import signal\nTABLE_TRANSFORMS = {'events': lambda record: signal.raise_signal(signal.SIGTERM)}")
    done = project.command(*project.flags())
    assert (done.returncode, done.stderr, project.snapshot(project.output)) == (143, "", {})


def test_exit_zero_needs_a_report(project):
    (project.output / "report.txt").mkdir(parents=True)
    assert cli.main(project.flags("--exit-zero", "true")) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--buffer-size", "0"], "--buffer-size: Input should be greater than 0"),
        (["--transforms-module", "no_such_module"], "No module named 'no_such_module'"),
        (["--log-config-file", "logging.ini"], "Unsupported config file format: logging.ini"),
        (["--log-config-file", "missing.json"], "Cannot use the logging configuration"),
        (["--unique-keys", "events=a,b"], "--unique-keys must be table=field, or JSON"),
        (["--lintol", "memory://reports/a.json"], "must be a local file"),
        (["--storage-option", '{"secret": "hunter2"}'], "unrecognized arguments: --storage-option"),
        (["--storage-options", '{"secret": hunter2}'], "--storage-options must be"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(project, capsys, flags, message):
    assert cli.main(project.flags("--exit-zero", "true", *flags)) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert "hunter2" not in line


def test_missing_flags_are_named(capsys):
    assert ncbi_datasets_cli.main([]) == 2
    assert capsys.readouterr().err == "ncbi_datasets: --input-dir is required; --output-dir is required\n"


def test_help_leaves_out_locked_settings(project):
    base, preset = (project.command("--help", name=name).stdout for name in ("jsonlines_jsonschema", "ncbi_datasets"))
    for flag in ["--dataset-name", "--entity-schemas", " -m,", "--transforms-module", "--output-schemas-module"]:
        assert flag in base
        assert flag not in preset
    assert "--preprocessors-module" in preset


@pytest.mark.parametrize("name", ["logging.json", "logging.yaml"])
def test_log_config_file(project, name):
    handler = {"class": "logging.FileHandler", "filename": "run.log"}
    config = {"version": 1, "handlers": {"file": handler}, "root": {"level": "INFO", "handlers": ["file"]}}
    (project.root / name).write_text(json.dumps(config))
    project.command(*project.flags("--log-config-file", name), check=True)
    assert "completed" in (project.root / "run.log").read_text()


def test_a_closed_pipe_does_not_change_the_exit_code(project):
    project.put("events/a.jsonl", 1, "é")
    reader, writer = os.pipe()
    os.close(reader)
    command = [Path(sys.executable).with_name("jsonlines_jsonschema"), *project.flags()]
    done = subprocess.run(
        command, stdout=writer, stderr=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_summary_that_cannot_be_written_does_not_fail_a_committed_load(project):
    project.put("events/a.jsonl", 1)
    with Path(os.devnull).open() as read_only:
        done = subprocess.run(
            [Path(sys.executable).with_name("jsonlines_jsonschema"), *project.flags()], stdout=read_only
        )
    assert (done.returncode, project.ids()) == (0, [1])


def test_a_run_imports_no_heavy_module_that_it_does_not_need(project):
    project.put("events/a.jsonl", 1, "{")
    script = (
        "import sys; from cdm_jsonl.pipeline import cli; cli(); cli(); "
        "print({'pandas', 'pyarrow.dataset', 'pyarrow.compute', 'tqdm'} & set(sys.modules))"
    )
    assert project.command("-c", script, *project.flags(), name="python").stdout.endswith("set()\n")


def test_the_demo(project):
    done = project.command(REPO / "examples" / "demo.py", name="python", check=True)
    assert "7 loaded, 4 rejected" in done.stdout
    assert "Nitrospira" in done.stdout
    assert "samples/spring.jsonl:3  [\"'2025-04-31' is not a 'date'\"]" in done.stdout


def test_the_smoke_options_choose_cases_and_override_their_settings(project):
    (project.root / "env").mkdir()
    settings = 'max_rejected = 5\nloader_file_format = "jsonl"\n[pipelines.ncbi_datasets]\nmax_rejected = 0\n'
    (project.root / "env" / "settings.toml").write_text(settings)
    options = ["--smoke-pipeline=ncbi_datasets", "--dlt-config-dir=env", "-k=function", "-q", "-p", "no:cacheprovider"]
    done = project.command(Path(__file__).with_name("test_spec_cases.py"), *options, name="pytest")

    assert "1 failed, 1 passed" in done.stdout
    assert "assert 'blocked' == 'completed'" in done.stdout
