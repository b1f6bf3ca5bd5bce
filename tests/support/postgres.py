"""A throwaway PostgreSQL."""

import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

SCRIPT = Path(__file__).parents[2] / ".ci" / "postgres"


def is_installed():
    return bool(shutil.which("initdb") or list(Path("/usr/lib/postgresql").glob("*/bin/initdb")))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def new_database(server_url):
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server_url}/{name}"


class Cluster:
    def __init__(self):
        self.folder, self.port = tempfile.mkdtemp(), free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}"

    def do(self, action):
        subprocess.run(["bash", SCRIPT, action, self.folder, str(self.port)], check=True)

    def __enter__(self):
        self.do("start")
        return self

    def __exit__(self, *error):
        self.do("crash")
        shutil.rmtree(self.folder)
