"""What a user's design file imports. Each build sees those files as they are now, and shares them with no other."""

import builtins
import pkgutil
import struct
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from weakref import WeakKeyDictionary

_NEVER_THE_USERS = {*sys.stdlib_module_names, "tilewright", "numpy", "amaranth", "__main__"}
"""A design may well be called `select.py` or `wave.py`, and Tilewright needs the real ones."""
_PYTHON = sysconfig.get_path("stdlib")
_first_seen = WeakKeyDictionary[ModuleType, int]()
"""When the file of each module that the program imported was last changed, as the first build found it."""
_files = ContextVar[set[Path] | None]("files", default=None)


@contextmanager
def imported_files() -> Iterator[set[Path]]:
    """Gathers the files that users' designs import meanwhile."""
    token = _files.set(files := set[Path]())
    try:
        yield files
    finally:
        _files.reset(token)


def _is_users(path: str) -> bool:
    """Whether a file or a folder lies outside Python and its installed packages."""
    return not path.startswith(_PYTHON) and "site-packages" not in path and "dist-packages" not in path


def _has_changed(module: ModuleType) -> bool:
    """Whether its source is no longer what the program imported, going by the record in its `.pyc` file."""
    with suppress(OSError):
        now = Path(str(module.__file__)).stat()
        if _first_seen.setdefault(module, now.st_mtime_ns) != now.st_mtime_ns:
            return True
        then = Path(vars(module).get("__cached__") or "").read_bytes()[4:16]
        return then[:4] == bytes(4) and then[4:] != struct.pack("<II", int(now.st_mtime) % 2**32, now.st_size)
    return False


def _outdated(folder: str) -> set[str]:
    """The packages that the program has imported, and that a design in `folder` must not be given."""
    modules = {name: module for name, module in list(sys.modules.items()) if type(module) is ModuleType}
    files = {
        name: file
        for name, module in modules.items()
        if isinstance(file := vars(module).get("__file__"), str)
    }
    tops = {name: name.partition(".")[0] for name in files}
    users = {name for name, file in files.items() if vars(modules[name]).get("__spec__") and _is_users(file)}
    users = {name for name in users if tops[name] not in _NEVER_THE_USERS}
    beside = {each.name: PathFinder.find_spec(each.name, [folder]) for each in pkgutil.iter_modules([folder])}
    found = {
        name
        for name, spec in beside.items()
        if name in modules
        and spec
        and Path(spec.origin or "").resolve() != Path(files.get(name, "")).resolve()
    }
    # One that has not changed may hold a value from one that has. A compiled module cannot be loaded twice.
    if sum(_has_changed(modules[name]) for name in users) or found & {tops[name] for name in users}:
        compiled = {tops[name] for name in users if not files[name].endswith(".py")}
        found |= {tops[name] for name in users} - compiled
    return found - _NEVER_THE_USERS


class _FreshLoader(SourceFileLoader):
    """Uses no `.pyc` file, which Python takes for current if the source has its size and its second."""

    imports: "UserImports"

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        self.imports.adopt(module)
        super().exec_module(module)


class UserImports:
    """The modules that a design imports from its `folder`, or from elsewhere outside the installed packages.

    They are in `sys.modules` only while the design's code runs. A module that the program has imported itself is used
    as it is, with whatever the program has set in it, unless its file has changed or `folder` has one of its name.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._depth = str(folder), 0
        self._added: list[str] = []
        self._outer: list[str] = []
        self._modules: dict[str, ModuleType] = {}
        self._own = _outdated(self._folder)

    def adopt(self, module: ModuleType) -> None:
        """Sends the module's `import` statements here, also those that run long after it is loaded."""

        def imported(name: str, *args: object, **options: object) -> ModuleType:
            with self.active():
                return builtins.__import__(name, *args, **options)  # type: ignore[arg-type]

        vars(module)["__builtins__"] = vars(builtins) | {"__import__": imported}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if path is None:
            spec = None if top in _NEVER_THE_USERS else self._top_spec(name)
        else:
            spec = PathFinder.find_spec(name, path) if top in self._own else None
        if spec and isinstance(spec.loader, ExtensionFileLoader):
            # It cannot be loaded twice, so its package stays in `sys.modules` as any other.
            self._own.discard(top)
        elif spec:
            self._own.add(top)
            if spec.origin and (files := _files.get()) is not None:
                files.add(Path(spec.origin).resolve())
            if isinstance(spec.loader, SourceFileLoader):
                spec.loader = loader = _FreshLoader(name, spec.loader.path)
                loader.imports = self
        return spec

    def _top_spec(self, name: str) -> ModuleSpec | None:
        """Of a module beside the design, or else on the path, if it is the user's."""
        beside = PathFinder.find_spec(name, [self._folder])
        if beside and beside.loader:
            return beside
        found = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, found), None)
        if spec and spec.loader:
            return spec if spec.has_location and _is_users(str(spec.origin)) else None
        # A folder with no __init__.py is a package only if no module has its name.
        return beside or (
            spec if spec and all(map(_is_users, spec.submodule_search_locations or [])) else None
        )

    def _taken_out(self) -> dict[str, ModuleType]:
        return {
            name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in self._own
        }

    @contextmanager
    def active(self) -> Iterator[None]:
        if self._depth:
            yield
            return
        self._depth, self._outer, others = 1, list(sys.path), self._taken_out()
        sys.modules |= self._modules
        sys.path += self._added
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._added = [entry for entry in sys.path if entry not in self._outer and _is_users(entry)]
            self._outer += [entry for entry in sys.path if entry not in (*self._outer, *self._added)]
            self._depth, sys.path[:], self._modules = 0, self._outer, self._taken_out()
            sys.modules |= others
