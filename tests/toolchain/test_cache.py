import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tilewright.errors import ToolError
from tilewright.toolchain import cached, digest


def test_parallel_callers_fill_a_folder_once(tmp_path):
    calls = []

    def fill(folder):
        calls.append(folder)
        time.sleep(0.1)
        (folder / "result").write_text("whole")

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: (cached(tmp_path / "entry", fill) / "result").read_text(), range(4)))
    assert (len(calls), seen) == (1, ["whole"] * 4)


def test_an_interrupted_fill_is_thrown_away(tmp_path):
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached(tmp_path / "entry", interrupted)
    folder = cached(tmp_path / "entry", lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists() and not (folder / "half").exists()


def test_an_unusable_cache_names_the_variable(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ToolError, match="Set TILEWRIGHT_CACHE"):
        cached(tmp_path / "file" / "entry", print)


def test_digest_keeps_its_parts_apart():
    assert digest("ab", "c") != digest("a", "bc")
