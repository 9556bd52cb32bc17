"""Whole processes, with the interpreter's start-up and imports."""

import json
import subprocess
import sys
import sysconfig
from pathlib import Path

from benchmarks.inputs import Stored

_POLARS_SCRIPT = "import sys, polars; print(polars.read_ndjson(sys.argv[1]).height)"


def cdm_jsonl_check(data: Stored, out: Path) -> None:
    schema = out / "schema.json"
    schema.write_text(json.dumps(data.schema))
    command = Path(sysconfig.get_path("scripts")) / "cdm-jsonl"
    subprocess.run([command, "check", data.files[0], "--schema", schema], check=True, capture_output=True)


def polars_script(data: Stored, out: Path) -> int:
    return int(subprocess.check_output([sys.executable, "-c", _POLARS_SCRIPT, data.files[0]]))
