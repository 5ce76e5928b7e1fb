"""Fills in the templates, and keeps users' text from becoming code in any of their languages."""

from __future__ import annotations

import functools
import html
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from tilewright.formats.cache_folder import cache_folder
from tilewright.hdl.verilog import literal
from tilewright.hls.interface.design import Job
from tilewright.hls.values.expr import Register
from tilewright.soc.layouts import Inference, c_name, constants, in_c, in_python, layouts

if TYPE_CHECKING:
    from tilewright.soc.accelerator import Accelerator

TEMPLATES = Path(__file__).parent / "templates"
_RDL_KEYWORDS = """
abstract accesstype addressingtype addrmap alias all alternate bit boolean bothedge byte compact component
componentwidth constraint default encode enum external false field fullalign hw inside int internal level
longint mem na negedge nonsticky number onreadtype onwritetype posedge precedencetype property r rclr real ref
reg regalign regfile rset ruser rw rw1 shortint shortreal signal signed string struct sw this true type
unsigned w w1 wclr with within woclr woset wot wr wset wuser wzc wzs wzt
"""


def render(
    template: str,
    accelerator: Accelerator,
    job: Job | None = None,
    shared: Path = TEMPLATES,
    **more: object,
) -> str:
    """Fill in `template`, from the socket's own folder, or else from `shared` or from `TEMPLATES`."""
    design, socket = accelerator.design, accelerator.wrapper
    source = _environment(socket.folder / "templates", shared, TEMPLATES).get_template(f"{template}.j2")
    text = source.render(
        accelerator=accelerator,
        socket=socket,
        design=design,
        registers=socket.registers,
        layouts=layouts(design),
        constants=constants(design),
        inference=Inference.of(design),
        checks=design.checks,
        name=accelerator.stem,
        NAME=accelerator.stem.upper(),
        generator=accelerator.manifest["generator"],
        c=functools.partial(in_c, prefix=accelerator.stem),
        job=job,
        **more,
    )
    return re.sub(r"\n{4,}", "\n\n\n", text)


def _line(text: object) -> str:
    """One line of printable characters."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())


def _c_comment(text: object) -> str:
    plain = _line(text).encode("ascii", "replace").decode()
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", plain)


def _rdl_string(text: object) -> str:
    # SystemRDL has two preprocessors, which act on `<%` and on backticks even inside a string.
    plain = _line(text).replace("\\", "\\\\").replace('"', '\\"').replace("<%", "< %").replace("`", "'")
    return f'"{plain}"'


def _c_type(register: Register) -> str:
    return f"{'' if register.type.signed else 'u'}int{32 if register.type.width <= 32 else 64}_t"


def _c_number(value: int) -> str:
    if value == -(1 << 63):
        return "INT64_MIN"
    return str(value) if abs(value) < 1 << 31 else f"{'U' * (value >= 1 << 63)}INT64_C({value})"


def _c_illegal(register: Register) -> str:
    """The condition under which the job's value of `register` is illegal, with no test that cannot fail."""
    value, signed = f"job->{c_name(register.name)}", register.type.signed
    bits = (32 if register.type.width <= 32 else 64) - signed
    tests = [f"{value} < {_c_number(register.low)}"] * (register.low > -(signed << bits))
    tests += [f"{value} > {_c_number(register.high)}"] * (register.high < (1 << bits) - 1)
    tests += [f"{value} % {register.multiple} != 0"] * (register.multiple > 1)
    return " || ".join(tests)


def _c_array(values: Iterable[int]) -> str:
    numbers = [_c_number(int(value)) for value in values]
    return "\n".join(f"    {', '.join(numbers[n : n + 12])}," for n in range(0, len(numbers), 12))


class _CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Keeps compiled templates in the user's cache, if it can be written."""

    def load_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError, EOFError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            Path(self.directory).mkdir(parents=True, exist_ok=True)
            super().dump_bytecode(bucket)


@functools.cache
def _environment(*folders: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folders),
        bytecode_cache=_CompiledTemplates(str(cache_folder() / "templates" / jinja2.__version__)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        c_array=_c_array,
        c_illegal=_c_illegal,
        c_name=c_name,
        c_number=_c_number,
        c_type=_c_type,
        comment=_c_comment,
        hex=lambda value: f"0x{value:03X}",
        json=json.dumps,
        line=_line,
        markdown=lambda text: re.sub(r"[\\`*\[\]<>|&]", lambda c: f"&#{ord(c[0])};", _line(text)),
        python=in_python,
        rdl_name=lambda name: f"\\{name}" if name in _RDL_KEYWORDS.split() else name,
        rdl_string=_rdl_string,
        repr=repr,
        verilog=literal,
        xml=lambda text: f'"{html.escape(_line(text))}"',
    )
    return environment
