"""What tests in any folder may use."""

import json
from pathlib import Path

REPO = Path(__file__).resolve().parents[1]


def jsonl(*records):
    """Bytes are taken as they are; anything else is written as JSON."""
    return b"".join((item if isinstance(item, bytes) else json.dumps(item).encode()) + b"\n" for item in records)
