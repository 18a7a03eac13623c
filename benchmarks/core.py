"""SFDL on `ytc_shaped` (simulated video) against SPAMS and the bare matrix products, on two cores.

python benchmarks/core.py [--seed N] [--only train code identify workers cores start]
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
from common import CORES, first_split, show, spams_training, timed

from sfdl_dask import SFDL, sparse_code
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.runtime.cluster import local_cluster
from sfdl_dask.runtime.tasks import inline
from sfdl_dask.runtime.threads import one_blas_thread

ALPHA = 0.025
PARTS = ("train", "code", "identify", "workers", "cores", "start")


def fit(sets, iterations=10):
    return SFDL.paper(n_atoms=35, max_iter=iterations, tol=0).fit(sets)


def fit_on_workers(sets, rounds=5):
    """Median seconds on one worker and on two. They take turns, since a machine's speed drifts."""

    def seconds(client, iterations=10):
        with client.as_current():
            return timed(lambda: fit(sets, iterations))[0]

    with local_cluster(1) as one, local_cluster(CORES) as two:
        seconds(one, 1), seconds(two, 1)  # imports, and compiled kernels from the disk
        return np.median([(seconds(one), seconds(two)) for _ in range(rounds)], axis=0)


def lone_fit(seed):
    sets = first_split("ytc_shaped", seed)[0]
    with inline():
        fit(sets, 1)
        return timed(lambda: fit(sets))[0]


def best_speed_up(seed, rounds=3):
    """What two cores can give: two fits that share nothing, at once, against one alone."""
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(lone_fit, [seed] * CORES))
        return np.median([
            CORES * pool.submit(lone_fit, seed).result() / max(pool.map(lone_fit, [seed] * CORES))
            for _ in range(rounds)
        ])  # fmt: skip


def compare_coding(signals, dictionaries):
    import spams

    for name, atoms in dictionaries.items():
        columns = np.asfortranarray(signals.T), np.asfortranarray(atoms.T)
        theirs, peer = timed(
            lambda c=columns: spams.lasso(c[0], D=c[1], lambda1=ALPHA, numThreads=CORES).T, 3
        )
        ours, codes = timed(lambda a=atoms: sparse_code(signals, a, ALPHA), 3)
        values = [
            0.5 * ((signals - c @ atoms.astype(float)) ** 2).sum()
            + ALPHA * np.abs(c.data).sum(dtype=float)
            for c in (codes, peer)
        ]
        print(f"{name}: sparse_code {ours:.2f} s, spams.lasso {theirs:.2f} s")
        show("  time ratio", ours / theirs)
        show("  relative excess of the objective", values[0] / values[1] - 1)


def compare_identification(model, probes, features):
    frames, bases = features.read(as_sets(probes)), model.fitted["bases"]

    def products(start):
        frames[start : start + 1024] @ model.projection_.T @ bases.T

    with one_blas_thread(), ThreadPoolExecutor(CORES) as pool:
        floor, _ = timed(lambda: list(pool.map(products, range(0, len(frames), 1024))), 5)
    seconds, _ = timed(lambda: model.predict(probes), 5)
    print(f"identify {len(frames):,} frames: {seconds:.3f} s, bare products {floor:.3f} s")
    show("  time ratio", seconds / floor)


def time_starts():
    script = (
        "import time, numpy as np; from sfdl_dask import SFDL; t = time.perf_counter();"
        "x = np.random.default_rng(0).integers(0, 256, (3, 9, 30, 30), dtype=np.uint8);"
        "SFDL.paper().fit(x, [0, 1, 2]).predict(x); print(time.perf_counter() - t)"
    )
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache}
        for name in ("compiling the kernels, once an installation", "loading them, once a process"):
            seconds = float(subprocess.check_output([sys.executable, "-c", script], env=env))
            print(f"{name}: {seconds:.1f} s")

    def start_and_stop():
        with local_cluster(CORES):
            pass

    print(f"starting and stopping two workers: {timed(start_and_stop)[0]:.1f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    if "start" in args.only:
        time_starts()
    training, probes = first_split("ytc_shaped", args.seed)
    first = fit(training, 0)
    fit(training, 1)
    on_threads, model = timed(lambda: fit(training), 3 if "train" in args.only else 1)
    features = Features(**model.fitted["features"])
    frames = features.read(as_sets(training))
    projected = frames @ first.projection_.T
    dictionaries = {"singular vectors": first.fitted["atoms"], "SFDL's": model.fitted["atoms"]}
    print(f"{len(frames):,} frames, {len(model.fitted['atoms']):,} atoms")
    print(f"SFDL.paper() on threads: {on_threads:.2f} s")
    show("  J/N", model.history_["objective"][-1] / len(frames))

    if {"train", "workers"} & set(args.only):
        on_one, on_workers = fit_on_workers(training)
        print(f"SFDL.paper() on one worker: {on_one:.2f} s, on two: {on_workers:.2f} s")
        show("  speed-up", on_one / on_workers)
    if "cores" in args.only:
        print(f"two independent fits at once: {best_speed_up(args.seed):.2f} times one's rate")
    if "train" in args.only:
        theirs, dictionaries["SPAMS's"] = timed(lambda: spams_training(projected))
        print(f"spams.trainDL, 10 epochs: {theirs:.1f} s")
        show("  time ratio, threads", on_threads / theirs)
        show("  time ratio, workers", on_workers / theirs)
    if "code" in args.only:
        compare_coding(projected, dictionaries)
    if "identify" in args.only:
        compare_identification(model, probes, features)


if __name__ == "__main__":
    main()
