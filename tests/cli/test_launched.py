"""Real commands in a launcher's fork."""

import sys

import pytest
from support.workspace import rows, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="launchers are used on Linux")

METRIC = """
import sys

def forked(output):
    return "evalstack.launcher.resident" in sys.orig_argv
"""


def test_a_forked_run_gives_the_same_and_gives_way_to_a_frozen_variable_in_dotenv(ws, provider):
    ws.write("tasks/probe.py", METRIC)
    ws.spec(rows(3, wrong=[0]), objective=["exact_match", "probe.forked"], **provider.judging())

    def values(**env):
        results = ws.process("run", "spec.yaml", "--fresh", "--json", env=env).json["results"]
        return {result["metric"]: result["value"] for result in results}

    alone = values(EVALSTACK_LAUNCHER="off")
    assert alone["forked"] == 0
    assert wait_for(lambda: (found := values())["forked"] and found, seconds=300) == alone | {"forked": 1}
    ws.write(".env", "HF_HUB_DISABLE_SYMLINKS_WARNING=1\n")
    assert values() == alone
