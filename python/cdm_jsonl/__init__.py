"""JSON Lines and a JSON Schema in; typed Arrow or Parquet out, with every bad line set aside and explained.

Start with `describe`, `read`, `convert`, `check` or `scan`; `run_jsonlines_pipeline` loads many tables at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cdm_jsonl._native import __version__
from cdm_jsonl.errors import (
    BatchNotReadyError,
    InvalidEntitySchemasRegistryError,
    InvalidJsonlEntitySchemaError,
    JsonlJsonschemaError,
    PipelineError,
    RejectedError,
    UnresolvableJsonlSchemaRefError,
    UnsupportedJsonlArrowSchemaError,
    UnsupportedJsonlSchemaDialectError,
)
from cdm_jsonl.results.description import Description
from cdm_jsonl.results.result import Result
from cdm_jsonl.schema.documents import convert_schema_to_pyarrow
from cdm_jsonl.table.conversion import convert
from cdm_jsonl.table.reading import check, describe, infer_schema, read
from cdm_jsonl.table.scanning import Scan, scan
from cdm_jsonl.table.staging import stage_batch, verify_batch

if TYPE_CHECKING:
    from cdm_jsonl.pipeline import *  # noqa: F403

# ruff: noqa: F405 (`__getattr__` supplies the pipeline's names)
__all__ = [
    "REJECTED_PYARROW_SCHEMA",
    "BatchNotReadyError",
    "Dataset",
    "Description",
    "FilePreprocessError",
    "FilePreprocessFn",
    "InvalidEntitySchemasRegistryError",
    "InvalidJsonlEntitySchemaError",
    "JsonlJsonschemaError",
    "JsonlJsonschemaIngestSettings",
    "NcbiDatasetsIngestSettings",
    "NcbiDatasetsSettings",
    "PipelineError",
    "PipelineResult",
    "RecordTransformFn",
    "RejectedError",
    "Result",
    "Scan",
    "UnresolvableJsonlSchemaRefError",
    "UnsupportedJsonlArrowSchemaError",
    "UnsupportedJsonlSchemaDialectError",
    "__version__",
    "batch_transform",
    "check",
    "convert",
    "convert_schema_to_pyarrow",
    "describe",
    "infer_schema",
    "make_rejected_row",
    "make_rejected_table_result",
    "open_dataset",
    "read",
    "run_jsonlines_pipeline",
    "scan",
    "stage_batch",
    "validate_md5_sidecar",
    "verify_batch",
]


def __getattr__(name: str) -> Any:
    # The public names not imported above are the pipeline's. It needs pydantic, which takes 0.2 s to import.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("cdm_jsonl.pipeline"), name)


def __dir__() -> list[str]:
    return __all__
