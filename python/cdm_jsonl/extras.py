"""The optional packages, each installed by an extra of this one."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Around the imports of an optional package: if one fails, the error says what to install."""
    try:
        yield
    except ImportError as error:
        advice = f"Install it with: pip install 'cdm_jsonl[{extra}]'"
        raise ImportError(f"{feature} needs the extra {extra!r} ({error}). {advice}", name=error.name) from None
