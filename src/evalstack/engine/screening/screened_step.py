"""One screened step of a run: its rows as `Rounds` needs them, and the screen's verdicts on their way to the store."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from evalstack.core.cases import as_text
from evalstack.core.errors import CaseError, Skip
from evalstack.core.results.direction import reaches
from evalstack.core.results.progress import Tally
from evalstack.core.results.scores import Score
from evalstack.core.versions import Version
from evalstack.engine.compiler.plan import Plan, Step
from evalstack.engine.screening.doubts import GateDoubts
from evalstack.engine.screening.rounds import Rounds, draw_order
from evalstack.engine.screening.signals import SignalReader
from evalstack.engine.steps.run_results import StoredResults
from evalstack.engine.steps.select_jobs import Job
from evalstack.engine.steps.step_runner import StepRunner
from evalstack.registry.connection.store import batches
from evalstack.registry.run_data import screens
from evalstack.registry.run_data.results import Slot
from evalstack.registry.run_data.screens import StoredScreen, SureCase
from evalstack.reports.comparisons.pairing import Side
from evalstack.reports.figures.coverage import Unscored
from evalstack.reports.figures.measures import Grouping, Measured
from evalstack.stats.intervals import Floats
from evalstack.stats.screen_error import ScreenedRows
from evalstack.stats.screens import Screen
from evalstack.tasks.metric import Metric


class ScreenedStep:
    """Takes one screened step through its rounds. Its methods block, and belong in a thread.

    Its rows are the slots that the judge has scored or would have to.
    """

    def __init__(self, step: Step, plan: Plan, results: StoredResults, doubts: GateDoubts) -> None:
        assert isinstance(step.work, Metric)
        self.step, self.metric, self.plan, self.results, self.doubts = step, step.work, plan, results, doubts
        self.slots: list[Slot] = []
        self.wanted: set[Slot] = set()  # of the judge, in this round
        self._calls_per_case = 1.0

    def survey(self) -> Tally:
        """Keep all that needs no work, and read the signals of the rest."""
        dataset, steps, tally = self.plan.stack.dataset, {step.name: step for step in self.plan.steps}, Tally()
        signals, units, names, is_queued = [], [], [], []
        for positions in self.plan.chunks:
            records = list(dataset.records(positions))
            cases = [record.case(position) for position, record in zip(positions, records, strict=True)]
            work = StepRunner(self.step, self.results).open_work(positions, cases)
            tally.add(work.tally)
            self._count_calls(work.jobs)
            jobs, scores = {job.slot: job for job in work.jobs}, self.results.scores(self.step.name, positions)
            reader = SignalReader(self.step, steps, self.results, positions)
            for (record, case), trial in product(zip(records, cases, strict=True), range(self.step.trials or 1)):
                slot = case.position, trial if self.step.trials else case.trial
                if slot in jobs or (slot in scores and scores[slot].status == "scored"):
                    self.slots.append(slot)
                    signals.append(reader.of(case, slot))
                    units.append(record.cluster or case.id)
                    names.append(f"{case.id}:{slot[1]}")
                    is_queued.append(bool(self.step.queue and self.step.queue.holds(case)))
                    if slot in jobs and self._is_plain_tie(jobs[slot]):
                        signals[-1] = [np.nan] * len(self.step.signals)
        size = len(self.slots)
        self.rounds = Rounds(
            np.array(signals, dtype=float).reshape(size, len(self.step.signals)),
            draw_order(units, "pilot"),
            draw_order(names, "audit"),
            np.array(is_queued, dtype=bool),
            np.full(size, np.nan),
            np.ones(size, dtype=bool),
            self.metric.pass_at,
        )
        self._asked = self.rounds.ask(self._doubt)
        return tally

    def next_round(self) -> bool:
        """Take in the judge's verdicts and choose the slots that it scores next. False once there are none."""
        self._read_verdicts()
        for rows in self._asked:
            self.wanted = {self.slots[row] for row in np.flatnonzero(rows & self.rounds.is_open)}
            if self.wanted:
                return True
        self.wanted = set()
        return False

    def settle(self) -> Tally:
        """Store the screen, and its verdicts of the cases that are left. They have no key, so none is ever reused."""
        rounds, tally = self.rounds, Tally()
        version = self._version(rounds.screen) if rounds.screen else None
        sure = list(self._sure_cases(rounds.screen, rounds.screened)) if rounds.screen and rounds.screened else []
        settled = [case for case in sure if case.role == "settled"]
        stored = StoredScreen(
            self.results.step_ids[self.step.name],
            version.hash if version else None,
            int(rounds.in_pilot.sum()),
            round(len(settled) * self._calls_per_case),
            rounds.why_unused,
        )
        screens.add(self.results.store, self.results.run, stored, version, sure)
        for batch in batches(settled):
            finished = [((case.position, case.trial), None, self._score(case)) for case in batch]
            tally.add(StepRunner(self.step, self.results).save(finished))
        return tally

    def _count_calls(self, jobs: Sequence[Job]) -> None:
        for job in jobs[:1]:
            with suppress(CaseError, Skip):
                self._calls_per_case = sum(estimate.calls for estimate in job.metric.estimate(job.case)) or 1

    def _is_plain_tie(self, job: Job) -> bool:
        """Equal answers tie without a call, and a screen knows only wins and losses."""
        return len({as_text(job.case.get(name)) for name in self.metric.compared()}) == 1

    def _read_verdicts(self) -> None:
        rows, pass_at = {slot: row for row, slot in enumerate(self.slots)}, self.metric.pass_at
        for positions in self.plan.chunks:
            for slot, score in self.results.scores(self.step.name, positions).items():
                if (row := rows.get(slot)) is not None:
                    self.rounds.is_open[row] = False
                    if score.value is not None:
                        verdict = score.value if pass_at is None else reaches(score.value, pass_at)
                        self.rounds.verdicts[row] = verdict

    def _doubt(self, values: Floats, screened: ScreenedRows) -> str | None:
        """The figures are those that the report would give, from the same code."""
        store, rows = self.results.store, np.flatnonzero(~np.isnan(values))
        grouping = Grouping.load(store, self.results.run, len(self.plan.stack.dataset))
        positions, trials = np.array(self.slots)[rows].T
        raw = np.where(values[rows] == 0, self.metric.floor, values[rows])
        measured = Measured.of_values(grouping, positions, trials, raw, screened.take(rows), self.metric.floor)
        direction = self.plan.stack.spec.direction_of(self.metric, self.step.target)
        measured = replace(measured, lower_is_better=direction.lower_is_better)
        unscored = Unscored.load(store, self.results.step_ids[self.step.name], grouping)
        side = Side(self.metric.label, self.step.target, self.step.version.hash, measured, unscored)
        return self.doubts.of(side, float(np.isnan(values[~screened.is_settled]).mean()))

    def _version(self, screen: Screen) -> Version:
        versions = {step.name: step.version.hash for step in self.plan.steps}
        signals = [
            {"name": name, "version": versions[source.name] if source.kind == "score" else None, "weight": weight}
            for (name, source), weight in zip(
                self.step.signals.items(), screen.regression.weights.tolist(), strict=True
            )
        ]
        fitted = {"signals": signals, "intercept": screen.regression.intercept}
        cut_offs = {"passes_above": screen.passes_above, "fails_below": screen.fails_below}
        return Version("screen", {"of": self.step.version.hash, "pass_at": self.metric.pass_at} | fitted | cut_offs)

    def _sure_cases(self, screen: Screen, screened: ScreenedRows) -> Iterator[SureCase]:
        rows = np.flatnonzero(~np.isnan(screened.verdicts))
        signals = self.rounds.signals[rows]
        for row, chance, given in zip(rows, screen.regression.chances(signals).tolist(), signals, strict=True):
            yield SureCase(
                *self.slots[row], screened.role(int(row)) or "", float(screened.verdicts[row]), chance, given.tolist()
            )

    def _score(self, case: SureCase) -> Score:
        chance = case.chance if case.verdict else 1 - case.chance
        reason = f"Settled by the screen, not judged: its signals give this verdict a chance of {chance:.1%}."
        return Score(case.verdict or self.metric.floor, reason)
