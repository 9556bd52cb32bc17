"""Fixtures and options for every test."""

import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_addoption(parser):
    smoke = parser.getgroup("smoke", "running the pipeline's specification cases in another environment")
    smoke.addoption(
        "--smoke-pipeline",
        choices=["jsonlines_jsonschema", "ncbi_datasets"],
        help="run only this pipeline's cases; jsonlines_jsonschema includes those of its presets",
    )
    smoke.addoption("--dlt-config-dir", type=Path, help="a folder with config.toml, secrets.toml and settings.toml")
    smoke.addoption("--settings-file", type=Path, help="TOML, YAML or JSON settings that override each case's own")


@pytest.fixture(autouse=True)
def _no_settings_from_the_environment(monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith("CDL_"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def shared_data():
    """Public data that is too large, or not ours, to keep in the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the public test data in ../shared/data")
    return SHARED_DATA
