"""Text as atomic claims, each checked against sources. Faithfulness, context recall and groundedness share this."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from pydantic import Field

from evalstack.core.cases import Fields, as_text, excerpt
from evalstack.core.errors import CaseError, Skip
from evalstack.core.messages import Chat
from evalstack.core.options import PromptOption
from evalstack.core.results.scores import Score
from evalstack.core.templating.templates import Prompt
from evalstack.core.versions import Version
from evalstack.models.gateway import CHARACTERS_PER_TOKEN, Session, TooLong
from evalstack.models.local import entailment
from evalstack.tasks.judging.claim_verdicts import (
    CLAIMS_SCHEMA,
    VERDICTS,
    VERDICTS_SCHEMA,
    Claim,
    read_claims,
    read_verdicts,
    without_support,
)
from evalstack.tasks.judging.judge import Judge, Question, estimate_of, filled, prompt_field, together
from evalstack.tasks.judging.local import claims as local_claims
from evalstack.tasks.judging.passages import in_windows, passages_of
from evalstack.tasks.judging.scales import PASS_FAIL
from evalstack.tasks.metric import Estimate, Layer, Need, Totals, outcome_of
from evalstack.tasks.text.words import ratio

_SOURCE_IMAGE = "Among the sources, image"


class ClaimJudge(Judge):
    """The base of the judges that break a text into claims, and check each against sources."""

    layer: ClassVar[Layer] = "rag"
    needs: ClassVar[tuple[Need, ...]] = ("output", "contexts")
    prepared_from = ("input",)
    can_be_local = True
    batch_size = 16
    subject: ClassVar[str] = "answer"
    sources_name: ClassVar[str] = "contexts"

    one_call: bool = Field(False, description="Find and check the claims in one call. They are then not shared.")
    claims_prompt: PromptOption = prompt_field("claims", "Asks for the claims.")
    verdicts_prompt: PromptOption = prompt_field("verdicts", "Asks whether the sources support them.")
    one_call_prompt: PromptOption = prompt_field("claims_and_verdicts", "Asks for both.")
    local_prompt: PromptOption = prompt_field(
        "claim_local",
        "The local judge's question about one sentence. With your own, Flan-T5 checks the claims.",
    )

    def texts(self, case: Fields) -> list[str]:
        """Whose claims count. Of several, the best does."""
        return [as_text(case["output"])]

    def sources(self, case: Fields) -> list[str]:
        return passages_of(case["contexts"])

    def question(self) -> Question:
        return Question(
            f"Is every claim of the {self.subject} supported by the {self.sources_name}?", PASS_FAIL, is_share=True
        )

    def prompts(self) -> dict[str, Prompt]:
        if self.is_local:
            return {"local_prompt": self.local_prompt}
        both = {"one_call_prompt": self.one_call_prompt} if self.one_call else {}
        return {"claims_prompt": self.claims_prompt, "verdicts_prompt": self.verdicts_prompt} | both

    @property
    def has_local_rules(self) -> bool:
        return self.is_local and local_claims.is_by_entailment(self.model, self.local_prompt)

    def model_version(self) -> Version:
        return entailment.joint_version(self.model) if self.has_local_rules else super().model_version()

    async def assess(self, case: Fields, session: Session) -> Score:
        return self._best(case, await together(self._checked(text, case, session) for text in self.texts(case)))

    def estimate(self, case: Fields) -> list[Estimate]:
        estimates, sources = [], list(self._passages(case).values())
        for text in self.texts(case):
            tokens = 1.5 * len(text) / CHARACTERS_PER_TOKEN + 20
            if self.one_call:
                estimates.append(
                    estimate_of(self.model, self._about(self.one_call_prompt, case, text, sources), 2 * tokens)
                )
            else:
                estimates.append(estimate_of(self.model, self._about(self.claims_prompt, case, text), tokens))
                checking = self._checking(case, [text], sources)
                estimates += [estimate_of(self.model, checking, 2 * tokens)] if sources else []
        return estimates

    def score_all(self, cases: Sequence[Fields]) -> list[Score]:
        scores = []
        for case in cases:
            try:
                passages = list(self._passages(case).values())
                checked = [
                    local_claims.check(self.model, self.local_prompt, case, text, passages) for text in self.texts(case)
                ]
                scores.append(self._best(case, [claims for claims, _ in checked]))
                scores[-1].calls = [call for _, calls in checked for call in calls]
            except (CaseError, Skip) as error:
                scores.append(outcome_of(error))
        return scores

    def _about(self, prompt: Prompt, case: Fields, text: str, passages: Sequence[str] = ()) -> Chat:
        """The earlier turns tell what a claim speaks of. The images are sources, and go where those do."""
        chat = filled(prompt, case, question=as_text(case.get("input")), answer=text, passages=passages)
        return self.in_context(chat, case, image_caption=_SOURCE_IMAGE if passages else None)

    def _checking(self, case: Fields, claims: list[str], passages: list[str]) -> Chat:
        chat = filled(self.verdicts_prompt, case, claims=claims, passages=passages)
        return self.in_context(chat, case, has_turns=False, image_caption=_SOURCE_IMAGE)

    def _passages(self, case: Fields) -> dict[int, str]:
        return dict(enumerate(dict.fromkeys(filter(str.strip, self.sources(case)))))

    async def _checked(self, text: str, case: Fields, session: Session) -> list[Claim]:
        if not text.strip():
            return []
        passages = self._passages(case)
        if self.one_call and passages:
            with suppress(TooLong):  # windows need one list of claims for all
                messages = self._about(self.one_call_prompt, case, text, list(passages.values()))
                return await self.ask(session, case, messages, VERDICTS_SCHEMA, read_verdicts)
        claims = await self.ask(session, case, self._about(self.claims_prompt, case, text), CLAIMS_SCHEMA, read_claims)
        if not claims or not passages:
            return without_support(claims)

        async def check(window: dict[int, str]) -> list[Claim]:
            messages = self._checking(case, claims, list(window.values()))
            return await self.ask(session, case, messages, VERDICTS_SCHEMA, partial(read_verdicts, asked=claims))

        windows = await in_windows(self.model, passages, check)
        return [min(found, key=lambda claim: VERDICTS.index(claim["verdict"])) for found in zip(*windows, strict=True)]

    def _best(self, case: Fields, checked: list[list[Claim]]) -> Score:
        if not any(map(str.strip, self.texts(case))):
            return Score(0.0, f"The {self.subject} is empty.", counts=dict.fromkeys(VERDICTS, 0))
        if not any(checked):
            raise Skip(f"The {self.subject} makes no claim that could be checked.")
        claims = max(filter(None, checked), key=_supported)
        counts = Counter(dict.fromkeys(VERDICTS, 0))
        counts.update(claim["verdict"] for claim in claims)
        faults = [
            f'{verdict.capitalize()}: "{excerpt(claim["claim"], 120)}"'
            for verdict in VERDICTS[1:]
            for claim in claims
            if claim["verdict"] == verdict
        ]
        lacking = "" if self._passages(case) else f"There are no {self.sources_name}. "
        reason = f"{lacking}{counts['supported']} of {len(claims)} claims are supported. {' '.join(faults[:3])}"
        return Score(_supported(claims), reason.strip(), {"claims": claims}, counts)

    @classmethod
    def figures(cls, totals: Totals) -> dict[str, Any]:
        claims = sum(totals[verdict] for verdict in VERDICTS)
        return {verdict: ratio(totals[verdict], claims) for verdict in VERDICTS[1:]}

    @classmethod
    def tables(cls, totals: Totals) -> dict[str, Any]:
        return {"claims": int(sum(totals.get(verdict, 0) for verdict in VERDICTS))}


def _supported(claims: list[Claim]) -> float:
    return sum(claim["verdict"] == "supported" for claim in claims) / len(claims)
