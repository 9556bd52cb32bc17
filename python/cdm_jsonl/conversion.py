"""`convert`: one table to one Parquet file, with its rejects beside it."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from cdm_jsonl.disk import make_folder, sync_folder, user_path
from cdm_jsonl.file_kinds import is_json_lines
from cdm_jsonl.inputs import Inputs, SourceLike
from cdm_jsonl.listing import File
from cdm_jsonl.options import Compression
from cdm_jsonl.reading import TableResult
from cdm_jsonl.result import ERRORS, PRUNED, REJECTED, SIDE_TABLES
from cdm_jsonl.schemas import SchemaLike
from cdm_jsonl.storage import public_name, require_local
from cdm_jsonl.table_plan import TABLE, TableOptions, TablePlan, refuse_unknown_options
from cdm_jsonl.wording import plural

if TYPE_CHECKING:
    import pyarrow as pa

_SIDE_TABLE_COLUMNS = ["table_name", "source_file", "line_no"]


class ConvertResult(TableResult):
    """`artifacts` names the files written. The tables are read back from them when asked for."""

    def notes(self) -> list[str]:
        written = [
            public_name(self.artifacts[name]) for name in (TABLE, REJECTED, ERRORS, PRUNED) if name in self.artifacts
        ]
        return [*([f"Wrote {', '.join(written)}"] if written else []), *super().notes()]


def convert(
    source: SourceLike,
    schema: SchemaLike | None,
    output: str | os.PathLike[str],
    *,
    compression: Compression = "snappy",
    **options: Unpack[TableOptions],
) -> ConvertResult:
    """Write the good rows to the Parquet file `output`, in bounded memory. The other arguments are those of `read`.

    For `out.parquet`, rejected lines go to `out.rejected.parquet`, their errors to `out.errors.parquet` and pruned
    values to `out.pruned.parquet`. Each exists only if the latest run had rows for it.

    An earlier `output` is replaced only by a finished file, and is kept if the run is blocked or an input file fails.
    """
    import tempfile

    refuse_unknown_options("convert", options, TableOptions)
    targets = _targets(os.fspath(output))
    plan = TablePlan(source, schema, options)
    _refuse_to_overwrite(targets, plan.inputs, schema)

    folder = targets[TABLE].parent
    make_folder(folder)
    # Beside the output, so that publishing is a rename within one file system.
    with tempfile.TemporaryDirectory(prefix=".cdm-jsonl-", dir=folder) as scratch:
        with plan.progress() as progress:
            outcome, parts = plan.job.write(
                plan.inputs.take(),
                scratch,
                compression=compression,
                single_part=True,
                always=[TABLE],
                progress=progress,
            )
        written = {part["table"]: Path(part["path"]) for part in parts}
        blocked_reasons = plan.gate.reasons_to_block(outcome["files"])
        failed = sum(file["error"] is not None for file in outcome["files"])
        if failed and not blocked_reasons and targets[TABLE].exists():
            blocked_reasons = [f"{plural(failed, 'file')} could not be read, so the earlier {targets[TABLE]} is kept"]
        if blocked_reasons:
            del written[TABLE]
        _publish(written, targets)

    loaders = {name: partial(_read_back, targets[name].absolute(), targets[name].stat()) for name in written}
    artifacts = {name: str(targets[name]) for name in written}
    return plan.result(ConvertResult, outcome, loaders, blocked_reasons=blocked_reasons, artifacts=artifacts)


def _targets(output: str) -> dict[str, Path]:
    require_local(output, "The output", "file")
    path = user_path(output)
    if output.endswith(("/", os.sep)) or output == "-" or (path.exists() and not path.is_file()):
        raise ValueError(f"The output must be a file, such as out.parquet, not {output!r}")
    if path.is_symlink():
        path = path.resolve()
    stem = path.stem if path.suffix.lower() == ".parquet" else path.name
    return {TABLE: path, **{name: path.with_name(f"{stem}.{name.lstrip('_')}.parquet") for name in SIDE_TABLES}}


def _refuse_to_overwrite(targets: dict[str, Path], inputs: Inputs, schema: SchemaLike | None) -> None:
    existing = {name: path for name, path in targets.items() if path.exists()}
    if not existing:
        return
    read = [item.path if isinstance(item, File) else item.name for item in inputs.items]
    if isinstance(schema, str | os.PathLike):
        read.append(os.fspath(schema).partition("#")[0])
    for name, path in existing.items():
        if any(os.path.exists(other) and path.samefile(other) for other in read):  # noqa: PTH110 (never raises)
            raise FileExistsError(f"{path} is an input, so it cannot also be the output")
        if is_json_lines(path.name):  # as after a forgotten value: `-o *.jsonl`
            raise FileExistsError(f"{path} looks like data, so it is not overwritten")
        if name != TABLE and not _is_side_table(path):
            raise FileExistsError(
                f"{path} is in the way, and convert did not write it: move it or choose another output"
            )


def _is_side_table(path: Path) -> bool:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        return bool(pq.read_schema(path).names[:3] == _SIDE_TABLE_COLUMNS)
    except (pa.ArrowInvalid, OSError):
        return False


def _publish(written: dict[str, Path], targets: dict[str, Path]) -> None:
    """The table goes last, so that it never stands beside an earlier run's rejects."""
    for name in (*SIDE_TABLES, TABLE):
        if name in written:
            if targets[name].exists():  # a file that was made private stays so
                written[name].chmod(targets[name].stat().st_mode)
            written[name].replace(targets[name])
        elif name != TABLE:
            targets[name].unlink(missing_ok=True)
    sync_folder(targets[TABLE].parent)


def _read_back(path: Path, published: os.stat_result) -> pa.RecordBatchReader:
    import pyarrow as pa
    import pyarrow.parquet as pq

    now = path.stat()
    if (now.st_ino, now.st_mtime_ns) != (published.st_ino, published.st_mtime_ns):
        raise OSError(f"{path} has been replaced since this run wrote it")
    file = pq.ParquetFile(path)
    return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
