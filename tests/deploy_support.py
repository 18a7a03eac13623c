"""Processes, hosts and an S3 server for the tests of clusters. All end with their test."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

ROOT = Path(__file__).parents[1]
SERVERS = Path(os.environ.get("SFDL_SERVERS", ROOT / ".servers"))
SFDL = (sys.executable, "-m", "sfdl_dask")
S3_USER, S3_SECRET = "tester-7f3a", "s3cret-5d1e9c0b"
# Silence is taken for death after 30 s by default.
SOONER = {f"DASK_DISTRIBUTED__COMM__TIMEOUTS__{kind}": "12s" for kind in ("TCP", "CONNECT")}


def program(name, folder=None):
    """A server's path. CI installs the S3 server, so there its absence is a failure."""
    found = shutil.which(name, path=folder and SERVERS / folder / "bin")
    if not found:
        absent = pytest.fail if os.environ.get("CI") else pytest.skip
        absent(f"needs {name}, which deploy/install-servers.sh installs")
    return found


def eventually(condition, seconds=120, interval=0.05):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(interval)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@dataclass
class Process:
    popen: subprocess.Popen
    logs: Path

    @property
    def out(self):
        return self.logs.with_suffix(".out").read_text()

    @property
    def err(self):
        return self.logs.with_suffix(".err").read_text()

    def wait(self, seconds=180):
        return self.popen.wait(seconds)

    def until(self, condition, seconds=120, interval=0.05):
        """Wait for a condition that only this process can bring about."""

        def checked():
            ended = self.popen.poll() is not None
            value = condition()
            assert value or not ended, self.err
            return value

        return eventually(checked, seconds, interval)

    def family(self):
        root = psutil.Process(self.popen.pid)
        return [root, *root.children(recursive=True)]

    def listening(self):
        sockets = (s for process in self.family() for s in process.net_connections("inet"))
        return {tuple(s.laddr) for s in sockets if s.status in ("LISTEN", "NONE")}


class Host:
    """Starts commands, each in a process group of its own, with its output in files."""

    def __init__(self, folder, prefix=()):
        self.folder, self.prefix, self.started = folder, prefix, []
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "SFDL_"))}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env = inherited | {"PATH": path, "AWS_EC2_METADATA_DISABLED": "true"}

    def start(self, *command, cwd=None, **env):
        logs = self.folder / f"process-{uuid4().hex[:8]}"
        with logs.with_suffix(".out").open("w") as out, logs.with_suffix(".err").open("w") as err:
            popen = subprocess.Popen(
                [*map(str, (*self.prefix, *command))],
                stdin=subprocess.DEVNULL, stdout=out, stderr=err, cwd=cwd or self.folder,
                env=self.env | {name: str(value) for name, value in env.items()},
                start_new_session=True,
            )  # fmt: skip
        self.started.append(Process(popen, logs))
        return self.started[-1]

    def run(self, *command, status=0, seconds=180, **options):
        process = self.start(*command, **options)
        assert process.wait(seconds) == status or status is None, process.out + process.err
        return process

    def stop(self):
        for process in self.started:
            if process.popen.poll() is None:
                os.killpg(process.popen.pid, signal.SIGKILL)
                process.popen.wait()


class Network:
    """Hosts in network namespaces on one bridge, with no route to anywhere else. Needs root."""

    def __init__(self, folder):
        program("ip")
        self.folder, self.hosts, self._tag = folder, {}, f"sfdl-{uuid4().hex[:6]}"
        self._names = folder / "hosts"
        self._names.write_text("127.0.0.1 localhost\n")
        self._ip("netns", "add", self._tag)
        self._switch("link", "add", "bridge0", "up", "type", "bridge")

    def _ip(self, *args):
        return subprocess.run(["ip", *args], check=True, text=True, capture_output=True).stdout

    def _switch(self, *args):
        self._ip("-n", self._tag, *args)

    def add(self, name):
        """A host with that name, by which the others can reach it."""
        number, space = len(self.hosts) + 1, f"{self._tag}-{name}"
        enter = 'mount --bind "$1" /etc/hosts && hostname "$2" && shift 2 && exec "$@"'
        prefix = ("ip", "netns", "exec", space, "unshare", "--uts", "sh", "-c", enter, "-")
        self._ip("netns", "add", space)
        host = self.hosts[name] = Host(self.folder, (*prefix, self._names, name))
        host.ip, host.port, host.space = f"10.77.0.{number}", f"port{number}", space
        self._switch("link", "add", host.port, "type", "veth", "peer", "eth0", "netns", space)
        self._switch("link", "set", host.port, "master", "bridge0", "up")
        self._ip("-n", space, "address", "add", f"{host.ip}/24", "dev", "eth0")
        for link in ("lo", "eth0"):
            self._ip("-n", space, "link", "set", link, "up")
        with self._names.open("a") as names:
            names.write(f"{host.ip} {name}\n")
        return host

    def cut_off(self, host):
        """Its packets vanish, and neither side is told."""
        self._switch("link", "set", host.port, "nomaster")

    def processes(self, host):
        return [int(pid) for pid in self._ip("netns", "pids", host.space).split()]

    def listening(self, host):
        """(address, port) of each socket that listens on a host."""
        lines = self._ip("netns", "exec", host.space, "ss", "-Hltun").splitlines()
        return {tuple(line.split()[4].rsplit(":", 1)) for line in lines}

    def kill_all(self, host):
        for pid in self.processes(host):  # daemons' children leave their process groups
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def close(self):
        for host in self.hosts.values():
            host.stop()
            self.kill_all(host)
            self._ip("netns", "delete", host.space)
        self._ip("netns", "delete", self._tag)


def start_s3(host, ip):
    """MinIO with the bucket `faces`. Gives its clients' variables, and the bucket's folder."""
    bucket, port = host.folder / "minio" / "faces", free_port()
    bucket.mkdir(parents=True)
    server = host.start(
        program("minio", "s3"), "server", bucket.parent, "--address", f"{ip}:{port}",
        HOME=host.folder, MINIO_ROOT_USER=S3_USER, MINIO_ROOT_PASSWORD=S3_SECRET,
        MINIO_BROWSER="off", MINIO_UPDATE="off",
    )  # fmt: skip
    server.until(lambda: "API:" in server.out + server.err)
    return {
        "AWS_ENDPOINT_URL": f"http://{ip}:{port}",
        "AWS_ACCESS_KEY_ID": S3_USER,
        "AWS_SECRET_ACCESS_KEY": S3_SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }, bucket


def copy(host, source, target):
    """Copy a folder to or from S3, as a host sees it."""
    call = "get" if str(source).startswith("s3://") else "put"
    code = f"import s3fs, sys; s3fs.S3FileSystem().{call}(*sys.argv[1:], recursive=True)"
    host.run(sys.executable, "-c", code, source, target)


def write_sweep(folder, store, points=2):
    """A grid.toml of three cells for each point."""
    (folder / "grid.toml").write_text(f"""stores = ['{store}']
        [[method]]
        name = "sfdl"
        preset = "paper"
        set = {{ n_atoms = 3, n_components = 8, frame_size = "8x8", tol = 0, max_iter = 3 }}
        grid = {{ graph_weight = {json.dumps([(i + 1) / 4 for i in range(points)])} }}""")
    return folder / "grid.toml"


def assert_as_undisturbed(results, grid, store):
    """Every figure equals, bit for bit, that of the same sweep on this process's threads."""
    from sfdl_dask import open_results, sweep

    found, expected = open_results(results), sweep(grid, f"{results}-again", stores=[store])
    assert set(found.status.values) == {"done"}
    for name in ("key", "accuracy", "score", "objective"):
        assert found[name].equals(expected[name]), name
