import os

import fsspec
import pytest

from pipeline.feed_model import Feed

MONTHS = int(os.environ.get("FEED_MONTHS", 12))


@pytest.mark.parametrize("seed", range(MONTHS))
def test_a_random_month_on_a_local_disk(tmp_path, seed):
    Feed(seed, tmp_path).play(45)


@pytest.mark.parametrize("seed", range(100, 104))
def test_a_random_month_in_a_store_that_has_no_stamps(tmp_path, seed):
    try:
        Feed(seed, tmp_path, "memory://feed").play(30)
    finally:
        fsspec.filesystem("memory").rm("/feed", recursive=True)
