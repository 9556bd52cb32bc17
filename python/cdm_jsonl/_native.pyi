"""The Rust engine. Private: every public function is a thin front on it.

Calls release the GIL, see Ctrl-C within 100 ms and join their threads before they return. A bad
argument is a ValueError, and a failure to write is an OSError. A bad line or an unreadable file is
never an exception. Arrow data crosses by the PyCapsule interface, so nothing here imports pyarrow
unless a batch transform runs.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, Protocol, Self, TypedDict, final, type_check_only

from cdm_jsonl.options import Compression, Options
from cdm_jsonl.results.counts import Counts, FieldCounts, MixedColumn, Part
from cdm_jsonl.schema.documents import ArrowSchema

__all__ = [
    "COMPRESSION_SUFFIXES",
    "DEFAULT_MAX_LINE_BYTES",
    "ERRORS",
    "FORMATS",
    "HEAD_BYTES",
    "KEYS_PREFIX",
    "LABEL_KEY",
    "LOAD_INFO",
    "MAX_PART_BYTES",
    "OWN_ROW",
    "PROVENANCE_COLUMNS",
    "PRUNED",
    "REJECTED",
    "RETYPED_KEY",
    "TEXT_START_BYTES",
    "Entity",
    "Job",
    "Merge",
    "Schema",
    "Source",
    "Stream",
    "WrongGuessError",
    "__version__",
    "check_table_name",
    "describe",
    "describe_files",
    "digest",
    "fold_key",
    "guess",
    "hash_keys",
    "infer",
    "join_pointer",
    "json_lines",
    "merge_counts",
    "side_table_schema",
    "split_pointer",
    "stamps_of",
    "steps_of",
    "wait_out_tick",
]
__version__: str
REJECTED: str
ERRORS: str
PRUNED: str
LOAD_INFO: str
PROVENANCE_COLUMNS: tuple[str, str]
KEYS_PREFIX: str  # with an entity's name after it, the table of its unique keys
LABEL_KEY: str  # the field metadata that names a column's JSON Schema type
RETYPED_KEY: str  # that which names the type that the user chose for it
OWN_ROW: str  # the keyword of a `_rejected` row from a transform that is not simply its line
DEFAULT_MAX_LINE_BYTES: int
MAX_PART_BYTES: int
HEAD_BYTES: int  # as much of a text as decides its framing
TEXT_START_BYTES: int
COMPRESSION_SUFFIXES: tuple[str, ...]
FORMATS: tuple[str, ...]

@type_check_only
class ArrowTable(Protocol):
    """For `pa.table(...)`, any number of times."""

    @property
    def num_rows(self) -> int: ...
    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object: ...

@type_check_only
class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...
    def close(self) -> None: ...

@type_check_only
class Ranges(Protocol):
    size: int

    def read_range(self, start: int, length: int, /) -> bytes:
        """Called on several threads at once."""

    def close(self) -> None: ...

# Its length, hash and start; an offset, a line and `holds_values` for `Source.resumed`; the `Source.marked` prefixes.
# The hashes are empty for a source that was resumed.
_Text = tuple[int, str, str, tuple[int, int, bool], list[tuple[int, str]]]

@type_check_only
class Loaded(TypedDict):
    counts: Counts
    parts: list[Part]
    texts: list[_Text | None]  # for each source; None if it failed, is a slice or holds lines
    runs: dict[str, list[tuple[int, int, int]]]  # by table: a source's index, its first line, and a number of rows

@type_check_only
class Survey(TypedDict):
    cuts: list[tuple[int, int]]  # offsets up to the file's size, each with the number of lines that start before it
    text: _Text | None

@type_check_only
class Keys(TypedDict):
    hashes: list[bytes]  # per entity, a 16-byte hash of each record's key, end to end
    failures: list[tuple[int, str]]  # a source's index and its error; it must not be loaded, as its keys are missing

@type_check_only
class Staged(TypedDict):
    accepted_sha256: str
    quarantine_sha256: str

_Progress = Callable[[int, int], object]  # stored bytes read, lines rejected; on the calling thread, every 100 ms

class WrongGuessError(Exception):
    """The job `is_guess`, and the input did not bear it out."""

@final
class Schema:
    """A checked and compiled JSON Schema. Raises E2, E3, or E4 for a dangling `$ref`."""

    def __new__(
        cls,
        document: str,  # JSON text
        *,
        require_dialect: bool = False,  # otherwise a missing `$schema` means 2020-12
        ignore_formats: Collection[str] = ...,
        base_uri: str | None = None,  # the `file:` URI of a schema given by path
        read_reference: Callable[[str], str] | None = None,  # a neighbouring `file:` URI to its JSON text
    ) -> Self: ...
    def layout(
        self,
        *,
        json_fallback: bool,
        prune: Collection[str] = ...,
        prune_invalid: bool = False,
        retyped: Collection[str] = ...,  # pointers to columns that need no type of their own
    ) -> ArrowSchema:
        """The table's columns; E4 or E5 if it has none. JSON text columns have `jsonschema_type: json`."""

@final
class Entity:
    """A kind of record. Without a transform, its rows go to the table of the same name."""

    def __new__(
        cls,
        name: str,
        schema: Schema,
        *,
        unique_key: Sequence[str] = ...,  # top-level names, or JSON pointers
        transform: Callable[[Any], object] | None = None,
        batch_columns: ArrowSchema | None = None,  # with these, the transform takes a pa.RecordBatch, not a record
        # Given the JSON text of each valid record, before any transform. It fails by raising, False or a message.
        record_check: Callable[[str], object] | None = None,
    ) -> Self: ...

@final
class Source:
    """One input file. Give one of `path`, `open`, `batches` and `error`."""

    def __new__(
        cls,
        name: str,  # `source_file` in the output
        entity: int = 0,  # an index into the job's entities
        *,
        path: str | PathLike[str] | None = None,  # a local file
        # Called on another thread, and twice under `unique_key`. The engine closes the result.
        # The text of an exception from it or from `read` becomes the file's error.
        open: Callable[[], Readable] | None = None,
        open_ranges: Callable[[], Ranges | None] | None = None,  # beside `open`; tried for a large plain file
        # Record batches: a string column of JSON, then the job's `keep_columns`. A null is a blank line.
        batches: Callable[[], Iterable[Any]] | None = None,
        error: str | None = None,  # a file that has already failed; it gets its `_rejected` row in order
        size: int | None = None,  # stored bytes, if known; used only to share out work
        holds_lines: bool = False,  # `batches` are of rejected lines: their bytes, and their numbers
    ) -> Self: ...
    def version(self) -> tuple[int, int, int] | None:
        """A local file as this source first opened it. Every pass reads that length, and fails unless it only grew."""

    def at_version(self, version: tuple[int, int, int] | None) -> Source:
        """The same file, held to what another source or process saw."""

    def in_partition(self, partition: Sequence[tuple[str, str]]) -> Source:
        """The same file, with the keys and values for the job's `partitions`."""

    def resumed(self, offset: int, line: int, holds_values: bool) -> Source:
        """Only what its text has from there on."""

    def marked(self, prefixes: Sequence[int], end: int | None = None) -> Source:
        """For `Job.read_texts`: the lengths at which to note the hash of its text, and where to stop."""

    def sliced(self, start: int, end: int, first_line: int, size: int) -> Source:
        """The lines that start between two cuts of `Job.survey`, when the file had this size. It is not hashed."""

@final
class Stream:
    """Batches in input order, from an engine that runs a bounded distance ahead. Dropping it stops the engine."""

    def __iter__(self) -> Self: ...
    def __next__(self) -> dict[str, Any]:
        """One chunk's tables that have rows: each an `ArrowTable`, or with `copies_lines`, the bytes of the lines.

        A damaged file shows as a `file` error after its earlier rows.
        """

    def close(self) -> None: ...
    @property
    def counts(self) -> Counts | None:
        """None until the stream has ended."""

@final
class Job:
    """What to do with records. It can be run any number of times.

    Beside the data tables, a run makes the side tables `_rejected`, `_errors` and `_pruned`.
    A table that is not in `tables` is written as gzipped JSON Lines, records whole, except that
    a batch transform's has parts of their own for each schema that its batches have.
    Transforms and checks run on the calling thread, in input order.
    """

    def __new__(
        cls,
        entities: Sequence[Entity],
        tables: Mapping[str, ArrowSchema],  # a type that cannot be stored is a ValueError
        options: Options,  # it takes those that it knows, and those of `JobOptions`
        *,
        keep_columns: ArrowSchema | None = None,  # for `batches` sources; they come first in each row
        column_name: Callable[[str], str] | None = None,  # renames top-level Parquet columns; a clash is a ValueError
        is_guess: bool = False,  # a record that fails its schema, or a file that fails, is a WrongGuessError
    ) -> Self: ...
    @property
    def schemas(self) -> dict[str, ArrowSchema]:
        """As stored: with `_undeclared`, `_source_file` and `_line_no` if asked for, and the side tables."""

    def collect(
        self, sources: Sequence[Source], *, keep_rows: bool = True, progress: _Progress | None = None
    ) -> tuple[Counts, dict[str, ArrowTable]]:
        """Every table of `schemas`, in memory. Without `keep_rows`, the same verdicts and the side tables alone."""

    def stream(self, sources: Sequence[Source], *, keep_rows: bool = True, progress: _Progress | None = None) -> Stream:
        """As `collect`, a chunk at a time."""

    def write(
        self,
        sources: Sequence[Source],
        directory: str | PathLike[str],  # an existing scratch folder; the caller removes it after a failure
        *,
        compression: Compression = "snappy",
        single_part: bool = False,  # otherwise a part ends at 128 MiB
        always: Collection[str] = ...,  # tables that get a part even with no rows
        progress: _Progress | None = None,
    ) -> tuple[Counts, list[Part]]: ...
    def load(
        self,
        sources: Sequence[Source],
        directory: str | PathLike[str],
        *,
        compression: Compression,
        run_breaks: Literal["files", "rejections", "lines"],
        shared_keys: Sequence[bytes],  # per entity, those of `keys` that other processes have too
        # An entity's index, the source that may have these keys again if any, and a batch of a table of keys.
        stored_keys: Iterable[tuple[int, int | None, Any]],
        progress: _Progress | None = None,
    ) -> Loaded:
        """As `write`, for a dataset. The keys of the records that gave rows make a table too."""

    def read_texts(
        self, sources: Sequence[Source], *, in_blocks: bool = True, decodes: bool = True
    ) -> list[tuple[_Text | None, str | None]]:
        """Each one's text, or its error. Format 1 did not hash `in_blocks`, and took the stored bytes for the text."""

    def keys(self, sources: Sequence[Source]) -> Keys:
        """The first pass of `unique_key`, for a caller that compares keys across machines."""

    def survey(self, source: Source) -> Survey:
        """Where a file can be cut. There are no cuts unless it is large, plain UTF-8 lines, and can be read."""

    def stage(
        self,
        source: str | PathLike[str],
        accepted: str | PathLike[str],
        quarantine: str | PathLike[str],
        accepted_lines: str | PathLike[str],  # their numbers, as the items of a JSON array
        *,
        progress: _Progress | None = None,
    ) -> tuple[Counts, Staged]:
        """Split a local file's raw lines, strictly, into new files. The verdict is JSON Schema's alone."""

@final
class Merge:
    """Chooses one row for each key. Keys and orders are strings, 64-bit numbers, or for an order, decimals."""

    def __new__(cls) -> Self: ...
    def contest(self, keys: Any) -> None:
        """Has the rows with the keys in this record batch compared. Call it before any part begins."""

    def begin_part(self, runs: Sequence[tuple[tuple[int, int] | None, int]], is_displaced: bool) -> None:
        """Each run is a file and a line, or None for rows that go, with a number of rows. A later row wins a tie."""

    def add(self, keys: Any, order: Any | None) -> None: ...
    def finish(self) -> list[Any | None]:
        """For each part, a mask of the rows that change sides, if any do."""

def hash_keys(columns: Any) -> Any:
    """A batch of a table of keys, for those rows of a record batch that have no null."""

def infer(
    sources: Sequence[Source], options: Options, *, progress: _Progress | None = None
) -> tuple[Counts, str, list[MixedColumn]]:
    """A 2020-12 schema, as JSON text. Lines that are not JSON objects count as rejected, with no causes."""

def guess(sources: Sequence[Source], options: Options) -> tuple[str, str] | None:
    """The schema of the first lines, and one that confirms it: if every record passes that, `infer` would agree."""

def describe(
    sources: Sequence[Source], options: Options, *, progress: _Progress | None = None
) -> tuple[Counts, list[FieldCounts]]:
    """Each field comes before those inside it. Lines count as for `infer`."""

def steps_of(column: str) -> list[str]:
    """For a top-level name, or a JSON pointer."""

def json_lines(records: Iterable[object]) -> bytes:
    """A line for each. One that JSON cannot hold gives a malformed line that says why."""

def digest(source: Source, algorithm: Literal["md5", "xxh3"]) -> str:
    """The hex digest of a source's stored bytes. OSError if it cannot be read."""

def describe_files(folder: str, names: Sequence[str]) -> list[tuple[Any, ...] | None]:
    """For each, the fields of an `Entry`, or None if it is missing, a broken link or out of reach."""

def stamps_of(folder: str, names: Sequence[str]) -> list[str | None]: ...
def wait_out_tick(stamps: Sequence[str]) -> None:
    """Once this returns, any write to these local files changes their stamps."""

def merge_counts(shares: Sequence[Counts], *, of_one_file: bool = False) -> Counts:
    """The counts of runs over consecutive files or slices, as if one run had read them all."""

def side_table_schema(name: str) -> ArrowSchema:
    """Of `_rejected`, `_errors`, or for `KEYS_PREFIX`, a table of keys."""

def join_pointer(pointer: str, key: str) -> str: ...
def split_pointer(pointer: str) -> list[str]: ...
def fold_key(key: str) -> str:
    """The form in which `match_keys="loose"` compares keys."""

def check_table_name(name: str) -> None:
    """ValueError unless `name` is a plain name that no side table has."""
