"""Loads into a SQL database that has transactions.

dlt loads a staging dataset that only this run uses. One transaction then runs dlt's own statements that move those rows
into their tables, and stores the record. The record's table also names each staging dataset, so that a later run can
drop one that was left behind.
"""

import base64
import logging
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from dlt.common.schema import Schema
from dlt.common.schema.utils import new_table
from dlt.destinations.exceptions import DatabaseUndefinedRelation

from cdm_jsonl.integrations.dlt_commits import Commits, LostRaceError, Package, require_completion, require_every_job

logger = logging.getLogger(__name__)

# With dlt's prefix, dlt creates it along with its own tables.
RECORD_TABLE = "_dlt_loaded_files"
_COLUMNS = {"sequence": "bigint", "piece": "bigint", "content": "text"}
# In place of a piece's number: the content is the token of a staging dataset.
_STAGING = -1
# MySQL and Redshift hold 65,535 bytes in a text column.
_PIECE_LENGTH = 60_000
_ROWS_AT_ONCE = 2**16


class DatabaseCommits(Commits):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._table = self._schema.naming.normalize_table_identifier(RECORD_TABLE)
        columns: Any = [{"name": name, "data_type": kind} for name, kind in _COLUMNS.items()]
        self._schema.update_table(new_table(RECORD_TABLE, write_disposition="skip", columns=columns))

    def _run(self, client: Any, statement: str, *values: object) -> Any:
        sql, normalize = client.sql_client, self._schema.naming.normalize_path
        names = {name: sql.escape_column_name(normalize(name)) for name in _COLUMNS}
        return sql.execute_sql(statement.format(table=sql.make_qualified_table_name(self._table), **names), *values)

    def _insert(self, client: Any, piece: int, content: str) -> None:
        statement = "INSERT INTO {table} ({sequence}, {piece}, {content}) VALUES (%s, %s, %s)"
        self._run(client, statement, self._sequence + 1, piece, content)

    def _latest(self, client: Any) -> int:
        return int(self._run(client, "SELECT MAX({sequence}) FROM {table} WHERE {piece} >= 0")[0][0] or 0)

    def read(self) -> bytes | None:
        pieces = []
        with self._client() as client, suppress(DatabaseUndefinedRelation):
            pieces = self._run(client, "SELECT {sequence}, {content} FROM {table} WHERE {piece} >= 0 ORDER BY {piece}")
        self._sequence = int(pieces[0][0]) if pieces else 0
        return base64.b64decode("".join(content for _, content in pieces)) or None

    def write(self, record: bytes) -> bool:
        with self._client() as client:
            self._insert(client, _STAGING, secrets.token_hex(4))
            try:
                with client.sql_client.begin_transaction():
                    self._store(client, record)
            except LostRaceError:
                return False
        return True

    def _store(self, client: Any, record: bytes) -> None:
        """Each rival has put in a row beforehand, so the update makes the later one wait, and then see the first."""
        self._run(client, "UPDATE {table} SET {piece} = {piece} WHERE {piece} < 0")
        if self._latest(client) != self._sequence:
            raise LostRaceError
        self._run(client, "DELETE FROM {table} WHERE {piece} >= 0")
        text = base64.b64encode(record).decode()
        for piece, start in enumerate(range(0, len(text), _PIECE_LENGTH)):
            self._insert(client, piece, text[start : start + _PIECE_LENGTH])

    def recover(self) -> None:
        """A run that wanted a number that is now taken has ended, or can no longer commit."""
        tokens = []
        with self._client() as client, suppress(DatabaseUndefinedRelation):
            statement = "SELECT {content} FROM {table} WHERE {piece} < 0 AND {sequence} <= %s"
            tokens = [token for (token,) in self._run(client, statement, self._latest(client))]
        for token in tokens:
            self._drop_staging(token)

    def _drop_staging(self, token: str) -> None:
        client = self._client()
        self._name_staging(client, token)
        with client.with_staging_dataset(), client:
            if client.is_storage_initialized():
                client.sql_client.drop_dataset()
        with self._client() as client, suppress(DatabaseUndefinedRelation):
            self._run(client, "DELETE FROM {table} WHERE {piece} < 0 AND {content} = %s", token)

    def _name_staging(self, client: Any, token: str) -> None:
        name, naming = f"{client.sql_client.staging_dataset_name}_{token}", self._schema.naming
        client.sql_client.staging_dataset_name = naming.shorten_identifier(name, name, naming.max_length)

    @contextmanager
    def loading(self, package: Package, record: bytes | None) -> Iterator[None]:
        token, has_completed = secrets.token_hex(4), record is None
        relaxed: dict[str, Schema] = {}

        def create_tables(client: Any, update_stored_schema: Callable[..., Any], **options: Any) -> Any:
            # Unless forced, dlt trusts its own account, and would not create a table that SQL has dropped.
            applied = update_stored_schema(**options | {"force": True})
            if record is not None and not client.in_staging_dataset_mode:
                self._insert(client, _STAGING, token)
            return applied

        def complete(client: Any, complete_load: Callable[[str], None], load_id: str) -> None:
            nonlocal has_completed
            assert record is not None
            require_every_job(self._pipeline, load_id)
            moves = [_move_statements(client, table, package.merge_keys.get(table, ())) for table in package.file_ids]
            with client.with_staging_dataset():
                pass  # in SQLite this attaches its file, which a transaction could not do
            with client.sql_client.begin_transaction():
                self._store(client, record)
                for statements in moves:
                    client.sql_client.execute_many(statements)
                complete_load(load_id)
            has_completed = True

        def adapt(make: Callable[..., Any], schema: Schema, config: Any) -> Any:
            if schema.stored_version_hash not in relaxed:
                relaxed[schema.stored_version_hash] = _without_not_null(schema)
            client = make(relaxed[schema.stored_version_hash], config)
            client.update_stored_schema = partial(create_tables, client, client.update_stored_schema)
            if record is not None:
                self._name_staging(client, token)
                client.should_load_data_to_staging_dataset = package.file_ids.__contains__
                client.complete_load = partial(complete, client, client.complete_load)
            return client

        self._allow_nulls(package)
        try:
            with self._with_clients(adapt):
                yield
            require_completion(has_completed)
        finally:
            try:
                if record is not None:
                    self._drop_staging(token)
                    self.recover()
            except Exception as error:  # a driver's text may show credentials
                logger.warning("A staging dataset remains, for a later run to drop: %s", type(error).__name__)

    def _allow_nulls(self, package: Package) -> None:
        """For tables that dlt alone created, with NOT NULL on each field that was required then."""
        wanted = self._pipeline.schemas[self._schema.name]
        tables = [table for table in package.file_ids if table in self._schema.tables]
        with self._client() as client:
            sql = client.sql_client
            for table, stored in list(client.get_storage_tables(tables)):
                for name, column in wanted.get_table_columns(table).items():
                    is_refused = not stored.get(name, {}).get("nullable", True)
                    if is_refused and column.get("nullable", True):
                        names = sql.make_qualified_table_name(table), sql.escape_column_name(name)
                        sql.execute_sql("ALTER TABLE {} ALTER COLUMN {} DROP NOT NULL".format(*names))

    def batches(self, table: str, columns: Sequence[str]) -> Iterator[Sequence[pa.Array]]:
        with self._client() as client:
            sql = client.sql_client
            names = ", ".join(map(sql.escape_column_name, columns))
            with sql.execute_query(f"SELECT {names} FROM {sql.make_qualified_table_name(table)}") as cursor:
                while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                    yield [pa.array(values, pa.int64()) for values in zip(*rows, strict=True)]


def _without_not_null(schema: Schema) -> Schema:
    """dlt never takes NOT NULL off a column, so a required field could never go or become optional.

    Only the database is told so. dlt would write a part again if its own schema differed from the part's.
    """
    copy = schema.clone()
    for table in copy.data_tables():
        for name, column in table["columns"].items():
            if not name.lower().startswith("_dlt") and not column.get("primary_key"):
                column["nullable"] = True
    return Schema.from_dict(dict(copy.to_dict()))


def _move_statements(client: Any, name: str, keys: Sequence[str]) -> list[str]:
    """dlt's merge, in the database's dialect. With no keys it only inserts, and a null key matches nothing."""
    table = client.prepare_load_table(name)
    table |= {"write_disposition": "merge", "x-merge-strategy": "delete-insert"}
    table["columns"] = {
        column: hints | {"merge_key": column in keys, "primary_key": False}
        for column, hints in table["columns"].items()
    }
    statements = []
    for job in client.create_table_chain_completed_followup_jobs([table]):
        path = Path(job.new_file_path())
        statements += [line.rstrip("; ") for line in path.read_text(encoding="utf-8").split("\n")]
        path.unlink()
    return statements
