"""`generate`: cases that a model writes from documents, each resting on quotes that code has found there."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import astuple, dataclass, field, fields, replace
from pathlib import Path
from typing import Literal, get_args

from evalstack.core import limits
from evalstack.core.disk.files import refuse_existing, shown
from evalstack.core.errors import Problem, invalid, suggest
from evalstack.core.json_values.jsontext import dumps
from evalstack.core.secrecy.redaction import masked
from evalstack.core.templating.templates import Prompt
from evalstack.core.versions import digest
from evalstack.datasets.corpus.passages import PASSAGE_CHARACTERS, Passage, read_corpus
from evalstack.formats.exports import write_table, writer_for
from evalstack.models.budget import Budget
from evalstack.registry.connection.store import Store
from evalstack.registry.run_data import runs
from evalstack.reports.report import Usage
from evalstack.services.runtime.environment import Environment
from evalstack.services.runtime.model_work import ModelWork, WorkPlan
from evalstack.specs.checker import Checker
from evalstack.specs.names import SpecNames, model_named
from evalstack.specs.workspace import Workspace
from evalstack.tasks.generation.author import Author, Candidate, Cause, Kind
from evalstack.tasks.generation.quotes import passages_holding
from evalstack.tasks.generation.rounds import Rejection, Rounds

KINDS: tuple[Kind, ...] = get_args(Kind)
_DEFAULT_SHARES: dict[Kind, int] = {"single": 3, "multi": 1, "unanswerable": 1}


@dataclass(frozen=True)
class GenerateRequest:
    """All that a user says of the cases to make. Its id exists before any work, so that it can be cancelled."""

    documents: Path  # a folder, one document, or a table of chunks
    count: int
    model: str
    output: Path
    kinds: str | None = None  # such as `single,multi`, or with shares: `single=3,multi=1`
    checker: str | None = None  # by default, `model`
    seed: int = 0
    calls_per_case: int = 3
    passage_characters: int = PASSAGE_CHARACTERS
    budget_usd: float | None = None
    budget_calls: int | None = None
    folder: Path = field(default_factory=Path.cwd)  # in the workspace whose models and prompts are meant
    id: str = field(default_factory=runs.new_id)


@dataclass(frozen=True)
class GeneratedCase:
    """A row of the file."""

    id: str
    input: str
    reference: str
    quotes: list[str]
    sources: list[str]
    relevance: list[str]
    kind: Kind
    made_by: str
    written_by: str  # the model's id


@dataclass(frozen=True)
class Outlook:
    """What was read, and what the cases would cost if no reply were stored yet."""

    documents: int
    passages: int
    unread: list[Problem]
    wanted: dict[Kind, int]
    calls: int  # if nothing is rejected
    max_calls: int
    tokens: int
    cost_usd: float | None  # None where a model's price is not known


@dataclass(frozen=True)
class Generated:
    """What came of a request."""

    run: str
    status: Literal["complete", "incomplete"]
    file: str | None  # None where no case was kept
    cases: int
    kinds: dict[Kind, int]
    ran_out_of: Literal["calls", "passages"] | None
    rejected: dict[Cause, int]  # by cause, the commonest first
    rejections: list[Rejection]
    replies: int  # bought now, or stored before
    usage: Usage
    forecast: Outlook


class Generation:
    """One request. Making it reads the documents and refuses all that can be refused; only `carry_out` calls models."""

    def __init__(self, request: GenerateRequest) -> None:
        if not 1 <= request.count <= limits.GENERATED_CASES:
            raise invalid("-n", f"The number of cases must be from 1 to {limits.GENERATED_CASES:,}.")
        writer_for(request.output.suffix, shown(request.output))
        refuse_existing([request.output])
        self.request, shares, author = request, _shares(request.kinds), _author(request)
        corpus = read_corpus(request.documents, request.passage_characters)
        if "multi" in shares and len({passage.text for passage in corpus.passages}) < 2:
            if request.kinds:
                raise invalid("--kinds", "`multi` needs two passages, and there is only one.", "Leave it out.")
            del shares["multi"]
        wanted, max_calls = _divided(request.count, shares), request.count * request.calls_per_case
        self._rounds = Rounds(author, corpus.passages, wanted, request.seed, max_calls)
        self._plan = _plan(request, self._rounds)
        self._plan.refuse_before_spending()
        expected = self._plan.forecast()
        self.outlook = Outlook(
            documents=corpus.documents,
            passages=len(corpus.passages),
            unread=corpus.unread,
            wanted=wanted,
            calls=round(expected.calls),
            max_calls=max_calls,
            tokens=round(expected.input_tokens + expected.output_tokens),
            cost_usd=None if expected.unpriced else expected.cost_usd,
        )

    def carry_out(self, environment: Environment) -> Generated:
        """Make the cases and write them. A Halt leaves no file, so that the same command can go on from the cache."""
        rounds, output = self._rounds, self.request.output
        with closing(Store.open(environment.store)) as store:
            work = ModelWork(store, self._plan, environment)

            async def make() -> None:
                await rounds.make(work)
                if len(rounds.kept) < self.request.count:
                    work.stopped = f"Only {len(rounds.kept):,} of {self.request.count:,} cases could be made."

            work.run(make)
        holding = passages_holding((quote.text for kept in rounds.kept for quote in kept.quotes), rounds.index.passages)
        cases = [_case(kept, holding, rounds.author.writer.model) for kept in rounds.kept]
        if cases:
            refuse_existing([output])
            write_table(output, [column.name for column in fields(GeneratedCase)], (masked(astuple(c)) for c in cases))
        return Generated(
            run=work.id,
            status="incomplete" if work.stopped else "complete",
            file=shown(output) if cases else None,
            cases=len(cases),
            kinds={kind: sum(case.kind == kind for case in cases) for kind in rounds.wanted},
            ran_out_of=None if not work.stopped else "passages" if rounds.has_calls_left else "calls",
            rejected=dict(Counter(rejection.cause for rejection in rounds.rejections).most_common()),
            rejections=[replace(r, question=masked(r.question), reason=masked(r.reason)) for r in rounds.rejections],
            replies=rounds.asked.total(),
            usage=work.usage,
            forecast=self.outlook,
        )


def _shares(kinds: str | None) -> dict[Kind, int]:
    if kinds is None:
        return dict(_DEFAULT_SHARES)
    shares: dict[Kind, int] = {}
    for entry in kinds.split(","):
        name, _, share = (part.strip().lower() for part in entry.partition("="))
        if (kind := next((kind for kind in KINDS if kind == name), None)) is None:
            raise invalid("--kinds", f"There is no kind `{name}`.", suggest(name, KINDS))
        if share and not (share.isdecimal() and len(share) < 9 and int(share)):
            raise invalid("--kinds", f"The share of `{name}` must be a whole number above 0, as in `{name}=3`.")
        shares[kind] = int(share or 1)
    return shares


def _divided(count: int, shares: Mapping[Kind, int]) -> dict[Kind, int]:
    """Whole numbers that add up to `count`, by the largest remainders."""
    parts = {kind: divmod(count * share, sum(shares.values())) for kind, share in shares.items()}
    left = count - sum(whole for whole, _ in parts.values())
    rounded_up = sorted(parts, key=lambda kind: -parts[kind][1])[:left]
    return {kind: whole + (kind in rounded_up) for kind, (whole, _) in parts.items()}


def _author(request: GenerateRequest) -> Author:
    writer = model_named(request.model, request.folder)
    checker = model_named(request.checker, request.folder, "--checker") if request.checker else writer
    load = SpecNames(request.folder, Workspace.around(request.folder), Checker()).prompt_text

    def prompt(name: str) -> Prompt:
        try:
            return Prompt.parse(load(name), load)
        except ValueError as error:
            raise invalid(f"registry/prompts/{name}.j2", str(error)) from None

    return Author(writer, checker, prompt("generate_write"), prompt("generate_check"))


def _plan(request: GenerateRequest, rounds: Rounds) -> WorkPlan:
    settings = {name: getattr(request, name) for name in ("count", "kinds", "seed", "passage_characters")}
    budget = Budget(usd=request.budget_usd, calls=request.budget_calls)
    name = shown(request.documents)
    return WorkPlan("generate", name, rounds.estimates(), budget, request.folder, dumps(settings), request.id)


def _case(kept: Candidate, holding: Mapping[str, Sequence[Passage]], model: str) -> GeneratedCase:
    quoted = [quote.passage for quote in kept.quotes]
    return GeneratedCase(
        id=digest(kept.question.encode())[:6].hex(),
        input=kept.question,
        reference=kept.answer,
        quotes=[quote.text for quote in kept.quotes],
        sources=list(dict.fromkeys(passage.source for passage in quoted or kept.assignment.passages)),
        relevance=list(dict.fromkeys(passage.id for passage in [*quoted, *_saying_the_same(kept, holding)])),
        kind=kept.assignment.kind,
        made_by="model",
        written_by=model,
    )


def _saying_the_same(kept: Candidate, holding: Mapping[str, Sequence[Passage]]) -> list[Passage]:
    """Chunks often overlap, and a retriever that finds a quote in the neighbour has done as well."""
    return [
        passage
        for quote in kept.quotes
        for passage in holding.get(quote.text, ())
        if passage.source == quote.passage.source
    ]
