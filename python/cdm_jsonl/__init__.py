"""JSON Lines and a JSON Schema in; typed Arrow or Parquet out, with every bad line set aside and explained.

Start with `read`, `convert`, `check`, `scan` or `infer_schema`; `run_jsonlines_pipeline` loads many tables at once.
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
from cdm_jsonl.result import Result
from cdm_jsonl.schemas import convert_schema_to_pyarrow

if TYPE_CHECKING:
    from cdm_jsonl.pipeline import (
        REJECTED_PYARROW_SCHEMA,
        FilePreprocessFn,
        JsonlJsonschemaIngestSettings,
        NcbiDatasetsIngestSettings,
        NcbiDatasetsSettings,
        RecordTransformFn,
        batch_transform,
        make_rejected_row,
        open_dataset,
        run_jsonlines_pipeline,
        validate_md5_sidecar,
    )

__all__ = [
    "REJECTED_PYARROW_SCHEMA",
    "BatchNotReadyError",
    "FilePreprocessFn",
    "InvalidEntitySchemasRegistryError",
    "InvalidJsonlEntitySchemaError",
    "JsonlJsonschemaError",
    "JsonlJsonschemaIngestSettings",
    "NcbiDatasetsIngestSettings",
    "NcbiDatasetsSettings",
    "PipelineError",
    "RecordTransformFn",
    "RejectedError",
    "Result",
    "UnresolvableJsonlSchemaRefError",
    "UnsupportedJsonlArrowSchemaError",
    "UnsupportedJsonlSchemaDialectError",
    "__version__",
    "batch_transform",
    "convert_schema_to_pyarrow",
    "make_rejected_row",
    "open_dataset",
    "run_jsonlines_pipeline",
    "validate_md5_sidecar",
]


def __getattr__(name: str) -> Any:
    # The public names not imported above are the pipeline's. It needs pydantic, which takes 0.2 s to import.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("cdm_jsonl.pipeline"), name)


def __dir__() -> list[str]:
    return __all__
