"""The workloads of docs/figures.md, as the arrays that `ingest` reads from a .npz file.

The figures depend on the order in which random numbers are drawn here.
"""

from collections import Counter, defaultdict
from itertools import combinations

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d, map_coordinates

# How far each quantity of a clip wanders.
SPREADS = {
    "right": 0.18, "down": 0.18, "roll": 0.23, "zoom": 0.18, "yaw": 0.37, "pitch": 0.23,
    "side_light": 0.55, "gain": 0.28,
}  # fmt: skip
SMOOTHING = 6  # frames
COX_BLURS = (1.6, 0.9, 2.2, 1.2)


def with_noise(levels, deviation, rng):
    return (levels + rng.normal(0, deviation, levels.shape)).clip(0, 255).astype(np.uint8)


def animate(photo, length, rng, size=(30, 30), blur=1.0, motion=1.0):
    """A simulated clip of one square photo: the head sways and turns, and the light changes."""
    margin = 4 * SMOOTHING
    shocks = rng.standard_normal((length + 2 * margin, len(SPREADS)))
    paths = gaussian_filter1d(shocks, SMOOTHING, axis=0)[margin:-margin].T
    at = {
        name: (path * (motion * spread)).reshape(-1, 1, 1)
        for (name, spread), path in zip(SPREADS.items(), paths, strict=True)
    }
    row, column = np.ix_(np.linspace(-1, 1, size[0]), np.linspace(-1, 1, size[1]))
    bulge = (1 - column**2) * (1 - row**2 / 2)  # the middle of a face moves most in a turn
    scale = 0.9 * (1 + at["zoom"])
    looked_at = np.array([
        scale * (row + at["roll"] * column) + at["down"] + at["pitch"] * bulge,
        scale * (column - at["roll"] * row) + at["right"] + at["yaw"] * bulge,
    ])  # fmt: skip
    pixels = (looked_at + 1) * ((len(photo) - 1) / 2)
    soft = gaussian_filter(photo.astype(np.float32), blur)
    seen = map_coordinates(soft, pixels, order=1, mode="nearest")
    return with_noise(seen * (1 + at["gain"] + at["side_light"] * column), 2, rng)


def arrays(sets, subjects, splits, kinds=("video",)):
    """`kinds` are the scenarios of one subject's sets. A row of `splits` marks training sets."""
    return {
        "frames": np.concatenate(sets),
        "set_size": np.array(list(map(len, sets))),
        "subject": np.asarray(subjects),
        "scenario": np.resize(kinds, len(sets)),
        "splits": np.array(splits),
    }


def numbered(people, sets_each):
    return np.repeat([f"p{person:04}" for person in range(people)], sets_each)


def every_choice(training, among, people):
    choices = combinations(range(among), training)
    return [np.tile([place in chosen for place in range(among)], people) for chosen in choices]


def drawn_people(training, among, sets_each, count, rng):
    return [(rng.permutation(among) < training).repeat(sets_each) for _ in range(count)]


def fixed_splits():
    """Those of `eth80` and then of `chokepoint`, which no seed changes."""
    rng = np.random.default_rng(0)
    return np.reshape(drawn_people(5, 10, 1, 80, rng), (10, 80)), drawn_people(10, 20, 2, 10, rng)


def pie(source, rng):
    return arrays(*source.sets("pie"), every_choice(2, 5, 67))


def eth80(source, rng):
    return arrays(*source.sets("eth80"), fixed_splits()[0])


def chokepoint(source, rng):
    return arrays(*source.sets("chokepoint"), fixed_splits()[1], ("still", "video"))


def lfw_sets(source, rng):
    sets = np.reshape(source.albums(62, 20), (62 * 5, 4, 64, 64))
    return arrays(sets, numbered(62, 5), every_choice(3, 5, 62))


def lfw_s2v(source, rng):
    sets = []
    for still, *others in source.albums(610, 6):
        blurred = gaussian_filter(np.array(others[:5], float), 1.6, axes=(1, 2))
        sets += still[None], with_noise(blurred, 3, rng)
    return arrays(sets, numbered(610, 2), drawn_people(300, 610, 2, 5, rng), ("still", "video"))


def ytc_shaped(source, rng):
    photos = np.concatenate([album[:9] for album in source.albums(47, 9)])
    sets = []
    for photo, length in zip(photos, rng.gamma(3, 54, len(photos)).clip(8, 400), strict=True):
        sets.append(animate(photo, int(length), rng, blur=rng.uniform(0.7, 1.5)))
    return arrays(sets, numbered(47, 9), every_choice(3, 9, 47)[:1])


def ytf_shaped(source, rng):
    """The people with the most videos get the largest albums, and each video its own photo."""
    videos = source.ytf_videos()
    subjects = [video.partition("/")[0] for video in videos]
    counts, taken, sets = Counter(subjects), defaultdict(int), []
    by_count = sorted(counts, key=lambda subject: -counts[subject])
    albums = dict(zip(by_count, source.albums(len(counts), 6), strict=True))
    for subject, extra in zip(subjects, rng.exponential(133, len(videos)), strict=True):
        sets.append(animate(albums[subject][taken[subject]], int(48 + extra), rng))
        taken[subject] += 1
    return arrays(sets, subjects, []) | {"set_name": np.array(videos)}


def cox_shaped(source, rng):
    size, sets = (120, 96), []
    for still, *others in source.albums(1000, 5):
        sets.append(animate(still, 1, rng, size, blur=0, motion=0))
        for camera, blur in enumerate(COX_BLURS):
            sets.append(animate(others[camera % len(others)], 25, rng, size, blur))
    kinds = "still", "video1", "video2", "video3", "video4"
    return arrays(sets, numbered(1000, 5), drawn_people(300, 1000, 5, 1, rng), kinds)


def build(name, source, seed=0):
    builders = pie, eth80, chokepoint, lfw_sets, lfw_s2v, ytc_shaped, ytf_shaped, cox_shaped
    return {one.__name__: one for one in builders}[name](source, np.random.default_rng(seed))
