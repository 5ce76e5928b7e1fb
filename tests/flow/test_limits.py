"""Past each limit comes a refusal that names it, before any hardware is built or any large array is made."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.past_limits import CASES
from tilewright import flow
from tilewright.cli.commands import app
from tilewright.errors import InputError
from tilewright.flow.sources import find_generator
from tilewright.formats import Layout, read_array, read_table
from tilewright.formats.config import read_config
from tilewright.hls import Index, Register, Signed, design, kernel, repeat

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def refused(work, message):
    def attempt():
        with pytest.raises(InputError, match=message):
            work()

    assert peak_bytes(attempt) < 8 << 20


@pytest.mark.parametrize("limit", CASES)
def test_a_command_past_a_limit_names_it_and_writes_nothing(limit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, CASES[limit].prepare(tmp_path))
    assert result.exit_code == 2 and CASES[limit].message in result.output, result.output
    assert {path.name for path in tmp_path.iterdir()} == set(CASES[limit].files)


@pytest.mark.parametrize("name", flow.list_designs())
def test_every_number_has_a_limit_that_is_documented_and_kept(name):
    fields = find_generator(name).parameters.model_json_schema()["properties"]
    numbers = {
        key: option
        for key, field in fields.items()
        for option in field.get("anyOf", [field])
        if option.get("type") == "integer"
    }
    assert numbers
    for key, field in numbers.items():
        most = max(field["enum"]) if "enum" in field else field["maximum"]
        assert re.search(rf"^\| \[`{name}`\].*`{key}` {most:,}\b(?!,\d)", PAGE, re.M), (key, most)
        for value in (most + 1, 10**30, -1):
            refused(lambda: flow.build(name, {key: value}), key)  # noqa: B023


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("gemm", {"m": 65536}, "from 1 to 65535"),
        ("gemm", dict.fromkeys("mnk", 65535), "may use 1,073,741,824"),
        ("conv", {"height": 4095, "width": 4095, "in_channels": 4095}, "at most"),
    ],
)
def test_a_job_that_is_too_large_is_refused(name, settings, message):
    accelerator = flow.build(name)
    refused(lambda: flow.model(accelerator, {}, settings), message)


@pytest.mark.parametrize(
    ("width", "frac", "count", "message"),
    [
        (10**10, 0, 1, "at most 4,096 bits"),
        (8, -(10**10), 1, "as many fraction bits"),
        (8, 0, 10**8, "at most 65,536 elements"),
        (4000, 0, 20, "would have 10,000 bytes, and may have 4,096"),
    ],
)
def test_a_type_that_is_too_large_is_refused(width, frac, count, message):
    def build():
        token = Signed(width, frac)[count]

        @kernel
        def double(x: token):
            return x + x

        flow.build(double)

    refused(build, message)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Signed(8.5), "must be whole numbers"),
        (lambda: Signed(8)["4"], "must be whole numbers"),
        (lambda: Register("r", 5, 1), "cannot run from 5 to 1"),
        (lambda: Register("r", 0, 9, multiple=3), "a power of two, such as 4, not 3"),
        (lambda: Register("r", 0, 9, multiple=0), "a power of two, such as 4, not 0"),
        (lambda: Index(0), "at least 1 value, not 0"),
        (lambda: Index(most=-1), "at least 1 value, not -1"),
        (lambda: flow.build(squaring(2.5)), "ii must be a whole number"),
    ],
)
def test_a_size_that_makes_no_sense_is_refused(make, message):
    refused(make, message)


def test_sizes_may_be_numpy_integers():
    assert (Signed(np.int64(64)).low, Signed(np.int8(70)).high) == (-(2**63), 2**69 - 1)
    assert Register("r", np.int8(-3), np.array([200]).max()).type == Signed(9)


def squaring(ii):
    @kernel(ii=ii)
    def fourth(x: Signed(8)):
        return x * x * x * x

    return fourth


def test_a_long_interval_takes_no_memory_and_its_cycles_pass_32_bits():
    slow, tokens, found = squaring(4096), 600_000, []
    assert peak_bytes(lambda: found.append(flow.model(slow, {"x": np.ones(tokens, np.int8)}))) < 64 << 20
    assert found[0].predicted_cycles == pytest.approx(4096 * tokens, rel=0.001)


def test_the_largest_rate_change_has_a_default_job():
    @design
    def held(x: Signed(8)):
        return repeat(x, 1 << 20)

    assert flow.model(held).outputs["y"].shape == (4 << 20,)


@pytest.mark.parametrize(
    ("file", "size", "read"),
    [
        ("x.npy", 2 << 30, lambda path: read_array([path], Layout(rank=2))),
        ("x.cs16", 2 << 30, lambda path: read_array([path], Layout((2,), complex=True))),
        (
            "x.sigmf-data",
            2 << 30,
            lambda path: read_array([path.with_suffix(".sigmf-meta")], Layout((2,))),
        ),
        ("x.csv", 128 << 20, lambda path: read_array([path], Layout(rank=2))),
        ("taps.txt", 128 << 20, read_table),
        ("job.toml", 128 << 20, read_config),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_too_large_is_refused_unread(file, size, read, tmp_path):
    with (tmp_path / file).open("wb") as sparse:
        sparse.truncate(size + 1)
    refused(lambda: read(tmp_path / file), f"has {size + 1:,} bytes, and at most {size:,} are read")


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("gemm", {"a": (200, 64), "b": (64, 64)}),
        ("farrow", {"x": (50_000, 2), "delay": (50_000,)}),
        ("dft", {"x": (3000, 16, 2)}),
        ("color_detect", {"x": (100, 640, 4)}),
        ("conv", {"x": (16, 32, 16), "w": (16, 16, 3, 3)}),
    ],
)
def test_ten_times_the_data_takes_at_most_about_ten_times_the_memory(name, shapes):
    accelerator, peaks = flow.build(name), []
    for times in (1, 10):
        inputs = {
            port: np.ones((shape[0] * (1 if port in "bw" else times), *shape[1:]), np.int8)
            for port, shape in shapes.items()
        }
        peaks.append(peak_bytes(lambda: flow.model(accelerator, inputs)))  # noqa: B023
    assert peaks[0] < peaks[1] < 11 * peaks[0]
