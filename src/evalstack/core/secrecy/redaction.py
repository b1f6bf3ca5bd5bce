"""Score what was said; store what is safe.

In memory, text is as it was said. Where it is stored, shown or sent to a judge, each secret in it becomes a marker
such as `[secret:BOT_TOKEN:1f0c44d2]`, and `revealed` puts the value back before a case is scored. The marker ends in
a fingerprint of the value, so that a key which has since been replaced is never put back as its successor.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar, cast

import orjson

from evalstack.core.errors import CaseError
from evalstack.core.json_values.jsontext import encode
from evalstack.core.secrecy import secrets
from evalstack.core.secrecy.secrets import HIDDEN, KnownSecret

T = TypeVar("T")

MARKER_START = "[secret:"
_MARKER = re.compile(r"\[secret:([\w.-]+):([0-9a-f]{8})\]")
_MARKER_OR_WORD = re.compile(rf"{_MARKER.pattern}|[\w+/=.~-]+")
_PIECE = 8  # the fewest characters that are taken for a part of a key
_SHORTEST_IN_A_REASON = 6

_met: set[str] = set()  # the secrets that some text has held


class SecretGone(CaseError):
    """Stored text held a secret whose value this process does not have."""


class _Index:
    """The ways to find some secrets."""

    def __init__(self, wanted: Iterable[KnownSecret]) -> None:
        self.by_value = {secret.value: secret for secret in wanted}
        self.by_fingerprint = {secrets.fingerprint(value): value for value in self.by_value}
        self.in_json = [encode(value)[1:-1] for value in self.by_value]
        self.pattern = re.compile(f"{_MARKER.pattern}|{secrets.pattern_of(self.by_value.values()).pattern}")

    def is_in(self, json: bytes) -> bool:
        return any(value in json for value in self.in_json)

    def masked(self, value: T) -> T:
        """Searching its JSON is many times faster than walking it, and nearly always finds nothing."""
        if not (self.in_json and self.is_in(encode(value))):
            return value
        return with_texts(value, lambda text: self.pattern.sub(self._marker, text))

    def _marker(self, found: re.Match[str]) -> str:
        if (secret := self.by_value.get(found[0])) is None:
            return found[0]
        _met.add(secret.value)
        return f"{MARKER_START}{secret.name}:{secrets.fingerprint(secret.value)}]"


@lru_cache(maxsize=1)
def _in_answers(known: frozenset[KnownSecret]) -> _Index:
    return _Index(secret for secret in known if secret.is_distinctive)


@lru_cache(maxsize=1)
def _in_reasons(known: frozenset[KnownSecret]) -> _Index:
    return _Index(s for s in known if s.is_distinctive or (s.is_credential and len(s.value) >= _SHORTEST_IN_A_REASON))


def masked(value: T) -> T:
    """A case, an answer or a request with a marker for each secret. It is `value` itself where there is none."""
    return _in_answers(secrets.known()).masked(value)


def holds_secret(json: bytes) -> bool:
    """Whether encoded JSON holds a secret that `masked` would hide."""
    return _in_answers(secrets.known()).is_in(json)


def masked_reasons(value: T) -> T:
    """Hide the secrets in what a metric wrote.

    A metric may also quote a key cut short or in lower case. Such a part is hidden for good.
    """
    value = _in_reasons(secrets.known()).masked(value)
    if not (_met and (pieces := _pieces(frozenset(_met)))):
        return value

    def hide(word: re.Match[str]) -> str:
        text = word[0].lower()
        is_part = not word[1] and any(text[at : at + _PIECE] in pieces for at in range(len(text) - _PIECE + 1))
        return HIDDEN if is_part else word[0]

    return with_texts(value, lambda text: _MARKER_OR_WORD.sub(hide, text))


@lru_cache(maxsize=1)
def _pieces(keys: frozenset[str]) -> frozenset[str]:
    """Those without a digit are left out, since they may be ordinary words."""
    long = (key.lower() for key in keys if len(key) >= 2 * _PIECE)
    pieces = (key[at : at + _PIECE] for key in long for at in range(len(key) - _PIECE + 1))
    return frozenset(piece for piece in pieces if re.search(r"\d", piece) and not piece.isdigit())


def masked_error(message: str) -> str:
    """An error's text without any secret, or any part of one."""
    return masked_reasons(_without_cut_keys(secrets.scrub(message)))


def _without_cut_keys(message: str) -> str:
    """An excerpt may end within a key that no whole text has shown."""
    for secret in secrets.known() if "…" in message else ():
        if secret.is_distinctive and secret.value[:_PIECE] in message:
            for length in range(_PIECE, len(secret.value)):
                message = message.replace(f"{secret.value[:length]}…", f"{HIDDEN}…")
    return message


def revealed(value: T, *, if_known: bool = False) -> T:
    """Stored text as it was said. Raises SecretGone where a value is not to be had, unless `if_known`."""
    if MARKER_START.encode() not in encode(value):
        return value
    by_fingerprint = _in_answers(secrets.known()).by_fingerprint

    def original(marker: re.Match[str]) -> str:
        if secret := by_fingerprint.get(marker[2]):
            _met.add(secret)
            return secret
        if if_known:
            return marker[0]
        raise SecretGone(
            f"The stored text held the secret {marker[1]}, which is now unset or has another value, so it cannot be "
            "scored as it was said. Set the earlier value, or run the target again."
        )

    return with_texts(value, lambda text: _MARKER.sub(original, text))


def can_be_revealed(value: object) -> bool:
    """Whether this process has the value of every secret that is marked in stored text."""
    try:
        revealed(value)
    except SecretGone:
        return False
    return True


def names_of_secrets(stored: object) -> set[str]:
    """The names of the secrets that are marked in stored text."""
    return {marker[1] for marker in _MARKER.finditer(encode(stored).decode())}


def with_texts(value: T, change: Callable[[str], str]) -> T:
    """A copy of a JSON value with each text changed, in keys too."""

    def walk(item: Any) -> Any:
        if isinstance(item, str):
            return change(item)
        if isinstance(item, Mapping):
            return {walk(key): walk(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple | set | frozenset):
            return [walk(inner) for inner in item]
        is_plain = item is None or isinstance(item, int | float)
        return item if is_plain else walk(orjson.loads(encode(item)))  # a user's object, as it would be stored

    return cast("T", walk(value))


class SecretsForWorkers:
    """Carries to a worker, when pickled, the secrets that it needs to reveal and mask text, and no others."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrive, ([secret for secret in secrets.known() if secret.is_in_spec or secret.value in _met],)


def _arrive(sent: list[KnownSecret]) -> SecretsForWorkers:
    secrets.adopt(sent)
    secrets.remember_environment()
    return SecretsForWorkers()
