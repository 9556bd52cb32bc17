"""Every option, once. Keywords, settings, flags, `CDL_` variables and help all come from these classes.

An option is an annotation: its name, its type, and an `Option` with the rest. Each entry point takes one class.
"""

import inspect
import json
import operator
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    NamedTuple,
    TypedDict,
    cast,
    get_args,
    get_origin,
    get_type_hints,
)

from cdm_jsonl._native import DEFAULT_MAX_LINE_BYTES

DEFAULT_GLOB = "*.jsonl*"
REQUIRED: Any = ...

Compression = Literal["snappy", "zstd", "gzip", "lz4", "none"]
Disposition = Literal["incremental", "append", "replace"]
Duplicates = Literal["skip", "load"]
Framing = Literal["auto", "lines", "values"]
MatchKeys = Literal["exact", "loose"]
OnChange = Literal["hold", "replace", "append"]
Undeclared = Literal["drop", "keep", "reject"]
RecordCheck = Callable[[dict[str, Any]], object]
_WORDS = {"true": True, "false": False, "null": None}
_ALL: dict[str, Option] = {}


class FileFormat(StrEnum):
    parquet = "parquet"
    jsonl = "jsonl"
    iceberg = "iceberg"
    delta = "delta"


class Option(NamedTuple):
    default: Any
    help: str
    metavar: str = ""
    short: str = ""
    gt: float | None = None
    ge: float | None = None
    le: float | None = None
    # `section` fills in the rest.
    name: str = ""
    type: Any = None
    section: str = ""
    shapes_rows: bool = False

    @property
    def base_type(self) -> Any:
        """`int` for `int | None`, and `Mapping` for `Mapping[str, Any]`."""
        first = get_args(self.type)[0] if type(None) in get_args(self.type) else self.type
        return get_origin(first) or first

    @property
    def is_list(self) -> bool:
        return self.base_type in (Collection, Sequence)

    @property
    def is_mapping(self) -> bool:
        return self.base_type in (Mapping, dict)

    @property
    def choices(self) -> tuple[str, ...]:
        if self.type is FileFormat:
            return tuple(FileFormat)
        return get_args(self.type) if self.base_type is Literal else ()

    def resolve(self, value: Any) -> Any:
        """The value to use, for one that a function was given. None means the default."""
        if self.is_list:
            return self.as_list(value)
        if value is None:
            return self.default
        if self.choices and value not in self.choices:
            raise ValueError(f"{self.name} must be one of {', '.join(map(repr, self.choices))}, not {value!r}")
        for bound, holds in ((self.gt, operator.gt), (self.ge, operator.ge), (self.le, operator.le)):
            if bound is not None and (isinstance(value, str) or not holds(value, bound)):
                raise ValueError(f"{self.name} must be {self._range()}, not {value!r}")
        return value

    def as_list(self, value: Any) -> list[str]:
        """An empty string is a usual null value, and no name."""
        names = as_names(value, keeps_empty=self.name == "null_values")
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"{self.name} takes only strings, not {value!r}")
        return names

    def _range(self) -> str:
        if self.le is not None:
            return f"from {self.ge} to {self.le}"
        return f"more than {self.gt}" if self.ge is None else f"{self.ge} or more"


def section[Group](title: str, *, shapes_rows: bool = False) -> Callable[[Group], Group]:
    """Enters the options that a class adds. They shape rows if another value could give other rows from one file."""

    def enter(group: Any) -> Any:
        for name, annotation in get_type_hints(group, include_extras=True).items():
            value_type, option = get_args(annotation)
            _ALL.setdefault(name, option._replace(name=name, type=value_type, section=title, shapes_rows=shapes_rows))
        return group

    return enter


@section("input", shapes_rows=True)
class _LineLimit(TypedDict, total=False):
    max_line_bytes: Annotated[int, Option(DEFAULT_MAX_LINE_BYTES, "A longer line is rejected", gt=0)]


@section("input", shapes_rows=True)
class _Text(_LineLimit, total=False):
    encoding: Annotated[str | None, Option(None, "The text encoding, if not UTF-8, or UTF-16 with a BOM")]
    framing: Annotated[Framing, Option("auto", "One record a line, or JSON arrays and pretty-printed objects")]


@section("running")
class _Running(TypedDict, total=False):
    storage_options: Annotated[Mapping[str, Any] | None, Option(None, "Passed to fsspec for a URL", "key=value")]
    threads: Annotated[int | None, Option(None, "By default, one for each core", gt=0)]
    progress: Annotated[bool | None, Option(None, "Draw a bar. By default, during long work in a terminal or Jupyter")]


@section("records", shapes_rows=True)
class _Formats(TypedDict, total=False):
    ignore_formats: Annotated[Collection[str], Option((), "Formats not to check, such as date-time")]


@section("types", shapes_rows=True)
class _Strings(TypedDict, total=False):
    coerce: Annotated[bool, Option(False, "Read quoted numbers and booleans as the declared type")]
    null_values: Annotated[Collection[str], Option((), "Strings that mean null, where a field is not text")]


@section("types", shapes_rows=True)
class _Types(_Strings, total=False):
    timestamps: Annotated[bool, Option(False, "Store each date-time as a timestamp in UTC")]
    column_types: Annotated[Mapping[str, Any] | None, Option(None, "Other types for single columns", "COLUMN=TYPE")]


@section("records", shapes_rows=True)
class LayoutOptions(_Types, total=False):
    json_fallback: Annotated[bool, Option(True, "Store unions and cycles that have no column type as JSON text")]
    prune: Annotated[Collection[str], Option((), "Remove the parts of a record that hold these fields")]
    prune_invalid: Annotated[bool, Option(False, "Remove the list item or map entry around each schema error")]


@section("records", shapes_rows=True)
class _Records(_Formats, LayoutOptions, total=False):
    match_keys: Annotated[MatchKeys, Option("exact", "loose ignores case, _ and - in keys")]
    undeclared_fields: Annotated[Undeclared, Option("drop", "Count them, keep them in _undeclared, or reject the line")]
    provenance: Annotated[bool, Option(False, "Add _source_file and _line_no to each row")]
    hive_partitioning: Annotated[bool, Option(True, "Add a column for each key=value folder below the source")]


@section("gate")
class _UniqueKey(TypedDict, total=False):
    unique_key: Annotated[Sequence[str], Option((), "Reject all records that share these fields' values")]


@section("gate")
class _RecordCheck(TypedDict, total=False):
    record_check: Annotated[
        RecordCheck | None,
        Option(None, "Rejects a valid record by raising, or by returning False or a message", "FILE.py:FUNCTION"),
    ]


@section("gate")
class _Limits(TypedDict, total=False):
    max_rejected: Annotated[int | None, Option(None, "Block the run if more lines are rejected", ge=0)]
    max_rejected_fraction: Annotated[float | None, Option(None, "Likewise, as a share of the records", ge=0, le=1)]


@section("output")
class _Parquet(TypedDict, total=False):
    compression: Annotated[Compression, Option("snappy", "The Parquet codec")]


@section("input")
class DescribeOptions(_Text, _Running, total=False):
    column: Annotated[str | None, Option(None, "The column of a Parquet file or Arrow table that holds the JSON")]
    n_rows: Annotated[int | None, Option(None, "Stop reading once there are this many rows", short="-n", ge=0)]


class InferOptions(DescribeOptions, _Strings, total=False): ...


@section("input")
class ScanOptions(InferOptions, _Records, _RecordCheck, total=False):
    columns: Annotated[Sequence[str], Option((), "Build only these, each a name or a pointer")]
    keep_columns: Annotated[Collection[str], Option((), "With column, other columns to carry along")]


class ReadOptions(ScanOptions, _UniqueKey, _Limits, total=False): ...


class ConvertOptions(ReadOptions, _Parquet, total=False): ...


@section("staging")
class StageOptions(_LineLimit, _Formats, _UniqueKey, _RecordCheck, _Running, total=False):
    schema_version: Annotated[str | None, Option(None, "For the manifest. By default, the schema's $id or title")]
    rules_version: Annotated[str, Option("1", "For the manifest. Change it when record_check changes")]


class Options(ConvertOptions, StageOptions, total=False):
    """All of the above, as `resolve` gives them."""


class JobOptions(Options, total=False):
    """With those that only this package gives the engine."""

    chunk_bytes: int
    marks_lines: bool
    """JSON Lines parts mark decimals and bytes, since they will become Parquet."""
    reads_marks: bool
    stored_columns: Mapping[str, Any]
    """By table, the Arrow schema that earlier runs gave it."""
    partitions: Mapping[str, Any]
    """By table, an Arrow schema of the columns that `key=value` folders fill."""
    copies_lines: str
    """A codec. The valid lines are then written as they came, and their columns only give the verdict."""


class _SharedWithPipeline(_Text, _Records, _Limits, _Parquet, _Running, total=False): ...


@section("pipeline")
class PipelineSettings:
    """Load <input_dir>/<table>/*.jsonl* into <output_dir>/<dataset_name>/<table>/, checking every line against its
    table's JSON Schema. Bad lines go to the table _rejected.
    """

    input_dir: Annotated[str, Option(REQUIRED, "A folder or URL with a subfolder for each entity", "FOLDER", "-i")]
    output_dir: Annotated[Path | str, Option(REQUIRED, "A folder or URL for the dataset and report", "FOLDER", "-o")]
    dataset_name: Annotated[str, Option(REQUIRED, "The dataset's folder in output_dir")]
    entity_schemas: Annotated[Any, Option(REQUIRED, "A folder of schemas, or a module with ENTITY_SCHEMAS", short="-m")]
    file_glob: Annotated[str, Option(DEFAULT_GLOB, "The files to read in each entity's folder", "GLOB", "-g")]
    preprocessors_module: Annotated[str | None, Option(None, "A module or .py file with FILE_PREPROCESSORS")]
    transforms_module: Annotated[str | None, Option(None, "A module or .py file with TABLE_TRANSFORMS")]
    output_schemas_module: Annotated[str | None, Option(None, "A module or .py file with OUTPUT_SCHEMAS")]
    unique_keys: Annotated[dict[str, list[str]], Option({}, 'By entity: a=id, or {"a": ["site", "id"]}', "table=field")]
    write_disposition: Annotated[Disposition, Option("incremental", "Add only new lines, add every file, or rebuild")]
    on_changed_file: Annotated[OnChange, Option("hold", "Hold a rewritten file back, swap its rows, or add to them")]
    duplicate_files: Annotated[Duplicates, Option("skip", "For a file that has a loaded text under a new name")]
    retry_rejected: Annotated[bool, Option(False, "Judge the stored rejected lines again")]
    reload: Annotated[
        str | None, Option(None, "Swap the rows of these files: outdated, or a glob in input_dir", "GLOB")
    ]
    merge_keys: Annotated[dict[str, list[str]], Option({}, "By table: keep one row for each key", "table=column")]
    merge_order_by: Annotated[dict[str, str], Option({}, "By table: the greatest value wins a merge", "table=column")]
    allow_empty_tables: Annotated[bool, Option(False, "Let replace leave a table with no rows")]
    keep_retired_days: Annotated[float, Option(7, "How long to keep the parts that undo needs", "DAYS", ge=0)]
    loader_file_format: Annotated[FileFormat, Option("parquet", "jsonl stores valid records whole", short="-f")]
    use_destination: Annotated[str | None, Option(None, "A dlt destination, which then takes the tables", short="-d")]
    lintol: Annotated[Path | None, Option(None, "A local file for a Lintol report", "FILE")]
    exit_zero: Annotated[bool, Option(False, "Exit with 0 once the report is written, whatever the status")]
    log_config_file: Annotated[str | None, Option(None, "A logging dictConfig in .json or .yaml", "FILE")]
    use_output_dir_for_pipeline_metadata: Annotated[
        bool, Option(False, "Also write the report to <output_dir>/pipeline_metadata", short="-p")
    ]
    dlt_dev_mode: Annotated[bool, Option(False, "Load into a new dataset, <dataset_name>_YYYYMMDDhhmmss")]
    buffer_size: Annotated[int, Option(100, "Accepted, with no effect", gt=0)]
    log_interval: Annotated[int, Option(1000, "Accepted, with no effect", gt=0)]

    if TYPE_CHECKING:
        column_types: dict[str, dict[str, str]]

    @property
    def options(self) -> Options:
        """The settings that the single-table functions have too, and that hold for every entity."""
        shared = _SharedWithPipeline.__annotations__.keys() - {"column_types"}
        return resolve({name: getattr(self, name) for name in shared})

    @property
    def package_files(self) -> Mapping[str, str]:
        """For a preset: by table, the name of its file in the publisher's data packages."""
        return {}

    @property
    def use_pyarrow(self) -> bool:
        return self.loader_file_format != FileFormat.jsonl


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def options_of(group: type) -> dict[str, Option]:
    return {name: _ALL[name] for name in group.__annotations__}


OPTIONS = options_of(Options)
SETTINGS = options_of(PipelineSettings) | options_of(_SharedWithPipeline)
# The pipeline's specification wants E4 and E5 for such schemas.
SETTINGS["json_fallback"] = SETTINGS["json_fallback"]._replace(default=False)
SETTINGS["column_types"] = SETTINGS["column_types"]._replace(
    default={}, help='By table: t/cost=int64, or {"t": {"/cost": "int64"}}', metavar="TABLE/COLUMN=TYPE"
)


def resolve(given: Mapping[str, Any]) -> Options:
    """Every option, checked, with defaults for those not given."""
    return cast(Options, {name: option.resolve(given.get(name)) for name, option in OPTIONS.items()})


def takes[Function](group: type, why_not: Mapping[str, str] | None = None) -> Callable[[Function], Function]:
    """For a function with `**options: Unpack[group]`: spell them out in its signature and help, and refuse others."""
    options = options_of(group)

    def decorate(function: Any) -> Any:
        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name in keywords.keys() - parameters.keys():
                raise TypeError((why_not or {}).get(name) or _describe_unknown(function.__name__, name, parameters))
            return function(*arguments, **keywords)

        signature = inspect.signature(function)
        parameters = {name: parameter for name, parameter in signature.parameters.items() if name != "options"}
        for name, option in options.items():
            keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY)
            parameters[name] = keyword.replace(default=option.default, annotation=option.type)
        checked.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        listed = "".join(f"\n    {name}: {option.help}." for name, option in options.items())
        checked.__doc__ = f"{inspect.getdoc(function)}\n\nKeyword Args:{listed}"
        return checked

    return decorate


def _describe_unknown(function: str, name: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    advice = "".join(f" Did you mean {guess!r}?" for guess in get_close_matches(name, known, n=1))
    return f"{function}() got an unexpected keyword argument {name!r}.{advice}"


def as_names(names: Collection[str] | None, *, keeps_empty: bool = False) -> list[str]:
    """A list of names. As one string, it is a JSON array or names with commas between."""
    if not isinstance(names, str):
        return sorted(names) if isinstance(names, set | frozenset) else list(names or ())
    if names.lstrip().startswith("["):
        return list(map(str, json.loads(names)))
    return [name.strip() for name in names.split(",") if name.strip() or keeps_empty]


def as_mapping(option: Option, text: str) -> dict[str, Any]:
    """From a JSON object, or pairs such as `a=b,c="d,e"`. The error omits the text, which may be secret."""
    try:
        if text.lstrip().startswith("{"):
            return dict(json.loads(text))
        if option.name == "column_types":
            items = split_outside_brackets(text)
        else:
            items = re.findall(r'(?:"[^"]*"|[^,])+', text)
        pairs = (pair.split("=", 1) for pair in items if text != "null")
        # Names stay names. Elsewhere the text "false" would count as true.
        words = _WORDS if option.base_type is Mapping else {}
        return {key.strip(): words.get(value.strip().lower(), value.strip().strip('"')) for key, value in pairs}
    except ValueError:
        raise ValueError(f"must be {option.metavar}, or JSON") from None


def split_outside_brackets(text: str) -> list[str]:
    """At commas, other than those within a type's name, as in `decimal128(18, 2)`."""
    items: list[str] = []
    for piece in text.split(","):
        if items and sum(map(items[-1].count, "([<")) > sum(map(items[-1].count, ")]>")):
            items[-1] += f",{piece}"
        else:
            items.append(piece)
    return [item.strip() for item in items if item.strip()]
