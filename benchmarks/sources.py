"""Where the workloads' pictures come from: public data sets in a folder, or the simulator.

README.md says where to get each data set, and how the folder is laid out.
"""

import os
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.io import loadmat

from sfdl_dask import as_sets, simulate
from sfdl_dask.data.files import listing
from sfdl_dask.data.networks import hub
from sfdl_dask.data.networks.files import find_network

VARIABLE = "SFDL_BENCHMARK_DATA"
ALBUM_LIMIT = 20
# Subjects, the sets of each, the frames of a set, and their side.
SHAPES = {"pie": (67, 5, 21, 32), "eth80": (8, 10, 41, 32), "chokepoint": (20, 2, None, 48)}


def data_path(*forms):
    """The first of these files or folders that the user's folder holds."""
    folder = os.environ.get(VARIABLE)
    for form in forms if folder else ():
        if (path := Path(folder, form).expanduser().absolute()).exists():
            return path
    sys.exit(
        f"This benchmark needs {' or '.join(forms)} in the folder that {VARIABLE} names "
        f"({folder or 'it is not set'}). See benchmarks/README.md."
    )


def network_file(name):
    """The path of "sface" or "yunet", for OpenCV. It is found or downloaded as the product's is."""
    find_network(name)
    published, folder = hub.PUBLISHED[name], hub.networks_folder()
    return str(folder / published.file if folder else hub.cached(published))


def grey(paths, side):
    pictures = (Image.open(path).convert("L") for path in paths)
    return np.array([one.resize((side, side), Image.Resampling.BOX) for one in pictures])


def tinted(frames):
    return (frames[..., None] * [1, 0.8, 0.7]).astype(np.uint8)


class Public:
    """Each data set is a folder of pictures, or one NumPy file."""

    def people(self):
        """The first photos of each LFW person who has two or more, in the order of their names."""
        path = data_path("lfwcrop_grey/faces", "lfw_photos.npz")
        if path.is_file():
            with np.load(path) as packed:
                return np.split(packed["photos"], np.flatnonzero(np.diff(packed["person"])) + 1)
        files = defaultdict(list)
        for file in sorted(path.glob("*.pgm")):
            files[file.stem.rpartition("_")[0]].append(file)
        return [grey(own[:ALBUM_LIMIT], 64) for _, own in sorted(files.items()) if own[1:]]

    def albums(self, count, photos):
        """The `count` largest albums. A builder reads at most `photos` of each."""
        return sorted(self.people(), key=lambda album: -len(album))[:count]

    def sets(self, name):
        """The sets of `pie`, `eth80` or `chokepoint`, and the subject of each."""
        path, (subjects, each, _, side) = data_path(name, f"{name}.npz"), SHAPES[name]
        if path.is_file():
            with np.load(path) as packed:
                frames, sizes, labels = (packed[key] for key in ("frames", "set_size", "subject"))
            sets = np.split(frames, sizes.cumsum()[:-1])
        else:
            found = [listing(own) for top in listing(path).folders for own in listing(top).folders]
            sets = [grey(own.paths(own.images), side) for own in found]
            labels = np.array([own.path.parent.name for own in found])
        if np.unique(labels, return_counts=True)[1].tolist() != [each] * subjects:
            sys.exit(f"{path} should hold {subjects} subjects with {each} sets each.")
        return sets, labels

    def ytf_videos(self):
        path = data_path("protocols/meta_and_splits.mat", "protocols/ytf_video_names.txt")
        if path.suffix == ".mat":
            return sorted(loadmat(path, simplify_cells=True)["video_names"])
        return sorted(path.read_text("utf-8").split())

    def ytf_pairs(self):
        return data_path("protocols/ytf_splits.txt").read_text("utf-8")


class Simulator:
    """Drawn heads in the same numbers. They serve for times, and say nothing about accuracy."""

    # How many of YTF's people have one video, two videos, and so on.
    YTF_PEOPLE = (591, 471, 307, 167, 51, 8)

    def clips(self, subjects, clips, length, side):
        frames = length * 4 // 3  # the simulator's clips are up to a quarter shorter
        drawn = simulate(
            "memory://workload", subjects=subjects, clips=clips, frames=frames, size=(side, side),
            overwrite=True,
        )  # fmt: skip
        return [clip[:length] for clip in as_sets(drawn).read()]

    def albums(self, count, photos):
        return np.split(np.concatenate(self.clips(count, photos, 1, 64)), count)

    def sets(self, name):
        subjects, each, _, _ = SHAPES[name]
        return self.clips(*SHAPES[name]), [f"p{i // each:04}" for i in range(subjects * each)]

    def ytf_videos(self):
        counts = np.repeat(np.arange(1, 7), self.YTF_PEOPLE)
        return [f"p{i:04}/{video}" for i, count in enumerate(counts) for video in range(count)]

    def ytf_pairs(self):
        """Ten folds that share no people, each with 250 pairs of one person and 250 of two."""
        rng, videos, rows = np.random.default_rng(0), np.array(self.ytf_videos()), []
        person = np.unique([video.split("/")[0] for video in videos], return_inverse=True)[1]
        for fold in range(10):
            own = np.flatnonzero(person % 10 == fold)
            pairs = rng.permutation(own[np.transpose(np.triu_indices(len(own), 1))])
            same = person[pairs[:, 0]] == person[pairs[:, 1]]
            for i, (one, other) in enumerate(videos[np.r_[pairs[same][:250], pairs[~same][:250]]]):
                rows.append(f"{fold + 1}, {i + 1}, {one}, {other}, {int(i < 250)}\n")
        return "".join(rows)

    def webcam(self, folder, people=6, frames=20):
        """Each person's two takes of whole frames, which the detector takes for faces."""
        for number, clip in enumerate(self.clips(people, 2, frames, 280)):
            take = folder / f"p{number // 2}" / f"take0{number % 2 + 1}"
            take.mkdir(parents=True, exist_ok=True)
            scenes = np.pad(clip, ((0, 0), (100, 100), (180, 180)), constant_values=51)
            for i, scene in enumerate(scenes):
                Image.fromarray(tinted(scene)).save(take / f"{i + 1}.jpg")
        return folder
