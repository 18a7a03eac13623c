"""Writers and readers on one store and one model, each a process, while the writers are killed.

Usage: crowd.py FOLDER SEED SUCCESSES LOCKS. Each outcome is printed as a line of three words.
"""

import errno
import fcntl
import multiprocessing
import os
import random
import sys
import time
import traceback
from contextlib import nullcontext
from importlib import import_module
from itertools import count

import dask.array
import numpy as np
import xarray

from sfdl_dask import as_sets, ingest, load_model, open_sets
from sfdl_dask.methods.persistence import changing
from sfdl_dask.runtime import commit
from sfdl_dask.runtime.storage import locate

folder, seed, successes, locks = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
STORE, MODEL = f"{folder}/store", f"{folder}/model"
processes = multiprocessing.get_context("fork")
done = processes.RawArray("i", 2)


def no_locks(*_):
    raise OSError(errno.ENOLCK, "No locks available")


def append(name):
    if name.endswith("0"):  # writers also share a batch, as two runs of one command would
        ingest([np.ones((2, 4))], STORE, labels=["same"], append=True)
    ingest([np.random.default_rng().normal(size=(2, 4))], STORE, labels=[name], append=True)
    done[0] += 1


def change(name, queue=changing):
    with queue(MODEL):
        model = load_model(MODEL)
        model.recipe_["names"] = [*model.recipe_.get("names", ()), name]
        model.save(MODEL, overwrite=True)
    done[1] += 1


def change_unguarded(name):
    change(name, nullcontext)


def read(_):
    load_model(MODEL)
    as_sets(open_sets(STORE)).read()


def repeat(action):
    for turn in count():
        name = f"{os.getpid()}-{turn}"
        try:
            action(name)
            outcome = "succeeded"
        except commit.Conflict:
            outcome = "refused"
        except Exception:
            outcome = "failed"
            traceback.print_exc()
        os.write(1, f"{action.__name__} {outcome} {name}\n".encode())
        time.sleep(0.02)


def start(action):
    process = processes.Process(target=repeat, args=[action], daemon=True)
    process.start()
    return process


for module in ("zarr", "filelock", "sfdl_dask.methods.sfdl.estimator"):
    import_module(module)  # once, and not in each process
locate(STORE)  # imports its file system
xarray.Dataset({"warm": ("n", dask.array.zeros(1))}, {"n": [0]})
commit.LEASE_SECONDS = 1.0
fcntl.flock = {"working": fcntl.flock, "refused": no_locks, "ignored": lambda *_: None}[locks]
chance, writers = random.Random(seed), [append, append, change, change, change_unguarded]
running = [start(action) for action in (*writers, read)]
while min(done) < successes:
    before = sum(done)
    while sum(done) < before + 2:  # on a slow machine too, some writes come between two kills
        time.sleep(chance.uniform(0, 0.1))
    victim = chance.randrange(len(writers))
    running[victim].kill()
    running[victim] = start(writers[victim])
for process in running:
    process.kill()
    process.join()
