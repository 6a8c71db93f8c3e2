"""The real model's tests may skip in CI only while the hub is out of reach."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest
from infini.llm import Model
from support.checkpoints import require_real_model

SKIP = pytest.skip.Exception


@pytest.fixture
def hub(monkeypatch):
    """A hub that answers with its `status`, or hangs up without one. No model loads."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if server.status:
                self.send_response(server.status)
                self.send_header("Content-Length", "0")
                self.end_headers()

    def load(_model):
        raise OSError("the loader is broken")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/config.json"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_: url)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(Model, "load", load)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("ci", "status", "outcome"),
    [
        ("true", 200, OSError),
        ("true", 404, OSError),
        ("true", 503, SKIP),
        ("true", None, SKIP),
        ("", 200, SKIP),
    ],
)
def test_a_model_that_does_not_load(hub, monkeypatch, ci, status, outcome):
    hub.status = status
    monkeypatch.setenv("CI", ci)
    with pytest.raises((OSError, SKIP), match="the loader is broken") as caught:
        require_real_model("me/small")
    assert caught.type is outcome
