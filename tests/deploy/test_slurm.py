"""Both Slurm routes against a real Slurm, whose nodes are network namespaces."""

import os
import signal
from contextlib import suppress

import psutil
import pytest
from deploy_support import (
    ROOT,
    SFDL,
    SOONER,
    assert_as_undisturbed,
    eventually,
    program,
    write_sweep,
)

pytestmark = pytest.mark.servers

POINTS = 24
CONFIGURATION = """
ClusterName=sfdl
SlurmctldHost=node
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=2
SlurmdParameters=config_overrides
ReturnToService=2
SlurmdTimeout=15
NodeName={nodes} CPUs={cores} RealMemory=8000
PartitionName=short Nodes=ALL Default=YES State=UP
"""


class Slurm:
    """`node` controls, and is where users type. It also computes, unless `others` do."""

    def __init__(self, network, others=(), cores=4):
        self.network, self.node = network, network.add("node")
        self.nodes = {name: network.add(name) for name in others} or {"node": self.node}
        self.folder = folder = network.folder / "slurm"
        folder.mkdir()
        text = CONFIGURATION.format(folder=folder, nodes=",".join(self.nodes), cores=cores)
        (folder / "slurm.conf").write_text(text)
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # v2 needs systemd
        for host in network.hosts.values():
            host.env |= SOONER | {"SLURM_CONF": str(folder / "slurm.conf")}
        self.node.run(program("mungekey"), "--keyfile", folder / "munge.key")
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        munge = self.node.start(
            "munged", "--foreground", "--force",
            *(f"--{option}={folder}/munge.{name}" for option, name in files.items()),
        )  # fmt: skip
        munge.until((folder / "munge.socket").exists)
        controller = self.node.start(program("slurmctld"), "-D")
        for host in self.nodes.values():
            host.start(program("slurmd"), "-D")
        controller.until(
            lambda: self.node.run("sinfo", "-ho%T", status=None).out == "idle\n", 60, 1
        )

    def jobs(self, columns="State"):
        listed = self.node.run("squeue", "-h", "--states=all", "--sort=i", f"--Format={columns}")
        return [" ".join(line.split()) for line in listed.out.splitlines()]

    def freeze_workers(self):
        """However quick the machine is, the sweep is then unfinished when time runs out."""
        for pid in self.network.processes(self.node):
            with suppress(psutil.NoSuchProcess):
                command = psutil.Process(pid).cmdline()
                if any("forkserver" in word for word in command):
                    os.kill(pid, signal.SIGSTOP)

    def lose(self, name):
        """As in a power cut: nothing on the node says goodbye."""
        self.network.cut_off(self.nodes[name])
        self.network.kill_all(self.nodes[name])


@pytest.fixture
def slurm(network):
    return Slurm(network)


def cells(folder):
    return len(list(folder.glob("results/cells/*.json")))


def cluster_file(folder, **changes):
    keys = {"cores": 2, "memory": "2GB", "walltime": "00:01:00", "queue": "short"}
    keys |= {"account": "vision", "interface": "eth0", "folder": "job logs"} | changes
    (folder / "cluster.toml").write_text("\n".join(f"{k} = {v!r}" for k, v in keys.items()))
    return folder / "cluster.toml"


def test_a_sweep_outlives_three_time_limits_of_its_workers_jobs(slurm, store, tmp_path):
    grid, file = write_sweep(tmp_path, store, POINTS), cluster_file(tmp_path, walltime="10m")
    sweep = slurm.node.start(*SFDL, "sweep", grid, "results", "--cluster", file)
    for job in (1, 2, 3):
        before = cells(tmp_path)
        sweep.until(lambda before=before: cells(tmp_path) > before)
        slurm.freeze_workers()
        assert cells(tmp_path) < 3 * POINTS
        *_, running = slurm.jobs("JobID,Partition,Account,NumCPUs,MinMemory,TimeLimit")
        number, *asked = running.split()
        assert asked == ["short", "vision", "2", "2G", "10:00"]
        assert slurm.network.listening(slurm.node) and all(
            ip in (slurm.node.ip, "127.0.0.1") or port in ("6817", "6818")  # Slurm's own
            for ip, port in slurm.network.listening(slurm.node)
        )
        slurm.node.run("scontrol", "update", f"JobId={number}", "EndTime=now+1")
        eventually(lambda job=job: slurm.jobs().count("TIMEOUT") == job, 120, 1)
    assert sweep.wait() == 0, sweep.err
    eventually(lambda: slurm.jobs()[3:] in (["CANCELLED"], ["COMPLETED"]), 60, 1)
    assert all("tls://" in log.read_text() for log in tmp_path.glob("job logs/*.log"))
    assert {path.suffix for path in tmp_path.glob("job logs/*")} == {".log"}  # no key is left
    assert_as_undisturbed(tmp_path / "results", grid, store)


def test_a_sweep_spans_three_time_limits_of_one_allocation(slurm, store, tmp_path):
    grid = write_sweep(tmp_path, store, POINTS)
    slurm.node.run(
        "sbatch", "--cpus-per-task=2", "--mem=4G", "--time=1", "--signal=B:USR1@15",
        ROOT / "deploy" / "slurm.sbatch", "sweep", grid, "results",
    )  # fmt: skip
    log = tmp_path / "slurm-1.out"
    for _ in range(3):
        before = cells(tmp_path)
        eventually(lambda before=before: cells(tmp_path) > before, 180)
        slurm.freeze_workers()
        assert cells(tmp_path) < 3 * POINTS
        restarts = slurm.jobs("RestartCnt")
        eventually(lambda restarts=restarts: slurm.jobs("RestartCnt") != restarts, 90, 1)
    eventually(lambda: slurm.jobs()[0] in ("COMPLETED", "FAILED", "TIMEOUT"), 180, 1)
    assert slurm.jobs() == ["COMPLETED"], log.read_text()
    assert log.read_text().count("Run the same command again") >= 3
    assert not list(tmp_path.glob(".sfdl-*"))
    assert_as_undisturbed(tmp_path / "results", grid, store)


def test_refused_and_failing_jobs_are_reported_and_waiting_ones_cancelled(slurm, store, tmp_path):
    long = "--preset=paper", "--set=max_iter=5000"  # a short fit would not wait for workers
    train = ("sfdl", "train", store, "model.zarr", *long, "--cluster")
    refused = slurm.node.run(*train, cluster_file(tmp_path, queue="shrot"), status=2)
    assert "invalid partition" in refused.err.lower() and "Traceback" not in refused.err

    broken = cluster_file(tmp_path, setup=["echo no such module >&2; exit 1"])
    failed = slurm.node.run(*train, broken, status=2, seconds=60)
    assert "no such module" in failed.err and "Traceback" not in failed.err

    idle = slurm.node.run(*train, cluster_file(tmp_path, setup=["exit 0"]), status=2, seconds=60)
    assert "ended as COMPLETED" in idle.err  # and not submitted again for ever

    held = slurm.node.start(*train, cluster_file(tmp_path, jobs=2, directives=["--hold"]))
    held.until(lambda: "Submitted 2" in held.err)
    held.popen.send_signal(signal.SIGINT)
    assert held.wait(30) == 75 and "Traceback" not in held.err
    assert slurm.jobs() == ["FAILED", "COMPLETED", "CANCELLED", "CANCELLED"]


@pytest.mark.parametrize("requeue", ["--requeue", "--no-requeue"])
def test_a_job_that_loses_its_node_is_replaced_on_another(requeue, network, store, tmp_path):
    slurm, grid = Slurm(network, ["first", "second"], cores=1), write_sweep(tmp_path, store, POINTS)
    file = cluster_file(tmp_path, cores=1, walltime="10m", directives=[requeue])
    sweep = slurm.node.start(*SFDL, "sweep", grid, "results", "--cluster", file)
    sweep.until(lambda: cells(tmp_path))
    slurm.lose("first")
    assert cells(tmp_path) < 3 * POINTS and slurm.jobs("NodeList") == ["first"]
    assert sweep.wait(300) == 0, sweep.err
    earlier = ["NODE_FAIL"] * (requeue == "--no-requeue")  # or else Slurm itself starts it again
    eventually(lambda: slurm.jobs() in ([*earlier, "CANCELLED"], [*earlier, "COMPLETED"]), 60, 1)
    assert slurm.jobs("NodeList")[-1] == "second"
    assert_as_undisturbed(tmp_path / "results", grid, store)


@pytest.mark.parametrize("lost", ["a", "b"])
def test_an_allocation_of_two_nodes_loses_one(lost, network, store, tmp_path):
    """Node a runs the command too. The job starts again with the spare node, and continues."""
    slurm, grid = Slurm(network, "abc", cores=1), write_sweep(tmp_path, store, POINTS)
    slurm.node.run(
        "sbatch", "--nodes=2", "--cpus-per-task=1", "--mem=4G", "--time=10",
        ROOT / "deploy" / "slurm.sbatch", "sweep", grid, "results",
    )  # fmt: skip
    log = tmp_path / "slurm-1.out"
    eventually(lambda: cells(tmp_path) and log.read_text().count("Registered to") == 2, 180)
    slurm.lose(lost)
    assert cells(tmp_path) < 3 * POINTS
    eventually(lambda: slurm.jobs()[0] in ("COMPLETED", "FAILED", "NODE_FAIL"), 300, 1)
    assert slurm.jobs("State,RestartCnt") == ["COMPLETED 1"], log.read_text()
    assert not list(tmp_path.glob(".sfdl-*"))  # no key is left
    assert_as_undisturbed(tmp_path / "results", grid, store)
