"""The software model: the traced graph, before any optimisation, evaluated on NumPy integers.

Tokens go through in chunks that stay in the processor's cache. A value is held in int64 where its range
allows, and as Python integers where it does not. Between the two lie wide sums of products that only a
wrapping cast reads: those are held modulo 2**64, beside a float estimate that tells when the cast overflowed.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tilewright.errors import InputError
from tilewright.hls.interface.design import Clip
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Constant, Graph, Node, Numbers, Operation, ordered
from tilewright.hls.kernel.calls import CallResult, KernelCall
from tilewright.hls.kernel.sequential import Recurrence
from tilewright.hls.values.source import Line
from tilewright.hls.values.types import Type, Words

if TYPE_CHECKING:
    from tilewright.hls.kernel.traced import Traced

CHUNK = 16384
NARROW = 63
"""The widest signed value that is held exactly in int64, with a bit to spare for masks and offsets."""
ESTIMABLE = 96
"""The widest value whose float estimate is sure to be within 2**61 of it."""

Tally = dict[tuple[Line | None, str], list[int]]


class _Residue(NamedTuple):
    low: Words
    estimate: Words


def evaluate(
    traced: Traced, inputs: Mapping[str, Words], statics: Mapping[str, Words | int], channels: int
) -> tuple[dict[str, Words], tuple[Clip, ...]]:
    columns = {name: _checked(name, inputs, type, 1) for name, type in traced.inputs.items()}
    settings = {name: _checked(name, statics, type, 0) for name, type in traced.statics.items()}
    lengths = {name: len(array) for name, array in columns.items()}
    if len(set(lengths.values())) != 1:
        raise InputError(f"The inputs of {traced.name} need the same number of tokens, not {lengths}.")
    tokens = max(lengths.values())
    tally: Tally = {}
    graph = [node for node in traced.graph if not isinstance(node.op, ops.Hold)]
    run = _Evaluator(graph, channels, tally, {})
    if roots := [node for node in traced.graph if node.op.root]:
        loop = Recurrence(roots, channels, traced.most)
        feed = _Evaluator(loop.given, channels, {}, {})
    chunks: dict[str, list[Words]] = {
        name: [np.empty((0, t.words), t.dtype)] for name, t in traced.outputs.items()
    }
    leaves = [node.op for node in ordered(traced.graph) if isinstance(node.op, ops.Port)]
    for start in range(0, tokens, CHUNK):
        size = min(CHUNK, tokens - start)
        rows = {name: array[start : start + size].T for name, array in columns.items()}
        rows |= {name: np.broadcast_to(array.T, (array.size, size)) for name, array in settings.items()}
        ports: dict[Operation, Words] = {op: rows[op.name][op.word] for op in leaves}
        places = np.arange(start, start + size)
        if roots:
            states, fired = loop.run([list(map(int, column)) for column in feed(ports, places)], size)
            ports = {op: array[fired] for op, array in ports.items()}
            ports |= {key: np.array(values, object) for key, values in states.items()}
            places = places[fired]
        words = iter(run(ports, places))
        for name, type in traced.outputs.items():
            chunks[name].append(np.empty((len(places), type.words), type.dtype))
            for column in chunks[name][-1].T:
                column[:] = next(words)
    outputs = {name: np.concatenate(parts) for name, parts in chunks.items()}
    clips = [
        Clip(str(line), kind, count, total) for (line, kind), (count, total) in sorted(tally.items()) if count
    ]
    return {n: array.reshape(-1, *traced.outputs[n].shape) for n, array in outputs.items()}, tuple(clips)


def _checked(name: str, given: Mapping[str, Numbers], type: Type, lead: int) -> Words:
    """The words of one port, a row for each token."""
    if name not in given:
        raise InputError(f"The model needs a value for {name}, a {type}.")
    array = np.asarray(given[name])
    if array.dtype.kind not in "iubO" or array.shape[lead:] != type.shape or array.ndim < lead:
        shape = ", ".join(["tokens"] * lead + [str(size) for size in type.shape])
        raise InputError(
            f"{name} must be integers of shape ({shape}), not {array.dtype} of shape {array.shape}."
        )
    if array.size and not type.low <= int(array.min()) <= int(array.max()) <= type.high:
        raise InputError(
            f"The words of {name} must be from {type.low} to {type.high}, not {array.min()} to {array.max()}."
        )
    return array.reshape(-1, type.words)


class _EvaluationPlan:
    """The order of evaluation, and how each value is held."""

    def __init__(self, graph: Graph) -> None:
        self.order = ordered(graph)
        self.last_reader = {arg: node for node in self.order for arg in node.args}
        for node in graph:
            self.last_reader.pop(node, None)
        self.residues: set[Node] = set()
        exact = set(graph)
        for node in reversed(self.order):
            wide = NARROW < node.signed_width <= ESTIMABLE
            if wide and isinstance(node.op, ops.Linear | ops.Mul) and node not in exact:
                self.residues.add(node)
            elif not (isinstance(node.op, ops.Wrap) and node.op.to.width < NARROW - 1):
                exact.update(node.args)


class _Evaluator:
    """One instance of a graph, which keeps its history from chunk to chunk."""

    def __init__(self, graph: Graph, channels: int, tally: Tally, bodies: dict[Traced, _Evaluator]) -> None:
        self.graph, self.channels, self.tally, self.bodies = graph, channels, tally, bodies
        self.plan = _EvaluationPlan(graph)
        self.history: dict[Node, Words] = {}

    def __call__(self, ports: Mapping[Operation, Words], places: Words) -> list[Words]:
        """The graph's values in each firing. `places` numbers the token that each works on."""
        values: dict[Node, Numbers] = {}
        last_reader = self.plan.last_reader
        for node in self.plan.order:
            args = [values[arg] for arg in node.args]
            if node in self.plan.residues:
                values[node] = _residue(node, args)
            elif isinstance(node.op, KernelCall):
                values[node] = self._call(node.op.body, args, places)
            else:
                value = self._exact(node, args, ports, places)
                values[node] = value.astype(np.int64 if node.signed_width <= NARROW else object, copy=False)
            for arg in node.args:
                if last_reader.get(arg) is node:
                    values.pop(arg, None)
        return [values[node] for node in self.graph]

    def _call(self, body: Traced, args: list[Words], places: Words) -> list[Words]:
        if body.module:
            return body.module.run(args)[0]
        if body.model:
            return [body.model(args)]
        if body not in self.bodies:
            self.bodies[body] = _Evaluator(body.graph, self.channels, self.tally, self.bodies)
        return self.bodies[body](dict(zip(body.words, args, strict=True)), places)

    def _exact(
        self, node: Node, args: list[Numbers], ports: Mapping[Operation, Words], places: Words
    ) -> Words:
        size = len(places)
        match node.op:
            case Constant(value):
                return np.broadcast_to(np.array(value, object if node.signed_width > NARROW else None), size)
            case ops.Port() | ops.State():
                return ports[node.op]
            case ops.Count(period):
                return places // self.channels % period
            case ops.Lookup() | CallResult():
                return node.op.compute(args)
            case ops.Delay(tokens):
                past = self.history.get(node)
                past = np.zeros(tokens * self.channels, args[0].dtype) if past is None else past
                held = size > places[-1] - places[0] + 1
                # Of a token's firings, history remembers the last.
                final = args[0][np.append(places[1:] != places[:-1], True)] if held else args[0]
                joined = np.concatenate([past, final])
                self.history[node] = joined[len(final) :].copy()
                return joined[places - places[0]] if held else joined[:size]
            case ops.Wrap() if isinstance(args[0], _Residue):
                value = node.op.compute([args[0].low])
                self._count(node, (value != args[0].low) | (np.abs(args[0].estimate) > 2.0**63))
                return value
        if max(node.op.constant_bits + 1, *(each.signed_width for each in (node, *node.args))) > NARROW:
            args = [arg.astype(object) for arg in args]
        value = node.op.compute(args)
        if node.op.clips:
            self._count(node, value != args[0])
        return value

    def _count(self, node: Node, clipped: Words) -> None:
        counts = self.tally.setdefault((node.line, node.op.kind), [0, 0])
        counts[0] += int(np.count_nonzero(clipped))
        counts[1] += len(clipped)


def _modulo(value: Numbers) -> Numbers:
    """An integer, or an object array of them, modulo 2**64 and in the range of int64."""
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def _in_int64(words: Words) -> Words:
    return _modulo(words).astype(np.int64) if words.dtype == object else words


def _residue(node: Node, args: list[Numbers]) -> _Residue:
    lows = [arg.low if isinstance(arg, _Residue) else _in_int64(arg) for arg in args]
    estimates = [arg.estimate if isinstance(arg, _Residue) else arg.astype(np.float64) for arg in args]
    if not isinstance(node.op, ops.Linear):
        return _Residue(node.op.compute(lows), node.op.compute(estimates))
    wrapped = ops.Linear(tuple(map(_modulo, node.op.factors)), _modulo(node.op.offset))
    estimate = sum(map(np.multiply, map(float, node.op.factors), estimates))
    return _Residue(wrapped.compute(lows), np.add(estimate, float(node.op.offset)))
