"""The middle step on other processes, as a cluster would do it."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import pyarrow.parquet as pq

from cdm_jsonl.dataset.state import State
from cdm_jsonl.pipeline.output_folder import join_errors
from cdm_jsonl.pipeline.selection import Selection
from cdm_jsonl.pipeline.work import Target, process_files


def test_a_fresh_process_can_do_a_share_of_the_files(project):
    project.put("events/a.jsonl", 1, "{a")
    project.put("events/b.jsonl", 2, "{b")
    project.hooks("FILE_PREPROCESSORS = [lambda item: item]")
    plan = project.settings().plan
    files = [read.file for read in Selection(plan, State()).decide(()).reads]
    shares = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for number, file in enumerate(files):
            (scratch := project.root / f"share{number}").mkdir()
            shares.append(pool.submit(process_files, plan, [file], scratch, Target("lab", str.upper)).result())

    parts = [part for share in pickle.loads(pickle.dumps(shares)) for part in share.parts]
    assert [pq.read_table(part["path"])["ID"].to_pylist() for part in parts if part["table"] == "events"] == [[1], [2]]
    errors = pq.read_table(join_errors([part for part in parts if part["table"] == "_errors"], project.root))
    assert errors["source_file"].to_pylist() == ["events/a.jsonl", "events/b.jsonl"]
