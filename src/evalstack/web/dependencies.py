"""What a view can ask for: the store, a posted form, and the right to edit."""

from typing import Annotated
from urllib.parse import parse_qsl

from fastapi import Depends, Query, Request
from starlette.exceptions import HTTPException

from evalstack.registry.store import Store
from evalstack.web.guard import may_edit

LARGEST = 2**31 - 1


class Refused(HTTPException):
    """A request that is not carried out, with the reason in words for the person who made it."""


def _store_if_any(request: Request) -> Store | None:
    """The first run may come after the app has started."""
    state = request.app.state
    state.store = store = state.store or Store.existing(state.store_url)
    return store


def _store(request: Request) -> Store:
    if "\0" in request.scope["path"]:  # PostgreSQL takes none in a query
        raise HTTPException(404)
    return _store_if_any(request) or Store.read(request.app.state.store_url)


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode(errors="replace")))


def _edit_token() -> None:
    if not may_edit():
        raise Refused(403, "Editing and running need the edit token. Open the address that `evalstack ui` printed.")


AnyStore = Annotated[Store | None, Depends(_store_if_any)]
TheStore = Annotated[Store, Depends(_store)]
Form = Annotated[dict[str, str], Depends(_form)]
Count = Annotated[int, Query(ge=0, le=LARGEST)]
NEEDS_EDIT_TOKEN = Depends(_edit_token)  # for whatever writes a file, runs the user's code or spends money
