"""Requests to the HTTP services that a spec names."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from evalstack.core import limits
from evalstack.core.cases import excerpt
from evalstack.core.errors import CaseError, describe
from evalstack.core.json_values.jsontext import encode
from evalstack.core.results.outcomes import FailureKind
from evalstack.core.secrecy import secrets
from evalstack.models.limiter import Failure, Limiter, kind_of_status
from evalstack.models.model import Limits, strictest_limits
from evalstack.models.providers.known_errors import diagnose, diagnose_connection, wait_asked_for


@dataclass(frozen=True)
class Exchange:
    """One request to a service, with its templates filled in."""

    method: str
    url: str
    headers: dict[str, str]
    body: Any


class Chunk(NamedTuple):
    """A part of a reply's body, as it arrived."""

    content: bytes
    at_ms: float  # since the request was sent, with the time of the attempts that failed


@dataclass(frozen=True)
class Reply:
    """What one attempt received, and when."""

    media_type: str
    charset: str | None
    chunks: list[Chunk]
    latency_ms: float

    @cached_property
    def content(self) -> bytes:
        return b"".join(chunk.content for chunk in self.chunks)

    @property
    def text(self) -> str:
        """Raises CaseError where the service names a charset that does not exist."""
        try:
            return self.content.decode(self.charset or "utf-8", "replace")
        except (LookupError, ValueError):
            raise CaseError(
                f"The reply's charset, `{excerpt(self.charset or '', 40)}`, is unknown. "
                "Have the service name another, such as utf-8, in its Content-Type."
            ) from None


class HttpServices:
    """Sends a run's requests to services, with one limiter for each."""

    def __init__(self) -> None:
        self._client: Any = None
        self._services: dict[str, tuple[Limiter, str | None]] = {}

    async def send(self, service: str, allowed: Limits, exchange: Exchange) -> Reply:
        if service not in self._services:
            from urllib.request import getproxies, proxy_bypass

            address = urlsplit(service)
            proxy = None if proxy_bypass(address.hostname or "") else getproxies().get(address.scheme)
            self._services[service] = Limiter(f"The service {secrets.scrub(service)}", allowed.concurrency), proxy
        limiter, proxy = self._services[service]
        limiter.tighten(**strictest_limits([allowed]))
        failed_ms = 0.0  # the service's own time. The waits between attempts are ours

        async def attempt() -> Reply:
            nonlocal failed_ms
            self._open()
            started = time.perf_counter() - failed_ms / 1000
            try:
                return await self._attempt(exchange, allowed.timeout, proxy, started)
            finally:
                failed_ms = (time.perf_counter() - started) * 1000

        return await limiter.persist(attempt)

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def _open(self) -> None:
        import aiohttp

        if self._client is None:  # without cookies, which would carry one case's state into another
            self._client = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
            )

    async def _attempt(self, exchange: Exchange, timeout: float, proxy: str | None, started: float) -> Reply:
        import aiohttp

        body = None
        if exchange.body is not None:
            body = aiohttp.BytesPayload(encode(exchange.body), content_type="application/json")
        options = {"headers": exchange.headers, "data": body, "proxy": proxy, "timeout": aiohttp.ClientTimeout(timeout)}

        def elapsed_ms() -> float:
            return round((time.perf_counter() - started) * 1000, 1)

        try:
            async with self._client.request(
                exchange.method, exchange.url, allow_redirects=False, **options
            ) as response:
                chunks, size = [], 0
                async for part in response.content.iter_any():
                    chunks.append(Chunk(part, elapsed_ms()))
                    if (size := size + len(part)) > limits.LINE_CHARACTERS:
                        raise Failure("refused", f"The reply is over {limits.LINE_CHARACTERS // 10**6} MB.")
        except TimeoutError:
            raise Failure("passing", f"There was no reply within {timeout:g} s.") from None
        except aiohttp.ClientError as error:
            kind: FailureKind = "unreachable" if isinstance(error, aiohttp.ClientConnectorError) else "passing"
            message = secrets.scrub(describe(error))
            raise Failure(*diagnose_connection([message]) or (kind, message)) from None
        reply = Reply(response.content_type, response.charset, chunks, elapsed_ms())
        if response.status in (HTTPStatus.ACCEPTED, HTTPStatus.PARTIAL_CONTENT):
            raise Failure("refused", f"It answered {response.status}: {response.reason}. That is no finished answer.")
        if response.status >= 300:
            # A 404 may mean only that this one case is unknown to it.
            kind = "refused" if response.status == 404 else kind_of_status(response.status)
            said = ""
            with suppress(CaseError):  # the status still says whether to try again
                said = excerpt(secrets.scrub(reply.text), 200)
            message = f"It answered {response.status}: {said or response.reason}"
            if response.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
                kind, message = diagnose(response.status, message)
            raise Failure(kind, message, wait_asked_for(response.headers))
        return reply
