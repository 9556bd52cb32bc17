"""A progress bar for long work, shown only where someone is watching."""

from __future__ import annotations

import sys
import time
import warnings
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from tqdm import tqdm

QUIET_SECONDS = 0.5


def _is_interactive() -> bool:
    in_jupyter = type(sys.stderr).__module__.startswith("ipykernel")
    return in_jupyter or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """The engine's `progress` callback: `with Progress(total_bytes) as progress: job.write(..., progress=progress)`.

    `show=None` draws a bar in a terminal or Jupyter once the work has proved long; True always does; False never.
    """

    def __init__(self, total_bytes: int | None, show: bool | None = None, *, label: str = "reading") -> None:
        self._total_bytes = total_bytes
        self._label = label
        self._show = _is_interactive() if show is None else show
        self._appears_at = time.monotonic() + (0 if show else QUIET_SECONDS)
        self._bar: tqdm[Any] | None = None

    def __call__(self, bytes_read: int, rejected: int) -> None:
        if not self._show or time.monotonic() < self._appears_at:
            return
        postfix = f"{rejected:,} rejected"
        if self._bar is None:
            self._bar = self._open_bar(bytes_read, postfix)
        self._bar.set_postfix_str(postfix, refresh=False)
        self._bar.update(bytes_read - self._bar.n)

    def _open_bar(self, bytes_read: int, postfix: str) -> tqdm[Any]:
        with warnings.catch_warnings():
            # Without ipywidgets, tqdm warns and then draws a text bar, which serves as well.
            warnings.filterwarnings("ignore", "IProgress not found")
            from tqdm.auto import tqdm
        return tqdm(
            desc=self._label,
            total=self._total_bytes,
            initial=bytes_read,
            postfix=postfix,
            unit="B",
            unit_scale=True,
            miniters=0,
            leave=False,
        )

    def clear(self) -> None:
        """Make room for other output. The next update draws the bar again."""
        if self._bar is not None:
            self._bar.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()
