"""Datasets that release 0.1.0 wrote open whole, and take their next run. format1_runs.py says how they were made."""

import gzip
import re
import shutil
import sys
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash
from fsspec.implementations.memory import MemoryFileSystem

import cdm_jsonl as cj
from cdm_jsonl import options
from stored.format1_runs import FOLDER, INPUT, SETTINGS, run, upload_input

BIG = 2**53 + 1
FIRST = {"id": 1, "day": date(2025, 3, 1), "ph": 6.5, "taxa": ["Nitrospira", "Bacillus"]}
LAST = {"id": BIG, "day": date(2025, 4, 2), "taxa": ["Rhizobium"]}
SITE = {"name": "Forêt", "place": {"lat": 48.5}}
PAGE = {"reports": [{"annotation": {"symbol": "int"}, "row_id": "1"}], "total_count": 1}


def rejected(source_file, line_no, raw_record, error_detail):
    place = {"table_name": source_file.partition("/")[0], "source_file": source_file, "line_no": line_no}
    return place | {"raw_record": raw_record, "error_detail": error_detail}


def origin(source_file, line_no):
    return {"_source_file": source_file, "_line_no": line_no}


BAD_ID = rejected("samples/a.jsonl", 2, '{"id": "two"}', """["'two' is not of type 'integer'"]""")
BAD_TAXON = rejected(
    "samples/a.jsonl", 4, '{"id": 3, "ph": 7.25, "taxa": ["Frankia", 7]}', """["7 is not of type 'string'"]"""
)
CUT_SHORT = rejected("samples/b.jsonl.gz", 2, '{"id": 5', "Expecting ',' delimiter: line 1 column 9 (char 8)")
PLAIN = {"samples": [FIRST, LAST], "sites": [SITE], "_rejected": [BAD_ID, BAD_TAXON, CUT_SHORT]}
ROWS = {
    "plain": PLAIN,
    "replaced": PLAIN,
    "jsonl": PLAIN | {"samples": [FIRST, LAST | {"note": "undeclared"}]},
    "transform": PLAIN
    | {
        "samples": [{"id": 1, "ph": Decimal("6.50")}, {"id": BIG}],
        "taxa": [{"id": 1, "name": "Nitrospira"}, {"id": 1, "name": "Bacillus"}, {"id": BIG, "name": "Rhizobium"}],
    },
    "every_option": {
        "samples": [
            FIRST | {"day": "2025-03-01"} | origin("samples/a.jsonl", 1),
            {"id": 3, "ph": 7.25, "taxa": ["Frankia"]} | origin("samples/a.jsonl", 4),
            LAST | {"day": "2025-04-02", "_undeclared": '{"/note":"undeclared"}'} | origin("samples/b.jsonl.gz", 1),
        ],
        "sites": [SITE | origin("sites/a.jsonl", 1)],
        "_rejected": [BAD_ID, CUT_SHORT],
        "_pruned": [
            {
                "table_name": "samples",
                "source_file": "samples/a.jsonl",
                "line_no": 4,
                "path": '["taxa",1]',
                "value": "7",
            }
        ],
    },
    "ncbi_datasets": {
        "annotation_report": [PAGE],
        "dataset_report": [
            {"accession": "GCA_000000001.1", "organism": {"tax_id": 562, "organism_name": "Escherichia coli"}},
            {"accession": "GCA_000000002.1", "organism": {"tax_id": 9685}},
        ],
        "_rejected": [rejected("dataset_report/a.jsonl", 3, '{"accession": 3}', """["3 is not of type 'string'"]""")],
    },
    "reused_filter": {"annotation_report": [PAGE]},
}
FILE_COUNTS = dict.fromkeys(SETTINGS, 3) | {"ncbi_datasets": 2, "reused_filter": 1}


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def rows(folder):
    return {name: without_nulls(table.to_pylist()) for name, table in cj.open_dataset(folder).items()}


@pytest.fixture
def memory():
    memory = upload_input()
    yield memory
    memory.rm(INPUT, recursive=True)


@pytest.fixture
def output(tmp_path):
    return shutil.copytree(FOLDER / "datasets", tmp_path / "out")


@pytest.mark.parametrize("name", SETTINGS)
def test_it_opens_whole(name):
    folder = FOLDER / "datasets" / name
    dataset = cj.open_dataset(folder)

    assert rows(folder) == ROWS[name]
    assert dataset.row_counts == {table: len(expected) for table, expected in ROWS[name].items()}
    assert dataset.load_info["format_version"].to_pylist() == [1] * {"plain": 2, "replaced": 3}.get(name, 1)


@pytest.mark.parametrize("name", SETTINGS)
def test_an_incremental_run_reloads_nothing(name, memory, output):
    for _ in range(2):
        result = run(name, output)
        assert (result.status, result.row_counts, len(result.already_loaded)) == ("completed", {}, FILE_COUNTS[name])
    assert rows(output / name) == ROWS[name]


@pytest.mark.parametrize("name", SETTINGS)
def test_an_incremental_run_adds_a_new_file(name, memory, output):
    table, line = ("sites", b'{"name": "new"}')
    if "annotation_report" in ROWS[name]:
        table, line = ("annotation_report", b'{"reports": [{"row_id": "2"}]}')
    memory.pipe_file(f"{INPUT}/{table}/new.jsonl", line)
    result = run(name, output)

    assert (result.ingested_files, result.row_counts) == ([f"{table}/new.jsonl"], {table: 1})
    added = without_nulls(result.tables[table].to_pylist())
    assert rows(output / name) == ROWS[name] | {table: ROWS[name][table] + added}


def test_the_stored_types_are_kept():
    samples = cj.open_dataset(FOLDER / "datasets" / "plain")["samples"]
    taxa = pa.list_(pa.field("item", pa.string(), nullable=False))
    assert samples.schema.types == [pa.int64(), pa.date32(), pa.float64(), taxa]


def test_an_option_of_a_later_release_counts_only_once_it_is_set(memory, output, monkeypatch):
    later = options.SETTINGS["exit_zero"]._replace(shapes_rows=True)
    monkeypatch.setitem(options.SETTINGS, "exit_zero", later)
    assert len(run("plain", output).already_loaded) == 3
    assert run("plain", output, exit_zero=True).outdated_files == 3


@pytest.mark.parametrize("name", SETTINGS)
def test_the_upgrade_finds_no_file_outdated_and_can_be_undone_load_by_load(name, memory, output):
    assert run(name, output).outdated_files == 0
    dataset = cj.open_dataset(output / name)
    assert dataset.load_info["format_version"].to_pylist()[-2:] == [1, 2]
    assert dataset.history["operation"].to_pylist()[0] == "load"
    dataset.compact()
    assert rows(output / name) == ROWS[name]

    if name == "replaced":
        with pytest.raises(cj.PipelineError, match="has since been deleted"):
            dataset.undo()
        assert rows(output / name) == ROWS[name]
        return
    while dataset.row_counts:
        dataset.undo()
    run(name, output)
    assert in_any_order(rows(output / name)) == in_any_order(ROWS[name])


def in_any_order(tables):
    return {name: sorted(table, key=str) for name, table in tables.items()}


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("options", [{"reload": "**"}, {"retry_rejected": True}, {"write_disposition": "replace"}])
def test_judging_it_again_changes_no_row(name, options, memory, output):
    assert run(name, output, **options).status == "completed"
    assert in_any_order(rows(output / name)) == in_any_order(ROWS[name])


def ids(output, name="plain"):
    return sorted(row["id"] for row in rows(output / name)["samples"])


@pytest.mark.parametrize("is_upgraded", [False, True])
@pytest.mark.parametrize("new_name", ["a.jsonl", "a.jsonl.gz", "a.jsonl.1"])
@pytest.mark.parametrize("more", [b"", b'{"id": 7}\n'])
def test_a_file_may_have_grown_or_been_rotated(is_upgraded, new_name, more, memory, output):
    if is_upgraded:
        run("plain", output)
    text = memory.cat(f"{INPUT}/samples/a.jsonl") + more
    memory.rm(f"{INPUT}/samples/a.jsonl")
    memory.pipe_file(f"{INPUT}/samples/{new_name}", gzip.compress(text) if new_name.endswith(".gz") else text)
    if new_name == "a.jsonl.1":
        memory.pipe_file(f"{INPUT}/samples/a.jsonl", b'{"id": 8}\n')
    assert run("plain", output).status == "completed"
    assert ids(output) == [1, *[7] * bool(more), *[8] * (new_name == "a.jsonl.1"), BIG]


def test_a_half_line_is_completed(memory, output):
    """The fixtures have none, so a commit is made to say that its file ended before its last line's end."""
    text = gzip.decompress(memory.cat(f"{INPUT}/samples/b.jsonl.gz")).rstrip()
    edit_sources(
        output,
        lambda source: (
            source["relative_path"].endswith(".gz")
            and source.update(size=len(text), hash=xxhash.xxh3_128_hexdigest(text))
        ),
    )
    memory.pipe_file(f"{INPUT}/samples/b.jsonl.gz", gzip.compress(text + b"5}\n"))
    run("plain", output)
    assert (ids(output), rows(output / "plain")["_rejected"]) == ([1, 55, BIG], [BAD_ID, BAD_TAXON])


def edit_sources(output, edit):
    for commit in (output / "plain" / "_load_info").iterdir():
        table = pq.read_table(commit)
        [row] = table.to_pylist()
        for source in row["sources"]:
            edit(source)
        pq.write_table(pa.Table.from_pylist([row], table.schema), commit)


def test_a_file_is_swapped_with_the_rest_of_its_load_or_not_at_all(memory, output):
    sites = memory.cat(f"{INPUT}/sites/a.jsonl")
    memory.rm(f"{INPUT}/sites/a.jsonl")
    memory.pipe_file(f"{INPUT}/samples/a.jsonl", b'{"id": 9}\n')
    assert "has changed" in run("plain", output).load_errors[0]
    assert (
        "sites/a.jsonl of that load is not in the input"
        in run("plain", output, on_changed_file="replace").load_errors[0]
    )
    assert rows(output / "plain") == PLAIN

    memory.pipe_file(f"{INPUT}/sites/a.jsonl", sites)
    assert run("plain", output, on_changed_file="replace").swapped_files == ["samples/a.jsonl", "sites/a.jsonl"]
    assert rows(output / "plain") == {"samples": [LAST, {"id": 9}], "sites": [SITE], "_rejected": [CUT_SHORT]}


def test_its_rejected_lines_load_under_a_new_schema(memory, output):
    memory.rm(f"{INPUT}/samples/a.jsonl")
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "properties": {"id": {"type": "integer"}}}
    result = run("plain", output, entity_schemas={"samples": schema}, retry_rejected=True)
    assert (result.retried_lines, result.lines_not_retried, ids(output)) == (2, 1, [1, 3, BIG])
    assert [row["line_no"] for row in rows(output / "plain")["_rejected"]] == [2, 2]


def test_rejected_lines_of_both_formats_may_share_a_part(memory, output):
    memory.pipe_file(f"{INPUT}/samples/c.jsonl", b'{\n"\xe9"\n')
    run("plain", output)
    dataset = cj.open_dataset(output / "plain")
    dataset.compact()
    before = in_any_order(rows(output / "plain"))
    assert run("plain", output, retry_rejected=True).retried_lines == 4
    assert (in_any_order(rows(output / "plain")), len(cj.open_dataset(output / "plain")["_errors"])) == (before, 4)


def test_its_stored_keys_hold(memory, output):
    memory.pipe_file(f"{INPUT}/samples/c.jsonl", b'{"id": 1, "ph": 1}\n{"id": 8}\n')
    assert run("every_option", output).causes[0]["code"] == "duplicate_id"
    assert ids(output, "every_option") == [1, 3, 8, BIG]
    assert run("plain", output, merge_keys={"samples": "id"}).displaced_rows == {"samples": 1}
    assert rows(output / "plain")["samples"] == [LAST, {"id": 1, "ph": 1}, {"id": 8}]

    keyed = {"unique_keys": {"samples": "id"}}
    assert run("transform", output, **keyed).held_entities == ["samples"]
    assert run("transform", output, **keyed, reload="outdated").held_entities == []
    assert ids(output, "transform") == [8, BIG]


class AzureLike(MemoryFileSystem):
    protocol = "abfss"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(re.sub(r"^abfss://([^@/]*)@[^/]*", r"/\1", path))


def test_a_changed_file_is_noticed_under_a_url_that_was_stored_without_its_container(memory, output, monkeypatch):
    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "abfss", AzureLike)
    edit_sources(output, lambda source: source.update(url=source["url"].replace(INPUT, "abfss://account.example")))
    for name in ("samples/a.jsonl", "sites/a.jsonl"):
        memory.pipe_file(f"{INPUT}/{name}", b"{}")
    assert len(run("plain", output, input_dir="abfss://format1@account.example").held_files) == 2
