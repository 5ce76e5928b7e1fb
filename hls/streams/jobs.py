"""From what a user gives to a whole job for a stream design."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tilewright.errors import InputError
from tilewright.hls.dataflow.framing import Lead
from tilewright.hls.dataflow.graph import Graph
from tilewright.hls.dataflow.kernel_node import KernelNode
from tilewright.hls.design import Job
from tilewright.hls.expr import Register, Settings
from tilewright.hls.stream_port import StreamPort
from tilewright.hls.streams.counts import (
    count_tokens,
    fitting_frames,
    shortest_packets,
    sources_of,
    telling_height,
)
from tilewright.hls.streams.ports import Sink, Source
from tilewright.hls.types import Words
from tilewright.hls.words import as_words, check_names, check_settings, random_words

Stimulus = Callable[[np.random.Generator, tuple[int, ...]], Words]
"""Makes an input's default data: raw words of the given shape."""

BEATS = 1024
FRAME = 24, 61
"""Height and width of the default stimulus: a width that no lane count divides."""
MOST_TOKENS = 1 << 28
AMPLE_TOKENS = 1 << 22
"""A run whose length the user did not choose is cut to about this many through its busiest node."""


def lead_of(port: StreamPort, array: Words) -> Lead:
    """The token counts of a port's array."""
    lead = array.shape[: array.ndim - len(port.token_shape)]
    lead = (1, *lead) if len(lead) == 1 + port.video else lead
    return (*lead[:-1], lead[-1] * math.prod(port.group))


def shape_for(port: StreamPort, lead: Lead, *, several: bool) -> tuple[int, ...]:
    """The shape of a port's array, with an axis for packets or frames if there may be `several`."""
    return (*lead[not several : -1], lead[-1] // math.prod(port.group), *port.token_shape)


def holds_several(port: StreamPort, array: Words) -> bool:
    return array.ndim == len(port.token_shape) + 2 + port.video


def plan_job(
    graph: Graph,
    registers: Sequence[Register],
    stimulus: Mapping[str, Stimulus],
    given: tuple[Mapping[str, Words], Settings],
    seed: int,
) -> Job:
    """Complete the `given` arrays and settings."""
    sources, (arrays, chosen) = sources_of(graph), given
    check_names("input", arrays, [source.port.name for source in sources])
    check_settings(registers, chosen)
    settings = {register.name: register.default for register in registers} | dict(chosen)
    words = {s.port.name: _checked(s.port, arrays[s.port.name]) for s in sources if s.port.name in arrays}
    known = {s: lead_of(s.port, words[s.port.name]) for s in sources if s.port.name in words}
    if any(math.prod(lead) > 1 for lead in known.values()):
        # One token beside a longer input is a constant.
        known = {source: lead for source, lead in known.items() if math.prod(lead) > 1}
    several = any(holds_several(s.port, words[s.port.name]) for s in known)

    if sources[0].framing.video:
        lead = next(iter(known.values()), None) or _default_frame(graph, registers, chosen, settings)
        leads = dict.fromkeys(sources, lead) | known
        for register in registers:
            if size := {"height": lead[1], "width": lead[2]}.get(register.name):
                if size > register.high or chosen.get(register.name, size) != size:
                    allowed = chosen.get(register.name) or f"at most {register.high}, as the design was built"
                    raise InputError(f"The input's {register.name} is {size}, and must be {allowed}.")
                settings[register.name] = size
    else:
        leads = _packet_leads(graph, settings, known) | known
    check_settings(registers, settings)
    for node, lead in count_tokens(graph, leads, settings).items():
        if lead[0] > 1 and isinstance(node, KernelNode) and node.traced.flags:
            raise InputError(
                f"{node.name} sets its own rate, so packets could differ in length. Give one packet."
            )
        if math.prod(lead) > MOST_TOKENS:
            raise InputError(
                f"{node.name} would take {math.prod(lead):,} tokens; one job may have {MOST_TOKENS:,}. Split the input."
            )
        if isinstance(node, Sink) and lead[-1] % math.prod(node.port.group):
            raise InputError(
                f"Output {node.port.name} would end in part of a group of {node.port.group}. Lengthen the input."
            )

    rng = np.random.default_rng(seed)
    for source in sources:
        port, shape = source.port, shape_for(source.port, leads[source], several=several)
        if source in known:
            words[port.name] = words[port.name].reshape(shape)
        elif port.name in words:
            words[port.name] = np.broadcast_to(words[port.name].reshape(port.token_shape), shape).copy()
        else:
            made = (
                stimulus[port.name](rng, shape)
                if port.name in stimulus
                else random_words(rng, port.type, shape)
            )
            words[port.name] = as_words(f"The stimulus of {port.name}", made, port.type)
    return Job({source.port.name: words[source.port.name] for source in sources}, settings)


def _checked(port: StreamPort, array: Words) -> Words:
    words = as_words(f"Input {port.name}", array, port.type)
    if words.ndim and words.shape[1:] == port.type.shape and not len(words) % math.prod(port.group):
        words = words.reshape(len(words) // math.prod(port.group), *port.token_shape)
    lead = words.shape[: max(words.ndim - len(port.token_shape), 0)]
    if words.shape[len(lead) :] != port.token_shape or len(lead) - port.video not in (1, 2) or not words.size:
        axes = ["height", "width"] if port.video else ["tokens"]
        raise InputError(
            f"Input {port.name} must have shape ({', '.join([*axes, *map(str, port.token_shape)])}) and not be empty; "
            f"it has {words.shape}. One more axis in front makes several {'frames' if port.video else 'packets'}."
        )
    return words


def _packet_leads(graph: Graph, settings: Settings, known: Mapping[Source, Lead]) -> dict[Source, Lead]:
    """Lengths in proportion to the first input given, or else of about `BEATS` beats."""
    shortest = shortest_packets(graph, settings)
    for model, (packets, length) in known.items():
        return {source: (packets, -(-n * length // shortest[model])) for source, n in shortest.items()}
    times = max(min(-(-BEATS * source.framing.lanes // n) for source, n in shortest.items()), 4)
    least = count_tokens(graph, {source: (1, n) for source, n in shortest.items()}, settings)
    times = min(times, AMPLE_TOKENS // max(map(math.prod, least.values())) or 1)
    return {source: (1, n * times) for source, n in shortest.items()}


def _default_frame(graph: Graph, registers: Sequence[Register], chosen: Settings, settings: Settings) -> Lead:
    most = {register.name: register.high for register in registers}
    height = chosen.get("height") or min(max(FRAME[0], telling_height(graph)), most.get("height", FRAME[0]))
    limit = most.get("width", 1 << 16)
    start = chosen.get("width") or (FRAME[1] if limit >= 4 * FRAME[1] else -(-limit // 2))
    widths = range(start, start + 1 if "width" in chosen else limit + 1)
    _, sized = next(fitting_frames(graph, settings, (1, height), widths))
    return 1, height, sized["width"]
