"""What is drawn from a judge's disagreements with people: examples to show it, and guidelines for its criteria."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from itertools import chain, zip_longest
from statistics import fmean

from evalstack.core.cases import excerpt
from evalstack.core.secrecy.redaction import masked
from evalstack.core.templating.templates import Prompt
from evalstack.core.versions import digest
from evalstack.labels.levels import Levels
from evalstack.labels.outputs import LabelledOutput
from evalstack.labels.review import texts_of
from evalstack.labels.tuning.tables import Scored
from evalstack.models.gateway import Reply, Request, Unreadable
from evalstack.specs.variants import literal
from evalstack.tasks.judging.judge import preferred
from evalstack.tasks.judging.judged_text import JudgedText
from evalstack.tasks.judging.labelling import Labelling
from evalstack.tasks.judging.replies import answer_in, objects_in, schema_of

EXAMPLES = 6
CASES_FOR_WRITER = 16
MOST_GUIDELINES = 8
_EXAMPLE_CHARACTERS = 1500  # every call pays for each example
_SHOWN_CHARACTERS = 1200
_GUIDELINE_CHARACTERS = 400
_HEADING = "Guidelines:"
_SCHEMA = schema_of(guidelines={"type": "array", "items": {"type": "string"}})
_TEMPLATE_START = re.compile(r"\{(?=[{%#])")


@dataclass(frozen=True)
class Lessons:
    """The outputs to learn from, with a judge's scores of them."""

    outputs: Sequence[LabelledOutput]
    scored: Scored
    labelling: Labelling
    levels: Levels
    groups: Mapping[LabelledOutput, str]

    def disagreements(self) -> list[LabelledOutput]:
        """Where the judge is against most raters."""
        return [output for output, share in self._agreement().items() if share <= 0.5 and self._is_settled(output)]

    def examples(self) -> list[dict[str, str]]:
        """The judge's mistakes, as a rubric's `examples`.

        Where they all lie on one level, a few right ones of the others join them, or the judge would learn to lean.
        """
        fit = [output for output in self._agreement() if self._can_be_example(output)]
        mistaken = set(self.disagreements())
        wrong = self._varied([output for output in fit if output in mistaken], EXAMPLES)
        if len(levels := {self._level(output) for output in wrong}) == 1:
            others = self._varied([output for output in fit if self._level(output) not in levels], EXAMPLES // 3)
            wrong = [*wrong[: EXAMPLES - len(others)], *others]
        examples = []
        for output in wrong:
            texts = texts_of(self.labelling, output.case)
            reference = [f"The reference is: {texts['reference']}"] if "reference" in texts else []
            example = {
                "input": texts.get("input", ""),
                "output": texts["output"],
                "score": self._on_scale(fmean(output.labels.values())),
                "reason": "\n".join([*output.notes, *reference]),
            }
            examples.append({name: literal(masked(text)) for name, text in example.items() if text})
        return examples

    def request(self, criteria: str, guidelines: Sequence[str], round_number: int) -> Request:
        """What a model is asked, to write guidelines. Raters' notes on outputs that the judge got right teach too."""
        wrong = self._varied(self.disagreements(), CASES_FOR_WRITER * 3 // 4, str(round_number))
        right = [output for output, share in self._agreement().items() if share == 1]
        cases = [
            {
                "texts": {
                    name: excerpt(text, _SHOWN_CHARACTERS)
                    for name, text in texts_of(self.labelling, output.case).items()
                },
                "people": self._on_scale(fmean(output.labels.values())),
                "judge": self._on_scale(self.scored[output].scored_value),
                "reason": excerpt(self.scored[output].reason or "", _SHOWN_CHARACTERS),
                "notes": [excerpt(note, _SHOWN_CHARACTERS) for note in output.notes],
            }
            for output in (*wrong, *self._varied(right, CASES_FOR_WRITER // 4, str(round_number)))
        ]
        prompt = Prompt.parse((files("evalstack.labels.tuning") / "guidelines.j2").read_text("utf-8"), str)
        variables = {"criteria": criteria, "scale": self.labelling.scale, "guidelines": guidelines}
        messages = prompt.render(variables | {"cases": masked(cases), "most": MOST_GUIDELINES})
        return Request(messages, preferred=preferred(_SCHEMA))

    def _agreement(self) -> dict[LabelledOutput, float]:
        return {
            output: self.levels.agreement(self.scored[output], list(output.labels.values()))
            for output in self.outputs
            if self.scored[output].status == "scored"
        }

    def _is_settled(self, output: LabelledOutput) -> bool:
        """Whether most raters give one level. Where they are split, there is nothing to teach."""
        levels: list[int] = self.levels.of(list(output.labels.values())).tolist()
        return 2 * levels.count(self._level(output)) > len(levels)

    def _can_be_example(self, output: LabelledOutput) -> bool:
        """An example has no place for a conversation or an image, so one that rests on them would mislead."""
        texts = texts_of(self.labelling, output.case)
        is_plain = "output" in texts and "messages" not in texts and not self.labelling.view(output.case).get("images")
        return is_plain and self._is_settled(output) and sum(map(len, texts.values())) <= _EXAMPLE_CHARACTERS

    def _level(self, output: LabelledOutput) -> int:
        return int(self.levels.of([fmean(output.labels.values())])[0])

    def _on_scale(self, value: float) -> str:
        scale = self.labelling.scale
        return scale.levels[round(value * (scale.high - scale.low))]

    def _varied(self, outputs: Sequence[LabelledOutput], limit: int, salt: str = "") -> list[LabelledOutput]:
        """One of a group, from each level in turn, and those with a note first."""

        def order(output: LabelledOutput) -> tuple[bool, bytes]:
            return not output.notes, digest(salt.encode() + self.labelling.subject(output.case))

        firsts: dict[str, LabelledOutput] = {}
        for output in sorted(outputs, key=order):
            firsts.setdefault(self.groups[output], output)
        by_level = defaultdict(list)
        for output in firsts.values():
            by_level[self._level(output)].append(output)
        return [output for output in chain(*zip_longest(*by_level.values())) if output][:limit]


def read_guidelines(reply: Reply) -> list[str]:
    """Each on one line, and such that neither Jinja2 nor the environment fills anything into it."""
    for found, _, _ in reversed(list(objects_in(answer_in(reply, JudgedText({})).text))):
        if isinstance(given := found.get("guidelines"), list) and all(isinstance(text, str) for text in given):
            lines = (excerpt(" ".join(text.split()), _GUIDELINE_CHARACTERS) for text in given)
            return [literal(_TEMPLATE_START.sub("{ ", line)) for line in dict.fromkeys(lines) if line][:MOST_GUIDELINES]
    raise Unreadable('The reply is not of the form {"guidelines": ["..."]}.')


def split_criteria(criteria: str) -> tuple[str, list[str]]:
    """Criteria without the guidelines that `with_guidelines` has added, and those."""
    own, heading, rest = criteria.rpartition(f"\n\n{_HEADING}\n")
    if heading and all(line.startswith("- ") for line in rest.splitlines()):
        return own, [line.removeprefix("- ") for line in rest.splitlines()]
    return criteria, []


def with_guidelines(criteria: str, guidelines: Sequence[str]) -> str:
    """Criteria, followed by a list of guidelines."""
    return f"{criteria.strip()}\n\n{_HEADING}\n" + "".join(f"- {line}\n" for line in guidelines)
