"""Could an agent's calls be carried out at all?"""

from collections.abc import Iterator

from evalstack.core.cases import Fields, excerpt
from evalstack.core.errors import Skip
from evalstack.core.results.scores import Score
from evalstack.tasks.agents.marks import Mark
from evalstack.tasks.agents.trajectories import calls_made
from evalstack.tasks.agents.validity import fault_of, schemas_of
from evalstack.tasks.metric import Metric
from evalstack.tasks.metrics.agent import CALLS


class ToolValidity(Metric):
    """The share of calls that name a tool on offer and fit its schema. It needs no expected calls.

    A model target gives its own `tools`. For logs, functions and services, they are a column in OpenAI's, Anthropic's
    or MCP's form. A case without a call is skipped.
    """

    name = "tool_validity"
    layer = "agent"
    needs = (CALLS, "tools")

    def score(self, case: Fields) -> Score:
        schemas, made = schemas_of(case["tools"]), calls_made(case)
        if not made:
            raise Skip("No tool was called.")
        faults = [
            f"Call {number}, {call.name}: {excerpt(fault, 250)}"
            for number, call in enumerate(made, 1)
            if (fault := fault_of(call, schemas))
        ]
        return Score(1 - len(faults) / len(made), " ".join(faults[:3]) or None, counts={"all_valid": int(not faults)})

    def marks(self, case: Fields) -> Iterator[Mark]:
        schemas = schemas_of(case["tools"])
        for at, call in enumerate(calls_made(case)):
            yield Mark(at, None, "not valid", "wrong") if fault_of(call, schemas) else Mark(at, None, "valid", "right")
