"""The overheads of two local workers: ours (with TLS), and Dask's default LocalCluster's.

Each run is a new process. Usage: python benchmarks/cluster.py [REPEATS]
"""

import json
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

SOLVER = "sfdl_dask.methods.sfdl.paper.solver"


@contextmanager
def ours():
    from sfdl_dask.runtime.cluster import local_cluster
    from sfdl_dask.runtime.cluster.launch import warm_up

    warm_up(SOLVER)
    with local_cluster(2) as client:
        yield client


@contextmanager
def dask():
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as c, Client(c) as client:
        yield client


def measure(cluster):
    began = time.perf_counter()
    with cluster() as client:
        client.run(exec, f"import {SOLVER}")
        seconds = {"start, until both workers have the solver": time.perf_counter() - began}
        import numpy as np

        from sfdl_dask.runtime.tasks import add, compute, persist, spread, task, tree, wait

        rounds = []
        for _ in range(30):
            began = time.perf_counter()
            compute([tree("sum", add, [task("part", int) for _ in range(8)])])
            rounds.append(time.perf_counter() - began)
        seconds["eight empty tasks and their sum"] = statistics.median(rounds)
        rounds = []
        for _ in range(5):
            array, anchor = spread([task("array", np.ones, 100_000_000 // 8), task("anchor", int)])
            wait([array, anchor])
            began = time.perf_counter()
            compute([task("read", lambda _, far: len(far), anchor, array)])
            rounds.append(time.perf_counter() - began)
        seconds["100 MB from one worker to the other"] = statistics.median(rounds)
        persist(busy := [task("busy", time.sleep, 60) for _ in range(2)])
        time.sleep(0.2)
        began = time.perf_counter()
    del busy
    return seconds | {"stop, with both workers busy": time.perf_counter() - began}


def main(repeats):
    runs = {"ours": [], "dask": []}
    for _ in range(repeats):
        for name, found in runs.items():
            command = [sys.executable, __file__, name]
            found.append(
                json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
            )
    print("| Seconds | `--workers 2` | `LocalCluster` |\n|---|---|---|")
    for figure in runs["ours"][0]:
        medians = (statistics.median(run[figure] for run in found) for found in runs.values())
        print(f"| {figure} | {' | '.join(f'{median:.3f}' for median in medians)} |")


if __name__ == "__main__":
    argument = sys.argv[1] if sys.argv[1:] else "3"
    if argument.isdecimal():
        main(int(argument))
    else:
        print(json.dumps(measure({"ours": ours, "dask": dask}[argument])))
