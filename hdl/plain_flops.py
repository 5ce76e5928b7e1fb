"""Keeps synthesis from using the flip-flops' own set and reset pins.

All the flip-flops of an ECP5 tile share one such pin. In a large pipeline nearly every tile holds some that have none,
so the placer finds room for the few that have one only far from their logic.
"""

import re

_CONSTANT = r"(?P<width>\d+)'h(?P<value>[0-9a-f]+)"
_CHOICES = [
    (re.compile(rf"(?<== )(?P<select>[^?;\n]+) \? {_CONSTANT} : (?P<other>[^?;\n]+);"), "{0}"),
    (re.compile(rf"(?<== )(?P<select>[^?;\n]+) \? (?P<other>[^?;\n]+) : {_CONSTANT};"), "~{0}"),
]


def with_plain_flops(verilog: str) -> str:
    """`verilog` with gates for each multiplexer that has a constant input, from which Yosys would infer that pin."""
    for choice, chosen in _CHOICES:

        def gates(found: re.Match[str], chosen: str = chosen) -> str:
            mask = f"{{{found['width']}{{{chosen.format(found['select'])}}}}}"
            value = int(found["value"], 16)
            constant = f" | {mask} & {found['width']}'h{found['value']}" if value else ""
            return f"~{mask} & {found['other']}{constant};"

        verilog = choice.sub(gates, verilog)
    return verilog
