"""The commands `jsonlines_jsonschema`, `ncbi_datasets` and `cdm-jsonl load`."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from pydantic import ValidationError
from pydantic_settings import SettingsError

from cdm_jsonl.errors import JsonlJsonschemaError, PipelineError
from cdm_jsonl.pipeline.result import PipelineResult
from cdm_jsonl.pipeline.runner import ReportedError, run_jsonlines_pipeline
from cdm_jsonl.pipeline.settings import JsonlJsonschemaIngestSettings, NcbiDatasetsSettings
from cdm_jsonl.storage import is_url, public_name
from cdm_jsonl.wording import printable

EXIT_ERROR, EXIT_USAGE, EXIT_INCOMPLETE, EXIT_INTERRUPTED = 1, 2, 3, 130


class Command:
    """Call it to run as the process's command, or use `run` to get the result and any exception."""

    def __init__(self, name: str, settings_cls: type[JsonlJsonschemaIngestSettings]) -> None:
        self.name = name
        self.settings_cls = settings_cls
        self.pipeline_fn = run_jsonlines_pipeline

    def __call__(self) -> None:
        if exit_code := self.main(sys.argv[1:]):
            sys.exit(exit_code)

    def run(self, cli_args: Sequence[str] | None = None, **settings: Any) -> PipelineResult:
        """Flags override `settings`, which override the environment. Given neither, this reads `sys.argv`."""
        if cli_args is None:
            cli_args = [] if settings else sys.argv[1:]
        return self.pipeline_fn(self._configure(cli_args, settings))

    def main(self, argv: Sequence[str]) -> int:
        """Run, print the summary or one clear message, and give the exit code."""
        # As `python -m` does, but last, so that no file here can hide an installed module.
        if (here := str(Path.cwd())) not in sys.path:
            sys.path.append(here)
        try:
            return self._main(argv)
        except KeyboardInterrupt:
            _print(f"{self.name}: interrupted", sys.stderr)
            return EXIT_INTERRUPTED

    def _main(self, argv: Sequence[str]) -> int:
        try:
            settings = self._configure(argv, {})
        except Exception as error:  # importing a user's module can raise anything
            return self._fail(_explain(error, argv), EXIT_USAGE)
        try:
            result = self.pipeline_fn(settings)
        except PipelineError as error:
            return self._fail(str(error), 0 if settings.exit_zero and isinstance(error, ReportedError) else EXIT_ERROR)
        except (ImportError, ValueError) as error:  # a missing extra, or an unknown destination
            return self._fail(str(error), EXIT_USAGE)
        _print(result.summary(flags=True), sys.stdout)
        if not result.reported:
            return result.exit_code or EXIT_INCOMPLETE
        return 0 if settings.exit_zero else result.exit_code

    def _configure(self, argv: Sequence[str], values: dict[str, Any]) -> JsonlJsonschemaIngestSettings:
        options: dict[str, Any] = {"_cli_parse_args": list(map(str, argv)), "_cli_prog_name": self.name}
        settings = self.settings_cls(**options, **values)
        if settings.log_config_file is not None:
            _configure_logging(Path(settings.log_config_file))
        return settings

    def _fail(self, message: str, exit_code: int) -> int:
        _print(f"{self.name}: " + "\n".join(map(printable, message.rstrip().split("\n"))), sys.stderr)
        return exit_code


def _configure_logging(path: Path) -> None:
    import logging.config

    from cdm_jsonl.yaml_documents import load_yaml

    if path.suffix.lower() not in {".json", ".yaml", ".yml"}:
        raise ValueError(f"Unsupported config file format: {path.name}")
    parse = json.loads if path.suffix.lower() == ".json" else load_yaml
    try:
        # Our loggers exist by now, and dictConfig's default is to silence those that do.
        logging.config.dictConfig({"disable_existing_loggers": False, **parse(path.read_bytes())})
    except (OSError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot use the logging configuration {path}: {error}") from None


def _explain(error: Exception, argv: Sequence[str]) -> str:
    if isinstance(error, JsonlJsonschemaError):
        return f"{error.code} {type(error).__name__}: {error}"
    if isinstance(error, ValidationError):
        return "; ".join(map(_explain_field, error.errors()))
    if not isinstance(error, ValueError):
        return f"{type(error).__name__}: {error}"
    if "unique_keys" in str(error) and isinstance(error, SettingsError):
        return """--unique-keys must be table=field, or JSON such as {"events": ["site", "id"]}"""
    return _hide_credentials(str(error), argv)


def _explain_field(problem: Any) -> str:
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return str(message)
    flag = f"--{problem['loc'][0].replace('_', '-')}"
    return f"{flag} is required" if problem["type"] == "missing" else f"{flag}: {message}"


def _hide_credentials(message: str, argv: Sequence[str]) -> str:
    """A parser's error can quote arguments, as when the flag before a secret is misspelt."""
    start, found, arguments = message.partition("unrecognized arguments: ")
    if found:
        flags = [word.partition("=")[0] for word in arguments.split() if word.startswith("-")]
        return f"{start}{found}{' '.join(flags) or 'a value with no flag'}. See --help."
    if "--storage-options" in message or "storage_options" in message:
        return "--storage-options must be a JSON object, or key=value pairs"
    for argument in filter(is_url, argv):
        message = message.replace(argument, public_name(argument))
    return message


def _print(text: str, stream: TextIO) -> None:
    """The load has been decided, so neither a closed pipe nor a narrow encoding may change the exit code."""
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python's last flush fails again


cli = Command("jsonlines_jsonschema", JsonlJsonschemaIngestSettings)
ncbi_datasets_cli = Command("ncbi_datasets", NcbiDatasetsSettings)


def load(argv: Sequence[str]) -> int:
    return Command("cdm-jsonl load", JsonlJsonschemaIngestSettings).main(argv)
