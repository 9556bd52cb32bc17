"""The pipeline: many entities' files, loaded into one dataset that survives crashes and re-runs.

    settings ─ plan ─ selection (discovery, the log) ─ work (pre-processors, the engine) ─ commit ─ report

`runner` joins the steps. docs/pipeline.md is the manual, and docs/output.md describes what is stored.
"""

import pyarrow as pa

from cdm_jsonl._native import REJECTED, side_table_schema
from cdm_jsonl.dataset.reader import Dataset, open_dataset
from cdm_jsonl.pipeline.commands import cli, ncbi_datasets_cli
from cdm_jsonl.pipeline.preprocessors import FilePreprocessError, FilePreprocessFn, validate_md5_sidecar
from cdm_jsonl.pipeline.result import PipelineResult
from cdm_jsonl.pipeline.runner import run_jsonlines_pipeline
from cdm_jsonl.pipeline.settings import JsonlJsonschemaIngestSettings, NcbiDatasetsSettings
from cdm_jsonl.pipeline.transforms import (
    RecordTransformFn,
    batch_transform,
    make_rejected_row,
    make_rejected_table_result,
)

REJECTED_PYARROW_SCHEMA = pa.schema(side_table_schema(REJECTED))
NcbiDatasetsIngestSettings = NcbiDatasetsSettings

__all__ = [
    "REJECTED_PYARROW_SCHEMA",
    "Dataset",
    "FilePreprocessError",
    "FilePreprocessFn",
    "JsonlJsonschemaIngestSettings",
    "NcbiDatasetsIngestSettings",
    "NcbiDatasetsSettings",
    "PipelineResult",
    "RecordTransformFn",
    "batch_transform",
    "cli",
    "make_rejected_row",
    "make_rejected_table_result",
    "ncbi_datasets_cli",
    "open_dataset",
    "run_jsonlines_pipeline",
    "validate_md5_sidecar",
]
