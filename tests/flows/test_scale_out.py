"""Work pools and Dask, as real processes, and the files in infra/."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
from ruamel.yaml import YAML
from support import postgres
from support.prefect_api import task_runs_of
from support.workspace import ROOT, rows, wait_for

import evalstack
from evalstack.flows.placement import Placement

COMPOSE = ROOT / "infra" / "compose.yaml"
DASK = [sys.executable, "-m", "dask"]
PASSWORD = "store-password-5521"  # the test server trusts any
AUTH = "admin:prefect-password-7743"

on_postgres = pytest.mark.parametrize("store_url", ["postgresql"], indirect=True)


def read(path):
    return list(YAML(typ="safe").load_all(path))


def command_of(service):
    return [sys.executable, "-m", *read(COMPOSE)[0]["services"][service]["command"]]


def with_password(url):
    return url if httpx.URL(url).password else url.replace("@", f":{PASSWORD}@")


@contextmanager
def daemon(command, folder, **environment):
    """In an empty folder, as on another machine."""
    folder.mkdir(exist_ok=True)
    inherited = {name: value for name, value in os.environ.items() if name != "EVALSTACK_STORE"}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=inherited | {"PREFECT_HOME": str(folder / "prefect")} | environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print((folder / "log").read_text()[-4000:])


@pytest.fixture
def server(postgres_server, tmp_path_factory):
    """A client of a Prefect server that is set up as in the Compose file."""
    port, database = postgres.free_port(), postgres.new_database(postgres_server)
    settings = {
        "PREFECT_SERVER_API_AUTH_STRING": AUTH,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": database.replace("postgresql:", "postgresql+asyncpg:"),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(tmp_path_factory.mktemp("ui")),
        "PREFECT_SERVER_UI_API_URL": "/api",
    }
    start = [{"0.0.0.0": "127.0.0.1", "4200": port}.get(word, word) for word in command_of("server")]
    with (
        daemon(start, tmp_path_factory.mktemp("server"), **settings) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}/api", auth=(*AUTH.split(":"),), trust_env=False) as client,
    ):
        client.timeout = 30

        def answers():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return client.get("health").is_success

        wait_for(answers, 120)
        assert client.get(f"http://127.0.0.1:{port}/ui-settings").json()["auth"] == "BASIC"
        yield client


def write_flow(ws, name="nightly"):
    ws.write("cases.jsonl", "".join(json.dumps(row) + "\n" for row in rows(4, wrong=[1])).encode())
    ws.write("tasks/own.py", "def is_short(output):\n    return len(output) < 5\n")
    ws.write(f"specs/{name}.yaml", f"name: {name}\ndataset: ../cases.jsonl\nobjective: [exact_match, is_short]\n")
    return ws.write(f"flows/{name}.yaml", f"spec: ../specs/{name}.yaml\ncron: 0 2 29 2 *\n")


@on_postgres
def test_deployments_run_on_a_process_worker(ws, server, tmp_path_factory):
    store = with_password(ws.store)
    client = {"PREFECT_API_URL": str(server.base_url).rstrip("/"), "PREFECT_API_AUTH_STRING": AUTH}
    settings = client | {"EVALSTACK_STORE": store, "PREFECT_WORKER_QUERY_SECONDS": "0.5"}

    def deploy(*arguments, code=0, **changed):
        return ws.process("deploy", *arguments, env=settings | changed, code=code)

    def deployments():
        return {found["name"]: found for found in server.post("deployments/filter").json()}

    def end_of(flow_run):
        state = server.get(f"flow_runs/{flow_run['id']}").json()["state"]
        return state["type"] not in ("SCHEDULED", "PENDING", "RUNNING") and state["name"]

    with daemon(command_of("worker"), tmp_path_factory.mktemp("worker"), **settings):
        mounted, cloned = write_flow(ws, "mounted"), write_flow(ws, "cloned")
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        for command in (["init", "-b", "live"], ["add", "."], ["commit", "-m", "Start"]):
            subprocess.run([*git, *command], check=True, capture_output=True)
        assert "PREFECT_API_AUTH_STRING" in deploy(mounted, code=2, PREFECT_API_AUTH_STRING="admin:wrong").err
        wait_for(lambda: server.get("work_pools/evalstack").is_success)

        deploy("flows", "--git", ws.folder.as_uri(), "--branch", "live")
        first = deployments()
        mounted.write_text(mounted.read_text().replace("0 2", "0 3"))
        assert "03:00" in deploy(mounted).out
        second = deployments()
        assert {name: found["id"] for name, found in second.items()} == {name: first[name]["id"] for name in first}
        assert [each["schedule"]["cron"] for each in second["mounted"]["schedules"]] == ["0 3 29 2 *"]
        assert not second["mounted"]["pull_steps"]

        cloned.unlink()  # only Git has it now
        flow_runs = [server.post(f"deployments/{d['id']}/create_flow_run", json={}).json() for d in second.values()]
        assert [wait_for(lambda run=run: end_of(run), 120) for run in flow_runs] == ["Completed"] * 2
        wait_for(lambda: server.post("task_runs/count").json() == 6)

    assert ws.sql("SELECT spec, metric, SUM(value) FROM score_lineage GROUP BY 1, 2 ORDER BY 1, 2") == [
        (spec, *total) for spec in ("cloned", "mounted") for total in (("exact_match", 3), ("is_short", 1))
    ]
    kinds = ("deployments", "flow_runs", "task_runs", "logs", "artifacts")
    known = "".join(server.post(f"{kind}/filter").raise_for_status().text for kind in kinds)
    assert "exact_match 0-4" in known
    assert httpx.URL(store).password not in known
    assert AUTH not in known


OWN_METRICS = {
    "tasks/own.py": """
        import os
        import signal
        from pathlib import Path


        def spread(output, *, over: int = 3):
            import arithmetic  # late, so its folder must outlast the import of another metric

            if output == "reply-03000" and (mark := os.environ.get("KILL_ONCE")) and not Path(mark).exists():
                Path(mark).touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return arithmetic.share(output, over)
        """,
    "tasks/arithmetic.py": "def share(text, over):\n    return sum(map(ord, text)) % over / over\n",
    "tasks/other.py": """
        from evalstack import Metric


        class EndsWith(Metric):
            name = "ending"
            needs = ("output",)
            suffix: str

            def score(self, case):
                return case["output"].endswith(self.suffix)
        """,
}


def write_spec(ws, n):
    for name, source in OWN_METRICS.items():
        ws.write(name, source)
    metrics = ["token_f1", {"spread": {"over": 7}}, {"ending": {"suffix": "7", "when": "token_f1 > 0"}}]
    ws.spec(rows(n, wrong=range(0, n, 7)), objective=metrics)


def scores(ws, run):
    query = "SELECT metric, metric_version, case_id, status, value FROM score_lineage WHERE run_id = :run"
    return sorted(ws.sql(query, run=run))


@contextmanager
def dask_cluster(folder, size, before_workers=lambda address: None, **environment):
    port, local = postgres.free_port(), ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    address, homes = f"tcp://127.0.0.1:{port}", [folder / str(number) for number in range(size)]
    worker = [*DASK, "worker", address, *local, "--no-nanny", "--nthreads", 2, "--local-directory", "."]
    with ExitStack() as held:
        held.enter_context(daemon([*DASK, "scheduler", *local, "--port", port], folder / "scheduler"))
        wait_for(lambda: "Scheduler at" in (folder / "scheduler" / "log").read_text())
        before_workers(address)
        workers = [held.enter_context(daemon(worker, home, **environment)) for home in homes]
        wait_for(lambda: all("Registered to" in (home / "log").read_text() for home in homes))
        yield address, workers


@on_postgres
def test_a_killed_dask_worker_changes_no_score(ws, tmp_path_factory):
    write_spec(ws, 5100)
    elsewhere = tmp_path_factory.mktemp("dask")
    runs = []

    def start_and_hide_the_code(address):
        """No worker is there yet, so none can have read it."""
        arguments = ["--runner", address, "--json", "--store", with_password(ws.store)]
        runs.append(ws.start("run", "spec.yaml", *arguments, env={"EVALSTACK_WORKER_CONNECTIONS": "2"}))
        wait_for(lambda: runs[0].poll() is not None or ws.sql("SELECT 1 FROM run_cases"))
        (ws.folder / "tasks").rename(ws.folder / "hidden")

    with dask_cluster(elsewhere, 2, start_and_hide_the_code, KILL_ONCE=str(elsewhere / "killed")) as (_, workers):
        running = runs[0]
        out, err = running.communicate(timeout=120)
        assert running.returncode == 0, out[:2000] + err
        assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    assert PASSWORD not in out + err + "".join(log.read_text() for log in elsewhere.glob("*/log"))

    (ws.folder / "hidden").rename(ws.folder / "tasks")
    remote = scores(ws, json.loads(out)["run"])
    assert len(remote) == 3 * 5100
    assert {status for _, _, _, status, _ in remote} == {"scored", "skipped"}
    assert remote == scores(ws, ws.run(options={"fresh": True}).run)


@on_postgres
def test_dask_workers_spare_what_an_early_stop_or_an_interruption_leaves(ws, tmp_path_factory):
    costly = """
        import time

        from evalstack import Metric


        class Costly(Metric):
            name = "costly"
            needs = ("output",)
            is_light = property(lambda self: False)

            def score(self, case):
                time.sleep(0.01)
                return 1
        """
    held = """
        import time
        from pathlib import Path


        def held(output):
            Path("began").touch()
            while not Path("released").exists():
                time.sleep(0.03)
            return 1
        """
    ws.write("tasks/own.py", held)
    ws.write("tasks/costly.py", costly)
    elsewhere = tmp_path_factory.mktemp("dask")
    with dask_cluster(elsewhere, 1, PGAPPNAME="worker") as (address, _):
        ws.spec(rows(2000), objective=["costly"], gates=[{"metric": "costly", "min": 0.5}])
        stopped = ws.process("run", "spec.yaml", "--runner", address, "--stop-early", "--json").json
        assert stopped["status"] == "passed"
        assert 0 < stopped["results"][0]["scored"] < 1000
        wait_for(lambda: not ws.sql("SELECT 1 FROM pg_stat_activity WHERE application_name = 'worker'"))

        ws.spec(rows(1), objective=["held"])
        running = ws.start("run", "spec.yaml", "--runner", address)
        wait_for((elsewhere / "0" / "began").exists)
        running.send_signal(signal.SIGINT)
        assert "Traceback" not in running.communicate(timeout=30)[1]
        assert running.returncode == 3
        (elsewhere / "0" / "released").touch()
        wait_for(lambda: "Finished in state Cancelled" in (elsewhere / "0" / "log").read_text())
    assert not ws.sql("SELECT 1 FROM score_lineage WHERE metric = 'held'")


def test_a_local_dask_cluster_shows_its_graph_and_its_reuse_in_prefect(ws):
    write_spec(ws, 20)
    local = ws.run()
    ws.write("tasks/arithmetic.py", OWN_METRICS["tasks/arithmetic.py"].replace("/ over", "/ over * 1"))
    ended = ws.process("run", "spec.yaml", "--runner", "dask", "--json")
    assert not ended.err.strip()
    run = evalstack.load_run(ended.json["run"])
    assert [score[2:] for score in scores(ws, run.run)] == [score[2:] for score in scores(ws, local.run)]

    def of_first_case():
        ended = {name: task for name, task in task_runs_of(ws, run, 4).items() if task["state_type"] == "COMPLETED"}
        tasks = {name.partition(" 0-")[0]: task for name, task in ended.items() if " 0-" in name}
        return len(tasks) == 4 and tasks

    tasks = wait_for(of_first_case)
    assert [tasks[name]["state_name"] for name in ("token_f1", "spread")] == ["Cached", "Completed"]
    assert tasks["spread"]["name"] != "spread 0-20"  # the cost of the user's code is not known, so it is shared out
    for name, earlier in (("token_f1", "load cases"), ("ending", "token_f1")):
        assert [found["id"] for found in tasks[name]["task_inputs"]["wait_for"]] == [tasks[earlier]["id"]]


def test_other_machines_refuse_sqlite(ws):
    flow = write_flow(ws)
    for command in (["deploy", flow], ["run", "specs/nightly.yaml", "--runner", "tcp://127.0.0.1:1"]):
        refusal = " ".join(ws.cli(*command, code=2).err.split())
        assert "a SQLite file can be shared only on one" in refusal
        assert "PostgreSQL" in refusal
    assert not (ws.folder / "store.db").exists()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"git": "https://token-1234@example.com/evals.git"}, "credentials"),
        ({"git": "ssh://git:password-1234@example.com/evals.git"}, "credentials"),
        ({"branch": "main"}, "--git"),
        ({"workspace": "evals"}, "absolute"),
    ],
)
def test_a_placement_that_cannot_work_is_refused(options, expected):
    with pytest.raises(evalstack.InvalidInput, match=expected) as refused:
        Placement("evalstack", **options)
    assert "1234" not in str(refused.value)


def test_compose_has_no_default_password_and_only_loopback_ports():
    services = read(COMPOSE)[0]["services"].values()
    ports = [port for service in services for port in service.get("ports", ())]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)
    assert not any("network_mode" in service for service in services)
    assert set(re.findall(r"\$\{\w*PASSWORD(..)", COMPOSE.read_text())) == {":?"}
    for name, value in (pair for service in services for pair in service["environment"].items()):
        if re.search("PASSWORD|AUTH_STRING|STORE|CONNECTION_URL", name):
            assert "PASSWORD:?" in value, name


def test_kubernetes_has_secrets_by_reference_and_no_public_service():
    folder = ROOT / "infra" / "kubernetes"
    objects = [found for name in read(folder / "kustomization.yaml")[0]["resources"] for found in read(folder / name)]
    assert {found["kind"] for found in objects} == {"Deployment", "Service"}
    for spec in (found["spec"] for found in objects):
        assert spec.get("type", "ClusterIP") == "ClusterIP"
        if pod := spec.get("template", {}).get("spec"):
            assert pod["securityContext"]["runAsNonRoot"]
            for variable in (variable for container in pod["containers"] for variable in container["env"]):
                if re.search("PASSWORD|AUTH_STRING|STORE|CONNECTION_URL", variable["name"]):
                    assert "secretKeyRef" in variable["valueFrom"]


def test_the_image_is_pinned_and_not_root():
    dockerfile = (ROOT / "infra" / "Dockerfile").read_text()
    assert re.findall(r"^USER (\d+)", dockerfile, re.MULTILINE) == ["10001"]
    assert dockerfile.count("pip install") == dockerfile.count("--constraint constraints.txt")
    assert "**/.env" in (ROOT / ".dockerignore").read_text().split()
