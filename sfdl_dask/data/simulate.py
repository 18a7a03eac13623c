"""Simulated clips of face-like heads, for the demo and for tests. They show no real person."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from sfdl_dask.data.experiment import Experiment, Split
from sfdl_dask.data.ingest.arrays.frames import Array
from sfdl_dask.data.ingest.clips import Clip, Found
from sfdl_dask.data.ingest.writer import write_store
from sfdl_dask.data.recipe import Recipe
from sfdl_dask.data.sets import STILL
from sfdl_dask.data.store.contents import changing
from sfdl_dask.runtime.storage import Location, locate
from sfdl_dask.validation import Count, checked

if TYPE_CHECKING:
    import xarray as xr

# A face is a sum of Gaussian spots: x, y, width, height, brightness, and distance towards the
# camera, which moves a spot when the head turns. Spots off the centre line are mirrored.
_SPOTS = np.array([
    [0.00, 0.05, 0.70, 0.95, 0.62, 0.1],  # head
    [0.00, -1.00, 0.80, 0.18, -0.35, 0.1],  # hair
    [0.00, 0.10, 0.07, 0.22, 0.15, 0.9],  # nose
    [0.00, 0.58, 0.22, 0.05, -0.33, 0.6],  # mouth
    [0.36, -0.24, 0.12, 0.06, -0.42, 0.4],  # eye
    [0.38, -0.46, 0.18, 0.04, -0.26, 0.5],  # brow
    [0.10, 0.32, 0.05, 0.04, -0.20, 0.7],  # nostril
    [0.46, 0.16, 0.18, 0.16, 0.12, 0.3],  # cheek
])  # fmt: skip
_MOUTH, _MARKS = 3, 16


def _marks(rng: np.random.Generator, strength: float) -> np.ndarray:
    low, high = [-0.7, -0.8, 0.08, 0.08, -strength, 0.2], [0.7, 0.8, 0.22, 0.22, strength, 0.6]
    return rng.uniform(low, high, (_MARKS, 6))


def _person(rng: np.random.Generator) -> np.ndarray:
    spots = _SPOTS * rng.normal(1, [0.1, 0.08, 0.12, 0.12, 0.12, 0.1], _SPOTS.shape)
    mirrored = spots[spots[:, 0] > 0] * [-1, 1, 1, 1, 1, 1]
    return np.concatenate([spots, mirrored, _marks(rng, 0.13)])


def _film(
    person: np.ndarray, n_frames: int, size: tuple[int, int], life: float, rng: np.random.Generator
) -> np.ndarray:
    """A take with its own pose, light and shadows, in which the head moves and talks."""
    time = np.arange(n_frames)[:, None]
    waves = np.sin(rng.uniform(0.05, 0.3, 7) * time + rng.uniform(0, 2 * np.pi, 7))
    motion = life * (0.6 * rng.standard_normal(7) + waves)
    right, down, yaw, pitch, zoom, light, talk = motion.T[:, :, None]
    spots = np.concatenate([person, _marks(rng, 0.06 * life)])
    x, y, width, height, brightness, depth = spots.T
    scale = 1 + 0.04 * zoom
    x = scale * (x + 0.16 * yaw * depth) + 0.03 * right
    y = scale * (y + 0.08 * pitch * depth) + 0.03 * down
    height = height * np.exp(0.3 * talk * (np.arange(len(spots)) == _MOUTH))

    def profile(centre: np.ndarray, spread: np.ndarray, pixels: int) -> np.ndarray:
        offsets = np.linspace(-1, 1, pixels) - centre[..., None]
        return np.exp(-0.5 * (offsets / np.hypot(scale * spread, 1 / pixels)[..., None]) ** 2)

    rows = profile(y, height, size[0]) * brightness[:, None]
    images = 0.2 + rows.transpose(0, 2, 1) @ profile(x, width, size[1])
    images *= 1 + 0.15 * light[..., None] * np.linspace(-1, 1, size[1])
    images += 0.012 * rng.standard_normal(images.shape, np.float32)
    return np.clip(255 * images, 0, 255).astype(np.uint8)


def _splits(subjects: int, clips: int, stills: bool, count: int, seed: int) -> dict[str, Split]:
    rng, splits = np.random.default_rng(seed), {}
    for name in range(count):
        if stills:
            train = np.repeat(rng.permutation(subjects) < (subjects + 1) // 2, clips + 1)
        else:
            train = np.concatenate([rng.permutation(clips) for _ in range(subjects)]) < clips / 2
        splits[str(name)] = Split(train, ~train)
    return splits


def simulate(
    store: Location,
    *,
    subjects: int = 10,
    clips: int = 4,
    frames: int = 40,
    size: tuple[int, int] = (30, 30),
    stills: bool = False,
    splits: int = 3,
    seed: int = 0,
    overwrite: bool = False,
) -> "xr.Dataset":
    """Write a store of simulated clips of face-like heads, which show no real person.

    Parameters
    ----------
    store : path or URL
        Where the store goes.
    subjects, clips : int
        The number of people, and of clips of each.
    frames : int
        The average length of a clip.
    size : (height, width)
        Of the frames.
    stills : bool
        Also give every subject one frontal still.
    splits : int
        How many splits to store. Each trains on half of every subject's clips or, with
        `stills`, on half of the subjects.
    seed : int
        Decides the faces, their motion and the splits.
    overwrite : bool
        Replace a store that is there.

    Returns
    -------
    xarray.Dataset
        The store, as `open_sets` gives it.

    Examples
    --------
    >>> sets = simulate("memory://simulated", subjects=2, clips=2, overwrite=True)
    >>> sets["set"].values.tolist()
    ['person000/0', 'person000/1', 'person001/0', 'person001/1']
    """
    from sfdl_dask.data.store.dataset import open_sets

    for name, value in {"subjects": subjects, "clips": clips, "frames": frames}.items():
        checked(Count, value, name)
    recipe = Recipe(size=size)

    def film() -> Iterator[Clip]:
        for number in range(subjects):
            rng = np.random.default_rng([seed, number])
            person, subject = _person(rng), f"person{number:03}"
            if stills:
                still = Array(_film(person, 1, size, 0, rng))
                yield Clip(f"{subject}/still", subject, "simulated", still, STILL)
            for take in range(clips):
                length = int(frames + rng.integers(-(frames // 4), frames // 4 + 1))
                video = Array(_film(person, length, size, 1, rng))
                yield Clip(f"{subject}/{take}", subject, "simulated", video)

    experiment = Experiment(
        departures=["The clips are simulated."],
        splits=_splits(subjects, clips, stills, splits, seed),
    )
    found = Found("simulated", film(), experiment=lambda _: experiment)
    with changing(store, append=False, overwrite=overwrite) as replaces:
        write_store(locate(store), found, recipe, replaces=replaces)
    return open_sets(store)
