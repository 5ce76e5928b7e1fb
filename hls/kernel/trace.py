"""Kernels, and tracing their Python functions into graphs."""

from __future__ import annotations

import functools
import inspect
import numbers
import re
import typing
import weakref
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, overload

from tilewright.errors import CompileError
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node, ordered, ranged
from tilewright.hls.kernel import precision
from tilewright.hls.kernel.calls import CallResult, KernelCall
from tilewright.hls.kernel.feedback import EMITTED, HELD, Emission, close_loops
from tilewright.hls.kernel.functions import MAX_COUNT
from tilewright.hls.kernel.lag import DUE, ENDS
from tilewright.hls.kernel.marks import LAST, LIVE, MARKS
from tilewright.hls.kernel.traced import Traced
from tilewright.hls.kernel.values import Token, floored
from tilewright.hls.kernel.words import assemble, output_type, type_of, words_of
from tilewright.hls.values import plain_arrays
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.source import Line, definition, here, mistake
from tilewright.hls.values.symbolic import Function, leader, replaced, symbolics, tracing
from tilewright.hls.values.types import Type

_PORT = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_caller = ContextVar[Function | None]("caller", default=None)


@contextmanager
def calling(call: Function | None) -> Iterator[None]:
    """Within this block, each call of a kernel runs `call(kernel, args, kwargs)` instead."""
    token = _caller.set(call)
    try:
        yield
    finally:
        _caller.reset(token)


@dataclass(frozen=True)
class Static:
    """An input that holds still while tokens are in flight. `low` and `high` narrow its words' range."""

    type: Type
    low: int | None = None
    high: int | None = None


@dataclass(frozen=True)
class Packets:
    """What a kernel does at the ends of packets. `kernel` describes the fields."""

    afresh: bool = False
    flush: int = 0
    lag: int = 0
    block: int = 1
    halvings: Expr | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for name, least in (("flush", 0), ("lag", 0), ("block", 1)):
            count = getattr(self, name)
            if not isinstance(count, numbers.Integral) or not least <= int(count) <= MAX_COUNT:
                raise mistake(
                    f"A kernel cannot have {name}={count!r}.",
                    f"Give a whole number from {least} to {MAX_COUNT:,}.",
                )
            vars(self)[name] = int(count)
        if self.lag > 2 * self.block or (self.block > 1 and not self.lag):
            raise mistake(
                f"A lag goes with a block, and is 1 firing to 2 blocks long; not {self.lag} with blocks of "
                f"{self.block}.",
                "Write kernel(lag=7, block=8). For results that follow a packet of any length, use flush=.",
            )
        if (halvings := self.halvings) is not None and not (
            isinstance(halvings, Expr)
            and halvings.low >= 0
            and self.block % (2 << halvings.high) == 0
            and self.lag > self.block - (self.block >> halvings.high)
        ):
            raise mistake(
                "halvings must be a Register that leaves an even block, and a lag of 1 or more.",
                'Write kernel(lag=63, block=64, halvings=Register("halvings", 0, 3)).',
            )
        if self.lag and (self.afresh or self.flush):
            raise mistake(
                "A kernel with a lag flushes itself, and keeps its blocks apart.",
                "Leave afresh and flush out.",
            )


class Kernel:
    """A function from one token on each input to one on each output. Make one with `@kernel`."""

    def __init__(
        self,
        function: Function,
        *,
        shared: bool = False,
        shallow: bool = False,
        ii: int | None = None,
        packets: Packets | None = None,
    ) -> None:
        functools.update_wrapper(self, function)
        self.function, self.shared, self.ii, self.packets = function, shared, ii, packets or Packets()
        self.name: str = function.__name__
        self.shallow = shallow
        self._line = definition(function)
        self.signature = signature_of(function, self._line)
        self._bodies = weakref.WeakValueDictionary[Hashable, Traced]()

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"

    def __call__(self, *args: object, **kwargs: object) -> Any:
        if call := _caller.get():
            return call(self, args, kwargs)
        for argument in (*args, *kwargs.values()):
            if hasattr(argument, "apply_kernel"):
                return argument.apply_kernel(self, args, kwargs)
        if self.packets != Packets():
            raise mistake(
                f"{self.name} has afresh, flush or lag, so no kernel can call it.", "Call it on a stream."
            )
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise mistake(f"This call does not suit {self.name}: {error}.", self._usage()) from None
        bound.apply_defaults()
        arguments = {name: _as_signals(value) for name, value in bound.arguments.items()}
        for name, value in arguments.items():
            if declared := precision.declared(self._declared(name), value):
                arguments[name] = assemble(
                    declared, iter(words_of(value, declared, f"Argument {name}", here()))
                )
        shares = self.shared and not precision.is_widened()
        if shares and (result := self._instantiate(arguments)) is not None:
            return result
        result = self._run(arguments)
        if isinstance(result, Emission):
            raise mistake(
                f"{self.name} sets its own rate with emit(), so no kernel can call it.",
                "Call it on a stream.",
            )
        results = self._results(result)
        return _reshape(
            result, {n: assemble(t, iter(words), named=True) for n, (t, words) in results.items()}
        )

    def trace(self, arguments: Mapping[str, Type | Static | object] | None = None) -> Traced:
        """Run the function once on symbolic values.

        A `Type` is a token input, a `Static` is a run-time register, and anything else is a compile-time
        constant. An argument left out takes its default, or else its annotation as a token input.
        """
        traced, _, outside = self._trace(arguments or {})
        inputs = [(node.op.name, node.line) for node in outside if isinstance(node.op, ops.Input)]
        if stray := [line for name, line in inputs if name not in MARKS]:
            raise mistake(
                f"{self.name} uses a signal of another kernel.", "Pass it as an argument.", stray[0]
            )
        marks = dict.fromkeys(sorted(name for name, _ in inputs), Type(1, signed=False))
        return replace(traced, inputs=traced.inputs | marks, lag=self.packets.lag, block=self.packets.block)

    def _trace(self, arguments: Mapping[str, object]) -> tuple[Traced, object, list[Node]]:
        """Gives the graph, what the function returned, and the inputs that it read which are not its arguments."""
        for name in arguments:
            if name not in self.signature.parameters:
                raise mistake(f"{self.name} has no argument {name}.", self._usage(), self._line)
        inputs, statics, values = {}, {}, {}
        ports: list[Node] = []
        for name, parameter in self.signature.parameters.items():
            declared = self._declared(name)
            given = arguments.get(name, parameter.default)
            if given is parameter.empty and (given := declared) is None:
                raise mistake(
                    f"Argument {name} of {self.name} has no type.",
                    f"Annotate it, as in {name}: Signed(16, 14).",
                    self._line,
                )
            if isinstance(given, Type | Static):
                self._check_port(name)
            if isinstance(given, Type):
                inputs[name], given = given, port(ops.Input, name, Static(given), self._line, ports)
            elif isinstance(given, Static):
                statics[name], given = given.type, port(ops.StaticInput, name, given, self._line, ports)
            given = _as_signals(given)
            if declared := precision.declared(declared, given):
                given = assemble(declared, iter(words_of(given, declared, f"Argument {name}", self._line)))
            values[name] = given
        result = self._run(values)
        emission = result if isinstance(result, Emission) else None
        results = self._results(emission.value if emission else result)
        wanted = {EMITTED: emission.when, HELD: emission.hold} if emission else {}
        if self.packets.lag:
            if emission:
                raise mistake(
                    "A kernel with a lag cannot use emit().", "Drop tokens in the next kernel.", emission.line
                )
            wanted = self._late_marks()
        flags = {name: (Type(1, signed=False), [flag]) for name, flag in wanted.items() if flag}
        if taken := flags.keys() & results.keys():
            raise mistake(
                f"With emit() or a lag, no output can be called {min(taken)}.", "Rename it.", self._line
            )
        results |= flags
        graph = close_loops([node for _, words in results.values() for node in words], emission)
        outputs = {name: type for name, (type, _) in results.items()}
        most = emission.most if emission else 1
        own = {id(node.op) for node in ports}
        outside = [n for n in ordered(graph) if isinstance(n.op, ops.Port) and id(n.op) not in own]
        return (
            Traced(self.name, inputs, statics, outputs, graph, tuple(flags), most, shallow=self.shallow),
            result,
            outside,
        )

    def _late_marks(self) -> dict[str, Node | None]:
        """Delays each token's marks by the lag, so that they meet its results. They share one delay line."""
        line = self._line
        live, last = (Node(ops.Input(name), (), 0, 1, line) for name in (LIVE, LAST))
        both = ops.select(live, ops.linear([(last, 2)], 1, line), ops.const(0), line)
        lag, halvings = self.packets.lag, self.packets.halvings
        for number in range(halvings.high) if halvings is not None else ():
            # A part of the line that is passed by holds no marks, so it is empty when it is used again.
            passed, length = _as_signals(halvings > number).node, self.packets.block >> number + 1  # type: ignore[attr-defined, operator]
            late = ops.delay(ops.select(passed, ops.const(0), both, line), length, line)
            both, lag = ops.select(passed, both, late, line), lag - length
        both = ops.delay(both, lag, line)
        return {DUE: ops.field(both, 0, 1, line), ENDS: ops.field(both, 1, 1, line)}

    def _run(self, arguments: dict[str, object]) -> object:
        bound = inspect.BoundArguments(self.signature, arguments)
        with tracing(), plain_arrays.watching(self.function):
            if any(item.is_complex for item in symbolics(list(arguments.values()))):
                plain_arrays.note_complex()
            return self.function(*bound.args, **bound.kwargs)

    def _declared(self, name: str) -> Type | None:
        annotation = self.signature.parameters[name].annotation
        return annotation if isinstance(annotation, Type) else None

    def _check_port(self, name: str) -> None:
        if not _PORT.fullmatch(name) or name in ("signature", *MARKS):
            raise mistake(
                f"{name!r} cannot be the name of a port.",
                "Use ASCII letters, digits and underscores, with a letter first, such as y_1.",
                self._line,
            )

    def _usage(self) -> str:
        return f"Its arguments are {', '.join(self.signature.parameters)}."

    def _results(self, result: object) -> dict[str, tuple[Type, list[Node]]]:
        """Each output's type and words."""
        if result is None or (isinstance(result, tuple | dict | list) and not result):
            raise mistake(f"{self.name} returns nothing.", "End it with `return` and a value.", self._line)
        named, annotation = _named(result), self.signature.return_annotation
        for name in named:
            self._check_port(name)
        if typing.get_origin(annotation) is tuple:
            annotation = typing.get_args(annotation)
        if isinstance(annotation, Type) and isinstance(result, tuple):
            named = {"y": list(result)}
        annotated = _named(annotation) if isinstance(annotation, Type | tuple | dict) else {}
        declared = {name: given for name, given in annotated.items() if isinstance(given, Type)}
        if declared and declared.keys() != named.keys():
            raise mistake(
                f"{self.name} returns {', '.join(named)}, but is annotated with {', '.join(declared)}.",
                "Give the annotation one type for each output.",
                self._line,
            )
        types = {
            name: precision.declared(declared.get(name), value) or output_type(value)
            for name, value in named.items()
        }
        return {
            n: (t, words_of(named[n], t, f"Output {n}", self._line, blame=True)) for n, t in types.items()
        }

    def _instantiate(self, arguments: dict[str, object]) -> object:
        """Call the one compiled copy that suits these arguments. None means that the call must be inlined."""
        types = {
            name: self._declared(name) or type_of(value)
            for name, value in arguments.items()
            if self._declared(name) or next(symbolics(value), None) is not None
        }
        # Whatever the function reads may have changed, so it runs for each call, and equal graphs share one body.
        body, shape, outside = self._trace(arguments | types)
        if body.stateful or body.flags or body.modules or outside or not types:
            return None
        body = self._bodies.setdefault(body.identity, body)
        line = here()
        words = [
            w for name, t in types.items() for w in words_of(arguments[name], t, f"Argument {name}", line)
        ]
        call = Node(KernelCall(body), words, 0, 1, line)
        results = (
            word if word.is_const else Node(CallResult(index), [call], word.low, word.high, line)
            for index, word in enumerate(body.graph)
        )
        return _reshape(shape, {name: assemble(t, results) for name, t in body.outputs.items()})


@overload
def kernel(function: Function, /) -> Kernel: ...
@overload
def kernel(
    *,
    shared: bool = False,
    shallow: bool = False,
    ii: int | None = None,
    afresh: bool = False,
    flush: int = 0,
    lag: int = 0,
    block: int = 1,
    halvings: Expr | None = None,
) -> Callable[[Function], Kernel]: ...
def kernel(
    function: Function | None = None,
    /,
    *,
    shared: bool = False,
    shallow: bool = False,
    ii: int | None = None,
    afresh: bool = False,
    flush: int = 0,
    lag: int = 0,
    block: int = 1,
    halvings: Expr | None = None,
) -> Kernel | Callable[[Function], Kernel]:
    """Make a function a `Kernel`.

    Called inside another kernel, it is inlined. With `shared=True` it is compiled once and emitted as one
    Verilog module that each call instantiates, unless it has history or reads a register that it was not
    passed, which always inlines. With `ii`, it
    takes a beat that often and shares its multipliers, whatever the design's own `ii`. With `shallow`, its constant
    products take few levels of adders, rather than few adders; an inlined kernel follows its caller in this.

    With `afresh`, its history and state start again after each `tlast`. With `flush`, it fires that many more times in
    each channel, on zeros, at the end of each packet. With `lag`, it works on blocks of `block` tokens, and what it
    returns belongs to the token of `lag` firings ago: fillers between blocks push the last results out. At run time,
    the block is halved `halvings` times, and the lag is shorter by as much as the block.
    """
    make = functools.partial(
        Kernel,
        shared=shared,
        shallow=shallow,
        ii=ii,
        packets=Packets(bool(afresh), flush, lag, block, halvings),
    )
    return make(function) if function else make


def kernel_of(
    name: str,
    arguments: Sequence[str],
    function: Function,
    *,
    returns: Type | dict[str, Type] | None = None,
    shared: bool = False,
) -> Kernel:
    """A kernel whose `arguments` are passed in order to `function`."""

    def body(*values: object) -> object:
        return function(*values)

    parameters = [inspect.Parameter(each, inspect.Parameter.POSITIONAL_OR_KEYWORD) for each in arguments]
    vars(body)["__signature__"] = inspect.Signature(parameters, return_annotation=returns)
    body.__name__ = name
    return Kernel(body, shared=shared)


def signature_of(function: Function, line: Line) -> inspect.Signature:
    """The signature, with postponed annotations evaluated among the variables round the definition."""
    scope: dict[str, object] = {}
    frame = inspect.currentframe()
    while frame and function.__code__ not in frame.f_code.co_consts:
        frame = frame.f_back
    if frame:
        scope |= frame.f_locals
    try:
        signature = inspect.signature(function, locals=scope, eval_str=True)
    except NameError as error:
        raise mistake(
            f"An annotation cannot be evaluated: {error}.", "Define that name first.", line
        ) from None
    for name, parameter in signature.parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise mistake(
                f"A kernel's ports need names, but *{name} has none.", "Take an array instead.", line
            )
    return signature


def _named(result: object) -> dict[str, object]:
    if isinstance(result, dict):
        return {str(name): value for name, value in result.items()}
    if isinstance(result, tuple) and len(result) != 1:
        return {f"y{index}": value for index, value in enumerate(result)}
    return {"y": result[0] if isinstance(result, tuple) else result}


def _reshape(like: object, named: dict[str, object]) -> object:
    """Named outputs, in the container that the function returned."""
    if isinstance(like, dict):
        return named
    if isinstance(like, tuple) and len(like) == len(named):
        return tuple(named.values())
    return named["y"]


def _as_signals(value: object) -> object:
    """`value`, with each register or loop index in it as the kernel sees it."""
    if leader(value) is None and all(floored(item) is item for item in symbolics(value)):
        return value
    return replaced(value, lambda item: floored(item.as_signal()))


def port(op: type[ops.Port], name: str, given: Static, line: Line, made: list[Node] | None = None) -> Token:
    """The value of an input or a register. Its nodes are added to `made`."""
    given.type.check_token()
    low = given.type.low if given.low is None else given.low
    high = given.type.high if given.high is None else given.high
    if not given.type.low <= low <= high <= given.type.high:
        raise CompileError(f"Register {name} is a {given.type}, which cannot run from {low} to {high}.")
    words = [ranged(op(name, index), (), low, high, line) for index in range(given.type.words)]
    if made is not None:
        made += words
    return assemble(given.type, iter(words))
