"""The commands `jsonlines_jsonschema`, `ncbi_datasets` and `cdm-jsonl load`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import SettingsError

from cdm_jsonl import terminal
from cdm_jsonl.errors import JsonlJsonschemaError, PipelineError
from cdm_jsonl.pipeline.result import PipelineResult
from cdm_jsonl.pipeline.runner import ReportedError, run_jsonlines_pipeline
from cdm_jsonl.pipeline.settings import JsonlJsonschemaIngestSettings, NcbiDatasetsSettings
from cdm_jsonl.storage import is_url, public_name
from cdm_jsonl.terminal import EXIT_ERROR, EXIT_INCOMPLETE, EXIT_INTERRUPTED, EXIT_USAGE
from cdm_jsonl.user_modules import search_working_directory


class Command:
    """Call it to run as the process's command, or use `run` to get the result and any exception."""

    def __init__(self, name: str, settings_cls: type[JsonlJsonschemaIngestSettings]) -> None:
        self.name = name
        self.settings_cls = settings_cls
        self.pipeline_fn = run_jsonlines_pipeline

    def __call__(self) -> None:
        terminal.prepare_process()
        if exit_code := self.main(sys.argv[1:]):
            sys.exit(exit_code)

    def run(self, cli_args: Sequence[str] | None = None, **settings: Any) -> PipelineResult:
        """Flags override `settings`, which override the environment. Given neither, this reads `sys.argv`."""
        if cli_args is None:
            cli_args = [] if settings else sys.argv[1:]
        return self.pipeline_fn(self._configure(cli_args, settings))

    def main(self, argv: Sequence[str]) -> int:
        """Run, print the summary or one clear message, and give the exit code."""
        search_working_directory()
        try:
            return self._main(argv)
        except KeyboardInterrupt:
            return self._fail("interrupted", EXIT_INTERRUPTED)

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
        terminal.show(result.summary(flags=True), sys.stdout)
        if not result.reported:
            return result.exit_code or EXIT_INCOMPLETE
        return 0 if settings.exit_zero else result.exit_code

    def _configure(self, argv: Sequence[str], values: dict[str, Any]) -> JsonlJsonschemaIngestSettings:
        arguments = list(_with_switch_values(list(map(str, argv))))
        options: dict[str, Any] = {"_cli_parse_args": arguments, "_cli_prog_name": self.name}
        settings = self.settings_cls(**options, **values)
        if settings.log_config_file is not None:
            _configure_logging(Path(settings.log_config_file))
        return settings

    def _fail(self, message: str, exit_code: int) -> int:
        terminal.show_error(f"{self.name}: {message}")
        return exit_code


def _with_switch_values(argv: list[str]) -> Iterator[str]:
    """pydantic-settings wants `--provenance true`. The other commands' `--provenance` and `--no-progress` work too."""
    fields = JsonlJsonschemaIngestSettings.model_fields
    switches = {name.replace("_", "-") for name, field in fields.items() if field.annotation in (bool, bool | None)}
    for word, following in zip_longest(argv, argv[1:], fillvalue="-"):
        if word.startswith("--no-") and word[5:] in switches:
            yield f"--{word[5:]}=false"
        elif word.startswith("--") and word[2:] in switches and following.startswith("-"):
            yield f"{word}=true"
        else:
            yield word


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
        return start + terminal.describe_unrecognized(arguments.split())
    if "--storage-options" in message or "storage_options" in message:
        return "--storage-options must be a JSON object, or key=value pairs"
    for argument in filter(is_url, argv):
        message = message.replace(argument, public_name(argument))
    return message


cli = Command("jsonlines_jsonschema", JsonlJsonschemaIngestSettings)
ncbi_datasets_cli = Command("ncbi_datasets", NcbiDatasetsSettings)


def load(argv: Sequence[str]) -> int:
    return Command("cdm-jsonl load", JsonlJsonschemaIngestSettings).main(argv)
