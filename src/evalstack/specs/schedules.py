"""A recurring flow's file: which spec, when, and whom to tell."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from evalstack.core.durations import Duration
from evalstack.core.errors import InvalidInput, Problem
from evalstack.core.options import Options, Url
from evalstack.core.secrecy import secrets
from evalstack.core.time_zones import ZoneName
from evalstack.specs.checker import Checker
from evalstack.specs.names import path_from
from evalstack.specs.workspace import Workspace

_TIMES_SHOWN = 3
_SHORTEST_INTERVAL = timedelta(seconds=5)


def _secret_address(url: str) -> str:
    secrets.remember(url)
    secrets.remember(urlsplit(url).path.rpartition("/")[2])
    return url


Webhook = Annotated[Url, AfterValidator(_secret_address)]


class Notify(Options):
    """Where to tell of a change. A bare address is a webhook, or Slack's if it is at hooks.slack.com."""

    webhook: Webhook | None = Field(None, description="Gets plain JSON.")
    slack: Webhook | None = Field(None, description="Gets a message in Slack's form.")
    block: str | None = Field(
        None, pattern=r"^[\w-]+/[\w-]+$", description="A Prefect notification block, as `type/name`."
    )

    @model_validator(mode="before")
    @classmethod
    def _just_an_address(cls, given: Any) -> Any:
        return {"slack" if "://hooks.slack.com/" in given else "webhook": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _somewhere(self) -> Self:
        if sum(way is not None for way in (self.webhook, self.slack, self.block)) != 1:
            raise ValueError("Give one of `webhook`, `slack` and `block`. For several, make `notify` a list.")
        return self


Recipients = Annotated[list[Notify], BeforeValidator(lambda given: given if isinstance(given, list) else [given])]


class Schedule(Options):
    """A file in flows/. It needs `spec`, and one of `cron` and `interval`."""

    spec: str = Field(description="Relative to this file. It is read anew for each run.")
    cron: str | None = Field(None, description="Five fields, such as `0 2 * * *`.")
    interval: Duration | None = Field(None, description="Such as `15m`, counted from midnight.")
    timezone: ZoneName = Field("UTC", description="Such as `Europe/Berlin`.")
    notify: Recipients = Field(
        [], description="Told when a gate fails or recovers, a run crashes, a judge drifts or another model is served."
    )
    baseline: str | None = Field(
        None, description="For `max_drop` gates: a run or an exported file. By default, the first complete run."
    )
    review: str | None = Field(
        None, description="A folder, relative to this file, that gets each run's queue as a sheet."
    )
    batch: bool = Field(False, description="Send the calls to models in the providers' batches, as `run --batch` does.")
    calibrate: bool = Field(False, description="After each run, calibrate the judges on all the labels there are.")

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, cron: str | None) -> str | None:
        if cron is None:
            return None
        try:
            if len(cron.split()) != 5 or not next(CronSim(cron, datetime.now(UTC)), None):
                raise CronSimError("It needs five fields that some day meets")
        except CronSimError as error:
            fields = "The fields are minute, hour, day, month, weekday."
            raise ValueError(f"`{cron}` is not a cron expression. {error}. {fields}") from None
        return cron

    @field_validator("baseline")
    @classmethod
    def _is_a_baseline(cls, baseline: str | None) -> str | None:
        if baseline == "none":
            raise ValueError("With `none`, no run would be compared. Leave `baseline` out, and the first run is it.")
        return baseline

    @model_validator(mode="after")
    def _one_rhythm(self) -> Self:
        if (self.cron is None) == (self.interval is None):
            raise ValueError("Give one of `cron` and `interval`.")
        if self.interval is not None and self.interval < _SHORTEST_INTERVAL:
            raise ValueError("The shortest `interval` is 5s.")
        return self

    @property
    def anchor(self) -> datetime:
        """A fixed Monday, so that serving again does not shift the times."""
        return datetime(2024, 1, 1, tzinfo=ZoneInfo(self.timezone))

    def next_times(self) -> list[datetime]:
        """The first few times from now on, to be shown."""
        return list(islice(self.times_after(datetime.now(UTC)), _TIMES_SHOWN))

    def times_after(self, moment: datetime) -> Iterator[datetime]:
        zone = ZoneInfo(self.timezone)
        moment = datetime.fromtimestamp(moment.timestamp(), UTC)  # Prefect's are Pendulum's, whose arithmetic differs
        if self.interval is None:
            return iter(CronSim(self.cron or "", moment.astimezone(zone)))
        clock = zone if self.interval >= timedelta(days=1) else ZoneInfo("UTC")  # whole days keep their time of day
        anchor, interval = self.anchor.astimezone(clock), self.interval
        return (
            (anchor + n * interval).astimezone(zone) for n in count((moment.astimezone(clock) - anchor) // interval + 1)
        )


@dataclass(frozen=True)
class RecurringFlow:
    """A spec that is run on a schedule, as a file in flows/ declares it."""

    path: Path
    schedule: Schedule

    @classmethod
    def read(cls, path: Path) -> Self:
        path, checker = path.absolute(), Checker()
        Workspace.around(path.parent).load_env()
        place, given = checker.read(path)
        schedule = checker.validate(Schedule, given, place)
        with checker.collecting(place / "spec"):
            if schedule and not path_from(path.parent, schedule.spec).is_file():
                raise ValueError(f"There is no file {schedule.spec}. The path is relative to this file.")
        checker.finish()
        assert schedule
        return cls(path, schedule)

    @property
    def spec_path(self) -> Path:
        return path_from(self.path.parent, self.schedule.spec).resolve()

    @property
    def name(self) -> str:
        """What the store knows it by. It does not rest on the spec, which may be broken just now."""
        return f"{self.path.stem} ({self.spec_path.stem})"


class CheckedFlow(NamedTuple):
    """A recurring flow whose spec has been read without a mistake."""

    flow: RecurringFlow
    spec_name: str


def read_flows(paths: list[Path]) -> list[RecurringFlow]:
    """Read the files of recurring flows, and report all their mistakes. A folder stands for its YAML files."""
    checker, flows = Checker(), []
    for file in (file for path in paths for file in (sorted(path.glob("*.y*ml")) if path.is_dir() else [path])):
        with checker.collecting():
            flows.append(RecurringFlow.read(file))
    checker.finish()
    if not flows or len({flow.name for flow in flows}) < len(flows):
        raise InvalidInput(
            Problem(", ".join(map(str, paths)), "Two flows have one name." if flows else "There is no flow file here.")
        )
    return flows
