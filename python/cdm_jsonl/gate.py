"""The limits past which a run is blocked and publishes no table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cdm_jsonl.wording import plural

if TYPE_CHECKING:
    from cdm_jsonl._native import FileCounts


class Gate:
    """`max_rejected` and `max_rejected_fraction`. With neither, nothing is ever blocked."""

    def __init__(self, max_rejected: int | None = None, max_rejected_fraction: float | None = None) -> None:
        if max_rejected is not None and not max_rejected >= 0:
            raise ValueError(f"max_rejected must be 0 or more, not {max_rejected!r}")
        if max_rejected_fraction is not None and not 0 <= max_rejected_fraction <= 1:
            raise ValueError(f"max_rejected_fraction must be from 0 to 1, not {max_rejected_fraction!r}")
        self.max_rejected = max_rejected
        self.max_rejected_fraction = max_rejected_fraction
        self.has_limits = max_rejected is not None or max_rejected_fraction is not None

    def reasons_to_block(self, files: Sequence[FileCounts]) -> list[str]:
        """Why a run over these files is blocked; empty if it is not.

        No files count as no records, so do not ask about a re-run that is simply up to date.
        """
        if not self.has_limits:
            return []
        rejected = sum(file["rejected"] for file in files)
        records = sum(file["lines"] - file["blank"] for file in files)
        failed = sum(file["error"] is not None for file in files)
        reasons = []
        if failed:
            reasons.append(f"{plural(failed, 'file')} could not be read")
        elif not records:
            reasons.append("the input has no records")
        if self.max_rejected is not None and rejected > self.max_rejected:
            reasons.append(f"{plural(rejected, 'line')} rejected, and max_rejected is {self.max_rejected:,}")
        if self.max_rejected_fraction is not None and records and rejected / records > self.max_rejected_fraction:
            reasons.append(
                f"{rejected:,} of {plural(records, 'record')} rejected ({rejected / records:.3g}), "
                f"and max_rejected_fraction is {self.max_rejected_fraction:g}"
            )
        return reasons
