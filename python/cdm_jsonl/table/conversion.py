"""`convert`: one table to one Parquet file, with its rejects beside it."""

from __future__ import annotations

import os
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from cdm_jsonl._native import COMPRESSION_SUFFIXES, Job, Source
from cdm_jsonl.files.kinds import without_compression_suffix
from cdm_jsonl.files.outputs import Output, side_table
from cdm_jsonl.files.sources import SourceLike
from cdm_jsonl.options import ConvertOptions, takes
from cdm_jsonl.results.counts import Counts, Part
from cdm_jsonl.results.data import TABLE
from cdm_jsonl.results.wording import plural
from cdm_jsonl.schema.documents import SchemaLike, schema_files
from cdm_jsonl.table.plan import TablePlan
from cdm_jsonl.table.publishing import Scratch, side_names
from cdm_jsonl.table.reading import TableResult

if TYPE_CHECKING:
    import pyarrow as pa

_SIDE_FILE = side_table("a file that convert wrote", [])
_OTHER_FORMATS = {
    *(".json", ".jsonl", ".ndjson", ".geojson", ".csv", ".tsv", ".txt", ".xml", ".html", ".yaml", ".yml"),
    *(".arrow", ".arrows", ".feather", ".ipc", ".avro", ".orc", ".xls", ".xlsx", ".h5", ".hdf5", ".pkl", ".pickle"),
    *(".db", ".duckdb", ".sqlite", ".sqlite3", ".zip", ".tar", ".tgz", *COMPRESSION_SUFFIXES),
}


@takes(ConvertOptions)
def convert(
    source: SourceLike,
    schema: SchemaLike | None = None,
    output: str | os.PathLike[str] | None = None,
    **options: Unpack[ConvertOptions],
) -> TableResult:
    """Write the good rows to the Parquet file `output`, in bounded memory. The other arguments are those of `read`.

    For `out.parquet`, rejected lines go to `_rejected/out.parquet`, their errors to `_errors/out.parquet` and pruned
    values to `_pruned/out.parquet`. Each exists only if the latest run had rows for it.

    An earlier `output` is replaced only by a finished file, and is kept if the run is blocked or an input file fails.
    The result's `artifacts` names the files written, and its tables are read back from them when asked for.
    """
    if output is None:
        raise TypeError('convert() needs the file to write, as in convert(source, output="out.parquet")')
    outputs = _outputs(os.fspath(output))
    plan = TablePlan("convert", source, schema, options)
    for each in outputs.values():
        each.refuse_to_overwrite(inputs=chain(plan.inputs.paths(), schema_files(schema)))
    _refuse_other_format(Path(output).name)

    paths = {table: Path(each.folder.path(each.name)) for table, each in outputs.items()}
    with Scratch.beside(paths[TABLE]) as scratch:
        counts, parts = plan.run(partial(_write, plan, plan.inputs.take(), scratch))
        result = plan.result(TableResult, counts, {})
        if result.failed_files and not result.blocked_reasons and paths[TABLE].exists():
            failed = plural(len(result.failed_files), "file")
            result.blocked_reasons = [f"{failed} could not be read, so the earlier {paths[TABLE]} is kept"]
        written = {part["table"]: part["path"] for part in parts}
        if result.blocked_reasons:
            del written[TABLE]
        sides = {table: path for table, path in written.items() if table != TABLE}
        scratch.publish(paths[TABLE].name, written.get(TABLE), sides)

    result.artifacts = {table: str(path) for table, path in paths.items() if table in written}
    result.loaders = {table: partial(_read_back, paths[table].absolute(), paths[table].stat()) for table in written}
    return result


def _write(plan: TablePlan, sources: list[Source], scratch: Scratch, job: Job) -> tuple[Counts, list[Part]]:
    folder = scratch.emptied()  # a wrong guess at the schema leaves parts
    compression = plan.options["compression"]
    with plan.progress() as progress:
        return job.write(sources, folder, compression=compression, single_part=True, always=[TABLE], progress=progress)


def _outputs(location: str) -> dict[str, Output]:
    output = Output.local(location)
    path = Path(output.folder.path(output.name))
    if location.endswith(("/", os.sep)) or location == "-" or (path.exists() and not path.is_file()):
        raise ValueError(f"The output must be a file, such as out.parquet, not {location!r}")
    if path.is_symlink():  # the link stays, and the side files go beside its target
        path = Path(os.path.realpath(path))
        output = Output.local(path)
    outputs = {TABLE: output}
    for table, name in side_names(path.name).items():
        side_folder = path.with_name(table)
        if side_folder == path or (os.path.lexists(side_folder) and not side_folder.is_dir()):
            raise FileExistsError(f"convert needs the name {side_folder} for a folder: choose another output")
        outputs[table] = Output(output.folder, name, _SIDE_FILE)
    return outputs


def _refuse_other_format(name: str) -> None:
    """Whatever went by the name would misread the file."""
    plain = Path(without_compression_suffix(name))
    suffix = (plain.suffix or Path(name).suffix).lower()
    if suffix in _OTHER_FORMATS:
        raise ValueError(
            f"convert writes Parquet, not {suffix}: name the output {plain.stem}.parquet. For another format, hand "
            "the result of read() or scan() to Polars, DuckDB or pandas; 'cdm-jsonl stage' keeps the good lines as "
            "they are."
        )


def _read_back(path: Path, published: os.stat_result) -> pa.RecordBatchReader:
    import pyarrow as pa
    import pyarrow.parquet as pq

    now = path.stat()
    if (now.st_ino, now.st_mtime_ns) != (published.st_ino, published.st_mtime_ns):
        raise OSError(f"{path} has been replaced since this run wrote it")
    file = pq.ParquetFile(path)
    return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
