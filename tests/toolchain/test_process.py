import time

import pytest

from tilewright.errors import ToolError
from tilewright.toolchain import run


def test_a_failure_shows_the_end_of_the_output():
    with pytest.raises(ToolError, match=r"sh failed with status 4\.\nthe cause"):
        run(["sh", "-c", "echo the cause >&2; exit 4"])


def test_a_missing_program_is_a_tool_error(tmp_path):
    with pytest.raises(ToolError, match="Cannot start absent"):
        run([tmp_path / "absent"])


def test_an_interrupt_kills_grandchildren(tmp_path):
    def interrupt(line):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(["sh", "-c", "(sleep 0.3; touch survived) & echo started; wait"], cwd=tmp_path, on_line=interrupt)
    time.sleep(0.6)
    assert not (tmp_path / "survived").exists()
