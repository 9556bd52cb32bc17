"""The commands' flags and help. A flag is its Python option with dashes, and is passed on only if it was given."""

from __future__ import annotations

import argparse
import json
from typing import Any, get_args

from cdm_jsonl._native import __version__
from cdm_jsonl.options import Compression, Framing, MatchKeys, UndeclaredFields, as_names

_EPILOG = """\
examples:
  cdm-jsonl infer samples.jsonl > schema.json
  cdm-jsonl check samples.jsonl --schema schema.json
  cdm-jsonl convert samples.jsonl --schema schema.json -o samples.parquet

Run 'cdm-jsonl COMMAND --help' for a command's options. A mistake in the arguments or schema exits 2."""

_SCHEMA_HELP = "a JSON or YAML file, or a schema within one: api.yaml#/components/schemas/NAME"
_SOURCE_HELP = "a file (it may be compressed), a folder of *.jsonl and *.ndjson, a glob, a URL, or - for standard input"


def _json_object(text: str) -> dict[str, Any]:
    # argparse's own message would echo the text, which may hold credentials.
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        raise argparse.ArgumentTypeError("must be a JSON object") from None


def _name_list(help_text: str) -> dict[str, Any]:
    return {"type": as_names, "action": "extend", "metavar": "A,B", "help": help_text}


def _switch(help_text: str) -> dict[str, Any]:
    return {"action": "store_true", "help": help_text}


_FLAGS: dict[str, dict[str, Any]] = {
    "encoding": {"metavar": "NAME", "help": "the text encoding, if not UTF-8 or UTF-16 with a BOM"},
    "framing": {"choices": get_args(Framing), "help": "'values' reads a JSON array or pretty-printed objects"},
    "max-line-bytes": {"type": int, "metavar": "N", "help": "reject longer lines (default: 256 MiB)"},
    "column": {"metavar": "NAME", "help": "read the JSON from this column of a Parquet file"},
    "keep-columns": _name_list("with --column, other columns to carry along"),
    "storage-options": {"type": _json_object, "metavar": "JSON", "help": "passed to fsspec for a URL"},
    "match-keys": {"choices": get_args(MatchKeys), "help": "'loose' ignores case, _ and - in keys"},
    "undeclared-fields": {
        "choices": get_args(UndeclaredFields),
        "help": "for fields that the schema does not name: drop and count them (the default), keep them as JSON in "
        "the column _undeclared, or reject the line",
    },
    "ignore-formats": _name_list("formats not to check, such as date-time"),
    "json-fallback": {
        "action": argparse.BooleanOptionalAction,
        "help": "store unions and cycles that have no column type as JSON text (default: on)",
    },
    "prune": _name_list("remove the parts of a record that hold these fields, and keep the rest"),
    "prune-invalid": _switch("remove the array element or map entry around each schema error, and keep the rest"),
    "unique-key": _name_list("reject all records that share these fields' values"),
    "max-rejected": {"type": int, "metavar": "N", "help": "block the run if more lines are rejected"},
    "max-rejected-fraction": {"type": float, "metavar": "F", "help": "likewise, as a share of the records from 0 to 1"},
    "provenance": _switch("add the columns _source_file and _line_no"),
    "compression": {"choices": get_args(Compression), "help": "of the Parquet files (default: snappy)"},
    "json": _switch("print each finding as a JSON object on a line of its own"),
    "quiet": _switch("print only the summary"),
    "lintol": {"metavar": "FILE", "help": "also write a Lintol report, as JSON"},
    "record-check": {
        "metavar": "FILE.py:FUNCTION",
        "help": "a Python function (or MODULE:FUNCTION) that is given each valid record, and quarantines it by "
        "raising, returning False or returning a message",
    },
    "schema-version": {"metavar": "TEXT", "help": "for the manifest (default: the schema's $id or title)"},
    "rules-version": {"metavar": "TEXT", "help": "for the manifest (default: 1)"},
    "threads": {"type": int, "metavar": "N", "help": "default: all cores"},
    "progress": {"action": argparse.BooleanOptionalAction, "help": "default: a bar during long work in a terminal"},
}

_INPUT = ["encoding", "framing", "max-line-bytes", "column", "storage-options"]
_LAYOUT = ["json-fallback", "prune", "prune-invalid"]
_RECORDS = ["match-keys", "undeclared-fields", "ignore-formats", *_LAYOUT]
_GATE = ["unique-key", "max-rejected", "max-rejected-fraction"]
_RUNNING = ["threads", "progress"]


def _add_flags(parser: argparse.ArgumentParser, **groups: list[str]) -> None:
    for title, names in groups.items():
        group = parser.add_argument_group(title)
        for name in names:
            group.add_argument(*(["-q"] if name == "quiet" else []), f"--{name}", **_FLAGS[name])


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cdm-jsonl",
        description="Validate JSON Lines against a JSON Schema and turn it into typed Parquet.\n"
        "Every bad line is set aside and explained.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"cdm-jsonl {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", title="commands")

    def command(name: str, usage: str, purpose: str, details: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            prog=f"cdm-jsonl {name}",
            usage=f"cdm-jsonl {name} {usage}",
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}. {details}",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )

    def add_sources(subparser: argparse.ArgumentParser, *, takes_schema: bool = True) -> None:
        subparser.add_argument("sources", nargs="+", metavar="FILE", help=_SOURCE_HELP)
        if takes_schema:
            subparser.add_argument("-s", "--schema", default=None, help=f"{_SCHEMA_HELP} (default: inferred)")

    convert = command(
        "convert",
        "FILE... [--schema SCHEMA] -o OUT.parquet [options]",
        "write the good lines to a Parquet file",
        "Bad lines go to OUT.rejected.parquet and their errors to OUT.errors.parquet; pruned values go to "
        "OUT.pruned.parquet. Exits 0 even if lines were rejected, 1 if the run is blocked, 3 if a file was unreadable.",
    )
    add_sources(convert)
    convert.add_argument("-o", "--output", required=True, metavar="OUT", help="the Parquet file to write")
    output = ["provenance", "keep-columns", "compression", "lintol"]
    _add_flags(convert, input=_INPUT, records=_RECORDS, gate=_GATE, output=output, running=_RUNNING)

    check = command(
        "check",
        "FILE... [--schema SCHEMA] [options]",
        "report each bad line",
        "Findings go to standard output as 'file:line: pointer: message', and a summary to standard error. Exits 1 "
        "if any line is bad (or, given a limit, if the limit is passed), and 3 if a file was unreadable.",
    )
    add_sources(check)
    _add_flags(check, output=["json", "quiet", "lintol"], input=_INPUT, records=_RECORDS, gate=_GATE, running=_RUNNING)

    infer = command(
        "infer",
        "FILE... [-o SCHEMA.json] [options]",
        "work out a JSON Schema from the data",
        "Every line is read. The schema accepts all of them, mistakes too, so tighten it to what you meant.",
    )
    add_sources(infer, takes_schema=False)
    infer.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    _add_flags(infer, input=_INPUT, running=_RUNNING)

    schema = command(
        "schema",
        "SCHEMA [options]",
        "show the columns that a schema gives",
        "It also lists the columns that hold JSON text, and formats that are unknown and so not checked.",
    )
    schema.add_argument("schema", metavar="SCHEMA", help=_SCHEMA_HELP)
    schema.add_argument("--depth", type=int, metavar="N", help="show this many levels of nesting (default: all)")
    _add_flags(schema, layout=_LAYOUT)

    stage = command(
        "stage",
        "FILE --schema SCHEMA -o FOLDER [options]",
        "split a batch into accepted and quarantined lines",
        "Writes source.bin, accepted.jsonl, quarantine.jsonl and manifest.json. Strict: blank lines, NaN and values "
        "that are not objects are quarantined. Exits 0 if the batch has lines and all are accepted, and 1 otherwise.",
    )
    stage.add_argument("source", metavar="FILE", help="an uncompressed file, a URL, or - for standard input")
    stage.add_argument("-s", "--schema", required=True, help=_SCHEMA_HELP)
    stage.add_argument("-o", "--out-dir", required=True, metavar="FOLDER", help="must not exist yet")
    _add_flags(
        stage,
        rules=["unique-key", "max-line-bytes", "record-check", "ignore-formats"],
        output=["schema-version", "rules-version", "lintol"],
        running=["storage-options", *_RUNNING],
    )

    verify = command(
        "verify",
        "FOLDER",
        "check a staged batch before using it",
        "Prints the path of its training file if it is ready and its hashes match. Exits 1 otherwise.",
    )
    verify.add_argument("out_dir", metavar="FOLDER", help="a folder written by 'cdm-jsonl stage'")

    commands.add_parser("load", help="load a folder of many tables into a dataset (the pipeline)")
    return parser
