"""What `erase` would remove, and what it has removed."""

from evalstack.cli.terminal import say
from evalstack.core.wording import count, moment
from evalstack.services.store.erase import Erasure


def show_plan(erasure: Erasure, *, errors: bool = False) -> None:
    """Print what would go. With `errors`, on standard error, where a question follows."""
    lines = [f"This would erase {_what(erasure)}." if not erasure.is_empty else "There is nothing to erase."]
    if erasure.case_ids:
        more = ", …" if erasure.cases > len(erasure.case_ids) else "."
        lines.append(f"The cases are of {', '.join(erasure.specs)}: {', '.join(erasure.case_ids)}{more}")
    say("\n".join([*lines, *_what_stays(erasure)]), errors=errors)


def show_outcome(erasure: Erasure) -> None:
    """Print what was erased, with its receipt, and what stays."""
    if (receipt := erasure.receipt) is None:
        say("\n".join(["Nothing was erased.", *_what_stays(erasure)]))
        return
    say(f"Erased {_what(erasure)}.")
    say(f"Receipt {receipt.number} of {moment(receipt.erased_at)}, with the seal {receipt.seal}.")
    say("\n".join(_what_stays(erasure)))


def _what(erasure: Erasure) -> str:
    kinds = {"output": erasure.outputs, "score": erasure.scores, "call": erasure.calls, "label": erasure.labels}
    parts = [count(n, kind) for kind, n in (kinds | {"image": erasure.images}).items() if n]
    own = f", with the text of {', '.join(parts)}" if parts else ""
    others = f", and its mentions in {count(erasure.other_records, 'other record')}" if erasure.other_records else ""
    return f"{count(erasure.cases, 'case')} in {count(erasure.runs, 'run')}{own}{others}"


def _what_stays(erasure: Erasure) -> list[str]:
    lines = []
    if erasure.shared:
        lines.append(f"Other cases have the very same text in {count(erasure.shared, 'record')}, where it stays.")
    if erasure.left:
        places = ", ".join(f"{table} ({n:,})" for table, n in erasure.left.items())
        lines.append(
            f"The text stays in {places}: within a longer word, in a version or a name or, after --where, "
            "in other people's records, from which --text removes it."
        )
    return [*lines, "", "Out of this command's reach:", *(f"- {line}" for line in erasure.out_of_reach)]
