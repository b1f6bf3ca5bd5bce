"""The ways in which things go wrong, from a whole spec down to one case."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

INTERRUPTED = "The run was interrupted. What was computed is kept, and running it again finishes the rest."
_NAMES_LISTED = 40


@dataclass(frozen=True, slots=True)
class Problem:
    """One mistake in what the user gave us: where it is, what it is and how to fix it."""

    where: str
    what: str
    fix: str = ""

    def __str__(self) -> str:
        return " ".join(part for part in (self.where and f"{self.where}:", self.what, self.fix) if part)


class EvalstackError(Exception):
    """A failure that is explained to the user, without a traceback."""


class InvalidInput(EvalstackError):
    """A bad spec, data set or command, found before any paid call."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = tuple(dict.fromkeys(problems))

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Halt(EvalstackError):
    """The run cannot usefully go on: a wrong key, an unknown model, a spent budget."""


class CaseError(Exception):
    """A judge or a target failed on one case. The case gets an error, which is never reused."""


class Skip(Exception):
    """A metric has no meaning for one case. The case leaves the denominator, and is counted."""


def invalid(where: str, what: str, fix: str = "") -> InvalidInput:
    """The error to raise for one mistake of the user's: where it is, what it is and how to fix it."""
    return InvalidInput(Problem(where, what, fix))


def missing_extra(extra: str) -> str:
    """The sentence that tells how to install an optional part of evalstack."""
    return f'Install the extra `{extra}`: pip install "evalstack[{extra}]"'


def suggest(name: str, valid: Iterable[str]) -> str:
    """The nearest valid name or, when none is near, the valid names."""
    names = sorted(set(valid))
    by_lowercase = {candidate.lower(): candidate for candidate in names}
    if nearest := get_close_matches(name.lower(), by_lowercase, n=1):
        return f"Did you mean `{by_lowercase[nearest[0]]}`?"
    return f"Choose from: {listed(names)}." if names else ""


def listed(names: Iterable[str]) -> str:
    """Names joined by commas, cut short where there are very many."""
    names = list(names)
    rest = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def describe(error: BaseException) -> str:
    """An exception in one line: ours speak for themselves, others need their type."""
    ours = isinstance(error, EvalstackError | CaseError | Skip)
    return str(error) if ours else f"{type(error).__name__}: {error}".removesuffix(": ")
