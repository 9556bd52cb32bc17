"""`merge_keys`, and `unique_keys` against the rows that a dataset has."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

import cdm_jsonl as cj

MERGED = {"merge_keys": {"events": ["id"]}}


def notes(project):
    return {row["id"]: row["note"] for row in project.rows()}


def test_the_later_file_and_then_the_later_line_wins(project):
    project.options |= MERGED
    project.put("events/z.jsonl", {"id": 1, "note": "a"}, {"id": 2, "note": "b"}, {"id": 2, "note": "c"}, {})
    assert project.run().displaced_rows == {"events": 1}
    project.put("events/a.jsonl", {"id": 1, "note": "d"}, {"id": 2, "note": 5}, {"note": "e"})
    result = project.run()
    assert (result.row_counts, project.report()["displaced_rows"]) == ({"events": 2, "_rejected": 1}, {"events": 1})
    assert result.tables["events"]["note"].to_pylist() == ["d", "e"]
    project.run(reload="events/z.jsonl")
    assert sorted((row["id"] or 0, row["note"] or "") for row in project.rows()) == [
        (0, ""),
        (0, "e"),
        (1, "d"),
        (2, "c"),
    ]


def test_a_displaced_row_comes_back_when_the_winner_is_corrected_away(project):
    project.options |= MERGED | {"on_changed_file": "replace"}
    for name in "abc":
        project.put(f"events/{name}.jsonl", {"id": 1, "note": name})
        project.run()
    project.put("events/c.jsonl", {"id": 2, "note": "c"})
    project.run()
    assert notes(project) == {1: "b", 2: "c"}
    assert list(cj.open_dataset(project.dataset)) == ["events"]


def test_a_line_that_loads_late_keeps_its_place_among_the_versions(project):
    project.options |= MERGED
    versions = [(1, "old"), (1, "rejected"), (2, "rejected"), (2, "new")]
    project.put("events/a.jsonl", *({"id": key, "note": note} for key, note in versions))
    project.run(entity_schemas={"events": project.schema(id="integer", note={"type": "string", "maxLength": 3})})
    project.run(retry_rejected=True)
    assert notes(project) == {1: "rejected", 2: "new"}


@pytest.mark.parametrize(
    ("kind", "lesser", "greater"),
    [
        ("pa.string()", "2026-01-01T10:00:00+02:00", "2026-01-01T09:00:00Z"),
        ("pa.string()", "2026-01-01T09:00:00Z", "2026-01-01T09:00:00.5Z"),
        ("pa.string()", "a", "b"),
        ("pa.int8()", None, -100),
        ("pa.uint64()", 1, 2**64 - 1),
        ("pa.float64()", -2.5, -1),
        ("pa.float32()", float("nan"), float("-inf")),
        ("pa.decimal128(5, 2)", -1.01, 0.5),
        ("pa.date32()", "1969-12-31", "2026-01-01"),
        ("pa.timestamp('us', 'UTC')", "2026-01-01T10:00:00+02:00", "2026-01-01T09:00:00Z"),
        ("pa.bool_()", False, True),
    ],
)
def test_each_type_orders_versions_and_can_be_a_key(project, kind, lesser, greater):
    project.hooks(f"OUTPUT_SCHEMAS = {{'events': pa.schema({{'id': pa.int64(), 'at': {kind}, 'note': pa.string()}})}}")
    project.put("events/a.jsonl", {"id": 1, "at": greater, "note": "kept"})
    project.put("events/b.jsonl", {"id": 1, "at": lesser})
    project.run(**MERGED, merge_order_by={"events": "at"}, entity_schemas={"events": project.schema()})
    assert notes(project) == {1: "kept"}
    project.put("events/c.jsonl", {"id": 2, "at": greater})
    project.run(merge_keys={"events": "at"}, entity_schemas={"events": project.schema()})
    assert notes(project) == {1: None, 2: None}


def test_large_merges_agree_with_duckdb(project):
    chance = random.Random(1)
    site = project.schema(name="string")
    project.schemas = {"events": project.schema(id="integer", site=site, at="integer", n="integer")}
    for night, count in enumerate([400_000, 5000, 5000]):
        lines = (
            {"id": chance.randrange(100_000), "site": {"name": f"s{n % 3}"}, "at": chance.randrange(4), "n": n}
            for n in range(night * 10**6, night * 10**6 + count)
        )
        project.put(f"events/{night}.jsonl", *lines)
        # The keys are first given for a table that has rows.
        project.run(**{"merge_keys": {"events": "id,/site/name"}, "merge_order_by": {"events": "at"}} if night else {})
    latest = 'row_number() over (partition by id, site.name order by "at" desc, n desc) = 1'
    expected = duckdb.sql(f"select n from read_json('{project.input}/events/*') qualify {latest} order by n").fetchall()
    assert duckdb.sql(f"select n from '{project.dataset}/events/*.parquet'").fetchall() == expected


def test_a_transforms_tables_are_merged_and_rewritten_exactly(project):
    project.hooks("""
        import datetime, decimal
        def split(record):
            row = {"code": str(record["id"] % 2), "day": datetime.date(2026, 1, record["id"]), "raw": b"\\xff"}
            row |= {"price": decimal.Decimal("1.10"), "tags": [("a", [1.5, float("nan")])]}
            row["at"] = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
            return {"codes": [row]}
        TABLE_TRANSFORMS = {"events": split}
        columns = {"code": pa.string(), "day": pa.date32(), "raw": pa.binary(), "price": pa.decimal128(5, 2)}
        columns |= {"tags": pa.map_(pa.string(), pa.list_(pa.float64())), "at": pa.timestamp("s", "UTC")}
        OUTPUT_SCHEMAS = {"codes": pa.schema(columns)}
    """)
    for name, ids in [("a", [1, 2]), ("b", [3])]:
        project.put(f"events/{name}.jsonl", *ids)
        project.run(merge_keys={"codes": "code"})
    kept, new = project.rows("codes")
    assert (kept.pop("day"), new.pop("day"), str(kept)) == (
        date(2026, 1, 2),
        date(2026, 1, 3),
        str(new | {"code": "0"}),
    )
    assert (kept["price"], kept["raw"], kept["at"]) == (Decimal("1.10"), b"\xff", datetime(2026, 1, 1, tzinfo=UTC))
    assert cj.open_dataset(project.dataset)["codes"].schema.field("price").type == pa.decimal128(5, 2)


def test_a_unique_key_holds_across_runs_whatever_a_transform_stores(project):
    project.options["unique_keys"] = {"events": "id"}
    project.hooks(
        "TABLE_TRANSFORMS = {'events': lambda r: {'names': [{'name': f\"#{r['id']}\"}]} if 'note' not in r else {}}"
    )
    project.put("events/a.jsonl", 1, {"id": 2, "note": "filtered"})
    project.run()
    project.put("events/b.jsonl", 1, 2)
    assert project.run().rejected["line_no"].to_pylist() == [1]
    assert project.rows("names") == [{"name": "#1"}, {"name": "#2"}]


def test_a_key_that_is_set_later_holds_for_the_rows_that_are_there(project):
    project.schemas = {"events": project.schema(id="number", day={"type": "string", "format": "date"})}
    keyed = {"unique_keys": {"events": "id,day"}}
    for night, options in enumerate([{}, keyed, {}, keyed]):
        project.put(f"events/{night}.jsonl", *({"id": number, "day": "2026-01-01"} for number in range(night + 1)))
        project.run(**options)
    assert project.ids() == [0, 1, 0, 1, 2, 3]


def test_a_reload_leaves_each_key_with_the_record_that_had_it(project):
    project.options["unique_keys"] = {"events": "id"}
    project.put("events/b.jsonl", {"id": 1, "note": "first"})
    project.run()
    project.put("events/a.jsonl", {"id": 1, "note": "second"})
    project.put("events/b.jsonl", {"id": 1, "note": "first"}, {"id": 1, "note": "third"})
    project.run()
    assert (project.run(reload="**").counts["rejected"], notes(project)) == (2, {1: "first"})

    project.put("events/b.jsonl", 2)
    project.run(on_changed_file="replace", retry_rejected=True)
    assert notes(project) == {1: "second", 2: None}


def test_a_key_can_be_set_on_a_transformed_entity_whose_old_files_are_gone(project):
    project.hooks("TABLE_TRANSFORMS = {'events': lambda record: {'events': [record]}}")
    gone = project.put("events/a.jsonl", 1)
    project.put("events/b.jsonl", 2)
    project.run()
    gone.unlink()
    project.put("events/c.jsonl", 3)
    project.options["unique_keys"] = {"events": "id"}
    assert project.run().held_entities == ["events"]
    assert project.run(reload="outdated").missing_files == ["events/a.jsonl"]
    project.put("events/d.jsonl", 2, 4)
    assert (project.run().status, project.ids()) == ("completed", [1, 2, 3, 4])


def test_a_file_arrives_when_it_first_has_content(project):
    project.options |= MERGED
    for name, records in [("late", []), ("early", [{"id": 1, "note": "early"}]), ("late", [{"id": 1, "note": "late"}])]:
        project.put(f"events/{name}.jsonl", *records)
        project.run()
    assert notes(project) == {1: "late"}
