"""Nested selection among 54 points: halving against our grid and scikit-learn's two searches.

python benchmarks/search.py [--workloads NAME...] [--folds N] [--only halving grid ...] [--cpu]

Every search gets the same outer folds, the same validation split of each, and two cores. It then
fits its choice on the whole fold and tests it. scikit-learn's searches get the frames in memory and
warm processes. HalvingGridSearchCV is tried with each resource, and its best time counts, whatever
its accuracy. One fold gives coarse accuracies: for those, add `--only halving grid --folds 5`.
"""

import argparse
import tempfile
import time
import warnings

import numpy as np
from common import CORES, show, workload_store
from joblib import parallel_config
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV

from sfdl_dask import SFDL, connect, sweep
from sfdl_dask.evaluation.protocols.conditions import Conditions
from sfdl_dask.evaluation.protocols.design import Design
from sfdl_dask.runtime.tasks import inline

GRID = {
    "n_atoms": [5, 10, 20],
    "code_sparsity": [0.01, 0.02, 0.04, 0.06, 0.08, 0.1],
    "graph_weight": [0.25, 1, 4],
}
WARM_UP = {"n_atoms": [2, 3, 4, 5]}
# The protocol and the fixed parameters. PIE's own splits leave one pose to validate on another.
WORKLOADS = {"eth80": ({}, {}), "pie": ({"protocol": "kfold"}, {"frames_per_set": 7})}
# Each resource at its least, with a factor that leaves only a few points after the first round.
HALVINGS = [
    {"resource": "max_iter", "min_resources": 1, "max_resources": 10, "factor": 10},
    {"resource": "n_samples", "min_resources": "smallest", "factor": 10},
]


class OneCore(SFDL):
    """The peers run two fits at once, which is quickest if neither starts threads of its own."""

    def fit(self, sets, labels=None):
        with inline():
            return super().fit(list(sets), labels)

    def predict(self, sets):
        with inline():
            return super().predict(list(sets))


def store_of(workload):
    return workload_store(workload, or_simulated=True)


def ours(workload, folds, search, grid=GRID):
    """The mean test accuracy. Opening the store and saving every cell are included."""
    protocol, fixed = WORKLOADS[workload]
    method = {"name": "sfdl", "preset": "paper", "set": fixed, "grid": grid}
    config = {"stores": [store_of(workload)], "folds": range(folds), "method": [method]}
    with tempfile.TemporaryDirectory() as results:
        cells = sweep(config | protocol | {"select": "inner", "search": search}, results)
    assert not cells.failed, cells.errors
    return cells.accuracy.mean().item()


def peer(workload, folds, search, grid=GRID, **options):
    """A call that gives the same figure from a search of scikit-learn's."""
    protocol, fixed = WORKLOADS[workload]
    problems = []
    for trial in Design.of(store_of(workload), **protocol).trials[:folds]:
        held = Conditions().apply(trial, 0, validation=True).probes.names
        is_held = np.isin(trial.train.names, held)
        split = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        arrays = [(np.stack(own.read()), own.subjects) for own in (trial.train, trial.probes)]
        problems.append((split, *arrays))

    def run():
        accuracies, model = [], OneCore.paper(**fixed)
        for split, train, test in problems:
            searcher = search(model, grid, cv=[split], n_jobs=CORES, refit=False, **options)
            searcher.fit(*train)
            best = {name: searcher.best_params_[name] for name in grid}
            accuracies.append(SFDL.paper(**fixed, **best).fit(*train).score(*test))
        return np.mean(accuracies)

    return run


def measured(name, call, clock):
    began = clock()
    accuracy = 100 * call()
    seconds = clock() - began
    print(f"  {name}: {seconds:.1f} s, {accuracy:.2f}%", flush=True)
    return seconds, accuracy


def compare(workload, folds, only, cpu):
    print(f"{workload}, {folds} fold(s)")
    clock, found = time.process_time if cpu else time.perf_counter, {}
    with connect(workers=None if cpu else CORES):
        ours(workload, 1, "halving", WARM_UP)
        for search in ("halving", "grid"):
            if search in only:
                found[search] = measured(search, lambda s=search: ours(workload, folds, s), clock)
    with parallel_config(backend="sequential" if cpu else "loky"):
        peer(workload, 1, GridSearchCV, WARM_UP)()
        if "GridSearchCV" in only:
            run = peer(workload, folds, GridSearchCV)
            found["GridSearchCV"] = measured("GridSearchCV", run, clock)
        halvings = []
        for options in HALVINGS if "HalvingGridSearchCV" in only else ():
            run = peer(workload, folds, HalvingGridSearchCV, random_state=0, **options)
            halvings.append(measured(f"HalvingGridSearchCV {options}", run, clock))
    if not {"halving", "grid"} <= found.keys():
        return
    (seconds, accuracy), full = found["halving"], found["grid"][1]
    if halvings:
        found["HalvingGridSearchCV"] = min(halvings)
    for name in list(found)[1:]:
        show(f"  {name} / halving", found[name][0] / seconds)
    show("  points of accuracy lost to the full grid", full - accuracy)


def main():
    searches = "halving", "grid", "GridSearchCV", "HalvingGridSearchCV"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--folds", type=int, default=1)
    parser.add_argument("--only", nargs="+", choices=searches, default=searches)
    parser.add_argument("--cpu", action="store_true", help="CPU time in one process, if it is busy")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # W collapses at some points
    for workload in args.workloads:
        compare(workload, args.folds, args.only, args.cpu)


if __name__ == "__main__":
    main()
