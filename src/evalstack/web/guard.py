"""Who may use the app. On loopback the dangers are other web pages; anywhere else, other people too.

The review token lets a person read and label. The edit token also lets them write files and run code. Browsers send a
cookie to every port of a host, so none holds the edit token: pages keep it in their origin's storage, and send it.
"""

import ipaddress
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from hashlib import sha256
from secrets import compare_digest, token_urlsafe

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse

from evalstack.core.errors import invalid

_COOKIE = "evalstack_token"
_EDIT_HEADER = "x-edit-token"
_SHORTEST_TOKEN = 16
_may_edit = ContextVar("may_edit", default=False)
_has_edit_token = ContextVar("has_edit_token", default=False)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def may_edit() -> bool:
    """Whether the request being answered comes from an editor's browser, which is shown the means to edit."""
    return _may_edit.get()


def has_edit_token() -> bool:
    """Whether the request being answered carries the edit token itself."""
    return _has_edit_token.get()


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    """Whether a host name or address is this machine's own."""
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


@dataclass(frozen=True)
class Guard:
    """The middleware that checks each request's host, origin and token."""

    host: str = "127.0.0.1"
    token: str | None = None  # the review token
    names: Sequence[str] = ()  # further names by which it is reached
    edit_token: str = field(default_factory=token_urlsafe, repr=False)

    def __post_init__(self) -> None:
        if (self.token or self.names or not is_loopback(self.host)) and len(self.token or "") < _SHORTEST_TOKEN:
            what = "Beyond loopback, anyone who reaches the app could read every case."
            raise invalid(
                "--host", what, f"Set EVALSTACK_UI_TOKEN to a secret of {_SHORTEST_TOKEN} characters or more."
            )

    async def __call__(self, request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        if not (response := self._refusal(request)):
            given = (_bearer(request), request.headers.get(_EDIT_HEADER, ""))
            _has_edit_token.set(_is_among(self.edit_token, *given))
            cookie = request.cookies.get(_edit_cookie(request), "")
            _may_edit.set(has_edit_token() or _is_among(self._editors_mark, cookie))
            response = self._login(request) or await proceed(request)
        response.headers.update(_HEADERS)
        return response

    @property
    def _editors_mark(self) -> str:
        """What an editor's cookie holds. The token cannot be had from it."""
        return sha256(self.edit_token.encode()).hexdigest()

    def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        if not self._is_ours((host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]).lower()):
            return PlainTextResponse("This host name is not allowed. Start the app with --name to allow it.", 400)
        if request.method not in ("GET", "HEAD") and request.headers.get("origin", "").partition("://")[2] != host:
            why = "A write must come from one of this app's own pages. A proxy must pass on the header `Host`."
            return PlainTextResponse(why, 403)
        return None

    def _is_ours(self, name: str) -> bool:
        """Another name is a page that has pointed its own DNS at us."""
        beyond = self.token is not None and (_address(name) is not None or name == socket.gethostname().lower())
        return is_loopback(name) or beyond or name in map(str.lower, (self.host, *self.names))

    def _login(self, request: Request) -> Response | None:
        """A token is taken out of the address. `keys.js` finds the edit token in the fragment, which is never sent."""
        given = _token_in_address(request)
        if _is_among(self.edit_token, *given):
            return _logged_in(request, _edit_cookie(request), self._editors_mark, f"#edit={self.edit_token}")
        if self.token and _is_among(self.token, *given):
            return _logged_in(request, _COOKIE, self.token)
        if not self.token or may_edit() or _is_among(self.token, request.cookies.get(_COOKIE, ""), _bearer(request)):
            return None
        return PlainTextResponse("This app needs its token: add ?token=... to the address.", 401)


def _logged_in(request: Request, cookie: str, value: str, fragment: str = "") -> Response:
    path, query = f"/{request.url.path.lstrip('/')}", request.url.remove_query_params("token").query
    response = RedirectResponse((f"{path}?{query}" if query else path) + fragment, 303)
    response.set_cookie(cookie, value, httponly=True, samesite="lax", secure=request.url.scheme == "https")
    return response


def _edit_cookie(request: Request) -> str:
    """Browsers share cookies between ports, and each app has its own edit token."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"evalstack_edit_{port if port.isdecimal() else ''}"


def _token_in_address(request: Request) -> tuple[str, str]:
    """As a form would send it, and as it was pasted: there a `+` is not a space."""
    given = request.query_params.get("token", "")
    return given, given.replace(" ", "+")


def _bearer(request: Request) -> str:
    return request.headers.get("authorization", "").removeprefix("Bearer ")


def _is_among(secret: str, *given: str) -> bool:
    return any(compare_digest(each.encode(), secret.encode()) for each in given)
