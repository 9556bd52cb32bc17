"""Commits of format 1, which release 0.1.0 wrote, as changes to a state. `pipeline/upgrade.py` does the rest."""

from collections.abc import Mapping
from typing import Any

from cdm_jsonl.dataset.names import check_part_names
from cdm_jsonl.dataset.state import KnownFile, Place, Retired, State, StoredPart, TableInfo, place_url

COLUMNS = ["status", "write_disposition", "parts", "superseded", "sources", "fingerprints", "schemas"]
RULES_PREFIX = "format1:"


def apply_commit(state: State, row: Mapping[str, Any], sequence: int) -> None:
    check_part_names([*(part["path"] for part in row["parts"]), *row["superseded"]])
    if row["write_disposition"] == "replace" and row["status"] != "blocked":
        vars(state).update(vars(State(retired=state.retired, next_id=state.next_id)))
    # They were deleted at once, unless the run died first.
    state.retired |= {path: Retired(path, 0) for path in row["superseded"]}
    load = state.next_id
    state.next_id += 1
    for part in row["parts"]:
        state.parts[part["path"]] = StoredPart(part["path"], part["table"], part["rows"], [[load, 0, part["rows"]]])
    for entry in row["schemas"]:
        state.tables[entry["table"]] = TableInfo(entry["table"], entry["arrow_schema"])

    rules = {
        each["table"]: rules_id(each["schemas"], each["options"], each["transforms"]) for each in row["fingerprints"]
    }
    for source in row["sources"]:
        table, name, size = source["table"], source["relative_path"], source["size"]
        url = place_url(source["url"].rsplit("/", name.count("/") + 1)[0], name)
        file = KnownFile(state.next_id, table, name, url, size, source["hash"], None, None, rules[table])
        state.files[file.id] = file._replace(load=load, first_name=name) if size else file
        state.places[url] = Place(url, name, None, file.id, None)
        state.next_id += 1
        state.latest_change = sequence


def rules_id(schemas: str, options: str, transforms: str) -> str:
    """From the three hashes that format 1 kept in place of an entity's rules."""
    return f"{RULES_PREFIX}{schemas}:{options}:{transforms}"
