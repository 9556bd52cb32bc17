"""Parts as dlt resources: the names and column types under which dlt stores them."""

import gzip
import json
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any

import dlt
import pyarrow as pa
import pyarrow.parquet as pq
from dlt.common.libs.pyarrow import py_arrow_to_table_schema_columns
from dlt.common.normalizers.naming import NamingConvention
from dlt.common.schema import Schema
from dlt.extract import DltSource

from cdm_jsonl._native import LOAD_INFO, Source
from cdm_jsonl.dataset.inferred_tables import convert_to_parquet, infer_columns
from cdm_jsonl.dataset.names import PIPELINE_NAME
from cdm_jsonl.dataset.state import StoredPart
from cdm_jsonl.dataset.update import ConflictError
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.folders import LocalFolder
from cdm_jsonl.integrations.dlt_abilities import stores_files
from cdm_jsonl.integrations.dlt_columns import refuse_changed_types, refuse_rounding
from cdm_jsonl.integrations.dlt_database import RECORD_TABLE
from cdm_jsonl.options import PipelineSettings
from cdm_jsonl.results.counts import Part

_RESERVED_TABLES = (LOAD_INFO, "_dlt_loads", "_dlt_version", "_dlt_pipeline_state", RECORD_TABLE)
# SQLite keeps a decimal as a double.
_SQLITE_DIGITS = 15
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
_BEFORE_KEY = re.compile(r'\s*[{,]\s*(?=")')
_BEFORE_VALUE = re.compile(r"\s*:\s*")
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
    """The tables of a destination, of which `schema` is dlt's account."""

    def __init__(self, client: Any, schema: Schema, settings: PipelineSettings, scratch: Path) -> None:
        self._schema, self._settings, self._scratch = schema, settings, scratch
        self._naming = schema.naming
        self._capabilities = client.capabilities
        self._stores_files = stores_files(client)
        self._is_postgres = client.config.destination_type == "postgres"
        is_sqlite = getattr(client.config.credentials, "drivername", "").startswith("sqlite")
        self._decimal_digits = _SQLITE_DIGITS if is_sqlite else client.capabilities.wei_precision[0]
        self._adds_load_id = dlt.config.get("normalize.parquet_normalizer.add_dlt_load_id", bool)
        self._json_columns: dict[str, pa.Schema] = {}

    def stored_columns(self, table: str) -> pa.Schema:
        """The scalar ones. dlt does not record what a nested column holds."""
        types = {name: column.get("data_type") for name, column in _columns_in(self._schema, table).items()}
        return pa.schema({name: _SCALAR_TYPES[kind] for name, kind in types.items() if kind in _SCALAR_TYPES})

    def check_columns(self, table: str, schema: pa.Schema) -> None:
        """PipelineError unless the destination would store their values exactly."""
        if not self._stores_files:
            refuse_rounding(table, schema, self._decimal_digits)
        if not self._stores_files or self._settings.use_pyarrow:  # JSON Lines files hold any value
            refuse_changed_types(table, schema, _columns_in(self._schema, table), self._capabilities)

    def refuse_changed_format(self, tables: Iterable[str]) -> None:
        """For stored tables whose files will be skipped. A reader of the new format would not see their rows."""
        for name in tables if self._stores_files else ():
            table = self._schema.tables.get(name, {})
            stored = table.get("table_format") or table.get("file_format")
            if stored not in (None, self._settings.loader_file_format):
                raise PipelineError(
                    f"{name!r} is stored as {stored}. Keep loader_file_format={stored}, or load into another "
                    "dataset_name."
                )

    def prepare(self, parts: Sequence[Part]) -> list[Part]:
        """Parquet parts are ready. JSON Lines parts have yet to get dlt's names."""
        if not self._stores_files:  # a database would guess types from the JSON, and alter values to suit them
            finished = {part["table"] for part in parts if part["format"] == "parquet"}
            options, rename = self._settings.options, self._naming.normalize_path
            try:
                return convert_to_parquet(options, parts, finished, self._scratch, self.stored_columns, rename)
            except ConflictError as error:
                advice = "Load into another dataset_name with loader_file_format=parquet, whose types the schema sets."
                raise PipelineError(f"{error}. {advice}") from None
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
        keys = {name: json.dumps(stored, ensure_ascii=False) for name, stored in names.items()}
        with gzip.open(part["path"]) as lines, gzip.open(path, "wb", compresslevel=1) as file:
            file.writelines(_with_keys(line.decode(), keys).encode() for line in lines)
        return {**part, "path": str(path)}

    def as_source(self, folder: LocalFolder, parts: Sequence[StoredPart], key_tables: Collection[str]) -> DltSource:
        """dlt links each part into its package, and rewrites it only if the destination cannot take it as it is."""
        schema, resources = self._schema.clone(), []
        for table in dict.fromkeys(part.table for part in parts):
            own = {folder.path(part.path): part.rows for part in parts if part.table == table}
            columns = self._json_columns.get(table)
            if columns is None:
                columns = pq.read_schema(next(iter(own)))
                self.check_columns(table, columns)
                self._follow_nullability(schema, table, columns)
            files = [self._items(table, path, rows) for path, rows in own.items()]
            resource = dlt.resource(chain.from_iterable(files), name=table)
            stored_as = "parquet" if table in key_tables else self._settings.loader_file_format
            if stored_as == "iceberg":
                resource.apply_hints(table_format="iceberg")
            if self._stores_files:
                resource.apply_hints(file_format="jsonl" if stored_as == "jsonl" else "parquet")
            elif self._is_postgres and any(pa.types.is_nested(column.type) for column in columns):
                resource.apply_hints(file_format="insert_values")  # dlt would choose CSV, and then fail to write it
            resources.append(resource)
        return DltSource(schema, PIPELINE_NAME, resources or [dlt.resource(_empty_run)])

    def _follow_nullability(self, schema: Schema, table: str, columns: pa.Schema) -> None:
        """dlt would keep a column required after its field has gone or become optional."""
        required = {column.name for column in columns if not column.nullable}
        for name, column in _columns_in(schema, table).items():
            if not name.lower().startswith("_dlt"):
                column["nullable"] = name not in required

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


def _columns_in(schema: Schema, table: str) -> Mapping[str, Any]:
    return schema.tables.get(schema.naming.normalize_tables_path(table), {}).get("columns", {})


def _with_keys(line: str, keys: Mapping[str, str]) -> str:
    """An object with other keys. Its values stay as they were written, since parsing them would round numbers."""
    members, end = [], 0
    while start := _BEFORE_KEY.match(line, end):
        key, end = _DECODER.raw_decode(line, start.end())
        value_start = _BEFORE_VALUE.match(line, end).end()  # type: ignore[union-attr]
        _, end = _DECODER.raw_decode(line, value_start)
        members.append(f"{keys[key]}:{line[value_start:end]}")
    return f"{{{','.join(members)}}}\n"


def _empty_run() -> Iterator[Any]:
    """dlt makes a load, with an id, only if it has rows or a change of state."""
    dlt.current.resource_state()["at"] = datetime.now(UTC).isoformat()
    yield from ()
