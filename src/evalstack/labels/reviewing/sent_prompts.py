"""The prompts that a judge was sent, for a rater to read where they say more than its rubric does."""

from importlib.resources import files
from typing import Any

from evalstack.core.messages import text_of
from evalstack.core.templating.templates import Prompt
from evalstack.labels.review import Item
from evalstack.registry import versions
from evalstack.registry.connection.store import Store
from evalstack.registry.model_calls import calls
from evalstack.registry.run_data import scores

_BUILT_IN = ("rubric", "rubric_local", "pairwise", "answer_relevancy", "refusal")


class SentPrompts:
    """Reads items' prompts from the stored calls. They never hold a reply of the judge."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._definitions: dict[str, dict[str, Any]] = {}
        folder = files("evalstack.tasks") / "prompts"
        self._built_in = [Prompt.parse((folder / f"{name}.j2").read_text("utf-8"), str).content() for name in _BUILT_IN]

    def of(self, item: Item) -> str:
        """Blank where the rubric and the case's texts are all that the judge was told."""
        definition = self._definition(item)
        if item.labelling.is_share or not (template := definition["prompt"].get("prompt")):
            return ""  # it asks several things in turn, and a later prompt holds an earlier reply
        if item.rubric and not _has_more(definition["options"], template not in self._built_in):
            return ""
        own_replies = sum(message["role"] == "assistant" for message in template["messages"])
        [score] = scores.by_ids(self.store, [item.score_id])
        requests = (call["request"] or {} for call in calls.by_ids(self.store, score.calls or []))
        sent = [_first_attempt(request.get("messages", []), own_replies) for request in requests]
        return _in_order_shown(item, sent) if item.labelling.is_pairwise else max(sent, key=len, default="")

    def _definition(self, item: Item) -> dict[str, Any]:
        if (version := item.step.version) not in self._definitions:
            self._definitions[version] = versions.expanded(self.store, version)
        return self._definitions[version]


def _has_more(options: dict[str, Any], is_own_prompt: bool) -> bool:
    """Without criteria, the prompt itself is the rubric that a rater reads."""
    return bool(options.get("examples") or (is_own_prompt and options.get("criteria")))


def _first_attempt(messages: list[dict[str, Any]], own_replies: int) -> str:
    """A second attempt quotes the judge's unreadable reply, after the replies that the prompt itself has."""
    replies = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    end = replies[own_replies] if len(replies) > own_replies else len(messages)
    return "\n\n".join(text_of(message["content"]).strip() for message in messages[:end])


def _in_order_shown(item: Item, sent: list[str]) -> str:
    """The judge saw both orders. Where it cannot be told which is the rater's, neither is given."""
    texts = item.texts()
    by_lead = {text.rfind(texts.get("b", "")) - text.rfind(texts.get("a", "")): text for text in sent}
    return by_lead[max(by_lead)] if len(by_lead) == 2 else ""
