"""What a conversion carried over and what it did not: each cause once, with its count."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

LEFT_OUT = "Not carried over"


@dataclass
class Summary:
    """The notes of one conversion."""

    converted: int = 0  # assertions, counted once for each case
    dropped: Counter[str] = field(default_factory=Counter)  # assertions, by cause
    _places: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    _differences: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    _remarks: dict[str, None] = field(default_factory=dict)

    def leave_out(self, where: str, what: str) -> None:
        self._places[what][where] = None

    def remark(self, text: str) -> None:
        self._remarks[text] = None

    def differs(self, kind: str, how: str) -> None:
        """A kind of assertion is scored otherwise here."""
        self._differences[how][f"`{kind}`"] = None

    def lines(self, cases: int, targets: int) -> list[str]:
        total = self.converted + self.dropped.total()
        lines = [f"Cases: {cases:,}. Targets: {targets:,}. Assertions: {self.converted:,} of {total:,} carried over."]
        if self.dropped:
            causes = "; ".join(f"{count:,} {cause}" for cause, count in self.dropped.most_common())
            lines.append(
                f"{LEFT_OUT}: {self.dropped.total() / total:.0%} of the assertions, so a run checks less than "
                f"promptfoo did: {causes}. Functions in tasks/ can take their place."
            )
        for what, places in self._places.items():
            more = f" and {len(places) - 1:,} more" if len(places) > 1 else ""
            lines.append(f"{LEFT_OUT}: {next(iter(places))}{more}: {what}")
        lines += [f"{', '.join(kinds)}: {how}." for how, kinds in self._differences.items()]
        return [*lines, *self._remarks]
