"""The pipeline as a command: `jsonlines_jsonschema`, `ncbi_datasets` and `cdm-jsonl load`."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import SettingsError

from cdm_jsonl import terminal
from cdm_jsonl.errors import JsonlJsonschemaError, PipelineError
from cdm_jsonl.files.user_modules import search_working_directory
from cdm_jsonl.flags import Parser, UsageError
from cdm_jsonl.options import REQUIRED, SETTINGS, flag_of
from cdm_jsonl.pipeline.report import to_json
from cdm_jsonl.pipeline.result import PipelineResult
from cdm_jsonl.pipeline.runner import ReportedError, run_jsonlines_pipeline
from cdm_jsonl.pipeline.settings import JsonlJsonschemaIngestSettings, NcbiDatasetsSettings
from cdm_jsonl.terminal import EXIT_ERROR, EXIT_INCOMPLETE, EXIT_INTERRUPTED, EXIT_USAGE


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
        try:
            flags = self._parse(cli_args)
            flags.pop("json", None)
        except UsageError as error:
            raise SettingsError(str(error)) from None
        return self.pipeline_fn(self._configure(settings | flags))

    def main(self, argv: Sequence[str]) -> int:
        try:
            return self.execute(self._parse(argv))
        except UsageError as error:
            return self._fail(str(error), EXIT_USAGE)

    def execute(self, flags: Mapping[str, Any]) -> int:
        """Run, print the summary or one clear message, and give the exit code."""
        search_working_directory()
        try:
            return self._execute(flags)
        except KeyboardInterrupt:
            return self._fail("interrupted", EXIT_INTERRUPTED)

    def _execute(self, flags: Mapping[str, Any]) -> int:
        as_json = flags.get("json", False)
        try:
            settings = self._configure({name: value for name, value in flags.items() if name != "json"})
        except Exception as error:  # importing a user's module can raise anything
            return self._fail(_explain(error), EXIT_USAGE)
        try:
            result = self.pipeline_fn(settings)
        except PipelineError as error:
            if as_json and isinstance(error, ReportedError):
                terminal.show(to_json(error.report), sys.stdout)
            return self._fail(str(error), 0 if settings.exit_zero and isinstance(error, ReportedError) else EXIT_ERROR)
        except (ImportError, ValueError) as error:  # a missing extra, or an unknown destination
            return self._fail(str(error), EXIT_USAGE)
        terminal.show(result.summary(flags=True), sys.stderr if as_json else sys.stdout)
        if as_json:
            terminal.show(to_json(result.report), sys.stdout)
        if not result.reported:
            return result.exit_code or EXIT_INCOMPLETE
        return 0 if settings.exit_zero else result.exit_code

    def _parse(self, argv: Sequence[str]) -> dict[str, Any]:
        # A preset has no flag for a setting that it fixes, and may have defaults of its own.
        fields = self.settings_cls.model_fields
        own = {name: REQUIRED if field.is_required() else field.default for name, field in fields.items()}
        parser = Parser(prog=self.name, description=self.settings_cls.__doc__)
        parser.add_settings(option._replace(default=own[name]) for name, option in SETTINGS.items() if name in own)
        return parser.parse(argv)

    def _configure(self, values: Mapping[str, Any]) -> JsonlJsonschemaIngestSettings:
        settings = self.settings_cls(**values)
        if settings.log_config_file is not None:
            _configure_logging(Path(settings.log_config_file))
        return settings

    def _fail(self, message: str, exit_code: int) -> int:
        terminal.show_error(f"{self.name}: {message}")
        return exit_code


def _configure_logging(path: Path) -> None:
    import logging.config

    from cdm_jsonl.schema.yaml_documents import load_yaml

    if path.suffix.lower() not in {".json", ".yaml", ".yml"}:
        raise ValueError(f"Unsupported config file format: {path.name}")
    parse = json.loads if path.suffix.lower() == ".json" else load_yaml
    try:
        # Our loggers exist by now, and dictConfig's default is to silence those that do.
        logging.config.dictConfig({"disable_existing_loggers": False, **parse(path.read_bytes())})
    except (OSError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot use the logging configuration {path}: {error}") from None


def _explain(error: Exception) -> str:
    if isinstance(error, JsonlJsonschemaError):
        return f"{error.code} {type(error).__name__}: {error}"
    if isinstance(error, ValidationError):
        return "; ".join(map(_explain_field, error.errors()))
    return str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"


def _explain_field(problem: Any) -> str:
    message = problem["ctx"]["error"] if problem["type"] == "value_error" else problem["msg"]
    if not problem["loc"]:
        return str(message)
    flag = flag_of(problem["loc"][0])
    return f"{flag} is required" if problem["type"] == "missing" else f"{flag}: {message}"


cli = Command("jsonlines_jsonschema", JsonlJsonschemaIngestSettings)
ncbi_datasets_cli = Command("ncbi_datasets", NcbiDatasetsSettings)
load = Command("cdm-jsonl load", JsonlJsonschemaIngestSettings)
