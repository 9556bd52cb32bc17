"""A table's columns and first rows, as text and as HTML."""

import json
from collections.abc import Iterator
from html import escape

import pyarrow as pa

from cdm_jsonl.results import markup
from cdm_jsonl.results.wording import excerpt, first_few, plural
from cdm_jsonl.schema.fields import holds_json, is_list

_CELL_WIDTH = 32
_HTML_CELL_WIDTH = 60
_HTML_COLUMNS = 100
_NAMES_LISTED = 40


def preview_text(head: pa.Table, rows: int, width: int = 120) -> str:
    """`head` is the start of a table of so many `rows`. The columns that do not fit the width are only named."""
    lines = [""] * (2 + len(head))
    shown = 0
    for field, column in zip(head.schema, head.columns, strict=True):
        cells = [excerpt(field.name, _CELL_WIDTH), type_name(field), *_cells(column, _CELL_WIDTH)]
        own_width = max(map(len, cells))
        if shown and len(lines[0]) + own_width > width:
            break
        lines = [f"{line}{cell:{own_width}}  " for line, cell in zip(lines, cells, strict=True)]
        shown += 1
    return "\n".join([_title(head, rows), *map(str.rstrip, lines), *_other_columns(head, shown)])


def preview_blocks(head: pa.Table, rows: int) -> Iterator[str]:
    shown = head.select(range(min(head.num_columns, _HTML_COLUMNS)))
    header = [
        f"{escape(excerpt(field.name))}<br>{markup.span(type_name(field), f'font-weight:400;{markup.MUTED}')}"
        for field in shown.schema
    ]
    columns = [_cells(column, _HTML_CELL_WIDTH) for column in shown.columns]
    yield markup.heading(_title(head, rows))
    yield markup.table(header, (map(_html_cell, cells) for cells in zip(*columns, strict=True)))
    yield from map(markup.aside, _other_columns(head, shown.num_columns))


def _html_cell(text: str) -> str:
    return markup.span(text, markup.MONOSPACE + (";opacity:.55" if text == "null" else ""))


def _title(head: pa.Table, rows: int) -> str:
    extent = plural(rows, "row") if len(head) in (0, rows) else f"The first {len(head):,} of {plural(rows, 'row')}"
    return f"{extent}, in {plural(head.num_columns, 'column')}"


def _other_columns(head: pa.Table, shown: int) -> Iterator[str]:
    if others := list(head.schema)[shown:]:
        named = [f"{excerpt(field.name)} ({type_name(field)})" for field in others]
        yield f"Also {first_few(named, _NAMES_LISTED)}"


def type_name(field: pa.Field) -> str:
    """Short, since it leaves out what a struct holds."""
    if holds_json(field):
        return "JSON text"
    if pa.types.is_map(field.type):
        return f"map of {type_name(field.type.item_field)}"
    if is_list(field.type):
        return f"list of {type_name(field.type.value_field)}"
    return "struct" if pa.types.is_struct(field.type) else excerpt(str(field.type).removesuffix("[day]"))


def _cells(column: pa.ChunkedArray, width: int) -> list[str]:
    cells = []
    for value in column:
        text = ""
        # A value may be megabytes long, so its pieces are made only as far as they are shown.
        for piece in _pieces(value, width):
            text += piece
            if len(text) > width:
                break
        cells.append(excerpt(text, width))
    return cells


def _pieces(value: pa.Scalar, width: int) -> Iterator[str]:
    kind = value.type
    if not value.is_valid:
        yield "null"
    elif pa.types.is_struct(kind) or pa.types.is_map(kind):
        members = value.items() if pa.types.is_struct(kind) else ((each[0].as_py(), each[1]) for each in value.values)
        yield "{"
        for index, (key, member) in enumerate(each for each in members if each[1].is_valid):
            yield f"{', ' if index else ''}{key}: "
            yield from _pieces(member, width)
        yield "}"
    elif is_list(kind):
        yield "["
        for index, item in enumerate(value.values):
            yield ", " if index else ""
            yield from _pieces(item, width)
        yield "]"
    else:
        yield _scalar(value, width)


def _scalar(value: pa.Scalar, width: int) -> str:
    kind = value.type
    if pa.types.is_timestamp(kind):  # Python has no nanoseconds, and may lack the zone
        whole, _, fraction = value.cast(pa.timestamp(kind.unit)).cast(pa.string()).as_py().partition(".")
        return f"{whole}.{fraction}".rstrip("0").rstrip(".") + ("Z" if kind.tz else "")
    if pa.types.is_temporal(kind):
        return str(value.cast(pa.string()))
    plain = value.as_py()
    if isinstance(plain, str | bool):
        return json.dumps(plain[:width] if isinstance(plain, str) else plain, ensure_ascii=False)
    return str(plain[:width] if isinstance(plain, bytes) else plain)
