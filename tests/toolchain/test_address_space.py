import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces ulimit -v")


def limited(gigabytes, script, folder):
    command = ["sh", "-c", f'ulimit -v {gigabytes << 20}; exec "$0" -c "$1"', sys.executable, script]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


GENERATE = (
    "import sys; from tilewright.cli import main; sys.argv[1:] = 'generate dft -p n=2 -o out'.split(); main()"
)


def test_generate_needs_little_address_space(tmp_path):
    assert limited(2, GENERATE, tmp_path).returncode == 0 and (tmp_path / "out/dft.v").exists()


def test_an_outside_program_that_runs_out_names_the_limit_and_a_value_that_works(tmp_path):
    script = (
        "import sys; from tilewright.toolchain import run; run([sys.executable, '-c', 'bytearray(5 << 30)'])"
    )
    said = limited(4, script, tmp_path).stderr
    assert "failed: it ran out of address space, which `ulimit -v` limits to 4.0 GB" in said
    assert f"ulimit -v {10 << 20}" in said
