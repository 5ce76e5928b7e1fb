"""Runs a Verilog bench that a test wrote itself, under Icarus, on nothing but the text of a design."""

from tilewright.toolchain import require, run


def printed(folder, verilog, bench):
    """The numbers on each line that the module `bench` prints."""
    (folder / "all.v").write_text(f"{verilog}\n{bench}")
    icarus = require("icarus")
    icarus.run("-g2005", "-s", "bench", "-o", "all.vvp", "all.v", cwd=folder)
    lines = run(["vvp", "-n", "all.vvp"], cwd=folder, env=icarus.env).splitlines()
    return [[int(word) for word in line.split()] for line in lines if "$finish" not in line]
