"""The COX-S2V protocol on the simulated `cox_shaped`: time of each stage, memory and speed-up.

python benchmarks/cox.py [--workers 1 2] [--preset paper|default] [--people 1000]

Every run starts with an empty descriptor cache. Starting the cluster and loading the compiled
kernels are not timed.
"""

import argparse
import os
import tempfile
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import psutil
from common import CACHE, first_split, show, timed
from dask.utils import key_split
from distributed import get_task_stream

from sfdl_dask import SDA
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.methods.sda.solvers import descend
from sfdl_dask.methods.stages import resolve
from sfdl_dask.runtime.cluster import local_cluster
from sfdl_dask.runtime.tasks import compute
from sfdl_dask.runtime.threads import one_blas_thread


@contextmanager
def peak_memory():
    """The resident bytes of this process and its descendants together, sampled at 10 Hz."""
    samples, done = [], threading.Event()

    def sample():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        while not done.wait(0.1):
            with suppress(psutil.NoSuchProcess):
                samples.append(sum(process.memory_info().rss for process in family))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def first_people(sets, count):
    return sets.take(np.isin(sets.subjects, np.unique(sets.subjects)[:count]))


def load_kernels():
    from sfdl_dask.kernels.linalg.eigen import eigh
    from sfdl_dask.methods.features.descriptors import DESCRIPTORS
    from sfdl_dask.methods.sda import matching, solvers  # noqa: F401

    eigh(np.eye(3, dtype=np.float32).T)
    for describe in DESCRIPTORS.values():
        describe(np.zeros((2, 64, 64), np.uint8))


def run(model, train, gallery, probes, workers):
    with tempfile.TemporaryDirectory(dir=CACHE) as cache, local_cluster(workers) as client:
        os.environ["SFDL_CACHE"] = cache
        load_kernels()
        client.run(load_kernels)
        with peak_memory() as memory, get_task_stream(client) as stream:
            fit, _ = timed(lambda: model.fit(train))
            match, scores = timed(lambda: model.match(gallery, probes))
    stages = Counter()
    for record in stream.data:
        for span in record["startstops"]:
            name = key_split(record["key"]) if span["action"] == "compute" else span["action"]
            stages[name] += span["stop"] - span["start"]
    print(f"\n{workers} worker(s): fit {fit:.1f} s, match {match:.1f} s, {len(stream.data)} tasks")
    for name, seconds in stages.items():
        print(f"  {name:26}{seconds:6.1f} worker-seconds")
    right = gallery.subjects[scores.argmax(axis=1)] == probes.subjects
    for kind in np.unique(probes.scenarios):
        print(f"  rank-1 on simulated {kind}: {100 * right[probes.scenarios == kind].mean():.1f}")
    show("  peak memory of all processes, GB", max(memory) / 1e9)
    return fit + match, scores


def time_steps():
    """A step of the descent on 400 features, for short and long videos."""
    rng = np.random.default_rng(0)
    for frames in (10, 1000):
        arrays = [rng.standard_normal((n, 400), np.float32) for n in (1, frames) * 50]
        sets = as_sets(arrays, np.arange(100) // 2, ["still", "video"] * 50)
        [moments] = compute([resolve(SDA.paper().plan(sets).inputs[1])])
        path = descend(moments.criterion(0.5), None, learning_rate=0.01)
        with one_blas_thread():
            seconds, _ = timed(partial(next, path), repeats=41)
        print(f"A descent step on {50 * frames:,} frames: {1e3 * seconds:.2f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", nargs="*", type=int, default=[1, 2])
    parser.add_argument("--preset", choices=["paper", "default"], default="paper")
    parser.add_argument("--people", type=int, default=1000)
    args = parser.parse_args()
    train, test = map(as_sets, first_split("cox_shaped"))
    train = first_people(train, args.people * 3 // 10)
    test = first_people(test, args.people * 7 // 10)
    sides = test.take(test.scenarios == "still"), test.take(test.scenarios != "still")
    model = SDA.paper() if args.preset == "paper" else SDA()
    print(f"Predicted for the fit: {model.cost(train)}")
    time_steps()
    runs = {workers: run(model, train, *sides, workers) for workers in args.workers}
    if {1, 2} <= runs.keys():
        np.testing.assert_array_equal(runs[1][1], runs[2][1])
        show("\ntwo workers against one (equal scores)", runs[1][0] / runs[2][0])


if __name__ == "__main__":
    main()
