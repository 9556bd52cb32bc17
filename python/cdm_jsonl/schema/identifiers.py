"""Where `$id` and `$anchor` make a reference lead, within files that hold many schemas."""

from typing import Any, NamedTuple
from urllib.parse import quote, urldefrag, urljoin

from cdm_jsonl._native import join_pointer
from cdm_jsonl.schema.keywords import DEFINITIONS, HOLDS_NAMED_SCHEMAS

Location = tuple[str, str]
"""A file's URI, and a pointer as it is written in one."""

_HOLDS_DATA = {"const", "default", "enum", "example", "examples"}
_HOLDS_NAMES = {*HOLDS_NAMED_SCHEMAS, *DEFINITIONS, "schemas", "responses"}


class _Resource(NamedTuple):
    """A file, or a schema that has an `$id`."""

    uri: str
    location: Location


class Identifiers:
    def __init__(self) -> None:
        self._by_uri: dict[str, Location] = {}
        self._anchors: dict[tuple[Location, str], Location] = {}
        self._around: dict[int, _Resource] = {}

    def add_file(self, uri: str, document: Any) -> None:
        self._by_uri.setdefault(uri, (uri, ""))
        self._add(document, "", "", _Resource(uri, (uri, "")))

    def _add(self, node: Any, pointer: str, key: str, resource: _Resource) -> None:
        if not isinstance(node, dict | list) or id(node) in self._around:
            return
        if isinstance(node, dict):
            resource = self._enter(node, pointer, resource)
        self._around[id(node)] = resource
        for step, child in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(child, dict | list) and (step not in _HOLDS_DATA or key in _HOLDS_NAMES):
                self._add(child, join_pointer(pointer, str(step)), str(step), resource)

    def _enter(self, node: dict[str, Any], pointer: str, resource: _Resource) -> _Resource:
        anchors = [node.get("$anchor"), node.get("$dynamicAnchor")]
        location = (resource.location[0], quote(pointer))
        if isinstance(node.get("$id"), str):
            address, fragment = urldefrag(node["$id"])
            anchors.append(fragment)  # as drafts 6 and 7 write an anchor
            if address:
                resource = _Resource(urljoin(resource.uri, address), location)
                self._by_uri.setdefault(resource.uri, location)
        for anchor in anchors:
            if anchor and isinstance(anchor, str):
                self._anchors.setdefault((resource.location, anchor), location)
        return resource

    def find(self, schema: dict[str, Any]) -> Location | None:
        """Where the `$ref` of a schema in one of the files leads. None if the files know no such name."""
        address, fragment = urldefrag(schema["$ref"])
        resource = self._around.get(id(schema))
        if resource is None:
            return None
        start = self._by_uri.get(urljoin(resource.uri, address)) if address else resource.location
        return None if start is None else self.within(start, fragment)

    def within(self, start: Location, fragment: str) -> Location | None:
        if fragment[:1] in {"", "/"}:
            return start[0], start[1] + fragment
        return self._anchors.get((start, fragment))
