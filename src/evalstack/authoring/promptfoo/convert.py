"""Tests become cases, and each kind of assertion becomes one metric with a gate."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path
from typing import Any

from evalstack.authoring.drafts import HEADER, Draft, TargetToFillIn
from evalstack.authoring.promptfoo import javascript, nunjucks, providers
from evalstack.authoring.promptfoo.assertions import Check, check_for
from evalstack.authoring.promptfoo.files import Config
from evalstack.authoring.promptfoo.spec_text import ImportedMetric, as_comment, as_yaml
from evalstack.authoring.promptfoo.targets import Messages, prompts_of, slug, targets_of, unused
from evalstack.core.cases import RECORDED, as_text, spelled_out
from evalstack.core.disk.files import shown
from evalstack.core.errors import CaseError, describe, invalid
from evalstack.core.json_values.jsontext import dumps
from evalstack.core.templating import templates
from evalstack.models.catalog import SUGGESTED_MODEL
from evalstack.specs.sections import LAYERS

_SECTIONS = {
    "description",
    "prompts",
    "providers",
    "targets",
    "tests",
    "defaultTest",
    "scenarios",
    "assertionTemplates",
    "env",
}
_ONLY_PROMPTFOOS = {"providers", "prompts", "defaultTest", "scenarios", "redteam"}
_NOTES_SHOWN = 20
_MOST_CASES = 1_000_000


class _NotConverted(Exception):
    """An assertion cannot be carried over. The message says why, unless it simply has no counterpart."""


def is_promptfoo(data: Any) -> bool:
    """Whether a document is a promptfoo configuration."""
    return isinstance(data, dict) and not _ONLY_PROMPTFOOS.isdisjoint(data)


def convert(folder: Path, path: Path, judge: str | None) -> Draft:
    """The spec and the cases that a configuration amounts to, with notes on what was left out."""
    try:
        return _Conversion(Config(path)).draft(folder, judge)
    except (AttributeError, TypeError, ValueError, LookupError, ArithmeticError, RecursionError) as error:
        raise invalid(
            shown(path), f"This is not laid out as a promptfoo configuration is ({describe(error)})."
        ) from None


class _Conversion:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.cases: list[dict[str, Any]] = []
        self.metrics: dict[str, ImportedMetric] = {}
        self.summary = config.summary
        self.recorded = 0  # cases that bring their own output
        config.unknown_keys("the configuration", config.data, _SECTIONS)
        self.default: dict[str, Any] = next(config.listed(config.data.get("defaultTest"), "defaultTest"), {})
        prompts = prompts_of(config)
        self._move_environment_into_prompts(chats := [prompt.messages for prompt in prompts.values()])
        made = targets_of(config, prompts)
        self.models, self.targets, self.transforms = made.models, made.targets, made.transforms
        self.prompt_names = sorted(templates.names_in(chats))
        for number, test in enumerate(self._tests(), 1):
            self._add_test(f"test {number}", test)
        for name in self.prompt_names:  # Nunjucks prints nothing for a name that it lacks
            for case in self.cases:
                case.setdefault(name, "")

    def draft(self, folder: Path, judge: str | None) -> Draft:
        name = slug(self.config.data.get("description")).lower() or "promptfoo"
        files = {}
        if self.recorded and self.recorded == len(self.cases):
            self.targets = {RECORDED: None}
        elif self.recorded:
            self.config.leave_out("tests", "`providerOutput` is in only some tests, so the targets answer all.")
        if not self.targets:
            target = TargetToFillIn(name, self.prompt_names)
            self.targets, files = {"system": {"python": target.function}}, {folder / target.file: target.source}
            self.summary.remark(f"To fill in: the call to your system, in {target.file}.")
        spec = self._spec(name, judge)
        notes = self.summary.lines(len(self.cases), len(self.targets))
        path, comments = folder / "specs" / f"{name}.yaml", "".join(map(as_comment, notes))
        data = "".join(f"{dumps(case)}\n" for case in self.cases)
        if len(notes) > _NOTES_SHOWN:
            notes[_NOTES_SHOWN:] = [f"The spec's comments have {len(notes) - _NOTES_SHOWN:,} more notes."]
        written = {path: f"{HEADER}\n{comments}{as_yaml(spec)}", path.parent / spec["dataset"]: data}
        return Draft(path, written | files, notes)

    def _spec(self, name: str, judge: str | None) -> dict[str, Any]:
        spec: dict[str, Any] = {"name": name, "dataset": f"data/{name}.jsonl", "models": self.models}
        metrics = self.metrics.values()
        if any(metric.check.needs_judge for metric in metrics):
            spec["judge_model"] = self._judge(judge)
        spec["targets"] = self.targets
        for layer in LAYERS:
            spec[layer] = [
                {each.check.metric: each.options(self.cases, self.targets)}
                for each in metrics
                if each.check.layer == layer
            ]
        spec["gates"] = [
            {"metric": m.id} | ({"max": 0} if m.check.is_reversed else {"min": 1}) for m in metrics if m.gated
        ]
        if not metrics:
            spec["objective"] = [{"length": {"min": 1}}]
            self.summary.remark("No assertion was converted, so the spec only checks that there is an answer.")
        return {key: value for key, value in spec.items() if value}

    def _judge(self, given: str | None) -> str:
        provider = (self.default.get("options") or {}).get("provider")
        if (
            provider
            and not given
            and (model := providers.model_of(self.config, providers.provider_of(self.config, provider)))
        ):
            self.models["judge"] = model
            return "judge"
        if not given:
            self.summary.remark(f"The configuration names no judge, so the spec has {SUGGESTED_MODEL}.")
        return given or SUGGESTED_MODEL

    def _move_environment_into_prompts(self, prompts: list[Messages]) -> None:
        """A data file has no `${NAME}`, so a variable that all tests take from the environment goes into the spec."""
        variables = self.default.get("vars")
        if not isinstance(variables, dict):
            return
        own = {name for test in self._tests() if isinstance(test.get("vars"), dict) for name in test["vars"]}
        for name in [
            name for name, value in variables.items() if nunjucks.reads_environment(value) and name not in own
        ]:
            text = as_text(self.config.with_variables(variables[name])).replace("\\", r"\\")
            for message in chain.from_iterable(prompts):
                message["content"] = re.sub(rf"\{{\{{\s*{re.escape(name)}\s*\}}\}}", text, message["content"])
            if name not in templates.names_in(prompts):
                del variables[name]

    def _tests(self) -> Iterator[dict[str, Any]]:
        config = self.config
        yield from config.listed(config.data.get("tests"), "tests")
        for scenario in config.listed(config.data.get("scenarios"), "scenarios"):
            settings = config.listed(scenario.get("config"), "scenarios")
            for shared, test in product(settings, config.listed(scenario.get("tests"), "tests")):
                variables = shared.get("vars", {}) | test.get("vars", {})
                assertions = [*shared.get("assert", []), *test.get("assert", [])]
                yield shared | test | {"vars": variables, "assert": assertions}
        if not config.data.get("tests") and not config.data.get("scenarios"):
            yield {}

    def _add_test(self, where: str, test: dict[str, Any]) -> None:
        config, options = self.config, (self.default.get("options") or {}) | (test.get("options") or {})
        config.unknown_keys(where, test, {"vars", "assert", "description", "options", "metadata", "providerOutput"})
        config.unknown_keys("defaultTest", self.default, {"vars", "assert", "options"})
        known = {"disableDefaultAsserts", "disableVarExpansion", "transform"}
        has_own_judge = "provider" in (test.get("options") or {})  # only that of defaultTest is carried over
        config.unknown_keys(where, options, known if has_own_judge else known | {"provider"})
        variables = {
            name: value
            for each in (self.default, test)
            for given in config.listed(each.get("vars"), where)
            for name, value in given.items()
        }
        for name in sorted(variables.keys() & {"id", "trial"}):
            self.summary.remark(
                f"The variable `{name}` becomes each case's own {name}. If it means something else, rename it."
            )
        choices = [
            self._choices(f"{where}, `{name}`", value, not options.get("disableVarExpansion"))
            for name, value in variables.items()
        ]
        shared = [] if options.get("disableDefaultAsserts") else list(config.listed(self.default.get("assert"), where))
        if len(self.cases) + math.prod(map(len, choices)) > _MOST_CASES:
            what = f"The combinations of its variables take the cases past the limit of {_MOST_CASES:,}."
            raise invalid(where, what, "If a list is one value, set `disableVarExpansion` under the test's `options`.")
        for values in product(*choices):
            given = dict(zip(variables, values, strict=True))
            case = {name: self._rendered(where, value, given) for name, value in given.items()}
            described = {"description": test["description"]} if "description" in test else {}
            described |= {"output": test["providerOutput"]} if "providerOutput" in test else {}
            self.recorded += "providerOutput" in test
            self.cases.append(
                {"id": f"test-{len(self.cases) + 1}", **(test.get("metadata") or {}), **described, **case}
            )
            seen: Counter[str] = Counter()
            for assertion in self._flat(where, [*shared, *config.listed(test.get("assert"), where)]):
                transforms = filter(None, [*self.transforms, options.get("transform"), assertion.get("transform")])
                self._add_assertion(where, assertion, list(transforms), case, seen)

    def _choices(self, where: str, value: Any, expands: bool) -> list[Any]:
        if isinstance(value, str) and value.startswith("file://"):
            return self.config.contents(value, where) or [""]
        if expands and isinstance(value, list) and value and isinstance(value[0], str):
            return [choice for item in value for choice in self._choices(where, item, False)]
        return [spelled_out(value)]

    def _rendered(self, where: str, value: Any, variables: dict[str, Any]) -> Any:
        if isinstance(value, list):
            return [self._rendered(where, item, variables) for item in value]
        if not templates.is_template(value):
            return value
        try:
            return templates.render(nunjucks.jinja(value), dict.fromkeys(templates.names_in(value), "") | variables)
        except (ValueError, CaseError) as error:
            self.config.leave_out(where, f"A template stays as it is. {error}")
            return value

    def _flat(self, where: str, assertions: list[Any]) -> Iterator[dict[str, Any]]:
        for assertion in assertions:
            if assertion.get("type") == "assert-set":
                self.config.unknown_keys(f"{where}, assert-set", assertion, {"type", "assert"})
                yield from self._flat(where, assertion.get("assert", []))
            elif assertion.get("type") == "javascript" and "threshold" not in assertion:
                yield assertion | javascript.as_plain_assertion(assertion.get("value"))
            else:
                yield assertion

    def _add_assertion(
        self, where: str, assertion: dict[str, Any], transforms: list[Any], case: dict[str, Any], seen: Counter[str]
    ) -> None:
        kind = as_text(assertion.get("type"))
        try:
            check = self._check(where, kind, assertion, transforms, case)
        except _NotConverted as cause:
            self.summary.dropped[f"`{kind}` {cause}".strip()] += 1
            return
        self.summary.converted += 1
        self.config.unknown_keys(where, assertion, {"type", "value", "threshold", "weight", "metric", "transform"})
        if check.remark:
            self.summary.differs(kind, check.remark)
        gated = assertion.get("weight") != 0 and check.metric != "pairwise"
        is_in_spec = nunjucks.reads_environment(assertion.get("value"))
        name = assertion.get("metric") or (kind.removeprefix("not-") if check.is_reversed else kind)
        base = re.sub(r"\W", "_", slug(name))
        seen[mark := dumps([base, kind, check.options, gated, is_in_spec and check.value])] += 1
        if (key := f"{mark}{seen[mark]}") not in self.metrics:
            name = unused(base, {metric.id for metric in self.metrics.values()})
            self.metrics[key] = ImportedMetric(name, check, gated, is_in_spec)
        self.metrics[key].values[len(self.cases) - 1] = True if check.slot is None else check.value

    def _check(
        self, where: str, kind: str, assertion: dict[str, Any], transforms: list[Any], case: dict[str, Any]
    ) -> Check:
        threshold, value = assertion.get("threshold"), spelled_out(assertion.get("value"))
        if check_for(kind, value, threshold, set(case)) is None and not templates.is_template(value):
            raise _NotConverted
        is_file = isinstance(value, str) and value.startswith("file://")
        if is_file and not (value := next(iter(self.config.contents(value, where)), None)):
            raise _NotConverted("whose value is in code or in a missing file")
        reads_environment = nunjucks.reads_environment(value)
        value = self.config.with_variables(value) if reads_environment else self._rendered(where, value, case)
        if (check := check_for(kind, value, threshold, set(case))) is None:
            raise _NotConverted
        if reads_environment and (check.slot == "reference" or kind.endswith(("equals", "starts-with"))):
            raise _NotConverted("whose value is in the environment")
        if check.metric == "pairwise" and len(self.targets) != 2:
            raise _NotConverted("without exactly two targets")
        if check.metric in ("latency", "cost"):
            return check
        if (extraction := javascript.extraction(transforms)) is None or "contextTransform" in assertion:
            raise _NotConverted("after a `transform` in JavaScript")
        return check._replace(options=check.options | extraction)
