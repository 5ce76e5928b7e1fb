import re
from dataclasses import replace

import pytest
from tiny_designs import adder_design, copy_design

from tilewright.errors import InputError
from tilewright.hls.interface.design import Probe
from tilewright.hls.values.expr import Register
from tilewright.soc import Accelerator, AxiOptions


def test_the_manifest_and_the_verilog_agree():
    accelerator = Accelerator(copy_design(address_bits=40), "mover", AxiOptions(id_bits=3), {"size": 2})
    manifest, verilog = accelerator.manifest, accelerator.verilog
    top = re.search(r"^module mover\(.*?^endmodule", verilog, re.M | re.S)[0]
    declared = re.findall(r"^  (input|output) (?:\[(\d+):0\] )?(\w+);", top, re.M)
    assert manifest["ports"] == {
        name: {"direction": way, "width": int(msb or 0) + 1} for way, msb, name in declared
    }
    assert (manifest["format"], manifest["top"], manifest["parameters"]["address_bits"]) == (1, "mover", 40)
    assert all(name.startswith("mover") for name in re.findall(r"^module (\S+?)\(", verilog, re.M))
    assert "// - size = 2\n" in verilog and "// - output   40  m_axi_araddr\n" in verilog


def test_more_registers_and_probes_move_nothing():
    design = copy_design()
    grown = replace(
        copy_design(address_bits=64),
        registers=(*copy_design(address_bits=64).registers, Register("extra", 0, 9)),
        probes=(*design.probes, Probe("later", "")),
    )
    before, after = ({s.name: s.offset for s in Accelerator(d).registers.slots} for d in (design, grown))
    assert before.items() < after.items()
    assert [before[name] for name in ("control", "irq_status", "status", "rows")] == [0, 0x0C, 0x10, 0x20]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my core", "such as my_core"),
        ("2x", "such as my_2x"),
        ("", "not an identifier"),
        ("x\n", "not an identifier"),
        ("wire", "Verilog keyword"),
        ("float", "C keyword"),
        ("x" * 65, "at most 64"),
    ],
)
def test_unusable_names_are_refused(name, message):
    design = adder_design()
    with pytest.raises(InputError, match=message):
        Accelerator(design, name)
    with pytest.raises(InputError, match=message):
        Accelerator(replace(design, registers=(Register(name, 0, 1),)))
    with pytest.raises(InputError, match=message):
        Accelerator(replace(design, inputs=(replace(design.inputs[0], name=name),)))


def test_a_register_cannot_take_a_name_of_the_control_block():
    with pytest.raises(InputError, match="'Status' is taken"):
        Accelerator(replace(adder_design(), registers=(Register("Status", 0, 1),)))


def test_parameter_text_stays_inside_the_header_comment():
    verilog = Accelerator(adder_design(), parameters={"note": "a\nmodule b;\u2028"}).verilog
    assert '// - note = "a\\nmodule b;\\u2028"\n' in verilog and verilog.isascii()
