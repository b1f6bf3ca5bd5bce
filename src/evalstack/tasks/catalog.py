"""Every metric, by name: built in, from a package's entry point, or in the workspace's tasks/."""

from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import iter_modules

from evalstack.tasks import metrics
from evalstack.tasks.metric import Metric
from evalstack.tasks.user_code.code import Code, declared
from evalstack.tasks.user_code.custom import declare
from evalstack.tasks.user_code.plugins import Plugin

ENTRY_POINTS = "evalstack.metrics"


@cache
def built_in() -> dict[str, type[Metric]]:
    """The metrics that come with evalstack, by name."""
    modules = [import_module(f"{metrics.__name__}.{module.name}") for module in iter_modules(metrics.__path__)]
    return {
        value.name: value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Metric) and "name" in vars(value) and value.__name__[0] != "_"
    }


def installed(name: str) -> type[Metric] | None:
    """The built-in metric or the plugin of this name. Neither needs a workspace."""
    if name in built_in():
        return built_in()[name]
    for point in entry_points(group=ENTRY_POINTS, name=name):
        plugin = Plugin(name, point.value)
        return declare(name, plugin.loaded, plugin.content(), plugin)
    return None


def find(name: str, root: Path) -> type[Metric] | None:
    """The metric of this name, from any source. Raises ValueError where the user's code is at fault."""
    if metric := installed(name):
        return metric
    code = Code.find(name, root)
    return declare(name.replace(":", ".").rpartition(".")[2], code.loaded, code.content(), code) if code else None


def names(root: Path) -> list[str]:
    """The name of every metric that a spec in this workspace can use."""
    own = [name for _, _, name in declared(root)]
    return [*built_in(), *entry_points(group=ENTRY_POINTS).names, *own]


def aggregating(name: str) -> type[Metric]:
    """The class whose `figures` sum up a metric's stored counts. A workspace's files may be gone by then."""
    with suppress(ValueError):
        return installed(name) or Metric
    return Metric
