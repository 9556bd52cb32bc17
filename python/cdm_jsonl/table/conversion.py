"""`convert`: one table to one file of Parquet or JSON Lines, with its rejects beside it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from cdm_jsonl._native import Job, Source
from cdm_jsonl.files.folders import Folder, LocalFolder
from cdm_jsonl.files.outputs import ANY_LINES, Output, side_table
from cdm_jsonl.files.sources import SourceLike
from cdm_jsonl.files.urls import public_name
from cdm_jsonl.options import ConvertOptions, resolve, takes
from cdm_jsonl.results.counts import Counts, Part
from cdm_jsonl.results.data import TABLE
from cdm_jsonl.results.wording import plural
from cdm_jsonl.schema.documents import SchemaLike, schema_files
from cdm_jsonl.table.formats import STDOUT, holds_lines, line_codec, refuse_options_for_lines
from cdm_jsonl.table.piping import pipe_lines
from cdm_jsonl.table.plan import TablePlan
from cdm_jsonl.table.publishing import Scratch, Upload, scratch_for, side_names
from cdm_jsonl.table.result import TableResult

if TYPE_CHECKING:
    import pyarrow as pa

_SIDE_FILE = side_table("a file that convert wrote", [])


@takes(ConvertOptions)
def convert(
    source: SourceLike,
    schema: SchemaLike | None = None,
    output: str | os.PathLike[str] | None = None,
    **options: Unpack[ConvertOptions],
) -> TableResult:
    """Write the good rows to `output`, a path or a URL, in bounded memory. The other arguments are those of `read`.

    The output is Parquet, unless it is `-` for standard output, or is named `.jsonl` or `.ndjson`, perhaps with `.gz`,
    `.zst`, `.bz2` or `.xz` after that. It then gets the valid lines as they came.

    For `out.parquet`, rejected lines go to `_rejected/out.parquet`, their errors to `_errors/out.parquet` and pruned
    values to `_pruned/out.parquet`. Each exists only if the latest run had rows for it.

    An earlier `output` is replaced only by a finished file, and is kept if the run is blocked or an input file fails.
    The result's `artifacts` names the files written, and its tables are read back from them when asked for.
    """
    if output is None:
        raise TypeError('convert() needs the file to write, as in convert(source, output="out.parquet")')
    if output == STDOUT:
        return pipe_lines(plan_conversion(source, schema, STDOUT, options))
    outputs = _outputs(os.fspath(output), options.get("storage_options"))
    target = outputs[TABLE]
    plan = plan_conversion(source, schema, target.name, options)
    for each in outputs.values():
        each.refuse_to_overwrite(inputs=chain(plan.inputs.paths(), schema_files(schema)))

    with scratch_for(target) as scratch:
        counts, parts = plan.run(partial(_write, plan, plan.inputs.take(), scratch))
        result = plan.result(TableResult, counts, {})
        if result.failed_files and not result.blocked_reasons and target.folder.exists(target.name):
            failed = plural(len(result.failed_files), "file")
            result.blocked_reasons = [f"{failed} could not be read, so the earlier {_shown(target)} is kept"]
        written = {part["table"]: part["path"] for part in parts}
        if result.blocked_reasons:
            del written[TABLE]
        sides = {table: path for table, path in written.items() if table != TABLE}
        scratch.publish(target.name, written.get(TABLE), sides)

    result.artifacts = {table: _shown(each) for table, each in outputs.items() if table in written}
    readable = [table for table in written if table != TABLE or not result.copies_lines]
    result.loaders = {table: _loader(outputs[table]) for table in readable}
    return result


def plan_conversion(source: SourceLike, schema: SchemaLike | None, name: str, options: Mapping[str, Any]) -> TablePlan:
    """`name` is the output's, which sets the format."""
    codec = line_codec(name)
    if codec is not None:
        refuse_options_for_lines(resolve(options), codec)
    return TablePlan("convert", source, schema, options, copies_lines=codec)


def _write(plan: TablePlan, sources: list[Source], scratch: Scratch | Upload, job: Job) -> tuple[Counts, list[Part]]:
    folder = scratch.emptied()  # a wrong guess at the schema leaves parts
    compression = plan.options["compression"]
    with plan.progress() as progress:
        return job.write(sources, folder, compression=compression, single_part=True, always=[TABLE], progress=progress)


def _outputs(location: str, storage_options: Mapping[str, Any] | None) -> dict[str, Output]:
    output = Output.anywhere(location, storage_options)
    path = Path(output.folder.path(output.name))
    is_local = output.folder.fs is None
    if location.endswith(("/", os.sep)) or (is_local and path.exists() and not path.is_file()):
        raise ValueError(f"The output must be a file, such as out.parquet, not {public_name(location)!r}")
    if is_local and path.is_symlink():  # the link stays, and the side files go beside its target
        line_codec(output.name)
        path = Path(os.path.realpath(path))
        output = Output.local(path)
    outputs = {TABLE: output._replace(kind=ANY_LINES if holds_lines(output.name) else None)}
    for table, name in side_names(output.name).items():
        side_folder = path.with_name(table)
        if side_folder == path or (is_local and os.path.lexists(side_folder) and not side_folder.is_dir()):
            raise FileExistsError(f"convert needs the name {side_folder} for a folder: choose another output")
        outputs[table] = Output(output.folder, name, _SIDE_FILE)
    return outputs


def _shown(output: Output) -> str:
    return output.location if output.folder.fs else str(Path(output.folder.path(output.name)))


def _loader(output: Output) -> partial[pa.RecordBatchReader]:
    folder = LocalFolder(output.folder.root.absolute()) if isinstance(output.folder, LocalFolder) else output.folder
    return partial(_read_back, folder, output.name, folder.version(output.name))


def _read_back(folder: Folder, name: str, published: object) -> pa.RecordBatchReader:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if folder.version(name) != published:
        raise OSError(f"{folder.location}/{name} has been replaced or removed since this run wrote it")
    file = pq.ParquetFile(folder.open_to_seek(name) if folder.fs else folder.path(name))
    return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
