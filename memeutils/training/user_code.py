"""The code of a user's model: its file, and the user's other files that it imports.

All of them are read once, and those very bytes are both hashed and run. So neither a module that this process imported
earlier, nor a stale `.pyc` file, nor an edit during training can make the hash stand for other code.
Start at `load_code`. The imports are found by reading the source, since one inside a function has not run yet.
"""

import ast
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from memeutils.core.files import atomic, digest
from memeutils.core.messages import UserError

MODULE = "users_file_"  # how the module name of a model's own file starts
INSTALLED = {"site-packages", "dist-packages"}


class Source(NamedTuple):
    path: Path
    content: bytes


class UserCode:
    """One version of a model's files. While it is active, it is Python's finder and loader for those it imports."""

    def __init__(self, main: Source, imports: dict[str, Source]) -> None:
        self.main = main
        self.imports = imports  # by module name
        self.set_aside: dict[str, ModuleType] = {}  # its modules, while another model's code is active

    def __reduce__(self) -> tuple[Any, ...]:
        """A Ray worker gets the sources, and runs them itself."""
        return UserCode, (self.main, self.imports)

    @property
    def main_file_version(self) -> str:
        return digest(self.main.content)

    @property
    def version(self) -> str:
        """The hash of all its files. It does not depend on where they are."""
        if not self.imports:
            return self.main_file_version
        return digest(self.main.content, {name: source.content for name, source in self.imports.items()})

    def keep_copy(self, out: Path) -> None:
        """A saved model can be opened only with the code that it was trained with, so the output folder keeps that."""
        folder = copy_under(out, self.version)
        files = {Path(self.main.path.name): self.main}
        for name, source in self.imports.items():
            module = Path(*name.split("."))
            files[module / "__init__.py" if source.path.name == "__init__.py" else module.with_suffix(".py")] = source
        for path, source in files.items():
            if not (folder / path).exists():
                with atomic(folder / path) as partial:
                    partial.write_bytes(source.content)

    @cached_property
    def module(self) -> ModuleType:
        """The model's own file, once it has run. It is not left in `sys.modules`, since no import could find it."""
        self.activate()
        module = ModuleType(MODULE + self.version[:8])
        module.__file__ = str(self.main.path)
        sys.modules[module.__name__] = module
        try:
            with blaming_own_files():
                _execute(self.main, module)
        finally:
            del sys.modules[module.__name__]
        return module

    def activate(self) -> None:
        """Make `import` give this code's files. Two models may each have a `layers.py`, so they take turns."""
        finders: list[Any] = sys.meta_path
        if self in finders:
            return
        for other in [finder for finder in finders if isinstance(finder, UserCode)]:
            finders.remove(other)
            other.set_aside = _remove_modules(other.imports)
        _remove_modules(self.imports)
        sys.modules.update(self.set_aside)
        finders.insert(0, self)
        if str(self.main.path.parent) not in sys.path:
            sys.path.append(str(self.main.path.parent))

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        """`importlib.reload` gives a target, and is left to read the file as it is by then."""
        if name not in self.imports or target is not None:
            return None
        loader: Any = self
        file = self.imports[name].path
        folders = [str(file.parent)] if file.name == "__init__.py" else None
        return spec_from_file_location(name, file, loader=loader, submodule_search_locations=folders)

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's usual module object serves."""

    def exec_module(self, module: ModuleType) -> None:
        _execute(self.imports[module.__name__], module)


def copy_under(out: Path, version: str) -> Path:
    return out / "code" / version[:12]


_latest: dict[Path, UserCode] = {}


def load_code(path: Path) -> UserCode:
    """Run a model's file, unless it has run before and none of its files has changed since."""
    try:
        main = Source(path, path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read the model file {path}: {error.strerror}. Check the path.") from None
    known = _latest.get(path)
    if known and known.main == main and known.imports == _imported_files(main, known.imports):
        return known

    code = UserCode(main, _imported_files(main))
    code.activate()
    before = set(sys.modules)
    _ = code.module
    # Running it may have extended `sys.path`, or have imported a neighbour whose name it computed.
    neighbours = [name for name in set(sys.modules) - before if _file_of(name, [path.parent])]
    imports = _imported_files(main, neighbours)
    _latest[path] = code if imports == code.imports else UserCode(main, imports)
    return _latest[path]


@contextmanager
def blaming_own_files() -> Iterator[None]:
    """An error that passes through a user's files is theirs to fix, so it is told with its file and line."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            names = frame.f_globals
            if names.get("__name__", "").startswith(MODULE) or isinstance(names.get("__loader__"), UserCode):
                where = f"{frame.f_code.co_filename} fails at line {line}"
                raise UserError(f"{where}: {type(error).__name__}: {error}. Fix it.") from error
        raise


def _execute(source: Source, module: ModuleType) -> None:
    try:
        compiled = compile(source.content, source.path, "exec")
    except SyntaxError as error:
        raise UserError(f"{source.path} fails at line {error.lineno}: SyntaxError: {error.msg}. Fix it.") from error
    exec(compiled, vars(module))


def _remove_modules(names: Iterable[str]) -> dict[str, ModuleType]:
    """Take whole packages out of `sys.modules`, since a package holds on to the modules under it."""
    packages = {name.partition(".")[0] for name in names}
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}


def _imported_files(main: Source, also: Iterable[str] = ()) -> dict[str, Source]:
    """The user's files that `main` imports, directly or through others, by module name."""
    entries = [Path(entry).resolve() for entry in sys.path]
    folders = [main.path.parent, *(entry for entry in entries if INSTALLED.isdisjoint(entry.parts))]
    found: dict[str, Source] = {}
    pending = [*_imported_names(main, ""), *also]
    while pending:
        name = pending.pop()
        parent = name.rpartition(".")[0]
        file = None if name in found else _file_of(name, folders)
        if file is None:
            continue
        found[name] = Source(file, file.read_bytes())
        pending += _imported_names(found[name], name if file.name == "__init__.py" else parent)
    return found


def _file_of(name: str, folders: list[Path]) -> Path | None:
    """A module's file, unless it belongs to Python, to the kit or to an installed library."""
    parts = name.split(".")
    if parts[0] in (*sys.stdlib_module_names, "memeutils", "__main__") or not all(map(str.isidentifier, parts)):
        return None
    for folder in folders:
        for file in (folder.joinpath(*parts, "__init__.py"), folder.joinpath(*parts).with_suffix(".py")):
            if file.is_file():
                usual = PathFinder.find_spec(parts[0])
                installed = usual and usual.origin and INSTALLED.intersection(Path(usual.origin).parts)
                return None if installed else file
    return None


def _imported_names(source: Source, package: str) -> set[str]:
    """Every name that may be a module which this file imports, at its top or inside a function."""
    found = set()
    with suppress(SyntaxError):  # that is reported if the file is ever run
        for node in ast.walk(ast.parse(source.content)):
            for written in _names_in_import(node):
                with suppress(ImportError):  # a relative import that leads out of its package
                    parts = resolve_name(written, package).split(".")
                    found |= {".".join(parts[: end + 1]) for end in range(len(parts))}  # its packages run too
    return found


def _names_in_import(node: ast.AST) -> list[str]:
    """The names in an import statement, or in a call such as `import_module("layers")`, with their leading dots."""
    match node:
        case ast.Import(names=names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module=module, names=names, level=dots):
            prefix = "." * dots + (f"{module}." if module else "")
            return [prefix + alias.name for alias in names]
        case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
            if ast.unparse(function).endswith(("import_module", "__import__")):
                return [name]
    return []
