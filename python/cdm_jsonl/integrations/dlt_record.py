"""The record of loaded files that a dlt destination keeps. specs/formats.md gives its format."""

import gzip
import json
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from cdm_jsonl._native import KEYS_PREFIX
from cdm_jsonl.dataset.log import encode_changes
from cdm_jsonl.dataset.names import DISPLACED_PREFIX
from cdm_jsonl.dataset.state import State, is_users_table
from cdm_jsonl.errors import PipelineError

_FORMAT = 1


class KeyTable(NamedTuple):
    """The stored table that holds the hashes of an entity's unique keys."""

    name: str
    rows: int


@dataclass
class Record(State):
    """A state with no parts, since dlt has the rows. It only knows which files gave some."""

    owners: Mapping[str, Collection[int]] = field(default_factory=dict)
    """By stored table, the ids of those files."""
    key_tables: Mapping[str, KeyTable] = field(default_factory=dict)
    """By entity."""

    def owners_of_rows(self) -> set[int]:
        return set[int]().union(*self.owners.values())

    def after(self, state: State, stored_name: Callable[[str], str], key_tables: Mapping[str, KeyTable]) -> Record:
        """`state` is what a run has made of this record, with the parts that it adds."""
        owners = {table: set(ids) for table, ids in self.owners.items()}
        for part in state.parts.values():
            if is_users_table(table := part.table.removeprefix(DISPLACED_PREFIX)):
                owners.setdefault(stored_name(table), set()).update(run[0] for run in part.runs)
        tables = {KEYS_PREFIX + entity: state.tables[KEYS_PREFIX + entity] for entity in key_tables}
        known = Record(files=state.files, places=state.places, rules=state.rules, tables=tables, next_id=state.next_id)
        return replace(known, owners=owners, key_tables=key_tables)

    def plus(self, other: Record) -> Record:
        """With the files of an `append` run, which began with an empty record and compared no keys with these."""
        shift, joined = self.next_id - 1, self.copy()
        joined.files |= {file.id + shift: file._replace(id=file.id + shift) for file in other.files.values()}
        joined.places |= {url: place._replace(file=place.file + shift) for url, place in other.places.items()}
        joined.rules |= other.rules
        joined.next_id = other.next_id + shift
        added = {
            table: [*self.owners.get(table, ()), *(id + shift for id in ids)] for table, ids in other.owners.items()
        }
        joined.owners = {**self.owners, **added}
        return joined._without_keys({file.table for file in other.files.values()})

    def without_tables(self, dropped: Collection[str]) -> Record:
        """Forget the files that have rows in no other table, so that they load again."""
        left = replace(self, owners={table: ids for table, ids in self.owners.items() if table not in dropped})
        forgotten = self.owners_of_rows() - left.owners_of_rows()
        left.files = {id: file for id, file in self.files.items() if id not in forgotten}
        left.places = {url: place for url, place in self.places.items() if place.file not in forgotten}
        keyless = {entity for entity, table in self.key_tables.items() if table.name in dropped}
        return left._without_keys(keyless | {self.files[id].table for id in forgotten})

    def _without_keys(self, entities: Collection[str]) -> Record:
        key_tables = {entity: table for entity, table in self.key_tables.items() if entity not in entities}
        tables = {KEYS_PREFIX + entity: self.tables[KEYS_PREFIX + entity] for entity in key_tables}
        return replace(self, tables=tables, key_tables=key_tables)

    def encode(self) -> bytes:
        content = {"format": _FORMAT, "changes": self.changes_since(State()), "key_tables": self.key_tables}
        content["owners"] = {table: sorted(ids) for table, ids in self.owners.items()}
        return gzip.compress(encode_changes(content).encode(), compresslevel=1, mtime=0)

    @classmethod
    def decode(cls, encoded: bytes | None) -> Record:
        if encoded is None:
            return cls()
        try:
            content = json.loads(gzip.decompress(encoded))
            if content["format"] != _FORMAT:
                raise PipelineError(f"The record of loaded files is in format {content['format']}. Upgrade cdm_jsonl.")
            owners = {table: set(ids) for table, ids in content["owners"].items()}
            key_tables = {entity: KeyTable(*table) for entity, table in content["key_tables"].items()}
            record = cls(owners=owners, key_tables=key_tables)
            record.apply(content["changes"])
        except (EOFError, OSError, zlib.error, AttributeError, KeyError, TypeError, ValueError) as error:
            raise PipelineError(f"The record of loaded files is damaged: {error}") from None
        return record
