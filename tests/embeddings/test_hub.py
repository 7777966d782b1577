"""Models from a hub on loopback: one that answers, one that is gone, and one that never answers."""

import hashlib
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from huggingface_hub import constants

import orthoray
from orthoray.embeddings import hub
from orthoray.embeddings.model import open_model
from orthoray.job.loading import load_job
from orthoray.plan.inputs import open_inputs
from tests.helpers import free_port
from tests.tiny import build_model

OLD = "a" * 40
NEW = "b" * 40


class Hub(BaseHTTPRequestHandler):
    """Serves the one model `made/up` from `server.commits`, whose last is the newest."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        parts = self.path.partition("?")[0].split("/")
        commits = self.server.commits
        commit = next((part for part in parts if part in commits), list(commits)[-1])
        files = {path.name: path.read_bytes() for path in commits[commit].iterdir()}
        if "resolve" in parts:
            body = files[parts[-1]]
        elif "tree" in parts:
            listing = [
                {"type": "file", "path": name, "size": len(content), "oid": _etag(content)}
                for name, content in files.items()
            ]
            body = json.dumps(listing).encode()
        else:
            body = json.dumps({"id": "made/up", "sha": commit}).encode()
        self.send_response(200)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", _etag(body))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET


def _etag(content):
    return hashlib.sha1(content).hexdigest()


@pytest.fixture
def point_at(monkeypatch, tmp_path):
    """Make the hub's client ask this port of loopback, with a cache of its own."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(hub, "_contacts", {})

    def point_at(port):
        address = f"http://127.0.0.1:{port}"
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)

    return point_at


@pytest.fixture
def commits(point_at, models):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.commits = {OLD: models["bert"]}
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        point_at(server.server_port)
        yield server.commits
        server.shutdown()


@contextmanager
def silent(point_at, monkeypatch):
    """A port that takes connections, and never reads or answers."""
    monkeypatch.setattr(hub, "SECONDS_BEFORE_USING_LOCAL_FILES", 0.2)
    monkeypatch.setattr(hub, "SECONDS_BEFORE_GIVING_UP", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        point_at(listener.getsockname()[1])
        yield


def vectors():
    return orthoray.embed("made/up", [["a", "b"]], 1)[0]


def test_a_downloaded_model_needs_no_hub(commits, point_at, monkeypatch, models):
    model = open_model("made/up")
    assert model.bytes_to_download() == (models["bert"] / "model.safetensors").stat().st_size
    model.download()
    assert model.bytes_to_download() == 0
    expected = orthoray.embed(models["bert"], [["a", "b"]], 1)[0]
    point_at(free_port())
    assert torch.equal(vectors(), expected)
    with silent(point_at, monkeypatch):
        assert torch.equal(vectors(), expected)
        assert open_model("made/up", OLD).tried().is_ready


def test_what_was_not_downloaded_is_refused_if_the_hub_never_answers(
    commits, point_at, monkeypatch
):
    open_model("made/up")  # This leaves the weights on the hub.
    with silent(point_at, monkeypatch):
        for attempt in (vectors, lambda: open_model("made/other")):
            with pytest.raises(orthoray.InputError, match=r"no answer in .*`orthoray fetch`"):
                attempt()


def test_pins_open_the_same_commit_after_the_hub_has_a_new_one(commits, treebank, tmp_path):
    (tmp_path / "job.yaml").write_text(f"models: {{m: made/up}}\ntreebank: {treebank}\nlayers: 1")
    file = load_job(tmp_path / "job.yaml", [])
    first = open_inputs(file).sources["m"]
    commits[NEW] = build_model(tmp_path / "new", seed=1)
    assert open_inputs(file).sources["m"].revision == NEW
    assert open_inputs(file, {"m": first.pinned()}).sources["m"].key == first.key


def test_an_adapters_base_is_pinned_too(commits, tmp_path):
    adapter = tmp_path / "adapter"
    adapter.mkdir()
    (adapter / "adapter_config.json").write_text('{"base_model_name_or_path": "made/up"}')
    torch.save({}, adapter / "adapter_model.bin")
    first = open_model(str(adapter))
    commits[NEW] = build_model(tmp_path / "new", seed=1)
    assert first.pinned() == {"base_revision": OLD}
    assert (
        open_model(str(adapter), **first.pinned()).key == first.key != open_model(str(adapter)).key
    )
    with pytest.raises(orthoray.InputError, match="is no adapter on a separate base"):
        open_model("made/up", base_revision=OLD)
