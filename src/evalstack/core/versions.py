"""One hash is both cache key and lineage: a version is the hash of its canonical content."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b, sha256
from typing import Any, Literal, TypeAlias

from evalstack.core.json_values.jsontext import encode
from evalstack.core.secrecy.redaction import masked
from evalstack.core.secrecy.settings_secrets import stored_settings

Kind: TypeAlias = Literal["prompt", "model", "judge", "metric", "target", "simulator", "screen"]
_FREE_FORM = ("http", "endpoint", "params")  # and the options of a user's `code`


@dataclass(frozen=True)
class Version:
    """All that decides the results of a prompt, a model, a judge, a metric or a target, known by its hash."""

    kind: Kind
    content: Mapping[str, Any]

    @cached_property
    def hash(self) -> str:
        return sha256(encode([self.kind, self.content], canonical=True)).hexdigest()[:32]

    def stored(self) -> dict[str, Any]:
        """Its content without secrets. The hash covers their values, so that it is the same wherever it is made."""
        free_form = (*_FREE_FORM, "options") if "code" in self.content else _FREE_FORM
        return {name: (stored_settings if name in free_form else masked)(part) for name, part in self.content.items()}

    @cached_property
    def _salt(self) -> bytes:
        return bytes.fromhex(self.hash)

    @cached_property
    def key_prefix(self) -> bytes:
        """It keeps one version's keys together in an index."""
        return self._salt[:4]

    def key(self, inputs: Any, trial: int) -> bytes:
        """The cache key of this version's result for `inputs`."""
        digest = blake2b(encode([inputs, trial], canonical=True), digest_size=16, salt=self._salt).digest()
        return self.key_prefix + digest


@dataclass(frozen=True)
class Lineage:
    """A metric's or a target's version, with the versions that it covers."""

    own: Version
    judge: Version | None = None
    prompt: Version | None = None
    model: Version | None = None
    simulator: "Lineage | None" = None  # of the model that plays the user

    def versions(self) -> list[Version]:
        own = [version for version in (self.own, self.judge, self.prompt, self.model) if version]
        return own + (self.simulator.versions() if self.simulator else [])


def order_of_properties(settings: Any) -> dict[str, list[list[str]]]:
    """A hash sorts keys, but a model writes a schema's properties in their given order. Empty where that is sorted."""

    def orders(value: Any) -> Iterator[list[str]]:
        if isinstance(value, dict):
            if isinstance(value.get("properties"), dict):
                yield list(map(str, value["properties"]))
            value = [value[name] for name in sorted(value, key=str)]
        for item in value if isinstance(value, list) else ():
            yield from orders(item)

    found = list(orders(settings))
    return {"order": found} if any(names != sorted(names) for names in found) else {}


def digest(data: bytes) -> bytes:
    """A 16-byte hash."""
    return blake2b(data, digest_size=16).digest()


def in_sample(case_id: str, share: float, salt: str = "") -> bool:
    """Whether a case falls in a uniform sample. A smaller share is a subset of a larger one."""
    return int.from_bytes(digest(f"{salt}:{case_id}".encode())[:8]) < share * 2**64
