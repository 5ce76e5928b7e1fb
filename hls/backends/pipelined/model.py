"""Runs the steps in software. Each pipeline's step becomes Python source, since a job may have millions of them."""

import marshal
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.hls.analysis.banking import Banking
from tilewright.hls.backends.pipelined.compiled import Compiled
from tilewright.hls.backends.pipelined.contents import contents_of, element_shape
from tilewright.hls.backends.pipelined.interlocks import Interlock, Rival
from tilewright.hls.backends.pipelined.predicates import Holds
from tilewright.hls.backends.pipelined.schedule import StepSchedule
from tilewright.hls.backends.pipelined.sites import Fetch, Read
from tilewright.hls.backends.pipelined.word_text import word_text
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import (
    Buffer,
    Faulted,
    Place,
    Role,
)
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.types import Words

Record = tuple[int, ...]
"""Of one step: its state, each of `watched`, and in a sampled run the iterations of innermost loops that it ran."""
Steps = Iterator[tuple[int, Record]]
"""The number of each step's pipeline, and its record."""
MOST_RECORDED, _CHUNK = 64 << 20, 256
"""Bytes, and steps that are packed together."""


def watched(plan: StepSchedule, locks: Sequence[Interlock]) -> list[Node]:
    """The flags and addresses that decide when a step waits, and what it puts."""
    parts: list[Interlock | Rival] = [*locks, *(rival for lock in locks for rival in lock.rivals)]
    flags = [flag for each in parts for flag in plan.step.logic.tested(each.when)]
    puts = [node for put in plan.step.puts for node in (plan.step.enables[put], put.value)]
    puts += [plan.step.enables[lock.cached] for lock in locks if lock.cached and lock.cached.writes]
    puts += [lock.cached.mask for lock in locks if lock.cached and lock.cached.mask]
    return list(dict.fromkeys([*flags, *(each.address for each in parts if each.address), *puts]))


class PythonText:
    """Python text. Objects get into it by name, so no text of the user's does."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.scope: dict[str, Any] = {}

    def name(self, item: object) -> str:
        self.scope[name := f"o{len(self.scope)}"] = item
        return name

    def function(self, name: str) -> Callable[..., Any]:
        exec(compile("\n".join(self.lines), "<procedure>", "exec"), self.scope)
        return self.scope[name]


def _variable(node: Node) -> str:
    return f"v{abs(node.serial)}"


class Recording:
    """The steps of a run, packed, so that its cycles can be counted without running it again."""

    def __init__(self, steps: Steps) -> None:
        self.chunks: list[bytes] = []
        self.ended: Faulted | None = None
        self.is_whole, size = True, 0
        while not self.ended:
            chunk: list[tuple[int, Record]] = []
            try:
                chunk.extend(islice(steps, _CHUNK))
            except Faulted as ended:
                self.ended = ended
            if self.is_whole:
                self.chunks.append(marshal.dumps(chunk, 2))
                self.is_whole = (size := size + len(self.chunks[-1])) < MOST_RECORDED
            if len(chunk) < _CHUNK:
                break

    def steps(self) -> Steps:
        for chunk in self.chunks:
            yield from marshal.loads(chunk)
        if self.ended:
            raise self.ended


class StepRun:
    """One job. Going through `steps` carries it out.

    A run that is `sampled` goes on to the next pipeline when something is put in `cut`. Its results then mean nothing,
    so nothing is checked, and floats that decide nothing are not worked out. `streams` has an object for each of
    a generator's streams, which the steps index as they would a list.
    """

    def __init__(
        self,
        compiled: Compiled,
        inputs: Mapping[str, Words],
        arguments: Mapping[str, Any],
        most: int,
        *,
        sampled: bool = False,
        streams: Mapping[Buffer, object] | None = None,
    ) -> None:
        self.compiled, self.most, self.source, self.checks = compiled, most, PythonText(), not sampled
        self._sizes = compiled.sizes
        self.cut: list[bool] = []
        self.shapes = {each: element_shape(each, arguments) for each in compiled.buffers}
        self.buffers = {
            each: contents_of(each, self.shapes[each], inputs[each.name] if each.is_input else each.contents)
            for each in compiled.buffers
            if not each.is_stream
        }
        self.names = {buffer: self.source.name(contents.items) for buffer, contents in self.buffers.items()}
        self.names |= {buffer: self.source.name(items) for buffer, items in (streams or {}).items()}
        sites = [site for plan in compiled.plans for site in (*plan.step.reads, *plan.step.writes)]
        starts: dict[Node, float] = {s.store: s.store.low for s in sites if isinstance(s.store, Node)}
        starts |= {node: arguments[name] for name, node in compiled.program.arguments.items()}
        starts |= {node: size.value(arguments) for node, size in compiled.sizes.items()}
        lines, part = self.source.lines, _variable(compiled.part)
        lines += ["def steps():", f" left = {most}"]
        lines += [f" {_variable(node)} = {self.source.name(value)}" for node, value in starts.items()]
        lines.append(f" while {part} < {len(compiled.plans)}:" if compiled.plans else "")
        for number, (plan, locks) in enumerate(compiled.plans.items()):
            lines += [f"  while {part} == {number}:", *(f"   {line}" for line in self._step(plan, locks))]
            if sampled:
                cut, state = self.source.name(self.cut), _variable(compiled.flow.states[number + 1])
                lines.append(f"   if {cut}: {part}, {state} = {number + 1}, 0; {cut}.clear()")
        lines.append(" yield from ()")
        self.steps: Steps = self.source.function("steps")()

    def _text(self, node: Node) -> str:
        if node.is_const:
            return self.source.name(node.value) if node.format else f"({node.low})"
        return _variable(node) if ex.is_variable(node) or node in self._sizes else f"t{abs(node.serial)}"

    def _step(self, plan: StepSchedule, locks: Sequence[Interlock]) -> Iterator[str]:
        step, text, name = plan.step, self._text, self.source.name
        done, pending = {0: "0", 1: "1"}, list[str]()

        def choose(flag: Node, yes: str, no: str) -> str:
            pending.append(f"p{len(done)} = {yes} if {text(flag)} else {no}")
            return f"p{len(done)}"

        def refuse(test: str, when: int, message: str) -> Iterator[str]:
            # The predicate is worked out only in the rare case that needs it.
            own: list[str] = []

            def later(flag: Node, yes: str, no: str) -> str:
                own.append(f" q{len(own)} = {yes} if {text(flag)} else {no}")
                return f"q{len(own) - 1}"

            holds = step.logic.fold(when, later, {0: "0", 1: "1"})
            yield from (f"if {test}:", *own, f" if {holds}: raise {name(InputError(message))}")

        deciding = set(ex.in_order([*step.logic.flags, *watched(plan, locks)]))
        # A step that is past a loop's end works on junk. Its addresses must still keep to their bits, as wires do.
        addresses = {site.address for site in step.reads if not site.in_memory}
        for node in (node for node in step.nodes if node.args or isinstance(node.op, Read)):
            op = node.op
            value = (
                step.logic.fold(op.condition, choose, done)
                if isinstance(op, Holds)
                else self._expression(node)
            )
            if not self.checks and node.format and isinstance(op, ops.Apply) and node not in deciding:
                value = "1.0"
            if node in addresses and not (node.signed or isinstance(op, Fetch)):
                value = f"({value}) & {node.type.high}"
            yield from pending
            pending.clear()
            yield f"{text(node)} = {value}"
            if isinstance(op, Fetch) and not op.buffer.packing:
                yield f"if (u{node.serial} := {text(node)} is None): {text(node)} = {0.0 if node.format else node.low}"
        record = ", ".join(map(text, [step.read(step.state), *watched(plan, locks)]))
        if not self.checks:
            record += (
                f", {' + '.join(step.logic.fold(when, choose, done) for when in step.work.values()) or 0}"
            )
        yield from pending
        yield f"yield {step.number}, ({record},)"
        yields = [
            site for site in step.writes if isinstance(site.store, Buffer) and site.store.role is Role.TAIL
        ]
        for site in yields:
            yield f"if {text(step.enables[site])}: {self.names[site.store]}[0] = {text(site.value)}"  # type: ignore[index]
        for flag, fault in step.faults if self.checks else ():
            yield f"if {text(flag)}: raise {name(Faulted(fault))}"
        for site in step.reads if self.checks else ():
            if isinstance(site.store, Buffer) and site.store.contents is None and not site.store.packing:
                message = (
                    f"{site.line}: this reads an element of {site.name} that was never written. Use np.zeros."
                )
                yield from refuse(f"u{site.value.serial}", site.when, message)
        for site in (site for site in step.writes if site not in yields):
            if isinstance(site.store, Buffer) and site.store.packing and site.address:
                write, mask = name(self.buffers[site.store].write), text(site.mask) if site.mask else -1
                for bank in range(Banking.of(site.store).count if site.fills else 1):
                    address = f"{text(site.address)} + {bank}"
                    yield f"if {text(step.enables[site])}: {write}({address}, {text(site.value)}, {mask})"
                continue
            if isinstance(site.store, Node):
                targets = [_variable(site.store)]
            elif site.address:
                lanes = range(Banking.of(site.store).count if site.fills else 1)
                targets = [f"{self.names[site.store]}[{text(site.address)} + {lane}]" for lane in lanes]
            inside = (
                f" and {text(site.address)} < {self._count(site.store)}"
                if site.in_memory and site.address
                else ""
            )
            yield f"if {text(step.enables[site])}{inside}: {' = '.join(targets)} = {text(site.value)}"
        where = next((loop.line for loop in map(step.flow.loop_round, step.cuts) if loop), "The job")
        late = f"{where}: this still runs after {self.most:,} cycles. If it ends, raise --max-cycles."
        yield f"if (left := left - 1) < 0: {f'raise {name(InputError(late))}' if self.checks else 'return'}"

    def _count(self, buffer: Buffer | Node) -> int:
        assert isinstance(buffer, Buffer)
        return math.prod(self.shapes[buffer])

    def _expression(self, node: Node) -> str:
        args = list(map(self._text, node.args))
        match op := node.op:
            case Read():
                return _variable(op.variable)
            case Fetch() if op.buffer.place is Place.MEMORY and not op.buffer.packing:
                return f"{self.names[op.buffer]}[{args[0]}] if {args[0]} < {self._count(op.buffer)} else None"
            case Fetch():
                return f"{self.names[op.buffer]}[{args[0]}]"
            case ops.Bits() if op.to.signed:
                return f"({args[0]} - {op.to.low} & {(1 << op.to.width) - 1}) + {op.to.low}"
            case ops.Lane() | ops.Word() | ops.Funnel() | ops.Blend():
                return word_text(op, args, self.source.name)
            case ops.Apply():
                return f"{self.source.name(op.python)}({', '.join(args)})"
        return op.text(args)

    def outputs(self) -> dict[str, Words]:
        """Once the steps have run."""
        found = {}
        for name, buffer in self.compiled.program.outputs.items():
            values, written = self.buffers[buffer].elements()
            if not written.all():
                place = [int(n) for n in np.unravel_index(written.argmin(), self.shapes[buffer])]
                raise InputError(
                    f"{buffer.line}: element {place} of the output {name} was never written. Make it with np.zeros."
                )
            found[name] = values.reshape(self.shapes[buffer])
        return found
