"""JupyterLab on loopback and a headless Chromium, for the browser tests and the widgets' benchmark."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

PATIENCE_S = 240  # for a first run, which compiles, on a busy machine

_SERVER_OPTIONS = [
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
    # Nothing may ask the internet for news, updates or extensions.
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false"},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


def chromium_path():
    names = [os.environ.get("ABM_CHROMIUM")] if os.environ.get("ABM_CHROMIUM") else []
    for name in names or ["chromium", "chromium-browser", "google-chrome"]:
        if path := shutil.which(name):
            return path
    raise FileNotFoundError("there is no Chromium on PATH; install one, or name it in ABM_CHROMIUM")


@contextmanager
def _server(folder, home):
    """Serve a folder with none of the user's settings. Yield its address and its token."""
    for name, values in _SETTINGS.items():
        path = home / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    token = secrets.token_hex()
    places = {f"JUPYTER_{kind}_DIR": home / kind.lower() for kind in ("CONFIG", "DATA", "RUNTIME")}
    places |= {"JUPYTERLAB_SETTINGS_DIR": home / "settings", "JUPYTERLAB_WORKSPACES_DIR": home / "workspaces"}
    places |= {"IPYTHONDIR": home / "ipython", "ABM_DATA": home / "log.txt"}  # no folder, so no download
    environment = {**os.environ, **{name: str(path) for name, path in places.items()}, "JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "jupyterlab", *_SERVER_OPTIONS]
    with (
        (home / "log.txt").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + PATIENCE_S
            while "is running at" not in (said := (home / "log.txt").read_text()):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"JupyterLab did not start:\n{said}")
                time.sleep(0.1)
            (description,) = (home / "runtime").glob("jpserver-*.json")
            yield f"http://127.0.0.1:{json.loads(description.read_text())['port']}", token
        finally:
            process.terminate()


class Lab:
    """Opens the notebooks of a folder."""

    def __init__(self, browser, folder, address, token):
        self.folder, self._address, self._token = folder, address, token
        self._context = browser.new_context(viewport={"width": 1200, "height": 1100})
        self._context.set_default_timeout(1000 * PATIENCE_S)

    @contextmanager
    def notebook(self, name):
        """The page of a notebook, whose kernel ends with the block."""
        page = self._context.new_page()
        try:
            page.goto(f"{self._address}/doc/tree/{name}?reset&token={self._token}")
            page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.isReady")
            page.evaluate("async () => { await jupyterapp.restored; jupyterapp.shell.collapseLeft(); }")
            yield page
        finally:
            page.evaluate("window.jupyterapp?.serviceManager.sessions.shutdownAll()")
            page.close()


def command(page, name):
    """Run one of JupyterLab's commands to its end."""
    page.evaluate("async name => { await jupyterapp.commands.execute(name); }", name)


def run_all(page):
    """Run every cell, and return the widgets once their pictures have arrived."""
    page.wait_for_function("jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus == 'idle'")
    command(page, "notebook:run-all-cells")
    errors = page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
    assert not errors.count(), errors.all_inner_texts()
    expect(page.locator(".abm-widget .abm-picture").first).to_be_visible()
    page.wait_for_function("[...document.querySelectorAll('.abm-picture')].every(img => img.naturalWidth)")
    return page.locator(".abm-widget")


@contextmanager
def jupyter_lab(folder, home):
    """A `Lab` for a folder of notebooks. `home` is an empty folder for JupyterLab's own files."""
    expect.set_options(timeout=1000 * PATIENCE_S)
    path = chromium_path()
    with _server(folder, home) as (address, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield Lab(browser, folder, address, token)
        browser.close()
