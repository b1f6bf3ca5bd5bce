"""`verify`: checking a store against its seals."""

import re
from contextlib import closing

from evalstack.core.cases import excerpt
from evalstack.core.errors import invalid
from evalstack.registry.connection.store import Store
from evalstack.registry.seals.chain import HASH_DIGITS
from evalstack.registry.seals.verification import Verification, verify

__all__ = ["Verification", "verify_store"]


def verify_store(store_url: str | None, kept_seal: str | None = None) -> Verification:
    """Check every record. A seal that was kept elsewhere also shows whether the chain itself was rewritten."""
    seal = kept_seal and kept_seal.strip().strip("`").lower()
    if seal is not None and not re.fullmatch(f"[0-9a-f]{{{HASH_DIGITS}}}", seal):
        what = f"`{excerpt(seal)}` is not a seal, which has {HASH_DIGITS} hexadecimal digits."
        raise invalid("--seal", what, "Copy it whole from a run's report or its summary in CI.")
    with closing(Store.read(store_url)) as store:
        return verify(store, seal)
