"""A throwaway PgBouncer in transaction mode."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from support.postgres import free_port
from support.workspace import wait_for

PROGRAM = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pooler(server_url):
    """The address of a pooler in front of every database of a server."""
    server, port = urlsplit(server_url), free_port()
    password = f"password={server.password}" if server.password else ""
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host={server.hostname} port={server.port} user={server.username} {password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 4\nquery_wait_timeout = 20\n"
        )
        as_other_user = ["--user", "nobody"] if os.getuid() == 0 else []  # it refuses to run as root
        process = subprocess.Popen([PROGRAM, "--quiet", *as_other_user, settings])
        try:
            wait_for(lambda: _is_listening(port))
            yield f"postgresql://{server.username}@127.0.0.1:{port}"
        finally:
            process.kill()
            process.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
