"""What each kind of dlt destination can do, and the refusal of the rest."""

from typing import Any

from dlt.common.destination import Destination
from dlt.destinations.job_client_impl import SqlJobClientWithStagingDataset

from cdm_jsonl.integrations import USE_DELTA
from cdm_jsonl.integrations.dlt_commits import Commits
from cdm_jsonl.integrations.dlt_database import DatabaseCommits
from cdm_jsonl.integrations.dlt_folder import FolderCommits
from cdm_jsonl.options import PipelineSettings


def stores_files(client: Any) -> bool:
    return bool(client.config.destination_type == "filesystem")


def commits_for(client: Any) -> type[Commits] | None:
    """None if a load there cannot be all or nothing."""
    if stores_files(client):
        return FolderCommits
    is_sql = isinstance(client, SqlJobClientWithStagingDataset)
    return DatabaseCommits if is_sql and _merges_in_transactions(client.capabilities) else None


def _merges_in_transactions(capabilities: Any) -> bool:
    """Most destinations leave `supports_transactions` unset."""
    stated = capabilities.supports_transactions
    has_transactions = capabilities.supports_ddl_transactions if stated is None else stated
    return bool(has_transactions) and "delete-insert" in (capabilities.supported_merge_strategies or ())


def refuse_merge(settings: PipelineSettings, destination: Destination[Any, Any]) -> None:
    if destination.destination_type == "dlt.destinations.filesystem":
        can_merge = settings.loader_file_format == "iceberg"
    else:
        can_merge = _merges_in_transactions(destination.capabilities())
    if settings.merge_keys and not can_merge:
        raise ValueError(f"The destination {settings.use_destination} cannot merge, as merge_keys asks. {USE_DELTA}")


def refuse_unsupported(settings: PipelineSettings, destination: Destination[Any, Any], client: Any) -> None:
    """ValueError, as for any mistake in the settings."""
    refuse_merge(settings, destination)
    kind, name = commits_for(client), settings.use_destination
    if kind is None and (settings.write_disposition == "incremental" or settings.merge_keys):
        raise ValueError(
            f"The destination {name} has no transactions, so it cannot load each line exactly once. {USE_DELTA} "
            "With write_disposition=append, every run adds every file to it."
        )
    if kind is FolderCommits and settings.loader_file_format != "iceberg" and "{file_id}" not in client.config.layout:
        raise ValueError(f"The layout of {name} needs {{file_id}}, or one part of a table would overwrite another")
