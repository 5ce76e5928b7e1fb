"""No Vivado is at hand, so its scripts run under Yosys's Tcl, with its commands replaced by a recorder."""

import pytest
from shipped import small

from tilewright import flow
from tilewright.toolchain import require

RECORDER = """
set argc 1; set argv xc7a35tcpg236-1
set calls [open calls.txt w]
proc unknown {args} {
    puts $::calls $args; flush $::calls
    if {[lindex $args 0] in {read_verilog read_xdc add_files} && ![file exists [lindex $args end 0]]} {
        error "no such file: $args"
    }
    return 1
}
proc exit {status} {puts $::calls "exit $status"; flush $::calls}
source {my ip/%s}
"""


@pytest.mark.parametrize(
    ("script", "last"), [("gemm_vivado.tcl", "exit 0"), ("gemm_package.tcl", "close_project")]
)
def test_a_script_finds_its_files_from_another_folder(script, last, tmp_path):
    flow.generate(small("gemm")[0], tmp_path / "my ip")
    (tmp_path / "recorder.tcl").write_text(RECORDER % script)
    require("yosys").run("-c", "recorder.tcl", cwd=tmp_path)
    calls = (tmp_path / "calls.txt").read_text()
    assert all(word in calls for word in ("gemm.v", "gemm_ooc.xdc", "-part xc7a35tcpg236-1"))
    assert (
        calls.splitlines()[-1] == last and "not tested in Vivado" in (tmp_path / "my ip" / script).read_text()
    )
