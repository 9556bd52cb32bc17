"""A transform's values are exact or rejected, and its table does not depend on where batches and files are cut."""

from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj

LONG = 2**53 + 1


def give(project, rows, *, as_batches, **options):
    """Each of `rows`, which is Python source, comes from a file of its own, and so in a batch of its own."""
    start = len(list(project.input.glob("events/*")))
    for number in range(start, len(rows)):
        project.put(f"events/{number:02}.jsonl", number)
    body = "pa.Table.from_pylist([ROWS[n] for n in given['id'].to_pylist()])" if as_batches else "[ROWS[given['id']]]"
    project.hooks(
        "from datetime import datetime\nfrom decimal import Decimal\nimport pathlib\n"
        "ROWS = eval(pathlib.Path(__file__).with_name('rows').read_text())\n"
        f"def transform(given): return {{'events': {body}}}\n"
        f"TABLE_TRANSFORMS = {{'events': {'cj.batch_transform' if as_batches else ''}(transform)}}"
    )
    (project.root / "rows").write_text(f"[{', '.join(rows)}]")
    return project.run(**options)


either_kind = pytest.mark.parametrize("as_batches", [False, True])


@either_kind
@pytest.mark.parametrize(
    ("values", "stored"),
    [
        (
            ["Decimal('12345678901234567890.12')", "Decimal('0.001')"],
            [Decimal("12345678901234567890.12"), Decimal("0.001")],
        ),
        ([r"b'\xff\0'", "b''"], [b"\xff\0", b""]),
        (["1", "0.5"], [1.0, 0.5]),
        (["0.5", str(LONG)], ["0.5", str(LONG)]),
        (["None", "7"], [None, 7]),
        (["7", "'NA'", "None"], ["7", "NA", None]),
        (["[]", "[1]", "[0.5]"], [[], [1.0], [0.5]]),
        (["[0.5]", f"[{LONG}]"], [["0.5"], [str(LONG)]]),
        (["{'a': 1}", "{'b': 'x'}"], [{"a": 1, "b": None}, {"a": None, "b": "x"}]),
    ],
    ids=str,
)
def test_values_that_differ_from_file_to_file(project, as_batches, values, stored):
    assert give(project, [f"{{'x': {value}}}" for value in values], as_batches=as_batches).ok
    assert [row["x"] for row in project.rows()] == stored
    assert list(map(type, pq.read_table(project.dataset / "events")["x"].to_pylist())) == list(map(type, stored))


@either_kind
def test_a_later_batch_with_another_column(project, as_batches):
    assert give(project, ["{'a': 1}", "{'a': 2, 'b': 'x'}", "{'a': 3}"], as_batches=as_batches).ok
    assert pq.read_table(project.dataset / "events").to_pydict() == {"a": [1, 2, 3], "b": [None, "x", None]}


def test_batches_keep_their_own_types_when_they_are_joined(project):
    give(project, ["{'at': datetime(2026, 1, 2, 3, 4, 5, 6)}", "{'n': 1}"], as_batches=True)
    assert project.rows() == [{"at": datetime(2026, 1, 2, 3, 4, 5, 6), "n": None}, {"at": None, "n": 1}]


def test_batches_with_no_common_type_publish_nothing(project):
    with pytest.raises(cj.PipelineError, match=r"/x is int64 in some rows and list.*OUTPUT_SCHEMAS"):
        give(project, ["{'x': 1}", "{'x': [1]}"], as_batches=True)
    assert not list(project.dataset.glob("events/*"))


@either_kind
def test_a_later_runs_long_integer_is_rejected_from_stored_doubles(project, as_batches):
    rows = ["{'x': 0.5}", "{'x': 2}", f"{{'x': {LONG}}}", "{'x': None, 'y': 1}"]
    give(project, rows[:1], as_batches=as_batches)
    result = give(project, rows, as_batches=as_batches)
    assert result.errors.select(["source_file", "code"]).to_pylist() == [
        {"source_file": "events/02.jsonl", "code": "does_not_fit"}
    ]
    assert [row["x"] for row in project.rows()] == [0.5, 2.0, None]


@either_kind
def test_money_through_an_identity_transform(project, as_batches):
    project.schemas = {"events": project.schema(x="number")}
    project.put("events/a.jsonl", '{"x": 19.99}', '{"x": 1234567890123456.78}')
    identity = "cj.batch_transform(lambda x: dict(events=x))" if as_batches else "lambda x: dict(events=[x])"
    project.hooks(
        f"TABLE_TRANSFORMS = {{'events': {identity}}}\n"
        "OUTPUT_SCHEMAS = {'events': pa.schema({'x': pa.decimal128(20, 2)})}"
    )
    result = project.run()
    # A batch holds doubles, so the long number's last digits are gone before the transform sees it.
    expected = ["19.99"] if as_batches else ["19.99", "1234567890123456.78"]
    assert [str(row["x"]) for row in project.rows()] == expected
    assert result.counts["rejected"] == 2 - len(expected)


def test_rows_that_a_batch_transform_sets_aside_are_counted_and_block(project):
    project.put("events/a.jsonl", 1, 2, 3)
    project.hooks("""
        @cj.batch_transform
        def transform(batch):
            return {"events": batch.slice(1), "_rejected": [cj.make_rejected_row("events", "the first")]}
        TABLE_TRANSFORMS = {"events": transform}
    """)
    result = project.run(max_rejected=0)
    assert (result.status, result.counts["loaded"], result.counts["rejected"]) == ("blocked", 2, 1)


@pytest.mark.parametrize(
    "options",
    [{"loader_file_format": "jsonl"}, {"transform": True}, {"transform": True, "loader_file_format": "jsonl"}],
)
def test_provenance(project, options):
    project.put("events/a.jsonl", 1, {"id": 2, "note": "x"})
    if options.get("transform"):
        project.hooks("TABLE_TRANSFORMS = {'events': lambda record: {'events': [record]}}")
    project.run(provenance=True, loader_file_format=options.get("loader_file_format", "parquet"))
    assert list(project.rows()[1].items()) == [
        ("id", 2),
        ("note", "x"),
        ("_source_file", "events/a.jsonl"),
        ("_line_no", 2),
    ]


def test_rejecting_undeclared_fields_is_refused_for_json_lines(project):
    with pytest.raises(ValueError, match="additionalProperties"):
        project.settings(undeclared_fields="reject", loader_file_format="jsonl")


@pytest.mark.parametrize("bad", [{"a\0b": 1}, dict.fromkeys(map("k{}".format, range(26_000)), 1)], ids=["NUL", "wide"])
def test_a_row_that_no_table_could_hold_costs_only_its_line(project, bad):
    project.put("events/a.jsonl", 1, bad, 3)
    project.hooks("TABLE_TRANSFORMS = {'events': lambda record: {'events': [record]}}")
    assert project.run().rejected["line_no"].to_pylist() == [2]
    assert project.rows() == [{"id": 1}, {"id": 3}]


def test_a_union_that_is_stored_as_json_text_stays_so(project):
    project.schemas = {"events": project.schema(c={})}
    project.put("events/a.jsonl", {"c": "hi"})
    project.run()
    project.schemas = {"events": project.schema(c={"type": ["string", "array"], "items": {"type": "string"}})}
    project.put("events/a.jsonl", {"c": ["x"]})
    project.run(write_disposition="append", json_fallback=True)
    assert project.rows() == [{"c": '"hi"'}, {"c": '["x"]'}]
    project.run(write_disposition="replace", json_fallback=True)
    assert pa.types.is_struct(cj.open_dataset(project.dataset)["events"].field("c").type)
