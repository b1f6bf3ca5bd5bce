"""A real reverse proxy before the web app, set up as the docs say."""

import re
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.workspace import ROOT, wait_for

_NGINX = Path("/usr/sbin/nginx")


@contextmanager
def proxy_to(app_url, folder, without=None):
    """The proxy's address. `without` names a header whose line is left out."""
    if not _NGINX.exists():
        pytest.skip("nginx is not installed")
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/web.md").read_text(), re.DOTALL)[1]
    location = re.sub(r"http://127\.0\.0\.1:\d+", app_url, location)
    if without:
        location = re.sub(rf"proxy_set_header {without} .*", "", location)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port};\n{location} }} }}"
    )
    with subprocess.Popen([_NGINX, "-e", "stderr", "-c", folder / "nginx.conf"]) as nginx:

        def listens():
            assert nginx.poll() is None
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                return True

        try:
            wait_for(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            nginx.terminate()
