"""What a user's design file imports. Each build reads the files beside it afresh, and shares them with no other."""

import builtins
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

_NEVER_THE_USERS = {*sys.stdlib_module_names, "tilewright", "numpy", "amaranth"}
"""A design may well be called `select.py` or `wave.py`, and Tilewright needs the real ones."""


_files = ContextVar[set[Path] | None]("files", default=None)


@contextmanager
def imported_files() -> Iterator[set[Path]]:
    """Gathers the files that users' designs import meanwhile."""
    token = _files.set(files := set[Path]())
    try:
        yield files
    finally:
        _files.reset(token)


def _is_users(entry: str) -> bool:
    """Some installed packages add their own folders to `sys.path`."""
    return not {"site-packages", "dist-packages"} & set(Path(entry).parts)


class _FreshLoader(SourceFileLoader):
    """Uses no `.pyc` file, which Python takes for current if the source has its size and its second."""

    imports: "UserImports"

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        self.imports.adopt(module)
        super().exec_module(module)


class UserImports:
    """The modules in a design's `folder`, and in the folders that its code adds to `sys.path`.

    They are in `sys.modules` only while that code is being run or is importing something, and there take the place of
    any others of their names.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._depth = str(folder), 0
        self._added: list[str] = []
        self._outer: list[str] = []
        self._modules: dict[str, ModuleType] = {}
        self._own = {module.name for module in pkgutil.iter_modules([self._folder])} - _NEVER_THE_USERS

    def adopt(self, module: ModuleType) -> None:
        """Sends the module's `import` statements here, also those that run long after it is loaded."""

        def imported(name: str, *args: object, **options: object) -> ModuleType:
            with self.active():
                return builtins.__import__(name, *args, **options)  # type: ignore[arg-type]

        vars(module)["__builtins__"] = vars(builtins) | {"__import__": imported}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        top = name.partition(".")[0]
        if path is None and top not in _NEVER_THE_USERS:
            spec = PathFinder.find_spec(
                name, [self._folder, *(p for p in sys.path if p not in self._outer and _is_users(p))]
            )
            # A folder with no __init__.py is a package only if no module has its name.
            if spec and not spec.loader and self._is_installed(name):
                return None
        else:
            spec = PathFinder.find_spec(name, path) if top in self._own else None
        if spec:
            self._own.add(top)
            if spec.origin and (files := _files.get()) is not None:
                files.add(Path(spec.origin).resolve())
            if isinstance(spec.loader, SourceFileLoader):
                spec.loader = loader = _FreshLoader(name, spec.loader.path)
                loader.imports = self
        return spec

    def _is_installed(self, name: str) -> bool:
        specs = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        return any(spec and spec.loader for spec in specs)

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
