"""The names of what a run writes. docs/output.md has the picture."""

import re
import secrets
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from cdm_jsonl._native import LOAD_INFO
from cdm_jsonl.results.counts import Part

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


class PublishedPart(NamedTuple):
    table: str
    path: str
    rows: int


def new_load_id(sequence: int) -> str:
    """The sequence number orders the loads, whatever the clocks say. The token tells rivals for one number apart."""
    return f"{sequence:08}-{secrets.token_hex(4)}"


def commit_name(load_id: str, *, exclusive: bool) -> str:
    """Where runs take no lock, rivals must ask for the same name, so that only one can create it."""
    return f"{LOAD_INFO}/{load_id.partition('-')[0] if exclusive else load_id}.parquet"


def name_parts(load_id: str, parts: Iterable[Part], prefix: str = "") -> tuple[dict[str, str], list[PublishedPart]]:
    """Each part's name with its local path, and its entry in a commit. Names sort in load order, then in row order."""
    numbers = Counter[str]()
    paths, published = {}, []
    for part in parts:
        name = f"{prefix}{part['table']}/{load_id}.{numbers[part['table']]:05}.{part['format']}"
        numbers[part["table"]] += 1
        paths[name] = part["path"]
        published.append(PublishedPart(part["table"], name, part["rows"]))
    return paths, published
