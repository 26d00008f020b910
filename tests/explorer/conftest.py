import asyncio
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import Error, sync_playwright

import netloupe
from netloupe.explorer.views import surface

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        found = shutil.which("chromium") or shutil.which("chromium-browser")
        try:
            browser = playwright.chromium.launch(executable_path=found, args=QUIET)
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip(
                "no browser: install Chromium, or run `.venv/bin/playwright install chromium`"
            )
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error or a request to another host."""
    page, faults = browser.new_page(reduced_motion="reduce"), []
    page.set_default_timeout(20_000)
    local = ("http://127.0.0.1:", "file:", "data:", "blob:")
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on(
        "console", lambda m: m.type == "error" and "400" not in m.text and faults.append(m.text)
    )
    page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
    yield page
    page.close()
    assert not faults


@pytest.fixture(scope="session")
def serve():
    """Starts the real command, once for each set of arguments, and returns its address."""
    servers = {}

    def start(*arguments):
        if arguments not in servers:
            line = [sys.executable, "-m", "netloupe", *arguments, "--port", "0", "--no-browser"]
            process = subprocess.Popen(line, stdout=subprocess.PIPE, text=True)
            address = next(line for line in process.stdout if line.startswith("http")).strip()
            servers[arguments] = process, address
        return servers[arguments][1]

    yield start
    for process, _ in servers.values():
        process.terminate()
        process.communicate()


@pytest.fixture
def coarse_surface(monkeypatch):
    """Gives the error surface its smallest grid, for a test that does not read its values."""
    monkeypatch.setattr(surface, "SLICE_COST", 1)


@pytest.fixture
def served():
    """Serves a page as a notebook does, from within an event loop, and returns its address."""
    servers = []

    def start(explorer):
        async def cell():
            servers.append(explorer.serve(0, browser=False))

        with ThreadPoolExecutor(1) as kernel:  # this thread's loop may be the browser's
            kernel.submit(asyncio.run, cell()).result()
        return servers[-1].address

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="session", params=["served", "file"])
def lessons(request, serve, tmp_path_factory):
    if request.param == "served":
        return serve("explore")
    return netloupe.explore().save(tmp_path_factory.mktemp("pages") / "lessons.html").as_uri()
