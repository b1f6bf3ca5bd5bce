"""Every metric, by name. Built-in metrics and other packages' are found in the same way."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from evalstack.tasks import metrics
from evalstack.tasks.metric import Metric


@cache
def built_in() -> dict[str, type[Metric]]:
    modules = [import_module(f"{metrics.__name__}.{module.name}") for module in iter_modules(metrics.__path__)]
    return {
        value.name: value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Metric) and "name" in vars(value)
    }
