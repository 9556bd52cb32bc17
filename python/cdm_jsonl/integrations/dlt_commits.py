"""What makes a dlt load all or nothing. dlt itself loads each file on its own."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import dlt
import pyarrow as pa
from dlt.common.destination.client import WithStateSync
from dlt.common.schema import Schema

from cdm_jsonl.dataset.names import PIPELINE_NAME
from cdm_jsonl.errors import PipelineError


class Package(NamedTuple):
    """A load that dlt has normalised."""

    load_id: str
    file_ids: Mapping[str, Sequence[str]]
    """By stored table, dlt's ids for its files."""
    merge_keys: Mapping[str, Sequence[str]]
    """Under the stored names."""


class Commits(ABC):
    """A destination's numbered records of loaded files. A load counts once its record is stored."""

    def __init__(self, pipeline: dlt.Pipeline, schema: Schema) -> None:
        self._pipeline, self._schema = pipeline, schema
        self._sequence = 0

    @abstractmethod
    def recover(self) -> None:
        """Clear up after the runs that died."""

    @abstractmethod
    def read(self) -> bytes | None:
        """The latest record. The next can be stored only while this one is still the latest."""

    @abstractmethod
    def write(self, record: bytes) -> bool:
        """Store a record with no load. False if another run has stored one since `read`."""

    @abstractmethod
    def loading(self, package: Package, record: bytes | None) -> AbstractContextManager[None]:
        """Within this, dlt loads the package. With a `record`, both are stored or neither is."""

    @abstractmethod
    def batches(self, table: str, columns: Sequence[str]) -> Iterator[Sequence[pa.Array]]:
        """These integer columns of a stored table."""

    def dropped(self, tables: Sequence[str]) -> list[str]:
        """Those of these tables that someone has dropped."""
        if not tables:
            return []
        with self._client() as client:
            return [table for table, columns in client.get_storage_tables(tables) if not columns]

    def needs_turns(self, file_format: str) -> bool:
        """Whether two of dlt's plain loads at once could lose rows."""
        return False

    def _client(self) -> Any:
        client = self._pipeline.destination_client()
        client.schema = self._schema
        return client

    @contextmanager
    def _with_clients(self, adapt: Callable[[Callable[..., Any], Schema, Any], Any]) -> Iterator[None]:
        """dlt has no hook at the end of a load, so it is given clients with a few methods of ours.

        `adapt` takes dlt's own way to make one, and the schema and configuration for it.
        """
        destination: Any = self._pipeline.destination
        make = destination.client
        destination.client = lambda schema, config=None: adapt(make, schema, config)
        try:
            yield
        finally:
            del destination.client


def stored_schema(client: Any) -> Schema | None:
    """The latest. dlt itself restores one only with the state of a load that has ended."""
    with client:
        stored = client.get_stored_schema(PIPELINE_NAME) if isinstance(client, WithStateSync) else None
    return None if stored is None else Schema.from_dict(json.loads(stored.schema))


def require_every_job(pipeline: dlt.Pipeline, load_id: str) -> None:
    """dlt can be configured to pass over a job that fails, and to complete the load without its rows."""
    if failed := pipeline.get_load_package_info(load_id).jobs["failed_jobs"]:
        raise RuntimeError(f"Load {load_id}: " + "\n".join(str(job.failed_message) for job in failed))


def require_completion(has_completed: bool) -> None:
    if not has_completed:
        raise RuntimeError("dlt ended before the load was complete")


class LostRaceError(PipelineError):
    def __init__(self) -> None:
        super().__init__("Another run loaded into this dataset meanwhile, so this one published nothing. Run it again.")
