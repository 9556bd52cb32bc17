"""What a run keeps in `output_dir` beside the dataset: the report, the errors, and the tables of a blocked run."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cdm_jsonl._native import ERRORS, side_table_schema
from cdm_jsonl.dataset.loaders import pinned_loader, place_parts, table_loaders
from cdm_jsonl.dataset.names import BLOCKED_FOLDER, ERRORS_FILE, METADATA_FOLDER, REPORT
from cdm_jsonl.files.disk import make_folder, sync_file
from cdm_jsonl.files.folders import LocalFolder, RemoteFolder
from cdm_jsonl.files.outputs import FileKind, Output, refuse_overlap, side_table
from cdm_jsonl.files.urls import join_url
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.report import FIRST_LINE, to_yaml
from cdm_jsonl.results.counts import Part
from cdm_jsonl.results.lintol import report_output
from cdm_jsonl.results.result import TableLoader

logger = logging.getLogger(__name__)

_REPORT = FileKind("the report of a run", lambda file: file.read(len(FIRST_LINE)) == FIRST_LINE.encode())
_ERRORS = side_table("the errors of a run", ["code", "pointer", "keyword", "message"])


class OutputFolder:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.folder = plan.open(plan.settings.output_dir)
        self._reports = [REPORT]
        if plan.settings.use_output_dir_for_pipeline_metadata:
            self._reports.append(f"{METADATA_FOLDER}/{REPORT}")
        self.report_location = join_url(self.folder.location, self._reports[-1])

    def prepare(self, dataset_name: str) -> None:
        """Make the folder. FileExistsError if the run would write among its inputs, or over what no run wrote."""
        settings = self._plan.settings
        if isinstance(self.folder, RemoteFolder):
            self.folder.require_bucket()
        inputs = [f"{settings.input_dir}/{table}" for table in self._plan.entities]
        files = [Output(self.folder, name, _REPORT) for name in self._reports]
        files.append(Output(self.folder, ERRORS_FILE, _ERRORS))
        names = [BLOCKED_FOLDER] if settings.use_destination else [BLOCKED_FOLDER, dataset_name]
        folders = [f"{settings.output_dir}/{name}" for name in names]
        for folder in folders:
            refuse_overlap(folder, inputs)
        for file in files:
            file.refuse_to_overwrite(apart_from=inputs)
        if settings.lintol:
            others = [*inputs, *folders, *(file.location for file in files)]
            report_output(settings.lintol).refuse_to_overwrite(apart_from=others)
        if isinstance(self.folder, LocalFolder):
            make_folder(self.folder.root)

    def set_aside(
        self, load_id: str, parts: Sequence[Part], schemas: Mapping[str, pa.Schema]
    ) -> tuple[str, dict[str, TableLoader]]:
        """Keep a blocked run's parts for inspection. Gives their location, and loaders for their tables."""
        home = f"{BLOCKED_FOLDER}/{load_id}"
        placed = place_parts(self.folder, f"{home}/", load_id, parts)
        return self.folder.child(home).location, table_loaders(self.folder, placed, schemas.get)

    def record(self, report: Mapping[str, Any], errors_file: str | None, scratch: Path | None = None) -> bool:
        """Replace the last run's report and errors. The load is already decided, so a failure is only logged."""
        text = to_yaml(report).encode()
        try:
            if errors_file is None:
                self.folder.remove([ERRORS_FILE])
            else:
                self.folder.move_in({ERRORS_FILE: errors_file})
            for name in self._reports:
                if isinstance(self.folder, LocalFolder) and scratch:
                    self.folder.write(name, text, via=scratch / REPORT)  # a crash leaves no stray file
                else:
                    self.folder.write(name, text)
        except OSError as error:
            logger.error("Cannot write the report in %s: %s", self.folder.location, error)
            return False
        return True


def join_errors(parts: Sequence[Part], scratch: Path) -> str:
    """The path of a new file that holds all these `_errors` parts."""
    path = scratch / ERRORS_FILE
    if len(parts) == 1:
        shutil.copyfile(parts[0]["path"], path)
    else:
        with pq.ParquetWriter(path, pa.schema(side_table_schema(ERRORS))) as writer:
            for batch in pinned_loader([part["path"] for part in parts])() if parts else ():
                writer.write_batch(batch)
    sync_file(path)
    return str(path)
