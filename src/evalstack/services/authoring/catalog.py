"""`metrics`: the metrics and the ready judges that a spec can use."""

from dataclasses import dataclass
from pathlib import Path

from evalstack.authoring.manual import MetricManual, metric_manual
from evalstack.core.errors import invalid, suggest
from evalstack.specs.sections import LAYERS
from evalstack.specs.workspace import Workspace
from evalstack.tasks import catalog


@dataclass(frozen=True)
class Catalog:
    """The built-in metrics in the order of their layers, and the judges that `use:` can name."""

    metrics: list[MetricManual]
    judges: list[str]


def list_metrics(folder: Path) -> Catalog:
    """What a spec in the workspace around this folder can use."""
    manuals = [metric_manual(metric) for metric in catalog.built_in().values()]
    manuals.sort(key=lambda manual: LAYERS.index(manual.layer))
    return Catalog(manuals, list(Workspace.around(folder).shared("judges")))


def explain_metric(folder: Path, name: str) -> MetricManual:
    """The manual of one metric: a built-in, a plugin's or the workspace's own."""
    root = Workspace.around(folder).root
    try:
        if metric := catalog.find(name, root):
            return metric_manual(metric)
        problem = f"There is no such metric. {suggest(name, catalog.names(root))}"
    except ValueError as error:  # the user's own module could not be loaded
        problem = str(error)
    raise invalid(name, problem)
