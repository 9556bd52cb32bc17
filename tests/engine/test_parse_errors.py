"""The parser against `json.loads`: the same verdicts, values and wording."""

import json
from decimal import Decimal
from random import Random

import pytest

from engine import random_json
from engine.loading import check, codes, column, details, read, record


def python_error(line):
    try:
        json.loads(line)
    except json.JSONDecodeError as error:
        return str(error)
    return None


@pytest.mark.parametrize(
    ("line", "message", "position"),
    [
        ("tru", "Expecting value", 0),
        ("[-]", "Expecting value", 1),
        ("nan", "Expecting value", 0),
        ('{"é😀":}', "Expecting value", 6),
        ("{bad", "Expecting property name enclosed in double quotes", 1),
        ('{"a" 1}', "Expecting ':' delimiter", 5),
        ("[01]", "Expecting ',' delimiter", 2),
        ("[1e+]", "Expecting ',' delimiter", 2),
        ('{"a":1,}', "Illegal trailing comma before end of object", 6),
        ("[1 , ]", "Illegal trailing comma before end of array", 3),
        ("   {} x", "Extra data", 3),
        ("1.", "Extra data", 1),
        ('["abc\\', "Unterminated string starting at", 1),
        (r'["\u00e9', "Unterminated string starting at", 1),
        ('"a\tb"', "Invalid control character at", 2),
        (r'"a\x"', r"Invalid \escape", 2),
        (r'"\ud800\u12G4"', r"Invalid \uXXXX escape", 8),
        ('{"a": 1, "a": 2, oops}', "Expecting property name enclosed in double quotes", 17),
    ],
)
def test_each_message(line, message, position):
    assert details(check(line)) == {1: f"{message}: line 1 column {position + 1} (char {position})"}


@pytest.mark.parametrize("seed", range(4))
def test_damaged_lines_get_pythons_error(seed):
    rng = Random(seed)
    texts = (json.dumps(random_json.value(rng), ensure_ascii=rng.random() < 0.5) for _ in range(10_000))
    lines = [line for text in texts if (line := random_json.damaged(rng, text).strip())]
    result = check("\n".join(lines), {})
    found, errors = codes(result), details(result)
    assert list(found.values()).count("malformed_json") > 5000
    for number, line in enumerate(lines, 1):
        assert (errors[number] if found.get(number) == "malformed_json" else None) == python_error(line), line


def test_numbers_are_read_as_python_reads_them():
    rng = Random(0)

    def digits(most):
        return "".join(rng.choices("0123456789", k=rng.randint(1, most)))

    texts = [
        rng.choice(["", "-"])
        + str(int(digits(22)))
        + rng.choice(["", "." + digits(4), "." + digits(25)])
        + rng.choice(["", "", f"e{rng.randint(-340, 280)}", f"E+{rng.randint(0, 25):03}"])
        for _ in range(30_000)
    ]
    result = read("".join(f'{{"x":{text}}}\n' for text in texts), record(x={"type": "number"}))

    def fits(text):
        written, double = Decimal(text), float(text)
        is_fraction = written != written.to_integral_value()
        places = max(len("".join(map(str, written.as_tuple().digits)).rstrip("0")) - 1, 0)
        return (is_fraction and double != 0) or written in map(Decimal, (repr(double), f"{double:.{places}e}"))

    expected = [repr(float(json.loads(text))) for text in texts if fits(text)]
    assert list(map(repr, column(result.table, "x"))) == expected
    assert len(expected) > 20_000
