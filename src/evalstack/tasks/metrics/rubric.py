"""A model grades an answer against criteria."""

import re
from collections.abc import Sequence
from functools import partial
from statistics import fmean
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from evalstack.core.cases import Fields, as_list, as_text
from evalstack.core.errors import CaseError, Skip
from evalstack.core.messages import Message, as_transcript, read_messages
from evalstack.core.messages.turns import without_last_answer
from evalstack.core.options import Options, PromptOption
from evalstack.core.results.scores import Score
from evalstack.core.templating.templates import Prompt, names_in
from evalstack.core.versions import Version
from evalstack.models.gateway import Reply, Request, Session
from evalstack.models.local import entailment
from evalstack.models.model import Model, ModelOption
from evalstack.tasks.agents.conversation import conversation_of
from evalstack.tasks.judging.blend import Blend
from evalstack.tasks.judging.grades import grade_schema, read_grade, weigh
from evalstack.tasks.judging.judge import Judge, Question, as_one_text, estimate_of, preferred, prompt_field, together
from evalstack.tasks.judging.judged_text import JudgedText
from evalstack.tasks.judging.local import built_in
from evalstack.tasks.judging.local.correctness import Answered, Grade, grades
from evalstack.tasks.judging.over_turns import OF_ONE_TURN, OF_THE_CONVERSATION, JudgedTurns
from evalstack.tasks.judging.replies import answer_in
from evalstack.tasks.judging.scales import Scale, ScaleOption
from evalstack.tasks.metric import Estimate, Need, outcome_of

CONVERSATION = ("messages", "tool_calls")
_REASON_TOKENS = 60
_LOCAL_CRITERIA = 150
_ASKS_FOR_A_FORM = re.compile(r"""["']score["']|^\W*score:""", re.IGNORECASE | re.MULTILINE)


class Example(Options):
    """A graded answer that the judge is shown."""

    input: str | None = None
    output: str
    score: Any = Field(description="On the rubric's scale.")
    reason: str | None = None


class Rubric(Judge):
    """A judge's grade against your criteria, mapped to 0..1.

    The judge sees the question or the conversation, the references and the answer, each fenced off as data. Its reply
    is read or refused, never guessed: an unreadable one is asked for once more, and is then that case's error.
    """

    name = "rubric"
    needs = ()
    main_option = "criteria"
    can_be_local = True
    batch_size = 64

    criteria: str | None = Field(
        None, description="What a good answer does, in words that two people would apply alike."
    )
    scale: ScaleOption = Field(
        Scale(1, 5),
        description=(
            "`[1, 5]`, `pass_fail`, labels from worst to best, or a mapping from each level to its description."
        ),
    )
    examples: list[Example] = Field(
        [], description="Graded answers to show the judge: `input`, `output`, `score`, `reason`."
    )
    reference: bool = Field(True, description="Show the judge the case's references, where it has any.")
    over: Literal["answer", "conversation", "turns"] | None = Field(
        None,
        description="What is graded. By default the answer or, if there is none, the conversation in `messages` with "
        "the case's `tool_calls`. With `turns`, each answer is graded with what came before it, and the case gets "
        "their mean.",
    )
    samples: int = Field(1, ge=1, le=100, description="Ask this often, at temperature 1, and take the mean.")
    panel: list[ModelOption] = Field([], description="Ask each of these models instead of one, and take the mean.")
    weighted: bool = Field(False, description="Weight the levels by their token probabilities. No two may start alike.")
    blend: Blend | None = Field(
        None, description="For the local judge: weights of its log-odds and of other metrics, as `tune` fits them."
    )
    prompt: PromptOption = prompt_field("rubric", "What the judge is asked.")
    local_prompt: PromptOption = prompt_field("rubric_local", "The yes-or-no question for the local judge.")

    @model_validator(mode="before")
    @classmethod
    def _implied(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        first = {"model": panel[0]} if isinstance(panel := given.get("panel"), list) and panel else {}
        return ({"local_prompt": given["prompt"]} if "prompt" in given else {}) | given | first

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if "judge" in self.prompt_names() and "criteria" in self.prompt_names() and not (self.criteria or "").strip():
            raise ValueError("A rubric needs `criteria`, or a `prompt` of your own.")
        if self.blend and (not self.is_local or "blend" in self.templated):
            raise ValueError("`blend` is a fixed set of weights for the local judge's probability. Remove it.")
        if self.over == "turns" and self.extract:
            raise ValueError("`extract` reads the last answer alone, and so cannot go with `over: turns`.")
        if "panel" in self.templated:
            raise ValueError("`panel` names its models outright: it cannot differ from case to case.")
        if any(model.is_local_judge for model in self.panel) or (self.is_local and self.samples != 1):
            raise ValueError("The local judge always answers alike, and so takes no `samples` and sits on no `panel`.")
        if self.is_local and "criteria" in self.prompt_names() and len(self.criteria or "") > _LOCAL_CRITERIA:
            raise ValueError(
                "The local judge follows one short statement with `scale: pass_fail`. Cut `criteria` to "
                f"{_LOCAL_CRITERIA} characters, or name another `model`."
            )
        return self

    @model_validator(mode="after")
    def _fits_its_scale(self) -> Self:
        if isinstance(self.scale, Scale):
            if self.is_local and not self.scale.is_binary:
                raise ValueError(
                    "The local judge answers only yes or no. Set `scale: pass_fail`, or name another `model`."
                )
            if self.weighted and not self.scale.labels and not 0 <= self.scale.low < self.scale.high <= 9:
                raise ValueError("`weighted` needs levels of one token each: use a scale within 0 to 9.")
            for example in () if "examples" in self.templated else self.examples:
                self.scale.value(example.score)
        return self

    def prompts(self) -> dict[str, Prompt]:
        return {"prompt": self.local_prompt if self.is_local else self.prompt}

    def supplied(self) -> set[str]:
        return {"judge", *(["criteria"] if self.criteria else []), *(OF_ONE_TURN if self.over == "turns" else [])}

    def required(self) -> tuple[Need, ...]:
        if self.over == "turns":
            return ("messages", *super().required())
        subjects: dict[str | None, Need] = {"answer": "output", "conversation": CONVERSATION}
        subject = subjects.get(self.over, ("output", "messages"))
        others = (*super().required(), *(self.blend.metrics if self.blend else ()))
        return (subject, *others) if "judge" in self.prompt_names() else others

    def optional(self) -> tuple[str, ...]:
        if self.over == "turns":
            return (
                *OF_THE_CONVERSATION,
                "tool_calls",
                *(("reference", "turn_references") if self.reference else ()),
                *super().optional(),
            )
        if "judge" not in self.prompt_names():
            return super().optional()
        calls = ("tool_calls",) if self.over is None else ()
        return ("input", "output", *calls, *(("reference",) if self.reference else ()), *super().optional())

    @property
    def calls_are_context(self) -> bool:
        return "tool_calls" not in self.prompt_names() | names_in(self.templated)

    def shows_calls(self, case: Fields) -> bool:
        has_calls = bool(case.get("tool_calls"))
        return not self.calls_are_context or (has_calls and (self.over == "turns" or self._is_of_the_whole(case)))

    def _is_of_the_whole(self, case: Fields) -> bool:
        is_unanswered = bool(case.get("messages")) and case.get("output") is None
        return self.over == "conversation" or (self.over is None and is_unanswered)

    def shows_conversation(self) -> bool:
        return "judge" in self.prompt_names() or super().shows_conversation()

    def remote_models(self) -> list[Model]:
        return self.panel or super().remote_models()

    @property
    def has_local_rules(self) -> bool:
        return self.is_local and built_in.is_prompt(self.local_prompt, "correctness_local")

    def model_version(self) -> Version:
        if self.has_local_rules and built_in.is_model(self.model):
            return entailment.joint_version(self.model)
        members = [model.version.content for model in self.panel]
        return Version("model", {"panel": members}) if members else super().model_version()

    def options(self) -> dict[str, Any]:
        return {name: value for name, value in super().options().items() if name != "panel"}

    def question(self) -> Question | None:
        if not isinstance(self.scale, Scale):  # it differs from case to case
            return None
        asked = self.criteria or "\n".join(text for _, text in self.prompt.messages)
        return Question(
            "\n".join([asked.strip(), *(f"{level}: {meaning}" for level, meaning in self.scale.descriptions)]),
            self.scale,
        )

    def scale_range(self) -> tuple[float, float] | None:
        return (self.scale.low, self.scale.high) if isinstance(self.scale, Scale) and not self.scale.labels else None

    async def assess(self, case: Fields, session: Session) -> Score:
        if self.over != "turns":
            return await self._grade(case, session)
        turns = self._turns(case)
        return turns.score(await together(self._grade(each, session) for each in turns.cases.values()))

    def _turns(self, case: Fields) -> JudgedTurns:
        return JudgedTurns.of(case, needs_reference="reference" in self.prompt_names())

    async def _grade(self, case: Fields, session: Session) -> Score:
        schema = grade_schema(self.scale)
        logprobs = {"logprobs": True, "top_logprobs": 20} if self.weighted else {}
        request = Request(self._messages(case), logprobs, preferred(schema, temperature=int(self.samples > 1)))
        asked = [(model, sample) for model in self.remote_models() for sample in range(self.samples)]
        read = partial(self._read, judged=JudgedText(case))
        if len(asked) == 1:
            return await session.ask(self.model, request, read)
        grades = await together(session.ask(model, request, read, sample=sample) for model, sample in asked)
        mean = fmean(grade.value or 0 for grade in grades)
        votes = [{"model": model.model, "value": grade.value} for (model, _), grade in zip(asked, grades, strict=True)]
        typical = min(grades, key=lambda grade: abs((grade.value or 0) - mean))
        return Score(mean, typical.reason, {"votes": votes}, {"unanimous": int(len({g.value for g in grades}) == 1)})

    def estimate(self, case: Fields) -> list[Estimate]:
        graded = self._turns(case).cases.values() if self.over == "turns" and case.get("messages") else [case]
        return [
            estimate_of(model, self._messages(each), _REASON_TOKENS, self.samples)
            for each in graded
            for model in self.remote_models()
        ]

    def score_all(self, cases: Sequence[Fields]) -> list[Score]:
        return list(map(self._local_turns, cases)) if self.over == "turns" else self._local_grades(cases)

    def _local_turns(self, case: Fields) -> Score:
        try:
            turns = self._turns(case)
        except (CaseError, Skip) as error:
            return outcome_of(error)
        return turns.score(self._local_grades(list(turns.cases.values())))

    def _local_grades(self, cases: Sequence[Fields]) -> list[Score]:
        from evalstack.models.local import yes_no

        questions: list[str | Score] = []
        for case in cases:
            try:
                self._refuse_unreadable(case)
                questions.append(as_one_text(self._messages(case)))
            except CaseError as error:
                questions.append(outcome_of(error))
        calls = yes_no.ask(self.model, [question for question in questions if isinstance(question, str)])
        asked = {at: calls[question] for at, question in enumerate(questions) if isinstance(question, str)}
        answers = [(call, self._answered(cases[at])) for at, call in asked.items()]
        graded = dict(zip(asked, grades(self.model, answers), strict=True))
        return [
            self._local_grade(graded[at], cases[at]) if isinstance(question, str) else question
            for at, question in enumerate(questions)
        ]

    def _answered(self, case: Fields) -> Answered | None:
        """The parts of a case, where the built-in correctness prompt asks about one answer."""
        if not self.has_local_rules or (parts := self._prepared(case))["answer"] is None:
            return None
        references = [text for text in map(as_text, parts["references"]) if text.strip()]
        return Answered(parts["question"], parts["answer"], references)

    def _refuse_unreadable(self, case: Fields) -> None:
        """Each part alone: within the prompt's English, a short answer would go unnoticed. One reference will do."""
        from evalstack.models.local import yes_no

        shown = {name: case.get(name) for name in self.prompt_names()}
        if "judge" in shown:
            prepared = self._prepared(case)
            shown |= {name: prepared[name] for name in ("answer", "references", "question", "conversation")}
        for part in (*shown.values(), self.criteria):
            refusals = [yes_no.refusal_of(self.model, as_text(text)) for text in as_list(part)]
            if refusals and all(refusals):
                raise CaseError(refusals[0])

    def _local_grade(self, grade: Grade, case: Fields) -> Score:
        if refusal := next((call.error for call in grade.calls if call.error), None):
            return Score.error(refusal)
        share = grade.probability
        reason = f"The local judge gives {share:.0%} that the criteria are met. {grade.why}".strip()
        details: dict[str, Any] = {"probability": share}
        if grade.signals:
            details["signals"] = grade.signals._asdict()
        if self.blend:
            try:
                share = self.blend.probability(share, case)
            except CaseError as error:
                return outcome_of(error)
            reason += f" Blended with {', '.join(self.blend.metrics)}, that is {share:.0%}."
            details |= {"probability": share, "own_probability": grade.probability}
        return Score(share if self.weighted else float(share >= 0.5), reason, details, calls=grade.calls)

    def _read(self, reply: Reply, judged: JudgedText) -> Score:
        grade = read_grade(answer_in(reply, judged), self.scale)
        return weigh(grade, reply, self.scale) if self.weighted else grade

    def _messages(self, case: Fields) -> list[dict[str, Any]]:
        prompt = self.prompts()["prompt"]
        variables = {**case, "judge": self._prepared(case)} | ({"criteria": self.criteria} if self.criteria else {})
        messages = self.in_context(prompt.render(variables), case)
        if self.is_local or any(_ASKS_FOR_A_FORM.search(text) for _, text in (*prompt.messages, *prompt.includes)):
            return messages
        form = f'Reply with JSON only: {{"reason": "one or two sentences", "score": {self.scale.form}}}'
        if messages[0]["role"] == "system":
            return [{"role": "system", "content": f"{messages[0]['content']}\n{form}"}, *messages[1:]]
        return [{"role": "system", "content": form}, *messages]

    def _prepared(self, case: Fields) -> dict[str, Any]:
        output = as_text(case.get("output"))
        is_shown = "judge" in self.prompt_names()
        is_whole = self._is_of_the_whole(case)
        messages = [] if not is_shown else conversation_of(case) if is_whole else read_messages(case.get("messages"))
        said = without_last_answer(messages, output)
        if is_whole and output:
            said = [*said, Message("assistant", (output,))]
        return {
            "scale": self.scale,
            "examples": self.examples,
            "question": as_text(case.get("input")),
            "conversation": as_transcript(said),
            "references": as_list(case.get("reference")) if self.reference else [],
            "answer": None if is_whole else output,
        }
