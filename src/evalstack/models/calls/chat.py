"""A request to a chat model, and the attempts that it takes to get a reply that can be used."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from evalstack.core.errors import CaseError
from evalstack.core.messages.endings import fault_of_ending, is_broken
from evalstack.core.results.calls import ENDING, FAILED_MS, Call
from evalstack.core.thoughts import without_thoughts
from evalstack.core.versions import order_of_properties
from evalstack.models.budget import OutOfDollars
from evalstack.models.calls.grouped_log import GroupedLog
from evalstack.models.calls.sender import Route, Sender
from evalstack.models.limiter import Failure
from evalstack.models.model import CHARACTERS_PER_TOKEN, Model
from evalstack.models.parameters import by_model
from evalstack.models.parameters.cut_prompts import why_cut
from evalstack.models.parameters.reply_length import ReplyLimit
from evalstack.models.vision import size_as_text

Reply = dict[str, Any]

_FADING = 0.9  # one long reply does not raise the limit of all later ones


class Unreadable(CaseError):
    """A reply does not hold what was asked for. It is asked for once more."""


class TooLong(CaseError):
    """A request is past the model's window."""


@dataclass(frozen=True)
class Request:
    """What a chat model is asked, before its own `params` are added."""

    messages: list[dict[str, Any]]
    required: dict[str, Any] = field(default_factory=dict)  # parameters without which the reply is of no use
    preferred: dict[str, Any] = field(default_factory=dict)  # parameters to leave out where the model refuses them
    is_for_target: bool = False  # the system under test gets text as it is; any other model is a third party

    @property
    def order(self) -> dict[str, Any]:
        """In which order its tools list their parameters, unless that is the sorted one."""
        return order_of_properties(self.required.get("tools"))

    def content(self, *, with_order: bool = True) -> list[Any]:
        """Its part of a cache key."""
        return [self.messages, self.required | self.order if with_order else self.required, self.preferred]

    def can_reuse(self, call: Call) -> bool:
        """A blank reply that was stored without the provider's own ending may have been its failure."""
        reply = call.reply or {}
        if _is_blank_at_stop(reply) and ENDING not in reply:
            return False
        return self.order == order_of_properties(call.request.get("tools"))


def _is_blank_at_stop(reply: Reply) -> bool:
    if reply.get("finish_reason") != "stop" or reply.get("tool_calls") or reply.get("refusal"):
        return False
    return not without_thoughts(reply.get("content") or "").strip()


class ChatAttempts:
    """The attempts at one request. Each that the next one amends raises a Failure of the kind `amended`."""

    def __init__(
        self,
        sender: Sender,
        log: GroupedLog,
        model: Model,
        request: Request,
        key: bytes,
        read: Callable[[Reply], object],
    ) -> None:
        self.sender, self.log, self.model, self.request, self.key, self.read = sender, log, model, request, key, read
        self.service = sender.service(model)
        self.messages = request.messages
        self.call = Call(model.version.hash, {}, attempts=0)
        self.calls: list[Call] = []
        self._doubted: set[str] = set()  # left out, to see whether they were the cause of a refusal
        self._limit: ReplyLimit | None = None
        self._cut_at: int | None = None
        self._is_asked_again = False
        self._failed_ms = 0.0

    @property
    def prompt_tokens(self) -> float:
        return size_as_text(self.model, self.messages, self.messages) / CHARACTERS_PER_TOKEN

    async def attempt(self, route: Route | None = None) -> None:
        model, service = self.model, self.service
        left_out = service.refused | self._doubted | model.params.keys() | by_model.advised_against(model)
        optional = {name: value for name, value in self.request.preferred.items() if name not in left_out}
        self.call.request = {"messages": self.messages, **self.request.required, **optional}
        if not self._limit and not model.output_limit and self.sender.budget.counts_dollars_of(model):
            self._limit = ReplyLimit.first(model, self.prompt_tokens, service.longest_reply.get(model.version.hash, 0))
        try:
            await self.sender.send(
                model, "chat", self.call, is_for_target=self.request.is_for_target, limit=self._limit, route=route
            )
        except Failure as failure:
            cause = self._after_failure(failure, set(optional) - service.accepted)
            if cause.kind != "amended":  # which is the fault of a parameter of ours
                self._failed_ms += self.call.latency_ms or 0
            raise cause from None
        except OutOfDollars:
            if not self._cut_at:
                raise
            # One reply that runs on must not stop the others, for which there may be enough.
            cut = f"The reply was cut off at {self._cut_at:,} tokens, and the budget has no room for more."
            raise Failure("refused", f"{cut} Raise `budget`.") from None
        service.answered_versions.add(model.version.hash)
        service.accepted |= optional.keys() & self.call.request.keys()  # an earlier run may have sent its row
        service.refused |= self._doubted - service.accepted
        await self._keep_reply()

    def ask_again(self, reply: Reply, error: Unreadable) -> None:
        """Have the next attempt show the model its reply, and what is wrong with it."""
        said = {"role": "assistant", "content": (reply.get("content") or "").strip() or "(nothing)"}
        again = {"role": "user", "content": f"{error} Reply again with only the JSON that was asked for."}
        self.messages, self._is_asked_again = [*self.messages, said, again], True

    async def give_up(self, error: str) -> None:
        if self.call.attempts or not (self._is_asked_again and self.calls[-1].error):
            self.call.error = error
            await self._keep(record=bool(self.call.attempts))

    @property
    def _tokens_allowed(self) -> int | None:
        """The limit that the budget put on the latest attempt."""
        return self.call.request.get("max_tokens") or self.call.request.get("max_completion_tokens")

    def _after_failure(self, failure: Failure, unproven: set[str]) -> Failure:
        """Where a parameter of ours may be the cause, go again without it. One of the user's stops the run."""
        said, is_refused = str(failure), failure.kind == "refused"
        if (ours := by_model.named_in(said, unproven)) and (is_refused or failure.kind == "passing"):
            self.service.refused |= ours
        elif (is_refused or failure.kind == "too_long") and self._amend_limit(said):
            pass
        elif theirs := self._users_parameters_in(failure):
            fix = f"Change or remove {' and '.join(f'`{name}`' for name in theirs)} in the model's `params`."
            return Failure("fatal", f"{said.rstrip('.')}. {fix}")
        elif is_refused and (needed := by_model.unsupported_in(said, self.request.required.keys())):
            return Failure("fatal", f"{said.rstrip('.')}. This step needs `{min(needed)}`: name a model that takes it.")
        elif is_refused and "response_format" in unproven:
            self._doubted.add("response_format")
        elif is_refused and not self.call.attempts:  # LiteLLM would refuse every call alike
            return Failure("fatal", said)
        else:
            return failure
        return Failure("amended", said)

    def _amend_limit(self, refusal: str) -> bool:
        """Whether the refusal is of our limit on the reply, and another name or a lower limit is left to try."""
        if not (self._limit and (tokens := self._tokens_allowed)):
            return False
        if by_model.wants_completion_tokens(refusal) and "max_tokens" in self.call.request:
            self.service.limit_parameter = "max_completion_tokens"
            return True
        shorter = self._limit.shorter_than(tokens) if by_model.is_about_reply_limit(refusal, tokens) else None
        if shorter and shorter.wanted > (self._cut_at or 0):
            self._limit = shorter
            return True
        return False

    def _users_parameters_in(self, failure: Failure) -> list[str]:
        """Once a call with them has been answered, a refusal is about its case, whatever it names."""
        if self.model.version.hash in self.service.answered_versions:
            return []
        is_for_any_prompt = failure.kind == "too_long" and by_model.limit_fills_window(self.model, str(failure))
        if failure.kind != "refused" and not is_for_any_prompt:
            return []
        return sorted(by_model.named_in(str(failure), by_model.names_in(self.model.params)))

    async def _keep_reply(self) -> None:
        reply = self.call.reply or {}
        if cut := why_cut(self.model, self.messages, self.call.input_tokens):
            raise Failure("too_long", cut)
        if self.request.is_for_target and self._failed_ms:
            reply[FAILED_MS] = round(self._failed_ms, 1)
        try:
            self._check_ending(reply)
            self._check_length(reply)
            self.read(reply)
        except CaseError as error:
            self.call.error = str(error)
            await self._keep()
            if isinstance(error, Unreadable) and not self._is_asked_again:
                self.ask_again(reply, error)
                raise Failure("amended", str(error)) from None
            if isinstance(error, Failure):
                raise
        else:
            await self._keep()

    def _check_ending(self, reply: Reply) -> None:
        """A failure within a reply is tried again, as one in its status is."""
        if is_empty := _is_blank_at_stop(reply):
            reply.setdefault(ENDING, "stop")
        ending = reply.get(ENDING, "")
        if fault := fault_of_ending(ending, is_empty=is_empty):
            self._failed_ms += self.call.latency_ms or 0
            raise Failure("passing", fault) if is_broken(ending) else CaseError(fault)

    def _check_length(self, reply: Reply) -> None:
        """A reply that our own limit cut is asked for again, with more room. It is never scored."""
        if not (tokens := self._tokens_allowed):
            return
        if not self._limit:
            if reply.get("finish_reason") == "length" and self.call.batch:  # sent by an earlier run, with a budget
                raise Failure("amended", f"The reply was cut off at {tokens:,} tokens, and is asked for again.")
        elif reply.get("finish_reason") != "length":
            longest, version = self.service.longest_reply, self.model.version.hash
            if (written := self.call.output_tokens or 0) <= tokens:
                longest[version] = max(written, int(_FADING * longest.get(version, 0)))
        elif longer := self._limit.longer_than(tokens):
            self._limit, self._cut_at = longer, tokens
            raise Failure("amended", f"The reply was cut off at {tokens:,} tokens, and is asked for again with more.")
        elif not self._limit.is_models_own:
            raise CaseError(f"The reply was cut off at {tokens:,} tokens. Set `max_tokens` in the model's `params`.")

    async def _keep(self, *, record: bool = True) -> None:
        call, self.call = self.call, Call(self.model.version.hash, {}, attempts=0)
        self.calls.append(call)
        if record:
            await self.log.record(call, None if call.error else self.key)
