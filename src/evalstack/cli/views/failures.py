"""Kinds of failure, and cases that were kept, in the terminal."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from evalstack.cli.terminal import heading, print_table, say
from evalstack.core.cases import RECORDED, excerpt
from evalstack.core.wording import count
from evalstack.formats import run_text
from evalstack.reports.failures.records import BY_WORDS, Kinds
from evalstack.reports.report import KindChange

if TYPE_CHECKING:
    from evalstack.services.failures.add_cases import AddedCases

_KINDS_SHOWN = 20
_CHANGES_SHOWN = 12


def show_kinds(found: Kinds) -> None:
    """Print each kind with its size, its slices and two examples."""
    narrowed = f" where {found.where}" if found.where else ""
    say(f"{found.metric}: {found.failures:,} of {count(found.scored, 'case')} score {found.failing}{narrowed}", "bold")
    if found.kinds:
        spent = f", {run_text.spending(found.usage)}" if found.usage else ""
        say(f"Run {found.run}, grouped by {found.grouped_by}{spent}", "dim")
    for number, kind in enumerate(found.kinds[:_KINDS_SHOWN], 1):
        heading(f"{number}. {kind.name}{' (new)' if kind.is_new else ''}")
        say(f"   {count(kind.count, 'case')}, {kind.share:.0%}. {kind.description}".rstrip())
        for each in kind.slices[:3]:
            shares = f"{each.share_of_kind:.0%} of these, but {each.share_of_scored:.0%} of all cases"
            say(f"   {each.column} = {each.label or '(blank)'}: {shares}", "yellow")
        for example in kind.examples[:2]:
            say(f"   {excerpt(example.case_id, 28)} (score {example.score_id}) {excerpt(example.reason, 160)}", "dim")
    say()
    if rest := found.kinds[_KINDS_SHOWN:]:
        say(f"{count(sum(kind.count for kind in rest), 'case')} are in {len(rest):,} more kinds; --json has them all.")
    for note in found.notes:
        say(note, "yellow")
    if found.kinds:
        say(f"Keep a kind: evalstack cases add {_arguments(found)} --kind 1 --to regressions.jsonl", "dim")


def show_largest(found: Kinds) -> None:
    """Print the largest kinds, under the line of a failed gate."""
    for kind in found.kinds:
        size = f"{'about ' if found.is_estimated else ''}{kind.count:,} of {found.failures:,}"
        say(f"    {size}: {kind.name}{' (new)' if kind.is_new else ''}")
    for note in found.notes:
        say(f"    {note}", "yellow")
    rough = "These are grouped roughly, by their words. " if found.grouped_by == BY_WORDS else ""
    say(f"    {rough}All kinds: evalstack failures {_arguments(found)}", "dim")


def _arguments(found: Kinds) -> str:
    return shlex.join(
        [found.run if found.target == RECORDED else f"{found.run}:{found.target}", "--metric", found.metric]
    )


def show_changes(changes: Sequence[KindChange]) -> None:
    """Print the kinds that are new, grew, shrank or went."""
    if not (moved := [each for each in changes if each.change != "same"]):
        return
    heading("Kinds of failure")
    has_targets = len({each.target for each in changes}) > 1
    shown = sorted(moved, key=lambda each: each.could_be_noise)[:_CHANGES_SHOWN]
    rows = [
        (
            f"{each.metric} [{each.target}]" if has_targets else each.metric,
            each.name,
            *(f"{'about ' if each.is_estimated else ''}{n:,}" for n in (each.a, each.b)),
            each.change + (", could be noise" if each.could_be_noise else ""),
        )
        for each in shown
    ]
    print_table("Metric", "Kind", ">A", ">B", "Change", rows=rows)
    if len(moved) > len(shown):
        say(f"{len(shown)} of {len(moved):,}; --json has them all.", "dim")
    if any(each.grouped_by == BY_WORDS for each in shown):
        say("Reasons are grouped roughly, by their words. Run `failures --save` on A, then `failures` on B.", "dim")


def show_added(outcome: "AddedCases") -> None:
    """Say how many cases were added, and what was left out."""
    if outcome.added or outcome.known:
        known = f" It had {outcome.known:,} already." if outcome.known else ""
        say(f"Added {count(len(outcome.added), 'case')} of run {outcome.run} to {outcome.file}.{known}")
    else:
        say(f"No case of run {outcome.run} was chosen, so nothing was added.")
    for note in outcome.notes:
        say(note, "yellow")
