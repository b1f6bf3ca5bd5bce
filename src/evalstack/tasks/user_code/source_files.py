"""What the user's Python files declare and import, told from their source without running it."""

import ast
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from itertools import product
from pathlib import Path

from evalstack.core.disk.files import shown
from evalstack.tasks.watching.audit_hooks import INSTALLED, OUR_PACKAGE


def declared(root: Path) -> Iterator[tuple[Path, str, str]]:
    """Each public function and class in tasks/, with the name that a spec gives it. Nothing is imported."""
    for file in _python_files(root / "tasks"):
        for node in _parsed(file).body:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) and node.name[0] != "_":
                yield file, node.name, _own_name(node) or node.name


def _python_files(folder: Path) -> list[Path]:
    """Without hidden ones, which are the copies and locks of editors, such as those in `.ipynb_checkpoints`."""
    files = sorted(folder.rglob("*.py"))
    return [file for file in files if not any(part.startswith(".") for part in file.relative_to(folder).parts)]


def _own_name(node: ast.stmt) -> str | None:
    for statement in node.body if isinstance(node, ast.ClassDef) else ():
        match statement:
            case ast.Assign(targets=[ast.Name(id="name")], value=ast.Constant(value=str(name))):
                return name
    return None


def _parsed(file: Path) -> ast.Module:
    try:
        return ast.parse(file.read_bytes())
    except SyntaxError as error:
        raise ValueError(f"{shown(file)}:{error.lineno} is not valid Python: {error.msg}.") from None


def dotted_name(file: Path, folder: Path) -> str:
    """The name under which a file is imported from a folder."""
    return ".".join(file.relative_to(folder).with_suffix("").parts)


def with_its_imports(file: Path, root: Path, package: str = "") -> dict[Path, bytes]:
    """The source of a file, and of every file within `root / package` that it imports, however indirectly."""
    files, pending, folders = {}, [file], _import_folders(root)
    while pending:
        if (path := pending.pop()) not in files:
            files[path] = path.read_bytes()
            pending += [found for found in _imports(path, root, folders) if found.is_relative_to(root / package)]
    return files


def imported_from_elsewhere(files: Collection[Path]) -> set[Path]:
    """The further files that these import, however indirectly, and that are no installed library's."""
    found, pending = set(files), list(files)
    while pending:
        with suppress(ValueError, OSError):  # that is for the import itself to report, if it is ever made
            file = pending.pop()
            imported = _imports(file, Path(file.anchor), list(_folders_on_path(file)))
            new = {path for path in imported if not INSTALLED.search(str(path))} - found
            found |= new
            pending += new
    return found.difference(files)


def _folders_on_path(file: Path) -> Iterator[Path]:
    """Those in which Python finds what a file imports. An editable install need not be on `sys.path`."""
    for node in ast.walk(_parsed(file)):
        match node:
            case ast.Import():
                modules = [alias.name for alias in node.names]
            case ast.ImportFrom(module=str(module), level=0):
                modules = [module]
            case _:
                continue
        for package in {module.partition(".")[0] for module in modules} - sys.stdlib_module_names:
            with suppress(ValueError, ImportError):
                if spec := find_spec(package):
                    places = spec.submodule_search_locations or filter(None, [spec.origin])
                    yield from (Path(place).parent for place in places)


def have_rival_names(modules: Sequence[ast.Module], wanted: str) -> bool:
    """Whether several modules define a name that is taken from one of them, as `v1.score` and `v2.score` are."""
    defined = Counter(name for module in modules for name in set(_defined_names(module)))
    taken = {wanted}
    for node in (node for module in modules for node in ast.walk(module)):
        match node:
            case ast.Attribute(attr=name) | ast.alias(name=name) | ast.Call(args=[_, ast.Constant(str(name)), *_]):
                taken.add(name)  # the call may be of `getattr`
    return any(files > 1 and (name in taken or "*" in taken) for name, files in defined.items())


def _defined_names(scope: ast.AST) -> Iterator[str]:
    for node in ast.iter_child_nodes(scope):
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name
            case ast.Name(ctx=ast.Store()):
                yield node.id
            case ast.ImportFrom():
                yield from (alias.asname for alias in node.names if alias.asname)
            case _:
                yield from _defined_names(node)


def _imports(file: Path, root: Path, import_folders: list[Path]) -> Iterator[Path]:
    for node in ast.walk(_parsed(file)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, base = getattr(node, "level", 0), getattr(node, "module", None) or ""
            folders = [file.parents[level - 1]] if level else import_folders
            for folder, alias in product(folders, node.names):
                parts = f"{base}.{alias.name}".strip(".").split(".")
                for path in (folder.joinpath(*parts[: depth + 1]) for depth in range(len(parts))):
                    candidates = path.with_name(f"{path.name}.py"), path / "__init__.py"
                    yield from (found for found in candidates if found.is_file() and _is_own(found, root))


def _import_folders(root: Path) -> list[Path]:
    """With those on Python's path, such as the src/ of an editable install."""
    real = root.resolve()
    on_path = (Path(entry).resolve() for entry in sys.path if not INSTALLED.search(entry))
    inner = (root / folder.relative_to(real) for folder in on_path if folder.is_relative_to(real))
    return list(dict.fromkeys([root / "tasks", root, *inner]))


def _is_own(file: Path, root: Path) -> bool:
    return file.is_relative_to(root) and not file.is_relative_to(OUR_PACKAGE)
