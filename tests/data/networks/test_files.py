import hashlib
import os
import pickle
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from sfdl_dask import InputError
from sfdl_dask.data.networks import hub
from sfdl_dask.data.networks.files import Network, find_network, split_options
from sfdl_dask.data.networks.hub import NetworkUnavailable
from sfdl_dask.runtime.supplies import supplies
from sfdl_dask.runtime.tasks import compute, task

CONTENT = b"weights " * 1000
DIGEST = hashlib.sha256(CONTENT).hexdigest()
# The hub's client reads its settings on import, and a thread left behind must not hold up the exit.
FIND = f"""
from sfdl_dask.data.networks import files, hub
hub.PUBLISHED["sface"] = hub.PUBLISHED["sface"]._replace(digest={DIGEST!r})
hub.PATIENCE = float(__import__("sys").argv[1])
try:
    print(len(files.find_network("sface").read()))
except hub.NetworkUnavailable as error:
    print(error)
"""


@pytest.fixture
def mock_hub(tmp_path):
    """A hub on loopback. `find()` gives what another process makes of it."""
    ended = threading.Event()

    class Hub(BaseHTTPRequestHandler):
        content, status, hangs_on = CONTENT, 200, None
        requests = []  # noqa: RUF012

        def do_HEAD(self):
            is_file = self.path.endswith(".onnx")
            Hub.requests += [self.command] * is_file
            if self.command == self.hangs_on and is_file:
                return ended.wait()
            self.send_response(self.status if is_file else 404)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", hashlib.sha256(self.content).hexdigest())
            self.send_header("Content-Length", str(len(self.content)))
            self.end_headers()
            self.wfile.write(self.content * (self.command == "GET"))

        do_GET = do_HEAD

        def log_message(self, *args):
            pass

        @staticmethod
        def find(patience=60):
            env = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "SFDL_"))}
            env |= {
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "HF_HOME": str(tmp_path / "home"),
                "HF_HUB_ETAG_TIMEOUT": "1000000",
                "HF_HUB_DOWNLOAD_TIMEOUT": "1000000",
                "HF_HUB_DISABLE_TELEMETRY": "1",
                "no_proxy": "127.0.0.1",
            }
            command = [sys.executable, "-c", FIND, str(patience)]
            return subprocess.check_output(command, env=env, text=True, timeout=120).strip()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield Hub
        ended.set()
        server.shutdown()


def test_a_network_is_downloaded_once_and_again_if_its_copy_is_damaged(mock_hub, tmp_path):
    assert mock_hub.find() == str(len(CONTENT)) and mock_hub.requests == ["HEAD", "GET"]
    assert mock_hub.find() == str(len(CONTENT)) and len(mock_hub.requests) == 2
    next(tmp_path.rglob("*.onnx")).write_bytes(b"damaged")
    assert mock_hub.find() == str(len(CONTENT)) and mock_hub.requests.count("GET") == 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"content": b"other"}, "published SHA-256"),
        ({"status": 403}, "403"),
        ({"hangs_on": "HEAD"}, "sent nothing"),
        ({"hangs_on": "GET"}, "sent nothing"),
    ],
)
def test_a_failing_hub_gives_the_cause_and_the_remedy(mock_hub, fault, cause):
    for name, value in fault.items():
        setattr(mock_hub, name, value)
    said = mock_hub.find(patience=0.5 if "hangs_on" in fault else 60)
    assert cause in said and "set SFDL_NETWORKS" in said


@pytest.mark.slow
def test_the_real_client_downloads(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    small = hub.Published("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx", "")
    assert hub.cached(small) is None
    path = hub.download(small, again=False)
    assert hub.cached(small) == path and path.stat().st_size > 1e6


def test_a_folder_stands_in_for_the_hub(tmp_path, monkeypatch):
    sface = hub.PUBLISHED["sface"]._replace(digest=DIGEST)
    monkeypatch.setitem(hub.PUBLISHED, "sface", sface)
    monkeypatch.setenv("SFDL_NETWORKS", str(tmp_path))
    monkeypatch.setattr(hub, "download", None)
    with pytest.raises(NetworkUnavailable, match="is missing"):
        find_network("sface")
    (tmp_path / sface.file).write_bytes(CONTENT[:-1])
    with pytest.raises(NetworkUnavailable, match="SHA-256"):
        find_network("sface")
    (tmp_path / sface.file).write_bytes(CONTENT)
    assert find_network("sface") == Network("sface", DIGEST)


def test_a_file_is_known_by_its_digest(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.onnx").write_bytes(content := os.urandom(99))
    network = find_network("own.onnx:bgr")
    assert network.name == f"{tmp_path}/own.onnx:bgr" and network.threshold is None
    del supplies[network.digest]
    Path("own.onnx").write_bytes(b"another")
    with pytest.raises(NetworkUnavailable, match="has changed"):
        network.read()
    Path("moved").mkdir()
    Path("moved/own.onnx").write_bytes(content)
    monkeypatch.setenv("SFDL_NETWORKS", "moved")
    assert network.read() == content


def test_workers_need_neither_the_file_nor_its_bytes_in_a_task(client, tmp_path):
    (path := tmp_path / "own.onnx").write_bytes(content := str(time.time()).encode() * 9999)
    network = find_network(str(path))
    path.unlink()
    assert len(pickle.dumps(network)) < 500
    found = [task("read", Network.read, network), task("find", find_network, str(path))]
    assert compute(found) == [content, network]


def test_options_follow_the_path():
    assert split_options("C:/a:b/n.onnx") == ("C:/a:b/n.onnx", False, None)
    assert split_options("n.ONNX:-1..1:BGR") == ("n.ONNX", True, (-1, 1))
    for wrong in ("n.onnx:grb", "n.onnx:1..1", "n.onnx:"):
        with pytest.raises(InputError, match="Unknown option"):
            split_options(wrong)
