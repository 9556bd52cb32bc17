"""Every option, once. Keywords, settings, flags, `CDL_` variables and help all come from these classes.

An option is an annotation: its name, its type, and an `Option` with the rest. Each entry point takes one class.
"""

import inspect
import json
import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from enum import StrEnum
from functools import wraps
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, TypeVar, cast, get_args, get_origin, get_type_hints

from cdm_jsonl._native import DEFAULT_MAX_LINE_BYTES

DEFAULT_GLOB = "*.jsonl*"
REQUIRED: Any = ...

Compression = Literal["snappy", "zstd", "gzip", "lz4", "none"]
RecordCheck = Callable[[dict[str, Any]], object]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class FileFormat(StrEnum):
    parquet = "parquet"
    jsonl = "jsonl"
    iceberg = "iceberg"


class Option(NamedTuple):
    section: str
    """Its heading in `--help`."""
    default: Any
    help: str
    metavar: str = ""
    short_flag: str = ""
    shapes_rows: bool = False
    """Whether another value could give other rows from the same file. A dataset remembers such options."""
    gt: float | None = None
    ge: float | None = None
    le: float | None = None
    name: str = ""
    type: Any = None

    @property
    def base_type(self) -> Any:
        """`int` for `int | None`, and `Mapping` for `Mapping[str, Any]`."""
        first = get_args(self.type)[0] if isinstance(self.type, UnionType) else self.type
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
            return as_names(value)
        if value is None:
            return self.default
        if self.choices and value not in self.choices:
            raise ValueError(f"{self.name} must be one of {', '.join(map(repr, self.choices))}, not {value!r}")
        for bound, holds in ((self.gt, operator.gt), (self.ge, operator.ge), (self.le, operator.le)):
            if bound is not None and (isinstance(value, str) or not holds(value, bound)):
                raise ValueError(f"{self.name} must be {self._range()}, not {value!r}")
        return value

    def _range(self) -> str:
        if self.le is not None:
            return f"from {self.ge} to {self.le}"
        return f"more than {self.gt}" if self.ge is None else f"{self.ge} or more"


class _LineLimit(TypedDict, total=False):
    max_line_bytes: Annotated[
        int, Option("input", DEFAULT_MAX_LINE_BYTES, "A longer line is rejected", gt=0, shapes_rows=True)
    ]


class _Text(_LineLimit, total=False):
    encoding: Annotated[
        str | None, Option("input", None, "The text encoding, if not UTF-8, or UTF-16 with a BOM", shapes_rows=True)
    ]
    framing: Annotated[
        Literal["lines", "values"],
        Option(
            "input",
            "lines",
            "values reads a JSON array, pretty-printed objects, or several on a line",
            shapes_rows=True,
        ),
    ]


class _Running(TypedDict, total=False):
    storage_options: Annotated[
        Mapping[str, Any] | None, Option("running", None, "Passed to fsspec for a URL", metavar="key=value")
    ]
    threads: Annotated[int | None, Option("running", None, "By default, one for each core", gt=0)]
    progress: Annotated[
        bool | None, Option("running", None, "Draw a bar. By default, during long work in a terminal or Jupyter")
    ]


class _Formats(TypedDict, total=False):
    ignore_formats: Annotated[
        Collection[str], Option("records", (), "Formats not to check, such as date-time", shapes_rows=True)
    ]


class LayoutOptions(TypedDict, total=False):
    """What decides a schema's columns."""

    json_fallback: Annotated[
        bool, Option("records", True, "Store unions and cycles that have no column type as JSON text", shapes_rows=True)
    ]
    prune: Annotated[
        Collection[str],
        Option(
            "records", (), "Remove the parts of a record that hold these fields, and keep the rest", shapes_rows=True
        ),
    ]
    prune_invalid: Annotated[
        bool, Option("records", False, "Remove the list item or map entry around each schema error", shapes_rows=True)
    ]


class _Records(_Formats, LayoutOptions, total=False):
    match_keys: Annotated[
        Literal["exact", "loose"], Option("records", "exact", "loose ignores case, _ and - in keys", shapes_rows=True)
    ]
    undeclared_fields: Annotated[
        Literal["drop", "keep", "reject"],
        Option(
            "records",
            "drop",
            "For fields that have no column: drop and count them, keep them in _undeclared, or reject the line",
            shapes_rows=True,
        ),
    ]
    provenance: Annotated[bool, Option("records", False, "Add _source_file and _line_no to each row", shapes_rows=True)]


class _UniqueKey(TypedDict, total=False):
    unique_key: Annotated[Sequence[str], Option("gate", (), "Reject all records that share these fields' values")]


class _Limits(TypedDict, total=False):
    max_rejected: Annotated[int | None, Option("gate", None, "Block the run if more lines are rejected", ge=0)]
    max_rejected_fraction: Annotated[
        float | None, Option("gate", None, "Block the run if a larger share of the records is rejected", ge=0, le=1)
    ]


class _Parquet(TypedDict, total=False):
    compression: Annotated[Compression, Option("output", "snappy", "The Parquet codec")]


class InferOptions(_Text, _Running, total=False):
    column: Annotated[
        str | None, Option("input", None, "The column of a Parquet file or Arrow table that holds the JSON")
    ]


class ScanOptions(InferOptions, _Records, total=False):
    keep_columns: Annotated[Collection[str], Option("input", (), "With column, other columns to carry along")]


class ReadOptions(ScanOptions, _UniqueKey, _Limits, total=False):
    """Also those of `check`."""


class ConvertOptions(ReadOptions, _Parquet, total=False): ...


class StageOptions(_LineLimit, _Formats, _UniqueKey, _Running, total=False):
    record_check: Annotated[
        RecordCheck | None,
        Option(
            "gate",
            None,
            "A function that quarantines a valid record by raising, returning False or returning a message",
            metavar="FILE.py:FUNCTION",
        ),
    ]
    schema_version: Annotated[str | None, Option("output", None, "For the manifest. By default, the $id or title")]
    rules_version: Annotated[str, Option("output", "1", "For the manifest. Change it when record_check changes")]


class Options(ConvertOptions, StageOptions, total=False):
    """All of the above, as `resolve` gives them."""


class _PipelineOptions(_Text, _Records, _Limits, _Parquet, _Running, total=False):
    """Those that the pipeline takes too."""


class PipelineSettings:
    """Load <input_dir>/<table>/*.jsonl* into <output_dir>/<dataset_name>/<table>/, checking every line against its
    table's JSON Schema. Bad lines go to the table _rejected.
    """

    input_dir: Annotated[
        str, Option("dataset", REQUIRED, "A folder or URL with a subfolder for each entity", "FOLDER", "-i")
    ]
    output_dir: Annotated[
        Path | str, Option("dataset", REQUIRED, "A folder or URL for the dataset and the report", "FOLDER", "-o")
    ]
    dataset_name: Annotated[str, Option("dataset", REQUIRED, "The dataset's folder in output_dir")]
    entity_schemas: Annotated[
        str | dict[str, Any],
        Option("dataset", REQUIRED, "A folder of <table>.json, or a module with ENTITY_SCHEMAS", "SCHEMAS", "-m"),
    ]
    file_glob: Annotated[str, Option("input", DEFAULT_GLOB, "The files to read in each entity's folder", "GLOB", "-g")]
    preprocessors_module: Annotated[str | None, Option("hooks", None, "A module with FILE_PREPROCESSORS", "MODULE")]
    transforms_module: Annotated[str | None, Option("hooks", None, "A module with TABLE_TRANSFORMS", "MODULE")]
    output_schemas_module: Annotated[str | None, Option("hooks", None, "A module with OUTPUT_SCHEMAS", "MODULE")]
    unique_keys: Annotated[
        dict[str, list[str]],
        Option("gate", {}, 'A unique key for each entity: events=id, or {"events": ["site", "id"]}', "table=field"),
    ]
    write_disposition: Annotated[
        Literal["incremental", "append", "replace"],
        Option("dataset", "incremental", "Add only new files, add every file, or rebuild the dataset"),
    ]
    loader_file_format: Annotated[
        FileFormat,
        Option("output", "parquet", "jsonl stores valid records whole. iceberg needs use_destination", short_flag="-f"),
    ]
    use_destination: Annotated[
        str | None, Option("output", None, "A dlt destination, which then takes the tables", short_flag="-d")
    ]
    lintol: Annotated[Path | None, Option("output", None, "A local file for a Lintol report", "FILE")]
    exit_zero: Annotated[bool, Option("running", False, "Exit with 0 once the report is written, whatever the status")]
    log_config_file: Annotated[str | None, Option("running", None, "A logging dictConfig in .json or .yaml", "FILE")]
    use_output_dir_for_pipeline_metadata: Annotated[
        bool, Option("output", False, "Also write the report to <output_dir>/pipeline_metadata", short_flag="-p")
    ]
    dlt_dev_mode: Annotated[bool, Option("dataset", False, "Load into a new dataset, <dataset_name>_YYYYMMDDhhmmss")]
    buffer_size: Annotated[int, Option("running", 100, "Accepted, with no effect", gt=0)]
    log_interval: Annotated[int, Option("running", 1000, "Accepted, with no effect", gt=0)]

    @property
    def options(self) -> Options:
        """The settings that the single-table functions have too."""
        return resolve({name: getattr(self, name) for name in _PipelineOptions.__annotations__})

    @property
    def use_pyarrow(self) -> bool:
        return self.loader_file_format != FileFormat.jsonl


def options_of(group: type) -> dict[str, Option]:
    options = {}
    for name, annotation in get_type_hints(group, include_extras=True).items():
        value_type, option = get_args(annotation)
        options[name] = option._replace(name=name, type=value_type)
    return options


OPTIONS = options_of(Options)
SETTINGS = options_of(PipelineSettings) | options_of(_PipelineOptions)
# The pipeline's specification wants E4 and E5 for such schemas.
SETTINGS["json_fallback"] = SETTINGS["json_fallback"]._replace(default=False)


def resolve(given: Mapping[str, Any]) -> Options:
    """Every option, checked, with defaults for those not given."""
    return cast(Options, {name: option.resolve(given.get(name)) for name, option in OPTIONS.items()})


def takes(group: type, why_not: Mapping[str, str] | None = None) -> Callable[[_Function], _Function]:
    """For a function with `**options: Unpack[group]`: spell them out in its signature and help, and refuse others."""
    options = options_of(group)

    def decorate(function: Callable[..., Any]) -> Any:
        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            for name in keywords.keys() - parameters.keys():
                raise TypeError((why_not or {}).get(name) or _describe_unknown(function.__name__, name, parameters))
            return function(*arguments, **keywords)

        signature = inspect.signature(function)
        parameters = {name: parameter for name, parameter in signature.parameters.items() if name != "options"}
        for name, option in options.items():
            parameters[name] = inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=option.type
            )
        checked.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        listed = "".join(f"\n    {name}: {option.help}." for name, option in options.items())
        checked.__doc__ = f"{inspect.getdoc(function)}\n\nKeyword Args:{listed}"
        return checked

    return decorate


def _describe_unknown(function: str, name: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    advice = "".join(f" Did you mean {guess!r}?" for guess in get_close_matches(name, known, n=1))
    return f"{function}() got an unexpected keyword argument {name!r}.{advice}"


def as_names(names: Collection[str] | None) -> list[str]:
    """A list of names. As one string, it is a JSON array or names with commas between."""
    if not isinstance(names, str):
        return sorted(names) if isinstance(names, set | frozenset) else list(names or ())
    if names.lstrip().startswith("["):
        return list(map(str, json.loads(names)))
    return [name.strip() for name in names.split(",") if name.strip()]


def as_mapping(option: Option, text: str) -> dict[str, Any]:
    """From a JSON object, or `key=value` pairs with commas between. The error omits the text, which may be secret."""
    try:
        if text.lstrip().startswith("{"):
            return dict(json.loads(text))
        return dict(pair.split("=", 1) for pair in as_names(text))
    except ValueError:
        raise ValueError(f"must be {option.metavar}, or JSON") from None
