"""A quick method whose stages write down what they see, and fail on cue."""

import json
import os
from pathlib import Path

import numpy as np

from sfdl_dask.data.inputs import as_sets
from sfdl_dask.methods.base import Identifier
from sfdl_dask.methods.stages import Loop, Stage
from sfdl_dask.runtime.resources import Cost
from sfdl_dask.runtime.tasks import compute, task
from sfdl_dask.validation import Number, checked

SCRIPTED = {"name": "scripted_methods:Scripted", "label": "scripted"}


def events(log, kind):
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    return [event for event in map(json.loads, lines) if event["kind"] == kind]


def _write(log, kind, **details):
    if log:
        with Path(log).open("a") as file:
            file.write(json.dumps({"kind": kind, "pid": os.getpid(), **details}) + "\n")


def _means(sets):
    return np.array([frames.reshape(len(frames), -1).mean(axis=0) for frames in sets.read()])


def _centres(sets, *, log):
    _write(log, "centres", sets=sets.names.tolist())
    (means,) = compute([task("means", _means, sets)])
    return 0, np.array([means[sets.subjects == s].mean(axis=0) for s in np.unique(sets.subjects)])


def _iterate(state, *, log, pull, until, key):
    done, centres = state
    for iteration in range(done, until):
        _write(log, "iteration", number=iteration)
        centres = centres + pull * (centres[0] - centres)
    return until, centres


def _model(state, *, log, trouble):
    if trouble == "raise" and not events(log, "mended"):
        raise ZeroDivisionError("as scripted")
    if trouble == "disk":
        raise OSError(28, "No space left on device")
    if trouble == "always die" or (trouble == "die" and not events(log, "death")):
        _write(log, "death")
        os._exit(1)
    return {"centres": state[1]}


class Scripted(Identifier):
    """The nearest subject's mean frame. A `pull` near 1 spoils it."""

    name = "scripted"

    def __init__(self, pull=0.0, max_iter=1, trouble="", seconds=0.01, log=""):
        self.pull = pull
        self.max_iter = max_iter
        self.trouble = trouble
        self.seconds = seconds
        self.log = log

    def stages(self, sets):
        start = Stage("centres", _centres, sets, log=self.log)
        pull = checked(Number, self.pull, "pull")
        loop = Loop("iterate", _iterate, start, log=self.log, pull=pull, until=self.max_iter)
        return Stage("model", _model, loop, log=self.log, trouble=self.trouble)

    def cost(self, sets):
        return Cost(self.seconds, 1)

    def decision_function(self, probes):
        offsets = _means(as_sets(probes))[:, None] - self.fitted["centres"]
        return -np.linalg.norm(offsets, axis=2)

    def signatures(self, sets):
        closeness = -1 / (self.decision_function(sets) - 1e-9)
        return closeness / closeness.sum(axis=1, keepdims=True)

    def match(self, gallery, probes):
        return np.minimum(self.signatures(probes)[:, None], self.signatures(gallery)).sum(axis=2)

    def score_pairs(self, sets, pairs):
        return self.signatures(sets)[np.asarray(pairs)].min(axis=1).sum(axis=1)


def people(counts, *, stills=False, frames=6, spread=1.0, seed=0):
    """Sets of features: `counts[i]` videos of person i, after a still if `stills`."""
    rng, arrays, subjects, kinds = np.random.default_rng(seed), [], [], []
    for person, count in enumerate(counts):
        face = rng.standard_normal(12)
        for kind in ["still"] * stills + [f"video{i % 2 + 1}" for i in range(count)]:
            noise = rng.standard_normal((1 if kind == "still" else frames, 12))
            arrays.append(face + spread * (rng.standard_normal(12) + noise))
            subjects.append(f"p{person:03}")
            kinds.append(kind)
    return as_sets(arrays, subjects, kinds)
