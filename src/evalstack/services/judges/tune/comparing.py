"""The candidates' scores of the outputs that test them, as verdicts and a recommendation."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from evalstack.core.secrecy.secrets import scrub
from evalstack.labels.outputs import LabelledOutput
from evalstack.labels.tuning.records import Candidate
from evalstack.labels.tuning.tables import kappa_of, tables_of
from evalstack.reports.history import diff_of
from evalstack.services.judges.tune.setting import Proposal, Setting
from evalstack.services.judges.tune.trials import Trial, Trials
from evalstack.stats.candidates import Contender, accuracy, decide


def compare(
    setting: Setting,
    trials: Trials,
    judges: Sequence[Proposal],
    tested: Mapping[str, Trial],
    outputs: Sequence[LabelledOutput],
    labels_per_output: float,
) -> list[Candidate]:
    """Each judge's figures and its verdict against the present one, which is the first of `judges`.

    `labels_per_output` is about 2 where half serve to learn.
    """
    levels, rows, tables = setting.levels(), [], []
    for judge in judges:
        trial = tested[judge.wired.id]
        tables.append(tables_of(outputs, trial.scored, levels, setting.levels(judge.wired.metric.pass_at)))
        errors = sum(score.status == "error" for score in trial.scored.values())
        assert trial.step.judge_version
        rows.append(
            Candidate(
                name=judge.name,
                verdict="present",
                kappa=kappa_of(tables[-1], levels),
                accuracy=float(accuracy(tables[-1]).mean()),
                usd_per_1000=trials.usd_per_1000(judge.wired, {output: trial.scored[output] for output in outputs}),
                errors=errors,
                is_complete=errors <= setting.stack.spec.max_error_rate * len(trial.scored),
                judge_version=trial.step.judge_version,
                diff=diff(setting.written.as_yaml(), setting.written.changed(judge.changes).as_yaml()),
            )
        )
    contenders = [Contender(each, _is_cheaper(row, rows[0])) for each, row in zip(tables[1:], rows[1:], strict=True)]
    groups = np.unique([setting.held.groups[output] for output in outputs], return_inverse=True)[1]
    outcomes = decide(tables[0], contenders, groups, is_ordered=levels.is_ordered)
    for row, outcome in zip(rows[1:], outcomes, strict=True):
        row.verdict, row.p_value = outcome.verdict, outcome.p_value
        row.difference, row.ci = outcome.kappa_difference, outcome.kappa_ci
        row.accuracy_difference, row.accuracy_ci = outcome.accuracy_difference, outcome.accuracy_ci
        if outcome.outputs_needed:
            row.labels_needed = math.ceil((outcome.outputs_needed - len(outputs)) * labels_per_output)
    return rows


def recommended(candidates: Sequence[Candidate], *, by_cost: bool) -> Candidate:
    """Of other models, the cheapest that is as good. Else the best that is better, and else the present judge."""
    present, *others = candidates
    fit = [each for each in others if each.is_complete and each.verdict in ("better", "as good")]
    cheaper = [each for each in fit if by_cost and _is_cheaper(each, present)]
    if cheaper:
        return min(cheaper, key=lambda each: (each.usd_per_1000, -(each.kappa or 0)))
    better = [each for each in fit if each.verdict == "better"]
    if by_cost:
        return min(better, key=lambda each: (_cost(each), -(each.kappa or 0)), default=present)
    return min(better, key=lambda each: (-(each.kappa or 0), _cost(each)), default=present)


def diff(before: str, after: str) -> str:
    """A unified diff of two YAML texts, without headers or secrets."""
    return scrub(diff_of(before, after))


def _cost(candidate: Candidate) -> float:
    return math.inf if candidate.usd_per_1000 is None else candidate.usd_per_1000


def _is_cheaper(candidate: Candidate, present: Candidate) -> bool:
    """One that is free is cheaper than one of unknown price."""
    if present.usd_per_1000 is None:
        return candidate.usd_per_1000 == 0
    return _cost(candidate) < present.usd_per_1000
