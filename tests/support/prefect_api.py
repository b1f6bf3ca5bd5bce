"""What the session's local Prefect server knows."""

import json
from base64 import b64encode
from urllib.request import Request, urlopen

from evalstack.flows.local_server import LocalServer
from support.workspace import wait_for


def api(path, body=None):
    address = LocalServer().address()
    headers = {
        "Content-Type": "application/json",
        "Authorization": f"Basic {b64encode(address.auth.encode()).decode()}",
    }
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(f"{address.url}/api/{path}", data, headers), timeout=30) as reply:
        return json.load(reply)


def flow_run_of(ws, run):
    return api(f"flow_runs/{ws.sql('SELECT flow_run FROM runs WHERE id = :id', id=run.run)[0][0]}")


def task_runs_of(ws, run, expected):
    """By name. Task states arrive as events, some time after the run."""
    query = {"flow_runs": {"id": {"any_": [flow_run_of(ws, run)["id"]]}}}

    def ended():
        tasks = api("task_runs/filter", query)
        return sum(task["state_type"] == "COMPLETED" for task in tasks) >= expected and tasks

    return {task["name"]: task for task in wait_for(ended)}
