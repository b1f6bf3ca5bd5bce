"""The errors that providers are known to give, with what follows from each and how to fix it.

A status alone misleads: a spent allowance comes as 400, 402, 403 or 429, and one flagged input as 403. So errors are
known by their words, and under any prefix, since gateways relay them.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from evalstack.core.errors import missing_extra
from evalstack.core.results.outcomes import FailureKind
from evalstack.models.limiter import kind_of_status, seconds_to_wait


class KnownError(NamedTuple):
    """One cause of failure, with the words by which it is recognised."""

    kind: FailureKind
    phrases: tuple[str, ...]  # regular expressions, matched in any case
    fix: str = ""

    def is_in(self, text: str) -> bool:
        return bool(re.search("|".join(self.phrases), text, re.IGNORECASE))


_PROXY = KnownError(
    "fatal",
    (r"proxy authentication required", r"(^|Error: )407\b"),
    "A proxy asks for a login (407). Put it in HTTPS_PROXY, as in http://USER:PASSWORD@HOST:PORT, "
    "or name the host in NO_PROXY.",
)
_CERTIFICATE = KnownError(
    "fatal",
    (r"certificate.verify.failed",),
    "The server's certificate is not trusted. If your organisation issued it, set SSL_CERT_FILE to a PEM file "
    "with that authority's certificate.",
)
_UNREACHABLE = KnownError(
    "unreachable", ("cannot connect", "connect call failed", "connection refused", "name or service")
)
_ON_THE_WAY = (_PROXY, _CERTIFICATE, _UNREACHABLE)

_TOO_LONG = KnownError(
    "too_long",
    (
        r"context.(length|window|size|limit)",  # OpenAI, vLLM, Ollama
        r"(prompt|input) is too long|too many (input )?tokens",  # Anthropic, Bedrock
        r"input token count.{0,40}exceeds",  # Gemini
    ),
)
_KEY = KnownError(
    "fatal",
    (
        r"api.?key (is |has )?(not valid|invalid|missing|expired)",  # Gemini, as 400
        r"(invalid|incorrect|missing|expired)(\b|_).{0,20}(api.?key|credentials)",
        r"api_key client option",  # OpenAI's client, without a key
        r"expired.?(key|token)|token.{0,40} (is|has) expired",  # LiteLLM's proxy, Bedrock
        r"default credentials were not found",  # Vertex
    ),
    "Set a valid key, in the provider's variable or as the model's `api_key`.",
)
_ALLOWANCE = KnownError(
    "fatal",
    (
        r"insufficient_quota|billing.hard.limit",  # OpenAI, as 429
        r"credit balance|reached your specified (workspace )?API usage limits",  # Anthropic, as 400
        r"spend.limit.reached|reached your API usage limits",  # Anthropic, as 429
        r"\w+PerDayPerProject|spending cap",  # Gemini, as 429 with a wait of seconds
        r"insufficient (credits|balance)|key limit exceeded",  # OpenRouter, DeepSeek
        r"budget has been exceeded",  # LiteLLM's proxy
    ),
    "The account's allowance is spent. Add credit, raise its limit, or wait until it renews.",
)
_MODEL = KnownError(
    "fatal",
    (
        r"provider not provided|model_not_found|(unknown|invalid) model|not a valid model",
        r"model\b.{0,80}(not found|does not exist)|has been (decommissioned|retired)",
    ),
    "Check the model's id and its `api_base`.",
)
# The first that matches counts. A flagged input is quoted in its error, and so may hold any of the later phrases.
_FROM_PROVIDERS = (
    KnownError(
        "flagged",
        (
            r"\bflagged|requires moderation",  # OpenRouter as 403, OpenAI as 400
            r"content.(policy|management policy|filter)",  # Azure, OpenAI
            r"violates usage guidelines|data_inspection_failed",  # xAI as 403, Alibaba
        ),
    ),
    _ALLOWANCE,
    _KEY,
    _MODEL,
    KnownError(
        "fatal",
        (r"user location is not supported", r"unsupported_country|or territory not supported"),  # Gemini, OpenAI
        "The provider does not serve this region. Run from another, or name another model.",
    ),
    KnownError(
        "fatal",
        (r"No module named '(google|vertexai)", r"Google Cloud SDK not found", r"vertexai import failed"),
        missing_extra("vertex"),
    ),
)
_BY_STATUS = {401: _KEY, 402: _ALLOWANCE, 404: _MODEL, 407: _PROXY, 413: _TOO_LONG}
_NOT_ALLOWED = "Check that the key may use this model."
_WAIT_IN_BODY = re.compile(r"retry_?delay\W+(\d+(?:\.\d+)?)s", re.IGNORECASE)  # Gemini's RetryInfo


def diagnose(status: int | None, message: str, body: str = "") -> tuple[FailureKind, str]:
    """The kind of a provider's error, and its message followed by the fix."""
    text = f"{message}\n{body}"
    known = next((known for known in _FROM_PROVIDERS if known.is_in(text)), None)
    if status in (400, 422) and _TOO_LONG.is_in(text) and not (known and known.kind == "flagged"):
        known = _TOO_LONG
    if known := known or _BY_STATUS.get(status or 0):
        return known.kind, _with_fix(message, known.fix)
    if status == 403:
        return "forbidden", _with_fix(message, _NOT_ALLOWED)
    return kind_of_status(status) if status else "passing", message


def diagnose_connection(causes: Iterable[str]) -> tuple[FailureKind, str] | None:
    """The same for a request that never reached its server. The reason is often deep in the chain of causes."""
    causes = list(causes)
    for known in _ON_THE_WAY:
        if cause := next(filter(known.is_in, causes), None):
            return known.kind, _with_fix(cause, known.fix)
    return None


def wait_asked_for(headers: Mapping[str, str], body: str = "") -> float | None:
    """The seconds to wait before the next request, wherever the reply gives them."""
    by_name = {name.lower(): value for name, value in headers.items()}
    with suppress(KeyError, ValueError):
        return max(0.0, float(by_name["retry-after-ms"]) / 1000)
    if (seconds := seconds_to_wait(by_name.get("retry-after"))) is not None:
        return seconds
    return float(found[1]) if (found := _WAIT_IN_BODY.search(body)) else None


def _with_fix(message: str, fix: str) -> str:
    return f"{message.rstrip('.')}. {fix}" if fix else message
