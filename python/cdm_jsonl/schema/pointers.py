"""JSON pointers (RFC 6901)."""


def escape(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def split(pointer: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:]]
