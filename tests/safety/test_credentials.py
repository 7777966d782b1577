"""No credential is shown or stored. All of these are made up, and every server is on loopback."""

import base64
import logging
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import quote

import pytest

from orthoray import InputError, RunError
from orthoray.corpus import releases
from orthoray.embeddings.checkpoint import find_checkpoint
from orthoray.support.errors import first_line
from tests.helpers import free_port

SECRET = "MADEUP"
VARIABLES = """
    MLFLOW_TRACKING_PASSWORD MLFLOW_TRACKING_TOKEN HF_TOKEN RAY_AUTH_TOKEN DATABRICKS_TOKEN
    AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN
""".split()
CREDENTIALS = {name: f"{SECRET}-{name.lower()}" for name in VARIABLES}


@contextmanager
def echoing_server():
    """Yield the host and port of a server that fails, and quotes the credentials that it got."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            header = self.headers.get("Authorization", "")
            kind, _, value = header.partition(" ")
            plain = base64.b64decode(value).decode() if kind == "Basic" else value
            self.send_response(400, f"Refused {header} {plain}")
            self.end_headers()
            self.wfile.write(f"Refused {header} {plain}".encode())

        do_POST = do_HEAD = do_GET

        def log_message(self, *_):
            """Keep the test's output to what orthoray says."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def leaks(text, *folders):
    """Return where the secret is, as it is or inside a header of basic authentication."""
    encoded = [base64.b64encode(f"me:{SECRET}".encode())[:12], SECRET.encode()]
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    contents = {"output": text.encode()} | {path: path.read_bytes() for path in paths}
    return [name for name, content in contents.items() if any(e in content for e in encoded)]


@pytest.fixture
def credentials(monkeypatch):
    for name, value in CREDENTIALS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")


@pytest.mark.usefixtures("credentials", "no_figures")
@pytest.mark.parametrize(
    ("uri", "user"),
    [
        (f"http://me:{SECRET}@{{closed}}", ""),
        (f"http://me:{quote(f'{SECRET}/@', safe='')}@{{failing}}", ""),
        ("http://{failing}", "me"),
        ("http://{failing}", ""),
        (f"unknown://me:{SECRET}@{{closed}}", ""),
    ],
)
def test_a_failing_mlflow_server(out, cache, cli, monkeypatch, uri, user):
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", user)
    with echoing_server() as failing:
        address = uri.format(closed=f"127.0.0.1:{free_port()}", failing=failing)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        status, printed, error = cli("ui", out)
    assert (status, "MLflow was not updated" in error) == (1, True)
    assert leaks(printed + error, out, cache) == []


@pytest.mark.usefixtures("credentials", "no_figures", "no_mlflow")
def test_ui_names_a_server_without_its_password(out, cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:{SECRET}@127.0.0.1:9")
    status, printed, error = cli("ui", out)
    assert (status, leaks(printed + error, out)) == (0, [])
    assert "http://***@127.0.0.1:9/" in printed


@pytest.mark.usefixtures("credentials")
def test_other_addresses_and_the_hub(study, cache, cli, tmp_path, monkeypatch):
    with echoing_server() as failing:
        address = f"http://me:{SECRET}@{failing}"
        monkeypatch.setattr(releases, "LISTING_URL", address)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_ENDPOINT", address)
        for arguments in (
            ["--address", address.replace("http", "ray")],
            ["--out", f"{address}/run"],
            [f"treebank={address}/a.conllu"],
            [f"plugins={address}/a.py"],
            ["treebank=UD_Made-Up@2.9"],
            ["model=made/up"],
        ):
            status, printed, error = cli("run", study.job, "--out", tmp_path / "out", *arguments)
            assert (status, leaks(printed + error, tmp_path)) == (2, []), error
        assert "Bad request" in error, "the hub's error comes from the failing server"


def test_the_hubs_own_warnings_are_masked(monkeypatch, caplog):
    def retry_and_fail(*_, **__):
        logger = logging.getLogger("huggingface_hub.utils._http")
        logger.warning("HTTP Error 503 thrown while requesting HEAD %s", f"http://me:{SECRET}@hub")
        raise OSError("It is down.")

    monkeypatch.setattr("huggingface_hub.snapshot_download", retry_and_fail)
    monkeypatch.setattr(logging.getLogger("huggingface_hub"), "handlers", [caplog.handler])
    with pytest.raises(InputError, match="It is down"):
        find_checkpoint("made/up")
    assert ("HEAD http://***@hub" in caplog.text, leaks(caplog.text)) == (True, [])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at https://me:pw@host/a?b=c", "at https://***@host/a?b=c"),
        ("https://token@host/a", "https://***@host/a"),
        ("postgresql://me:p@ss/word@host/db", "postgresql://***@host/db"),
        ("https://host/a?x=1&access_token=abc&y=2", "https://host/a?x=1&access_token=***&y=2"),
        ("/home/s3:/key:secret@bucket", "/home/s3:/***@bucket"),
        ("https://host/UD_English-EWT@2.6", "https://host/UD_English-EWT@2.6"),
        ("org/model@main: layers: a@b", "org/model@main: layers: a@b"),
    ],
)
def test_every_error_masks_an_address(text, shown):
    assert {str(InputError(text)), str(RunError(text)), first_line(OSError(text))} == {shown}


@pytest.mark.parametrize("password", ["two words", "slash/and#hash", "per%20cent"])
def test_a_password_that_breaks_an_address_is_masked_in_parts(monkeypatch, password):
    monkeypatch.setenv("https_proxy", f"http://me:{password}@127.0.0.1:9")
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    part = password.split("/")[0].replace("%20", " ")
    error = ValueError(f"1: http://me:{password}@127.0.0.1:9 has port '{part}'")
    assert first_line(error) == "1: http://***@127.0.0.1:9 has port '***'"
