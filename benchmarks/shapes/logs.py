"""Logs from six producers, each with its own key order, its own optional fields and some that are undeclared."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from random import Random
from typing import Any
from uuid import UUID

from benchmarks.shapes.vocabulary import Vocabulary

_LEVELS = ["INFO", "DEBUG", "WARN", "ERROR", "FATAL"]
_METHODS = ["GET", "POST", "PUT", "DELETE"]
_STATUSES = [200, 201, 204, 304, 400, 404, 500, 503]
_PRODUCERS = {
    "gateway": ["time", "level", "service", "host", "trace_id", "message", "http", "duration_ms", "user_id"],
    "accounts": ["level", "time", "message", "service", "trace_id", "user_id", "http", "host", "pid"],
    "search": ["service", "host", "time", "trace_id", "level", "duration_ms", "http", "message"],
    "billing": ["time", "message", "logger", "thread", "level", "service", "user_id", "trace_id", "host"],
    "mailer": ["host", "level", "message", "pid", "service", "time", "trace_id", "user_id"],
    "storage": ["message", "http", "trace_id", "duration_ms", "level", "time", "service", "labels"],
}

SCHEMA: dict[str, Any] = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "required": ["time", "level", "service", "trace_id", "message"],
    "properties": {
        "time": {"type": "string", "format": "date-time"},
        "level": {"type": "string", "enum": _LEVELS},
        "service": {"type": "string"},
        "host": {"type": "string"},
        "trace_id": {"type": "string", "format": "uuid"},
        "message": {"type": "string"},
        "user_id": {"type": "integer"},
        "duration_ms": {"type": "number", "minimum": 0},
        "http": {
            "type": "object",
            "required": ["method", "status"],
            "properties": {
                "method": {"type": "string", "enum": _METHODS},
                "path": {"type": "string"},
                "status": {"type": "integer", "minimum": 100, "maximum": 599},
            },
        },
    },
}


def entries(rng: Random) -> Iterator[dict[str, Any]]:
    """About 300 bytes each, with the producers' lines mixed."""
    vocabulary = Vocabulary(rng)
    paths = ["/api/" + name.replace(" ", "/") for name in vocabulary.names(2000, 3)]
    loggers = [name.replace(" ", ".") for name in vocabulary.names(200, 4)]
    templates = [vocabulary.phrase(8, 24).capitalize() for _ in range(500)]
    services, required = list(_PRODUCERS), set(SCHEMA["required"])
    common, now = vocabulary.common, datetime(2025, 1, 1)
    while True:
        now += timedelta(milliseconds=rng.randrange(200))
        service = rng.choice(services)
        values = {
            "time": now.isoformat(timespec="milliseconds") + "Z",
            "level": common(_LEVELS),
            "service": service,
            "host": f"{service}-{rng.randrange(40):02}",
            "trace_id": str(UUID(int=rng.getrandbits(128), version=4)),
            "message": f"{common(templates)}: {vocabulary.phrase(1, 4)} {rng.randrange(100_000)}",
            "user_id": rng.randrange(2_000_000),
            "duration_ms": round(rng.expovariate(0.02), 2),
            "http": {"method": common(_METHODS), "path": common(paths), "status": common(_STATUSES)},
            # The schema declares none of the rest.
            "pid": rng.randrange(32_768),
            "logger": common(loggers),
            "thread": f"worker-{rng.randrange(16)}",
            "labels": {"zone": rng.choice("abc"), "canary": rng.random() < 0.1},
        }
        yield {key: values[key] for key in _PRODUCERS[service] if key in required or rng.random() < 0.85}
