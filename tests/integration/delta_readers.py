"""Delta tables as deltalake and Polars read them."""

import json

import polars as pl
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

from pipeline.feed_model import Feed


def read(location, version=None, where="true", options=None):
    table = DeltaTable(location, version, options)
    return pa.table(QueryBuilder().register("t", table).execute(f"select * from t where {where}").read_all())


def unordered(rows):
    return sorted(json.dumps(row, sort_keys=True, default=str) for row in rows)


def assert_readers_agree(location, dataset, options=None, when=""):
    for name in [*dataset, *["_errors"] * ("_errors" in dataset)]:
        expected = unordered(dataset[name].to_pylist())
        assert unordered(read(f"{location}/{name}", options=options).to_pylist()) == expected, when
        assert unordered(pl.read_delta(f"{location}/{name}", storage_options=options).to_dicts()) == expected, when


class DeltaFeed(Feed):
    def __init__(self, *arguments, delta_options=None, **options):
        super().__init__(*arguments, file_format="delta", **options)
        self.delta_options, self.past = delta_options, {}

    def compare_other_readers(self, dataset, when):
        location = f"{self.root}/out/feed"
        assert_readers_agree(location, dataset, self.delta_options, when)
        if self.past or "events" in dataset:
            version = DeltaTable(f"{location}/events", storage_options=self.delta_options).version()
            self.past[version] = sorted(dataset["events"]["n"].to_pylist()) if "events" in dataset else []
            for number in {version, self.random.choice(list(self.past))}:
                found = read(f"{location}/events", number, options=self.delta_options)
                assert sorted(found["n"].to_pylist()) == self.past[number], when
