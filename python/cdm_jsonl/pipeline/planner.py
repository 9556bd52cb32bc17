"""The planner: a pure function from the log and a listing to what a run does with each file.

docs/feed.md has its decisions as a table.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count, filterfalse
from math import inf
from typing import Literal, NamedTuple

from cdm_jsonl.dataset.state import KnownFile, Place, Text, owner_ids
from cdm_jsonl.files.kinds import same_data_error
from cdm_jsonl.integrations import USE_DELTA
from cdm_jsonl.pipeline.catalog import Catalog, partition_of, versions
from cdm_jsonl.pipeline.discovery import InputFile
from cdm_jsonl.pipeline.inspection import Inspected

_CHANGED = (
    "{} has changed since it was loaded, so it is held back. If it corrects the old file, on_changed_file=replace "
    "swaps its rows. If it holds only new lines, on_changed_file=append adds them."
)
_CANNOT_SWAP = (
    "{} has changed since it was loaded, so it is held back. If it holds only new lines, on_changed_file=append adds "
    "them. If it corrects the old file, dlt cannot swap its rows. " + USE_DELTA
)
_CANNOT_RESUME = (
    "{} has grown, but a pre-processor or another encoding made its old lines, so the new ones cannot be told from "
    "them. It is held back. Put the new lines in a file of their own, since dlt cannot swap its rows. " + USE_DELTA
)
_DIVERGED = (
    "{} starts with lines that were loaded from {}, but does not go on as that does, so it is held back. "
    "If it is a copy, move it away. If it is another file, on_changed_file=append loads all of it."
)
_IN_FORMAT_1 = (
    "{} is held back. It was loaded in format 1, which can only swap the rows of a whole load, and {} of that load "
    "is not in the input as it was. Put that file back."
)


class Listing(NamedTuple):
    unchanged: Mapping[str, InputFile | None]
    """By name, those whose stamps are those of their places. None where the run cannot have to read it."""
    others: Sequence[Inspected]


class Choices(NamedTuple):
    on_changed_file: str = "hold"
    duplicate_files: str = "skip"
    is_outdated: Callable[[KnownFile], bool] | None = None
    """With `reload="outdated"`."""
    is_named: Callable[[str], bool] | None = None
    """With a glob to reload."""
    entities: Collection[str] = ()
    """Those whose files may be read."""
    can_swap: bool = True
    """Whether the destination can take a file's rows out."""


class Read(NamedTuple):
    kind: Literal["new", "grown", "swapped"]
    file: InputFile
    known: KnownFile | None = None
    text: Text | None = None
    """If it was read already."""
    continues: bool = False
    """Whether it starts with all of the known text."""
    had_rows: bool = False
    """A text that gave none, such as half a first line, could be the start of any file. It is not remembered."""


@dataclass
class Decisions:
    reads: list[Read] = field(default_factory=list)
    """By entity: the known files in order of arrival, and then the new ones in order of name."""
    skipped: list[str] = field(default_factory=list)
    duplicates: dict[str, str] = field(default_factory=dict)
    """Each skipped file whose name is new, with the name under which its text was loaded."""
    held: dict[str, str] = field(default_factory=dict)
    """By name, the reason."""
    missing: list[str] = field(default_factory=list)
    """The files that were to be reloaded, but are gone."""
    places: list[Place] = field(default_factory=list)
    vacated: list[str] = field(default_factory=list)
    """The places that a text has moved from."""
    moved: dict[int, str] = field(default_factory=dict)
    """By id, the new name."""
    next_id: int = 0


def decide(catalog: Catalog, listing: Listing, choices: Choices) -> Decisions:
    return _Planner(catalog, listing, choices).decide()


class _Planner:
    def __init__(self, catalog: Catalog, listing: Listing, choices: Choices) -> None:
        self._catalog, self._listing, self._choices = catalog, listing, choices
        self._files = catalog.state.files
        self._decided = Decisions()
        self._skipped = list(listing.unchanged)
        self._reads: dict[str, Read] = {}
        self._claimed: dict[int, Read] = {}
        """The known files that have grown, or are swapped."""
        self._recognised: set[str] = set()

    def decide(self) -> Decisions:
        if not self._files:
            self._reads = {each.file.name: Read("new", each.file) for each in self._listing.others}
            return self._finish()
        waiting = [each for each in self._listing.others if not self._take_same(each)]
        # A file that grew under its own name has the first claim on its text.
        for is_own in (True, False):
            waiting = [each for each in waiting if not self._take_grown(each, is_own)]
        has_moved = self._has_folder_moved()
        for each in waiting:
            self._take_other(each, has_moved)
        if self._choices.is_outdated or self._choices.is_named:
            self._reload()
        self._complete_loads()
        return self._finish()

    @cached_property
    def _holders(self) -> dict[int, dict[str, InputFile | None]]:
        """By id and name, the listed files that hold all of a known text, and perhaps more."""
        holders: dict[int, dict[str, InputFile | None]] = {}
        for name, file in self._listing.unchanged.items():
            place = self._catalog.state.places[self._catalog.url(name)]
            if place.hash == self._files[place.file].hash:
                holders.setdefault(place.file, {})[name] = file
        return holders

    @cached_property
    def _listed(self) -> set[str]:
        return {*self._listing.unchanged, *(each.file.name for each in self._listing.others)}

    def _is_in_place(self, known: KnownFile) -> bool:
        return known.url == self._catalog.url(known.name) and known.name in self._holders.get(known.id, ())

    def _take_same(self, found: Inspected) -> bool:
        file = found.file
        if file.error is not None or not found.wholes:
            return False
        place = self._catalog.place_of(file.name)
        if place and place.hash and any(text_hash == place.hash for _, text_hash in found.wholes):
            self._skip(file, self._files[place.file], place.hash, file.stamp)
            return True
        namesakes = [
            self._files[each.file] for each in ([place] if place else []) + [*self._catalog.namesakes(file.name)]
        ]
        candidates: Iterable[KnownFile] = namesakes
        if self._choices.duplicate_files == "skip":
            with_text = (known for whole in found.wholes for known in self._catalog.with_text(file.table, *whole))
            candidates = chain(namesakes, with_text)
        for known in candidates:
            had = versions(known)
            if place and place.file == known.id:  # a file that goes back to an earlier length has changed
                had = had[next((index for index, (_, each) in enumerate(had) if each == place.hash), 0) :]
            same = next((text_hash for length, text_hash in had if (length, text_hash) in found.wholes), None)
            if same is not None and known.table == file.table and partition_of(known.name) == partition_of(file.name):
                self._skip(file, known, same, file.stamp)
                return True
        return False

    def _skip(self, file: InputFile, known: KnownFile, text_hash: str, stamp: str | None) -> None:
        self._skipped.append(file.name)
        if known.length:
            self._recognised.add(file.name)
        url = self._catalog.url(file.name)
        self._decided.places.append(Place(url, file.name, stamp, known.id, text_hash))
        earlier = self._catalog.state.places.get(url)
        if file.name != known.name and not (earlier and earlier.file == known.id):
            self._decided.duplicates[file.name] = known.name
        if text_hash == known.hash and stamp == file.stamp:
            self._holders.setdefault(known.id, {})[file.name] = file

    def _take_grown(self, found: Inspected, is_own: bool) -> bool:
        file, text = found.file, found.text
        starts = (found.prefixes | found.other_prefixes).difference(found.wholes)
        if not starts:
            return False
        place = self._catalog.place_of(file.name)
        candidates = [
            known
            for known in self._started_by(found)
            if (known.length, known.hash) in starts
            and known.id not in self._claimed
            and (place is not None and place.file == known.id if is_own else not self._is_in_place(known))
        ]
        if not candidates:
            return False
        known = max(candidates, key=lambda known: (known.length, known.name == file.name))
        had_rows = self._catalog.has_rows(known)
        # It is read whole if a pre-processor or another encoding made the old lines, or if it only looked like lines.
        resumes = known.resume is not None and (known.length, known.hash) in found.prefixes
        if text and text.resume and known.resume and known.resume[2] != text.resume[2]:
            resumes = resumes and had_rows
        if resumes or not had_rows or self._choices.can_swap:
            self._claim(Read("grown" if resumes else "swapped", file, known, text, True, had_rows))
        else:
            self._hold(file, known, _CANNOT_RESUME.format(file.name))
            self._holders.setdefault(known.id, {})[file.name] = file
        self._recognised.add(file.name)
        return True

    def _started_by(self, found: Inspected) -> Iterator[KnownFile]:
        """The known files of which it starts with some version."""
        for prefix in sorted(found.prefixes | found.other_prefixes):
            for known in self._catalog.with_text(found.file.table, *prefix):
                if partition_of(known.name) == partition_of(found.file.name):
                    yield known

    def _claim(self, read: Read) -> None:
        assert read.known is not None
        self._reads[read.file.name] = self._claimed[read.known.id] = read
        self._holders.setdefault(read.known.id, {})[read.file.name] = read.file

    def _has_folder_moved(self) -> bool:
        """Whether most of the files that are known by name from another input folder still have their text."""
        catalog = self._catalog
        if not self._recognised:
            return False
        names = [each.file.name for each in self._listing.others if each.text is None or each.text.length]
        strangers = [name for name in names if catalog.place_of(name) is None and catalog.namesakes(name)]
        return 2 * len(self._recognised.intersection(strangers)) > len(strangers)

    def _take_other(self, found: Inspected, has_moved: bool) -> None:
        file, choices = found.file, self._choices
        place = self._catalog.place_of(file.name) if file.error is None else None
        if place is None and has_moved and file.error is None:
            place = next(reversed(self._catalog.namesakes(file.name)), None)
        known = self._files[place.file] if place else None

        # A copy of a file that has grown in this run, or of one that has grown since the copy was first seen.
        original = next((each for each in self._started_by(found) if each.id in self._claimed or each == known), None)
        if original is not None and original.id in self._holders:
            read = self._claimed.get(original.id)
            if read and read.continues and read.text == found.text and choices.duplicate_files == "skip":
                return self._skip(file, original, original.hash, None)
            is_chosen = choices.on_changed_file == "append" or self._is_named(file.name)
            is_copy = original == known or choices.duplicate_files == "skip"
            if is_copy and not is_chosen and self._catalog.has_rows(original):
                return self._hold(file, original, _DIVERGED.format(file.name, original.name))

        if place and place.name != file.name and place.name in self._listed:
            self._decided.held[file.name] = str(same_data_error(place.name, file.name))
        elif known is None or not known.length or self._is_elsewhere(file, known) or self._is_empty_log(found):
            self._reads[file.name] = Read("new", file)
        elif choices.on_changed_file == "replace" or self._is_named(file.name) or not self._may_give_rows(known):
            self._claim(Read("swapped", file, known))
        elif choices.on_changed_file == "append":
            self._reads[file.name] = Read("new", file)
        else:
            self._hold(file, known, (_CHANGED if choices.can_swap else _CANNOT_SWAP).format(file.name))

    def _is_elsewhere(self, file: InputFile, known: KnownFile) -> bool:
        """Whether the known text lives on under another name. A reload that names only the original corrects it."""
        names = self._holders.get(known.id, ())
        is_correction = file.name == known.name and known.id not in self._claimed and self._is_named(file.name)
        return any(map(self._is_named, names)) if is_correction else bool(names)

    def _may_give_rows(self, known: KnownFile) -> bool:
        return (known.may_have_raised and self._choices.can_swap) or self._catalog.has_rows(known)

    def _is_empty_log(self, found: Inspected) -> bool:
        """Whether it is the empty log of a quiet day, rotated to the name of the oldest log."""
        return found.text is not None and not found.text.length and self._has_empty_file_gone

    @cached_property
    def _has_empty_file_gone(self) -> bool:
        """Whether a name that was empty now holds something."""
        filled = (each.file.name for each in self._listing.others if each.text is None or each.text.length)
        return any(place and not self._files[place.file].length for place in map(self._catalog.place_of, filled))

    def _hold(self, file: InputFile, known: KnownFile, reason: str) -> None:
        self._decided.held[file.name] = reason
        url = self._catalog.url(file.name)
        if url not in self._catalog.state.places:  # or the next run would take it for a new file
            self._decided.places.append(Place(url, file.name, None, known.id, known.hash))

    def _is_named(self, name: str) -> bool:
        return self._choices.is_named is not None and self._choices.is_named(name)

    def _reload(self) -> None:
        is_outdated = self._choices.is_outdated
        for known in self._files.values():
            names = [known.name, *self._holders.get(known.id, ())]
            is_chosen = is_outdated(known) if is_outdated else any(map(self._is_named, names))
            if is_chosen and known.length and not self._swap(known) and self._choices.can_swap:
                self._decided.missing.append(known.name)

    def _swap(self, known: KnownFile) -> bool:
        """Have a known file read again whole. False if the listing lacks it."""
        holders = self._holders.get(known.id)
        if known.id in self._claimed:
            self._claim(self._claimed[known.id]._replace(kind="swapped"))
        elif holders:
            file = holders.get(known.name) or holders[min(holders)]
            assert file is not None
            self._claim(Read("swapped", file, known, continues=True))
        return bool(holders)

    def _complete_loads(self) -> None:
        """A file of format 1 can only be swapped with the rest of its load."""
        swaps = [read for read in self._claimed.values() if read.kind == "swapped" and read.known]
        for load in {read.known.load for read in swaps if read.known} - {None}:
            members = [known for known in self._files.values() if known.load == load]
            gone = [
                known for known in members if known.id not in self._holders or known.table not in self._choices.entities
            ]
            for known in members:
                read = self._claimed.get(known.id)
                if not gone:
                    self._swap(known)
                elif read is not None and read.kind == "swapped":
                    del self._reads[read.file.name], self._claimed[known.id]
                    self._hold(read.file, known, _IN_FORMAT_1.format(read.file.name, gone[0].name))

    def _finish(self) -> Decisions:
        decided, ids = self._decided, count(self._catalog.state.next_id)
        order = {entity: index for index, entity in enumerate(self._choices.entities)}
        reads = [read for read in self._reads.values() if read.file.table in order]
        # The end of a rotated log is older than the start of the new one.
        reads.sort(
            key=lambda read: (order[read.file.table], read.known.id if read.known else inf, read.file.relative_path)
        )
        for kind, file, known, text, continues, had_rows in reads:
            resume = tuple(known.resume or ()) if known and kind == "grown" else ()
            replaces = tuple(owner_ids([known])) if known and kind == "swapped" else ()
            file = file.planned(known.id if known else next(ids), resume, replaces)
            decided.reads.append(Read(kind, file, known, text, continues, had_rows))
        decided.next_id = next(ids)
        busy = self._reads.keys() | decided.held.keys()
        decided.skipped = [name for name in self._skipped if name not in busy] if busy else self._skipped
        decided.places = list(filterfalse(self._hides_own_file, decided.places))
        self._note_moves()
        return decided

    def _hides_own_file(self, place: Place) -> bool:
        """Whether another file's copy has been put over one that has rows. The next text there still changes that."""
        earlier = self._catalog.state.places.get(place.url)
        if earlier is None or earlier.file == place.file or earlier.file in self._holders:
            return False
        own = self._files[earlier.file]
        return own.url == place.url and self._catalog.has_rows(own) and self._is_in_place(self._files[place.file])

    def _note_moves(self) -> None:
        """A text that has turned up under a new name leaves its old ones free for other files."""
        decided, places = self._decided, self._catalog.state.places
        arrivals = [(place.file, place.name) for place in decided.places if place.name not in decided.held]
        arrivals += [(read.file.id, read.file.name) for read in decided.reads if read.continues]
        for file, name in arrivals:
            earlier = places.get(self._catalog.url(name))
            if (earlier and earlier.file == file) or name not in self._holders.get(file, ()):
                continue
            if not self._is_in_place(self._files[file]):
                decided.moved.setdefault(file, name)
            old_places = self._catalog.places_of(file)
            decided.vacated += [
                each.url
                for each in old_places
                if each.name not in self._holders[file] and each.name not in decided.held
            ]
