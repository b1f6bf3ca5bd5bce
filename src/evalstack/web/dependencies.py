"""What a view can ask for: the store, a posted form, and the right to edit."""

from collections.abc import AsyncIterator
from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Query, Request
from starlette.exceptions import HTTPException

from evalstack.core import limits
from evalstack.services.browsing.open_store import OpenStore, open_existing, open_if_any
from evalstack.web.guard import has_edit_token, may_edit

LARGEST = 2**31 - 1
_FORM_BYTES = 3 * limits.SPEC_BYTES  # a form spells a byte in up to three


class Refused(HTTPException):
    """A request that is not carried out, with the reason in words for the person who made it."""


async def body_within(request: Request, limit: int) -> AsyncIterator[bytes]:
    """A request's body in pieces. It is refused as soon as it is known to be over the limit."""
    size, announced = 0, int(request.headers.get("content-length", 0))
    async for piece in request.stream():
        if max(size := size + len(piece), announced) > limit:
            raise Refused(413, f"This is larger than the limit of {limit / 10**6:g} MB.")
        yield piece


def _store_if_any(request: Request) -> OpenStore | None:
    """The first run may come after the app has started."""
    state = request.app.state
    state.store = store = state.store or open_if_any(state.store_url)
    return store


def _store(request: Request) -> OpenStore:
    if "\0" in request.scope["path"]:  # PostgreSQL takes none in a query
        raise HTTPException(404)
    return _store_if_any(request) or open_existing(request.app.state.store_url)


async def _form(request: Request) -> dict[str, str]:
    body = b"".join([piece async for piece in body_within(request, _FORM_BYTES)])
    return dict(parse_qsl(body.decode(errors="replace")))


def _edit_token(request: Request) -> None:
    """A browser cannot add the token where it opens a page, so no GET may act, or give a file's text."""
    if not (may_edit() if request.method == "GET" else has_edit_token()):
        raise Refused(403, "Editing and running need the edit token. Open the address that `evalstack ui` printed.")


AnyStore = Annotated[OpenStore | None, Depends(_store_if_any)]
TheStore = Annotated[OpenStore, Depends(_store)]
Form = Annotated[dict[str, str], Depends(_form)]
Count = Annotated[int, Query(ge=0, le=LARGEST)]
NEEDS_EDIT_TOKEN = Depends(_edit_token)  # for whatever writes a file, runs the user's code or spends money
