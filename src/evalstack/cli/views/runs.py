"""The list of runs in the terminal."""

from evalstack.cli.terminal import print_table, say, text
from evalstack.core import wording
from evalstack.core.results.progress import StepProgress
from evalstack.formats.run_text import STATUS_COLOURS
from evalstack.services.runs.list_runs import ListedRun

_RESULTS_SHOWN = 4


def show_runs(runs: list[ListedRun]) -> None:
    """Print one row for each run. A run that has no results says how far it has come."""
    if not runs:
        say("No runs yet. `evalstack run SPEC` makes one.")
        return
    rows = [
        (
            run.run,
            run.spec,
            wording.moment(run.started_at),
            text(run.state, STATUS_COLOURS[run.state]),
            run.extent.rpartition(" ")[0],
            _progress(run.progress) if run.progress else _results(run),
        )
        for run in runs
    ]
    print_table("Run", "Spec", "Started", "Status", ">Cases", "Results", rows=rows)


def _results(run: ListedRun) -> str:
    figures = []
    for result in run.results[:_RESULTS_SHOWN]:
        target = f" [{result.target}]" if len(run.targets) > 1 else ""
        qualifiers = f" ({', '.join(result.qualifiers)})" if result.qualifiers else ""
        figures.append(f"{result.metric}{target} {wording.number(result.value)}{qualifiers}")
    return ", ".join(figures)


def _progress(steps: list[StepProgress]) -> str:
    """Each step is counted by itself: a sum would let a quick metric hide how much of a judge's work is left."""
    unfinished = [step for step in steps if step.done < step.total]
    facts = [f"{step.step} {step.done:,}/{step.total:,} done" for step in unfinished[:_RESULTS_SHOWN]]
    if len(unfinished) > _RESULTS_SHOWN:
        facts.append(wording.count(len(unfinished) - _RESULTS_SHOWN, "more step"))
    if not unfinished:
        facts.append("all steps done")
    if batches := {batch["id"]: batch for step in steps for batch in step.batches}.values():
        done, total = sum(batch["done"] for batch in batches), sum(batch["total"] for batch in batches)
        facts.append(f"{done:,}/{total:,} requests done in {wording.count(len(batches), 'batch')}")
    if errors := sum(step.errors for step in steps):
        facts.append(wording.count(errors, "error"))
    if cost := sum(step.cost_usd for step in steps):
        facts.append(f"{wording.dollars(cost)} so far")
    return ", ".join(facts)
