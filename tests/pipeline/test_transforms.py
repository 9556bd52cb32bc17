import gzip
import json
import textwrap
from datetime import date
from decimal import Decimal

import pytest

import cdm_jsonl as cj

SMALL_IDS = "dict.fromkeys(['events', 'more'], pa.schema({'id': pa.int8()}))"


def use_transform(project, body, outputs=SMALL_IDS, marker=""):
    lines = ["import pyarrow.compute as pc", marker, "def transform(record):"]
    lines += [textwrap.indent(textwrap.dedent(body), "    "), "TABLE_TRANSFORMS = {'events': transform}"]
    project.hooks("\n".join([*lines, f"OUTPUT_SCHEMAS = {outputs}" if outputs else ""]))


def test_it_gets_whole_valid_records_in_order_and_can_drop_or_fan_out(project):
    records = [{"id": 1, "extra": {"a": [None]}}, {"id": 2}, {"id": 3}]
    project.put("events/a.jsonl", records[0], {"id": "bad"}, "", *records[1:])
    use_transform(
        project,
        """
        vars(transform).setdefault("seen", []).append(record)
        row = {"id": record["id"]}
        return {} if row["id"] == 2 else {"events": [row], " more ": [row] * row["id"]}
        """,
    )
    settings = project.settings()
    result = cj.run_jsonlines_pipeline(settings)

    assert settings.get_table_transform("events").seen == records
    assert result.counts == {"lines": 5, "loaded": 2, "rejected": 1, "filtered": 1, "blank": 1}
    assert (result.status, result.row_counts) == ("completed", {"events": 2, "more": 4, "_rejected": 1})


@pytest.mark.parametrize(
    ("bad", "code"),
    [
        ("1 / 0", "transform"),
        ("None", "transform"),
        ("{'events': [record], '': [record]}", "transform"),
        ("{'events': [record], 'more': record}", "transform"),
        ("{'events': [record], 'more': [{}]}", "transform"),
        ("{'events': [record], '../up': [record]}", "transform"),
        ("{'events': [record], '.cdm_jsonl': [record]}", "transform"),
        ("{'events': [record], '_load_info': [record]}", "transform"),
        ("{'events': [record], '_pruned': [record]}", "transform"),
        ("{'events': [record], 'more': [record, {'id': 128}]}", "does_not_fit"),
        ("{'events': [record], 'more': [{'id': 1.5}]}", "does_not_fit"),
    ],
)
def test_a_failure_rejects_its_line_and_none_of_its_rows_land(project, bad, code):
    project.put("events/a.jsonl", 1, 2, 3)
    use_transform(project, f"return {bad} if record['id'] == 2 else {{'events': [record], 'more': [record]}}")
    result = project.run()

    assert project.rows("events") == project.rows("more") == [{"id": 1}, {"id": 3}]
    assert result.rejected.select(["line_no", "raw_record"]).to_pylist() == [{"line_no": 2, "raw_record": '{"id": 2}'}]
    assert result.errors["code"].to_pylist() == [code]
    assert result.status == ("completed with errors" if code == "transform" else "completed")
    assert len(project.report()["load_errors"]) == (code == "transform")
    assert {path.name for path in project.dataset.iterdir()} == {"events", "more", "_rejected", "_errors", "_load_info"}


def test_it_can_reject_a_record_itself(project):
    project.put("events/a.jsonl", 1, 2)
    use_transform(
        project,
        """
        if record["id"] == 1:
            return {"_rejected": [cj.make_rejected_row("events", "too small", line_no=9)]}
        return cj.pipeline.make_rejected_table_result("events", record, "too large")
        """,
    )
    result = project.run(max_rejected=2)

    assert result.rejected["error_detail"].to_pylist() == ["too small", "too large"]
    assert result.rejected["raw_record"][1].as_py() == '{"id": 2}'
    assert (result.status, result.counts["rejected"]) == ("completed", 2)
    assert project.run(max_rejected=1, write_disposition="append").status == "blocked"


def test_output_schemas_without_a_transform(project):
    project.schemas = {"events": project.schema(day="string", price="number")}
    project.put("events/a.jsonl", '{"day": "2024-02-29", "price": 1.10}', {"day": "soon"}, {"price": 0.001})
    project.hooks("OUTPUT_SCHEMAS = {'events': pa.schema({'day': pa.date32(), 'price': pa.decimal128(5, 2)})}")
    result = project.run()

    assert project.rows() == [{"day": date(2024, 2, 29), "price": Decimal("1.10")}]
    assert result.errors["code"].to_pylist() == ["does_not_fit"] * 2


def test_an_identity_transform_changes_nothing(project):
    project.schemas = {"events": project.schema(id="integer", day={"type": "string", "format": "date"}, x="number")}
    project.put("events/a.jsonl", {"id": 2**63 - 1, "day": "2020-01-02", "x": 0.1}, {"id": 2**63}, {"x": 3})
    plain = project.run(dataset_name="plain")
    outputs = f"{{'events': cj.convert_schema_to_pyarrow({project.schemas['events']!r})}}"
    for name, marker, body in [("record", "", "[record]"), ("batch", "@cj.batch_transform", "record")]:
        use_transform(project, f"return {{'events': {body}}}", outputs, marker)
        result = project.run(dataset_name=name)
        assert result.tables["events"].equals(plain.tables["events"], check_metadata=True)
        assert result.counts == plain.counts


def test_a_batch_transform_filters_and_makes_tables(project):
    project.put("events/a.jsonl", *range(10))
    use_transform(
        project,
        """
        assert isinstance(record, pa.RecordBatch) and record.schema.names == ["id", "note"]
        kept = record.filter(pc.field("id") >= 7)
        return {"events": kept, "squares": pa.record_batch({"square": pc.power(kept["id"], 2)})}
        """,
        outputs=None,
        marker="@cj.batch_transform",
    )
    result = project.run()

    assert project.ids() == [7, 8, 9]
    assert result.tables["squares"].to_pydict() == {"square": [49, 64, 81]}
    assert (result.counts["loaded"], result.counts["filtered"]) == (3, 7)
    with pytest.raises(ValueError, match="cannot be jsonl"):
        project.settings(loader_file_format="jsonl")


def test_a_failing_batch_costs_only_the_lines_to_blame(project):
    project.put("events/a.jsonl", *range(100), 500)
    body = "assert 42 not in record['id'].to_pylist(), 'unlucky'\nreturn {'events': record.select(['id'])}"
    use_transform(project, body, marker="@cj.batch_transform")
    result = project.run()

    assert project.ids() == [number for number in range(100) if number != 42]
    errors = result.errors.select(["line_no", "code"]).to_pylist()
    assert errors == [{"line_no": 43, "code": "transform"}, {"line_no": 101, "code": "does_not_fit"}]
    assert "unlucky" in result.rejected["error_detail"][0].as_py()


def test_a_table_with_no_schema_is_inferred_from_all_its_rows(project):
    values = [{"n": 1, "mixed": 1}] * 5000 + [{"n": 1.5, "mixed": "x", "late": {"tags": ["a"]}}]
    project.put("events/a.jsonl", *({"id": 0, "row": value} for value in values))
    use_transform(project, "return {'free': [record['row']]}", outputs=None)
    result = project.run()

    assert result.row_counts == {"free": 5001}
    rows = project.rows("free")
    assert rows[0] == {"n": 1.0, "mixed": "1", "late": None}
    assert rows[-1] == values[-1]
    assert [path.suffix for path in (project.dataset / "free").iterdir()] == [".parquet"]


def test_an_inferred_table_keeps_its_types_from_run_to_run(project):
    use_transform(project, "return {'free': [record['row']]}", outputs=None)
    for name, row in [("a", {"x": 0.5, "n": 1}), ("b", {"x": 2, "new": True})]:
        project.put(f"events/{name}.jsonl", {"id": 0, "row": row})
        project.run()
    assert project.rows("free") == [{"x": 0.5, "n": 1, "new": None}, {"x": 2.0, "n": None, "new": True}]

    project.put("events/c.jsonl", {"id": 0, "row": {"n": 1.5}})
    project.run()
    assert [row["n"] for row in project.rows("free")] == [1.0, None, 1.5]

    project.put("events/d.jsonl", {"id": 0, "row": {"n": "many"}})
    result = project.run()
    assert (result.held_entities, len(project.rows("free"))) == (["events"], 3)
    assert "OUTPUT_SCHEMAS" in result.load_errors[0]


def test_json_lines_output_keeps_valid_records_whole(project):
    records = [{"id": 1, "extra": {"deep": [1, 2]}, "big": 10**30}, {"id": 2, "note": "é"}]
    project.put("events/a.jsonl", records[0], {"id": "bad"}, records[1])
    result = project.run(loader_file_format="jsonl")

    [part] = (project.dataset / "events").iterdir()
    assert part.name.endswith(".jsonl.gz")
    assert list(map(json.loads, gzip.decompress(part.read_bytes()).splitlines())) == records
    assert (project.ids(), result.rejected["line_no"].to_pylist()) == ([1, 2], [2])
    assert result.tables["events"]["extra"][0].as_py() == {"deep": [1, 2]}
    with pytest.raises(cj.PipelineError, match="not stored as parquet"):
        project.run(write_disposition="append")
