"""`erase`: removing one person's text from every run."""

from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import datetime

from evalstack.core.errors import invalid
from evalstack.core.phrases import Phrases
from evalstack.core.records import JsonRecord
from evalstack.core.templating import templates
from evalstack.registry import rewriting, tables, versions
from evalstack.registry.connection.location import store_url as address_of
from evalstack.registry.connection.store import Store
from evalstack.registry.erasure import own_cases
from evalstack.registry.erasure.carry_out import carry_out
from evalstack.registry.erasure.mentions import Mentions
from evalstack.registry.erasure.plan import Plan, complete, state_of
from evalstack.registry.run_data import runs
from evalstack.reports.cases.matching_places import matching_places
from evalstack.services.workbench.jobs import forget_ended_jobs

_TEXT_LENGTHS = range(2, 501)
_MOST_TEXTS = 50
_TELLING_LENGTH = 4  # a shorter text in an expression, such as a language's code, names nobody
_IDS_SHOWN = 10


class Receipt(JsonRecord):
    """The link in the chain of seals that says what went."""

    number: int
    erased_at: datetime
    seal: str


class Erasure(JsonRecord):
    """What an erasure removes. It has no receipt until it has been carried out."""

    cases: int  # each counted once, in however many runs it is
    runs: int
    outputs: int
    scores: int
    calls: int
    labels: int
    images: int
    other_records: int  # which lose only the text itself
    case_ids: list[str]  # the first few, and only beforehand
    specs: list[str]
    shared: int  # her records that stay, because another case has the very same
    left: dict[str, int]  # by table, the rows in which the text occurs afterwards
    out_of_reach: list[str]
    receipt: Receipt | None = None

    @property
    def counts(self) -> dict[str, int]:
        names = ("cases", "runs", "outputs", "scores", "calls", "labels", "images", "other_records")
        return {name: getattr(self, name) for name in names}

    @property
    def is_empty(self) -> bool:
        return not any(self.counts.values())


def erase(
    store_url: str | None, where: str | None, texts: Sequence[str], agree: Callable[[Erasure], bool] | None
) -> Erasure:
    """Find a person by an expression or by texts, and erase her if `agree` says so. Without it, only look."""
    _check(where, texts)
    with closing(Store.read(store_url)) as store:
        if agree:
            _refuse_beside_a_run(store)
        plan, mentions = _plan(store, where, texts)
        erasure = _described(store, plan, mentions)
        if not agree or not (erasure.is_empty or agree(erasure)):
            return erasure
        if not erasure.is_empty:
            seal = carry_out(store, plan, erasure.counts)
            erasure.receipt = Receipt(number=seal.number, erased_at=seal.created_at, seal=seal.hash)
            erasure.case_ids, erasure.images = [], int(str(seal.content["images"]))
            erasure.left = {t.name: len(rows) for t, rows in Mentions.search(store, plan.phrases).occurring.items()}
        forget_ended_jobs(address_of(store_url))
        rewriting.after_erasing(store)  # also where nothing was found: the last erasure may have been killed
        return erasure


def _check(where: str | None, texts: Sequence[str]) -> None:
    if (where is None) == (not texts):
        raise invalid("erase", "Give either --where or --text.", "For example: --text ada@example.org")
    if len(texts) > _MOST_TEXTS:
        raise invalid("--text", f"It takes at most {_MOST_TEXTS} texts.", "Erase them in several commands.")
    if any(len(text.strip()) not in _TEXT_LENGTHS for text in texts):
        raise invalid("--text", f"A text must have {_TEXT_LENGTHS[0]} to {_TEXT_LENGTHS[-1]} characters.")


def _refuse_beside_a_run(store: Store) -> None:
    runs.mark_crashed(store)
    for run in runs.selected(store, runs.ALL_RUNS.where(tables.runs.c.status == "running")):
        what = f"Run {run.id} is at work, and could store the text again."
        raise invalid("erase", what, f"Wait for it, or stop it with `evalstack cancel {run.id}`.")


def _plan(store: Store, where: str | None, texts: Sequence[str]) -> tuple[Plan, Mentions]:
    with store.reading() as connection:
        state = state_of(connection)
    if where is None:
        mentions = Mentions.search(store, phrases := Phrases(texts))
        cases = own_cases.with_their_copies(store, own_cases.mentioning(store, mentions))
    else:
        cases = own_cases.with_their_copies(store, *matching_places(store, where))
        sought = templates.texts_sought(templates.condition_tree(where))
        named = [text for text in sought if _TELLING_LENGTH <= len(text.strip()) < _TEXT_LENGTHS.stop]
        mentions = Mentions.search(store, phrases := Phrases(named[:_MOST_TEXTS]))
    return complete(store, Plan(phrases, cases, state), mentions, everywhere=where is None), mentions


def _described(store: Store, plan: Plan, mentions: Mentions) -> Erasure:
    places = {case.place for case in plan.cases}
    ids = list(dict.fromkeys((plan.runs[case.run], case.case_id) for case in plan.cases))
    left = {
        table.name: sum(key not in mentions.standing[table] or not plan.covers(table, key, places) for key in keys)
        for table, keys in mentions.occurring.items()
    }
    return Erasure(
        cases=len(ids),
        runs=len(plan.runs),
        images=len(plan.images),
        other_records=sum(map(len, plan.redacted.values())),
        **{name: len(plan.blanked[tables.metadata.tables[name]]) for name in ("outputs", "scores", "calls", "labels")},
        case_ids=[case_id for _, case_id in ids[:_IDS_SHOWN]],
        specs=sorted(set(plan.runs.values())),
        shared=plan.shared,
        left={name: count for name, count in left.items() if count},
        out_of_reach=_out_of_reach(store, plan, mentions),
    )


def _out_of_reach(store: Store, plan: Plan, mentions: Mentions) -> list[str]:
    def naming(names: set[str]) -> str:
        return f": {', '.join(sorted(plan.phrases.removed_from(list(names))))}." if names else "."

    specs = {run.spec_path for run in (runs.by_number(store, number) for number in plan.runs) if run.cases}
    models = {(versions.content(store, version) or {}).get("model", version) for version in plan.models}
    holding = {f"`evalstack judges` shows {version[:8]}" for version in mentions.ids(tables.versions)}
    logs = "" if store.is_sqlite else ", and PostgreSQL's own logs, write-ahead log and replicas"
    return [
        f"The data files and databases that specs read, from which a run would store it again{naming(specs)}",
        "Exports, reports, baseline files, review sheets, regression cases and the kinds in registry/kinds/.",
        f"A judge's examples and prompts, in specs and in their stored versions{naming(holding)}",
        f"Backups of the store{logs}.",
        f"The providers and services that were sent it{naming(models)}",
    ]
