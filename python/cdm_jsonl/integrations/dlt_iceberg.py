"""Iceberg tables in a `filesystem` destination. dlt uploads the parts, and a snapshot adds them as they are.

dlt would have pyiceberg write them again, which holds them all in memory and empties each null list of structs.
"""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from dlt.common.destination.exceptions import DestinationUndefinedEntity
from dlt.destinations.impl.filesystem.filesystem import FilesystemLoadJob

from cdm_jsonl.integrations import USE_DELTA
from cdm_jsonl.integrations.dlt_commits import Package
from cdm_jsonl.schema.evolution import types_within

_LOAD_ID = "cdm_jsonl.load_id"
# pyiceberg makes a filter with one clause for each compound key.
_COMPOUND_KEYS_AT_ONCE = 1000


class _Upload(FilesystemLoadJob):
    def make_remote_path(self) -> str:
        table = self._job_client.get_table_prefix(self.load_table_name).rstrip("/\\")
        return f"{table}/data/{self._load_id}.{self.job_file_info().file_id}.parquet"


def upload_instead_of_writing(client: Any) -> None:
    usual = client.get_load_job_class
    client.get_load_job_class = lambda table, path: (
        _Upload if table.get("table_format") == "iceberg" else usual(table, path)
    )


def has_no_catalog(client: Any) -> bool:
    """dlt then takes the last metadata file for the table, so of two snapshots made at once, one is lost."""
    from dlt.common.libs.pyiceberg import is_ephemeral_catalog

    return is_ephemeral_catalog(client.get_open_table_catalog("iceberg"))


def refuse_altering_rewrite(table: str, schema: pa.Schema, reason: str) -> None:
    """For a table whose rows pyiceberg has to write itself."""
    for kind in types_within(schema):
        is_list = pa.types.is_nested(kind) and not pa.types.is_struct(kind)
        items = kind.item_type if pa.types.is_map(kind) else kind.value_type if is_list else None
        if items is not None and pa.types.is_struct(items):
            raise ValueError(
                f"pyiceberg would have to write {table!r} again, since {reason}, and it turns a null list or map of "
                f"structs into an empty one. {USE_DELTA}"
            )


def stage_snapshots(client: Any, package: Package, files: Mapping[str, Sequence[str]]) -> list[Callable[[], object]]:
    """Do all that can fail for a table's sake, and give the calls that publish the load where it is not yet."""
    staged: list[Callable[[], object]] = []
    for name, paths in files.items():
        if not paths:  # they were written again, and removed
            continue
        with client.fs_client.open(paths[0], "rb") as file:
            schema = pq.read_schema(file)
        table = _open_table(client, name, schema)
        if all(each.summary[_LOAD_ID] != package.load_id for each in table.snapshots() if each.summary):
            staged.append(_stage(client, table, name, schema, paths, package))
    return staged


def _open_table(client: Any, name: str, schema: pa.Schema) -> Any:
    """Every field is optional in it, so that a required one can come and go."""
    from dlt.common.libs.pyiceberg import create_table, ensure_iceberg_compatible_arrow_schema

    columns = _optional(ensure_iceberg_compatible_arrow_schema(schema))
    try:
        table = client.load_open_table("iceberg", name)
    except DestinationUndefinedEntity:
        create_table(
            client.get_open_table_catalog("iceberg"),
            f"{client.dataset_name}.{name}",
            client.get_open_table_location("iceberg", name),
            columns,
            properties=client.config.iceberg_table_properties,
        )
        return client.load_open_table("iceberg", name)
    for wanted in (_optional(table.schema().as_arrow()), columns):
        with table.update_schema() as update:
            update.union_by_name(wanted)
    return table


def _optional(schema: pa.Schema) -> pa.Schema:
    return pa.schema(map(_optional_field, schema))


def _optional_field(field: pa.Field) -> pa.Field:
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(_optional_field, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(kind.key_type, _optional_field(kind.item_field))
    elif pa.types.is_nested(kind):
        kind = pa.list_(_optional_field(kind.value_field))
    return pa.field(field.name, kind)


def _stage(
    client: Any, table: Any, name: str, schema: pa.Schema, paths: Sequence[str], package: Package
) -> Callable[[], object]:
    from dlt.common.libs.pyiceberg import ensure_iceberg_compatible_arrow_data, ensure_iceberg_compatible_arrow_schema

    transaction, marked = table.transaction(), {_LOAD_ID: package.load_id}
    read = partial(pq.read_table, paths, filesystem=client.fs_client, partitioning=None)
    if keys := package.merge_keys.get(name):
        refuse_altering_rewrite(name, table.schema().as_arrow(), "it is merged")
        _delete_keys(transaction, read(columns=keys).drop_null())
    if table.spec().is_unpartitioned() and ensure_iceberg_compatible_arrow_schema(schema) == schema:
        logging.getLogger("pyiceberg.io.pyarrow").addFilter(_is_not_about_statistics)
        transaction.add_files(list(map(client.make_remote_url, paths)), marked, check_duplicate_files=False)
        return transaction.commit_transaction  # type: ignore[no-any-return]
    refuse_altering_rewrite(name, schema, "it is partitioned or has a type that Iceberg lacks")
    transaction.append(ensure_iceberg_compatible_arrow_data(read()), marked)

    def publish() -> None:
        transaction.commit_transaction()
        for path in paths:
            client.fs_client.rm_file(path)

    return publish


def _is_not_about_statistics(record: logging.LogRecord) -> bool:
    """The side tables have none on purpose."""
    return not record.getMessage().startswith("PyArrow statistics missing")


def _delete_keys(transaction: Any, keys: pa.Table) -> None:
    from pyiceberg.table.upsert_util import create_match_filter

    if transaction.table_metadata.current_snapshot() is None or not len(keys):
        return
    step = len(keys) if keys.num_columns == 1 else _COMPOUND_KEYS_AT_ONCE
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Delete operation did not match any records")
        for start in range(0, len(keys), step):
            transaction.delete(create_match_filter(keys.slice(start, step), keys.column_names))
