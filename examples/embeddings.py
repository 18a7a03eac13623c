"""Use a deep model's embeddings as the input: a set is an array (frames, features)."""

import tempfile

import numpy as np

from sfdl_dask import SFDL, evaluate, ingest

rng = np.random.default_rng(0)
people = {name: rng.standard_normal(128) for name in ("ada", "ben", "cleo", "dev", "eve")}


def embed_clip(name):
    """Simulated. Replace it with your network's output for each frame of a clip."""
    return people[name] + rng.standard_normal(128) + rng.standard_normal((30, 128))


labels = [name for name in people for _ in range(5)]
clips = [embed_clip(name) for name in labels]

model = SFDL().fit(clips, labels)
print("A new clip of cleo shows", model.predict([embed_clip("cleo")])[0])

with tempfile.TemporaryDirectory() as folder:  # a store serves sweeps and the command line too
    ingest(clips, f"{folder}/embeddings.zarr", labels=labels)
    cells = evaluate(SFDL(), f"{folder}/embeddings.zarr", protocol="kfold")
    print(f"Simulated embeddings: accuracy {cells.accuracy.mean():.0%}")
