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
    judged = [*decisions.skipped, *(read.file for read in decisions.reads if read.file.id in work.texts)]
    urls = state.failures.keys() & {place_url(selection.folder_url, file.name) for file in judged}
    return {state.failures.pop(url).id for url in urls}


def record_reads(state: State, selection: Selection, reads: Sequence[Read], work: Work) -> None:
    has_raised = bool(work.counts["transform_failures"])
    counts = dict(zip(work.texts, work.counts["files"], strict=True))
    for read in reads:
        file = read.file
        if file.id not in work.texts:  # a pre-processor passed over it
            continue
        text, url = work.texts[file.id], place_url(selection.folder_url, file.name)
        if text is None:
            state.failures[url] = Failure(url, -file.id)
            continue
        rules = selection.rules[file.table]
        state.rules.setdefault(rules.id, rules)
        may_have_raised = has_raised and counts[file.id]["rejected"] > 0
        known = KnownFile(file.id, file.table, file.name, url, *text, rules.id, (), may_have_raised)
        if read.known is not None and read.continues:
            known = _continued(read, read.known, known, text)
        state.files[file.id] = known
        state.places[url] = Place(url, file.name, file.stamp, file.id, known.hash)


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
