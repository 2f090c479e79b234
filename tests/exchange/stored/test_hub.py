"""Against a stand-in for Hugging Face, on this machine."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
import torch

import carrylens
from carrylens import InputError

pytestmark = pytest.mark.usefixtures("no_doubts")


@pytest.fixture
def hub(adder, tmp_path, monkeypatch):
    """Serves one repository, lab/adder, and notes the revisions and files that are asked for."""
    torch.save(adder.weights, tmp_path / "served")
    sidecar = {"layout": "standard", "act_fn": "relu"}
    files = {
        "model.pth": (tmp_path / "served").read_bytes(),
        "model.json": json.dumps(sidecar).encode(),
    }
    files |= {"README.md": b"words", "run.py": b"raise SystemExit"}
    commit, asked = "0123456789" * 4, SimpleNamespace(revisions=[], files=[])
    listing = {"id": "lab/adder", "sha": commit}
    listing["siblings"] = [{"rfilename": name, "size": len(body)} for name, body in files.items()]
    tree = [
        {"type": "file", "path": name, "size": len(body), "oid": hashlib.sha1(body).hexdigest()}
        for name, body in files.items()
    ]

    def answer(path):
        if match := re.fullmatch(r"/api/models/lab/adder(?:/revision/([^/]+))?", path):
            asked.revisions.append(unquote(match[1] or "main"))
            return json.dumps(listing).encode()
        if path.startswith(f"/api/models/lab/adder/tree/{commit}"):
            return json.dumps(tree).encode()
        return files.get(path.removeprefix(f"/lab/adder/resolve/{commit}/"), b"")

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = answer(self.path.split("?")[0])
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", len(body))
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.end_headers()
            return body

        def do_GET(self):
            asked.files.extend(name for name in files if self.path.endswith(name))
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        # The library reads HF_ENDPOINT when it is imported, into these two.
        endpoint, path = (
            f"http://127.0.0.1:{server.server_port}",
            "/{repo_id}/resolve/{revision}/{filename}",
        )
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", endpoint)
        monkeypatch.setattr(
            "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", endpoint + path
        )
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield asked
        server.shutdown()


@pytest.mark.parametrize(
    ("address", "revision"),
    [
        ("hf://lab/adder", "main"),
        ("hf://lab/adder/", "main"),
        ("hf://models/lab/adder/model.pth", "main"),
        ("hf://lab/adder@v1/model.pth", "v1"),
        ("hf://lab/adder@refs/pr/1", "refs/pr/1"),
        ("hf://models/lab/adder@refs/pr/1/model.pth", "refs/pr/1"),
        ("hf://lab/adder@refs%2Fpr%2F1/model.pth", "refs/pr/1"),
    ],
)
def test_a_repository_imports_with_its_sidecar(hub, address, revision, tmp_path):
    run = carrylens.import_run(address, out=tmp_path / "run")
    assert carrylens.ask(run, "57+68").answer == "125"
    assert sorted(hub.files) == ["model.json", "model.pth"]
    assert hub.revisions[0] == revision


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("hf://lab", "not of the form"),
        ("hf://lab/adder/../other", "not of the form"),
        ("hf://datasets/lab/adder", "only models"),
        ("hf://lab/other", "cannot download"),
        ("hf://lab/adder/other.pth", "holds no"),
        ("hf://lab/adder", "the limit is"),
    ],
)
def test_a_bad_address_downloads_nothing(hub, address, cause, tmp_path, monkeypatch):
    monkeypatch.setattr("carrylens.exchange.stored.hub.MAX_DOWNLOAD", 1000)
    with pytest.raises(InputError, match=cause):
        carrylens.import_run(address, out=tmp_path / "run")
    assert not hub.files
