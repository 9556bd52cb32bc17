"""Parts as dlt resources: the names and column types under which dlt stores them."""

import gzip
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import dlt
import pyarrow as pa
import pyarrow.parquet as pq
from dlt.common.libs.pyarrow import py_arrow_to_table_schema_columns
from dlt.common.normalizers.naming import NamingConvention
from dlt.extract import DltSource

from cdm_jsonl._native import LOAD_INFO, Source
from cdm_jsonl.dataset.inferred_tables import convert_to_parquet, infer_columns
from cdm_jsonl.dataset.names import PIPELINE_NAME
from cdm_jsonl.dataset.state import StoredPart
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.folders import LocalFolder
from cdm_jsonl.options import PipelineSettings
from cdm_jsonl.results.counts import Part

_RESERVED_TABLES = (LOAD_INFO, "_dlt_loads", "_dlt_version", "_dlt_pipeline_state")
_SCALAR_TYPES = {
    "bigint": pa.int64(),
    "bool": pa.bool_(),
    "date": pa.date32(),
    "double": pa.float64(),
    "text": pa.string(),
    "timestamp": pa.timestamp("us", "UTC"),
}


def refuse_colliding_tables(naming: NamingConvention, tables: Iterable[str]) -> None:
    _refuse_collisions("tables", {name: naming.normalize_tables_path(name) for name in [*_RESERVED_TABLES, *tables]})


def _refuse_collisions(kind: str, stored_names: Mapping[str, str]) -> None:
    owners: dict[str, str] = {}
    for name, stored in sorted(stored_names.items()):
        if (owner := owners.setdefault(stored, name)) != name:
            raise ValueError(f"The {kind} {owner!r} and {name!r} would both be named {stored!r}")


class DltTables:
    """The tables of a pipeline whose state has been restored from its destination."""

    def __init__(self, pipeline: dlt.Pipeline, settings: PipelineSettings, scratch: Path) -> None:
        self._settings = settings
        self._scratch = scratch
        restored = PIPELINE_NAME in pipeline.schemas
        self._schema = pipeline.schemas[PIPELINE_NAME] if restored else pipeline.destination_client().schema
        self._naming = self._schema.naming
        self._stores_files = pipeline.destination.destination_type == "dlt.destinations.filesystem"
        self._adds_load_id = dlt.config.get("normalize.parquet_normalizer.add_dlt_load_id", bool)
        self._json_columns: dict[str, pa.Schema] = {}

    def _stored_types(self, table: str) -> dict[str, str]:
        columns = self._schema.tables.get(self._naming.normalize_tables_path(table), {}).get("columns", {})
        return {name: kind for name, column in columns.items() if (kind := column.get("data_type"))}

    def stored_columns(self, table: str) -> pa.Schema:
        """The scalar ones. dlt does not record what a nested column holds."""
        types = self._stored_types(table)
        return pa.schema({name: _SCALAR_TYPES[kind] for name, kind in types.items() if kind in _SCALAR_TYPES})

    def refuse_changed_types(self, table: str, schema: pa.Schema) -> None:
        """dlt would go ahead, and a database would then round or drop the new values."""
        if self._stores_files and not self._settings.use_pyarrow:  # JSON Lines files hold any value
            return
        columns = py_arrow_to_table_schema_columns(schema)
        for name, stored in self._stored_types(table).items():
            if name in columns and (incoming := columns[name]["data_type"]) != stored:
                raise PipelineError(
                    f"A column of {table!r} has changed type: {name} was {stored} and is now {incoming}. "
                    "Load into another dataset_name, or drop the table with dlt."
                )

    def prepare(self, parts: Sequence[Part]) -> list[Part]:
        """Parquet parts are ready. JSON Lines parts have yet to get dlt's names."""
        if not self._stores_files:  # a database would guess types from the JSON, and alter values to suit them
            finished = {part["table"] for part in parts if part["format"] == "parquet"}
            options, rename = self._settings.options, self._naming.normalize_path
            return convert_to_parquet(options, parts, finished, self._scratch, self.stored_columns, rename)
        ready = [part for part in parts if part["format"] == "parquet"]
        for table in dict.fromkeys(part["table"] for part in parts if part["format"] != "parquet"):
            own = [part for part in parts if part["table"] == table and part["format"] != "parquet"]
            columns = infer_columns(
                [Source(table, path=part["path"]) for part in own], self._settings.options["threads"]
            )
            names = {name: self._naming.normalize_path(name) for name in columns.names}
            _refuse_collisions(f"fields of {table!r}", names)
            self._json_columns[table] = pa.schema(column.with_name(names[column.name]) for column in columns)
            unchanged = all(name == stored for name, stored in names.items())
            ready += own if unchanged else [self._rename_keys(part, names) for part in own]
        return ready

    def _rename_keys(self, part: Part, names: Mapping[str, str]) -> Part:
        path = Path(tempfile.mkdtemp(dir=self._scratch), "renamed.jsonl.gz")
        with gzip.open(part["path"]) as lines, gzip.open(path, "wt", compresslevel=1, encoding="utf-8") as file:
            for line in lines:
                record = {names[key]: value for key, value in json.loads(line).items()}
                file.write(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n")
        return {**part, "path": str(path)}

    def as_source(self, folder: LocalFolder, parts: Sequence[StoredPart]) -> DltSource:
        """dlt links each part into its package, and rewrites it only if the destination cannot take it as it is."""
        stored_as = self._settings.loader_file_format
        resources = []
        for table in dict.fromkeys(part.table for part in parts):
            own = {folder.path(part.path): part.rows for part in parts if part.table == table}
            if table not in self._json_columns:
                self.refuse_changed_types(table, pq.read_schema(next(iter(own))))
            files = [self._items(table, path, rows) for path, rows in own.items()]
            resource = dlt.resource(chain.from_iterable(files), name=table)
            if stored_as == "iceberg":
                resource.apply_hints(table_format="iceberg")
            if self._stores_files:
                resource.apply_hints(file_format="jsonl" if stored_as == "jsonl" else "parquet")
            resources.append(resource)
        return DltSource(self._schema.clone(), PIPELINE_NAME, resources or [dlt.resource(_empty_run)])

    def _items(self, table: str, path: str, rows: int) -> Iterator[Any]:
        if table in self._json_columns:
            columns = py_arrow_to_table_schema_columns(self._json_columns[table])
            for column in columns.values():
                column["nullable"] = True
            yield dlt.mark.with_file_import(path, "jsonl", rows, dlt.mark.make_hints(columns=columns))
        elif self._adds_load_id:  # dlt adds that column to batches, but not to a file
            yield from pq.ParquetFile(path).iter_batches()
        else:
            yield dlt.mark.with_file_import(path, "parquet", rows, pq.read_schema(path).empty_table())


def _empty_run() -> Iterator[Any]:
    """dlt makes a load, with an id, only if it has rows or a change of state."""
    dlt.current.resource_state()["at"] = datetime.now(UTC).isoformat()
    yield from ()
