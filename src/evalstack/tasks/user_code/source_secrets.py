"""A function's source as it is stored: without the secrets that are written out in it."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256

from evalstack.core.secrecy.secret_names import could_be_a_secret, looks_random, secrecy
from evalstack.core.secrecy.secrets import HIDDEN
from evalstack.core.secrecy.settings_secrets import hashed_settings

_WORD = re.compile(r"[\w+=~-]{16,}")
_WITH_SLASHES = re.compile(r"(?<![\w+/.:-])(?=[A-Za-z\d+]*/)[A-Za-z\d+/]{32,}=*(?![\w.-])")  # Base64, as AWS's keys are
# Narrow, since no name speaks for it: models, encodings and patterns also mix letters and digits.
_PASSWORD = re.compile(r"(?=.*[a-z])(?:(?=.*\d)(?=.*[!@#$%&*])|(?=.*[A-Z])(?=.*\d{3}))[A-Za-z\d!@#$%^&*?+]{8,}")
_LOGIN = re.compile(r"(auth|authenticate|log_?in|sign_?in|cred(ential)?s?)$", re.IGNORECASE)
_WRAPPER = re.compile(r"secret(str|bytes)?|\w*credentials?|str|bytes|b64encode", re.IGNORECASE)
_NAME = re.compile(r"[\w.-]+")


def without_secrets(tree: ast.AST) -> str:
    """A text that stands for something such as `api_key` is hidden, and so is what looks like a key or a password."""
    names: defaultdict[ast.AST, list[str]] = defaultdict(list)
    for node in ast.walk(tree):
        for name, value in _named_values(node):
            for literal, its_name in _literals(value, name):
                names[literal].append(its_name)
    for node in ast.walk(tree):
        match node:
            case ast.Constant(value=str(text)) if text:
                node.value = _hidden(text, names[node])
            case ast.Constant(value=bytes(data)) if data:
                node.value = _hidden(data.decode("latin-1"), names[node]).encode("latin-1")
    return ast.unparse(tree)


def digest(text: str) -> str:
    """What stands for a text that is not stored, so that its change shows."""
    return sha256(text.encode(errors="replace")).hexdigest()[:8]


def _hidden(text: str, names: list[str]) -> str:
    name = max(names, key=lambda name: secrecy(name, text), default="")
    text = hashed_settings({name: text}, are_options=True)[name]
    if _PASSWORD.fullmatch(text) and not looks_random(text):
        return f"{HIDDEN}#{digest(text)[:4]}"  # a longer hash would confirm a guess
    return _WORD.sub(_unless_random, _WITH_SLASHES.sub(_unless_random, text))


def _unless_random(word: re.Match[str]) -> str:
    return f"{HIDDEN}#{digest(word[0])}" if looks_random(word[0]) else word[0]


def _named_values(node: ast.AST) -> Iterator[tuple[str, ast.AST | None]]:
    """The expressions to which a node gives a name."""
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            yield from zip(map(_name_of, targets), values, strict=False)
        case ast.Assign():
            yield from ((_name_of(target), node.value) for target in node.targets)
        case ast.AnnAssign() | ast.NamedExpr():
            yield _name_of(node.target), node.value
        case ast.keyword(arg=str(name)):
            yield name, node.value
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            yield from ((str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant))
        case ast.arguments():
            positional = zip(reversed([*node.posonlyargs, *node.args]), reversed(node.defaults), strict=False)
            by_keyword = zip(node.kwonlyargs, node.kw_defaults, strict=True)
            yield from ((parameter.arg, default) for parameter, default in (*positional, *by_keyword))
        case ast.Call(func=function, args=[*_, _, password]) if _LOGIN.search(_name_of(function)):
            yield "password", password
        case ast.Call(args=[ast.Constant(value=str(name)), *_]) if default := _default_of(node):
            yield name, default
        case (
            ast.Call(args=[ast.Constant(value=str(name)), value])  # `add_header("X-Key", ...)`
            | ast.Tuple(elts=[ast.Constant(value=str(name)), value])
        ) if _NAME.fullmatch(name) and _could_be_secret(value):
            yield name, value
        case ast.Compare(left=left, comparators=[value]) if _could_be_secret(value):
            yield _name_of(left), value


def _literals(value: ast.AST | None, name: str) -> Iterator[tuple[ast.Constant, str]]:
    """The literals that an expression may come to, each with the name that it would then have."""
    parts: list[ast.expr] = []
    match value:
        case ast.Constant():
            yield value, name
        case ast.Tuple(elts=[_, password]) | ast.List(elts=[_, password]) if _LOGIN.search(name):
            parts, name = [password], "password"
        case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Set(elts=parts) | ast.BoolOp(values=parts):
            pass
        case ast.IfExp():
            parts = [value.body, value.orelse]
        case ast.Dict() | ast.JoinedStr():
            parts = list(filter(_could_be_secret, value.values))
        case ast.BinOp():
            parts = list(filter(_could_be_secret, (value.left, value.right)))
        case ast.Call(func=ast.Attribute(value=text, attr="encode" | "decode" | "strip")):
            parts = [text]
        case ast.Call(func=function, args=[text]) if _WRAPPER.fullmatch(_name_of(function)):
            parts = [text]
        case ast.Call() if default := _default_of(value):
            parts = [default]
    for part in parts:
        yield from _literals(part, name)


def _default_of(call: ast.Call) -> ast.expr | None:
    """What a look-up such as `os.getenv(name, default)` gives where the name is not set."""
    by_position = call.args[1:2] if _name_of(call.func) in ("get", "getenv", "setdefault", "pop", "putenv") else []
    return next(iter([*by_position, *(each.value for each in call.keywords if each.arg == "default")]), None)


def _could_be_secret(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and could_be_a_secret(node.value)


def _name_of(node: ast.expr) -> str:
    """The last word of `self.api_key` or `headers["X-Key"]`."""
    return str(re.findall(r"[\w-]+", f"_ {ast.unparse(node)}")[-1])
