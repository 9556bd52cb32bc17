"""Random months of a nightly feed, and a plain model of what the dataset must hold after each night.

The model is told what each file is. The product has to work that out from the bytes.
"""

import copy
import gzip
import itertools
import json
import random
from dataclasses import dataclass, field

import fsspec

import cdm_jsonl as cj

HOOKS = """
from pathlib import Path

def copy(record):
    if Path(__file__).with_name("outage").exists() and record["n"] % 2:
        raise ConnectionError("the service is down")
    return {"events": [record], "echoes": [{"n": record["n"]}] * (record["n"] % 3)}

TABLE_TRANSFORMS = {"events": copy}
"""


@dataclass
class Loaded:
    """A file that the dataset has."""

    arrival: int
    text: bytes = b""
    rules: set = field(default_factory=set)
    rows: dict = field(default_factory=dict)
    rejected: dict = field(default_factory=dict)
    raised: set = field(default_factory=set)


class Feed:
    def __init__(
        self, seed, tmp_path, root=None, run=cj.run_jsonlines_pipeline, storage_options=None, file_format=None
    ):
        self.random = random.Random(seed)
        self.mode = ["plain", "merge", "unique", "ordered"][seed % 4]
        self.has_transform = seed % 3 == 0
        self.file_format = file_format or ("jsonl" if self.mode == "plain" and seed % 5 == 0 else "parquet")
        self.root, self.storage_options, self.run_pipeline = root or str(tmp_path), storage_options or {}, run
        self.fs = fsspec.core.url_to_fs(self.root, **self.storage_options)[0]
        self.fs.makedirs(f"{self.root}/in/events", exist_ok=True)
        self.hooks = tmp_path / "hooks.py"
        self.hooks.write_text(HOOKS)
        self.line_end = self.random.choice([b"\n", b"\r\n"])
        self.numbers = itertools.count(1)
        self.files = {}  # by name: which file it is, and its text
        self.unfinished = {}  # by file: the rest of its half line
        self.loaded, self.before_each_change = {}, []
        self.maximum, self.has_extra, self.kind, self.description = 7, False, "integer", 0
        self.is_down = False

    def play(self, nights):
        events = [
            self.add,
            self.add,
            self.grow,
            self.grow,
            self.half_a_line,
            self.rotate,
            self.compress,
            self.send_again,
        ]
        events += [self.correct, self.delete, self.change_schema, self.change_schema, self.retry, self.reload]
        events += [self.compact, self.undo, self.outage]
        for night in range(nights):
            event = self.random.choice(events) if self.files else self.add
            self.yesterday = copy.deepcopy((self.files, self.unfinished, self.loaded))
            event()
            self.compare(f"night {night}: {event.__name__}")

    # The files

    def put(self, name, file, text):
        self.files[name] = (file, text)
        self.fs.pipe_file(f"{self.root}/in/events/{name}", gzip.compress(text) if name.endswith(".gz") else text)

    def remove(self, name):
        self.fs.rm_file(f"{self.root}/in/events/{name}")
        return self.files.pop(name)

    def new_name(self):
        return f"{self.random.randrange(100):02}-{next(self.numbers)}.jsonl{self.random.choice(['', '', '.gz'])}"

    def line(self):
        chance = self.random
        record = {"n": next(self.numbers), "key": chance.randrange(40 if self.mode == "unique" else 8)}
        record |= {"value": chance.randrange(10), "extra": "x" * chance.choice([1, 300])}
        return json.dumps(record).encode()[: -1 if chance.random() < 0.05 else None] + self.line_end

    def lines(self):
        more = [self.line() if self.random.random() < 0.9 else self.line_end for _ in range(self.random.randrange(4))]
        return b"".join([self.line(), *more])

    def pick(self):
        """The name of a file, whose other copies are taken away."""
        file, _ = self.files[self.random.choice(sorted(self.files))]
        name, *others = [name for name, (each, _) in self.files.items() if each == file]
        for other in others:
            self.remove(other)
        return name

    def extend(self, name, more):
        file, text = self.files[name]
        self.put(name, file, text + self.unfinished.pop(file, b"") + more)
        return file

    # The events

    def add(self):
        for _ in range(self.random.randint(1, 3)):
            self.put(self.new_name(), next(self.numbers), self.lines())
        self.run()

    def grow(self):
        self.extend(self.pick(), self.lines())
        self.run()

    def half_a_line(self):
        line = self.line()
        cut = self.random.choice([1, 12, len(line) - len(self.line_end), len(line) - 1])
        self.unfinished[self.extend(self.pick(), line[:cut])] = line[cut:]
        self.run()

    def rotate(self):
        name = self.pick()
        if self.random.random() < 0.5:
            self.extend(name, self.lines())
        self.put(self.new_name(), *self.remove(name))
        if self.random.random() < 0.8:
            self.put(name, next(self.numbers), self.lines())
        self.run()

    def compress(self):
        name = self.pick()
        self.put(name.removesuffix(".gz") if name.endswith(".gz") else f"{name}.gz", *self.remove(name))
        self.run()

    def send_again(self):
        name = self.new_name()
        self.put(name, *self.files[self.pick()])
        assert f"events/{name}" in self.run().duplicate_files

    def correct(self):
        name = self.pick()
        file, text = self.files[name]
        self.unfinished.pop(file, None)
        self.put(name, file, self.line() + b"".join(each for each in text.splitlines(True)[1:] if each.endswith(b"\n")))
        known = self.loaded[file]
        if known.rows:
            result = self.run(held=file)
            assert (result.held_files, result.exit_code) == ([f"events/{name}"], 3)
            self.compare("held")
            self.yesterday = (*self.yesterday[:2], copy.deepcopy(self.loaded))
        self.run(swapped={file}, on_changed_file="replace" if known.rows else "hold")

    def delete(self):
        self.remove(self.pick())
        self.run()

    def change_schema(self):
        change = self.random.choice(["maximum", "maximum", "extra", "kind", "description"])
        if change == "maximum":
            self.maximum = self.random.randrange(5, 10)
        elif change == "extra":
            self.has_extra = not self.has_extra
        elif change == "kind":
            self.kind = "number"
        else:
            self.description += 1
        self.add()

    def retry(self):
        self.run(retry_rejected=True)

    def reload(self):
        outdated = {file for file, known in self.loaded.items() if known.rules != {self.rules}}
        present = {file for file, _ in self.files.values()}
        result = self.run(swapped=outdated & present, reload="outdated")
        assert len(result.missing_files) == len(outdated - present)

    def outage(self):
        self.is_down = True
        self.hooks.with_name("outage").touch()
        self.add()
        self.hooks.with_name("outage").unlink()
        self.is_down = False

    def compact(self):
        assert self.open().compact().rows == {}

    def undo(self):
        if not self.before_each_change:
            return
        self.open().undo()
        files, self.unfinished, self.loaded = self.before_each_change.pop()
        for name in list(self.files):
            self.remove(name)
        for name, (file, text) in files.items():
            self.put(name, file, text)

    # The model

    @property
    def rules(self):
        return self.maximum, self.has_extra, self.kind

    def run(self, held=None, swapped=(), **options):
        properties = {"n": {"type": "integer"}, "key": {"type": "integer", "description": str(self.description)}}
        properties["value"] = {"type": self.kind, "maximum": self.maximum}
        if self.has_extra:
            properties["extra"] = {"type": "string"}
        schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "properties": properties}
        options |= {
            "plain": {},
            "merge": {"merge_keys": {"events": ["key"]}},
            "ordered": {"merge_keys": {"events": ["key"]}, "merge_order_by": {"events": "value"}},
            "unique": {"unique_keys": {"events": ["key"]}},
        }[self.mode]
        settings = cj.JsonlJsonschemaIngestSettings(
            input_dir=f"{self.root}/in",
            output_dir=f"{self.root}/out",
            dataset_name="feed",
            entity_schemas={"events": schema},
            transforms_module=self.hooks if self.has_transform else None,
            loader_file_format=self.file_format,
            storage_options=self.storage_options,
            **options,
        )
        result = self.run_pipeline(settings)
        assert not result.held_entities and (held or not result.held_files), result
        if self.expect(held, swapped, options.get("retry_rejected")):
            self.before_each_change.append(self.yesterday)
        assert result.outdated_files == sum(known.rules != {self.rules} for known in self.loaded.values())
        return result

    def expect(self, held, swapped, retries_all):
        """Returns whether the run changes anything."""
        kept_keys = {(file, row["key"]) for file in swapped for row in self.loaded[file].rows.values()}
        for file in swapped:
            self.loaded[file] = Loaded(self.loaded[file].arrival)
        new_lines, has_read = [], False
        for _, (file, text) in sorted(self.files.items()):
            known = self.loaded.setdefault(file, Loaded(len(self.loaded)))
            if file == held or known.text == text:
                continue
            judged = len(known.text.splitlines())
            if not known.text.endswith((b"\n", b"\r", b"}")) and known.rejected.pop(judged, None):
                judged -= 1
            new_lines += [(file, number, line) for number, line in enumerate(text.splitlines(), 1) if number > judged]
            known.text, has_read = text, True
            known.rules.add(self.rules)
        again = [
            (file, number, line)
            for file, known in self.loaded.items()
            for number, line in known.rejected.items()
            if retries_all or number in known.raised
        ]
        self.judge(new_lines, kept_keys)
        return bool(self.judge(again, set())) or has_read

    def judge(self, lines, kept_keys):
        records = [(file, number, line, parse(line)) for file, number, line in lines if line]
        keys = [record["key"] for *_, record in records if record]
        stored = {row["key"] for known in self.loaded.values() for row in known.rows.values()}
        passed = 0
        for file, number, line, record in records:
            known = self.loaded[file]
            known.rejected[number] = line
            known.raised.discard(number)
            if record is None or record["value"] > self.maximum:
                continue
            key = record["key"]
            if (file, key) in kept_keys:
                kept_keys.remove((file, key))
            elif self.mode == "unique" and (key in stored or keys.count(key) > 1):
                continue
            if self.has_transform and self.is_down and record["n"] % 2:
                known.raised.add(number)
                continue
            keeps_extra = self.has_extra or self.has_transform or self.file_format == "jsonl"
            known.rows[number] = record | ({} if keeps_extra else {"extra": None})
            known.rules.add(self.rules)
            del known.rejected[number]
            passed += 1
        return passed

    def open(self):
        return cj.open_dataset(f"{self.root}/out/feed", self.storage_options)

    def compare(self, when):
        dataset = self.open()
        stored = {name: dataset[name].to_pylist() for name in dataset}
        assert dataset.row_counts == {name: len(rows) for name, rows in stored.items()}, when
        stored["_errors"] = dataset["_errors"].to_pylist() if "_errors" in dataset else []
        versions = sorted(
            (row["value"] if self.mode == "ordered" else 0, known.arrival, number, *row.values())
            for known in self.loaded.values()
            for number, row in known.rows.items()
        )
        rows = [version[3:] for version in versions]
        echoes = [n for n, *_ in rows for _ in range(n % 3 * self.has_transform)]
        if self.mode in ("merge", "ordered"):
            rows = {row[1]: row for row in rows}.values()
        found = [(row["n"], row["key"], row["value"], row.get("extra")) for row in stored.get("events", [])]
        assert sorted(found) == sorted(rows), when
        assert sorted(row["n"] for row in stored.get("echoes", [])) == sorted(echoes), when

        rejected = [
            (number, line.decode().strip()) for each in self.loaded.values() for number, line in each.rejected.items()
        ]
        assert sorted((row["line_no"], row["raw_record"]) for row in stored.get("_rejected", [])) == sorted(rejected), (
            when
        )
        lines = [
            {(row["source_file"], row["line_no"]) for row in stored.get(name, [])} for name in ("_rejected", "_errors")
        ]
        assert lines[0] == lines[1], when
        self.compare_other_readers(dataset, when)

    def compare_other_readers(self, dataset, when):
        self.fs.invalidate_cache()
        seen_by_a_glob = {path.rpartition("/")[2] for path in self.fs.glob(f"{self.root}/out/feed/events/*")}
        committed = dataset.paths("events") if "events" in dataset else []
        assert seen_by_a_glob == {path.rpartition("/")[2] for path in committed}, when


def parse(line):
    try:
        return json.loads(line)
    except ValueError:
        return None
