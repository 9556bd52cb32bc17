"""The limits past which a run is blocked and publishes no table."""

from collections import Counter
from collections.abc import Iterator, Sequence

from cdm_jsonl.options import Options
from cdm_jsonl.results.counts import FileCounts
from cdm_jsonl.results.wording import plural


def has_limits(options: Options) -> bool:
    return options["max_rejected"] is not None or options["max_rejected_fraction"] is not None


def reasons_to_block(files: Sequence[FileCounts], options: Options) -> list[str]:
    """Why a run over these files is blocked; empty if it is not, as with no limit.

    No files count as no records, so do not ask about a re-run that is simply up to date.
    """
    if not has_limits(options):
        return []
    max_rejected, max_rejected_fraction = options["max_rejected"], options["max_rejected_fraction"]
    rejected = sum(file["rejected"] for file in files)
    records = sum(file["lines"] - file["blank"] for file in files)
    failed = sum(file["error"] is not None for file in files)
    reasons = []
    if failed:
        reasons.append(f"{plural(failed, 'file')} could not be read")
    elif not records:
        reasons.append("the input has no records")
    if max_rejected is not None and rejected > max_rejected:
        reasons.append(f"{plural(rejected, 'line')} rejected, and max_rejected is {max_rejected:,}")
    if max_rejected_fraction is not None:
        reasons += _past_fraction(files, max_rejected_fraction)
    return reasons


def _past_fraction(files: Sequence[FileCounts], limit: float) -> Iterator[str]:
    """For each entity, so that a large one cannot hide one that is broken."""
    rejected, records = Counter[str](), Counter[str]()
    for file in files:
        rejected[file["table_name"]] += file["rejected"]
        records[file["table_name"]] += file["lines"] - file["blank"]
    for entity, count in records.items():
        if count and (share := rejected[entity] / count) > limit:
            where = f" in {entity!r}" if len(records) > 1 else ""
            yield (
                f"{rejected[entity]:,} of {plural(count, 'record')} rejected{where} ({share:.3g}), "
                f"and max_rejected_fraction is {limit:g}"
            )
