import json
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml

import cdm_jsonl as cj


class Project:
    """A user's folder: `in/`, `out/`, a hooks module, and one entity, `events`, unless a test sets `schemas`."""

    def __init__(self, root):
        self.root = root
        self.input = root / "in"
        self.output = root / "out"
        self.dataset = self.output / "lab"
        self.input.mkdir()
        self.schemas = {"events": self.schema(id="integer", note="string")}
        self.options = {}

    @staticmethod
    def schema(**properties):
        return {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "type": "object",
            "properties": {
                name: {"type": kind} if isinstance(kind, str) else kind for name, kind in properties.items()
            },
        }

    @staticmethod
    def lines(*records):
        """An integer stands for `{"id": n}`, and a string for itself."""
        records = ({"id": record} if isinstance(record, int) else record for record in records)
        return "".join(f"{record if isinstance(record, str) else json.dumps(record)}\n" for record in records).encode()

    def put(self, name, *records):
        return self.put_bytes(name, self.lines(*records))

    def put_bytes(self, name, content):
        path = self.input / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def hooks(self, source):
        """Write the hooks module, and use it for each registry that it defines."""
        path = self.root / "hooks.py"
        path.write_text("import pyarrow as pa\nimport cdm_jsonl as cj\n" + textwrap.dedent(source))
        for registry, setting in [
            ("FILE_PREPROCESSORS", "preprocessors_module"),
            ("TABLE_TRANSFORMS", "transforms_module"),
            ("OUTPUT_SCHEMAS", "output_schemas_module"),
        ]:
            if registry in source:
                self.options[setting] = path
        return path

    def values(self, **options):
        required = {"input_dir": self.input, "output_dir": self.output, "dataset_name": "lab"}
        return required | {"entity_schemas": self.schemas} | self.options | options

    def settings(self, **options):
        return cj.JsonlJsonschemaIngestSettings(**self.values(**options))

    def run(self, **options):
        return cj.run_jsonlines_pipeline(self.settings(**options))

    def flags(self, *extra):
        (self.root / "registry.py").write_text(f"ENTITY_SCHEMAS = {self.schemas!r}")
        values = self.values(entity_schemas=self.root / "registry.py")
        return [f"--{name.replace('_', '-')}={value}" for name, value in values.items()] + list(map(str, extra))

    def command(self, *arguments, name="jsonlines_jsonschema", **options):
        return subprocess.run(
            [Path(sys.executable).with_name(name), *arguments], cwd=self.root, text=True, capture_output=True, **options
        )

    def rows(self, table="events"):
        return cj.open_dataset(self.dataset)[table].to_pylist()

    def ids(self):
        return cj.open_dataset(self.dataset)["events"]["id"].to_pylist()

    def report(self):
        return yaml.safe_load((self.output / "report.txt").read_bytes())

    def snapshot(self, folder=None):
        """Every file's content and every folder, hidden ones too."""
        folder = folder or self.dataset
        return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
