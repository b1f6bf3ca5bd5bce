"""A checked plan in the terminal."""

from textwrap import indent

from evalstack.cli.terminal import print_table, say, text
from evalstack.core.wording import count
from evalstack.services.authoring.check import CheckedPlan


def show_plan(plan: CheckedPlan) -> None:
    """Print the steps of a valid spec, what they would cost, and advice on the spec."""
    say(f"{plan.spec} is valid: {count(plan.cases, 'case')}, {count(len(plan.steps), 'step')}", "bold green")
    if plan.columns:
        say("Read as: " + ", ".join(f"{column} -> {field}" for field, column in plan.columns.items()), "dim")
    say()
    rows = [
        (
            step.layer or "target",
            step.step,
            text(step.version, "dim"),
            ", ".join(step.after),
            f"{step.cached:,}",
            f"{step.skipped:,}" if step.skipped else "",
            ("up to " if step.is_upper_bound else "") + f"{step.to_compute:,}",
            step.calls_in_words,
        )
        for step in plan.steps
    ]
    print_table("Layer", "Step", "Version", "After", ">Cached", ">Skipped", ">To compute", ">Calls", rows=rows)
    say()
    say(plan.bill)
    for advice in plan.advice:
        say()
        say(text(f"Advice, {advice.topic}: ", "yellow") + text(advice.reason))
        if advice.lines:
            say(indent(advice.lines, "    "), "cyan")
