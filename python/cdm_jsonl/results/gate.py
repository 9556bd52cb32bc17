"""The limits past which a run is blocked and publishes no table."""

from collections.abc import Sequence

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
    if max_rejected_fraction is not None and records and rejected / records > max_rejected_fraction:
        reasons.append(
            f"{rejected:,} of {plural(records, 'record')} rejected ({rejected / records:.3g}), "
            f"and max_rejected_fraction is {max_rejected_fraction:g}"
        )
    return reasons
