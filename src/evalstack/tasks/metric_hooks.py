"""All that a metric may override and need not. Each hook has a default that suits a plain computation."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from evalstack.core.cases import OUTPUT_SIDE, Fields
from evalstack.core.versions import Lineage, Version
from evalstack.models.model import Model
from evalstack.tasks.metric_options import MetricOptions

if TYPE_CHECKING:
    from evalstack.tasks.watching.watched_code import WatchedCode

Need: TypeAlias = str | tuple[str, ...]  # a field, or several of which one will do
Totals: TypeAlias = Mapping[str, Any]  # sums of scores' counts: numbers, or arrays with a sum for each bootstrap draw


@dataclass(frozen=True)
class Estimate:
    """Requests that one case is expected to need."""

    model: Model
    calls: float
    input_characters: float
    output_tokens: float
    at_most: Estimate | None = None  # where only the run can tell how many it takes. The rest is then the least

    def repeated(self, fewest: int, most: int, growth: float) -> Estimate:
        """For several turns or steps, each of which makes the later requests longer by `growth` characters."""
        return replace(self._times(fewest, growth), at_most=(self.at_most or self)._times(most, growth))

    def _times(self, times: int, growth: float) -> Estimate:
        characters = times * (self.input_characters + self.calls * growth * (times - 1) / 2)
        return Estimate(self.model, times * self.calls, characters, times * self.output_tokens)


class MetricHooks(MetricOptions):
    """The optional settings and methods of a metric, grouped by what they are for."""

    # What it reads.

    needs: ClassVar[tuple[Need, ...]]
    main_option: ClassVar[str | None] = None  # the one that `name: value` sets

    def required(self) -> tuple[Need, ...]:
        """The fields that the data must have. Override it where they depend on the options."""
        return self.needs

    def optional(self) -> tuple[str, ...]:
        """Fields that are read where the data has them."""
        return ()

    def blank_options(self) -> list[str]:
        """The parameters of a user's function that are left empty, and that the user may have taken for columns."""
        return []

    def compared(self) -> dict[str, str]:
        """Fields that each stand for a target's output, or else for a column."""
        return {}

    def outcomes(self) -> list[str]:
        """The columns that it reads as the system's answer or result."""
        return [*self.compared().values(), *(column for name, column in self.fields.items() if name in OUTPUT_SIDE)]

    @property
    def is_ban(self) -> bool:
        """Whether blank text passes it. Where `extract` finds nothing, it then reads the whole output."""
        return bool(getattr(self, "negate", False))

    # The models that it uses, and how it is run.

    batch_size: ClassVar[int] = 500  # cases between two saves

    def remote_models(self) -> list[Model]:
        """The models that it calls over the network. With any, `assess` is called in place of `score`."""
        return []

    def estimate(self, case: Fields) -> list[Estimate]:
        """The calls that a case is expected to need, from which `check` tells a run's cost."""
        return []

    def model_version(self) -> Version | None:
        """The version of the model that it uses, local or remote, which its own version then covers."""
        return None

    @property
    def is_light(self) -> bool:
        """Whether it is plain computation, which costs nothing and can be done anywhere."""
        return self.model_version() is None

    @property
    def width(self) -> int:
        """How many cases it waits for at once."""
        return sum(model.concurrency for model in self.remote_models())

    # When a stored score may be reused.

    revision: ClassVar[int] = 1  # of the implementation: it changes when the same case would get another score
    libraries: ClassVar[tuple[str, ...]] = ()  # those whose releases can change a score

    def watched_code(self) -> WatchedCode | None:
        """The user's code that it runs. A score is then reused only while all that the code read is unchanged."""
        return None

    @property
    def has_named_version(self) -> bool:
        """Whether the user vouches, with `version`, for the services and programs that their code calls."""
        return False

    @property
    def is_reusable(self) -> bool:
        """False where nothing can show that it would give a stored score again."""
        return True

    def unversioned_options(self) -> dict[str, Any]:
        """Options that are in no version, such as secret ones, and yet may decide a score."""
        return {}

    @cached_property
    def lineage(self) -> Lineage:
        """Its version: a hash of its name, revision, libraries, options and model."""
        model = self.model_version()
        content = self._identity() | {"options": self.options()} | ({"model": model.hash} if model else {})
        return Lineage(Version("metric", content), model=model)

    def _identity(self) -> dict[str, Any]:
        libraries = {"libraries": {name: release_of(name) for name in self.libraries}} if self.libraries else {}
        return {"metric": self.name, "revision": self.revision} | libraries

    # How its scores are summed up.

    floor: ClassVar[float] = 0  # its lowest value
    is_corpus: ClassVar[bool] = False  # its headline is the `value` of `figures`, not the mean of its cases

    def scale_range(self) -> tuple[float, float] | None:
        """The metric's own scale, where its values are that scale mapped to 0..1."""
        return None

    @classmethod
    def figured(cls, names: Sequence[str]) -> list[str]:
        """The counts that `figures` is given."""
        return [name for name in names if not name.startswith("#")]

    @classmethod
    def figures(cls, totals: Totals) -> dict[str, Any]:
        """Figures of the whole data set. By default, the mean of each count."""
        return {name: total / totals["rows"] for name, total in totals.items() if name != "rows"}

    @classmethod
    def tables(cls, totals: Totals) -> dict[str, Any]:
        """Details that get no interval. A count that only they use has a name that starts with `#`."""
        return {}


@cache
def release_of(library: str) -> str:
    """The installed release of a library."""
    return importlib.metadata.version(library)
