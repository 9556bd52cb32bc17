"""The `cdm-jsonl` command."""

import io
import os
import signal
import sys
from collections.abc import Sequence

from cdm_jsonl.cli.arguments import build_parser
from cdm_jsonl.cli.commands import COMMANDS
from cdm_jsonl.errors import BatchNotReadyError, JsonlJsonschemaError
from cdm_jsonl.wording import printable

_USER_MISTAKES = (
    *(JsonlJsonschemaError, ValueError, ImportError),
    *(FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError),
)
# As a shell reports a process that these signals ended.
_EXIT_INTERRUPTED, _EXIT_BROKEN_PIPE, _EXIT_TERMINATED = 130, 141, 143


def run(argv: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    try:
        code = _dispatch(argv)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes once more on exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BatchNotReadyError as error:
        return _fail(error, 1)
    except _USER_MISTAKES as error:
        return _fail(error, 2)
    except OSError as error:
        return _fail(error, 1)
    return code


def _dispatch(argv: Sequence[str]) -> int:
    if argv[:1] == ["load"]:
        from cdm_jsonl.pipeline.commands import load

        return load(list(argv[1:]))
    parser = build_parser()
    if not argv:
        parser.print_help(sys.stderr)
        return 2
    arguments = vars(parser.parse_args(argv))
    return COMMANDS[arguments.pop("command")](**arguments)


def _fail(error: Exception, code: int) -> int:
    title = f"{error.title} ({error.code}): " if isinstance(error, JsonlJsonschemaError) else ""
    print(f"cdm-jsonl: error: {title}" + "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
    return code


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # An exception, unlike the default action, lets scratch files be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(_EXIT_TERMINATED))
    return run(sys.argv[1:])
