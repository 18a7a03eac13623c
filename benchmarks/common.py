"""What the benchmarks share: workloads as stores, timing, and the peers' common settings."""

import os
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from sources import VARIABLE, Public, Simulator
from workloads import build

from sfdl_dask import ingest, open_sets
from sfdl_dask.data.store.contents import is_store, read_record
from sfdl_dask.evaluation.protocols.design import Design

CACHE = Path(
    os.environ.get("SFDL_BENCHMARK_CACHE", Path(tempfile.gettempdir()) / "sfdl-benchmarks")
)
CORES = 2


def _is_built(store):
    return is_store(store) and "index" in read_record(store)


@cache
def workload_store(name, seed=0, or_simulated=False):
    """The path of a workload's store, which is built on first use.

    A benchmark of speed says `or_simulated`, and then runs without the public data sets too.
    """
    store, source = CACHE / f"{name}-{seed}.zarr", Public()
    if or_simulated and not (os.environ.get(VARIABLE) or _is_built(store)):
        print(f"{VARIABLE} is not set, so {name} shows the simulator's heads.", file=sys.stderr)
        store, source = CACHE / "simulator" / store.name, Simulator()
    if not _is_built(store):
        store.parent.mkdir(parents=True, exist_ok=True)
        np.savez(arrays := store.with_suffix(".npz"), **build(name, source, seed))
        ingest(arrays, store)
        arrays.unlink()
    return store


def ytf_design(or_simulated=False):
    """The YTF protocol on `ytf_shaped`."""
    store = workload_store("ytf_shaped", or_simulated=or_simulated)
    if not (pairs := store.with_suffix(".txt")).exists():
        pairs.write_text((Public if store.parent == CACHE else Simulator)().ytf_pairs(), "utf-8")
    return Design.of(store, pairs=pairs)


def first_split(name, seed=0):
    """A workload's training and test sets, as Datasets, for a benchmark of speed."""
    sets = open_sets(workload_store(name, seed, or_simulated=True))
    training = sets["splits"].to_numpy()[0]
    return sets.isel(set=training), sets.isel(set=~training)


def timed(function, repeats=1):
    """The median seconds of a call, and its last result."""
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - began)
    return float(np.median(seconds)), result


@cache
def product_rate(threads=CORES):
    """Float32 operations a second in a large matrix product."""
    from threadpoolctl import threadpool_limits

    matrix = np.random.default_rng(0).standard_normal((3000, 3000), np.float32)
    with threadpool_limits(threads):
        return max(2 * 3000**3 / timed(lambda: matrix @ matrix)[0] for _ in range(5))


def spams_training(projected, n_atoms=1645, epochs=10, batch=512):
    """`spams.trainDL` on projected frames: float32, both cores, its default batch size."""
    import spams

    return spams.trainDL(
        np.asfortranarray(projected.T, np.float32), K=n_atoms, lambda1=0.025, numThreads=CORES,
        batchsize=batch, iter=round(epochs * len(projected) / batch), verbose=False,
    ).T  # fmt: skip


def show(name, figure):
    print(f"{name}: {figure:.4g}", flush=True)
