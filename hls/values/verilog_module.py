"""A Verilog module of the user's: its files, its ports, and its Python model."""

from __future__ import annotations

import inspect
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from amaranth.hdl import ClockSignal, Const, Instance, ResetSignal, ValueLike

from tilewright.errors import InputError
from tilewright.hdl.verilog import Foreign
from tilewright.hls.values.ieee import from_bits, to_bits
from tilewright.hls.values.source import Line, mistake
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.types import Type, Words
from tilewright.hls.values.words import as_words

Files = str | PathLike[str] | Sequence[str | PathLike[str]]
INCLUDE = re.compile(r'^[ \t]*`include\s+"([^"\n]+)"', re.MULTILINE)
_FILE_NAME = re.compile(r"\w[\w.+-]*\.(v|sv|vh|svh)", re.ASCII)
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


def code_of(content: bytes) -> str:
    """A file's text without its comments."""
    return _COMMENT.sub(" ", content.decode("utf-8-sig", "replace"))


def defined_in(files: Mapping[str, bytes]) -> list[str]:
    return [
        name for each in files.values() for name in re.findall(r"\bmodule\s+([A-Za-z_][\w$]*)", code_of(each))
    ]


def read_files(files: Files, line: Line) -> dict[str, bytes]:
    """By name, `files` and what they include. A relative path starts at the folder of the file that has `line`."""
    given = [files] if isinstance(files, str | PathLike) else files
    pending, found = [Path(line.path).parent / each for each in given], dict[str, bytes]()
    for path in pending:
        if not _FILE_NAME.fullmatch(path.name):
            fix = "Use letters, digits and _ . + -, and end it in .v, .sv, .vh or .svh."
            raise mistake(f"{path.name!r} cannot be the name of a Verilog file.", fix, line)
        try:
            content = path.read_bytes()
        except OSError as error:
            fix = "A relative path starts at the folder of this Python file."
            raise mistake(f"The Verilog file {path} cannot be read: {error.strerror}.", fix, line) from None
        if path.name in found and found[path.name] != content:
            raise mistake(f"Two Verilog files are called {path.name}.", "Rename one.", line)
        for name in () if path.name in found else INCLUDE.findall(code_of(content)):
            if Path(name).name != name:
                fix = f'The files are copied side by side, so put it beside {path.name}: `include "{Path(name).name}".'
                raise mistake(f"{path.name} includes {name}, from another folder.", fix, line)
            pending.append(path.with_name(name))
        found[path.name] = content
    return found


@dataclass(frozen=True, eq=False, kw_only=True)
class VerilogModule:
    """`frontends.verilog.verilog` describes the fields."""

    name: str
    files: Mapping[str, bytes] = field(repr=False)
    inputs: Mapping[str, Type]
    outputs: Mapping[str, Type]
    model: Function
    line: Line
    latency: int
    clock: str | None = None
    reset: str | None = None
    reset_n: str | None = None
    enable: str | None = None
    valid: tuple[str, ...] = ()
    ready: tuple[str, ...] = ()
    tied: Mapping[str, int] = field(default_factory=dict)
    parameters: Mapping[str, object] = field(default_factory=dict)

    @property
    def port_names(self) -> list[str]:
        controls = filter(None, (self.clock, self.reset, self.reset_n, self.enable))
        return [*controls, *self.valid, *self.ready, *self.tied, *self.inputs, *self.outputs]

    @property
    def has_history(self) -> bool:
        return inspect.isgeneratorfunction(self.model)

    @property
    def can_pause(self) -> bool:
        """Whether a pipeline that holds it may stall."""
        return bool(self.enable) or not self.latency

    def instance(
        self,
        data: Mapping[str, ValueLike],
        enable: ValueLike = 1,
        valid: Sequence[ValueLike] = (1,),
        ready: Sequence[ValueLike] = (),
    ) -> Instance:
        """A copy in the `sync` domain. `valid` and `ready` have the input's signal, and then the output's."""
        reset = ResetSignal(allow_reset_less=True)
        controls = (
            (self.clock, ClockSignal()),
            (self.reset, reset),
            (self.reset_n, ~reset),
            (self.enable, enable),
        )
        wires = [("i", port, value) for port, value in controls if port]
        wires += [*zip("io", self.valid, valid, strict=False), *zip("oi", self.ready, ready, strict=False)]
        wires += [("i", port, Const(value)) for port, value in self.tied.items()]
        wires += [("i" if port in self.inputs else "o", port, value) for port, value in data.items()]
        wires += [("p", key, value) for key, value in self.parameters.items()]
        return Instance(Foreign(self.name, self.files, self), *wires)

    def run(self, words: Sequence[Words]) -> tuple[list[Words], Words]:
        """From a column for each input word: one for each output word, and which rows the model gave."""
        columns, rows = iter(np.broadcast_arrays(*map(np.atleast_1d, words))), list[Sequence[object]]()
        for type in self.inputs.values():
            tokens = np.stack([next(columns) for _ in range(type.words)], axis=1).reshape(-1, *type.shape)
            tokens = from_bits(tokens, type) if type.is_float else tokens.astype(object)
            rows.append(list(tokens))
        results = list(self._results(rows))
        given = np.array([result is not None for result in results], bool)
        outputs = []
        for name, type in self.outputs.items():
            array = np.zeros((len(results), type.words), object)
            array[given] = self._words(name, [each[name] for each in results if each is not None])
            outputs += list(array.T)
        return outputs, given

    def _results(self, rows: Sequence[Sequence[object]]) -> Iterator[Mapping[str, object] | None]:
        results: Iterable[Any] = self.model(*map(iter, rows)) if self.has_history else map(self.model, *rows)
        results = iter(results)
        for given in zip(*rows, strict=True):
            call = f"{self.name}({', '.join(map(reprlib.repr, given))})"
            try:
                result = next(results)
            except StopIteration:
                raise self._fault(f"has ended at {call}", "Yield one result for each input.") from None
            except Exception as error:
                fix = "Return None where the result does not matter: hardware runs a module on every path."
                raise self._fault(f"raises {type(error).__name__} for {call}: {error}", fix) from error
            values = result if isinstance(result, tuple) and len(self.outputs) > 1 else [result]
            named = result if isinstance(result, dict) else dict(zip(self.outputs, values, strict=False))
            if result is not None and (named.keys() != self.outputs.keys() or len(values) > len(named)):
                fix = f"Return a value for each of {', '.join(self.outputs)}."
                raise self._fault(f"gives {reprlib.repr(result)} for {call}", fix)
            yield None if result is None else named

    def _words(self, name: str, values: Sequence[object]) -> Words:
        type = self.outputs[name]
        try:
            array = np.array(values, None if type.is_float else object).reshape(len(values), *type.shape)
        except (TypeError, ValueError):
            raise self._fault(f"gives {reprlib.repr(values[0])} for {name}", f"Give a {type}.") from None
        whole = int | np.integer | np.bool_
        for word in (word for word in array.flat if not type.is_float and not isinstance(word, whole)):
            raise self._fault(f"gives {word!r} for {name}", "Give raw words, which are whole numbers.")
        words = as_words(f"{self.line}: the result {name} of the model of {self.name}", array, type)
        return to_bits(words, type).reshape(len(values), type.words)

    def _fault(self, what: str, fix: str) -> InputError:
        return mistake(f"The model of {self.name} {what}.", fix, self.line)
