"""A model as a spec declares it, and its version."""

import os
from base64 import b64encode
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from evalstack.core.options import Headers, Options, Secret, Url, names
from evalstack.core.secrecy import secrets
from evalstack.core.secrecy.settings_secrets import hashed_address, hashed_headers, hashed_settings
from evalstack.core.versions import Version, order_of_properties
from evalstack.models import catalog
from evalstack.models.providers import keys
from evalstack.models.providers.table import PROVIDERS, BatchRules, Provider, provider_named

LOCAL_JUDGE = "google/flan-t5-base"
CHARACTERS_PER_TOKEN = 4
_SET_BY_US = {"model", "messages", "stream", "n", "drop_params", "max_retries", "num_retries", "fallbacks", "tools"}
_OWN_OPTION = {"api_key": "api_key", "api_base": "api_base", "base_url": "api_base", "extra_headers": "headers"}
_OWN_OPTION |= {"headers": "headers", "timeout": "timeout"}
_RATES = ("concurrency", "requests_per_minute", "tokens_per_minute")


class Price(Options):
    """What a model's tokens cost."""

    input: float = Field(ge=0, description="Dollars for a million input tokens.")
    output: float = Field(0, ge=0, description="Dollars for a million output tokens.")

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (self.input * input_tokens + self.output * output_tokens) / 1e6


class Limits(Options):
    """How hard a service may be pressed. None of this is in a version."""

    concurrency: int = Field(16, ge=1, le=10_000, description="Requests in flight at once.")
    requests_per_minute: float | None = Field(None, gt=0, description="Requests are spread evenly under this rate.")
    timeout: float = Field(120, gt=0, description="Seconds that one attempt may take.")


def strictest_limits(declarations: Sequence[Limits]) -> dict[str, Any]:
    """The lowest value of each limit that any of the declarations sets."""
    given = {name: [getattr(d, name) for d in declarations if name in d.model_fields_set] for name in _RATES}
    return {name: min(filter(None, values)) for name, values in given.items() if any(values)}


class Model(Limits):
    """A provider's model, or one that runs on this machine."""

    model: str = Field(
        min_length=1,
        description=(
            "A LiteLLM id; `local` or `local/NAME` for the embedded judge; or an encoder's Hugging Face name or folder."
        ),
    )
    api_base: Url | None = Field(None, description="The endpoint, where it is not the provider's usual one.")
    api_key: Secret | None = Field(
        None, description="By default, the provider's usual environment variable, which goes to that provider only."
    )
    headers: Headers = Field(
        {}, description="Sent with every request. All but credentials, trace ids and session ids count in the version."
    )
    params: dict[str, Any] = Field({}, description="Passed to LiteLLM: `temperature`, `seed`, `max_tokens`...")
    tokens_per_minute: float | None = Field(None, gt=0, description="Tokens are spread evenly under this rate.")
    price: Price | None = Field(None, description="For a model that LiteLLM's price list lacks.")
    context_window: int | None = Field(
        None, ge=256, description="In tokens, for a model that LiteLLM's list lacks. Ollama is told to use it."
    )
    vision: bool = Field(False, description="It sees images, although LiteLLM's list does not say so.")
    batch: bool | None = Field(
        None, description="`true` sends its calls in the provider's batches; `false` keeps them live under `--batch`."
    )
    family: str | None = Field(None, description="Such as `gpt`, where the served model's name does not tell.")
    revision: str | None = Field(None, description="A local model's branch, tag or commit.")
    precision: Literal["float32", "bfloat16", "float16"] = Field("float32", description="Of a local model.")

    @field_validator("params")
    @classmethod
    def _only_parameters(cls, params: dict[str, Any]) -> dict[str, Any]:
        for name in hashed_settings(params):
            if name in _OWN_OPTION:
                raise ValueError(f"`{name}` is not a sampling parameter. Set `{_OWN_OPTION[name]}` beside `params`.")
            if name in _SET_BY_US:
                raise ValueError(f"`{name}` is set by evalstack. Remove it.")
        return params

    @model_validator(mode="after")
    def _can_be_batched(self) -> Self:
        if self.batch and (reason := self.why_not_batched()):
            raise ValueError(f"{reason} Remove `batch: true`.")
        return self

    @cached_property
    def provider(self) -> Provider:
        return provider_named(catalog.provider_of(self.model))

    @cached_property
    def endpoint(self) -> str | None:
        """The address really used, also where the environment sets it."""
        address = self.api_base or keys.address_in_environment(catalog.provider_of(self.model))
        if address:
            secrets.remember_url(address)
        return address

    @property
    def public_endpoint(self) -> str | None:
        return self.endpoint and secrets.without_credentials(self.endpoint)

    @cached_property
    def version(self) -> Version:
        params = {name: value for name, value in hashed_settings(self.params).items() if value != secrets.HIDDEN}
        endpoint = self.endpoint and hashed_address(self.endpoint).rstrip("/")
        content = {"model": self.model, "params": params, "endpoint": endpoint}
        return Version("model", content | hashed_headers(self.headers) | order_of_properties(params))

    @property
    def service(self) -> tuple[str, str | None]:
        """What a rate limit belongs to."""
        return self.model, self.endpoint and self.endpoint.rstrip("/")

    @cached_property
    def is_sent_no_key(self) -> bool:
        """Whether it has no `api_key`, and an `api_base` to which the key in the provider's variable may not go."""
        provider = catalog.provider_of(self.model)
        return not (self.api_key or self.api_base is None or keys.is_providers_own(provider, self.api_base))

    @cached_property
    def known_price(self) -> Price | None:
        if self.price:
            return self.price
        entry = catalog.entry(self.model)
        if "input_cost_per_token" not in entry:
            return Price(input=0) if self.provider.is_free else None
        return Price(input=entry["input_cost_per_token"] * 1e6, output=entry.get("output_cost_per_token", 0) * 1e6)

    def live_cost(self, input_tokens: int | None, output_tokens: int | None, quoted: float | None) -> float | None:
        """What a call costs outside a batch: by the spec's price, else as it was quoted, else by LiteLLM's list."""
        price = self.known_price if quoted is None else self.price
        return price.of(input_tokens, output_tokens or 0) if price and input_tokens else quoted

    @property
    def output_limit(self) -> int | None:
        """The limit on a reply's tokens that the spec sets."""
        limit = self.params.get("max_completion_tokens") or self.params.get("max_tokens")
        return limit if isinstance(limit, int) else None

    @property
    def is_served(self) -> bool:
        """Whether a provider serves it, as opposed to this machine."""
        return bool(self.api_base) or catalog.is_provider(catalog.provider_of(self.model))

    @property
    def is_local_judge(self) -> bool:
        return self.model == "local" or self.model.startswith("local/")

    @property
    def local_name(self) -> str:
        """Its name on Hugging Face, or its folder."""
        return LOCAL_JUDGE if self.model == "local" else self.model.removeprefix("local/")

    @property
    def window(self) -> int | None:
        return self.context_window or catalog.entry(self.model).get("max_input_tokens")

    def is_batched(self, by_default: bool) -> bool:
        return by_default if self.batch is None else self.batch

    def why_not_batched(self) -> str | None:
        if self.provider.batches is None:
            able = ", ".join(name for name, provider in PROVIDERS.items() if provider.batches)
            return f"The model {self.model} cannot take batches, which work with these providers: {able}."
        if catalog.entry(self.model).get("mode") == "responses":
            return f"The model {self.model} has only the Responses API, and batches go to Chat Completions."
        return None

    @property
    def batch_rules(self) -> BatchRules:
        assert self.provider.batches, "`why_not_batched` is asked first"
        return self.provider.batches

    @cached_property
    def batch_price_share(self) -> float:
        """What a call in a batch costs, as a share of its live price."""
        entry = catalog.entry(self.model)
        live, batched = entry.get("input_cost_per_token"), entry.get("input_cost_per_token_batches")
        return float(batched / live) if live and batched else self.batch_rules.price_share

    def credentials(self) -> dict[str, Any]:
        """The address, the key and the headers of a request, under LiteLLM's names."""
        key = self.api_key.get_secret_value() if self.api_key else None
        is_openai_like = self.endpoint and catalog.provider_of(self.model) == "openai"
        if self.is_sent_no_key or (is_openai_like and not key and not os.environ.get("OPENAI_API_KEY")):
            key = keys.NO_KEY
        headers = {name: value.get_secret_value() for name, value in self.headers.items()}
        address, login = _split_login(self.endpoint or "")
        given = {"api_base": address, "api_key": key, "extra_headers": login | headers}
        return {name: value for name, value in given.items() if value}


def _split_login(url: str) -> tuple[str, dict[str, str]]:
    """LiteLLM's transport refuses `user:password@` in an address, so it is sent as the header that it stands for."""
    parts = urlsplit(url)
    if parts.username is None:
        return url, {}
    token = b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
    secrets.remember(token, "password")
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), {"Authorization": f"Basic {token}"}


def _named(value: Any, info: ValidationInfo) -> Any:
    return names(info).model(value) if value is None or isinstance(value, str) else value


ModelOption = Annotated[Model, BeforeValidator(_named, json_schema_input_type=str | Model)]
