"""The names of what a run writes. docs/output.md has the picture."""

import re
import secrets
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from cdm_jsonl._native import LOAD_INFO

if TYPE_CHECKING:
    from cdm_jsonl._native import Part

PIPELINE_NAME = "jsonlines_jsonschema"

# In output_dir, beside the datasets.
REPORT = "report.txt"
ERRORS_FILE = "errors.parquet"
METADATA_FOLDER = "pipeline_metadata"
BLOCKED_FOLDER = "blocked"
OUTPUT_NAMES = (REPORT, ERRORS_FILE, METADATA_FOLDER, BLOCKED_FOLDER)

# In a dataset.
HIDDEN_FOLDER = ".cdm_jsonl"
JOURNAL = f"{HIDDEN_FOLDER}/journal.json"

PART_NAME = re.compile(r"[^./][^/]*/\d{8}-[0-9a-f]{8}\.\d{5,}\.(parquet|jsonl\.gz)")
COMMIT_NAME = re.compile(rf"{LOAD_INFO}/(?P<sequence>\d{{8}})(-[0-9a-f]{{8}})?\.parquet")


def new_load_id(sequence: int) -> str:
    """The sequence number orders the loads, whatever the clocks say. The token tells rivals for one number apart."""
    return f"{sequence:08}-{secrets.token_hex(4)}"


def commit_name(load_id: str, *, exclusive: bool) -> str:
    """Where runs take no lock, rivals must ask for the same name, so that only one can create it."""
    return f"{LOAD_INFO}/{load_id.partition('-')[0] if exclusive else load_id}.parquet"


def part_names(load_id: str, parts: Iterable["Part"]) -> list[str]:
    """Names within a dataset, which sort in load order and then in row order."""
    numbers = Counter[str]()
    names = []
    for part in parts:
        names.append(f"{part['table']}/{load_id}.{numbers[part['table']]:05}.{part['format']}")
        numbers[part["table"]] += 1
    return names
