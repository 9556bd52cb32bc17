import gzip
import hashlib

import pytest

import cdm_jsonl as cj

MD5 = "cdm_jsonl.pipeline.preprocessors"


@pytest.mark.parametrize(
    ("form", "encoding"),
    [
        ("MD5(a.jsonl.gz)= {}", "utf-8"),
        ("MD5 (other name) = {}\r\n", "utf-8"),
        ("{}  a.jsonl.gz\nmore", "utf-8"),
        ("\n  {} *a.jsonl.gz", "utf-8-sig"),
        ("{}", "utf-16"),
    ],
)
def test_sidecar_forms_and_the_digest_of_stored_bytes(project, form, encoding):
    stored = gzip.compress(project.lines(1))
    project.put_bytes("events/a.jsonl.gz", stored)
    project.put_bytes("events/a.jsonl.gz.md5", form.format(hashlib.md5(stored).hexdigest().upper()).encode(encoding))
    assert project.run(preprocessors_module=MD5).row_counts == {"events": 1}


def test_sidecar_failures(project):
    for name, sidecar in [("a", None), ("b", b" \n"), ("c", b"\x80"), ("d", b"0" * 33)]:
        project.put(f"events/{name}.jsonl", 1)
        if sidecar:
            project.put_bytes(f"events/{name}.jsonl.md5", sidecar)
    missing, empty, unreadable, malformed = project.run(preprocessors_module=MD5).rejected["error_detail"].to_pylist()

    assert missing == f"Missing MD5 sidecar file for events/a.jsonl: {project.input}/events/a.jsonl.md5"
    assert empty == "Empty MD5 sidecar file for events/b.jsonl"
    assert unreadable.startswith("Failed to read MD5 sidecar file for events/c.jsonl: ")
    assert malformed == f"Invalid MD5 sidecar content for events/d.jsonl: {'0' * 33!r}"


def test_the_file_item(project):
    plain = project.put("events/a b.jsonl", 1)
    packed = project.put_bytes("events/b.jsonl.gz", gzip.compress(project.lines(2)))
    project.hooks("""
        def keep(item):
            keep.items.append(item)
            return item
        keep.items = []
        FILE_PREPROCESSORS = [keep]
    """)
    settings = project.settings()
    cj.run_jsonlines_pipeline(settings)
    first, second = settings.get_file_preprocessors()[0].items

    assert first.pop("modification_date").timestamp() == pytest.approx(plain.stat().st_mtime, abs=1e-3)
    assert first.pop("mime_type").startswith("application/")
    assert first == {
        "file_name": "a b.jsonl",
        "relative_path": "events/a b.jsonl",
        "file_url": plain.as_uri(),
        "size_in_bytes": plain.stat().st_size,
    }
    assert first.local_file_path == str(plain)
    assert first.fsspec.exists(first.local_file_path)
    assert second["encoding"] == "gzip"
    assert second.read_bytes() == packed.read_bytes()
    with second.open("rt", encoding="utf-8") as text, second.open(compression="disable") as stored:
        assert (text.read(), stored.read()) == ('{"id": 2}\n', packed.read_bytes())


def test_chains_per_entity_skip_substitute_and_fail(project):
    project.schemas["plain"] = project.schemas["events"]
    for number, name in enumerate(["content", "fail", "keep", "skip", "swap", "wrong"]):
        project.put(f"events/{name}.jsonl", number)
    project.put("plain/skip.jsonl", 7)
    other = project.put("other.txt", 40)
    project.hooks(f"""
        def first(item):
            name = item["file_name"].removesuffix(".jsonl")
            if name == "fail":
                raise KeyError
            return {{
                "content": {{**item, "file_content": item.read_bytes().replace(b"0", b"10")}},
                "swap": {{**item, "file_url": {other.as_uri()!r}}},
                "skip": None,
                "wrong": True,
            }}.get(name, item)

        def second(item):
            second.seen.append(item.read_bytes())
            return item

        second.seen = []
        FILE_PREPROCESSORS = {{"events": [first, second]}}
    """)
    settings = project.settings()
    result = cj.run_jsonlines_pipeline(settings)

    assert project.ids() == [10, 2, 40]
    assert settings.get_file_preprocessors("events")[1].seen == [project.lines(number) for number in (10, 2, 40)]
    assert settings.get_file_preprocessors("plain") == ()
    assert project.rows("plain") == [{"id": 7, "note": None}]
    assert result.load_errors == [
        "File pre-processing failed for events/fail.jsonl: KeyError()",
        "File pre-processing failed for events/wrong.jsonl: A pre-processor must return a file item or None, not bool",
    ]
    assert len(project.run().already_loaded) == 4
    assert project.ids() == [10, 2, 40]


def test_an_item_of_another_class_is_read_through_its_own_open(project):
    project.put("events/a.jsonl", 1)
    project.hooks("""
        import io

        class Decrypted(dict):
            def open(self, mode, compression):
                return io.BytesIO(b'{"id": 5}')

        FILE_PREPROCESSORS = {"events": Decrypted}
    """)
    project.run()
    assert project.ids() == [5]
