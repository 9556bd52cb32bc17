"""The commands of `cdm-jsonl`, and their help."""

import argparse
from pathlib import Path
from typing import Any

import cdm_jsonl.options as options
from cdm_jsonl._native import __version__
from cdm_jsonl.flags import Parser
from cdm_jsonl.table.formats import holds_lines

_EPILOG = """\
examples:
  cdm-jsonl describe samples.jsonl
  cdm-jsonl infer samples.jsonl > schema.json
  cdm-jsonl check samples.jsonl --schema schema.json
  cdm-jsonl convert samples.jsonl --schema schema.json -o samples.parquet

Run 'cdm-jsonl COMMAND --help' for a command's options. A mistake in the arguments or schema exits 2."""

_SCHEMA_HELP = "a JSON or YAML file, api.yaml#/components/schemas/NAME, or a model: models.py:NAME"
_SOURCE_HELP = "a file (it may be compressed), a folder of *.jsonl and *.ndjson, a glob, a URL, or - for standard input"


class _Output(argparse.Action):
    """`-o *.jsonl`, with the output forgotten, would make the shell give the first input for it."""

    def __call__(self, parser: argparse.ArgumentParser, given: object, name: Any, flag: str | None = None) -> None:
        if not hasattr(given, "sources") and holds_lines(name) and Path(name).is_file():
            parser.error(f"{name} looks like data, so it is not overwritten. To replace it, put -o after the inputs")
        setattr(given, self.dest, name)


def build_parser() -> Parser:
    parser = Parser(
        prog="cdm-jsonl",
        description="Validate JSON Lines against a JSON Schema and turn it into typed Parquet.\n"
        "Every bad line is set aside and explained.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"cdm-jsonl {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", title="commands")

    def command(name: str, usage: str, purpose: str, details: str) -> Parser:
        description = f"{purpose[0].upper()}{purpose[1:]}. {details}"
        prog = f"cdm-jsonl {name}"
        return commands.add_parser(name, prog=prog, usage=f"{prog} {usage}", help=purpose, description=description)

    def add_options(subparser: Parser, group: type, *, lintol: bool = False) -> None:
        subparser.add_options(options.options_of(group).values())
        if lintol:
            subparser.add_argument("--lintol", default=None, metavar="FILE", help=options.SETTINGS["lintol"].help)

    def add_sources(subparser: Parser, *, takes_schema: bool = True) -> None:
        subparser.add_argument("sources", nargs="+", metavar="FILE", help=_SOURCE_HELP)
        if takes_schema:
            subparser.add_argument("-s", "--schema", default=None, help=f"{_SCHEMA_HELP} (default: inferred)")

    describe = command(
        "describe",
        "FILE... [options]",
        "profile every field, with no schema",
        "It points out what needs attention, and names the option that deals with each.",
    )
    add_sources(describe, takes_schema=False)
    describe.add_argument("--json", action="store_true", default=False, help="print each field as a line of JSON")
    add_options(describe, options.DescribeOptions)

    head = command(
        "head",
        "FILE... [-n N] [--schema SCHEMA] [options]",
        "show the first rows",
        "It reads no further than its 10 rows. If it meets bad lines on the way, a summary goes to standard error.",
    )
    add_sources(head)
    add_options(head, options.ScanOptions)

    convert = command(
        "convert",
        "FILE... [--schema SCHEMA] -o OUT [options]",
        "write the good lines as Parquet or JSON Lines",
        "Beside it, bad lines go to _rejected/, their errors to _errors/ and pruned values to _pruned/. With -o -, "
        "bad lines go to standard error as JSON. "
        "Exits 0 even if lines were rejected, 1 if the run is blocked, 3 if a file was unreadable.",
    )
    add_sources(convert)
    output_help = "a path or URL named .parquet, .jsonl or .jsonl.gz, or - for standard output"
    convert.add_argument("-o", "--output", action=_Output, required=True, metavar="OUT", help=output_help)
    add_options(convert, options.ConvertOptions, lintol=True)

    check = command(
        "check",
        "FILE... [--schema SCHEMA] [options]",
        "report each bad line",
        "Findings go to standard output as 'file:line: pointer: message', and a summary to standard error. Exits 1 "
        "if any line is bad (or, given a limit, if the limit is passed), and 3 if a file was unreadable.",
    )
    add_sources(check)
    check.add_argument("--json", action="store_true", default=False, help="print each finding as a line of JSON")
    check.add_argument("-q", "--quiet", action="store_true", default=False, help="print only the summary")
    add_options(check, options.ReadOptions, lintol=True)

    infer = command(
        "infer",
        "FILE... [-o SCHEMA.json] [options]",
        "work out a JSON Schema from the data",
        "Every line is read. The schema accepts all of them, mistakes too, so tighten it to what you meant.",
    )
    add_sources(infer, takes_schema=False)
    infer.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    add_options(infer, options.InferOptions)

    schema = command(
        "schema",
        "SCHEMA [options]",
        "show the columns that a schema gives",
        "It also lists the columns that hold JSON text, and keywords and formats that are unknown and so not checked.",
    )
    schema.add_argument("schema", metavar="SCHEMA", help=_SCHEMA_HELP)
    schema.add_argument("--depth", type=int, metavar="N", help="show this many levels of nesting (default: all)")
    add_options(schema, options.LayoutOptions)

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
    add_options(stage, options.StageOptions, lintol=True)

    verify = command(
        "verify",
        "FOLDER",
        "check a staged batch before using it",
        "Prints the path of its training file if it is ready and its hashes match. Exits 1 otherwise.",
    )
    verify.add_argument("out_dir", metavar="FOLDER", help="a folder written by 'cdm-jsonl stage'")

    purpose = "load a folder of many tables into a dataset (the pipeline)"
    load = commands.add_parser(
        "load", prog="cdm-jsonl load", help=purpose, description=options.PipelineSettings.__doc__
    )
    load.add_settings(options.SETTINGS.values())

    def dataset_command(name: str, purpose: str, details: str, *more_options: str) -> Parser:
        subparser = command(name, "DATASET [options]", purpose, details)
        subparser.add_argument("dataset", metavar="DATASET", help="<output_dir>/<dataset_name>, a path or a URL")
        subparser.add_options(options.OPTIONS[option] for option in ("storage_options", *more_options))
        return subparser

    history = dataset_command("history", "list a dataset's runs", "Each comes with its files, counts and causes.")
    history.add_argument("--json", action="store_true", default=False, help="print each run as a line of JSON")
    dataset_command(
        "undo",
        "take back a dataset's latest load",
        "It can be repeated. The next run takes that load's files for new ones, so first move or correct them.",
    )
    dataset_command(
        "compact", "join a dataset's small parts", "Every part then has all of its table's columns.", "compression"
    )
    return parser
