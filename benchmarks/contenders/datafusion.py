"""DataFusion, given the column types, on every core, and free to reorder rows."""

import os
from pathlib import Path

from datafusion import DataFrame, ParquetWriterOptions, SessionConfig, SessionContext

from benchmarks.contenders.columns import columns
from benchmarks.inputs import Stored

_CODECS = {".gz": "gzip", ".zst": "zstd"}
_SETTINGS = {
    # Level with the default on flat records, and quicker on long and nested ones.
    "datafusion.execution.batch_size": "2048",
    "datafusion.execution.minimum_parallel_output_files": str(os.cpu_count()),
    # So that a small file is shared among the cores too.
    "datafusion.optimizer.repartition_file_min_size": str(2**20),
}
_WRITING = ParquetWriterOptions(
    compression="snappy", maximum_parallel_row_group_writers=2, maximum_buffered_record_batches_per_stream=32
)
_context = SessionContext(SessionConfig(_SETTINGS))


def _frame(data: Stored, infer: bool = False) -> DataFrame:
    suffix = Path(data.files[0]).suffix
    return _context.read_json(
        f"{data.folder / data.table}/",
        None if infer else columns(data.shape),
        file_extension=suffix,
        file_compression_type=_CODECS.get(suffix),
    )


def convert(data: Stored, out: Path, infer: bool = False) -> Path:
    # A file for each core is quicker than one file, by a third on long text.
    _frame(data, infer).write_parquet_with_options(f"{out / 'table'}/", _WRITING)
    return out / "table"


def read(data: Stored, out: Path) -> int:
    return sum(batch.num_rows for batch in _frame(data).collect())


def stream(data: Stored) -> DataFrame:
    return _frame(data)


def scan(data: Stored, out: Path) -> int:
    return sum(batch.to_pyarrow().num_rows for batch in _frame(data).execute_stream())
