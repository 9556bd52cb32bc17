"""Fields that the schema gives no column, and keys that are spelled differently."""

import json

import pytest

from engine.loading import INTEGER, STRING, array, check, codes, column, read, record

SCHEMA = record(
    id=INTEGER,
    runs=array(record(n=INTEGER)),
    sites={"type": "object", "additionalProperties": record(n=INTEGER)},
    free={"type": "object"},
)
PLAIN = {"id": 1, "free": {"anything": 1}}
EXTRA = {"id": 2, "a/b": {"deep": 1}, "runs": [{"n": 1, "new": 1}, {"new": None}], "sites": {"north": {"new": "é"}}}


def test_by_default_they_are_dropped_and_counted():
    result = read([PLAIN, EXTRA, EXTRA], SCHEMA)
    assert result.ok
    assert result.undeclared == {"/runs/*/new": 4, "/a~1b": 2, "/sites/*/new": 2}
    assert check([PLAIN, EXTRA, EXTRA], SCHEMA).undeclared == result.undeclared


def test_those_of_a_rejected_line_are_not_counted():
    assert read([{"new": 1, "id": 2**70}, {"new": 1, "id": "one"}], SCHEMA).undeclared == {}


def test_keep_stores_each_by_its_pointer():
    plain, extra = column(read([PLAIN, EXTRA], SCHEMA, undeclared_fields="keep").table, "_undeclared")
    assert plain is None
    assert json.loads(extra) == {"/a~1b": {"deep": 1}, "/runs/0/new": 1, "/runs/1/new": None, "/sites/north/new": "é"}


def test_reject_names_them():
    result = read([PLAIN, EXTRA], SCHEMA, undeclared_fields="reject")
    assert column(result.table, "id") == [1]
    assert "/a~1b" in column(result.errors, "pointer")


@pytest.mark.parametrize(
    ("name", "options"), [("_undeclared", {"undeclared_fields": "keep"}), ("_line_no", {"provenance": True})]
)
def test_an_added_column_never_shadows_a_declared_one(name, options):
    with pytest.raises(ValueError, match=name):
        read([], record(**{name: STRING}), **options)


def test_keys_that_are_data_do_not_make_the_counts_grow_without_bound():
    result = read([{"id": 1, f"key{number}": 1} for number in range(50_000)], SCHEMA)
    assert len(result.undeclared) < 20_000
    assert sum(result.undeclared.values()) == 50_000


SNAKE = record(["tax_id"], tax_id=INTEGER, sample_ids=array(record(db_name=STRING))) | {"additionalProperties": False}


@pytest.mark.parametrize("key", ["tax_id", "taxId", "TAX-ID", "TaxID", "_taxid"])
def test_loose_keys_are_validated_and_stored_as_the_declared_ones(key):
    result = read([{key: 1, "sampleIds": [{"dbName": "SRA"}]}, {key: "one"}], SNAKE, match_keys="loose")
    assert result.table.to_pylist() == [{"tax_id": 1, "sample_ids": [{"db_name": "SRA"}]}]
    assert column(result.errors, "message") == ["'one' is not of type 'integer'"]
    assert column(result.rejected, "raw_record") == [json.dumps({key: "one"})]
    assert result.undeclared == {}


def test_keys_are_exact_by_default():
    assert codes(read([{"taxId": 1}], SNAKE)) == {1: "schema"}


@pytest.mark.parametrize("row", [{"tax_id": 1, "taxId": 2}, {"taxId": 1, "tax_id": 2}, {"taxId": 1, "TaxId": 2}])
def test_two_spellings_of_one_key_do_not_overwrite_each_other(row):
    assert codes(read([row], SNAKE, match_keys="loose")) == {1: "duplicate_json_key"}


def test_a_key_that_could_be_either_of_two_is_not_guessed():
    result = read([{"a_b": 1, "aB": 2, "AB": 3}], record(a_b=INTEGER, aB=INTEGER), match_keys="loose")
    assert result.table.to_pylist() == [{"a_b": 1, "aB": 2}]
    assert result.undeclared == {"/AB": 1}


def test_keys_of_maps_and_json_text_are_data_and_stay_as_written():
    row = {"ID": 1, "Sites": {"I_D": {"N": 1}}, "Free": {"I_D": 1}}
    [stored] = read([row], SCHEMA, match_keys="loose").table.to_pylist()
    assert (stored["sites"], json.loads(stored["free"])) == ([("I_D", {"n": 1})], {"I_D": 1})
