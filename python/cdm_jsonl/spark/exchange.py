"""The hidden folder in `output_dir` through which other machines hand their parts to the process that publishes."""

import logging
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cdm_jsonl._native import ERRORS
from cdm_jsonl.dataset.names import HIDDEN_FOLDER, is_hidden_table
from cdm_jsonl.dataset.part_files import PartFile
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.folders import Folder, LocalFolder, RemoteFolder
from cdm_jsonl.pipeline.plan import Plan
from cdm_jsonl.pipeline.work import Target
from cdm_jsonl.results.counts import Part

logger = logging.getLogger(__name__)

_MARKER = "open"


@dataclass(frozen=True)
class Exchange:
    plan: Plan
    name: str
    """Within `output_dir`."""

    @classmethod
    @contextmanager
    def open(cls, plan: Plan, scratch: Path) -> Iterator[Exchange]:
        output = plan.settings.output_dir
        if isinstance(output, Path) and scratch.is_relative_to(output):  # where the next run tidies up after a crash
            exchange = cls(plan, f"{scratch.relative_to(output)}/exchange-{secrets.token_hex(8)}")
        else:
            exchange = cls(plan, f"{HIDDEN_FOLDER}-{secrets.token_hex(8)}")
        folder = exchange._folder()
        folder.write(_MARKER, b"")
        try:
            yield exchange
        finally:
            _remove(folder)

    def _folder(self) -> Folder:
        return self.plan.open(self.plan.settings.output_dir).child(self.name)

    def require_shared(self) -> None:
        try:
            self._folder().read(_MARKER)
        except FileNotFoundError:
            raise PipelineError("An executor cannot see the driver's output_dir. Use a shared disk or a URL.") from None

    def send(self, parts: Sequence[Part], attempt: str) -> list[Part]:
        """Move local parts in. Their paths become names within the exchange."""
        self.require_shared()  # an attempt that outlived its run must not make the folder again
        named = {f"{attempt}.{number}.{part['format']}": part for number, part in enumerate(parts)}
        self._folder().move_in({name: part["path"] for name, part in named.items()})
        return [{**part, "path": name} for name, part in named.items()]

    def share_keys(self, target: Target) -> Target:
        """The stored keys of a dlt destination are in local files, which no executor sees."""
        if self.plan.settings.use_destination is None:
            return target
        shared = {}
        for entity, keys in target.stored_keys.items():
            files = {f"keys.{secrets.token_hex(8)}.parquet": file for file in keys.files}
            self._folder().move_in({name: str(file.new_path) for name, file in files.items()})
            shared[entity] = keys._replace(
                files=[PartFile(file.part._replace(path=name)) for name, file in files.items()]
            )
        return target._replace(dataset_name=self.name, stored_keys=shared)

    def receive(self, parts: Sequence[Part], scratch: Path) -> list[Part]:
        """Give each part a local path, or one in the store if it need only be copied there."""
        folder, settings = self._folder(), self.plan.settings
        declared = set(self.plan.job.schemas)
        received: list[Part] = []
        for part in parts:
            name, table = part["path"], part["table"]
            is_final = table != ERRORS and (
                table in declared
                or is_hidden_table(table)
                or (part["format"] != "parquet" and not settings.use_pyarrow)
            )
            if not isinstance(folder, RemoteFolder):
                path = folder.path(name)
            elif is_final and settings.use_destination is None:
                path = folder.copy_source(name)
            else:
                folder.download(name, path := str(scratch / name))
            received.append({**part, "path": path})
        return received


def _remove(folder: Folder) -> None:
    if isinstance(folder, LocalFolder):
        shutil.rmtree(folder.root, ignore_errors=True)
        return
    try:
        folder.remove([_MARKER])
        folder.remove([entry.name for entry in folder.walk()])
    except OSError as error:  # the load may be committed by now
        logger.warning("Cannot remove the temporary folder %s: %s", folder.location, error)
