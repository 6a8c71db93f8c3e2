"""Downloads, from a local imitation of the hub."""

import hashlib
import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture
def hub(checkpoint, tmp_path, start):
    requests, config = [], {}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            if self.path.startswith("/me/forbidden/"):
                self.send_error(403)
                return b""
            path = checkpoint / self.path.rpartition("/")[2]
            known = self.path.startswith(("/me/small/resolve/", "/me/mirrored/resolve/"))
            found = known and path.is_file()
            content = path.read_bytes() if found else b""
            if path.name == "config.json" and found:
                content = json.dumps(json.loads(content) | config).encode()
            self.send_response(200 if found else 404)
            if not found and not self.path.startswith("/me/mirrored/"):
                self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    def generate(model, *flags, **environment):
        process = start(
            *("generate", "Hi", "--json", "--max-new-tokens=3", "--model", model, *flags),
            **{
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "HF_HOME": str(tmp_path),
                "HF_HUB_CACHE": str(tmp_path / "hub"),
                "HF_HUB_OFFLINE": "0",
                "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
                "NO_PROXY": "127.0.0.1",
            }
            | environment,
        )
        out, err = process.communicate()
        return process.returncode, out.decode(), err.decode()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield SimpleNamespace(generate=generate, requests=requests, config=config)
        server.shutdown()


def test_a_mirror_may_answer_an_absent_file_with_a_plain_404(hub):
    assert hub.generate("me/mirrored")[0] == 0
    hub.requests.clear()
    assert hub.generate("me/mirrored")[0] == 0
    assert hub.requests == []


def test_a_download_shows_progress_and_is_not_repeated(hub, tmp_path):
    status, downloaded, err = hub.generate("me/small")
    assert status == 0
    assert "model.safetensors" in err
    hub.requests.clear()
    status, cached, err = hub.generate("me/small")
    assert (status, err, hub.requests) == (0, "", [])
    assert json.loads(cached)["token_ids"] == json.loads(downloaded)["token_ids"]

    # A cache that another program filled does not say which optional files the model lacks.
    shutil.rmtree(tmp_path / "hub" / "models--me--small" / ".no_exist")
    assert hub.generate("me/small", HF_HUB_OFFLINE="1")[::2] == (0, "")
    assert hub.requests == []
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        unreachable = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert hub.generate("me/small", HF_ENDPOINT=unreachable)[::2] == (0, "")


@pytest.mark.parametrize(("offline", "cause"), [("0", "not found"), ("1", "cannot be reached")])
def test_a_missing_model(hub, offline, cause):
    status, out, err = hub.generate("me/absent", HF_HUB_OFFLINE=offline)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "me/absent" in err
    assert cause in err


def test_a_refusal_names_its_status(hub):
    status, _, err = hub.generate("me/forbidden")
    assert status == 1
    assert "HTTP status 403" in err


@pytest.mark.parametrize(
    ("config", "flags", "cause"),
    [
        ({"vocab_size": 2**30, "hidden_size": 2**14}, [], "need at least 65536."),
        ({"vocab_size": 2**30, "hidden_size": 2**14}, ["--quantize=int4"], "need at least 16384."),
        ({}, ["--dtype=bfloat16", "--kv-dtype=float16"], "a kv_dtype of float16 needs"),
    ],
)
def test_what_cannot_be_loaded_is_refused_before_its_download(hub, config, flags, cause):
    hub.config.update(config, tie_word_embeddings=False)
    status, _, err = hub.generate("me/small", *flags)
    assert status == 1
    assert cause in err
    assert not [path for path in hub.requests if "safetensors" in path]
