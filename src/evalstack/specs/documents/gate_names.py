"""The names of a spec's gates as tests. They come from its text alone, so that listing them runs and needs nothing."""

from collections import Counter
from pathlib import Path

from evalstack.core.cases import as_text
from evalstack.core.disk.yamltext import read_yaml
from evalstack.core.errors import InvalidInput

UNGATED = "runs_without_errors"  # the one test of a spec that has no gates, or that cannot be read


def gate_names(path: Path) -> list[str]:
    """One for each entry of `gates`, in their order, such as `exact_match[min=0.9]`."""
    try:
        spec = read_yaml(path).data
    except InvalidInput:  # its run reports the mistake
        return [UNGATED]
    gates = spec.get("gates") if isinstance(spec, dict) else None
    names, seen = [], Counter[str]()
    for gate in gates if isinstance(gates, list) else [gates] if gates else []:
        options = dict(gate) if isinstance(gate, dict) else {}
        metric = as_text(options.pop("metric", "gate"))
        name = f"{metric}[{','.join(f'{key}={as_text(value)}' for key, value in options.items())}]"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}{seen[name]}")
    return names or [UNGATED]
