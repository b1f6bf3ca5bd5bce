"""Every metric, by name: built in, from a package's entry point, or in the workspace's tasks/."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import iter_modules

from evalstack.tasks import metrics
from evalstack.tasks.metric import Metric
from evalstack.tasks.user_code.code import Code
from evalstack.tasks.user_code.custom import declare
from evalstack.tasks.user_code.plugins import Plugin
from evalstack.tasks.user_code.source_files import declared

ENTRY_POINTS = "evalstack.metrics"


@cache
def built_in() -> dict[str, type[Metric]]:
    """The metrics that come with evalstack, by name."""
    return _declared_in(module.name for module in iter_modules(metrics.__path__))


@cache
def _built_in_named(name: str) -> type[Metric] | None:
    """Importing every family of metrics would slow each command, so the one that spells out the name is tried first."""
    files = Path(metrics.__path__[0]).glob("*.py")
    likely = (file.stem for file in files if f' name = "{name}"' in file.read_text(encoding="utf-8"))
    return _declared_in(likely).get(name) or built_in().get(name)


def _declared_in(families: Iterable[str]) -> dict[str, type[Metric]]:
    modules = [import_module(f"{metrics.__name__}.{family}") for family in families]
    return {
        value.name: value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Metric) and "name" in vars(value) and value.__name__[0] != "_"
    }


def installed(name: str) -> type[Metric] | None:
    """The built-in metric or the plugin of this name. Neither needs a workspace."""
    if metric := _built_in_named(name):
        return metric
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
