"""`@verilog`: a module of the user's, which kernels, graphs and procedures call."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from amaranth.hdl import Module, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.pipeline import PipelineControl
from tilewright.hdl.streams import link
from tilewright.hls.graph import Stream
from tilewright.hls.ir.graph import Node, const
from tilewright.hls.kernel import Kernel, Value, reinterpret
from tilewright.hls.kernel.calls import CallResult, KernelCall
from tilewright.hls.kernel.trace import kernel_of, signature_of
from tilewright.hls.kernel.traced import Traced
from tilewright.hls.kernel.words import assemble, parts_of, words_of
from tilewright.hls.nodes.custom import custom
from tilewright.hls.values.source import definition, here, mistake
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.types import Type, Unsigned, Words
from tilewright.hls.values.verilog_module import Files, VerilogModule, code_of, defined_in, read_files
from tilewright.hls.values.words import wrap

MOST_LATENCY = 4096


def verilog(
    files: Files,
    *,
    latency: int,
    module: str | None = None,
    clock: str | None = None,
    reset: str | None = None,
    reset_n: str | None = None,
    enable: str | None = None,
    valid: Sequence[str] = (),
    ready: Sequence[str] = (),
    tied: Mapping[str, int] | None = None,
    parameters: Mapping[str, object] | None = None,
) -> Callable[[Function], Kernel]:
    """Make a function the model of the Verilog `module` in `files`, which by default has the function's name.

    Its typed arguments are the module's inputs, and the dict in its return annotation has the outputs. The model takes
    and gives raw words. `latency` counts the clock edges from an input to its result; with `ready`, at most.
    `clock`, `reset`, `reset_n` and `enable` name ports. `valid` and `ready` each name two: the input's and the
    output's. `tied` gives other inputs constant values, and `parameters` are the module's. See docs/rtl.md.
    """

    def declare(model: Function) -> Kernel:
        line = definition(model)
        signature = signature_of(model, line)
        inputs = {name: each.annotation for name, each in signature.parameters.items()}
        outputs = signature.return_annotation if isinstance(signature.return_annotation, dict) else {}
        if not (
            inputs and outputs and all(isinstance(t, Type) for t in (*inputs.values(), *outputs.values()))
        ):
            raise mistake(
                f"{model.__name__} needs a type for each input, and a dict of the outputs' types.",
                f"Write def {model.__name__}(a: Signed(16)) -> dict(p=Signed(32)), with the names of the ports.",
                line,
            )
        declared = VerilogModule(
            name=module or model.__name__,
            files=read_files(files, line),
            inputs=inputs,
            outputs=outputs,
            model=model,
            line=line,
            latency=latency,
            clock=clock,
            reset=reset,
            reset_n=reset_n,
            enable=enable,
            valid=tuple(valid),
            ready=tuple(ready),
            tied=dict(tied or {}),
            parameters=dict(parameters or {}),
        )
        _check(declared)
        return _VerilogKernel(declared)

    return declare


def _check(module: VerilogModule) -> None:
    def refuse(problem: str, fix: str) -> None:
        raise mistake(problem, fix, module.line)

    files, names = ", ".join(module.files), module.port_names
    if module.name not in (modules := defined_in(module.files)):
        found = (
            f"Give one of those that are there, as in module={modules[0]!r}."
            if modules
            else "Check the file."
        )
        refuse(f"There is no module {module.name} in {files}.", found)
    if len(module.valid) not in (0, 2) or len(module.ready) not in (0, len(module.valid)):
        fix = 'Write valid=("in_valid", "out_valid"), and if it has them, ready=("in_ready", "out_ready").'
        refuse("valid and ready each name two ports, and ready needs valid.", fix)
    words = {word for each in module.files.values() for word in re.findall(r"[\w$]+", code_of(each))}
    for name in (name for name in (*names, *module.parameters) if name not in words):
        refuse(
            f"{module.name} in {files} has no port or parameter {name!r}.", "Use the name that it has there."
        )
    for name in (name for name in names if names.count(name) > 1):
        refuse(f"The port {name} of {module.name} is named twice.", "Give each port one role.")
    least = int(_has_handshake(module))
    if not isinstance(module.latency, int) or not least <= module.latency <= MOST_LATENCY:
        refuse(
            f"The latency cannot be {module.latency!r}.",
            f"Give a whole number from {least} to {MOST_LATENCY}.",
        )
    if module.latency and not module.clock:
        refuse(f"{module.name} has a latency, and so a clock.", 'Name its port, as in clock="clk".')
    if module.has_history and not module.valid:
        refuse(
            "A model with history needs to know which cycles hold a token.",
            'Add valid=("in_valid", "out_valid").',
        )
    if not all(isinstance(value, int) for value in module.tied.values()):
        refuse("A port can be tied only to a whole number.", "Make any other an argument of the model.")


def _has_handshake(module: VerilogModule) -> bool:
    """Whether it must be a node of its own."""
    return bool(module.ready) or module.has_history


class _VerilogKernel(Kernel):
    """A kernel that is one call of the module."""

    def __init__(self, module: VerilogModule) -> None:
        words = [const(0) for type in module.outputs.values() for _ in range(type.words)]
        body = Traced(module.name, dict(module.inputs), {}, dict(module.outputs), words, module=module)
        signature = signature_of(module.model, module.line)

        @functools.wraps(module.model)
        def call(*args: object, **options: object) -> object:
            if _has_handshake(module):
                raise mistake(
                    f"{module.name} has a handshake or history, so no kernel or procedure can call it.",
                    "Call it on streams, in a @design.",
                )
            line = here()
            node = Node(
                KernelCall(body), _words(module, signature.bind(*args, **options).arguments), 0, 1, line
            )
            types = (type for type in module.outputs.values() for _ in range(type.words))
            results = (Node(CallResult(n), [node], t.low, t.high, line) for n, t in enumerate(types))
            return _returned([assemble(type, results, named=True) for type in module.outputs.values()])

        super().__init__(module.model)
        self.function, self.module = call, module
        self.signature = signature.replace(return_annotation=signature.empty)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if _has_handshake(self.module) and any(
            isinstance(each, Stream) for each in (*args, *kwargs.values())
        ):
            return _as_node(self.module, self.signature.bind(*args, **kwargs).arguments)
        return super().__call__(*args, **kwargs)


def _words(module: VerilogModule, given: Mapping[str, object]) -> list[Node]:
    line = here()
    return [
        w for name, t in module.inputs.items() for w in words_of(given[name], t, f"Argument {name}", line)
    ]


def _returned(outputs: Sequence[object]) -> object:
    return tuple(outputs) if outputs[1:] else outputs[0]


def _fields(ports: Mapping[str, Type]) -> list[tuple[Type, int]]:
    """The type of each word of `ports`, and its lowest bit when they lie side by side."""
    types = [type.scalar for type in ports.values() for _ in range(type.words)]
    return list(zip(types, accumulate((type.width for type in types), initial=0), strict=False))


def _as_node(module: VerilogModule, arguments: Mapping[str, object]) -> Any:
    """The module as a `custom` node, on one word that holds all its inputs, and one for its outputs."""
    taken, given = (Unsigned(sum(t.bits for t in side.values())) for side in (module.inputs, module.outputs))

    def pack(*values: object) -> object:
        words = zip(
            _words(module, dict(zip(arguments, values, strict=True))), _fields(module.inputs), strict=True
        )
        return sum(Value(word, 0).bits(0, type.width) << start for word, (type, start) in words)

    def unpack(word: Value) -> object:
        parts = (reinterpret(word.bits(start, start + t.width), t) for t, start in _fields(module.outputs))
        nodes = (parts_of(part, False)[0].node for part in parts)
        return _returned([assemble(type, nodes, named=True) for type in module.outputs.values()])

    def model(firings: Words) -> Words:
        words = firings.ravel().astype(object)
        columns, _ = module.run([wrap(words >> start, type) for type, start in _fields(module.inputs)])
        fields = zip(columns, _fields(module.outputs), strict=True)
        return np.sum([column % (1 << type.width) << start for column, (type, start) in fields], axis=0)

    packed = kernel_of(f"{module.name}_inputs", list(arguments), pack, returns=taken)(*arguments.values())
    if (lanes := getattr(packed.order, "lanes", 1)) > 1:
        raise mistake(
            f"{module.name} takes one token at a time, and these come {lanes} a beat.", "Use lanes=1."
        )
    hardware = functools.update_wrapper(functools.partial(_Handshake, module), module.model)
    result = custom(
        packed, hardware, model, type=given, latency=module.latency + 2 * (not module.ready), interval=1
    )
    result.node.keeps_history = module.has_history
    return kernel_of(f"{module.name}_outputs", ["word"], unpack)(result)


class _Handshake(wiring.Component):
    """The module between streams `i` and `o`. If it has no `ready`, it runs on credits for a FIFO, 2 cycles longer."""

    def __init__(self, module: VerilogModule) -> None:
        self.module = module
        taken, self.results = (
            data.StructLayout({name: type.bits for name, type in side.items()})
            for side in (module.inputs, module.outputs)
        )
        super().__init__({"i": In(stream.Signature(taken)), "o": Out(stream.Signature(self.results))})

    def elaborate(self, platform: None) -> Module:
        m, module, i, o = Module(), self.module, self.i, self.o
        results = Signal(self.results)
        ports = {name: i.payload[name] for name in module.inputs} | {
            name: results[name] for name in module.outputs
        }
        if module.ready:
            m.submodules.module = module.instance(ports, 1, (i.valid, o.valid), (i.ready, o.ready))
            m.d.comb += o.payload.eq(results)
            return m
        marks = data.StructLayout({})
        m.submodules.control = control = PipelineControl(
            self.results, marks, module.latency, free_running=True
        )
        m.submodules.module = module.instance(ports, 1, (control.start, control.finished))
        m.d.comb += control.results.eq(results)
        link(m, i, control.i)
        link(m, control.o, o, **{name: control.o.payload.results[name] for name in module.outputs})
        return m
