"""Each integration is imported on use, and a missing one is named."""

import subprocess
import sys

import pytest

WITHOUT_EXTRAS = "import sys; sys.modules.update(dict.fromkeys(['dlt', 's3fs', 'pyspark', 'py4j', 'pyiceberg']))\n"


def run_without_extras(code, *arguments):
    return subprocess.run([sys.executable, "-c", WITHOUT_EXTRAS + code, *arguments], text=True, capture_output=True)


@pytest.mark.parametrize(
    ("flags", "extra"),
    [(["-d", "lake"], "dlt"), (["-i", "s3://bucket/in"], "s3"), (["-o", "s3://bucket/out"], "s3")],
)
def test_the_pipeline_names_the_extra(project, flags, extra):
    done = run_without_extras("from cdm_jsonl.pipeline import cli; cli()", *project.flags(*flags))

    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert done.stderr.endswith(f"pip install 'cdm_jsonl[{extra}]'\n")


@pytest.mark.parametrize(
    ("code", "extra"),
    [("import cdm_jsonl.spark", "spark"), ("import cdm_jsonl; cdm_jsonl.read('s3://bucket/a.jsonl')", "s3")],
)
def test_python_names_the_extra(code, extra):
    last_line = run_without_extras(code).stderr.splitlines()[-1]

    assert last_line.startswith("ImportError: ") and last_line.endswith(f"pip install 'cdm_jsonl[{extra}]'")


def test_a_local_run_needs_none(project):
    project.put("events/a.jsonl", 1)

    assert run_without_extras("from cdm_jsonl.pipeline import cli; cli()", *project.flags()).returncode == 0
    assert project.ids() == [1]
