"""Where the key in a provider's variable may go: to that provider, or to the address in its own base variable."""

import os
from urllib.parse import urlsplit

from evalstack.models.providers.table import provider_named

NO_KEY = "none"  # OpenAI's client refuses to call without a key, and LiteLLM looks one up where it is given none


def address_in_environment(provider: str) -> str | None:
    """The provider's address, where one of its variables sets it."""
    variables = provider_named(provider).base_variables or (f"{provider.upper()}_API_BASE",)
    return next(filter(None, map(os.environ.get, variables)), None)


def is_providers_own(provider: str, api_base: str) -> bool:
    """Whether an address is the provider's, so that the key in its variable may go there."""
    listed = provider_named(provider)
    if not listed.has_fixed_address:
        return True
    if (base := address_in_environment(provider)) and f"{api_base}/".startswith(f"{base.rstrip('/')}/"):
        return True
    address = urlsplit(api_base)
    is_at_home = f".{address.hostname}".endswith(tuple(f".{domain}" for domain in listed.domains))
    return is_at_home and address.scheme == "https"
