"""What the tests of the single-table functions share. Each test runs in a fresh working folder."""

import subprocess
import sys
from pathlib import Path

from common import jsonl

COMMAND = [sys.executable, "-m", "cdm_jsonl"]

SCHEMA = {
    "type": "object",
    "required": ["id"],
    "properties": {"id": {"type": "integer"}, "name": {"type": "string"}},
}


def write(path, *records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(jsonl(*records))
    return str(path)


def ids(result):
    return result.table["id"].to_pylist()


def names_in(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def run_process(*arguments, **options):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, timeout=60, **options)


def as_flags(options):
    flags = []
    for name, value in options.items():
        flags.append(f"--{name.replace('_', '-')}")
        if value is not True:
            flags.append(",".join(value) if isinstance(value, list) else str(value))
    return flags
