"""Datasets that release 0.1.0 wrote open whole, and take their next run. format1_runs.py says how they were made."""

import shutil
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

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
    with pytest.raises(cj.PipelineError, match="the options that shape its rows"):
        run("plain", output, exit_zero=True)
