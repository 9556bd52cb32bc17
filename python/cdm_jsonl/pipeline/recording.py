"""Writing what became of a run's files into the state that it will commit."""

from collections.abc import Sequence

from cdm_jsonl.dataset.state import Failure, KnownFile, Place, State, Text, place_url
from cdm_jsonl.errors import PipelineError
from cdm_jsonl.pipeline.planner import Decisions, Read
from cdm_jsonl.pipeline.selection import Selection
from cdm_jsonl.pipeline.work import Work

# A stale copy of a log is known for one this many runs later.
_VERSIONS_KEPT = 100


def record_sightings(state: State, selection: Selection, decisions: Decisions) -> None:
    """What the run learnt of the files that it does not read."""
    state.next_id = decisions.next_id
    for url in decisions.vacated:
        state.places.pop(url, None)
    state.places |= {place.url: place for place in decisions.places}
    for file, name in decisions.moved.items():
        state.files[file] = state.files[file]._replace(name=name, url=place_url(selection.folder_url, name))


def take_failures(state: State, selection: Selection, decisions: Decisions, work: Work) -> set[int]:
    """Forget the earlier failures of the files that this run has judged, and give the ids of their rows."""
    if not state.failures:
        return set()
    judged = [*decisions.skipped, *(read.file.name for read in decisions.reads if read.file.id in work.texts)]
    urls = state.failures.keys() & {place_url(selection.folder_url, name) for name in judged}
    return {state.failures.pop(url).id for url in urls}


def record_reads(state: State, selection: Selection, reads: Sequence[Read], work: Work) -> None:
    has_raised, start = bool(work.counts["transform_failures"]), place_url(selection.folder_url, "")
    files = {read.file.id: read for read in reads}  # a pre-processor may have passed over some
    for (file_id, text), counts in zip(work.texts.items(), work.counts["files"], strict=True):
        read = files[file_id]
        table, name = read.file.table, read.file.name
        url = start + name
        if text is None:
            state.failures[url] = Failure(url, -file_id)
            continue
        rules = selection.rules[table]
        state.rules.setdefault(rules.id, rules)
        known = KnownFile(file_id, table, name, url, *text, rules.id, (), has_raised and counts["rejected"] > 0)
        if read.known is not None and read.continues:
            known = _continued(read, read.known, known, text)
        state.files[file_id] = known
        state.places[url] = Place(url, name, read.file.stamp, file_id, known.hash)


def _continued(read: Read, old: KnownFile, new: KnownFile, text: Text) -> KnownFile:
    """For a file that has grown, or is reloaded."""
    earlier = [*old.earlier, (old.length, old.hash)] if old.length < text.length and read.had_rows else old.earlier
    new = new._replace(earlier=earlier[-_VERSIONS_KEPT:])
    if read.kind == "swapped":
        return new
    if read.text is None or read.text.length != text.length:
        raise PipelineError(f"{new.name} changed while it was being read. Nothing was published, so run again.")
    return new._replace(
        hash=read.text.hash,
        start=read.text.start,
        rules=new.rules if old.rules == new.rules else "",
        may_have_raised=old.may_have_raised or new.may_have_raised,
        load=old.load,
        first_name=old.first_name,
    )


def record_retries(
    state: State, selection: Selection, files: Sequence[KnownFile], sources: Sequence[int], work: Work, retry: Work
) -> None:
    """`files` were looked at for lines to judge again, and `sources` has the file of each that `retry` was given."""
    # What the work itself raised on was not among the stored lines.
    raised_anew = work.texts.keys() if work.counts["transform_failures"] else set()
    for file in files:
        if file.may_have_raised and file.id not in raised_anew:
            state.files[file.id] = file._replace(may_have_raised=False)
    for file_id, counts in zip(sources, retry.counts["files"], strict=True):
        file = state.files[file_id]
        if counts["rejected"] and retry.counts["transform_failures"]:
            file = file._replace(may_have_raised=True)
        if counts["lines"] > counts["rejected"] and selection.is_outdated(file):
            file = file._replace(rules="")
        state.files[file_id] = file
