"""Downloads, from a local imitation of the hub."""

import hashlib
import json
import re
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest


@pytest.fixture
def hub(checkpoint, tmp_path, start):
    # By a file's name: the status that replaces its answer, and the size that replaces its own.
    requests, config, statuses, sizes = [], {}, {}, {}
    further = {}  # Files besides the checkpoint's.

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.command, self.path))
            path = checkpoint / self.path.rpartition("/")[2]
            if status := 403 if "/me/forbidden/" in self.path else statuses.get(path.name):
                self.send_error(status)
                return b""
            known = self.path.startswith(("/me/small/resolve/", "/me/mirrored/resolve/"))
            found = known and (path.name in further or path.is_file())
            content = (further.get(path.name) or path.read_bytes()) if found else b""
            if path.name == "config.json" and found:
                content = json.dumps(json.loads(content) | config).encode()
            self.send_response(200 if found else 404)
            if not found and not self.path.startswith("/me/mirrored/"):
                self.send_header("X-Error-Code", "EntryNotFound" if known else "RepoNotFound")
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(sizes.get(path.name, len(content))))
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
        yield SimpleNamespace(
            generate=generate,
            requests=requests,
            config=config,
            statuses=statuses,
            sizes=sizes,
            further=further,
        )
        server.shutdown()


def test_a_mirror_may_lack_a_listing_and_answer_with_a_plain_404(hub, tmp_path):
    assert hub.generate("me/mirrored")[0] == 0
    hub.requests.clear()
    assert hub.generate("me/mirrored")[::2] == (0, "")
    assert not [path for method, path in hub.requests if method == "GET" and "resolve" in path]
    assert not list(tmp_path.rglob(".no_exist"))


def test_weights_that_were_absent_once_are_found_later(hub, tmp_path):
    hub.statuses["model.safetensors"] = 404
    assert "has no model.safetensors" in hub.generate("me/mirrored")[2]
    assert not list(tmp_path.rglob(".no_exist"))
    hub.statuses.clear()
    # Another program's note is doubted too.
    note = tmp_path / "hub/models--me--mirrored/.no_exist" / ("a" * 40) / "model.safetensors"
    note.parent.mkdir(parents=True)
    note.touch()
    assert hub.generate("me/mirrored")[0] == 0
    assert hub.generate("me/mirrored", HF_HUB_OFFLINE="1")[0] == 0


@pytest.mark.parametrize("name", ["generation_config.json", "tokenizer_config.json"])
def test_a_file_that_cannot_be_had_is_named(hub, tmp_path, name):
    hub.statuses[name] = 503
    status, _, err = hub.generate("me/small")
    assert status == 1
    assert f"cannot download {name}" in err
    hub.statuses.clear()
    assert hub.generate("me/small")[0] == 0
    next(tmp_path.glob(f"hub/*/snapshots/*/{name}")).unlink()
    hub.statuses[name] = 503
    for offline in "01":
        assert f"loaded without {name}" in hub.generate("me/small", HF_HUB_OFFLINE=offline)[2]


@pytest.mark.parametrize("name", ["adapter_config.json", "special_tokens_map.json"])
def test_trying_again_does_not_skip_a_file_that_fails(hub, name):
    hub.statuses[name] = 503
    for _ in range(2):
        status, _, err = hub.generate("me/small")
        assert status == 1
        assert f"cannot download {name}" in err


def test_weights_beside_an_adapter_are_not_its_base(hub):
    described = {"peft_type": "LORA", "base_model_name_or_path": "me/base"}
    hub.further["adapter_config.json"] = json.dumps(described).encode()
    hub.further["adapter_model.safetensors"] = b"0"
    assert "model me/base is not a folder, and was not found" in hub.generate("me/small")[2]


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
        ({"vocab_size": 2**30, "hidden_size": 2**14}, ["--quantize=int4"], "need at least 18432."),
        ({}, ["--dtype=bfloat16", "--kv-dtype=float16"], "a kv_dtype of float16 needs"),
    ],
)
def test_what_cannot_be_loaded_is_refused_before_its_download(hub, config, flags, cause):
    hub.config.update(config, tie_word_embeddings=False)
    status, _, err = hub.generate("me/small", *flags)
    assert status == 1
    assert cause in err
    assert not [path for _, path in hub.requests if "safetensors" in path]


def test_f32_weights_that_fit_only_as_16_bits_are_not_downloaded(hub):
    meminfo = Path("/proc/meminfo").read_text()
    available = 1024 * int(re.search(r"MemAvailable:\s*(\d+)", meminfo)[1])
    weights = int(0.35 * available)
    hub.config.update(vocab_size=weights // (2 * 54), tie_word_embeddings=False)
    hub.sizes["model.safetensors"] = 4 * weights
    status, _, err = hub.generate("me/small")
    assert status == 1
    assert "weights need at least" in err
    assert not [path for method, path in hub.requests if method == "GET" and "safetensors" in path]
