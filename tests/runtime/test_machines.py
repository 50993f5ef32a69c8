"""A home that can't be written, and a network that does not answer."""

import http.server
import os
import socket
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import huggingface_hub.constants
import pytest

from fairjax._runtime import storage
from fairjax.datasets import image_sets, raw
from fairjax.errors import InputError
from fairjax.fair.deep.nets import pretrained


def test_without_a_cache_a_folder_still_comes(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")  # Not even root can make a folder in a file.
    monkeypatch.setenv("FAIRJAX_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert storage.lasting("a") is None and storage.folder("a").is_dir()


def test_trees_work_where_numba_has_nowhere_to_cache(tmp_path):
    (tmp_path / "file").write_text("")
    nowhere = str(tmp_path / "file" / "home")
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    env |= {"HOME": nowhere, "NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator"}
    tree = Path(__file__).parents[1] / "released" / "version_1" / "tree"
    (tmp_path / "g.csv").write_text("from,to,n\n007,=sum,1\nNA,\"Zoë, 'Z'\",1\ne,e,1\n")
    command = sys.executable, "-m", "fairjax.cli", "cost", tmp_path / "g.csv", tree
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.stdout == "4\n", done.stderr


@pytest.fixture
def silent(monkeypatch):
    """The address of a server of our own that never answers."""
    monkeypatch.setattr(raw, "_TIMEOUT", 0.2)
    monkeypatch.setattr(pretrained, "_TIMEOUT", 0.2)
    monkeypatch.setenv("no_proxy", "*")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/"


def test_a_missing_download_says_what_to_fetch_and_where_to_put_it(silent, tmp_path, monkeypatch):
    monkeypatch.delenv("FAIRJAX_RAW_DIR", raising=False)
    monkeypatch.setenv("FAIRJAX_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(raw._URLS, "mnist", silent)
    with pytest.raises(
        InputError, match=r"train-images-idx3-ubyte\.gz.* in \$FAIRJAX_RAW_DIR/mnist"
    ):
        image_sets.reversed_mnist()
    monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda *_, **__: silent)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("tried"))
    with pytest.raises(InputError, match=r"model\.safetensors from .* config\.resnet\.weights"):
        pretrained.RESNET.load("nobody/nothing")


def test_a_download_goes_through_a_proxy_and_is_kept(tmp_path, monkeypatch):
    asked = []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"6 " + b"0 " * 256 + b"\n")

    monkeypatch.delenv("FAIRJAX_RAW_DIR", raising=False)
    monkeypatch.setenv("FAIRJAX_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(raw._URLS, "usps", "http://publisher.invalid/")
    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        proxy = urllib.request.ProxyHandler({"http": f"http://127.0.0.1:{server.server_port}"})
        monkeypatch.setattr(urllib.request, "_opener", urllib.request.build_opener(proxy))
        assert raw.usps()[1].tolist() == raw.usps()[1].tolist() == [6]
    assert asked == ["http://publisher.invalid/zip.train.gz"]


def test_weights_in_our_own_cache_need_no_network(tmp_path, monkeypatch):
    (tmp_path / "file").write_text("")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "file" / "hub"))
    monkeypatch.setattr(
        huggingface_hub, "get_hf_file_metadata", lambda *_, **__: pytest.fail("asked")
    )
    monkeypatch.setenv("FAIRJAX_CACHE_DIR", str(tmp_path))
    kept = tmp_path / "weights" / "models--a--b" / "snapshots" / ("0" * 40) / "model.safetensors"
    kept.parent.mkdir(parents=True)
    kept.write_bytes(b"")
    assert pretrained.download("a/b", "0" * 40, "") == kept


def test_a_reader_that_leaves_early_is_no_error():
    table = Path(__file__).parents[2] / "examples" / "segments.csv"
    command = "-m", "fairjax.cli", "audit", table, "--cluster=segment", "--sensitive=sex"
    process = subprocess.Popen(
        [sys.executable, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.close()
    with process:
        assert (process.stderr.read(), process.wait()) == (b"", 0)
