"""A checked plan in the terminal."""

from textwrap import indent

from evalstack.cli.terminal import print_table, say, text
from evalstack.core.wording import count, dollars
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
            _range(step.calls, step.most_calls) if step.calls else "",
        )
        for step in plan.steps
    ]
    print_table("Layer", "Step", "Version", "After", ">Cached", ">Skipped", ">To compute", ">Calls", rows=rows)
    say()
    say(_bill(plan))
    for advice in plan.advice:
        say()
        say(text(f"Advice, {advice.topic}: ", "yellow") + text(advice.reason))
        if advice.lines:
            say(indent(advice.lines, "    "), "cyan")


def _range(least: int, most: int) -> str:
    return f"{least:,} to {most:,}" if most > least else f"{least:,}"


def _bill(plan: CheckedPlan) -> str:
    estimate = plan.estimate
    if not estimate.calls:
        return "A run would call no remote model."
    tokens = count(estimate.input_tokens + estimate.output_tokens, "token")
    if estimate.most_calls > estimate.calls:
        bill = f"A run would take {_range(estimate.calls, estimate.most_calls)} calls"
        if estimate.cost_usd and estimate.most_cost_usd:
            bill += f", for {dollars(estimate.cost_usd)} to {dollars(estimate.most_cost_usd)}"
        bill += "."
    else:
        bill = f"A run would take about {count(estimate.calls, 'call')} and {tokens}"
        bill += "." if estimate.cost_usd is None else f", for {dollars(estimate.cost_usd)}."
    if plan.unpriced:
        bill += f" The price of {', '.join(plan.unpriced)} is unknown."
    if plan.is_over_budget:
        bill += " That is over the budget, which would stop it."
    elif plan.may_be_over_budget:
        bill += " The upper end is over the budget, which may stop it."
    return bill
