"""What a run keeps in `output_dir` beside the dataset: the report, the errors, and the tables of a blocked run."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl.errors import PipelineError
from cdm_jsonl.pipeline.dataset import pinned_loader
from cdm_jsonl.pipeline.folders import LocalFolder, open_folder
from cdm_jsonl.pipeline.history import PublishedPart
from cdm_jsonl.pipeline.output_names import BLOCKED_FOLDER, ERRORS_FILE, METADATA_FOLDER, REPORT, part_names
from cdm_jsonl.pipeline.report import FIRST_LINE
from cdm_jsonl.storage import is_url, public_name

if TYPE_CHECKING:
    from cdm_jsonl._native import Part
    from cdm_jsonl.pipeline.settings import JsonlJsonschemaIngestSettings

logger = logging.getLogger(__name__)

_ERRORS_COLUMNS = ["table_name", "source_file", "line_no", "code", "pointer", "keyword", "message"]


class OutputFolder:
    def __init__(self, settings: JsonlJsonschemaIngestSettings) -> None:
        self._settings = settings
        self.folder = open_folder(settings.output_dir, settings.storage_options)
        self._reports = [REPORT, f"{METADATA_FOLDER}/{REPORT}"] if settings.pipeline_dir else [REPORT]

    def refuse_to_overwrite(self, dataset_name: str) -> None:
        """PipelineError if the run would write among its inputs, or over a file that no run wrote."""
        settings = self._settings
        inputs = [_canonical(settings.input_dir, table) for table in settings.registries.entities]
        names = [*self._reports, ERRORS_FILE, BLOCKED_FOLDER, *([] if settings.use_destination else [dataset_name])]
        outputs = [_canonical(settings.output_dir, name) for name in names]
        for output in [*outputs, *([f"{settings.lintol}/"] if settings.lintol else [])]:
            for source in inputs:
                if output.startswith(source) or source.startswith(output):
                    raise PipelineError(
                        f"The output {public_name(output[:-1])} and the input {public_name(source[:-1])} overlap. "
                        "Choose an output outside the entities' folders."
                    )
        if settings.lintol and any(f"{settings.lintol}/".startswith(output) for output in outputs):
            raise PipelineError(f"The Lintol report cannot go to {settings.lintol}: the run keeps its own files there.")
        if settings.lintol:
            from cdm_jsonl.lintol import refuse_to_overwrite_other

            try:
                refuse_to_overwrite_other(settings.lintol)
            except FileExistsError as error:
                raise PipelineError(str(error)) from None
        for name in [*self._reports, ERRORS_FILE]:
            if not self._is_ours(name):
                raise PipelineError(
                    f"A run would overwrite {self.folder.location}/{name}, which no run wrote. "
                    "Move it away, or choose another output_dir."
                )

    def _is_ours(self, name: str) -> bool:
        try:
            with self.folder.open(name) as file:
                start = file.read(len(FIRST_LINE))
                if name != ERRORS_FILE or not start:
                    return start in {b"", FIRST_LINE.encode()}
                return set(_ERRORS_COLUMNS) <= set(pq.read_schema(file).names)
        except FileNotFoundError:
            return True
        except (IsADirectoryError, pa.ArrowInvalid):
            return False

    def set_aside(self, load_id: str, parts: Sequence[Part]) -> tuple[str, list[PublishedPart]]:
        """Keep a blocked run's parts for inspection. Gives their folder and their names, within `output_dir`."""
        home = f"{BLOCKED_FOLDER}/{load_id}"
        named = {f"{home}/{name}": part for part, name in zip(parts, part_names(load_id, parts), strict=True)}
        try:
            self.folder.move_in({name: part["path"] for name, part in named.items()})
        except BaseException:
            with suppress(OSError):
                self.folder.remove(named)
            raise
        return home, [PublishedPart(part["table"], name, part["rows"]) for name, part in named.items()]

    def record(self, report: str, errors_file: str | None, scratch: Path | None = None) -> bool:
        """Replace the last run's report and errors. The load is already decided, so a failure is only logged."""
        try:
            if errors_file is None:
                self.folder.remove([ERRORS_FILE])
            else:
                self.folder.move_in({ERRORS_FILE: errors_file})
            for name in self._reports:
                if isinstance(self.folder, LocalFolder) and scratch and _on_one_disk(scratch, self.folder.root):
                    self.folder.write(name, report.encode(), via=scratch / REPORT)  # a crash leaves no stray file
                else:
                    self.folder.write(name, report.encode())
        except OSError as error:
            logger.error("Cannot write the report in %s: %s", self.folder.location, error)
            return False
        return True


def _on_one_disk(first: Path, second: Path) -> bool:
    return first.stat().st_dev == second.stat().st_dev


def _canonical(folder: Path | str, name: str) -> str:
    return f"{public_name(str(folder))}/{name}/" if is_url(str(folder)) else f"{Path(folder, name).resolve()}/"


def join_errors(parts: Sequence[Part], scratch: Path) -> str:
    """The path of one file that holds all these `_errors` parts."""
    if len(parts) == 1:
        return parts[0]["path"]
    path = scratch / ERRORS_FILE
    batches = pinned_loader([part["path"] for part in parts])()
    with pq.ParquetWriter(path, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return str(path)
