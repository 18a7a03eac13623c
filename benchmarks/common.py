"""What the benchmarks share: workloads as stores, timing, and the peers' common settings."""

import os
import runpy
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

from sfdl_dask import ingest, open_sets
from sfdl_dask.data.store.contents import is_store, read_record

SHARED = Path(os.environ.get("SFDL_SHARED", Path(__file__).parents[2] / "shared"))
CACHE = Path(
    os.environ.get("SFDL_BENCHMARK_CACHE", Path(tempfile.gettempdir()) / "sfdl-benchmarks")
)
CORES = 2


def workload_store(name, seed=0):
    """The path of a workload's store, which is built on first use."""
    store = CACHE / f"{name}-{seed}.zarr"
    if not (is_store(store) and "index" in read_record(store)):
        CACHE.mkdir(parents=True, exist_ok=True)
        arrays = store.with_suffix(".npz")
        np.savez(arrays, **runpy.run_path(str(SHARED / "workloads.py"))["load"](name, seed))
        ingest(arrays, store)
        arrays.unlink()
    return store


def first_split(name, seed=0):
    """A workload's training and test sets, as Datasets."""
    sets = open_sets(workload_store(name, seed))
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


def verdict(name, figure, *, at_most=None, at_least=None):
    """Print a figure beside its target."""
    met = figure <= at_most if at_least is None else figure >= at_least
    target = f"<= {at_most}" if at_least is None else f">= {at_least}"
    print(f"{name}: {figure:.4g} (target {target}: {'met' if met else 'MISSED'})", flush=True)
