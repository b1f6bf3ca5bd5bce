"""Requests to the HTTP services that a spec names."""

import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from evalstack.core import limits, secrets
from evalstack.core.cases import excerpt
from evalstack.core.errors import describe
from evalstack.core.jsontext import encode
from evalstack.models.limiter import Failure, FailureKind, Limiter, kind_of_status, seconds_to_wait
from evalstack.models.model import Limits, strictest_limits


@dataclass(frozen=True)
class Exchange:
    method: str
    url: str
    headers: dict[str, str]
    body: Any


class Web:
    def __init__(self) -> None:
        self._client: Any = None
        self._services: dict[str, tuple[Limiter, str | None]] = {}

    async def send(self, service: str, allowed: Limits, exchange: Exchange) -> tuple[str, float]:
        """The reply's text, and the milliseconds that its attempt took."""
        if service not in self._services:
            from urllib.request import getproxies, proxy_bypass

            address = urlsplit(service)
            proxy = None if proxy_bypass(address.hostname or "") else getproxies().get(address.scheme)
            self._services[service] = Limiter(f"The service {secrets.scrub(service)}", allowed.concurrency), proxy
        limiter, proxy = self._services[service]
        limiter.tighten(**strictest_limits([allowed]))
        return await limiter.persist(lambda: self._attempt(exchange, allowed.timeout, proxy))

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def _attempt(self, exchange: Exchange, timeout: float, proxy: str | None) -> tuple[str, float]:
        import aiohttp

        if self._client is None:  # without cookies, which would carry one case's state into another
            self._client = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0), cookie_jar=aiohttp.DummyCookieJar()
            )
        body = None
        if exchange.body is not None:
            body = aiohttp.BytesPayload(encode(exchange.body), content_type="application/json")
        options = {"headers": exchange.headers, "data": body, "proxy": proxy, "timeout": aiohttp.ClientTimeout(timeout)}
        started = time.perf_counter()
        try:
            async with self._client.request(
                exchange.method, exchange.url, allow_redirects=False, **options
            ) as response:
                content = bytearray()
                async for part in response.content.iter_any():
                    content += part
                    if len(content) > limits.LINE_CHARACTERS:
                        raise Failure("refused", f"The reply is over {limits.LINE_CHARACTERS // 10**6} MB.")
        except TimeoutError:
            raise Failure("passing", f"There was no reply within {timeout:g} s.") from None
        except aiohttp.ClientError as error:
            kind: FailureKind = "unreachable" if isinstance(error, aiohttp.ClientConnectorError) else "passing"
            raise Failure(kind, secrets.scrub(describe(error))) from None
        text = content.decode(response.charset or "utf-8", "replace")
        if response.status >= 300:
            # A 404 may mean only that this one case is unknown to it.
            kind = "refused" if response.status == 404 else kind_of_status(response.status)
            message = f"It answered {response.status}: {excerpt(secrets.scrub(text), 200) or response.reason}"
            raise Failure(kind, message, seconds_to_wait(response.headers.get("Retry-After")))
        return text, round((time.perf_counter() - started) * 1000, 1)
