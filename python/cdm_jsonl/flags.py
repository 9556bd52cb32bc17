"""The parser of every command. A flag is an option with dashes, and is passed on only if it was given."""

import argparse
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NoReturn

from cdm_jsonl.options import REQUIRED, Option, as_mapping, flag_of

_METAVARS = {int: "N", float: "FRACTION", bool: "BOOL"}


class UsageError(ValueError):
    """A mistake in the arguments."""


class Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **keywords)

    def add_settings(self, options: Iterable[Option]) -> None:
        """A switch may have a value, and `null` means None. In a command that takes files, either could name one."""
        self.usage = f"{self.prog} -i FOLDER -o FOLDER [options]"
        self.epilog = "Each flag is also a variable, such as CDL_INPUT_DIR. Each switch also has a --no- form."
        self.add_argument("--json", action="store_true", help="Print the report as JSON, and the summary on stderr")
        self.add_options(options, as_settings=True)

    def add_options(self, options: Iterable[Option], *, as_settings: bool = False) -> None:
        section = cache(self.add_argument_group)
        for option in options:
            add = section(option.section).add_argument
            flag, short_flags = flag_of(option.name), [option.short] if option.short else []
            shared: dict[str, Any] = {"action": _Store, "dest": option.name, "metavar": _metavar(option)}
            shared |= {"option": option, "takes_null": as_settings}
            if option.base_type is not bool:
                add(*short_flags, flag, help=_help(option), **shared)
                continue
            add(flag, nargs="?" if as_settings else 0, const=True, help=_help(option), **shared)
            opposite = argparse.SUPPRESS if option.default is False else f"The opposite of {flag}"
            add(flag_of(f"no_{option.name}"), nargs=0, const=False, help=opposite, **shared)
            if short_flags:
                add(*short_flags, help=f"Short for {flag}", **shared)

    def parse(self, argv: Sequence[object]) -> dict[str, Any]:
        """The arguments that were given, by name. Raises UsageError."""
        given, unrecognized = self.parse_known_args(list(map(str, argv)))
        if unrecognized:
            # The flags alone, since the value after a misspelt one may be a secret.
            flags = [word.partition("=")[0] for word in unrecognized if word.startswith("-")]
            self.error(f"unrecognized arguments: {' '.join(flags) or 'a value with no flag'}")
        return vars(given)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See --help.")


class _Store(argparse.Action):
    """Turns text into the option's type. A list or a mapping that is given again grows."""

    def __init__(self, *, option: Option, takes_null: bool, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._option = option
        self._takes_null = takes_null

    def __call__(self, parser: argparse.ArgumentParser, given: object, text: Any, flag: str | None = None) -> None:
        try:
            value = self._parse(text, getattr(given, self.dest, None)) if isinstance(text, str) else self.const
        except ValueError as error:
            parser.error(f"{flag} {error}")
        setattr(given, self.dest, value)

    def _parse(self, text: str, earlier: Any) -> Any:
        option = self._option
        if self._takes_null and text == "null" and option.name != "null_values":
            return None
        if option.is_mapping:
            return (earlier or {}) | as_mapping(option, text)
        try:
            if option.is_list:
                return (earlier or []) + option.as_list(text)
            return option.base_type(text) if option.base_type in (int, float) else text
        except ValueError:
            expected = {int: "a whole number", float: "a number"}.get(option.base_type, "A,B or a JSON array")
            raise ValueError(f"must be {expected}") from None


def _metavar(option: Option) -> str:
    if option.choices:
        return "{" + ",".join(option.choices) + "}"
    return option.metavar or ("A,B" if option.is_list else _METAVARS.get(option.base_type, "NAME"))


def _help(option: Option) -> str:
    default = "on" if option.default is True else option.default
    if default is REQUIRED:
        return f"{option.help} (required)"
    return f"{option.help} (default: {default})" if default else option.help
