"""The part of the event contract that a JSON Schema cannot state."""

from datetime import datetime


def arrives_after_it_occurs(event: dict[str, str]) -> None:
    if datetime.fromisoformat(event["arrived_at"]) < datetime.fromisoformat(event["occurred_at"]):
        raise ValueError("the event arrived before it occurred")
