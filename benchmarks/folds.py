"""All ten folds of `ytf_shaped` with a grid of four points of `SFDL()`, as one sweep.

    python benchmarks/folds.py [--folds 10] [--workers 2] [--memory 4GB] [--warm]

It starts with no cached descriptors, unless `--warm`. `--workers 0` runs on threads.
"""

import argparse
import resource
import tempfile
from contextlib import nullcontext

from common import show, timed, ytf_design

from sfdl_dask import sweep
from sfdl_dask.data.store.contents import forget_descriptors
from sfdl_dask.runtime.cluster import local_cluster

GRID = {"whitening": [1, 3, 10, 30]}  # each gives other scores for pairs


def peak_gigabytes():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="4GB", help="of each worker")
    parser.add_argument("--warm", action="store_true")
    args, store = parser.parse_args(), ytf_design(or_simulated=True).url
    config = {
        "stores": [store],
        "pairs": store.removesuffix(".zarr") + ".txt",
        "folds": range(args.folds),
        "method": [{"name": "sfdl", "grid": GRID}],
    }
    if not args.warm:
        forget_descriptors(store)
    workers = local_cluster(args.workers, args.memory) if args.workers else nullcontext()
    with tempfile.TemporaryDirectory() as results, workers as client:
        seconds, cells = timed(lambda: sweep(config, results))
        if client:
            show("peak GB of a worker", max(client.run(peak_gigabytes).values()))
    show("peak GB of this process", peak_gigabytes())
    show(f"seconds for {cells.sizes['cell']} cells", seconds)
    show("cells done", int((cells.status == "done").sum()))
    show("mean accuracy", float(cells.accuracy.mean()))


if __name__ == "__main__":
    main()
