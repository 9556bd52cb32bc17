"""gs:// URLs: the real gcsfs, against a stand-in for the JSON API on the loopback interface."""

import gzip
import json
import os
import re

import pytest

import cdm_jsonl as cj
from common import jsonl
from fronts.servers import answering, web_server
from fronts.support import SCHEMA, ids

# Read when gcsfs is imported. Otherwise it would also ask Google about the bucket, whatever the endpoint.
os.environ["GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT"] = "false"

IDS = list(range(20_000))
PLAIN = jsonl(*({"id": number} for number in IDS))
PACKED = gzip.compress(PLAIN)


@pytest.mark.parametrize(
    ("stored", "always_decodes", "loads"),
    [(PLAIN, False, True), (PACKED, False, True), (PACKED[:9000], False, False), (PACKED, True, False)],
    ids=["plain", "gzip", "cut gzip", "decoded on the way"],
)
def test_an_object_gives_all_rows_or_a_failed_file(stored, always_decodes, loads):
    is_encoded = stored is not PLAIN
    facts = {"kind": "storage#object", "bucket": "lake", "name": "a.jsonl", "size": str(len(stored)), "generation": "7"}
    facts |= {"contentEncoding": "gzip"} if is_encoded else {}

    def answer(request):
        if "alt=media" not in request.path:
            found = facts if "/o/a.jsonl" in request.path else {"kind": "storage#objects"}
            return 200, {"Content-Type": "application/json"}, json.dumps(found).encode()
        if is_encoded and (always_decodes or "gzip" not in request.headers.get("Accept-Encoding", "")):
            return 200, {}, PLAIN  # whatever range was asked for
        first, last = re.findall(r"\d+", request.headers.get("Range", f"0-{len(stored)}"))
        return 206, {"Content-Encoding": "gzip" if is_encoded else None}, stored[int(first) : int(last) + 1]

    with web_server(answering(answer)) as url:
        options = {"endpoint_url": url, "token": "anon", "project": "tests"}
        result = cj.read("gs://lake/a.jsonl", SCHEMA, storage_options=options)
    assert (ids(result), len(result.failed_files)) == ((IDS, 0) if loads else ([], 1))
