"""A column of JSON strings, in a Parquet file or an Arrow table, as a source for the engine."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import Source
from cdm_jsonl.files.finder import File
from cdm_jsonl.files.remote_files import CHANGED
from cdm_jsonl.files.streams import FileObject

# Few, since documents may turn large from one batch to the next.
BATCH_ROWS = 1024
BATCH_BYTES = 2**24


class JsonColumn:
    """Makes sources whose batches hold `column`, then `keep_columns`. The first source fixes `kept_schema`."""

    def __init__(self, column: str, keep_columns: list[str]) -> None:
        self._names = [column, *keep_columns]
        self.kept_schema: pa.Schema | None = None

    def from_arrow(self, table: Any, rereads: bool) -> Source:
        # A reader gives its rows once. Anything else in memory becomes a table with no copy.
        if rereads or not isinstance(table, pa.RecordBatchReader):
            table = pa.RecordBatchReader.from_stream(table).read_all()
        self._check(table.schema, "The table")
        return Source(
            "<table>",
            batches=lambda: self._select(table.to_batches() if isinstance(table, pa.Table) else table),
        )

    def from_parquet(self, file: File | FileObject) -> Source:
        versions = []

        def refuse_if_changed() -> None:
            if isinstance(file, File):
                versions.append(file.folder.version(file.entry.name))
                if versions[-1] != versions[0]:
                    raise OSError(CHANGED)

        def batches() -> Iterator[pa.RecordBatch]:
            with file.reading() as stream:
                refuse_if_changed()
                # Buffered, since pyarrow would otherwise hold a row group's stored bytes whole.
                parquet = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
                self._check(parquet.schema_arrow, file.name)
                yield from self._select(_bounded_batches(parquet, list(dict.fromkeys(self._names))))
            refuse_if_changed()

        if self.kept_schema is None:
            with file.reading() as stream:
                if not stream.seekable():
                    raise ValueError(f"Parquet cannot be read from a pipe: save {file.name} to a file")
                try:
                    schema = pq.read_schema(stream)
                except pa.ArrowInvalid as error:
                    raise ValueError(f"column needs a Parquet file, and {file.name} is not one: {error}") from None
            self._check(schema, file.name)
        return Source(file.name, batches=batches, size=file.size)

    def _check(self, schema: pa.Schema, owner: str) -> None:
        if missing := [name for name in self._names if name not in schema.names]:
            raise ValueError(f"{owner} has no column {missing[0]!r}; its columns are {', '.join(schema.names)}")
        stored = schema.field(self._names[0]).type
        text = stored.value_type if pa.types.is_dictionary(stored) else getattr(stored, "storage_type", stored)
        if text not in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
            raise ValueError(f"{owner}: column {self._names[0]!r} must hold JSON as strings, not {stored}")
        kept = pa.schema(schema.field(name).with_nullable(True) for name in self._names[1:])
        if self.kept_schema is None:
            self.kept_schema = kept
        elif kept != self.kept_schema:
            raise ValueError(f"The keep_columns of {owner} have other types than those of the first file")

    def _select(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """The engine reads every kind of string in place, so only a dictionary's are copied."""
        for batch in batches:
            text, *kept = (batch[name] for name in self._names)
            start = 0
            for piece in _decoded(text) if pa.types.is_dictionary(text.type) else [getattr(text, "storage", text)]:
                strings = piece.cast(pa.string()) if pa.types.is_null(piece.type) else piece
                yield pa.record_batch([strings, *(column.slice(start, len(piece)) for column in kept)], self._names)
                start += len(piece)


def _decoded(text: pa.DictionaryArray) -> Iterator[pa.Array]:
    """In pieces of bounded size."""
    import pyarrow.compute as pc

    documents = text.dictionary.cast(pa.large_string())  # pyarrow cannot take from string views, as Polars gives
    sizes = pc.binary_length(documents)
    pending = [text.indices]
    while pending:
        indices = pending.pop()
        if (half := len(indices) // 2) and pc.sum(sizes.take(indices), min_count=0).as_py() > BATCH_BYTES:
            pending += [indices[half:], indices[:half]]
        else:
            yield documents.take(indices)


def _bounded_batches(parquet: pq.ParquetFile, columns: list[str]) -> Iterator[pa.RecordBatch]:
    """The footer's sizes hide documents that repeat, so the rows start few, and follow the size of the last batch."""
    for batch in parquet.iter_batches(1, columns=columns):
        fitting = BATCH_BYTES * batch.num_rows // max(batch.nbytes, 1)
        parquet.reader.set_batch_size(max(1, min(fitting, 4 * batch.num_rows, BATCH_ROWS)))
        yield batch
