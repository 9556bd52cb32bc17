"""What `convert` writes under a given name."""

from pathlib import PurePath

from cdm_jsonl._native import COMPRESSION_SUFFIXES
from cdm_jsonl.files.kinds import without_compression_suffix
from cdm_jsonl.options import Options

STDOUT = "-"

_LINES = {".jsonl", ".ndjson"}
_LINE_CODECS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bzip2", ".xz": "xz"}
_OTHER_FORMATS = {
    *(".json", ".geojson", ".csv", ".tsv", ".txt", ".xml", ".html", ".yaml", ".yml"),
    *(".arrow", ".arrows", ".feather", ".ipc", ".avro", ".orc", ".xls", ".xlsx", ".h5", ".hdf5", ".pkl", ".pickle"),
    *(".db", ".duckdb", ".sqlite", ".sqlite3", ".zip", ".tar", ".tgz", *COMPRESSION_SUFFIXES),
}


def holds_lines(name: str) -> bool:
    return name == STDOUT or PurePath(without_compression_suffix(name)).suffix.lower() in _LINES


def line_codec(name: str) -> str | None:
    """None for Parquet. ValueError for a name by which other programs would misread the file."""
    plain, last = PurePath(without_compression_suffix(name)), PurePath(name).suffix.lower()
    if holds_lines(name) and (plain.name == name or last in _LINE_CODECS):
        return _LINE_CODECS.get(last, "none")
    suffix = last if holds_lines(name) else plain.suffix.lower() or last
    if suffix in _OTHER_FORMATS:
        raise ValueError(
            f"convert writes Parquet or JSON Lines, not {suffix}: name the output {plain.stem}.parquet, or "
            f"{plain.stem}.jsonl with or without .gz, .zst, .bz2 or .xz. For another format, hand the result of read() "
            "or scan() to Polars, DuckDB or pandas."
        )
    return None


def refuse_options_for_lines(options: Options, codec: str) -> None:
    """Those that would have to change a line."""
    asked = {name: options[name] for name in ("columns", "keep_columns", "prune", "prune_invalid", "provenance")}
    if refused := [name for name, is_asked in asked.items() if is_asked]:
        raise ValueError(
            f"JSON Lines output keeps each line as it came, so it cannot have {refused[0]}. Write Parquet."
        )
    if options["compression"] not in ("snappy", codec):
        raise ValueError("The name of a JSON Lines output sets its compression: end it in .gz, .zst, .bz2 or .xz")
