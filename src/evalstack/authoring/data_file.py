"""A file of cases, as `init` reads it before there is a spec."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evalstack.authoring.column_guesses import guessed_fields
from evalstack.authoring.peer_logs import PeerLog, read_peer_log
from evalstack.authoring.profile import Profile
from evalstack.core.disk.files import shown
from evalstack.core.errors import Problem, invalid
from evalstack.core.wording import count
from evalstack.datasets.dataset import Dataset
from evalstack.datasets.readers.files import read_file
from evalstack.datasets.readers.traces import holds_traces, read_traces
from evalstack.datasets.rows import Row
from evalstack.datasets.scan import Reading, scan
from evalstack.datasets.source import Source


@dataclass(frozen=True)
class DataFile:
    """Cases, traces or another tool's log."""

    dataset: Dataset
    profile: Profile
    fields: dict[str, str]  # that a spec must name, each with its column
    is_traces: bool
    log: PeerLog | None

    @property
    def summary(self) -> str:
        if self.is_traces:
            return f"Read {count(len(self.dataset), 'trace')}."
        read_as = ", ".join(f"{column} as {field}" for field, column in self.dataset.columns.mapping.items())
        read_as = f"{self.log.answers_from} of this log of {self.log.tool} as output" if self.log else read_as
        return f"Read {count(len(self.dataset), 'case')}, taking {read_as}."


def read_data(file: Path, given: dict[str, str], *, guess: bool = True) -> DataFile:
    """Read and profile a file.

    `given` has the columns of some fields. With `guess`, those of the others are guessed.
    """
    rows: Callable[[], Iterable[Row | Problem]] = partial(read_file, file, Source(path=file.name))
    is_traces = holds_traces(file)
    if log := None if is_traces else read_peer_log(file):
        rows = partial(_rows_of, log, file)
    elif is_traces:
        rows = partial(read_traces, file.parent, Source(traces=file.name))
    fields = given | guessed_fields(_scanned(rows, given), file, given) if guess else given
    profile = Profile.of(dataset := _scanned(rows, fields))
    if not len(dataset):
        raise invalid(shown(file), "There are no cases here.")
    return DataFile(dataset, profile, fields, is_traces, log)


def _rows_of(log: PeerLog, file: Path) -> Iterable[Row]:
    return (Row(shown(file), 1, case) for case in log.cases)


def _scanned(rows: Callable[[], Iterable[Row | Problem]], fields: dict[str, str]) -> Dataset:
    return scan(Reading(Source(cases=[], fields=fields), rows))
