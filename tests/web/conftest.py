"""The app, served within the test's process, and a real browser to open it in."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.web import ServedApp
from support.workspace import ROOT

PATIENCE_MS = 240_000  # a scheduled run waits for a Prefect server, which a busy machine starts slowly


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, which must not reach the tests of other modules."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def ws(ws, request, monkeypatch):
    """The jobs that a page starts do without Prefect, as the test's own runs do."""
    if not request.node.get_closest_marker("on_prefect"):
        monkeypatch.setattr("evalstack.services.workbench.jobs._PROGRAM", "support.job_without_prefect")
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"), prepend=os.pathsep)
    return ws


@pytest.fixture
def app(ws):
    with ServedApp(ws.store) as served:
        yield served


@pytest.fixture
def page(browser, app):
    """A tab without the edit token, in which `goto` takes a path. A script's error fails the test."""
    faults = []
    with browser.new_context(base_url=app.url) as context:
        context.set_default_timeout(PATIENCE_MS)
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error.message))
        tab.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield tab
    assert faults == []


@pytest.fixture
def editing_page(page, app):
    """That tab, once the address with the edit token has been opened in it."""
    page.goto(app.edit_url)
    return page
