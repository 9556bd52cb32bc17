"""The one finder: which of a folder's files a glob stands for, on any storage and in every entry point."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, NamedTuple

from cdm_jsonl._native import Source
from cdm_jsonl.files import kinds
from cdm_jsonl.files.folders import Entry, Folder, RemoteFolder
from cdm_jsonl.files.globs import Glob
from cdm_jsonl.files.kinds import is_archive, is_bookkeeping, is_copy, is_hidden, is_sidecar, is_usual
from cdm_jsonl.files.records import as_records
from cdm_jsonl.files.urls import join_url, public_name


class File(NamedTuple):
    name: str
    """As the user would write it, and so as `source_file` shows it."""
    folder: Folder
    entry: Entry
    archive: str = ""
    """The name, in the folder that was searched, of an archive that the search went into. That is then `folder`."""

    @property
    def relative_path(self) -> str:
        """From the folder that was searched."""
        return f"{self.archive}/{self.entry.name}" if self.archive else self.entry.name

    @property
    def path(self) -> str:
        return self.folder.path(self.entry.name)

    @property
    def size(self) -> int | None:
        return self.entry.size

    @property
    def key(self) -> object:
        """The same for a file that two sources both match."""
        return (self.folder.storage.identity, self.path) if isinstance(self.folder, RemoteFolder) else self.path

    def source(self) -> Source:
        if self.entry.error is not None:
            return Source(self.name, error=self.entry.error)
        return self.folder.source(self.entry.name, size=self.size, shown=self.name)

    @contextmanager
    def reading(self) -> Iterator[IO[bytes]]:
        if self.entry.error is not None:
            raise OSError(f"{self.name}: {self.entry.error}")
        with self.folder.open(self.entry.name) as file:
            yield file


class Found(NamedTuple):
    files: list[File]
    """In order of name. There is an `entry.error` for a named pipe or a folder that could not be listed."""
    copies: list[File]
    """Backups, unfinished downloads and links to other files found."""
    missed: list[File]
    """The other files of a matched folder, or with `list_all` of every folder."""
    unchanged: list[str]
    """The names of the matches that are left out of `files`, since the caller knows them as they are."""


def find(
    folder: Folder, glob: Glob, shown: str, *, list_all: bool = False, stamps: Mapping[str, str | None] | None = None
) -> Found:
    """Checksums, copies and hidden files are found only by a glob that names their kind, as `*.bak` does.

    `shown` is the folder's name as the user would write it, with its last `/` unless it is a chained URL.
    ValueError if two of the files look like the same data, unless the caller has the `stamps` of files that it knows,
    by name, and so can tell for itself.
    """
    found = _search(folder, glob, shown, list_all, stamps=stamps)
    found.files.sort(key=lambda file: file.relative_path if file.archive else file.entry.name)
    if stamps is None:
        kinds.refuse_doubles(file.name for file in found.files)
    return found


def _search(
    folder: Folder,
    glob: Glob,
    shown: str,
    list_all: bool,
    archive: str = "",
    stamps: Mapping[str, str | None] | None = None,
) -> Found:
    found = Found([], [], [], [])
    wants_sidecars, wants_copies, wants_hidden = (kind(glob.file_pattern) for kind in (is_sidecar, is_copy, is_hidden))
    taken: list[Entry] = []
    json_files: list[Entry] = []
    archives: list[tuple[Entry, Glob]] = []

    def name_of(entry: Entry) -> str:
        return public_name(join_url(shown, entry.name) if "::" in shown else shown + entry.name)

    def add(files: list[File], entry: Entry) -> None:
        files.append(File(name_of(entry), folder, entry, archive))

    def enter(entry: Entry) -> bool:
        parent = entry.name.rpartition("/")[0]
        is_wanted = glob.leads_into(entry.name) or (list_all and not is_hidden(entry.name))
        if is_wanted and entry.is_link and not glob.follows_links_in(parent):
            add(found.missed, entry)
            return False
        if not is_wanted and is_bookkeeping(entry.name) and glob.is_matched_folder(parent):
            add(found.missed, entry)
        return is_wanted

    def fail(name: str, error: OSError) -> None:
        if glob.leads_into(name) and not name.endswith("lost+found"):  # every disk has one, for root alone
            add(found.files, Entry(name, True, error=f"Cannot list the folder: {error}"))

    for entry in folder.walk(enter, fail, "" if list_all else glob.prefix):
        parent, _, name = entry.name.rpartition("/")
        if is_usual(name) and glob.matches_name(parent, name):
            taken.append(entry)
            continue
        if is_sidecar(name) and not wants_sidecars:
            continue
        # An archive may hold itself, so those within one are not entered.
        inner_glob = glob.inside(parent, name) if is_archive(name) and not archive else None
        matches = inner_glob is not None or glob.matches_name(parent, name)
        if matches and is_copy(name) and not wants_copies:
            add(found.copies, entry)
        elif matches and (wants_hidden or not is_hidden(name)):
            taken.append(entry)
            if inner_glob is not None:
                archives.append((entry, inner_glob))
        elif glob.may_take_json(parent, name):
            json_files.append(entry)
        elif (matches or not _is_clutter(name)) and (list_all or glob.is_matched_folder(parent)):
            add(found.missed, entry)

    for entry in json_files if taken else ():
        add(found.missed, entry)
    taken = taken or json_files
    # A link is told from the file that it leads to only if both are looked at.
    if stamps and not any(entry.is_link for entry in taken):
        taken = _set_unchanged_aside(found, taken, folder.stamps(taken), shown, stamps)
    described = folder.described(taken)
    entries = [entry._replace(error="Not a regular file") if entry.is_pipe else entry for entry in described]
    found.files.extend(as_records(File, [(name_of(entry), folder, entry, archive) for entry in entries]))
    _set_links_aside(found)
    if archives:
        _enter_archives(found, {entry.name: inner_glob for entry, inner_glob in archives})
    return found


def _set_unchanged_aside(
    found: Found, entries: Sequence[Entry], now: Sequence[str | None], shown: str, known: Mapping[str, str | None]
) -> list[Entry]:
    others = []
    for entry, stamp in zip(entries, now, strict=True):
        if stamp is not None and known.get(name := shown + entry.name) == stamp:
            found.unchanged.append(name)
        else:
            others.append(entry)
    return others


def _is_clutter(name: str) -> bool:
    """Not worth a mention when it is passed over."""
    return is_hidden(name) or (is_bookkeeping(name) and not kinds.is_json(name))


def _set_links_aside(found: Found) -> None:
    links = set()
    if len({file.entry.inode for file in found.files}) < len(found.files):
        links = kinds.redundant_links((file.path, file.entry.inode) for file in found.files)
    if in_archive := [file for file in found.files if file.entry.target is not None]:
        paths = {file.path for file in found.files}
        links |= {file.path for file in in_archive if file.entry.target in paths}
    if links:
        found.copies.extend(file for file in found.files if file.path in links)
        found.files[:] = [file for file in found.files if file.path not in links]


def _enter_archives(found: Found, globs: dict[str, Glob]) -> None:
    """Put their members in their place."""
    archives = [file for file in found.files if file.entry.name in globs and file.entry.error is None]
    loose = {file.entry.name: file for file in found.files}
    for file in archives:
        del loose[file.entry.name]
    found.files[:] = loose.values()
    for file in archives:
        name = file.entry.name
        try:
            folder = file.folder.archive(name)
        except OSError as error:
            found.files.append(file._replace(entry=file.entry._replace(error=str(error))))
            continue
        inner = _search(folder, globs[name], file.name if "::" in file.name else f"{file.name}/", False, name)
        for member in inner.files:
            _refuse_if_unpacked(member, loose)
        found.files.extend(each._replace(entry=each.entry._replace(stamp=file.entry.stamp)) for each in inner.files)
        found.copies.extend(inner.copies)
        found.missed.extend(inner.missed if any(inner) else [file])


def _refuse_if_unpacked(member: File, loose: dict[str, File]) -> None:
    """Tools unpack an archive beside itself, or into a folder of its name."""
    for folder in (member.archive.rpartition("/")[0], kinds.without_archive_suffix(member.archive)):
        twin = loose.get(f"{folder}/{member.entry.name}".removeprefix("/"))
        if twin is not None and twin.size == member.size:
            raise kinds.same_data_error(twin.name, member.name)
