"""Which labelled outputs can test a judge: those that it has not been shown, and has learnt nothing from."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from evalstack.core.cases import as_text
from evalstack.core.errors import CaseError, Skip
from evalstack.core.secrecy.redaction import masked
from evalstack.core.versions import digest, in_sample
from evalstack.labels.outputs import JudgeLabels, LabelledOutput
from evalstack.tasks.judging.judge import Judge
from evalstack.tasks.judging.tuned import Tuned
from evalstack.tasks.metrics.rubric import Example, Rubric
from evalstack.tasks.text.extraction import extracted

_LARGEST_BY_ANSWER = 0.1  # of all outputs. An answer such as "yes" would otherwise join every question
_MARK_BYTES = 5
_MARK = re.compile(r"\w+")


@dataclass(frozen=True)
class Split:
    """Labelled outputs in two parts, of which neither tells anything about the other's labels."""

    learning: list[LabelledOutput]
    testing: list[LabelledOutput]


class HeldOut:
    """A judge's labelled outputs in groups that belong together, and what the judge has seen of them.

    Outputs belong together when they share a cluster, a case, a question or an answer.
    """

    def __init__(self, judge: JudgeLabels) -> None:
        self.judge, self.outputs = judge, judge.labelled
        views = {output: judge.labelling.view(output.case) for output in self.outputs}
        self._questions = {output: _plain(view.get("input")) for output, view in views.items()}
        names = ("a", "b") if judge.labelling.is_pairwise else ("output",)
        self._answers = {
            output: "\n".join(sorted(_plain(view.get(name)) for name in names)).strip()
            or _plain([view.get(name) for name in ("messages", "contexts", "tool_calls")])
            for output, view in views.items()
        }
        self._asked = Counter(self._questions.values())
        self.groups = self._group()
        self.tuned: Tuned | None = judge.wired.metric.tuned if isinstance(judge.wired.metric, Judge) else None
        self.in_examples = self._in_examples()
        learnt = {self.groups[output] for output in self.marked(self.tuned.learnt_on if self.tuned else "")}
        shown = set(self.in_examples)
        self.learnt = [output for output in self.outputs if self.groups[output] in learnt and output not in shown]
        seen = shown.union(self.learnt)
        self.unseen = [output for output in self.outputs if output not in seen]

    def split(self) -> Split:
        """Half to learn from and half to test on, by a hash of each group. What the judge has seen never tests it."""
        unseen = set(self.unseen)
        testing = [output for output in self.unseen if in_sample(self.groups[output], 0.5, "tuning")]
        tested = {self.groups[output] for output in testing}
        spoilt = tested & {self.groups[output] for output in self.outputs if output not in unseen}
        testing = [output for output in testing if self.groups[output] not in spoilt]
        return Split([output for output in self.outputs if self.groups[output] not in tested - spoilt], testing)

    def marks(self, outputs: Iterable[LabelledOutput], earlier: str = "") -> str:
        """Short hashes by which these outputs' questions are known again, in any store and any data."""
        marks = {self._marks(output)[0 if self._has_own_question(output) else 1] for output in outputs}
        return ",".join(sorted(marks.union(_MARK.findall(earlier))))

    def marked(self, marks: str) -> list[LabelledOutput]:
        """The outputs that some marks stand for."""
        known = set(_MARK.findall(marks))
        return [output for output in self.outputs if known and not known.isdisjoint(self._marks(output))]

    def _marks(self, output: LabelledOutput) -> list[str]:
        """Of its question, and of its question and answer."""
        question = self._questions[output]
        return [
            digest(text.encode())[:_MARK_BYTES].hex() for text in (question, f"{question}\0{self._answers[output]}")
        ]

    def _has_own_question(self, output: LabelledOutput) -> bool:
        """One instruction that most cases share tells none from another."""
        question = self._questions[output]
        return bool(question) and self._asked[question] <= max(1, len(self.outputs) / 2)

    def _group(self) -> dict[LabelledOutput, str]:
        """For each output its group's name: the first of the group's clusters, or else of its questions."""
        alike: dict[tuple[str, str | None], list[LabelledOutput]] = defaultdict(list)
        by_answer: dict[str, list[LabelledOutput]] = defaultdict(list)
        names = {}
        for output in self.outputs:
            mark = self.marks([output])
            names[output] = output.cluster or mark
            for key in (("mark", mark), ("case", output.case["id"]), ("cluster", output.cluster)):
                if key[1]:
                    alike[key].append(output)
            by_answer[self._answers[output]].append(output)
        members = {output: [output] for output in self.outputs}
        for outputs in alike.values():
            _join(members, outputs, len(self.outputs))
        for _, outputs in sorted(by_answer.items(), key=lambda item: (len(item[1]), item[0])):
            _join(members, outputs, max(2, _LARGEST_BY_ANSWER * len(self.outputs)))
        groups = {id(group): group for group in members.values()}
        name_of = {key: min(names[output] for output in group) for key, group in groups.items()}
        return {output: name_of[id(group)] for output, group in members.items()}

    def _in_examples(self) -> list[LabelledOutput]:
        """The same answer counts under another wording of its question, unless it answers several questions."""
        rubric = self.judge.wired.metric
        if not isinstance(rubric, Rubric) or not rubric.examples:
            return []
        questions_of = defaultdict(set)
        for output, answer in self._answers.items():
            questions_of[answer].add(self._questions[output])

        def is_shown(output: LabelledOutput) -> bool:
            view, texts = self.judge.labelling.view(output.case), {self._answers[output]}
            examples: Sequence[Example] = () if "examples" in rubric.templated else rubric.examples
            with suppress(CaseError, Skip):
                if "examples" in rubric.templated:
                    examples = rubric.for_case(view).examples
                if rubric.extract:
                    texts.add(_plain(extracted(rubric.extract, view.get("output"))))
            has_one_question = len(questions_of[self._answers[output]]) == 1
            return any(
                _plain(example.output) in texts
                and (has_one_question or _plain(example.input) in ("", self._questions[output]))
                for example in examples
            )

        return list(filter(is_shown, self.outputs))


def _join(members: dict[LabelledOutput, list[LabelledOutput]], outputs: list[LabelledOutput], limit: float) -> None:
    """Merge the groups of some outputs, unless that would make one larger than the limit."""
    largest, *others = sorted({id(members[each]): members[each] for each in outputs}.values(), key=len, reverse=True)
    if len(largest) + sum(map(len, others)) <= limit:
        for group in others:
            largest += group
            members.update(dict.fromkeys(group, largest))


def _plain(value: object) -> str:
    """Text as it is compared: case and spacing make no other answer."""
    return " ".join(masked(as_text(value)).casefold().split())
