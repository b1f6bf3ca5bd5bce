"""Where a SQLite store lies, and who may read it."""

import os
import stat
from contextlib import closing

import pytest
from support.workspace import rows

import evalstack
from evalstack.registry.connection.store import Store


def test_a_new_store_is_its_owners_alone(tmp_path):
    folder = tmp_path / ".evalstack"
    with closing(Store.open(str(folder / "store.db"))):
        files = [folder, *folder.glob("store.db*")]
        modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in files}
    assert modes == {".evalstack": 0o700, "store.db": 0o600, "store.db-wal": 0o600, "store.db-shm": 0o600}


@pytest.mark.parametrize("name", ["my%20evals", "why?", "a?b=c #1", "100% [x]"])
def test_a_workspaces_path_is_taken_literally(ws, monkeypatch, name):
    del os.environ["EVALSTACK_STORE"]
    ws.folder /= name
    ws.spec(rows(2), objective=["exact_match"])
    monkeypatch.chdir(ws.folder)
    run = evalstack.run("spec.yaml")
    assert [path.name for path in ws.folder.parent.iterdir()] == [name]
    assert (ws.folder / ".evalstack/store.db").stat().st_size > 0
    assert run.run in ws.cli("runs").out


def test_an_address_may_end_in_the_drivers_options(tmp_path):
    with closing(Store.open(f"sqlite:///{tmp_path}/why?/store.db?timeout=5")) as store:
        assert store.path == tmp_path / "why?" / "store.db"
        assert store.path.stat().st_size > 0
