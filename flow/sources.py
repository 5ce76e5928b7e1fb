"""Finds the generator that the user means: a shipped one, or one in their own file."""

import difflib
import hashlib
import importlib.util
import inspect
import linecache
import pkgutil
import symtable
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from tilewright import generators, hls
from tilewright.errors import InputError, TilewrightError
from tilewright.flow.user_imports import UserImports
from tilewright.formats.files import reading
from tilewright.formats.networks import SUFFIXES
from tilewright.hls.interface.design import Generator, PlainFunction

_USER_MODULE = "tilewright_user_"


def shipped_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(generators.__path__) if module.ispkg)


def find_generator(design: object, calibration: str | Path | None = None) -> Generator:
    """The generator for a shipped name, `FILE.py`, `FILE.py:NAME`, an object from such a file, or a model's file."""
    if calibration is not None:
        if not (isinstance(design, str | Path) and str(design).lower().endswith(".onnx")):
            raise InputError("--calibration is for a float .onnx model. Leave it out.")
        from tilewright.hls.networks.generator import calibrated_generator

        return calibrated_generator(Path(design).expanduser(), Path(calibration).expanduser())
    if not isinstance(design, str | Path):
        generator = _as_generator(design) or _as_plain(design)
        if generator is None:
            raise InputError(
                f"{design!r} is not a design. Give a name, a file, a function, a kernel or a Generator."
            )
        return generator
    text, names = str(design), shipped_names()
    if text in names:
        shipped: Generator = importlib.import_module(f"{generators.__name__}.{text}").GENERATOR
        return shipped
    if text.lower().endswith(SUFFIXES):
        # Only a network pays for importing its compiler.
        from tilewright.hls.networks.generator import network_generator

        return network_generator(Path(text).expanduser())
    file, _, wanted = (text, "", "") if text.lower().endswith(".py") else text.rpartition(":")
    if file.lower().endswith(".py"):
        with blaming_user_code():
            imports = UserImports((path := Path(file).expanduser()).resolve().parent)
            found = _from_file(path, wanted, imports)
        return _importing(found, imports)
    close = difflib.get_close_matches(text.lower(), names, 1)
    hint = f"Did you mean {close[0]}? " if close else ""
    raise InputError(
        f"There is no design {text!r}. {hint}Give one of {', '.join(names)}, or your own FILE.py, "
        "FILE.tflite or FILE.onnx."
    )


@contextmanager
def blaming_user_code() -> Iterator[None]:
    """Turns an exception that passed through a user's file into an `InputError` that shows their line."""
    try:
        yield
    except TilewrightError:
        raise
    except Exception as error:
        frames = [
            (frame, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if str(frame.f_globals.get("__name__")).startswith(_USER_MODULE)
        ]
        if not frames:
            raise
        place = traceback.StackSummary.extract(iter(frames[-1:]))[0]
        raise InputError(
            f"{place.filename}, line {place.lineno}: {type(error).__name__}: {error}\n    {place.line}"
        ) from error


def _as_generator(candidate: object) -> Generator | None:
    return candidate if isinstance(candidate, Generator) else hls.as_generator(candidate)


def _as_plain(candidate: object) -> Generator | None:
    """A function that Numba compiles keeps the Python one as `py_func`."""
    if not inspect.isfunction(function := getattr(candidate, "py_func", candidate)):
        return None
    # Only a function pays for importing its compiler.
    from tilewright.hls.frontends.procedures.plain import plain_function

    return plain_function(function)


def _importing(generator: Generator, imports: UserImports) -> Generator:
    """`generator`, which builds with its file's own imports."""
    if isinstance(generator, PlainFunction):
        typed = generator.typed
        generator = replace(generator, typed=lambda example: _importing(typed(example), imports))
    return replace(generator, build=imports.active()(generator.build))


def _from_file(path: Path, wanted: str, imports: UserImports) -> Generator:
    module, defined = _execute(path, imports)
    objects = {name: vars(module)[name] for name in (*defined, wanted) if name in vars(module)}
    if wanted in objects and (generator := _as_generator(objects[wanted]) or _as_plain(objects[wanted])):
        return generator
    # Two names for one object are one design.
    distinct = {id(value): name for name, value in reversed(objects.items())}
    found = {name: g for name in objects if name in distinct.values() and (g := _as_generator(objects[name]))}
    functions = [
        name
        for name, value in objects.items()
        if name in distinct.values()
        and name[0] != "_"
        and inspect.isfunction(getattr(value, "py_func", value))
    ]
    if not found and not functions:
        raise InputError(
            f"{path} defines no design. It needs a function, a kernel with typed inputs, or a Generator."
        )
    if wanted:
        for generator in found.values():
            if generator.name == wanted:
                return generator
        why = " A kernel is one if it has an input, and all its inputs have types." * (wanted in objects)
        raise InputError(f"{path} has no design {wanted!r}.{why} It has: {', '.join(found or functions)}.")
    best = [name for name in found if isinstance(objects[name], Generator)] or list(found) or functions
    # A design that another one calls is a part of it.
    codes = (getattr(getattr(objects[name], "function", None), "__code__", None) for name in best)
    called = {name for code in codes if code for name in code.co_names}
    best = [name for name in best if name not in called] or best
    if len(best) > 1:
        likely = path.stem if path.stem in best else best[-1]
        raise InputError(f"{path} holds several designs: {', '.join(best)}. Name one, as in {path}:{likely}")
    only = found.get(best[0]) or _as_plain(objects[best[0]])
    assert only
    return only


def _execute(path: Path, imports: UserImports) -> tuple[ModuleType, list[str]]:
    """Run a user's file. Returns it as a module, and the names that it defines and does not just import."""
    with reading(path):
        source = path.read_bytes()
    try:
        code = compile(source, str(path), "exec", dont_inherit=True)
        symbols = symtable.symtable(importlib.util.decode_source(source), str(path), "exec").get_symbols()
    except SyntaxError as error:
        shown = f"\n    {error.text.strip()}" if error.text else ""
        raise InputError(f"{path}, line {error.lineno or 1}: SyntaxError: {error.msg}{shown}") from error
    except ValueError as error:
        raise InputError(f"{path} is not Python source ({error}). Save the file as UTF-8.") from error
    module = ModuleType(_USER_MODULE + hashlib.sha256(bytes(path.resolve())).hexdigest()[:12])
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # Tracebacks and procedures read the source through this cache.
    linecache.clearcache()
    importlib.invalidate_caches()
    imports.adopt(module)
    with imports.active():
        exec(code, vars(module))
    assigned = {symbol.get_name() for symbol in symbols if symbol.is_assigned()}
    return module, [name for name in vars(module) if name in assigned]
