"""Decide whether two clips show one person, for people whom the model has never seen."""

import tempfile

import numpy as np

from sfdl_dask import SFDL, evaluate, simulate
from sfdl_dask.data.sets import as_sets
from sfdl_dask.evaluation.calibration import calibrate
from sfdl_dask.methods.verification import verify

with tempfile.TemporaryDirectory() as folder:
    faces = simulate(f"{folder}/faces.zarr", subjects=60, clips=4, frames=12, size=(20, 20))
    estimator = SFDL(n_atoms=5, max_iter=2)

    cells = evaluate(estimator, faces, protocol="ytf", n_folds=4)
    print(f"Simulated pairs: accuracy {cells.accuracy.mean():.1%}, AUC {cells.auc.mean():.3f}")

    known, strangers = as_sets(faces).take(slice(200)), as_sets(faces).take(slice(200, None))
    model = estimator.fit(known)
    calibrate(model, known, far=0.05)
    pairs = np.array([[0, 1], [0, 4], [8, 9], [8, 12]])
    for pair, score, same in zip(pairs, *verify(model, strangers, pairs), strict=True):
        print(*strangers.names[pair], f"{score:.2f}", "same" if same else "different")
