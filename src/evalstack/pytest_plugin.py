"""The pytest plugin: a `*.eval.yaml` is one stored run, and a test for each of its gates.

pytest loads this module for every test suite, so the rest of evalstack is imported only once there is such a file.
"""

import json
import warnings
from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from evalstack.services.runs.testing import GateTests

_ENDINGS = (".eval.yaml", ".eval.yml")
_MARKER = "evalstack"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evalstack", "specs in *.eval.yaml")
    group.addoption("--evalstack-fresh", action="store_true", help="Reuse nothing from earlier runs.")
    group.addoption("--evalstack-store", metavar="URL", help="The store. By default, as for `evalstack run`.")
    group.addoption(
        "--evalstack-baseline",
        metavar="RUN",
        help="For specs with a `max_drop` gate: a run, `latest`, `none`, or a file such as baselines/{name}.csv.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{_MARKER}: a gate of a spec in a *.eval.yaml")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> "SpecFile | None":
    return SpecFile.from_parent(parent, path=file_path) if file_path.name.endswith(_ENDINGS) else None


class SpecFile(pytest.File):
    """Collecting it only reads the YAML. It is run when the first of its selected tests begins."""

    def collect(self) -> Iterator["GateTest"]:
        from evalstack.specs.documents.gate_names import gate_names

        for name in gate_names(self.path):
            yield GateTest.from_parent(self, name=name)

    @cached_property
    def outcome(self) -> "GateTests":
        """Under xdist, the first worker to come makes the run, and the others wait and read its outcome."""
        from evalstack.core.disk.files import locked, replacing
        from evalstack.services.runs.testing import GateTests

        if (worker := getattr(self.config, "workerinput", None)) is None:
            return self._run()
        own_folder = self.config.getoption("basetemp", None)  # xdist makes it within that of the whole session
        name = sha256(json.dumps([worker["testrunuid"], self.nodeid, str(self.path)]).encode()).hexdigest()[:32]
        shared = (Path(own_folder).parent if own_folder else Path(gettempdir())) / f"evalstack-{name}.json"
        with locked(shared.with_suffix(".lock")):
            if not shared.exists():
                outcome = self._run()
                with replacing(shared) as file:
                    file.write(outcome.model_dump_json().encode())
        return GateTests.model_validate_json(shared.read_bytes())

    def _run(self) -> "GateTests":
        from evalstack.services.runs.testing import run_as_tests

        store, fresh, baseline = (self.config.getoption(f"evalstack_{name}") for name in ("store", "fresh", "baseline"))
        name = self.path.name.rsplit(".", 2)[0]
        with warnings.catch_warnings():
            warnings.simplefilter("default")  # a suite's `-W error` is not meant for the libraries that a run uses
            warnings.simplefilter("ignore", ResourceWarning)
            return run_as_tests(self.path, store, fresh=fresh, baseline=baseline and baseline.replace("{name}", name))


class GateTest(pytest.Item):
    """It fails only where its gate does. A bad spec or an outage is raised in `setup`, and so is an error."""

    parent: SpecFile

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.add_marker(_MARKER)

    def setup(self) -> None:
        outcome = self.parent.outcome
        if outcome.run:
            self.user_properties.append(("evalstack_run", outcome.run))
        if outcome.error:
            pytest.fail(outcome.error, pytrace=False)
        if outcome.skipped:
            pytest.skip(outcome.skipped)
        if self.name not in outcome.failures:
            pytest.fail("The spec's gates have changed since its tests were collected.", pytrace=False)
        if self.name in outcome.outages:
            pytest.fail(outcome.failures[self.name] or "", pytrace=False)

    def runtest(self) -> None:
        if failure := self.parent.outcome.failures[self.name]:
            pytest.fail(failure, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.path.name}: {self.name}"
