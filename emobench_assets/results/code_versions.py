"""A hash of the code that a function reaches, so that nobody has to remember to raise a version.

It follows names from one top-level definition to the next, through the package's imports. Comments, docstrings
and line numbers do not count; a data file that a definition names does.
"""

import ast
import hashlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from emobench_assets.store.digests import digest, file_digest, remembered
from emobench_assets.store.fingerprint import SOURCE

_PACKAGE = Path(__file__).parents[1]
_LENGTH = 12
_Name = tuple[Path, str]
"""A module's file, and a name at its top level."""
_NO_FIGURES = _PACKAGE / "store" / "home.py", "Home"
"""Nearly everything names it, and it holds only paths and locks."""


@dataclass(frozen=True)
class _Definition:
    text: str
    uses: list[_Name]


def code_version(function: Callable[..., Any]) -> str:
    """Reading the code takes half a second, so the result is kept in the user's cache, where that can be."""
    path = Path(str(sys.modules[function.__module__].__file__))
    name, state = function.__name__, (SOURCE, path.stat().st_mtime_ns)
    return remembered("code-versions", f"{path} {name}", state, lambda: _version((path, name)))


def _version(start: _Name) -> str:
    seen, unread, texts = {start, _NO_FIGURES}, [start], []
    while unread:
        definition = _definition(*unread.pop())
        texts.append(definition.text)
        unread += [name for name in definition.uses if name not in seen]
        seen.update(definition.uses)
    return digest(sorted(set(texts)))[:_LENGTH]


@cache
def _statements(path: Path) -> dict[str, list[ast.stmt]]:
    """The module's top-level statements, by each name that they bind."""
    found = defaultdict(list)
    for statement in ast.parse(path.read_bytes()).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            names = [statement.name]
        else:
            names = [
                (node.asname or node.name) if isinstance(node, ast.alias) else node.id
                for node in ast.walk(statement)
                if isinstance(node, ast.alias)
                or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
            ]
        for name in names:
            found[name].append(statement)
    return found


@cache
def _definition(path: Path, name: str) -> _Definition:
    statements, hashed, uses = _statements(path), hashlib.sha256(), set[_Name]()
    for statement in statements.get(name, ()):
        if isinstance(statement, ast.ImportFrom):
            uses.update(_imported(statement, name))
            continue
        for node in ast.walk(statement):
            _strip(node)
        for node in ast.walk(statement):
            if isinstance(node, ast.Name) and node.id in statements:
                uses.add((path, node.id))
            elif isinstance(node, ast.ImportFrom):
                uses.update(_imported(node))
            elif isinstance(node, ast.Constant) and node.value in _data_files(path.parent):
                hashed.update(_data_files(path.parent)[node.value].encode())
        hashed.update(ast.dump(statement).encode())
    return _Definition(hashed.hexdigest(), list(uses))


def _strip(node: Any) -> None:
    """Takes out docstrings, and `table_asset`, which says where a table shows and not what it holds."""
    if isinstance(getattr(node, "body", None), list):
        node.body = [
            s for s in node.body if not (isinstance(s, ast.Expr) and isinstance(s.value, ast.Constant))
        ]
    if isinstance(node, ast.FunctionDef):
        node.decorator_list = [d for d in node.decorator_list if "table_asset" not in ast.unparse(d)]


def _imported(statement: ast.ImportFrom, only: str | None = None) -> Iterator[_Name]:
    package, *folders = (statement.module or "").split(".")
    if package != _PACKAGE.name:
        return
    origin = _PACKAGE.joinpath(*folders)
    for alias in (alias for alias in statement.names if only in (None, alias.asname or alias.name)):
        if (module := origin / f"{alias.name}.py").exists():
            yield from ((module, name) for name in _statements(module))
        else:
            # A folder may be left over from an earlier version, with nothing but byte code in it.
            init = origin / "__init__.py"
            yield init if init.exists() else origin.with_suffix(".py"), alias.name


@cache
def _data_files(folder: Path) -> dict[Any, str]:
    """The hash of each file beside the modules, or in their data folder, that is not code."""
    paths = [*folder.glob("*.*"), *folder.glob("data/*")]
    return {path.name: file_digest(path) for path in paths if path.suffix != ".py"}
