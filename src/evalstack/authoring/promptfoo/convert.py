"""Tests become cases, and each kind of assertion becomes one metric with a gate."""

import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path
from typing import Any

import orjson
from ruamel.yaml import YAML

from evalstack.authoring.promptfoo import providers
from evalstack.authoring.promptfoo.assertions import Check, check_for
from evalstack.authoring.promptfoo.files import Config
from evalstack.authoring.scaffold import HEADER, Draft
from evalstack.core import templates
from evalstack.core.cases import as_text, spelled_out
from evalstack.core.errors import CaseError, describe, invalid
from evalstack.core.files import shown
from evalstack.core.jsontext import dumps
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
}
_DEFAULT_JUDGE = "openai/gpt-4o-mini"
_MOST_CASES = 1_000_000


@dataclass
class _Metric:
    id: str
    check: Check
    negated: bool
    gated: bool
    values: dict[int, Any] = field(default_factory=dict)  # by case


def is_promptfoo(data: Any) -> bool:
    return isinstance(data, dict) and not {"providers", "prompts", "defaultTest"}.isdisjoint(data)


def convert(folder: Path, path: Path, judge: str | None) -> Draft:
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
        self.metrics: dict[str, _Metric] = {}
        self.remarks: dict[str, None] = {}
        config.unknown_keys("the configuration", config.data, _SECTIONS)
        self.default: dict[str, Any] = next(config.listed(config.data.get("defaultTest"), "defaultTest"), {})
        self.models, self.targets = providers.targets_of(config, prompts := providers.prompts_of(config))
        for number, test in enumerate(self._tests(), 1):
            self._add_test(f"test {number}", test)
        for name in templates.names_in(list(prompts.values())):  # Nunjucks prints nothing for a name that it lacks
            for case in self.cases:
                case.setdefault(name, "")

    def draft(self, folder: Path, judge: str | None) -> Draft:
        name = providers.slug(self.config.data.get("description")).lower() or "promptfoo"
        spec = self._spec(name, judge)
        notes = [*(f"Not carried over: {line}" for line in dict.fromkeys(self.config.left_out)), *self.remarks]
        path, comments = folder / "specs" / f"{name}.yaml", "".join(map(_as_comment, notes))
        data = "".join(f"{dumps(case)}\n" for case in self.cases)
        return Draft(path, {path: f"{HEADER}\n{comments}{_as_yaml(spec)}", path.parent / spec["dataset"]: data}, notes)

    def _spec(self, name: str, judge: str | None) -> dict[str, Any]:
        spec: dict[str, Any] = {"name": name, "dataset": f"data/{name}.jsonl", "models": self.models}
        metrics = self.metrics.values()
        if any(metric.check.needs_judge for metric in metrics):
            spec["judge_model"] = self._judge(judge)
        spec["targets"] = self.targets
        for layer in LAYERS:
            spec[layer] = [{each.check.metric: self._options(each)} for each in metrics if each.check.layer == layer]
        spec["gates"] = [{"metric": m.id} | ({"max": 0} if m.negated else {"min": 1}) for m in metrics if m.gated]
        if not metrics:
            spec["objective"] = [{"length": {"min": 1}}]
            self.remarks["No assertion was converted, so the spec only checks that there is an answer."] = None
        return {key: value for key, value in spec.items() if value}

    def _judge(self, given: str | None) -> str:
        provider = (self.default.get("options") or {}).get("provider")
        if provider and not given and (model := providers.model_of(self.config, provider)):
            self.models["judge"] = model
            return "judge"
        if not given:
            self.remarks[f"The configuration names no judge, so the spec has {_DEFAULT_JUDGE}."] = None
        return given or _DEFAULT_JUDGE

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
        config.unknown_keys(where, test, {"vars", "assert", "description", "options", "metadata"})
        config.unknown_keys("defaultTest", self.default, {"vars", "assert", "options"})
        known = {"disableDefaultAsserts", "disableVarExpansion"}
        has_own_judge = "provider" in (test.get("options") or {})  # only that of defaultTest is carried over
        config.unknown_keys(where, options, known if has_own_judge else known | {"provider"})
        variables = {
            name: value
            for each in (self.default, test)
            for given in config.listed(each.get("vars"), where)
            for name, value in given.items()
        }
        for name in sorted(variables.keys() & {"id", "trial"}):
            self.remarks[
                f"The variable `{name}` becomes each case's own {name}. If it means something else, rename it."
            ] = None
        choices = [
            self._choices(f"{where}, `{name}`", value, not options.get("disableVarExpansion"))
            for name, value in variables.items()
        ]
        shared = [] if options.get("disableDefaultAsserts") else list(config.listed(self.default.get("assert"), where))
        for values in islice(product(*choices), _MOST_CASES):
            given = dict(zip(variables, values, strict=True))
            case = {name: self._rendered(where, value, given) for name, value in given.items()}
            described = {"description": test["description"]} if "description" in test else {}
            self.cases.append(
                {"id": f"test-{len(self.cases) + 1}", **(test.get("metadata") or {}), **described, **case}
            )
            seen: Counter[str] = Counter()
            for assertion in self._flat(where, [*shared, *config.listed(test.get("assert"), where)]):
                self._add_assertion(where, assertion, case, seen)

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
            return templates.render(providers.jinja(value), dict.fromkeys(templates.names_in(value), "") | variables)
        except (ValueError, CaseError) as error:
            self.config.leave_out(where, f"A template stays as it is. {error}")
            return value

    def _flat(self, where: str, assertions: list[Any]) -> Iterator[dict[str, Any]]:
        for assertion in assertions:
            if assertion.get("type") == "assert-set":
                self.config.unknown_keys(f"{where}, assert-set", assertion, {"type", "assert"})
                yield from self._flat(where, assertion.get("assert", []))
            else:
                yield assertion

    def _add_assertion(self, where: str, assertion: dict[str, Any], case: dict[str, Any], seen: Counter[str]) -> None:
        kind = as_text(assertion.get("type"))
        if (check := self._check(where, kind, assertion, case)) is None:
            return
        self.config.unknown_keys(f"{where}, {kind}", assertion, {"type", "value", "threshold", "weight", "metric"})
        if check.remark:
            self.remarks[f"`{kind}` {check.remark}."] = None
        gated = assertion.get("weight") != 0 and check.metric != "pairwise"
        base = providers.slug(assertion.get("metric") or kind).replace("-", "_").replace(".", "_")
        seen[mark := dumps([base, kind, check.options, gated])] += 1
        if (key := f"{mark}{seen[mark]}") not in self.metrics:
            name = providers.unused(base, {metric.id for metric in self.metrics.values()})
            self.metrics[key] = _Metric(name, check, kind.startswith("not-"), gated)
        self.metrics[key].values[len(self.cases) - 1] = True if check.slot is None else check.value

    def _check(self, where: str, kind: str, assertion: dict[str, Any], case: dict[str, Any]) -> Check | None:
        """None, with a note that says why, where the assertion cannot be carried over."""
        value = spelled_out(assertion.get("value"))
        is_file = isinstance(value, str) and value.startswith("file://")
        if is_file and not (value := next(iter(self.config.contents(value, where)), None)):
            self.config.leave_out(where, f"`{kind}` has no value without that file.")
            return None
        value = self._rendered(where, value, case)
        check = check_for(kind.removeprefix("not-"), value, assertion.get("threshold"), set(case))
        if transform := next((key for key in assertion if "transform" in key.lower()), None):
            why = f"has a `{transform}` in JavaScript"
        elif check is None:
            why = "has no counterpart"
        elif check.metric == "pairwise" and len(self.targets) != 2:
            why = "needs exactly two targets here"
        else:
            return check
        self.config.leave_out(where, f"`{kind}` {why}. A function in tasks/ can take its place.")
        return None

    def _options(self, metric: _Metric) -> dict[str, Any]:
        """A value that all cases share is written into the spec. Any other goes into a column."""
        check, column = metric.check, f"for_{metric.id}"
        options: dict[str, Any] = {"id": metric.id, **check.options}
        options |= dict(zip("ab", self.targets, strict=True)) if check.metric == "pairwise" else {}
        everywhere, texts = len(metric.values) == len(self.cases), set(map(dumps, metric.values.values()))
        is_literal = not any(mark in min(texts) for mark in ("{{", "{%", "${"))
        if everywhere and len(texts) == 1 and is_literal and check.slot != "reference":
            return options | ({check.slot: check.value} if check.slot else {})
        for number, value in metric.values.items():
            self.cases[number][column] = value
        if check.slot == "reference":
            options["fields"] = options.get("fields", {}) | {"reference": column}
        elif check.slot:
            options[check.slot] = f"{{{{ {column} }}}}"
        return options | ({} if everywhere else {"when": f"{column} is not none"})


def _as_comment(note: str) -> str:
    """YAML refuses control characters even in a comment."""
    return f"# {''.join(filter(str.isprintable, ' '.join(note.split())))}\n"


def _as_yaml(spec: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 120
    yaml.dump(orjson.loads(dumps(spec)), text)  # as plain values, none of them shared
    return text.getvalue()
