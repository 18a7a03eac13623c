"""`identify` against a large gallery, beside the bare product and the exact search of FAISS.

    python benchmarks/large_gallery.py [--gallery 20000] [--probes 10000]

The embeddings are simulated, 128 values each. Times are CPU seconds, from sets that are in memory.
The command also starts Python, reads two stores and prints its table.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
from common import CORES, show
from people import python
from threadpoolctl import threadpool_limits

from sfdl_dask import SFDL, as_sets, calibrate_open_set, identify, ingest


def cpu_seconds(function):
    """The least of three runs, and the result."""
    seconds = []
    for _ in range(3):
        began = time.process_time()
        result = function()
        seconds.append(time.process_time() - began)
    return min(seconds), result


def bare_product(probes, gallery, step=256):
    tile = np.empty((step, len(gallery)), np.float32)
    with threadpool_limits(1):  # so that no idle thread spins
        for first in range(0, len(probes), step):
            rows = probes[first : first + step]
            np.matmul(rows, gallery.T, out=tile[: len(rows)])


def exact_search(probes, gallery, top):
    import faiss

    faiss.omp_set_num_threads(CORES)
    index = faiss.IndexFlatIP(gallery.shape[1])
    index.add(gallery)
    return index.search(probes, top)[1]


def command(model, known, asked):
    with tempfile.TemporaryDirectory() as place:
        model.save(Path(place, "model"))
        for name, sets in (("gallery", known), ("probes", asked)):
            arrays = {"set_size": np.ones(len(sets), int), "subject": np.arange(len(sets))}
            np.savez(Path(place, "sets.npz"), frames=sets[:, 0], **arrays)
            ingest(Path(place, "sets.npz"), Path(place, name))
        line = ["-m", "sfdl_dask", "identify", "model", "probes", "--gallery", "gallery"]
        _, seconds, usage = python(Path(__file__).parents[1].resolve(), place, *line)
    # On Linux, a child's peak memory starts at its parent's.
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6
    print(f"sfdl identify: {cpu:.2f} s, {seconds:.2f} s on the clock, at most {peak:.2f} GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gallery", type=int, default=20_000)
    parser.add_argument("--probes", type=int, default=10_000)
    options, rng = parser.parse_args(), np.random.default_rng(0)

    def views(faces, count):
        rows = faces[:, None] + 0.7 * rng.standard_normal((len(faces), count, 128), np.float32)
        return rows / np.linalg.norm(rows, axis=2, keepdims=True)

    faces = rng.standard_normal((options.gallery + 100, 128), np.float32)
    train = as_sets(views(faces[-100:].repeat(3, axis=0), 4), np.arange(300) // 3)
    model = SFDL().fit(train)
    known, asked = views(faces[:-100], 1), views(faces[: options.probes], 1)
    gallery, probes = as_sets(known, np.arange(len(known))), as_sets(asked)

    floor = cpu_seconds(lambda: bare_product(asked[:, 0], known[:, 0]))[0]
    print(f"bare product: {floor:.2f} s")
    for name, top in (("nearest", 1), ("top 10", 10), ("with a threshold", 1)):
        if name == "with a threshold":
            calibrate_open_set(model, train, far=0.05)
        seconds, found = cpu_seconds(lambda k=top: identify(model, probes, gallery=gallery, top=k))
        right = np.mean([one.subject == i for i, one in enumerate(found)])
        print(f"identify, {name}: {seconds:.2f} s, {right:.2%} right")
        show(f"identify, {name}, over the product", seconds / floor)
    show("peak GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6)
    command(model, known, asked)
    for top in (1, 10):
        seconds, nearest = cpu_seconds(lambda k=top: exact_search(asked[:, 0], known[:, 0], k))
        right = np.mean(nearest[:, 0] == np.arange(len(nearest)))
        print(f"FAISS IndexFlatIP, top {top}: {seconds:.2f} s, {right:.2%} right")


if __name__ == "__main__":
    main()
