"""The names of what a run writes. docs/output.md has the picture."""

import re
import secrets
from collections.abc import Iterable
from itertools import filterfalse
from typing import Literal

from cdm_jsonl._native import KEYS_PREFIX, LOAD_INFO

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
CHECKPOINT = f"{HIDDEN_FOLDER}/checkpoint"
DELTA_LOG = "_delta_log"
RETIRED_FOLDER = f"{HIDDEN_FOLDER}/retired"
DISPLACED_PREFIX = "displaced/"
HIDDEN_TABLE_FOLDERS = (f"{HIDDEN_FOLDER}/{KEYS_PREFIX}", f"{HIDDEN_FOLDER}/{DISPLACED_PREFIX}")

_LOAD_ID = r"\d{8}-[0-9a-f]{8}"
PART_NAME = re.compile(
    rf"(?P<stem>(?:{'|'.join(map(re.escape, HIDDEN_TABLE_FOLDERS))})?[^./][^/]*/{_LOAD_ID}\.\d{{5,}})"
    rf"(?:\.{_LOAD_ID})?\.(?:parquet|jsonl\.gz)"
)
COMMIT_NAME = re.compile(rf"{LOAD_INFO}/\d{{8}}(-[0-9a-f]{{8}})?\.parquet")


def new_load_id(sequence: int) -> str:
    """The sequence number orders the loads, whatever the clocks say. The token tells rivals for one number apart."""
    return f"{sequence:08}-{secrets.token_hex(4)}"


def commit_name(load_id: str, *, exclusive: bool) -> str:
    """Where runs take no lock, rivals must ask for the same name, so that only one can create it."""
    return f"{LOAD_INFO}/{load_id.partition('-')[0] if exclusive else load_id}.parquet"


def sequence_of(name: str) -> int:
    """Of a commit, or of a load id."""
    return int(name.removeprefix(f"{LOAD_INFO}/")[:8])


def writer_of(part: str) -> int:
    """The sequence number of the commit that added it."""
    return sequence_of(re.findall(_LOAD_ID, part)[-1])


def is_hidden_table(table: str) -> bool:
    """An entity's keys, or the rows that a merge displaced. No user's table can have a `/` in its name."""
    return "/" in table


def format_of(part: str) -> Literal["parquet", "jsonl.gz"]:
    return "parquet" if part.endswith(".parquet") else "jsonl.gz"


def part_name(table: str, load_id: str, number: int, file_format: str) -> str:
    """Names sort in load order, and then in row order."""
    folder = f"{HIDDEN_FOLDER}/{table}" if is_hidden_table(table) else table
    return f"{folder}/{load_id}.{number:05}.{file_format}"


def successor_name(part: str, load_id: str) -> str:
    """For a part that takes the place of this one, in the order of rows too. No name is ever used twice."""
    return PART_NAME.sub(rf"\g<stem>.{load_id}.{format_of(part)}", part)


def retired_name(part: str) -> str:
    """No glob for Parquet or JSON Lines matches it."""
    return f"{RETIRED_FOLDER}/{part.removeprefix(f'{HIDDEN_FOLDER}/')}.retired"


def check_part_names(names: Iterable[str]) -> None:
    """These names get read and deleted, so none may lead out of the dataset."""
    for name in filterfalse(PART_NAME.fullmatch, names):
        raise ValueError(f"{name!r} is not the name of a part")
