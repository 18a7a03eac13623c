"""A grid on `pie`: `sweep` against scikit-learn's and dask-ml's GridSearchCV, on two cores.

python benchmarks/sweep.py [--folds N] [--only grid plan] [--peers threads processes]
"""

import argparse
import tempfile

import dask_ml.model_selection
import numpy as np
import sklearn.model_selection
from common import CORES, show, timed, workload_store
from joblib import parallel_config

from sfdl_dask import SFDL, open_sets, sweep
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.evaluation.sweeps.file import read_config
from sfdl_dask.evaluation.sweeps.forecast import forecast
from sfdl_dask.evaluation.sweeps.plan import Plan
from sfdl_dask.runtime.cluster import local_cluster
from sfdl_dask.runtime.tasks import inline

GRID = {"code_sparsity": [0.02, 0.05, 0.1, 0.2], "graph_weight": [0.5, 1, 2], "max_iter": [5, 10]}
WARM_UP = {"code_sparsity": [0.05, 0.1], "max_iter": [1]}


def pie():
    return workload_store("pie", or_simulated=True)


def config(grid, folds):
    method = {"name": "sfdl", "preset": "paper", "grid": grid}
    return {"stores": [pie()], "folds": range(folds), "method": [method]}


def ours(grid, folds):
    """Accuracies shaped (points, folds). Opening the store and saving every cell are included."""
    with tempfile.TemporaryDirectory() as results:
        return sweep(config(grid, folds), results).accuracy.to_numpy().reshape(-1, folds)


class OneCore(SFDL):
    """The peers run two fits at once, which is quickest if neither starts threads of its own."""

    def fit(self, sets, labels=None):
        with inline():
            return super().fit(list(sets), labels)

    def score(self, sets, labels=None):
        with inline():
            return super().score(list(sets), labels)


def peer(search, grid, folds, **options):
    """The same accuracies from a GridSearchCV, with the frames in memory and no refit."""
    store = open_sets(pie())
    sets, masks = as_sets(store), store["splits"].to_numpy()[:folds]
    arrays = np.stack(sets.read())  # every set of `pie` has 21 frames
    splits = [(np.flatnonzero(mask), np.flatnonzero(~mask)) for mask in masks]
    searcher = search(OneCore.paper(), grid, cv=splits, refit=False, n_jobs=CORES, **options)

    def run():
        found = searcher.fit(arrays, sets.subjects).cv_results_
        return np.column_stack([found[f"split{fold}_test_score"] for fold in range(folds)])

    return run


def time_scikit_learn(folds, kind):
    search = sklearn.model_selection.GridSearchCV
    with parallel_config(backend={"threads": "threading", "processes": "loky"}[kind]):
        peer(search, WARM_UP, 1)()
        return timed(peer(search, GRID, folds))


def time_dask_ml(folds, kind):
    search = dask_ml.model_selection.GridSearchCV
    if kind == "threads":
        return timed(peer(search, GRID, folds, scheduler="threads"))
    with local_cluster(CORES) as client:
        peer(search, WARM_UP, 1, scheduler=client)()
        return timed(peer(search, GRID, folds, scheduler=client))


def compare_grids(folds, kinds):
    on_threads, expected = timed(lambda: ours(GRID, folds))
    with local_cluster(CORES):
        ours(WARM_UP, 2)
        on_workers, found = timed(lambda: ours(GRID, folds))
    np.testing.assert_array_equal(found, expected)
    print(f"{found.size} cells in {on_threads:.1f} s on threads, {on_workers:.1f} s on workers")
    for name, run in {"scikit-learn": time_scikit_learn, "dask-ml": time_dask_ml}.items():
        seconds = []
        for kind in kinds:
            took, found = run(folds, kind)
            np.testing.assert_allclose(found, expected)
            print(f"{name} on {kind}: {took:.1f} s, with the same accuracies", flush=True)
            seconds.append(took)
        show(f"{name}'s best / sweep's best", min(seconds) / min(on_threads, on_workers))


def compare_planning():
    ranges = {
        "code_sparsity": {"log": [0.01, 0.2], "n": 50},
        "graph_weight": {"log": [0.1, 2], "n": 20},
    }
    large = config({**GRID, **ranges}, 5)
    planning, plan = timed(lambda: Plan.of(read_config(large)), 3)
    with tempfile.TemporaryDirectory() as results:
        predicting, _ = timed(lambda: forecast(plan, results), 3)
    running, ten = timed(lambda: ours({"max_iter": GRID["max_iter"]}, 5), 3)
    print(
        f"planning {len(plan.cells):,} cells: {planning:.2f} s, and {predicting:.2f} s to merge "
        f"their stages and predict their cost; running {ten.size}: {running:.2f} s"
    )
    show("planning 10,000 cells / running ten", (planning + predicting) / running)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=("grid", "plan"), default=("grid", "plan"))
    kinds = ("threads", "processes")
    parser.add_argument("--peers", nargs="+", choices=kinds, default=kinds)
    args = parser.parse_args()
    ours(WARM_UP, 1)  # imports, and compiled kernels from the disk
    if "plan" in args.only:
        compare_planning()
    if "grid" in args.only:
        compare_grids(args.folds, args.peers)


if __name__ == "__main__":
    main()
