"""Checks each Verilog module of the user's, alone, against its Python model and its stated latency."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tilewright.errors import InputError, ToolError
from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.types import Type
from tilewright.hls.values.verilog_module import VerilogModule, defined_in
from tilewright.hls.values.words import random_words
from tilewright.sim.harness import BENCH
from tilewright.sim.options import Options
from tilewright.sim.scratch import scratch_folder
from tilewright.sim.simulators import build
from tilewright.soc import Accelerator
from tilewright.soc.foreign import joined
from tilewright.soc.rendering import render

TOKENS = 512
SPARE_CYCLES = 64
"""How much later than stated a result is still looked for."""
TOP = "tilewright__module"


class _Seen(NamedTuple):
    """One clock edge at which the module was enabled. `word` has its outputs, or is None if a bit was X."""

    takes: bool
    gives: bool
    word: int | None


def check_modules(accelerator: Accelerator, options: Options) -> list[str]:
    """What is wrong with them, a line each."""
    faults = []
    for foreign in accelerator.foreign:
        if foreign not in defined_in(accelerator.foreign_files):
            raise InputError(
                f"{accelerator.stem} has an Instance of {foreign}, and no file with that module. "
                f'Give it to the node, as in custom(..., files="{foreign}.v").'
            )
        if isinstance(module := foreign.declared, VerilogModule):
            faults += [f"{module.line}: {fault}" for fault in _faults(accelerator, module, options)][:1]
    return faults


def _stimulus(module: VerilogModule, seed: int) -> list[np.ndarray]:
    """A column for each input word: full-range data, among which are small values and the ends of the range."""
    rng, columns = np.random.default_rng(seed), []
    for type in (port.scalar for port in module.inputs.values() for _ in range(port.words)):
        words = to_bits(random_words(rng, type, (TOKENS,)), type).astype(object)
        special = rng.choice(np.array([type.low, type.high, 0, min(1, type.high)], object), TOKENS)
        small = words >> rng.integers(0, type.width, TOKENS).astype(object)
        columns.append(np.choose(rng.integers(0, 8, TOKENS).clip(0, 2), [special, small, words]))
    return columns


def _packed(columns: Sequence[np.ndarray], ports: Mapping[str, Type]) -> list[int]:
    widths = [type.width for type in ports.values() for _ in range(type.words)]
    starts = np.cumsum([0, *widths]).tolist()
    fields = [c % (1 << w) << start for c, w, start in zip(columns, widths, starts, strict=False)]
    return np.sum(fields, axis=0).tolist()


def _shown(word: int | None, ports: Mapping[str, Type]) -> str:
    if word is None:
        return "X"
    parts = []
    for name, type in ports.items():
        values = [
            ((word >> n * type.width) - type.low) % (1 << type.width) + type.low for n in range(type.words)
        ]
        parts.append(f"{name} = {values if type.shape else hex(values[0]) if type.is_float else values[0]}")
        word >>= type.bits
    return ", ".join(parts)


def _printed(
    accelerator: Accelerator, module: VerilogModule, inputs: list[int], options: Options
) -> list[list[str]]:
    cycles = (TOKENS if module.ready else 1) * (module.latency + 8) + 4 * (
        TOKENS + SPARE_CYCLES + module.latency
    )
    facts = {"module": module, "top": TOP, "tokens": TOKENS, "cycles": cycles}
    sides = {"taken": module.inputs, "given": module.outputs}
    facts |= {side: sum(type.bits for type in ports.values()) for side, ports in sides.items()}
    bench = render("module.v", accelerator, None, BENCH.with_name("templates"), **facts)
    try:
        built = build(options.simulator, {"modules.v": joined(module.files), "bench.v": bench}, TOP)
    except ToolError as error:
        raise InputError(
            f"{module.line}: {module.name} does not compile with the ports that are declared here.\n{error}"
        ) from None
    lines: list[str] = []
    with scratch_folder(None) as folder:
        (folder / "inputs.hex").write_text("".join(f"{word:x}\n" for word in inputs))
        built.run(BENCH / "tilewright_module.py", folder, seed=options.seed, on_line=lines.append)
    return [line.split() for line in lines if line.startswith(("BITS ", "EDGE "))]


def _faults(accelerator: Accelerator, module: VerilogModule, options: Options) -> Iterator[str]:
    name, columns = module.name, _stimulus(module, options.seed)
    results, specified = module.run(columns)
    inputs, expected = _packed(columns, module.inputs), _packed(results, module.outputs)
    lines, types = _printed(accelerator, module, inputs, options), {**module.inputs, **module.outputs}
    for _, port, bits in (line for line in lines if line[0] == "BITS"):
        if int(bits) != types[port].bits:
            yield f"the port {port} of {name} has {bits} bits, and is declared as {types[port]}"
    edges = [
        _Seen(takes == "1", gives == "1", None if set(word) & set("xXzZ") else int(word, 16))
        for _, takes, gives, word in (line for line in lines if line[0] == "EDGE")
    ]
    taken, given = ([n for n, edge in enumerate(edges) if edge[side]] for side in (0, 1))

    def wrong(times: Sequence[int]) -> list[int]:
        """The tokens whose results are not there at `times`."""
        return [
            n for n, time in enumerate(times[:TOKENS]) if specified[n] and edges[time].word != expected[n]
        ]

    if module.valid:
        if len(given) != TOKENS:
            yield f"{name} gave {len(given)} results for {len(taken)} inputs, in {len(edges)} cycles"
            return
        waits = {late - early for early, late in zip(taken, given, strict=True)}
        if max(waits) > module.latency or (not module.ready and waits != {module.latency}):
            seen = max(waits, key=lambda wait: wait if module.ready else abs(wait - module.latency))
            yield f"{name} takes {seen} cycles, and its latency is declared as {module.latency}. Write latency={seen}"
    elif wrong(given := [time + module.latency for time in taken]):
        for latency in range(module.latency + SPARE_CYCLES):
            if not wrong([time + latency for time in taken]):
                yield (
                    f"{name} takes {latency} cycles, and its latency is declared as {module.latency}. "
                    f"Write latency={latency}"
                )
    if missed := wrong(given):
        first = missed[0]
        actual, due = (_shown(word, module.outputs) for word in (edges[given[first]].word, expected[first]))
        yield (
            f"{name} differs from its model in {len(missed)} of {TOKENS} trials. For "
            f"{_shown(inputs[first], module.inputs)}, the Verilog gives {actual} and the model {due}"
        )
