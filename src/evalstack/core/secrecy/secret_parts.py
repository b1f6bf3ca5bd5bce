"""The keys within a longer text, such as a line of cookies, a list of headers or JSON. An error may quote one alone."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import orjson

from evalstack.core.secrecy.secret_names import (
    SESSION_COOKIE,
    could_be_a_secret,
    is_a_path,
    looks_like_a_key,
    looks_random,
    secrecy_of_sent,
)

_SCHEME = re.compile(r"(?:bearer|basic|token|api-?key)(?: |%20)", re.IGNORECASE)
_VALUE = rf"""(?:{_SCHEME.pattern})?[^\s,;&"'{{}}]{{6,4096}}+(?!\{{)"""  # with a brace, it is a template
# The value is not consumed, since it may hold further pairs.
_PAIR = re.compile(rf"""(?<![\w.-])([\w.-]{{1,64}})(?: ?= ?|: |["']: ?)["']?(?=({_VALUE}))""", re.IGNORECASE)
_NEXT_WORD = re.compile(r" [a-z]+\b(?![:=])")
_BETWEEN_KEYS = re.compile(r"""[\s,;:|"'&]+|=(?=[^=\s,;&])""")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----(.*?)-----END", re.DOTALL)
_BASIC_LOGIN = re.compile(r"\bbasic ([A-Za-z\d+/]{8,}={0,2})", re.IGNORECASE)


def keys_within(text: str, *, is_secret: bool) -> list[str]:
    """The parts whose own names say that they are secret. Where the whole is, also those that look random."""
    found = [line for body in _PRIVATE_KEY.findall(text) for line in re.split(r"\s|\\[rn]", body)]
    found = [*filter(looks_like_a_key, found), *_passwords_of_logins(text)]
    for name, value in _pairs(text):
        key = _SCHEME.sub("", value, count=1)
        is_named_so = secrecy_of_sent(name, key) or (is_secret and SESSION_COOKIE.search(name))
        if (is_named_so or key != value) and could_be_a_secret(key) and not is_a_path(key):
            found.append(key)
    found += filter(looks_random, _BETWEEN_KEYS.split(text) if is_secret else ())
    return [key for key in dict.fromkeys([*found, *map(unquote, found)]) if key != text]


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    if text.lstrip().startswith(("{", "[")):
        with suppress(orjson.JSONDecodeError):
            yield from _texts_in("", orjson.loads(text))
            return
    for pair in _PAIR.finditer(text):
        name, value = pair.groups()
        is_prose = pair[0].endswith(": ") and _NEXT_WORD.match(text, pair.end(2))  # auth: Office365 login fixed
        if not is_prose or looks_like_a_key(value.split()[-1]) or "passw" in name.lower():
            yield name, value


def _texts_in(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
        yield from _pairs(value)
    elif isinstance(value, dict | list):
        for inner, item in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            yield from _texts_in(inner, item)


def _passwords_of_logins(text: str) -> Iterator[str]:
    """A service that refuses a login may quote it decoded."""
    for login in _BASIC_LOGIN.findall(text):
        with suppress(ValueError):
            if could_be_a_secret(password := b64decode(login).decode("ascii").partition(":")[2]):
                yield password
