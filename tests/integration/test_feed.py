"""A nightly feed on MinIO."""

import pytest

import cdm_jsonl as cj
from pipeline.feed_model import Feed


@pytest.fixture
def remote(project, bucket, proxy):
    options = bucket.options(proxy.port)
    project.options |= {"input_dir": f"{bucket.url}/in", "output_dir": f"{bucket.url}/out", "storage_options": options}
    return project


def ids(bucket):
    return sorted(cj.open_dataset(f"{bucket.url}/out/lab", bucket.options())["events"]["id"].to_pylist())


def reads_of_input(proxy):
    return [
        head for head in proxy.requests if head.startswith("GET") and "/in/events/" in head.split()[1].split("?")[0]
    ]


@pytest.mark.parametrize("seed", [1, 6])
def test_a_random_month(tmp_path, bucket, seed):
    Feed(seed, tmp_path, bucket.url, storage_options=bucket.options()).play(25)


def test_known_files_are_not_read_and_a_large_new_one_is_read_once(remote, bucket, proxy):
    for number in range(5):
        bucket.put(f"in/events/{number}.jsonl", remote.lines(number))
    remote.run()
    assert len(reads_of_input(proxy)) == 5
    proxy.requests.clear()
    assert (len(remote.run().already_loaded), reads_of_input(proxy)) == (5, [])

    bucket.put("in/events/large.jsonl", remote.lines({"id": 5, "note": "x" * 100_000}))
    remote.run()
    start, whole = reads_of_input(proxy)
    assert "bytes=0-16383" in start and "large" in whole


@pytest.mark.parametrize(
    ("method", "word"), [("PUT", "lab/events"), ("PUT", "_load_info"), ("PUT", "retired"), ("DELETE", "lab/events")]
)
def test_a_swap_that_is_cut_off_leaves_the_old_rows_or_the_new(remote, bucket, proxy, method, word):
    bucket.put("in/events/a.jsonl", remote.lines(1))
    bucket.put("in/events/b.jsonl", remote.lines(2))
    remote.run()
    bucket.put("in/events/a.jsonl", remote.lines(3))
    proxy.cut(method, word, "request", 0)
    try:
        remote.run(on_changed_file="replace")
    except cj.PipelineError:
        assert ids(bucket) == [1, 2]
    else:
        assert ids(bucket) == [2, 3]
    assert proxy.cuts
    proxy.allowance = lambda head: None
    remote.run(on_changed_file="replace")
    assert ids(bucket) == [2, 3]
    assert not any(name.endswith(".00000.parquet") and "/00000001-" in name for name in bucket.names("out/lab/events"))


@pytest.mark.parametrize("rival", ["compact", "undo"])
def test_a_run_that_loses_the_commit_to_a_rival_publishes_nothing(remote, bucket, proxy, rival):
    for name, records in [("a", [1]), ("b", [2]), ("c", [4])]:
        bucket.put(f"in/events/{name}.jsonl", remote.lines(*records))
        remote.run()
    bucket.put("in/events/a.jsonl", remote.lines(3))
    pending = [getattr(cj.open_dataset(f"{bucket.url}/out/lab", bucket.options()), rival)]
    proxy.allowance = lambda head: head.startswith("PUT") and pending and pending.pop()() and None
    with pytest.raises(cj.PipelineError, match="Another run committed"):
        remote.run(on_changed_file="replace")
    assert ids(bucket) == ([1, 2, 4] if rival == "compact" else [1, 2])
    remote.run(on_changed_file="replace")
    assert ids(bucket) == [2, 3, 4]
