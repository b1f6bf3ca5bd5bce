"""Whether a user's source asks what the date or the time is.

Watching the clock itself would not tell, since logging and most libraries read it all the time.
"""

import ast

_NOW = frozenset({"now", "utcnow", "today", "localdate", "yesterday", "tomorrow"})
_OF_TIME = frozenset({"time.time", "time.time_ns"})
_NOW_WITH_ARGUMENTS = {"time.localtime": 0, "time.gmtime": 0, "time.ctime": 0, "time.asctime": 0, "time.strftime": 1}
_TAKES_NOW = frozenset({"Timestamp", "to_datetime", "datetime64", "Period"})
_LOGS = frozenset({"print", "log", "debug", "info", "warning", "error", "exception", "critical", "write"})


def reads_the_clock(tree: ast.Module) -> bool:
    """The time in a line of a log, and the time between two readings, say nothing of the date."""
    imports = _imports(tree)
    readings = {node for node in ast.walk(tree) if _is_reading(node, imports)}
    if not readings:
        return False
    readings -= {node.func for node in readings if isinstance(node, ast.Call)}
    stamps, harmless = set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call()) if node.value in readings:
                stamps.add(name)
                harmless.add(node.value)
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    readings.update(node for node in uses if node.id in stamps)
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(op=ast.Sub()) if {node.left, node.right} <= readings:
                harmless |= {node.left, node.right}
            case ast.Expr(value=ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name))) if name in _LOGS:
                harmless.update(inner for inner in ast.walk(node) if isinstance(inner, ast.expr))
    return bool(readings - harmless or stamps & _outer_names(tree))


def _outer_names(tree: ast.Module) -> set[str]:
    """A time kept under one of these may be used from another file."""
    bodies = [tree.body, *(node.body for node in tree.body if isinstance(node, ast.ClassDef))]
    targets = (target for body in bodies for node in body if isinstance(node, ast.Assign) for target in node.targets)
    return {target.id for target in targets if isinstance(target, ast.Name)}


def _is_reading(node: ast.AST, imports: dict[str, str]) -> bool:
    """A function of the clock also counts where it is only handed on, as in `default_factory=date.today`."""
    name = _full_name(node.func if isinstance(node, ast.Call) else node, imports)
    last = name.rpartition(".")[2]
    match node:
        case ast.Call(args=[ast.Constant(value="now" | "today"), *_]) if last in _TAKES_NOW:
            return True
        case ast.Call() if name in _NOW_WITH_ARGUMENTS:
            return len(node.args) == _NOW_WITH_ARGUMENTS[name]
    return name in _OF_TIME or last in _NOW


def _full_name(node: ast.AST, imports: dict[str, str]) -> str:
    """Blank for what does not come from an import, such as a parameter `today`."""
    match node:
        case ast.Name():
            return imports.get(node.id, "")
        case ast.Attribute() if owner := _full_name(node.value, imports):
            return f"{owner}.{node.attr}"
    return ""


def _imports(tree: ast.Module) -> dict[str, str]:
    found: dict[str, str] = {}
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                names = ((alias.asname, alias.name, alias.name.partition(".")[0]) for alias in node.names)
                found |= {short or package: name if short else package for short, name, package in names}
            case ast.ImportFrom(names=[ast.alias(name="*")]):
                found |= {name: f"{node.module}.{name}" for name in ("date", "datetime", "time")}
            case ast.ImportFrom():
                found |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    return found
