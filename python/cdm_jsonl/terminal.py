"""What every command does alike: its signals, its output streams and its error messages."""

import io
import os
import signal
import sys
from pathlib import Path
from typing import TextIO

from cdm_jsonl.results.wording import printable

EXIT_ERROR, EXIT_USAGE, EXIT_INCOMPLETE = 1, 2, 3
# As a shell reports a process that these signals ended.
EXIT_INTERRUPTED, EXIT_BROKEN_PIPE, EXIT_TERMINATED = 130, 141, 143


def prepare_process() -> None:
    """For a command that has the process to itself."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # the process was started with it closed
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115 (it lasts as long as the process)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # An exception, unlike the default action, lets scratch files be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(EXIT_TERMINATED))


def silence(stream: TextIO) -> None:
    """After a failed write. Python flushes once more on exit, and would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show(text: str, stream: TextIO) -> None:
    """Print an outcome. A closed pipe or a full disk must not change the exit code of work that is done."""
    try:
        print(text, file=stream, flush=True)
    except OSError:
        silence(stream)


def show_error(message: str) -> None:
    show("\n".join(map(printable, message.rstrip().split("\n"))), sys.stderr)
