"""The `cdm-jsonl` command."""

import sys
from collections.abc import Sequence

from cdm_jsonl import terminal
from cdm_jsonl.cli.arguments import build_parser
from cdm_jsonl.cli.commands import COMMANDS, import_user_code
from cdm_jsonl.errors import BatchNotReadyError, JsonlJsonschemaError, PipelineError, UnusableTypeError

_USER_MISTAKES = (
    *(JsonlJsonschemaError, ValueError, ImportError, UnusableTypeError),
    *(FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError),
)


def run(argv: Sequence[str]) -> int:
    """Run one command and return its exit code."""
    parser = build_parser()
    if not argv:
        parser.print_help(sys.stderr)
        return terminal.EXIT_USAGE
    try:
        arguments = parser.parse(argv)
        import_user_code(arguments)
        code = COMMANDS[arguments.pop("command")](**arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        terminal.silence(sys.stdout)
        return terminal.EXIT_BROKEN_PIPE
    except KeyboardInterrupt:
        return terminal.EXIT_INTERRUPTED
    except (BatchNotReadyError, PipelineError) as error:
        return _fail(error, terminal.EXIT_ERROR)
    except _USER_MISTAKES as error:
        return _fail(error, terminal.EXIT_USAGE)
    except OSError as error:
        return _fail(error, terminal.EXIT_ERROR)
    return code


def _fail(error: Exception, code: int) -> int:
    title = f"{error.title} ({error.code}): " if isinstance(error, JsonlJsonschemaError) else ""
    terminal.show_error(f"cdm-jsonl: error: {title}{error}")
    return code


def main() -> int:
    terminal.prepare_process()
    return run(sys.argv[1:])
