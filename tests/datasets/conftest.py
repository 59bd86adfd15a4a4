"""Every test here downloads from a server on loopback, and from nowhere else."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from abm_jax.datasets import download


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = unquote(self.path).removeprefix("/owner/repo/commit/")
        self.server.requested.append(name)
        if name not in self.server.files:
            return self.send_error(404)
        content = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        cut = self.server.requested.count(name) <= self.server.cuts.get(name, 0)
        return self.wfile.write(content[: len(content) // 2] if cut else content)

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requested, server.cuts = {}, [], {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ABM_DATA_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "RETRIES", 0)
        yield server
        server.shutdown()


@pytest.fixture
def publish(server, monkeypatch, tmp_path):
    """Replace the manifest by the given files, and serve them to an empty cache."""
    manifest = {}
    monkeypatch.setattr(download, "manifest", lambda: manifest)
    monkeypatch.setenv("ABM_DATA", str(tmp_path / "cache"))

    def publish(files):
        server.files |= files
        for name, content in files.items():
            digest = hashlib.sha256(content).hexdigest()
            manifest[name] = download.RemoteFile(len(content), digest, f"owner/repo/commit/{name}")

    return publish
