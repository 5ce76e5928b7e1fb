"""How full the compiler's FIFOs get, from the handshakes in a waveform."""

import tempfile
from collections import defaultdict
from pathlib import Path

from tilewright.hls import Job
from tilewright.sim import Options, Result, simulate
from tilewright.soc import Accelerator


def deepest_fills(accelerator: Accelerator, job: Job) -> tuple[Result, list[int]]:
    """Simulate `job`, and give the most beats that each FIFO on an edge ever held."""
    with tempfile.TemporaryDirectory() as folder:
        waves = Path(folder) / "waves.vcd"
        result = simulate(accelerator, job, Options(waves=waves))
        header, _, changes = waves.read_text().partition("$enddefinitions")

    codes: dict[str, dict[str, str]] = defaultdict(dict)
    scopes = []
    for words in map(str.split, header.splitlines()):
        if words[:1] == ["$scope"]:
            scopes.append(words[2])
        elif words[:1] == ["$upscope"]:
            scopes.pop()
        elif words[:1] == ["$var"] and scopes and "_fifo" in scopes[-1]:
            codes[scopes[-1]][words[4]] = words[3]

    held, deepest, high = dict.fromkeys(codes, 0), dict.fromkeys(codes, 0), set[str]()
    for moment in changes.split("\n#"):
        lines = moment.split("\n")[1:]
        raised = {line[1:] for line in lines if line[:1] == "1"}
        for name, code in codes.items():
            if code["clk"] in raised:
                held[name] += ({code["i__valid"], code["i__ready"]} <= high) - (
                    {code["o__valid"], code["o__ready"]} <= high
                )
                deepest[name] = max(deepest[name], held[name])
        high = (high | raised) - {line[1:] for line in lines if line[:1] == "0"}
    return result, list(deepest.values())
