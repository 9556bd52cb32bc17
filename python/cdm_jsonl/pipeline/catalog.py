"""Ways to look a dataset's files up: by their text, their start and their names. Each is built when first used."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from cdm_jsonl._native import COMPRESSION_SUFFIXES, TEXT_START_BYTES
from cdm_jsonl.dataset.state import KnownFile, Place, State, place_url
from cdm_jsonl.files.kinds import is_partition, without_compression_suffix


class Catalog:
    def __init__(self, state: State, folder_url: str) -> None:
        self.state, self.folder_url = state, folder_url

    def url(self, name: str) -> str:
        return place_url(self.folder_url, name)

    def place_of(self, name: str) -> Place | None:
        """What was last seen under this name in the input folder, or else under it with another compression."""
        places, url = self.state.places, self.url(name)
        if url in places:
            return places[url]
        stem = without_compression_suffix(url)
        return next((places[stem + suffix] for suffix in ("", *COMPRESSION_SUFFIXES) if stem + suffix in places), None)

    def namesakes(self, name: str) -> Sequence[Place]:
        """The places of this name in any input folder, oldest first."""
        return self._by_name.get(without_compression_suffix(name), ())

    def places_of(self, file: int) -> list[Place]:
        """In this input folder."""
        return [place for place in self._by_file.get(file, ()) if place.url == self.url(place.name)]

    def with_text(self, table: str, length: int, text_hash: str) -> Sequence[KnownFile]:
        """The files that have this text, or had it before they grew."""
        return [file for file in self._by_hash.get(text_hash, ()) if file.table == table] if length else ()

    def with_start(self, table: str, start: str) -> Sequence[KnownFile]:
        return [file for file in self._by_start.get(start, ()) if file.table == table]

    @cached_property
    def short_lengths(self) -> set[int]:
        """Of the texts that are too short to be found by their start."""
        lengths = {file.length for file in self.state.files.values()}
        lengths.update(length for file in self.state.files.values() for length, _ in file.earlier)
        return {length for length in lengths if length < TEXT_START_BYTES}

    @cached_property
    def _owners(self) -> set[int]:
        return self.state.owners_of_rows()

    def has_rows(self, file: KnownFile) -> bool:
        return file.id in self._owners or file.load in self._owners

    @cached_property
    def _by_name(self) -> Mapping[str, list[Place]]:
        places = sorted(self.state.places.values(), key=lambda place: place.file)
        return _grouped((without_compression_suffix(place.name), place) for place in places)

    @cached_property
    def _by_file(self) -> Mapping[int, list[Place]]:
        return _grouped((place.file, place) for place in self.state.places.values())

    @cached_property
    def _by_hash(self) -> Mapping[str, list[KnownFile]]:
        return _grouped((text_hash, file) for file in self.state.files.values() for _, text_hash in versions(file))

    @cached_property
    def _by_start(self) -> Mapping[str | None, list[KnownFile]]:
        return _grouped((file.start, file) for file in self.state.files.values())


def versions(file: KnownFile) -> list[tuple[int, str]]:
    """The lengths and hashes that it has had, oldest first."""
    if file.start is None:
        return []
    return [*map(tuple, file.earlier), (file.length, file.hash)]


def partition_of(name: str) -> list[str]:
    """The same text in other `key=value` folders is another file."""
    return sorted(filter(is_partition, name.split("/")[:-1]))


def _grouped[Key, Value](pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
