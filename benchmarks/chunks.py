"""The store's own chunk reader and writer against the zarr library, in CPU seconds.

    python benchmarks/chunks.py [--parts 24] [--repeats 3]

Both write uncompressed arrays of 4,096 frames, and check the digest of each set that they read.
zarr runs with the store's chunks, and with shards of small chunks, which suit single sets. It
reads arrays that are already open, and all the sets of one array in one call.
"""

import argparse
import time
from itertools import groupby
from tempfile import TemporaryDirectory

import numpy as np
import zarr

from sfdl_dask.data.store.parts import Part, StoredSet, read_stored, write_part
from sfdl_dask.runtime.storage import array_digest

FRAMES = np.random.default_rng(0).integers(1, 255, (4096, 30, 30), np.uint8)
SET_SIZE = 64
DIGESTS = [array_digest(frames) for frames in np.split(FRAMES, len(FRAMES) // SET_SIZE)]


def ours(folder, count):
    parts = [Part.of(folder, write_part(folder, str(i), FRAMES)) for i in range(count)]

    def read(chosen):
        return read_stored(
            [StoredSet(parts[p], s * SET_SIZE, SET_SIZE, DIGESTS[s], "") for p, s in chosen]
        )

    return read


def library(**layout):
    def write(folder, count):
        settings = {"compressors": None, "config": {"write_empty_chunks": True}} | layout
        arrays = [zarr.create_array(f"{folder}/{i}", data=FRAMES, **settings) for i in range(count)]

        def read(chosen):
            found = []
            for part, members in groupby(chosen, lambda pair: pair[0]):
                sets = [s for _, s in members]
                span = arrays[part][sets[0] * SET_SIZE : (sets[-1] + 1) * SET_SIZE]
                for s in sets:
                    found.append(span[(s - sets[0]) * SET_SIZE :][:SET_SIZE])
                    assert array_digest(found[-1]) == DIGESTS[s]
            return found

        return read

    return write


def cpu_seconds(function, *args):
    began = time.process_time()
    value = function(*args)
    return time.process_time() - began, value


def measure(write, count):
    every = [[(p, s) for s in range(len(DIGESTS))] for p in range(count)]
    tasks = {
        "read all": every,
        "read every third set": [sets[::3] for sets in every],
        "read sets singly": [[one] for sets in every for one in sets[::8]],
    }
    with TemporaryDirectory() as folder:
        seconds, read = cpu_seconds(write, folder, count)
        row = {"write": seconds}
        for name, calls in tasks.items():
            row[name] = sum(cpu_seconds(read, call)[0] for call in calls)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", type=int, default=24)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    writers = {
        "sfdl_dask": ours,
        "zarr": library(chunks=FRAMES.shape),
        "zarr, sharded": library(chunks=(SET_SIZE, 30, 30), shards=FRAMES.shape),
    }
    for name, write in writers.items():
        rows = [measure(write, options.parts) for _ in range(options.repeats)]
        best = (f"{task} {min(row[task] for row in rows):.3f}" for task in rows[0])
        print(f"{name:14}", " | ".join(best))


if __name__ == "__main__":
    main()
