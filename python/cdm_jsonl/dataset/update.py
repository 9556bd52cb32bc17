"""The one primitive: a commit adds parts and retires parts, and taking rows out rewrites the parts that hold them."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from cdm_jsonl.dataset.names import DISPLACED_PREFIX, format_of, is_hidden_table, part_name, successor_name
from cdm_jsonl.dataset.part_files import PartFile, mask_of, runs_within
from cdm_jsonl.dataset.rewriting import KEPT, MOVED, Copier, rewrite, staying
from cdm_jsonl.dataset.state import Retired, Run, State, StoredPart, TableInfo, count_rows, encode_schema
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.files.folders import Folder
from cdm_jsonl.results.counts import Part
from cdm_jsonl.schema.evolution import merge_schemas


class ConflictError(PipelineError):
    """New rows that cannot join those that a table has."""

    def __init__(self, table: str, problem: str) -> None:
        super().__init__(problem)
        self.table = table


class Update:
    """A commit in the making. Nothing in the dataset changes until it is published.

    After `finish`, `state` is what the dataset will be, and `new_files` has the paths of the parts to put in.
    """

    def __init__(self, state: State, dataset: Folder, load_id: str, copier: Copier) -> None:
        self.state, self.dataset, self.load_id, self.copier = state.copy(), dataset, load_id, copier
        self.new_files: dict[str, str] = {}
        self.added: list[StoredPart] = []
        """The parts that hold the run's own rows."""
        self.added_rows, self.removed_rows, self.displaced_rows = Counter[str](), Counter[str](), Counter[str]()
        self.taken_out: set[int] = set()
        """The ids whose stored rows go."""
        self._changed: dict[str, PartFile] = {}
        self._retired: list[str] = []
        self._numbers = Counter[str]()
        self._too_narrow: set[str] = set()

    def files_of(self, table: str) -> list[PartFile]:
        """Its parts that keep any row, stored and new, in order. The rows marked in them go at `finish`."""
        return [self._file_of(part) for part in self.state.parts_of(table) if not self._is_emptied(part)]

    def losing_rows(self, table: str) -> list[PartFile]:
        return [file for file in self._changed.values() if file.part.table == table and file.removed is not None]

    def _file_of(self, part: StoredPart) -> PartFile:
        return self._changed.setdefault(part.path, PartFile(part))

    def take_out(self, owners: Collection[int]) -> None:
        """Remove the stored rows of these ids from every table."""
        self.taken_out.update(owners)
        for part in self.state.parts.values() if owners else ():
            if part.path not in self.new_files and any(run[0] in owners for run in part.runs):
                self._file_of(part).remove(mask_of(part.runs, owners.__contains__))

    def drop(self, part: StoredPart) -> None:
        """Remove a stored part whole."""
        if part.path not in self.new_files:
            self._file_of(part).removed = mask_of([[0, 0, part.rows]], lambda _: True)

    def add(self, parts: Sequence[Part], runs: Mapping[str, Sequence[Run]], schemas: Mapping[str, pa.Schema]) -> None:
        """`runs` cover each table's parts from end to end. Raises ConflictError."""
        by_table = defaultdict(list)
        for part in parts:
            by_table[part["table"]].append(part)
        for table, own in by_table.items():
            self.admit(table, schemas.get(table))
            for part, own_runs in zip(own, _cut(runs[table], [part["rows"] for part in own]), strict=True):
                self._put(self._next_part(table, part, own_runs), part["path"])

    def admit(self, table: str, schema: pa.Schema | None) -> None:
        """Give the table the columns that these rows need too. With no schema, they are JSON Lines."""
        info = self.state.tables.get(table, TableInfo(table))
        if self.keeps_rows(table):
            stored = self.state.schema_of(table)
            if (stored is None) != (schema is None):
                raise ConflictError(
                    table,
                    f"{table!r} is not stored as {'parquet' if stored is None else 'jsonl'}, as this run would add",
                )
            if schema is not None:
                schema = self._merged(table, stored, schema)
        self.state.tables[table] = info._replace(arrow_schema=None if schema is None else encode_schema(schema))

    def _merged(self, table: str, stored: pa.Schema, incoming: pa.Schema) -> pa.Schema:
        merged, conflicts = merge_schemas(stored, incoming, widens=True)
        if conflicts:
            raise ConflictError(table, f"A column of {table!r} has changed type: {'; '.join(conflicts)}")
        if merge_schemas(stored, incoming)[1]:
            self._too_narrow |= {
                file.part.path for file in self.files_of(table) + self.files_of(DISPLACED_PREFIX + table)
            }
        return merged

    def keeps_rows(self, table: str) -> bool:
        tables = (table, DISPLACED_PREFIX + table)
        return any(part.table in tables and not self._is_emptied(part) for part in self.state.parts.values())

    def _is_emptied(self, part: StoredPart) -> bool:
        file = self._changed.get(part.path)
        return file is not None and file.removed is not None and file.removed.true_count == part.rows

    def _next_part(self, table: str, written: Part, runs: Sequence[Run]) -> StoredPart:
        self._numbers[table] += 1
        name = part_name(table, self.load_id, self._numbers[table] - 1, written["format"])
        return StoredPart(name, table, written["rows"], runs)

    def _put(self, part: StoredPart, path: str) -> None:
        self.state.parts[part.path] = part
        self.new_files[part.path] = path
        self._changed[part.path] = PartFile(part, path)

    def restore(self, part: StoredPart, path: str) -> None:
        """Bring back a retired part, of which `path` is a copy."""
        self._put(part._replace(path=successor_name(part.path, self.load_id), copy_of=part.copy_of or part.path), path)

    def join(self, files: Sequence[PartFile]) -> None:
        """Make one part of these neighbours, in the table's present schema."""
        first = files[0].part
        try:
            written = rewrite(files, self.dataset, self.state.schema_of(first.table), self.copier)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            table = first.table.removeprefix(DISPLACED_PREFIX)
            if first.path not in self._too_narrow:
                raise PipelineError(f"Cannot read {self.dataset.location}/{first.path}: {error}") from None
            raise ConflictError(table, f"A column of {table!r} cannot take its new type exactly: {error}") from None
        is_new = first.path in self.new_files
        for file in files:
            self._retire(file.part)
        if KEPT in written:
            runs = [run for file in files for run in _runs_of(file, staying(file))]
            name = first.path if is_new else successor_name(first.path, self.load_id)
            self._put(StoredPart(name, first.table, written[KEPT]["rows"], runs), written[KEPT]["path"])
        if MOVED in written:
            runs = [run for file in files if file.moved is not None for run in _runs_of(file, file.moved)]
            self._put(self._next_part(_other_side(first.table), written[MOVED], runs), written[MOVED]["path"])

    def _retire(self, part: StoredPart) -> None:
        del self.state.parts[part.path], self._changed[part.path]
        if self.new_files.pop(part.path, None) is None:
            self._retired.append(part.path)

    def finish(self) -> None:
        """Rewrite the parts that have to be. Raises ConflictError."""
        own = set(self.new_files)
        for path, file in sorted(self._changed.items()):
            table = file.part.table
            if file.removed is not None:
                self.removed_rows[table] += file.removed.true_count
            if file.moved is not None and not is_hidden_table(table):
                self.displaced_rows[table] += file.moved.true_count
            if self._is_emptied(file.part):
                self._retire(file.part)
            elif path in self._too_narrow or file.removed is not None or file.moved is not None:
                self.join([file])
        self.added = sorted(self.state.parts[path] for path in own & self.state.parts.keys())
        self.added_rows = count_rows(self.added)
        now = time.time()
        self.state.retired |= {path: Retired(path, now) for path in self._retired}
        if self._retired:
            tables = {part.table.removeprefix(DISPLACED_PREFIX) for part in self.state.parts.values()}
            self.state.tables = {
                name: info for name, info in self.state.tables.items() if name in tables or is_hidden_table(name)
            }

    def outcome(self) -> dict[str, Any]:
        """The columns of `_load_info` that tell what became of the tables."""
        written = [self.state.parts[path] for path in sorted(self.new_files)]
        counts = {"added": self.added_rows, "removed": self.removed_rows, "displaced": self.displaced_rows}
        tables = sorted({table for rows in counts.values() for table in rows if not is_hidden_table(table)})
        infos = [self.state.tables[table] for table in count_rows(written) if not is_hidden_table(table)]
        return {
            "parts": [{"table": part.table, "path": part.path, "rows": part.rows} for part in written],
            "superseded": self._retired,
            "schemas": [{"table": info.name, "arrow_schema": info.arrow_schema} for info in infos if info.arrow_schema],
            "tables": [{"table": table} | {name: rows[table] for name, rows in counts.items()} for table in tables],
        }

    def new_parts(self, parts: Iterable[StoredPart]) -> list[Part]:
        """New parts, where they lie until the commit."""
        return [
            Part(table=part.table, path=self.new_files[part.path], format=format_of(part.path), rows=part.rows)
            for part in parts
        ]


def _other_side(table: str) -> str:
    return table.removeprefix(DISPLACED_PREFIX) if is_hidden_table(table) else DISPLACED_PREFIX + table


def _runs_of(file: PartFile, mask: pa.BooleanArray | None) -> Sequence[Run]:
    return file.part.runs if mask is None else runs_within(file.part.runs, mask)


def _cut(runs: Sequence[Run], sizes: Sequence[int]) -> Iterator[list[Run]]:
    """A table's runs, for parts with so many rows each."""
    if sum(sizes) != sum(rows for _, _, rows in runs):
        raise PipelineError("The engine's rows and its account of them differ. Nothing was published.")
    waiting = list(reversed(runs))
    for size in sizes:
        own = []
        while size:
            run = file, line, rows = waiting.pop()
            if rows > size:
                waiting.append([file, line, rows - size])
                run = [file, line, size]
            own.append(run)
            size -= run[2]
        yield own
