"""From what a user gives to a whole job of packets or video, and back to arrays."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tilewright.errors import CompileError, InputError
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.graph import Counts, Node
from tilewright.hls.graph.counts import (
    AMPLE_TOKENS,
    MOST_TOKENS,
    Traffic,
    count_tokens,
    fitting_frames,
    lengthened,
    shortest_packets,
    steady_state_height,
)
from tilewright.hls.graph.flow_control import check_whole_firings
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.routes import routed
from tilewright.hls.interface.design import Arrays, Job
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.ieee import from_bits
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.types import Words
from tilewright.hls.values.words import as_words, check_names, check_settings, random_words

Stimulus = Callable[[np.random.Generator, tuple[int, ...]], Words]
"""Makes an input's default data: raw words of the given shape."""

BEATS = 1024
FRAME = 24, 61
"""Height and width of the default stimulus: a width that no lane count divides."""


def _ports(nodes: Sequence[Node]) -> dict[Node, StreamPort]:
    return {node: node.port for node in nodes if node.port}


def plan(
    graph: Graph, stimulus: Mapping[str, Stimulus], arrays: Mapping[str, Words], chosen: Settings, seed: int
) -> Job:
    """Completes the arrays and settings that the user gave."""
    whole, registers = graph, graph.registers
    check_names("input", arrays, [port.name for port in _ports(graph.sources).values()])
    check_settings(registers, chosen)
    settings = {register.name: register.default for register in registers} | dict(chosen)
    graph = routed(whole, settings)
    ports, idle = _ports(graph.sources), idle_ports(whole.sources, graph)
    if unread := [name for name in idle if name in arrays and arrays[name].size]:
        raise InputError(
            f"With these settings, input {unread[0]} leads to no output. Leave it out, or choose its way."
        )
    words = {node: _checked(port, arrays[port.name]) for node, port in ports.items() if port.name in arrays}
    known = {node: ports[node].counts(array) for node, array in words.items()}
    # One token beside a longer input is a constant.
    known = {node: counts for node, counts in known.items() if math.prod(counts) > 1} or known
    several = any(ports[node].holds_several(words[node]) for node in known)

    if graph.sources[0].framing.video:
        frame = next(iter(known.values()), None) or _default_frame(graph, chosen, settings)
        inputs = dict.fromkeys(ports, frame) | known
        for register in registers:
            if size := {"height": frame[1], "width": frame[2]}.get(register.name):
                if size > register.high or chosen.get(register.name, size) != size:
                    allowed = chosen.get(register.name) or f"at most {register.high}, as the design was built"
                    raise InputError(f"The input's {register.name} is {size}, and must be {allowed}.")
                settings[register.name] = size
    else:
        inputs = _packet_counts(graph, settings, known) | known
    check_settings(registers, settings)
    tokens = count_tokens(graph, inputs, settings)
    if not graph.has_last:
        check_whole_firings(tokens, settings)
    for node, counts in tokens.items():
        if counts[0] > 1 and node.sets_own_rate:
            raise InputError(
                f"{node.name} sets its own rate, so packets could differ in length. Give one packet."
            )
        if (total := math.prod(counts)) > MOST_TOKENS:
            raise InputError(
                f"{node.name} would take {total:,} tokens; one job may have {MOST_TOKENS:,}. Split the input."
            )
        if node.port and node.inputs and counts[-1] % node.port.group_size:
            raise InputError(
                f"Output {node.port.name} would end in part of a group of {node.port.group}. Lengthen the input."
            )

    rng = np.random.default_rng(seed)
    for node, port in ports.items():
        shape = port.shape_for(inputs[node], several=several)
        if node in known:
            words[node] = words[node].reshape(shape)
        elif node in words:
            words[node] = np.broadcast_to(words[node].reshape(port.token_shape), shape).copy()
        else:
            made = (
                stimulus[port.name](rng, shape)
                if port.name in stimulus
                else random_words(rng, port.type, shape)
            )
            words[node] = as_words(f"The stimulus of {port.name}", made, port.type)
    return Job({port.name: words[node] for node, port in ports.items()} | idle, settings)


def idle_ports(ends: Sequence[Node], part: Graph) -> Arrays:
    """An empty array for each of the ports `ends` that is not in `part` of their graph."""
    busy = {node.port for node in part.nodes}
    return {
        port.name: from_bits(
            np.empty((*(0,) * (1 + port.video), *port.token_shape), port.type.dtype), port.type
        )
        for port in _ports(ends).values()
        if port not in busy
    }


def _checked(port: StreamPort, array: Words) -> Words:
    words = as_words(f"Input {port.name}", array, port.type)
    if words.ndim and words.shape[1:] == port.type.shape and not len(words) % port.group_size:
        words = words.reshape(len(words) // port.group_size, *port.token_shape)
    counts = words.shape[: max(words.ndim - len(port.token_shape), 0)]
    if (
        words.shape[len(counts) :] != port.token_shape
        or len(counts) - port.video not in (1, 2)
        or not words.size
    ):
        axes = ["height", "width"] if port.video else ["tokens"]
        raise InputError(
            f"Input {port.name} must have shape ({', '.join([*axes, *map(str, port.token_shape)])}) and not be empty; "
            f"it has {words.shape}. One more axis in front makes several {'frames' if port.video else 'packets'}."
        )
    return words


def _packet_counts(graph: Graph, settings: Settings, known: Traffic) -> Traffic:
    """Lengths in proportion to the first input given, or else of about `BEATS` beats."""
    shortest = shortest_packets(graph, settings)
    least = lengthened(graph, settings, shortest)
    for model, (packets, length) in known.items():
        more = length - least[model]
        return {
            s: (packets, max(least[s] + ceil_div(n * more, shortest[model]), 1)) for s, n in shortest.items()
        }
    times = max(min(ceil_div(BEATS * source.framing.lanes, n) for source, n in shortest.items()), 4)
    fewest = count_tokens(graph, {source: (1, n) for source, n in least.items()}, settings)
    times = min(times, AMPLE_TOKENS // max(map(math.prod, fewest.values())) or 1)
    times += 0 if graph.has_last else -times % math.lcm(*(node.framing.lanes for node in graph.nodes))
    lengths = lengthened(graph, settings, {s: least[s] + n * (times - 1) for s, n in shortest.items()})
    return {source: (1, n) for source, n in lengths.items()}


def _default_frame(graph: Graph, chosen: Settings, settings: Settings) -> Counts:
    most = {register.name: register.high for register in graph.registers}
    height = chosen.get("height") or min(
        max(FRAME[0], steady_state_height(graph)), most.get("height", FRAME[0])
    )
    limit = most.get("width", 1 << 16)
    start = chosen.get("width") or (FRAME[1] if limit >= 4 * FRAME[1] else ceil_div(limit, 2))
    widths = range(start, start + 1 if "width" in chosen else limit + 1)
    return 1, height, next(fitting_frames(graph, settings, 1, height, widths))[1]["width"]


def traffic(graph: Graph, job: Job) -> Traffic:
    inputs = {node: port.counts(job.inputs[port.name]) for node, port in _ports(graph.sources).items()}
    return count_tokens(graph, inputs, job.settings)


def _several(graph: Graph, job: Job) -> bool:
    return all(port.holds_several(job.inputs[port.name]) for port in _ports(graph.sources).values())


def apart(graph: Graph, job: Job) -> list[Job]:
    """A job for each packet or frame."""
    if not _several(graph, job):
        return [job]
    count = max(map(len, job.inputs.values()))
    return [
        Job(
            {name: a[n] if a.size else a for name, a in job.inputs.items()},
            job.settings,
            max_cycles=job.max_cycles,
        )
        for n in range(count)
    ]


def joined(graph: Graph, job: Job, parts: Sequence[Arrays]) -> Arrays:
    """The outputs of the parts of `job`, as one array for each port."""
    outputs, counts, several = {}, traffic(graph, job), _several(graph, job)
    for node, port in _ports(graph.sinks).items():
        name, shape = port.name, port.shape_for(counts[node], several=several)
        if node.framing.variable and name in parts[0]:
            shape = (*shape[:several], -1, *port.token_shape)
        elif name not in parts[0] or np.size(parts[0][name]) * len(parts) != np.prod(shape):
            found = f"shape {np.shape(parts[0][name])}" if name in parts[0] else "nothing"
            raise CompileError(f"Output {name} has shape {shape}, but the reference gives {found} for it.")
        outputs[name] = np.stack([part[name] for part in parts]).reshape(shape)
    return outputs


def by_signal(whole: Graph, reference: Callable[[Job], Arrays], job: Job) -> Arrays:
    """Runs a reference that knows only one signal, or one frame, on a job that may have several.

    Only where history crosses packets whose ends also matter is it given them all at once. What it gives for a status
    register counts only if it saw the whole job.
    """
    graph = routed(whole, job.settings)
    parts = apart(graph, job)
    if parts[1:] and any(node.keeps_history for node in graph.nodes):
        joint = {name: np.concatenate(array) if array.size else array for name, array in job.inputs.items()}
        by_packet = not graph.sources[0].framing.video and any(node.by_packet for node in graph.nodes)
        parts = [job if by_packet else Job(joint, job.settings)]
    results = [reference(part) for part in parts]
    readings = {
        r.name: results[0][r.name] for r in graph.readings if r.name in results[0] and not results[1:]
    }
    return joined(graph, job, results) | idle_ports(whole.sinks, graph) | readings
