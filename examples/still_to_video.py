"""Train SDA on some people, enrol others by one still each, and ask who is in their videos."""

import tempfile

from sfdl_dask import SDA, load_model, simulate

with tempfile.TemporaryDirectory() as folder:
    faces = simulate(f"{folder}/faces.zarr", subjects=16, clips=2, frames=10, stills=True)
    training = faces["splits"].isel(split=0).values
    SDA().fit(faces.isel(set=training)).save(f"{folder}/model.zarr")

    still = faces["scenario"].values == "still"
    gallery, videos = faces.isel(set=~training & still), faces.isel(set=~training & ~still)
    scores = load_model(f"{folder}/model.zarr").match(gallery, videos)  # videos × gallery
    named = gallery["subject"].values[scores.argmax(axis=1)]
    for video, subject in zip(videos["set"].values, named, strict=True):
        print(video, "->", subject)
    right = named == videos["subject"].values
    print(f"Simulated videos of unseen people: rank-1 {right.mean():.0%}")
