"""The part of writing long text that no Parquet writer can avoid."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.json as pj

from benchmarks.inputs import Stored

_PAGE_BYTES = 2**20


def snappy(data: Stored, out: Path) -> float:
    column = pj.read_json(data.files[0])["text"].cast(pa.large_string()).combine_chunks()
    _, _, text = column.buffers()
    pages = [text[start : start + _PAGE_BYTES] for start in range(0, text.size, _PAGE_BYTES)]
    codec = pa.Codec("snappy")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        start = time.perf_counter()
        # Dropping each page at once lets its memory serve the next.
        sum(pool.map(lambda page: codec.compress(page).size, pages))
        return time.perf_counter() - start
