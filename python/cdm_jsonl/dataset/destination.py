"""Where a run's parts go: a dataset under `output_dir`, or a dlt destination."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from cdm_jsonl.dataset.load_info import Load
from cdm_jsonl.dataset.part_files import PartFile
from cdm_jsonl.dataset.state import State
from cdm_jsonl.dataset.update import Update
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.job import ColumnName
from cdm_jsonl.results.result import TableLoader


@dataclass(frozen=True)
class Publication:
    load_ids: list[str]
    location: str
    """Where the dataset is, for people to read. It holds no credentials."""
    loaders: Mapping[str, TableLoader]
    """The rows just published. They must work after the scratch folder is gone."""
    pipeline: Any = None
    load_info: Any = None
    """This and `pipeline` are dlt's own objects."""
    load_info_error: str | None = None
    """Why the `_load_info` row is missing, for a destination where that row is not the commit."""
    errors: Sequence[str] = ()
    """What failed after the commit, and keeps some readers from seeing it. The next run makes up for it."""


class Transaction(Protocol):
    """One run's use of a destination."""

    load_id: str
    scratch: Path
    """An empty local folder, removed when the transaction ends."""
    folder: Folder
    """Where the parts of `state` are."""
    state: State

    def stored_columns(self, table: str) -> pa.Schema | None:
        """The types that a table with no schema must keep, under their stored names, where `state` does not say."""

    def stored_keys(self, entity: str) -> Sequence[PartFile]:
        """Local files of the hashes of an entity's unique keys, where `state` has no parts for them."""

    def publish(self, load: Load, update: Update) -> Publication:
        """Publish all of the update and the `_load_info` row, or raise. A blocked run's update changes nothing."""


class Destination(Protocol):
    """Made from the settings alone. An error in making one is a mistake in them, and leaves no report."""

    dataset_name: str
    column_name: ColumnName | None
    """How top-level columns must be renamed, if at all."""

    def begin(self) -> AbstractContextManager[Transaction]:
        """Leaving the context must not raise: by then the load may be committed."""
