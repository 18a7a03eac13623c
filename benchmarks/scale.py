"""One YTF fold of `SFDL.paper()` on `ytf_shaped` (simulated video).

python benchmarks/scale.py [--workers 2] [--memory 4GB] [--share 1.0] [--iterations 10] [--default]
"""

import argparse
import math
import resource
import time
from collections import Counter
from dataclasses import replace

import numpy as np
from common import product_rate, show, timed, ytf_design
from dask.utils import key_split
from distributed import get_task_stream

from sfdl_dask.methods.sfdl.paper.neighbors import find_neighbors
from sfdl_dask.methods.stages import Loop, resolve
from sfdl_dask.runtime.cluster import local_cluster
from sfdl_dask.runtime.progress import watching
from sfdl_dask.runtime.resources import check_fits
from sfdl_dask.runtime.tasks import compute, task, wait

LINK = 1.25e9  # bytes a second that the projection assumes for each worker: 10 Gbit/s
SERIAL = ("W-step", "J")


def peak_memory():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def bytes_sent(client):
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def rows_of(block, numbers):
    chosen = np.isin(block.numbers, numbers)
    return block.frames[chosen], block.labels[chosen]


def closest_others(block, frames, labels):
    closeness = np.where(labels[:, None] == block.labels, -1, frames @ block.frames.T)
    best = np.argsort(-closeness, axis=1)[:, :5]
    return np.take_along_axis(closeness, best, axis=1), block.numbers[best]


def recall(blocks, spectrum):
    """Of other-subject neighbours, on frames that the search was not tuned with."""
    sample = np.sort(np.random.default_rng(1).choice(blocks.bounds[-1], 500, replace=False))
    picked = compute(task("sample", rows_of, node, sample) for node in blocks.nodes)
    queries = [np.concatenate(part) for part in zip(*picked, strict=True)]
    parts = compute(task("exact", closest_others, node, *queries) for node in blocks.nodes)
    closeness, numbers = (np.hstack(part) for part in zip(*parts, strict=True))
    exact = np.take_along_axis(numbers, np.argsort(-closeness, axis=1)[:, :5], axis=1)
    found = np.concatenate([n.numbers for n in compute(find_neighbors(blocks, spectrum, (5, 5)))])
    return (exact[:, :, None] == found[sample, 1][:, None]).any(axis=2).mean()


def describe_iteration(stream, iterations, moved, driver_seconds, n_blocks, dictionary_bytes):
    counts, seconds = Counter(), Counter()
    for record in stream:
        name = key_split(record["key"])
        counts[name] += 1 / iterations
        for span in record["startstops"]:
            if span["action"] == "compute":
                seconds[name] += (span["stop"] - span["start"]) / iterations
    print(f"one iteration: {counts.total():.0f} tasks, {moved / 1e6:.0f} MB between workers")
    for name, spent in seconds.most_common():
        print(f"  {name:9} {counts[name]:5.0f} tasks {spent:7.2f} core-seconds")
    work, serial = seconds.total(), sum(seconds[name] for name in SERIAL)
    print(f"  serial fraction {serial / work:.2%}; scheduler and client {driver_seconds:.2f} s")
    print("projection, not a measurement:")
    for workers in (16, 64, 256):
        # Each kind of task runs in waves. G is gathered, and D sent out, along trees of 8.
        waves = sum(seconds[n] / counts[n] * math.ceil(round(counts[n]) / workers) for n in counts)
        network = (8 + 4 + math.log2(min(workers, n_blocks))) * dictionary_bytes / LINK
        predicted = max(waves + network, driver_seconds)
        print(f"  {workers} workers: {predicted:.2f} s, {work / workers / predicted:.0%} efficient")


def stage_named(stage, name):
    if getattr(stage, "name", None) == name:
        return stage
    return next(filter(None, (stage_named(s, name) for s in getattr(stage, "inputs", ()))), None)


def train_in_stages(model, sets, client):
    plan, known = model.plan(sets), {}
    loop = next(stage for stage in plan.inputs if isinstance(stage, Loop))
    seconds, _ = timed(lambda: wait([resolve(stage_named(plan, "spectrum"), known)]))
    print(f"reading and XᵀX: {seconds:.1f} s")
    graph_seconds, _ = timed(lambda: wait(resolve(stage_named(plan, "graph"), known).edges))
    print(f"graph: {graph_seconds:.1f} s")
    print(f"start: {timed(lambda: wait(resolve(loop.inputs[0], known).codes))[0]:.1f} s")
    before = bytes_sent(client), time.process_time()
    with get_task_stream(client) as stream:
        seconds, state = timed(lambda: resolve(loop, known))
    print(f"iterations: {seconds / loop.until:.2f} s each")
    moved, driver = (np.array([bytes_sent(client), time.process_time()]) - before) / loop.until
    model.adopt(resolve(plan, known), sets)
    non_zeros = sum(compute(task("count", lambda a: a.matrix.nnz, a) for a in state.codes))
    print(f"non-zeros a frame: {non_zeros / sets.sizes.sum():.0f}")
    size = model.fitted["atoms"].nbytes
    describe_iteration(stream.data, loop.until, moved, driver, len(state.codes), size)
    return graph_seconds, [known[stage_named(plan, name).key] for name in ("frames", "spectrum")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="4GB", help="of each worker")
    parser.add_argument("--share", type=float, default=1, help="of the training people")
    parser.add_argument("--iterations", type=int, default=10)
    parser.add_argument("--train-only", action="store_true")
    parser.add_argument("--default", action="store_true", help="SFDL(): time, memory, accuracy")
    args = parser.parse_args()
    design = ytf_design(or_simulated=True)
    trial = design.trial(0)
    people = np.random.default_rng(0).permutation(np.unique(trial.train.subjects))
    sets = trial.train.take(np.isin(trial.train.subjects, people[: int(args.share * len(people))]))
    model = design.estimator("sfdl", "paper", {"n_atoms": 40, "tol": 0})
    model = (design.estimator("sfdl") if args.default else model).set_params(
        max_iter=args.iterations
    )
    rate, n, cost = product_rate(args.workers), sets.sizes.sum(), model.cost(sets)

    def log(label, done, total, detail):
        if total:
            print(f"  {time.perf_counter() - began:6.1f} s  {label} {done}: {detail}", flush=True)

    with local_cluster(args.workers, args.memory) as client, watching(log):
        workers, began = set(client.nthreads()), time.perf_counter()
        check_fits(cost)
        if args.default:
            model.adopt(resolve(model.plan(sets, only_compares=trial.only_compares)), sets)
        else:
            graph_seconds, searched = train_in_stages(model, sets, client)
        trained = time.perf_counter() - began
        print(f"training: {trained:.1f} s, predicted {cost.seconds / args.workers:.1f} s")
        if not args.train_only:
            print(f"verification accuracy: {trial.test(model).metrics['accuracy']:.3f}")
        seconds, peak = time.perf_counter() - began, max(client.run(peak_memory).values())
        print(f"workers restarted: {len(workers - set(client.nthreads()))}")
        print(f"peak memory: worker {peak / 1e9:.2f} GB, client {peak_memory() / 1e9:.2f} GB")
        error = abs(cost.peak(args.workers) / peak - 1)
        show(f"error of the predicted {cost.peak(args.workers) / 1e9:.2f} GB", error)
        print(f"{n:,} frames: {seconds:.0f} s in all")
        if args.default or args.train_only:
            return
        show("recall of other-subject neighbours", recall(*searched))
        with_sild = replace(trial, scoring="sild").test(model).metrics["accuracy"]
        print(f"verification accuracy with SILD: {with_sild:.3f}")

    (k, d), atoms = model.projection_.shape, len(model.fitted["atoms"])
    scored = trial.calibration_sets.sizes.sum() + trial.test_sets.sizes.sum()
    floor = (args.iterations * 2 * n * k * (atoms + 2 * d) + 2 * scored * k * (atoms + d)) / rate
    print(f"bare products with {atoms:,} atoms at {rate / 1e9:.0f} GFLOP/s: {floor:.0f} s")
    show("time over the bare products'", seconds / floor)
    show("graph time over the bare products'", graph_seconds / floor)


if __name__ == "__main__":
    main()
