"""Train on some clips of each person, save the model, and name the other clips."""

import tempfile

from sfdl_dask import SFDL, load_model, simulate

with tempfile.TemporaryDirectory() as folder:
    faces = simulate(f"{folder}/faces.zarr", subjects=8, clips=4, frames=20)
    training = faces["splits"].isel(split=0).values
    SFDL().fit(faces.isel(set=training)).save(f"{folder}/model.zarr")

    model, probes = load_model(f"{folder}/model.zarr"), faces.isel(set=~training)
    for clip, subject in zip(probes["set"].values, model.predict(probes), strict=True):
        print(clip, "->", subject)
    print(f"Simulated clips: accuracy {model.score(probes):.0%}")
