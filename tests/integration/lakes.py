"""The dlt destinations that the tests load into."""

import gzip
import json
import sqlite3
from contextlib import closing

import duckdb
import pyarrow.parquet as pq
import pytest

from integration import postgres


class Lake:
    """A destination, read without dlt."""

    def __init__(self, kind, project, destination, url):
        self.kind, self.root, self.url = kind, project.root / "lake", url
        self.root.mkdir()
        keys = {
            "duckdb": {"destination_type": "duckdb", "credentials": self.root / "base.duckdb"},
            "postgres": {"destination_type": "postgres", "credentials": url},
            "sqlite": {"destination_type": "sqlalchemy", "credentials": f"sqlite:///{self.root}/base.db"},
        }
        project.options |= destination(**keys.get(kind, {"destination_type": "filesystem", "bucket_url": self.root}))
        project.options["loader_file_format"] = kind if kind in ("iceberg", "jsonl") else "parquet"

    def sql(self, statement):
        if self.kind == "postgres":
            return postgres.execute(self.url, statement)
        with duckdb.connect(self.root / "base.duckdb") as connection:
            result = connection.sql(statement)
            return None if result is None else result.to_arrow_table().to_pylist()

    def rows(self, table="events"):
        folder = self.root / "lab" / table
        if self.kind in ("duckdb", "postgres"):
            names = self.sql("select table_name from information_schema.tables where table_schema = 'lab'")
            return self.sql(f"select * from lab.{table}") if {"table_name": table} in names else []
        if self.kind == "sqlite":
            with closing(sqlite3.connect(self.root / "base__lab.db")) as connection:
                connection.row_factory = sqlite3.Row
                return list(map(dict, connection.execute(f"select * from {table}")))
        if self.kind == "iceberg":
            from pyiceberg.table import StaticTable

            metadata = sorted(folder.glob("metadata/*.json"))
            return StaticTable.from_metadata(metadata[-1].as_uri()).scan().to_arrow().to_pylist() if metadata else []
        if self.kind == "jsonl":
            return [json.loads(line) for path in sorted(folder.iterdir()) for line in gzip.open(path)]
        return [row for path in sorted(folder.glob("*")) for row in pq.read_table(path).to_pylist()]

    def ids(self, table="events"):
        return sorted(row["id"] for row in self.rows(table))

    def leftovers(self):
        if self.kind in ("duckdb", "postgres"):
            return self.sql("select schema_name from information_schema.schemata where schema_name like '%staging%'")
        return [*self.root.glob("*staging*"), *self.root.rglob("*.parquet.tmp")]


def on(*kinds):
    return pytest.mark.parametrize("lake", kinds, indirect=True)
