"""Downloads of GGUF files, from a local imitation of the hub."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
from support.gguf_files import Type, save_small

pytestmark = pytest.mark.slow
# Its first bytes are far from all of it.
LONG = {"blk.1.nextn.eh_proj.weight": np.zeros((1024, 1024), np.float32)}
DRAFTING = {"llama.block_count": 2, "llama.nextn_predict_layers": 1}


@pytest.fixture
def hub(tmp_path, start):
    folder, fetched, offers = tmp_path / "repository", [], {"ranges", "listing"}
    folder.mkdir()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            found = re.fullmatch(r"/me/small/resolve/\w+/(.+)", self.path)
            headers, status, content = {"X-Repo-Commit": "a" * 40}, 200, b""
            if self.path.startswith("/api/models/me/small/tree/") and "listing" in offers:
                names = [str(path.relative_to(folder)) for path in folder.rglob("*.*")]
                tree = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]
                content = json.dumps(tree).encode()
            elif found and (folder / found[1]).is_file():
                content = (folder / found[1]).read_bytes()
                headers["ETag"] = hashlib.sha256(content).hexdigest()
                span = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
                if span and "ranges" in offers:
                    status, content = 206, content[int(span[1]) : int(span[2]) + 1]
                elif not span and self.command == "GET":
                    fetched.append(found[1])
            else:
                status, headers["X-Error-Code"] = 404, "EntryNotFound" if found else "RepoNotFound"
            self.server.requests += 1
            self.server.sent += len(content) * (self.command == "GET")
            self.send_response(status)
            for key, value in (headers | {"Content-Length": str(len(content))}).items():
                self.send_header(key, value)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    def generate(model, offline="0"):
        process = start(
            *("generate", "Hi", "--json", "--max-new-tokens=3", "--model", model),
            HF_ENDPOINT=f"http://127.0.0.1:{server.server_port}",
            HF_HOME=str(tmp_path),
            HF_HUB_CACHE=str(tmp_path / "hub"),
            HF_HUB_OFFLINE=offline,
            HF_HUB_DISABLE_IMPLICIT_TOKEN="1",
            NO_PROXY="127.0.0.1",
        )
        out, err = process.communicate()
        return json.loads(out)["token_ids"] if process.returncode == 0 else err.decode()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = server.sent = 0
        server.handle_error = lambda *_: None  # A client hangs up on more than it asked for.
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield SimpleNamespace(
            generate=generate, folder=folder, fetched=fetched, offers=offers, server=server
        )
        server.shutdown()


def test_only_the_wanted_type_is_downloaded_and_then_needs_no_network(hub):
    expected = hub.generate(save_small(hub.folder / "small-Q4_K.gguf"))
    assert len(expected) == 3
    save_small(hub.folder / "Q4_K_M/small-Q4_K_M.gguf", split_max_tensors=6)
    (hub.folder / "config.json").write_text("{}")
    assert hub.generate("me/small:q4_k_m") == expected
    assert hub.fetched == [f"Q4_K_M/small-Q4_K_M-0000{i}-of-00002.gguf" for i in (1, 2)]
    hub.server.requests = 0
    assert hub.generate("me/small:Q4_K_M") == expected
    assert hub.server.requests == 0
    assert "in the cache, and Hugging Face cannot be" in hub.generate("me/small:Q4_K", offline="1")
    assert hub.generate("me/small:Q4_K") == expected
    assert hub.fetched[2:] == ["small-Q4_K.gguf"]
    assert "no GGUF file of type Q8_0; it has Q4_K_M/small" in hub.generate("me/small:Q8_0")
    assert "has 2 GGUF models" in hub.generate("me/small")


def test_a_repository_with_one_model_needs_no_type(hub):
    save_small(hub.folder / "small.gguf")
    save_small(hub.folder / "mmproj-small.gguf")
    assert len(expected := hub.generate("me/small")) == 3
    assert hub.generate("me/small", offline="1") == expected
    assert hub.fetched == ["small.gguf"]
    assert "me/absent is not a folder, and was not found" in hub.generate("me/absent:Q4_K_M")


def test_a_named_file_needs_neither_a_listing_nor_ranges(hub):
    factors = {"rope_freqs.weight": np.array([1, 9, 90, 900], np.float32)}
    expected = hub.generate(save_small(hub.folder / "small.gguf", DRAFTING, LONG | factors))
    assert len(expected) == 3
    hub.offers.clear()
    assert hub.generate("me/small/small.gguf") == expected
    assert hub.generate("me/small/small.gguf", offline="1") == expected
    assert "has no other.gguf" in hub.generate("me/small/other.gguf")


@pytest.mark.parametrize(
    ("keys", "tensors", "cause"),
    [
        ({}, {"output.weight": (np.zeros((2, 110), np.uint8), Type.IQ3_S)}, "stored as IQ3_S"),
        ({"tokenizer.ggml.pre": "viking"}, {}, '"viking" is not supported'),
    ],
)
def test_what_is_not_supported_is_refused_from_the_headers(hub, keys, tensors, cause):
    save_small(hub.folder / "small-XS.gguf", DRAFTING | keys, LONG | tensors, split_max_tensors=12)
    assert cause in hub.generate("me/small:XS")
    assert hub.fetched == []
    assert hub.server.sent < 1 << 20
