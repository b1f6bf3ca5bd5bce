"""What `generate` read, made and rejected."""

from collections.abc import Mapping

from evalstack.cli.terminal import print_table, say
from evalstack.core.cases import excerpt
from evalstack.core.wording import count, dollars
from evalstack.datasets.corpus.passages import unread_lines
from evalstack.formats.run_text import spending
from evalstack.services.authoring.generate import Generated, GenerateRequest, Outlook
from evalstack.tasks.generation.author import Kind

_CAUSES = {
    "error": "The call failed",
    "unreadable": "The reply is unreadable",
    "no_quote": "It has no quote",
    "quote_not_found": "A quote is not in the source",
    "one_passage": "One passage is enough",
    "needs_passage": "It points at the passage",
    "duplicate": "It is a duplicate",
    "checker": "The checker refused it",
}
_NO_PASSAGES_LEFT = "The documents gave no further question. Add some, or ask for fewer cases."


def show_outlook(outlook: Outlook, *, errors: bool = False) -> None:
    """Print what was read and what was not, and the forecast."""
    say(f"Read {count(outlook.documents, 'document')}, in {count(outlook.passages, 'passage')}.", errors=errors)
    for line in unread_lines(outlook.unread):
        say(line, "yellow", errors=errors)
    cost = "at an unknown price" if outlook.cost_usd is None else dollars(outlook.cost_usd)
    say(
        f"{_by_kind(outlook.wanted)} take {count(outlook.calls, 'call')} (about {count(outlook.tokens, 'token')}, "
        f"{cost}), and at most {outlook.max_calls:,} if some are rejected. Stored replies are free.",
        errors=errors,
    )


def show_generated(generated: Generated, request: GenerateRequest) -> None:
    """Print the rejections by cause, what was written, and what to do next."""
    if generated.rejections:
        first = {rejection.cause: rejection for rejection in reversed(generated.rejections)}
        examples = {cause: excerpt(f"{each.question} {each.reason}", 160) for cause, each in first.items()}
        rows = [(f"{n:,}", _CAUSES[cause], examples[cause]) for cause, n in generated.rejected.items()]
        say()
        print_table(">Rejected", "Why", "For example", rows=rows)
    say()
    if generated.file:
        say(f"Wrote {_by_kind(generated.kinds)} to {generated.file}.", "green")
    each = f", {generated.replies / generated.cases:.1f} for each case kept" if generated.cases else ""
    say(f"Run {generated.run} used {generated.replies:,} replies{each}. It made {spending(generated.usage)}.", "dim")
    if generated.status == "incomplete":
        more_calls = (
            f"It stopped at {request.calls_per_case} calls for each case asked for. Name a stronger --model, or raise "
            f"--calls-per-case{' with another -o' if generated.file else ''}: the replies so far are reused."
        )
        why = more_calls if generated.ran_out_of == "calls" else _NO_PASSAGES_LEFT
        say(f"Only {generated.cases:,} of {count(request.count, 'case')} could be made. {why}", "yellow")
    if generated.file:
        say("A model wrote them, so read them before you gate on them.")


def _by_kind(counts: Mapping[Kind, int]) -> str:
    kinds = ", ".join(f"{n:,} {kind}" for kind, n in counts.items())
    return f"{count(sum(counts.values()), 'case')} ({kinds})"
