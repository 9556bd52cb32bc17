"""Compression, damaged archives, and which files count as data."""

import bz2
import gzip
import lzma
import struct
import zlib
from compression import zstd
from functools import partial
from itertools import pairwise
from random import Random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cdm_jsonl as cj
from cdm_jsonl import _native
from engine.loading import ITEM, codes, collect, column, ids, jsonl, native_job, native_sources, read

COMPRESSORS = {
    "gzip": partial(gzip.compress, compresslevel=1),
    "zstd": partial(zstd.compress, options={zstd.CompressionParameter.checksum_flag: 1}),
    "bzip2": bz2.compress,
    "xz": partial(lzma.compress, preset=0),
}
each_compressor = pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)


def items(numbers):
    return jsonl({"id": number} for number in numbers)


def bgzip_block(content):
    deflated = zlib.compress(content, wbits=-15)
    header = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(deflated) + 25)
    return header + deflated + struct.pack("<II", zlib.crc32(content), len(content))


@each_compressor
@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz", "A.JSONL.ZST"])
def test_compression_is_known_by_content_not_name(tmp_path, compress, name):
    (tmp_path / name).write_bytes(compress(items(range(5))))
    assert ids(cj.read(tmp_path, ITEM)) == list(range(5))


@pytest.mark.parametrize("content", [items([1]), b""])
def test_a_plain_file_named_as_an_archive(tmp_path, content):
    (tmp_path / "a.jsonl.gz").write_bytes(content)
    result = cj.read(tmp_path, ITEM)
    assert result.ok
    assert ids(result) == ([1] if content else [])


@each_compressor
def test_every_member_is_read_even_when_a_line_spans_two(compress):
    content = items(range(100))
    result = read(compress(content[:503]) + compress(b"") + compress(content[503:]))
    assert result.ok
    assert ids(result) == list(range(100))


def test_zstd_with_a_long_window():
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    content = compressor.compress(items([1, 2])) + compressor.flush()
    assert content[5] >> 3 == 31 - 10  # the frame's window descriptor
    assert ids(read(content)) == [1, 2]


def test_the_old_lzma_format():
    assert ids(read(lzma.compress(items([1, 2, 3]), lzma.FORMAT_ALONE))) == [1, 2, 3]


@pytest.mark.parametrize(("codec", "suffix"), [("LZ4", "lz4"), ("Snappy", "snappy"), ("Brotli", "br")])
def test_a_codec_that_is_not_read_is_named(tmp_path, codec, suffix):
    path = tmp_path / f"a.jsonl.{suffix}"
    path.write_bytes(pa.compress(items([1, 2, 3]), codec.lower(), asbytes=True))
    result = cj.read(path, ITEM)
    assert (ids(result), codes(result)) == ([], {None: "file"})
    assert codec in result.files[0]["error"]


def test_bgzip():
    content = items(range(1000))
    blocks = [bgzip_block(content[start : start + 999]) for start in range(0, len(content), 999)]
    assert ids(read(b"".join(blocks) + bgzip_block(b""))) == list(range(1000))


@pytest.mark.parametrize("padding", [1, 512, 3_000_000])
def test_zero_padded_gzip(padding):
    result = read(gzip.compress(items([1])) + bytes(padding) + gzip.compress(items([2])) + bytes(padding))
    assert result.ok
    assert ids(result) == [1, 2]


def test_zstd_that_starts_with_a_skippable_frame():
    skippable = struct.pack("<II", 0x184D2A50, 4) + b"pzst"
    assert ids(read(skippable + zstd.compress(items([1])))) == [1]


@each_compressor
def test_utf16_inside_an_archive(compress):
    assert ids(read(compress(items([1, 2]).decode().encode("utf-16")))) == [1, 2]


def test_a_source_that_gives_one_byte_at_a_time():
    class Trickle:
        def __init__(self, content):
            self.bytes = iter(content)

        def read(self, size=-1):
            return bytes([next(self.bytes)]) if size and self.bytes.__length_hint__() else b""

    content = items([1, 2]).replace(b"\n", b"\r\n")
    for stored in (
        content,
        content.decode().encode("utf-16"),
        *(compress(content) for compress in COMPRESSORS.values()),
    ):
        result = cj.read(Trickle(stored), ITEM)
        assert (ids(result), result.counts["lines"]) == ([1, 2], 2)


@each_compressor
def test_an_archive_cut_anywhere_loads_nothing(compress):
    archive = compress(items(range(20)))
    for length in range(10, len(archive)):
        result = read(archive[:length])
        assert (ids(result), codes(result)) == ([], {None: "file"}), length


@each_compressor
def test_data_after_an_archive_is_not_ignored(compress):
    assert codes(read(compress(items([1])) + items(range(2, 9)))) == {None: "file"}


def cut(archive):
    return archive[:-5]


def flipped(archive):
    return archive[:-12] + bytes([archive[-12] ^ 0x55]) + archive[-11:]


@each_compressor
@pytest.mark.parametrize("damage", [cut, flipped])
@pytest.mark.parametrize("threads", [1, 3])
def test_late_damage_takes_back_every_trace_of_the_file(tmp_path, compress, damage, threads):
    lines = b"".join(b'{"id": %d, "extra": 1}\n{"id": "bad"}\n' % number for number in range(10_000))
    contents = items([-1]), damage(compress(lines[:-9000]) + compress(lines[-9000:])), items([-2]) + b"x\n"
    job = native_job(chunk_bytes=4096, threads=threads)
    in_memory = collect(job, *contents)
    outcome, parts = job.write(native_sources(*contents), tmp_path)
    on_disk = (
        outcome,
        {
            name: pa.concat_tables(pq.read_table(part["path"]) for part in parts if part["table"] == name)
            for name in ("t", "_rejected", "_errors")
        },
    )
    for outcome, tables in (in_memory, on_disk):
        assert column(tables["t"], "id") == [-1, -2]
        assert tables["_rejected"].select(["source_file", "line_no", "raw_record"]).to_pylist() == [
            {"source_file": "1.jsonl", "line_no": None, "raw_record": None},
            {"source_file": "2.jsonl", "line_no": 2, "raw_record": "x"},
        ]
        assert column(tables["_errors"], "code") == ["file", "malformed_json"]
        assert [(file["lines"], bool(file["error"])) for file in outcome["files"]] == [
            (1, False),
            (0, True),
            (2, False),
        ]
        assert sorted(cause["code"] for cause in outcome["causes"]) == ["file", "malformed_json"]
        assert not any(outcome["undeclared"].values())
        assert outcome["row_counts"]["t"] == 2


def test_damage_after_several_row_groups_were_written(tmp_path):
    block = gzip.compress(jsonl({"id": number, "name": "x" * 1000} for number in range(1000)))
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / "a.jsonl").write_bytes(items([1]))
    (folder / "b.jsonl.gz").write_bytes(cut(block * 100))
    (folder / "c.jsonl.gz").write_bytes(block * 40)
    result = cj.convert(folder, ITEM, tmp_path / "out.parquet")
    assert result.status == "completed with errors"
    assert column(pq.read_table(tmp_path / "out.parquet", columns=["id"]), "id") == [1, *list(range(1000)) * 40]
    assert column(pq.read_table(tmp_path / "_rejected/out.parquet"), "line_no") == [None]


def test_an_unreadable_file_costs_only_itself(tmp_path):
    (tmp_path / "a.jsonl").symlink_to(tmp_path / "gone")
    (tmp_path / "b.jsonl").write_bytes(items([1]))
    result = cj.read(tmp_path, ITEM)
    assert (ids(result), codes(result), result.status) == ([1], {None: "file"}, "completed with errors")


def test_sidecars_and_copies_are_not_data(tmp_path):
    copies = ["a.jsonl.bak", "a.jsonl.part", "a.jsonl.tmp", "a.jsonl~"]
    for name in ["a.jsonl", "a.jsonl.md5", "a.jsonl.sha256", *copies]:
        (tmp_path / name).write_bytes(items([1]))
    result = cj.read(tmp_path, ITEM)
    assert ids(result) == [1]
    assert sorted(path.rpartition("/")[2] for path in result.skipped_files) == copies


def test_a_file_beside_its_archive_is_refused(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(items([1]))
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(items([1])))
    with pytest.raises(ValueError, match=r"a\.jsonl and .*a\.jsonl\.gz"):
        cj.read(tmp_path, ITEM)


def test_files_load_in_path_order_and_no_line_spans_two(tmp_path):
    for number in reversed(range(300)):
        content = items([number]).rstrip()
        (tmp_path / f"{number:03}.jsonl").write_bytes(gzip.compress(content) if number % 3 else content)
    result = cj.read(tmp_path, ITEM, threads=4, provenance=True)
    assert ids(result) == list(range(300))
    assert column(result.table, "_line_no") == [1] * 300


@pytest.mark.parametrize("seed", range(5))
def test_the_merged_counts_of_any_split_are_those_of_one_run(seed):
    chance = Random(seed)
    lines = ['{"id": 1}', '{"id": "x"}', "{}", '{"Id": 1}', '{"id": 2, "a": 1}', '{"id": 3, "b": 1}', "[{}]", "{", ""]
    sources = native_sources(*("\n".join(chance.choices(lines, k=chance.randrange(6))) for _ in range(12)))
    cuts = [0, *sorted(chance.sample(range(1, 12), 3)), 12]
    job = native_job()
    merged = _native.merge_counts([job.collect(sources[start:end])[0] for start, end in pairwise(cuts)])
    whole = job.collect(sources)[0]

    assert len(whole["causes"]) > 3
    assert merged == whole
    assert list(merged["undeclared"]["t"]) == list(whole["undeclared"]["t"])
