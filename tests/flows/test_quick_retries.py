import asyncio

import httpx
from starlette.responses import Response

from evalstack.flows.local_server_process import QuickRetries


def test_a_client_is_told_to_retry_soon_until_refusals_pile_up():
    statuses = [200, 503, 503, 200, 503, 503]
    answers = iter(statuses)

    async def app(scope, receive, send):
        await Response(status_code=next(answers))(scope, receive, send)

    async def advice():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(QuickRetries(app))) as client:
            return [(await client.get("http://server/")).headers.get("Retry-After") for _ in statuses]

    assert asyncio.run(advice()) == [None, "0.15", "0.15", None, "0.15", None]
