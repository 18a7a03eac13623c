"""Decide whether two clips show one person, for people whom the model has never seen."""

import tempfile

from sfdl_dask import SFDL, calibrate, evaluate, simulate, verify

with tempfile.TemporaryDirectory() as folder:
    faces = simulate(f"{folder}/faces.zarr", subjects=60, clips=4, frames=12, size=(20, 20))
    estimator = SFDL(n_atoms=5, max_iter=2)

    cells = evaluate(estimator, faces, protocol="ytf", n_folds=4)
    print(f"Simulated pairs: accuracy {cells.accuracy.mean():.1%}, AUC {cells.auc.mean():.3f}")

    known, strangers = faces.isel(set=slice(200)), faces.isel(set=slice(200, None))
    model = estimator.fit(known)
    calibrate(model, known, far=0.05)
    pairs = [[0, 1], [0, 4], [8, 9], [8, 12]]
    for pair, score, same in zip(pairs, *verify(model, strangers, pairs), strict=True):
        print(*strangers["set"].values[pair], f"{score:.2f}", "same" if same else "different")
