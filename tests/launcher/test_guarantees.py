"""What a launcher promises, shown with a tiny program on a copy of the source, so that each start is quick."""

import json
import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support.workspace import wait_for

import evalstack
from evalstack.launcher import control

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="launchers are used on Linux")

PROGRAM = """
import json, os, random, resource, signal, sys, time
import evalstack.core.release

IMPORTED_BY, COLOUR = os.getpid(), os.environ.get("PROBE_COLOUR")

def preload():
    pass

def main():
    print(json.dumps({
        "pid": os.getpid(), "launcher": IMPORTED_BY if IMPORTED_BY != os.getpid() else None, "colour": COLOUR,
        "version": evalstack.core.release.VERSION, "key": os.environ.get("PROBE_API_KEY"), "folder": os.getcwd(),
        "umask": os.umask(0), "random": random.random(), "files": resource.getrlimit(resource.RLIMIT_NOFILE)[0],
        "typed": input() if sys.stdin.isatty() else None,
    }), flush=True)
    try:
        while "wait" in sys.argv:
            print("waiting", flush=True)
            time.sleep(600)
    except KeyboardInterrupt:
        return 3
    return 7
"""
CALLER = """
import os
from evalstack.launcher import client, control, identity

if identity.is_enabled():
    client.hand_over(own := identity.Identity(identity.Program("probe"), os.environ))
    control.start(own)
import probe
raise SystemExit(probe.main())
"""


class Probe:
    def __init__(self, folder):
        self.source, self.sockets = folder / "source", folder / "home" / "launchers"
        for part in ("core", "launcher"):
            shutil.copytree(Path(evalstack.__file__).parent / part, self.source / "evalstack" / part)
        shutil.copy(evalstack.__file__, self.source / "evalstack")
        (self.source / "probe.py").write_text(PROGRAM)
        (self.source / "caller.py").write_text(CALLER)

    def start(self, *arguments, env=None, **options):
        options = {"stdin": subprocess.DEVNULL, "process_group": 0} | options
        variables = os.environ | {"PYTHONPATH": str(self.source)} | (env or {})
        command = [sys.executable, self.source / "caller.py", *arguments]
        caller = subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True, **options)
        return caller, json.loads(caller.stdout.readline())

    def run(self, **options):
        caller, seen = self.start(**options)
        caller.communicate(timeout=60)
        assert caller.returncode == 7
        return seen

    def forked(self, **options):
        return wait_for(lambda: (seen := self.run(**options))["launcher"] and seen)

    def waiting(self):
        self.forked()
        caller, seen = self.start("wait", preexec_fn=lambda: signal.signal(signal.SIGTSTP, signal.SIG_DFL))
        assert seen["launcher"] and caller.stdout.readline() == "waiting\n"
        return caller, seen


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def probe(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALSTACK_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("EVALSTACK_LAUNCHER", raising=False)
    yield Probe(tmp_path)
    control.stop_all()


def test_a_fork_has_its_callers_state_and_the_launcher_none_of_it(probe, tmp_path):
    first = probe.forked(env={"PROBE_API_KEY": "sk-first"})
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"yes\n")
    second = probe.run(env={"PROBE_API_KEY": "sk-second"}, cwd=tmp_path, umask=0o027, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert second["launcher"] == first["launcher"] and second["random"] != first["random"]
    assert [second[name] for name in ("key", "folder", "umask", "typed")] == ["sk-second", str(tmp_path), 0o027, "yes"]
    launcher = psutil.Process(first["launcher"])
    assert "PROBE_API_KEY" not in launcher.environ() and launcher.num_threads() == 1
    assert [path.stat().st_mode & 0o777 for path in (probe.sockets, *probe.sockets.glob("*.socket"))] == [0o700, 0o600]


def test_what_cannot_be_applied_to_a_fork_gets_another_launcher(probe):
    plain = probe.forked()
    assert probe.run(env={"PROBE_COLOUR": "red"})["colour"] == "red"
    red = probe.forked(env={"PROBE_COLOUR": "red"})
    assert red["colour"] == "red" and red["launcher"] != plain["launcher"]
    assert probe.run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99)))["files"] == 99


def test_no_command_runs_old_code_after_an_edit_or_an_installation(probe):
    old = probe.forked()
    release = probe.source / "evalstack" / "core" / "release.py"
    release.write_text('VERSION = "edited"\n')
    assert probe.run()["version"] == "edited"
    wait_for(lambda: has_ended(old["launcher"]))
    assert probe.forked()["version"] == "edited"
    (probe.source / "new-1.0.dist-info").mkdir()
    assert probe.run()["launcher"] is None


def test_ctrl_z_and_ctrl_c_reach_the_fork(probe):
    caller, seen = probe.waiting()
    caller.send_signal(signal.SIGTSTP)
    wait_for(lambda: {psutil.Process(pid).status() for pid in (caller.pid, seen["pid"])} == {psutil.STATUS_STOPPED})
    caller.send_signal(signal.SIGCONT)
    caller.send_signal(signal.SIGINT)
    assert caller.wait(60) == 3


def test_a_caller_and_its_fork_die_together_also_without_their_launcher(probe):
    caller, seen = probe.waiting()
    os.kill(seen["pid"], signal.SIGTERM)
    assert caller.wait(60) == -signal.SIGTERM

    caller, seen = probe.waiting()
    os.kill(seen["launcher"], signal.SIGKILL)
    wait_for(lambda: has_ended(seen["launcher"]))
    caller.kill()
    caller.wait()
    wait_for(lambda: has_ended(seen["pid"]))
    assert probe.run()["launcher"] is None


def test_it_can_be_turned_off_and_stopped_and_exits_when_idle(probe):
    launcher = probe.forked()["launcher"]
    assert [probe.run(env=off)["launcher"] for off in ({"EVALSTACK_LAUNCHER": "off"}, {"CI": "true"})] == [None, None]
    assert control.stop_all()
    wait_for(lambda: has_ended(launcher))
    probe.run(env={"EVALSTACK_SERVER_IDLE": "0.1"})
    wait_for(lambda: not list(probe.sockets.glob("*.lock")))
