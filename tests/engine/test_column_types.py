"""Every Arrow type that an output schema may use: what it holds, and what it refuses rather than alter."""

import enum
import math
import re
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine.loading import collect, column, native_job, native_sources

NOON = datetime(2024, 2, 29, 12)
NOON_UTC = NOON.replace(tzinfo=UTC)
NON_NULL_INT = pa.field("n", pa.int8(), nullable=False)
INTEGER_TYPES = [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
# Parquet lacks these, or they could overflow later, so each is widened.
STORED_AS = {
    pa.decimal32(9, 0): pa.decimal128(9, 0),
    pa.decimal64(18, 3): pa.decimal128(18, 3),
    pa.date64(): pa.date32(),
    pa.time32("s"): pa.time32("ms"),
    pa.timestamp("s"): pa.timestamp("ms"),
    pa.string_view(): pa.string(),
}


def integer_case(kind):
    low = -(2 ** (kind.bit_width - 1)) if pa.types.is_signed_integer(kind) else 0
    high = low + 2**kind.bit_width - 1
    return kind, [(low, low), (high, high), (7.0, 7)], [low - 1, high + 1, 1.5, True, "12", math.nan, math.inf, [1]]


# Type, (value, as stored) pairs, and misfits.
FROM_JSON = [
    *map(integer_case, INTEGER_TYPES),
    (pa.bool_(), [(True, True), (False, False)], [1, 0, "true"]),
    (pa.float16(), [(1.5, 1.5), (65504, 65504.0), (math.inf, math.inf)], [70_000, True]),
    (pa.float32(), [(0.1, 0.10000000149011612), (3, 3.0), (-math.inf, -math.inf)], [1e39, -1e39, True, "1"]),
    (pa.float64(), [(0.1, 0.1), (10**18, 1e18)], [True, "1.5", 10**400]),
    (
        pa.decimal128(5, 2),
        [(19.99, Decimal("19.99")), ("-0.10", Decimal("-0.10")), (999, Decimal("999.00")), ("1e1", Decimal("10.00"))],
        [1.005, 1000, "1,5", "", "NaN", math.nan, True],
    ),
    (pa.decimal32(9, 0), [(10**9 - 1, Decimal(10**9 - 1))], [10**9]),
    (pa.decimal64(18, 3), [(0.001, Decimal("0.001"))], [0.0001]),
    (pa.decimal256(76, 0), [(10**76 - 1, Decimal(10**76 - 1))], [10**76]),
    *(
        (
            kind,
            [("2024-02-29", NOON.date()), ("0001-01-01", date.min)],
            ["2023-02-29", "0000-01-01", 19782, "2024-02-29T12:00"],
        )
        for kind in (pa.date32(), pa.date64())
    ),
    (pa.time32("s"), [("12:00:01", time(12, 0, 1))], ["12:00:01.0001", "25:00:00", "12:00:00+02:00", 5]),
    (pa.time32("ms"), [("12:00:01.5", time(12, 0, 1, 500_000))], ["12:00:01.0005"]),
    (pa.time64("us"), [("23:59:59.999999", time.max), ("12:00", time(12))], ["12:00:00.0000001", "noon"]),
    (pa.time64("ns"), [("12:00:00.000001", time(12, 0, 0, 1))], ["12:00:00.0000000001"]),
    (
        pa.timestamp("s"),
        [("2024-02-29T12:00:00", NOON), ("2024-02-29 12:00:00.000", NOON)],
        ["2024-02-29T12:00:00.0001", 0],
    ),
    (
        pa.timestamp("us", "UTC"),
        [
            ("2024-02-29T14:00:00+02:00", NOON_UTC),
            ("2024-02-29T12:00:00Z", NOON_UTC),
            ("2024-02-29T12:00:00", NOON_UTC),
            ("2024-02-29", NOON_UTC - timedelta(hours=12)),
            ("1969-12-31T23:59:59.5Z", datetime(1969, 12, 31, 23, 59, 59, 500_000, UTC)),
        ],
        ["2024-02-30T12:00:00Z", "2024-02-29T12:00:00.0000001Z", "0000-01-01T00:00:00Z", "today", 1709208000],
    ),
    (pa.timestamp("ms", "+05:30"), [("2024-02-29T12:00:00Z", NOON_UTC)], ["2024-02-29T12:00:00.0001Z"]),
    (pa.timestamp("ns"), [("2024-02-29T12:00:00", NOON)], ["2300-01-01T00:00:00", "1600-01-01T00:00:00"]),
    *((kind, [("AP8=", b"\0\xff"), ("", b"")], ["not base64!", 5]) for kind in (pa.binary(), pa.large_binary())),
    *(
        (kind, [("é", "é"), ("", ""), (100, "100"), (1.0, "1.0"), (True, "true"), ({"é": [1]}, '{"\\u00e9": [1]}')], [])
        for kind in (pa.string(), pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string()))
    ),
    *(
        (kind(pa.int8()), [([1, None], [1, None]), ([], [])], [[1, 2, 300], 1, "12", {}])
        for kind in (pa.list_, pa.large_list)
    ),
    (pa.binary(2), [("AP8=", b"\0\xff")], ["AA==", "AAAA"]),
    (pa.map_(pa.int8(), pa.int8()), [({"-1": 1}, [(-1, 1)])], [{"01": 1}, {"300": 1}, {"a": 1}]),
    (pa.list_(pa.string()), [(["abc"], ["abc"])], ["abc"]),
    (pa.list_(NON_NULL_INT), [([1], [1])], [[1, None]]),
    (
        pa.struct([("s", pa.string()), NON_NULL_INT]),
        [({"n": 1}, {"s": None, "n": 1})],
        [{"s": "a"}, {"s": "a", "n": None}, {"s": "a", "n": 300}, [], "a"],
    ),
    (
        pa.map_(pa.string(), pa.int8()),
        [({"b": 1, "a": None}, [("b", 1), ("a", None)]), ({}, [])],
        [{"a": 1, "b": 300}, 5],
    ),
    (
        pa.list_(pa.map_(pa.string(), pa.list_(pa.struct({"d": pa.date32()})))),
        [([{"k": [{"d": "2024-02-29"}, None]}, None], [[("k", [{"d": NOON.date()}, None])], None])],
        [[{"k": [{"d": "2024-02-29"}], "l": [{"d": "never"}]}]],
    ),
]


class Colour(enum.Enum):
    RED = "red"


FROM_PYTHON = [
    (pa.date32(), [(NOON.date(), NOON.date())], [NOON, time(12)]),
    (pa.time64("us"), [(time(12, 0, 0, 5), time(12, 0, 0, 5))], [NOON]),
    (pa.timestamp("s"), [(NOON, NOON)], [NOON.replace(microsecond=1)]),
    (pa.timestamp("us", "UTC"), [(NOON_UTC.astimezone(timezone(timedelta(hours=-7))), NOON_UTC), (NOON, NOON_UTC)], []),
    (pa.decimal128(5, 2), [(Decimal("1.5"), Decimal("1.50")), (Decimal("1E+2"), Decimal("100"))], [Decimal("NaN")]),
    (pa.binary(), [(b"\0\xff", b"\0\xff"), (b"AP8=", b"AP8="), (bytearray(b"a"), b"a")], []),
    (
        pa.string(),
        [(Colour.RED, "red"), (uuid.UUID(int=1), str(uuid.UUID(int=1))), (NOON.date(), "2024-02-29")],
        ["\ud800"],
    ),
    (pa.int64(), [(enum.IntEnum("Level", "LOW").LOW, 1)], [object(), b"1"]),
    (pa.list_(pa.int8()), [((1, 2), [1, 2])], [b"12"]),
]


def assert_holds_only_what_fits(tmp_path, kind, fits, misfits, through_transform):
    # Each misfit sits between rows that must not be disturbed by taking it back.
    cases = [(None, None), *fits]
    for misfit in misfits:
        cases += [(misfit, ...), fits[0]]
    columns = pa.schema({"before": pa.string(), "x": kind, "after": pa.int64()})
    rows = [{"before": str(line), "x": value, "after": line} for line, (value, _) in enumerate(cases, 1)]
    if through_transform:
        job = native_job({}, columns, lambda record: {"t": [rows[record["row"]]]})
        records = [{"row": index} for index in range(len(rows))]
    else:
        job, records = native_job({}, columns), rows
    expected = [row | {"x": stored} for row, (_, stored) in zip(rows, cases, strict=True) if stored is not ...]

    _, tables = collect(job, records)
    assert tables["t"].schema == columns.set(1, pa.field("x", STORED_AS.get(kind, kind)))
    assert tables["t"].to_pylist() == expected
    assert column(tables["_errors"], "code") == ["does_not_fit"] * len(misfits)
    assert all(re.search(r"'/?x['/]", message) for message in column(tables["_errors"], "message"))
    _, parts = job.write(native_sources(records), tmp_path)
    assert pq.read_table([part["path"] for part in parts if part["table"] == "t"]).to_pylist() == expected


@pytest.mark.parametrize(("kind", "fits", "misfits"), FROM_JSON, ids=[str(case[0]) for case in FROM_JSON])
@pytest.mark.parametrize("through_transform", [False, True], ids=["line", "transform"])
def test_json_values(tmp_path, kind, fits, misfits, through_transform):
    assert_holds_only_what_fits(tmp_path, kind, fits, misfits, through_transform)


@pytest.mark.parametrize(("kind", "fits", "misfits"), FROM_PYTHON, ids=[str(case[0]) for case in FROM_PYTHON])
def test_python_objects_from_a_transform(tmp_path, kind, fits, misfits):
    assert_holds_only_what_fits(tmp_path, kind, fits, misfits, through_transform=True)


def test_decimals_and_nanoseconds_keep_digits_that_a_double_lacks():
    columns = pa.schema({"d": pa.decimal128(38, 20), "t": pa.timestamp("ns")})
    _, tables = collect(native_job({}, columns), '{"d": 0.12345678901234567891, "t": "1970-01-01T00:00:01.000000001"}')
    assert column(tables["t"], "d") == [Decimal("0.12345678901234567891")]
    assert tables["t"]["t"].cast(pa.int64()).to_pylist() == [1_000_000_001]


def test_fixed_size_lists():
    # In memory only: pyarrow 23 cannot read a null one from Parquet, even from a file of its own.
    rows = [{"x": value} for value in ([1], None, [1, 2, 3], [1, 300], [1, 2])]
    _, tables = collect(native_job({}, pa.schema({"x": pa.list_(pa.int8(), 2)})), rows)
    assert column(tables["t"], "x") == [None, [1, 2]]


def test_a_non_null_column_rejects_null_and_absence():
    _, tables = collect(
        native_job({}, pa.schema([NON_NULL_INT, ("s", pa.string())])), [{"n": None}, {"s": ""}, {"n": 1}]
    )
    assert column(tables["t"], "n") == [1]
    assert column(tables["_errors"], "code") == ["does_not_fit"] * 2


def test_more_distinct_strings_than_a_dictionarys_index_can_count():
    columns = pa.schema({"x": pa.dictionary(pa.int8(), pa.string())})
    _, tables = collect(native_job({}, columns), [{"x": str(number)} for number in range(1000)])
    assert column(tables["t"], "x") == [str(number) for number in range(1000)]


@pytest.mark.parametrize(
    "kind",
    [
        pa.duration("s"),
        pa.month_day_nano_interval(),
        pa.struct([]),
        pa.dense_union([pa.field("a", pa.int8())]),
        pa.run_end_encoded(pa.int32(), pa.string()),
        pa.list_(pa.duration("s")),
        pa.struct([("a", pa.int8()), ("a", pa.int8())]),
    ],
    ids=str,
)
def test_other_types_are_refused_before_any_data_is_read(kind):
    with pytest.raises(ValueError, match="odd_one"):
        native_job({}, pa.schema({"odd_one": kind}))
