"""The Verilator warnings that generated Verilog waives, for its own lines only."""

WAIVERS = {
    "DECLFILENAME": "one file holds every module",
    "UNUSEDSIGNAL": "named copies are kept for waveforms, and some bus inputs and carry bits are not needed",
    "WIDTHEXPAND": "narrow operands are extended by the language's rules; nothing is truncated unseen",
    "UNSIGNED": "a comparison with zero that a parameter makes constant is left to synthesis",
    "CMPCONST": "so is one with the largest value",
    "VARHIDDEN": "a signal may have the name of the instance that it is in",
}


def with_waivers(verilog: str) -> str:
    """`verilog` between comments that switch `WAIVERS` off and then put the user's own settings back."""
    lines = [f"/* verilator lint_off {name} */  // {why}\n" for name, why in WAIVERS.items()]
    return f"/* verilator lint_save */\n{''.join(lines)}\n{verilog}\n/* verilator lint_restore */\n"
