"""A digest of the user's code that a plugin runs, for each module that it lies in.

Only the statements that the plugin reaches by name count, without their comments and layout. So
a script may change its seeds, and a module gain another stage, while their study goes on.
"""

import ast
import hashlib
import importlib.util
import inspect
import sys
import sysconfig
import types
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_EVERYTHING = "*"
_LIBRARIES = [
    *(Path(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib")),
    Path(__file__).parent,
]


def of_source(module: str, name: str) -> dict[str, str]:
    reached: dict[str, dict[int, str]] = defaultdict(dict)
    waiting, seen, trees = [(module, name)], set(), {}
    while waiting:
        if (item := waiting.pop()) in seen:
            continue
        seen.add(item)
        where, wanted = item
        if where not in trees:
            trees[where] = _statements(where, package=module.partition(".")[0])
        for position, statement in enumerate(trees[where]):
            if wanted == _EVERYTHING or {wanted, _EVERYTHING} & set(_assigned(statement)):
                reached[where][position] = ast.unparse(statement)
                waiting += _needs(statement, where, wanted)
    return {where: _digest([found[i] for i in sorted(found)]) for where, found in reached.items()}


def of_object(plugin: Any) -> dict[str, str]:
    """For code with no file, as in a notebook: its byte code, and the constants that it reads."""
    return {plugin.__module__: _digest(list(_parts(plugin, plugin.__module__, set())))}


def _digest(parts: list[Any]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:10]


def source_file(module: str) -> Path | None:
    """Modules that are not loaded yet stay that way, though their packages do not."""
    try:
        loaded = sys.modules.get(module)
        found = loaded.__file__ if loaded else importlib.util.find_spec(module).origin  # type: ignore[union-attr]
    except (AttributeError, ImportError, ValueError):
        return None
    return Path(found) if found and found.endswith(".py") else None


def _statements(module: str, package: str) -> list[ast.stmt]:
    """Nothing for a library, unless it is the plugin's own package."""
    path, top = source_file(module), source_file(module.partition(".")[0])
    own = module.partition(".")[0] == package
    if path is None or (not own and any(map((top or path).is_relative_to, _LIBRARIES))):
        return []
    return [inner for outer in ast.parse(path.read_bytes()).body for inner in _unguarded(outer)]


def _unguarded(statement: ast.stmt) -> Iterator[ast.stmt]:
    """A script's main block is many statements, most of which no plugin reads."""
    main = isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)
    if main or isinstance(statement, ast.With):
        for inner in statement.body:  # type: ignore[attr-defined]
            yield from _unguarded(inner)
    elif isinstance(statement, ast.Import | ast.ImportFrom):
        for alias in statement.names:  # one name a statement, so that others may join it
            yield type(statement)(**{**dict(ast.iter_fields(statement)), "names": [alias]})
    else:
        yield statement


def _assigned(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds, or whose values it may change."""
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.alias(name=name, asname=asname):
            yield asname or name.partition(".")[0]
        case ast.Name(id=name, ctx=ast.Store()):
            yield name
        case (
            ast.Subscript(value=owner, ctx=ast.Store())
            | ast.Attribute(value=owner, ctx=ast.Store())
            | ast.Expr(ast.Call(ast.Attribute(value=owner, attr="append" | "extend" | "update")))
        ):
            yield from (part.id for part in ast.walk(owner) if isinstance(part, ast.Name))
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _assigned(child)


def _needs(statement: ast.stmt, module: str, wanted: str) -> Iterator[tuple[str, str]]:
    """The modules and names that a statement reads."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            yield module, node.id
        elif isinstance(node, ast.Import):
            yield from ((alias.name, _EVERYTHING) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            is_package = (source_file(module) or Path()).name == "__init__.py"
            package = module if is_package else module.rpartition(".")[0]
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield origin, wanted if alias.name == _EVERYTHING else alias.name
                yield f"{origin}.{alias.name}", _EVERYTHING


def _parts(value: Any, module: str, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, int | float | str | bytes | None):
        yield value
    elif isinstance(value, types.CodeType):
        yield value.co_code, value.co_names
        yield from _parts(value.co_consts, module, seen)
    elif isinstance(value, tuple):
        for item in value:
            yield from _parts(item, module, seen)
    elif callable(value) and id(value) not in seen:
        seen.add(id(value))
        value = inspect.unwrap(value)
        if getattr(value, "__module__", None) != module:
            return
        if inspect.isclass(value):
            own = (v for k, v in vars(value).items() if k == "__call__" or not k.startswith("__"))
            yield from _parts((*value.__bases__, *own), module, seen)
        elif inspect.isfunction(value):
            read = (value.__globals__.get(name) for name in _global_names(value.__code__))
            yield from _parts((value.__code__, value.__defaults__, *read), module, seen)


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _global_names(inner)
