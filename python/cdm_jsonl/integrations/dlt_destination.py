"""`use_destination`: the engine writes the parts, and dlt publishes them as it is configured to."""

import logging
import shutil
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa

from cdm_jsonl._native import ERRORS, KEYS_PREFIX, LOAD_INFO
from cdm_jsonl.dataset.destination import Publication
from cdm_jsonl.dataset.load_info import Load
from cdm_jsonl.dataset.loaders import pinned_loaders, place_parts
from cdm_jsonl.dataset.names import METADATA_FOLDER, PIPELINE_NAME, new_load_id
from cdm_jsonl.dataset.part_files import PartFile
from cdm_jsonl.dataset.state import State, StoredPart, is_published_alone
from cdm_jsonl.dataset.stored_keys import write_keys
from cdm_jsonl.dataset.update import Update
from cdm_jsonl.errors import PipelineError, needs_extra
from cdm_jsonl.files.folders import Folder, LocalFolder
from cdm_jsonl.files.temporary import temporary_folder
from cdm_jsonl.files.urls import Redactor, is_url, public_name
from cdm_jsonl.integrations.dlt_record import KeyTable, Record
from cdm_jsonl.job import ColumnName
from cdm_jsonl.options import PipelineSettings
from cdm_jsonl.results.counts import Part
from cdm_jsonl.schema.documents import ArrowSchema

with needs_extra("dlt", "use_destination"):
    import dlt
    from dlt.common import json
    from dlt.common.configuration import ConfigFieldMissingException, resolve_configuration
    from dlt.common.destination import Destination
    from dlt.common.exceptions import DltException, MissingDependencyException, SignalReceivedException
    from dlt.common.pipeline import LoadInfo
    from dlt.common.runtime.anon_tracker import disable_anon_tracker
    from dlt.common.runtime.slack import send_slack_message
    from dlt.common.storages import FilesystemConfiguration
    from dlt.common.storages.fsspec_filesystem import prepare_fsspec_args
    from dlt.pipeline.exceptions import PipelineStepFailed

    from cdm_jsonl.integrations.dlt_abilities import refuse_merge, refuse_unsupported, stores_files
    from cdm_jsonl.integrations.dlt_commits import stored_schema
    from cdm_jsonl.integrations.dlt_iceberg import refuse_altering_rewrite
    from cdm_jsonl.integrations.dlt_loader import DltLoader
    from cdm_jsonl.integrations.dlt_tables import DltTables, refuse_colliding_tables


logger = logging.getLogger(__name__)


def source_options(url: str) -> dict[str, Any]:
    """fsspec's options for an input URL, from dlt's `sources.filesystem`."""
    try:
        config = resolve_configuration(FilesystemConfiguration(bucket_url=url), sections=("sources", "filesystem"))
    except ConfigFieldMissingException:  # the file system may have its own way to find credentials
        return {}
    return prepare_fsspec_args(config)


def refuse_merge_without_support(settings: PipelineSettings) -> None:
    """When the settings are built. If the destination is not configured yet, the run judges it."""
    _turn_telemetry_off()
    try:
        destination = Destination.from_reference(settings.use_destination)
    except DltException, ValueError:
        return
    assert destination is not None
    refuse_merge(settings, destination)


def _turn_telemetry_off() -> None:
    # Reading the configuration starts dlt's runtime, whose telemetry is on unless it is turned off.
    if not dlt.config.get("runtime.dlthub_telemetry", bool):
        disable_anon_tracker()


class DltDestination:
    """One run's dlt pipeline. It is both the destination and, once begun, the transaction.

    dlt works in a folder that no other run sees, and restores its state from the destination. In a shared folder, it
    would load the package that a failed run left, in place of the next run's input.
    """

    def __init__(self, settings: PipelineSettings, output: Folder) -> None:
        self._output = output
        self._settings = settings
        if settings.loader_file_format == "iceberg":
            with needs_extra("iceberg", "loader_file_format=iceberg"):
                import_module("pyiceberg")
        _turn_telemetry_off()
        with ExitStack() as cleanup:
            self._workspace = LocalFolder(cleanup.enter_context(temporary_folder()))
            self._configure()
            # The result's `pipeline` needs the folder for as long as someone holds it.
            weakref.finalize(self._pipeline, cleanup.pop_all().close)

        self.load_id = new_load_id(0)
        self.scratch = self._workspace.root / "engine"
        self.folder: Folder = self._workspace
        self.column_name: ColumnName | None = self._naming.normalize_path
        self.state = State()
        self._declared: dict[str, pa.Schema] = {}

    def declare(self, schemas: Mapping[str, ArrowSchema], other_tables: Iterable[str]) -> None:
        """The tables that are known before any data is read. ValueError if dlt cannot take them."""
        self._declared = {name: pa.schema(schema) for name, schema in schemas.items() if name != ERRORS}
        refuse_colliding_tables(self._naming, {*self._declared, *other_tables})
        if stores_files(self._client):
            for table in self._declared.keys() & self._settings.merge_keys.keys():
                refuse_altering_rewrite(table, self._declared[table], "it is merged")

    def _configure(self) -> None:
        settings = self._settings
        try:
            self._pipeline = dlt.pipeline(
                pipeline_name=PIPELINE_NAME,
                pipelines_dir=self._workspace.path("dlt"),
                destination=settings.use_destination,
                dataset_name=settings.dataset_name,
                dev_mode=settings.dlt_dev_mode,
            )
            try:
                client: Any = self._pipeline.destination_client()
            finally:
                self._pipeline.deactivate()  # or dlt would keep it, as the process's current pipeline
        except MissingDependencyException as error:
            raise ImportError(f"The destination {settings.use_destination} needs a package: {error}") from None
        except (DltException, ValueError) as error:
            reason = Redactor().redact(str(error).strip())
            raise ValueError(f"Invalid destination configuration for {settings.use_destination}: {reason}") from None
        refuse_unsupported(settings, self._pipeline.destination, client)
        self._client, self._naming = client, client.schema.naming
        # Flat, or a host's and a database's names would count as secrets for being under `credentials`.
        options = {**client.config, "credentials": None, **(client.config.credentials or {})}
        self._redactor = Redactor(options, options.get("bucket_url", ""))
        has_datasets = hasattr(client.config, "normalize_dataset_name")
        self.dataset_name: str = (
            client.config.normalize_dataset_name(client.schema) if has_datasets else self._pipeline.dataset_name
        )
        place = public_name(str(client.config)).rstrip("/")
        self._location = f"{place if is_url(place) else settings.use_destination}/{self.dataset_name}"

    @contextmanager
    def begin(self) -> Iterator[DltDestination]:
        self.scratch.mkdir()
        try:
            with self._dlt_errors("dlt cannot read the destination"):
                self._restore()
            for table, schema in self._declared.items():
                self._tables.check_columns(table, schema)
            yield self
        except PipelineError as error:
            self._notify(f"Pipeline failed: {error}")
            raise
        finally:
            self._remove_parts()
            if self._pipeline.is_active:
                self._pipeline.deactivate()

    def _restore(self) -> None:
        if self._pipeline.config.restore_from_destination and not self._settings.dlt_dev_mode:
            self._pipeline.sync_destination()
        if PIPELINE_NAME in self._pipeline.schemas:
            schema = self._pipeline.schemas[PIPELINE_NAME].clone()
        else:
            schema = stored_schema(self._pipeline.destination_client()) or self._client.schema
        self._tables = DltTables(self._client, schema, self._settings, self.scratch)
        self._loader = DltLoader(self._pipeline, self._client, schema, self._settings)
        self.state = self._loader.record
        self._tables.refuse_changed_format(self._loader.record.owners)

    def _remove_parts(self) -> None:
        for folder in (self.scratch, self._workspace.root / "parts"):
            shutil.rmtree(folder, ignore_errors=True)
        for job in self._workspace.root.glob("dlt/**/*_jobs/*"):
            with suppress(OSError):
                job.unlink()

    def stored_columns(self, table: str) -> pa.Schema | None:
        return self._tables.stored_columns(table)

    def stored_keys(self, entity: str) -> list[PartFile]:
        with self._dlt_errors("dlt cannot read the stored keys"):
            # No file has the id 0, so no run takes these keys out.
            path, runs = write_keys(self.scratch, ((0, batch) for batch in self._loader.stored_keys(entity)))
        part = StoredPart("", KEYS_PREFIX + entity, sum(run[2] for run in runs), runs)
        return [PartFile(part, str(path))] if runs else []

    def publish(self, load: Load, update: Update) -> Publication:
        if load.status == "blocked":
            self._notify("Pipeline blocked")
            return Publication([self.load_id], self._location, {}, self._pipeline)

        parts = update.new_parts(part for part in update.added if is_published_alone(part.table))
        refuse_colliding_tables(self._naming, {*self._declared, *(part["table"] for part in parts)})
        key_tables = self._loader.key_tables(update.state)
        hidden = {table.name for table in key_tables.values()}
        folder = self._workspace.child("parts")
        kept = place_parts(folder, "", self.load_id, self._tables.prepare(parts) + _key_parts(update, key_tables))
        loaders = pinned_loaders(folder, [part for part in kept if part.table not in hidden])
        record = self._loader.record.after(update.state, self._naming.normalize_tables_path, key_tables)
        load_info = self._load(self._tables.as_source(folder, kept, hidden), record)

        load_info_error = self._save_load_info(load_info)
        self._save_state()
        clean = load.status == "completed" and load_info_error is None
        self._notify("Pipeline completed successfully!" if clean else "Pipeline completed with errors")
        return Publication(load_info.loads_ids, self._location, loaders, self._pipeline, load_info, load_info_error)

    def _load(self, source: Any, record: Record) -> LoadInfo:
        with self._dlt_errors("dlt failed to load the tables, and another run will double none"):
            if self._loader.is_atomic():
                return self._loader.load_atomically(source, record)
        with self._dlt_errors("dlt failed to load the tables, though some may have their new rows"):
            load_info = self._loader.load_plainly(source)
        try:
            with self._dlt_errors("The files are loaded but not recorded, so an incremental run would load them again"):
                self._loader.add_to_record(record)
        except PipelineError as error:
            logger.warning("%s", error)
        return load_info

    def _save_load_info(self, load_info: LoadInfo) -> str | None:
        """Gives the reason if it fails. The tables are loaded by now, so that cannot fail the run."""
        row = json.loads(json.dumps(load_info.asdict()))  # not every driver takes nested times
        columns: Any = {name: {"data_type": "text"} for name, value in row.items() if value is None}
        resource = dlt.resource([row], name=LOAD_INFO, columns=columns, max_table_nesting=0)
        try:
            with self._dlt_errors("Loading pipeline load info failed"):
                self._loader.load_plainly(resource)
        except PipelineError as error:
            logger.error("%s", error)
            return str(error)
        return None

    def _save_state(self) -> None:
        """A copy for people and for `dlt pipeline`. No run reads it."""
        if not self._settings.use_output_dir_for_pipeline_metadata:
            return
        state = Path(self._pipeline.working_dir)
        try:
            for path in [state / "state.json", *state.glob("schemas/*.json")]:
                self._output.write(f"{METADATA_FOLDER}/{PIPELINE_NAME}/{path.relative_to(state)}", path.read_bytes())
        except OSError as error:
            logger.warning("Cannot copy dlt's state to %s: %s", self._output.url(METADATA_FOLDER), error)

    def _notify(self, message: str) -> None:
        if hook := self._pipeline.config.runtime.slack_incoming_hook:
            try:
                send_slack_message(hook, message, is_markdown=False)
            except OSError as error:  # its text would show the hook, which is a secret
                logger.warning("Cannot post to Slack: %s", type(error).__name__)

    @contextmanager
    def _dlt_errors(self, context: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # dlt passes on whatever a destination's driver raises
            # The wrapper tells of pending packages, which no later run has.
            cause = error.exception if isinstance(error, PipelineStepFailed) else error
            if isinstance(cause, KeyboardInterrupt | SignalReceivedException):
                raise KeyboardInterrupt from None
            if isinstance(cause, PipelineError):
                raise PipelineError(str(cause)) from None
            # `from None`, because the causes may quote the credentials.
            raise PipelineError(f"{context}: {self._redactor.describe(cause)}") from None


def _key_parts(update: Update, key_tables: Mapping[str, KeyTable]) -> list[Part]:
    return [
        {**part, "table": table.name}
        for entity, table in key_tables.items()
        for part in update.new_parts(update.state.parts_of(KEYS_PREFIX + entity))
    ]
