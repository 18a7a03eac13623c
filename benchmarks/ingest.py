"""Ingesting a JPEG tree against a plain Pillow loop, and memory at ten times the frames.

    python benchmarks/ingest.py [--frames N] [--sides 64 250]

The trees hold simulated colour faces, 100 frames a set, and are read from the page cache.
"""

import argparse
import io
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import psutil
from common import CACHE, show, timed
from PIL import Image
from sources import tinted

from sfdl_dask import ingest, simulate
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.runtime.cluster import local_cluster

SIZE, SET_FRAMES = (30, 30), 100
STORE = CACHE / "ingested.zarr"


def jpeg_tree(frames, side):
    root = CACHE / f"jpeg-{side}-{frames}"
    if not (root / ".whole").exists():
        sets = simulate("memory://faces", subjects=5, frames=10, size=(side, side), overwrite=True)
        files = []
        for face in np.concatenate(as_sets(sets).read()):
            Image.fromarray(tinted(face)).save(file := io.BytesIO(), "JPEG", quality=90)
            files.append(file.getvalue())
        for n in range(frames):
            folder = root / f"person{n // SET_FRAMES // 4}" / str(n // SET_FRAMES % 4)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{n % SET_FRAMES}.jpg").write_bytes(files[n % len(files)])
        (root / ".whole").touch()
    return root


def pillow_loop(root):
    """It keeps the frames in memory and writes nothing."""
    return {
        path: np.asarray(Image.open(path).convert("L").resize(SIZE, Image.Resampling.BILINEAR))
        for path in root.glob("*/*/*.jpg")
    }


def fresh_ingest(root):
    shutil.rmtree(STORE, ignore_errors=True)  # or finished batches would be reused
    return timed(lambda: ingest(root, STORE, size=SIZE))


def compare(root, label):
    rounds = [(timed(lambda: pillow_loop(root)), fresh_ingest(root)) for _ in range(3)]
    theirs, ours = np.median([(a[0], b[0]) for a, b in rounds], axis=0)
    (_, expected), (_, sets) = rounds[-1]
    assert sets.sizes["frame"] == len(expected)
    first = np.array([expected[root / f"person0/0/{n}.jpg"] for n in range(SET_FRAMES)], float)
    error = np.abs(first - as_sets(sets).sources[0].read()).mean()
    print(f"{label}: Pillow {theirs:.2f} s, ingest {ours:.2f} s, {error:.2f} grey levels apart")
    show(f"{label}: times as fast as Pillow", theirs / ours)


def command(root):
    """Seconds and peak megabytes, over all processes, of `sfdl ingest` on two workers."""
    shutil.rmtree(STORE, ignore_errors=True)
    line = [sys.executable, "-m", "sfdl_dask", "ingest", root, STORE, "--size=30x30", "--workers=2"]
    process, peak = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0

    def watch():
        nonlocal peak
        while process.returncode is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)

    threading.Thread(target=watch, daemon=True).start()
    seconds, status = timed(process.wait)
    assert status == 0
    return seconds, peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=20_000)
    parser.add_argument("--sides", type=int, nargs="+", default=[64, 250])
    args = parser.parse_args()
    trees = {side: jpeg_tree(args.frames, side) for side in args.sides}
    warm_up = jpeg_tree(args.frames // 10, args.sides[0])
    began = time.perf_counter()
    with local_cluster(2):
        fresh_ingest(warm_up)
        print(f"Starting the cluster and its imports: {time.perf_counter() - began:.1f} s")
        for side, root in trees.items():
            compare(root, f"{args.frames:,} JPEGs of {side}x{side}")
    peaks = []
    for frames in (args.frames, 10 * args.frames):
        seconds, peak = command(jpeg_tree(frames, args.sides[0]))
        print(f"sfdl ingest --workers 2, {frames:,} frames: {seconds:.1f} s, {peak:.0f} MB")
        peaks.append(peak)
    show("Memory at ten times the frames", peaks[1] / peaks[0])


if __name__ == "__main__":
    main()
