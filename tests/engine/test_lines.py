"""How bytes become lines, and how a bad line costs only itself."""

import codecs
import json
import math

import pytest

from engine.loading import INTEGER, ITEM, NUMBER, STRING, array, check, codes, column, details, ids, read, record

TEXT = '{"id": 1, "name": "Zoë"}\n\n{"id": "two"}\n{"id": 4, "name": "€"}\n'


def between_good_lines(line):
    return b'{"id": 1}\n' + (line.encode() if isinstance(line, str) else line) + b'\n{"id": 3}\n'


def assert_reads_as_text(result):
    assert result.table.to_pylist() == [{"id": 1, "name": "Zoë"}, {"id": 4, "name": "€"}]
    assert column(result.rejected, "raw_record") == ['{"id": "two"}']
    assert codes(result) == {3: "schema"}
    assert result.counts == {"lines": 4, "loaded": 2, "rejected": 1, "filtered": 0, "blank": 1}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("final", [True, False])
def test_line_endings(ending, final):
    assert_reads_as_text(read((TEXT if final else TEXT[:-1]).replace("\n", ending)))


def test_mixed_line_endings_are_numbered_as_an_editor_shows_them():
    assert codes(read("x\r\nx\rx\n\rx\r\r\nx")) == dict.fromkeys([1, 2, 3, 5, 7], "malformed_json")


@pytest.mark.parametrize("content", ["", "\ufeff", "\n", " \t\r\n\n", "\x1c\xa0\u3000\x0c\n"])
def test_a_file_without_records_gives_an_empty_typed_table(content):
    result = read(content)
    assert result.ok
    assert (result.table.num_rows, result.table.column_names) == (0, ["id", "name"])


def test_lines_are_stripped_as_python_strips_them():
    spaces = [chr(point) for point in range(0x3001) if chr(point).isspace() and chr(point) not in "\r\n"]
    result = read("".join(f'{space}{{"id": 1}}{space}\n{space}x{space}\n' for space in spaces))
    assert ids(result) == [1] * len(spaces)
    assert column(result.rejected, "raw_record") == ["x"] * len(spaces)


@pytest.mark.parametrize("separator", ["\u2028", "\u2029", "\x85", "\ufeff"])
def test_unicode_separators_in_a_string_are_data(separator):
    assert column(read(f'{{"id": 1, "name": "a{separator}b"}}').table, "name") == [f"a{separator}b"]


def test_a_bom_may_start_any_line():
    assert_reads_as_text(read("".join("\ufeff" + line for line in TEXT.splitlines(keepends=True))))


@pytest.mark.parametrize(("bom", "encoding"), [(codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be")])
def test_utf16_with_a_bom(bom, encoding):
    assert_reads_as_text(read(bom + TEXT.replace("\n", "\r\n").encode(encoding)))


@pytest.mark.parametrize("encoding", ["cp1252", "windows-1252", "iso-8859-15", "utf-16le", "utf-8", "gb18030"])
def test_a_named_encoding(encoding):
    assert_reads_as_text(read(TEXT.encode(encoding), encoding=encoding))


@pytest.mark.parametrize("encoding", ["latin-1", "latin1", "utf_8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_pythons_names_for_encodings(encoding):
    assert column(read('{"id": 1, "name": "Zoë"}'.encode(encoding), encoding=encoding).table, "name") == ["Zoë"]


def test_an_unknown_encoding_is_refused():
    with pytest.raises(ValueError, match="klingon"):
        read(TEXT, encoding="klingon")


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ('\ufeff{"id": 1, "name": "\ud800"}\n'.encode("utf-16-le", "surrogatepass"), None),
        (b'{"id": 1, "name": "\x82\xff"}\n', "shift_jis"),
        (b'{"id": 1, "name": "\xff"}\n', "utf-8"),
        ('{"id": 1, "name": "a"}\n'.encode("utf-16-le"), None),
        ('{"id": 1, "name": "a"}\n'.encode("utf-32"), None),
    ],
    ids=["utf-16", "shift_jis", "utf-8", "utf-16 with no BOM", "utf-32"],
)
def test_text_that_cannot_be_decoded_is_never_stored_with_substitutes(content, encoding):
    result = read(content, encoding=encoding)
    assert result.table.num_rows == 0
    assert not result.ok


@pytest.mark.parametrize("bad", [b"\xff", b"\xc3", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"])
@pytest.mark.parametrize("field", [b"name", b"undeclared"])
def test_invalid_utf8_keeps_its_bytes(bad, field):
    line = b'{"id": 2, "' + field + b'": "a' + bad + b'"}'
    result = read(between_good_lines(line))
    assert (ids(result), codes(result)) == ([1, 3], {2: "invalid_utf8"})
    assert column(result.errors, "raw") == [line]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (r'{"id": 2, "name": "\ud800"}', "invalid_utf8"),
        (r'{"id": 2, "name": "\udc00\ud800"}', "invalid_utf8"),
        (r'{"id": 2, "name": "\ud800\u0041"}', "invalid_utf8"),
        (r'{"id": 2, "\ud800": 1}', "invalid_utf8"),
        ('{"id": 2, "id": 2}', "duplicate_json_key"),
        (r'{"id": 2, "\u0069d": 5}', "duplicate_json_key"),
        ('{"id": 2, "other": [{"a": 1, "b": 2, "a": 3}]}', "duplicate_json_key"),
        ('{"id": 2, ' + "".join(f'"k{n}": 0, ' for n in range(300)) + '"k7": 1}', "duplicate_json_key"),
        ('{"id": 2, "other": 1e400}', "does_not_fit"),
        ('{"id": 2, "other": ' + "9" * 4301 + "}", "malformed_json"),
        ('{"id": 9223372036854775808}', "does_not_fit"),
        ('{"id": -9223372036854775809}', "does_not_fit"),
        ('{"id": 1e19}', "does_not_fit"),
        ('{"id": 2}{"id": 2}', "malformed_json"),
        ('{"id": 2, "name": "cut of', "malformed_json"),
        ("\x00\x00\x00", "malformed_json"),
        ("// a comment", "malformed_json"),
        ("null", "schema"),
        ("[" * 100_000, "too_deep"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_line_costs_only_itself(line, code):
    result = read(between_good_lines(line))
    assert (ids(result), codes(result)) == ([1, 3], {2: code})
    assert column(result.rejected, "raw_record") == [line]
    assert check(between_good_lines(line)).errors.drop_columns("source_file") == result.errors.drop_columns(
        "source_file"
    )


def test_escapes():
    text = r'"\ud83d\ude00 \u00E9 \u0000 \/ \b\f\n\r\t \\ \""'
    assert column(read(f'{{"id": 1, "n\\u0061me": {text}}}').table, "name") == [json.loads(text)]


def test_nan_and_infinity_are_stored():
    nan, *rest = column(read('{"x": NaN}\n{"x": Infinity}\n{"x": -Infinity}', record(x=NUMBER)).table, "x")
    assert math.isnan(nan)
    assert rest == [math.inf, -math.inf]


@pytest.mark.parametrize("keyword", ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"])
@pytest.mark.parametrize("bound", [1, 3, 0.5, 10**30])
def test_nan_satisfies_no_bound(keyword, bound):
    assert codes(read('{"x": NaN}', record(x=NUMBER | {keyword: bound}))) == {1: "schema"}


def test_infinity_is_compared_with_bounds_and_is_no_integer():
    lines = '{"x": Infinity}\n{"x": -Infinity}'
    assert codes(read(lines, record(x=NUMBER | {"minimum": 0}))) == {2: "schema"}
    assert codes(read(lines, record(x=NUMBER | {"multipleOf": 2}))) == {1: "schema", 2: "schema"}
    assert codes(read(lines, record(x=INTEGER))) == {1: "schema", 2: "schema"}


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("1.0", 1),
        ("1e3", 1000),
        ("-0.0", 0),
        ("12.50e1", 125),
        ("9007199254740993.0", 2**53 + 1),
        ("9.223372036854775807e18", 2**63 - 1),
        ("-9223372036854775808", -(2**63)),
    ],
)
def test_integers_are_stored_exactly_however_they_are_written(text, stored):
    assert ids(read(f'{{"id": {text}}}')) == [stored]


@pytest.mark.parametrize("text", ["1.0000000000000000001", "9007199254740992.5", "1e-400"])
def test_a_fraction_that_a_double_cannot_see_is_not_dropped(text):
    assert ids(read(f'{{"id": {text}}}')) == []


@pytest.mark.parametrize("text", [str(2**53 + 1), "9007199254740993.0", str(2**64 + 1), "1e-400"])
def test_a_number_that_a_double_would_change_is_rejected(text):
    assert codes(read(f'{{"x": {text}}}', record(x=NUMBER))) == {1: "does_not_fit"}


@pytest.mark.parametrize("text", ["3", str(2**64), "1" + "0" * 300, "1e23", "0.10000000000000001", "0e-400"])
def test_a_number_is_stored_as_the_nearest_double(text):
    assert column(read(f'{{"x": {text}}}', record(x=NUMBER)).table, "x") == [float(text)]


def test_an_integer_too_large_for_a_double_does_not_become_infinity():
    assert codes(read([{"x": 10**400}], record(x=NUMBER))) == {1: "does_not_fit"}


def test_a_misfit_names_its_field_and_leaves_nothing_of_its_row():
    schema = record(name=STRING, runs=array(record(tags=array(STRING), reads=INTEGER)))
    good = {"name": "a", "runs": [{"tags": ["x"], "reads": 1}]}
    bad = {"name": "b", "runs": [{"tags": ["y"], "reads": 2}, {"tags": ["z"], "reads": 2**63}]}
    result = read([bad, good, bad, good, bad], schema)
    assert result.table.to_pylist() == [good, good]
    assert column(result.errors, "pointer") == ["/runs/1/reads"] * 3
    assert "/runs/1/reads" in details(result)[1]


def test_a_record_with_no_declared_field_is_not_a_row_of_nulls():
    result = read([{"ID": 1}, {}, {"id": None}], record(id={"type": ["integer", "null"]}))
    assert (ids(result), codes(result)) == ([None, None], {1: "no_declared_fields"})


def test_a_valid_record_that_is_no_object_is_not_a_row_of_nulls():
    result = read([[1], "text", None, 5, {"id": 5}], {"properties": {"id": INTEGER}})
    assert (ids(result), codes(result)) == ([5], dict.fromkeys([1, 2, 3, 4], "does_not_fit"))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", ""])
def test_the_line_limit_is_exact(ending):
    line = json.dumps({"id": 1, "name": "x" * 100})
    assert ids(read(line + ending, max_line_bytes=len(line))) == [1]
    assert codes(read(line + ending, max_line_bytes=len(line) - 1)) == {1: "line_too_large"}


@pytest.mark.parametrize("length", [2000, 40_000_000])
def test_lines_after_one_too_large_keep_their_numbers(length):
    result = read(between_good_lines(json.dumps({"id": 2, "name": "é" * (length // 6)})) + b"x", max_line_bytes=1000)
    assert (ids(result), codes(result)) == ([1, 3], {2: "line_too_large", 4: "malformed_json"})


def test_a_line_longer_than_any_buffer_loads():
    name = "x" * 40_000_000
    assert column(read(between_good_lines(f'{{"id": 2, "name": "{name}"}}')).table, "name") == [None, name, None]


def test_nesting_is_limited_to_200_levels():
    def nested(levels):
        return '{"id": 1, "deep": ' + "[" * (levels - 1) + "]" * (levels - 1) + "}\n"

    schema = ITEM | {
        "additionalProperties": {"$ref": "#/$defs/list"},
        "$defs": {"list": array({"$ref": "#/$defs/list"})},
    }
    assert codes(read(nested(200) + nested(201), schema)) == {2: "too_deep"}


@pytest.mark.parametrize("value", [["x" * 3_000_000], ["x"] * 100_000], ids=["one long message", "many messages"])
def test_error_text_is_capped_and_says_so(value):
    result = read([{"xs": value}], record(xs=array(INTEGER)))
    messages = json.loads(details(result)[1])
    assert len(details(result)[1]) <= 2**20
    assert "cut at 1 MiB" in messages[-1]
    assert column(result.errors, "message") == messages
    assert json.loads(column(result.rejected, "raw_record")[0]) == {"xs": value}


def test_errors_and_causes_locate_each_fault():
    schema = record(["id"], id=INTEGER, **{"a/b": array(record(n=INTEGER | {"minimum": 0}))})
    result = read([{"id": 1}, {"a/b": [{"n": -1}, {"n": -2}]}, {"id": 3, "a/b": [{"n": -3}]}], schema)
    assert result.errors.select(["line_no", "pointer", "keyword"]).to_pylist() == [
        {"line_no": 2, "pointer": "", "keyword": "required"},
        {"line_no": 2, "pointer": "/a~1b/0/n", "keyword": "minimum"},
        {"line_no": 2, "pointer": "/a~1b/1/n", "keyword": "minimum"},
        {"line_no": 3, "pointer": "/a~1b/0/n", "keyword": "minimum"},
    ]
    assert [(cause["path"], cause["count"], cause["lines"], cause["line_no"]) for cause in result.causes] == [
        ("/a~1b/*/n", 3, 2, 2),
        ("", 1, 1, 2),
    ]
