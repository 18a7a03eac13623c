"""Workers in Slurm jobs, through dask-jobqueue, around a scheduler in this process."""

import logging
import os
import shlex
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.config
from distributed import Client, Scheduler, SchedulerPlugin

from sfdl_dask.errors import InputError, require
from sfdl_dask.runtime.cluster import dask_config as shared
from sfdl_dask.runtime.cluster.checks import ClusterError
from sfdl_dask.runtime.cluster.file import SlurmJobs
from sfdl_dask.runtime.cluster.tls import read_certificates, write_certificates
from sfdl_dask.runtime.stopping import uninterrupted
from sfdl_dask.runtime.storage import make_folder
from sfdl_dask.workarounds import import_jobqueue

logger = logging.getLogger(__name__)

# States of jobs that have ended. Slurm soon forgets such jobs, whose state is then "GONE".
_GIVEN_UP = {"FAILED", "CANCELLED", "DEADLINE"}
_EXPIRED = {"TIMEOUT", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY"}
_UNEXPLAINED = {"COMPLETED", "GONE"}  # worth replacing only if workers have been joining
_FIRST_POLL, _RAREST_POLL = 2.0, 30.0  # seconds


def _job_options(jobs: SlurmJobs, tls: Path) -> dict[str, Any]:
    """dask-jobqueue's options for jobs that run `sfdl worker`, as every other route does."""
    options = ["--workers", str(jobs.cores), "--memory", f"{jobs.memory // 10**6}MB"]
    options += ["--tls", str(tls), *(["--interface", jobs.interface] if jobs.interface else [])]

    def job_script(job: Any) -> str:
        command = shlex.join([sys.executable, "-m", "sfdl_dask", "worker", job.scheduler, *options])
        return "\n".join([job.shebang, job.job_header, *jobs.setup, f"exec {command}\n"])

    base = require("dask_jobqueue.slurm", "slurm").SLURMJob
    logs = str(jobs.folder).replace("%", "%%")
    return {
        "job_cls": type("WorkerJob", (base,), {"job_script": job_script}),
        "job_name": "sfdl-worker",
        "queue": jobs.queue,
        "account": jobs.account,
        "cores": jobs.cores,
        "processes": jobs.cores,
        "memory": jobs.memory,
        "walltime": str(jobs.walltime),
        "job_extra_directives": [f'--output="{logs}/%j.log"', *jobs.directives],
    }


def _without_users_jobqueue_file() -> dask.config.set:
    """A context in which jobqueue.yaml only supplies a queue and an account that our file lacks."""
    stock = dask.config.merge(*dask.config.defaults)["jobqueue"]["slurm"]
    kept = {key: dask.config.get(f"jobqueue.slurm.{key}", None) for key in ("queue", "account")}
    return dask.config.set({"jobqueue.slurm": stock | kept})


def _check_accepted(script: str) -> None:
    trial = subprocess.run(["sbatch", "--test-only"], input=script, text=True, capture_output=True)
    if trial.returncode:
        raise InputError(f"Slurm refuses the workers' job: {trial.stderr.strip()}")


def _states() -> dict[str, str] | None:
    """The state of each of the user's recent jobs, or None while Slurm does not answer."""
    command = ["squeue", "--me", "--all", "--states=all", "--noheader", "--format=%i %T"]
    unfiltered = {name: text for name, text in os.environ.items() if not name.startswith("SQUEUE_")}
    answer = subprocess.run(command, text=True, capture_output=True, env=unfiltered)
    return None if answer.returncode else dict(map(str.split, answer.stdout.splitlines()))


class _Joins(SchedulerPlugin):
    count = 0

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.count += 1


class _Supervisor(threading.Thread):
    """Replaces jobs that expire, and ends the run when all have failed."""

    def __init__(self, cluster: Any, jobs: SlurmJobs) -> None:
        super().__init__(daemon=True)
        self._cluster, self._jobs = cluster, jobs
        self._joins, self._joins_before = _Joins(), dict[str, int]()
        cluster.scheduler.add_plugin(self._joins)
        self._reported: set[str] = set()
        self._done = threading.Event()
        self.failure: str | None = None

    def run(self) -> None:
        pause = _FIRST_POLL
        while not self.failure and not self._done.wait(pause):
            if len(self._cluster.scheduler.workers) >= self._jobs.jobs * self._jobs.cores:
                pause = _FIRST_POLL
            elif (states := _states()) is not None:
                self._look_after(states)
                pause = min(1.25 * pause, _RAREST_POLL)
        if self.failure:
            self._cluster.shutdown_scheduler = False  # or it would call the closed one for 30 s
            self._cluster.sync(self._cluster.scheduler.close)  # the client stops waiting

    def stop(self) -> None:
        self._done.set()
        self.join()  # it may be submitting a job, which must be cancelled too

    def _look_after(self, states: dict[str, str]) -> None:
        jobs = list(self._cluster.workers.values())
        for job in jobs:
            state = states.get(job.job_id, "GONE")
            if job.job_id in self._reported or self._done.is_set():
                continue
            fruitless = self._joins.count == self._joins_before.get(job.name, 0)
            if state in _GIVEN_UP or (state in _UNEXPLAINED and fruitless):
                self._give_up(job, f"ended as {state}. {self._last_words(job.job_id)}")
            elif state in _EXPIRED | _UNEXPLAINED:
                self._joins_before[job.name] = self._joins.count
                try:
                    self._cluster.sync(job.start)
                except RuntimeError as error:
                    self._give_up(job, f"expired, and Slurm refuses another: {error}")

    def _give_up(self, job: Any, why: str) -> None:
        self._reported.add(job.job_id)
        message = f"Slurm job {job.job_id} {why}"
        if len(self._reported) < self._jobs.jobs:
            logger.warning(message)
        else:
            self.failure = f"No workers are left. {message}"

    def _last_words(self, job_id: str) -> str:
        log = self._jobs.folder / f"{job_id}.log"
        if not log.exists():
            return f"It left no log. Every node must see the folder {log.parent}."
        lines = log.read_text(errors="replace").strip().splitlines()[-3:]
        return "\n".join([f"The end of {log}:", *lines])


@contextmanager
def slurm_cluster(jobs: SlurmJobs) -> Iterator[Client]:
    """It does not wait for the jobs to start, and cancels them at the end."""
    jobqueue = import_jobqueue()
    if not shutil.which("sbatch"):
        raise InputError("--cluster needs Slurm's sbatch, which is not on this host's PATH.")
    host = shared.host_address(jobs.interface)
    make_folder(str(jobs.folder))
    with shared.settings(), shared.quiet() as level, ExitStack() as stack:
        stack.enter_context(_without_users_jobqueue_file())
        if not (tls := jobs.tls):
            tls = Path(stack.enter_context(TemporaryDirectory(prefix="tls-", dir=jobs.folder)))
            write_certificates(tls)
        with uninterrupted():  # or a job could be submitted and never cancelled
            cluster = jobqueue.SLURMCluster(
                **_job_options(jobs, tls),
                security=read_certificates(tls),
                scheduler_options={"host": host, **shared.scheduler_options()},
                silence_logs=level,
            )
            stack.enter_context(cluster)
            _check_accepted(cluster.job_script())
            client = stack.enter_context(Client(cluster))
            supervisor = _Supervisor(cluster, jobs)
            cluster.sync(_submit, cluster, jobs.jobs)
            supervisor.start()
            stack.callback(supervisor.stop)
        logger.warning("Submitted %d Slurm job(s), with logs in %s.", jobs.jobs, jobs.folder)
        try:
            yield client
        except BaseException as error:
            if supervisor.failure:
                raise ClusterError(supervisor.failure) from error
            raise


async def _submit(cluster: Any, count: int) -> None:
    cluster.scale(jobs=count)
    try:
        await cluster
    except RuntimeError as error:
        raise InputError(f"Slurm refuses a workers' job: {error}") from error
