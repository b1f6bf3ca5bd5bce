"""The web app on a free loopback port, in a thread of the test's process, and steps that wait for its pages."""

import socket
import threading

import httpx
import uvicorn

from evalstack.web.app import create_app
from evalstack.web.guard import Guard


def follow(control):
    """Click a link or a button, and wait until the page that it leads to has loaded."""
    control.wait_for()
    control.page.wait_for_load_state()
    with control.page.expect_navigation():
        control.click()


def press(page, key):
    """Press a key, and wait until the page that it leads to has loaded."""
    page.wait_for_load_state()
    with page.expect_navigation():
        page.keyboard.press(key)


def start_rating(page, name="Ada", at="/runs/latest/review"):
    page.goto(f"{at}/rater")
    page.get_by_label("Name").fill(name)
    press(page, "Enter")


class ServedApp:
    """`client` reads and labels. `editor` has the edit token too."""

    def __init__(self, store_url, **guard_options):
        self.guard = Guard(**guard_options)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        self.edit_url = f"{self.url}/?token={self.guard.edit_token}"
        self.client = self._client()
        self.editor = self._client(Authorization=f"Bearer {self.guard.edit_token}")
        config = uvicorn.Config(create_app(store_url, self.guard), log_config=None, timeout_graceful_shutdown=1)
        self.server = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.server.run, args=([self.listener],), daemon=True)

    def _client(self, **headers):
        return httpx.Client(base_url=self.url, headers={"Origin": self.url, **headers}, timeout=90)

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self.client.close()
        self.editor.close()
        self.server.should_exit = True
        self.thread.join()
