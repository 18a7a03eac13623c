"""SFace against cv2.FaceRecognizerSF, and what SFDL and SDA learn beyond its cosine.

python benchmarks/networks.py                 the time of a simulated face, and of loading
python benchmarks/networks.py lfw_s2v pie     accuracy; also lfw_sets and chokepoint
python benchmarks/networks.py pie --joined    with sface+rich-texture and rich-texture too
"""

import argparse
import subprocess
import sys

import cv2
import numpy as np
from common import show, timed
from sources import Public, Simulator, network_file, tinted
from workloads import build

from sfdl_dask import SDA, SFDL, as_sets
from sfdl_dask.baselines import Cosine
from sfdl_dask.data.networks.files import find_network
from sfdl_dask.data.networks.running import embed
from sfdl_dask.kernels.images import unit_rows

FILE = network_file("sface")
LOADING = {
    "ours": "from sfdl_dask.data.networks import files, running\n"
    "running.embed(files.find_network('sface'), [face])",
    "OpenCV's": f"import cv2\ncv2.FaceRecognizerSF.create({FILE!r}, '').feature(face)",
}
PEOPLE = {"lfw_s2v": (5, 20, 100, 300), "chokepoint": (5, 10), "pie": (5, 20, 67)}
PEOPLE["lfw_sets"] = (5, 20, 62)


def speed(rounds=9):
    cv2.setNumThreads(1)
    faces = tinted(np.concatenate(Simulator().clips(36, 1, 1, 112)))
    network, theirs = find_network("sface"), cv2.FaceRecognizerSF.create(FILE, "")
    bgr = faces[..., ::-1].copy()
    runs = (
        lambda: embed(network, faces),
        lambda: np.vstack([theirs.feature(face).copy() for face in bgr]),
    )
    found, expected = (run() for run in runs)
    seconds = np.median([[timed(run)[0] for run in runs] for _ in range(rounds)], axis=0)
    ours, peer = 1e3 * seconds / len(faces)
    print(f"A face on one core: ours {ours:.1f} ms, OpenCV's {peer:.1f} ms")
    show("Share of OpenCV's time", ours / peer)
    apart = np.abs(unit_rows(found) - unit_rows(expected)).max()
    print(f"Largest difference of the embeddings, at unit length: {apart:.1e}")
    for name, code in LOADING.items():
        script = f"import numpy\nface = numpy.zeros((112, 112, 3), 'u1')\n{code}"
        took = timed(lambda: subprocess.check_call([sys.executable, "-c", script]), 3)[0]  # noqa: B023
        print(f"From a new process to the first embedding, {name}: {took:.2f} s")


def sets_of(name):
    arrays = build(name, Public())
    frames = arrays["frames"]
    if name == "lfw_sets":  # at its own size, the network makes next to no error
        frames = np.array([cv2.resize(f, (16, 16), interpolation=cv2.INTER_AREA) for f in frames])
    sets = np.split(frames, np.cumsum(arrays["set_size"])[:-1])
    return as_sets(sets, arrays["subject"], arrays["scenario"]), arrays["splits"]


def unseen(model, train, test):
    """Rank-1 of the test people's videos against their stills."""
    gallery, probes = test[test.scenarios == "still"], test[test.scenarios != "still"]
    named = gallery.subjects[model.fit(train).match(gallery, probes).argmax(axis=1)]
    return np.mean(named == probes.subjects)


def single_frames(model, train, test):
    """Rank-1 of each test frame of the trained people."""
    test = test[np.isin(test.subjects, train.subjects)]
    frames = list(np.concatenate(test.read())[:, None])
    return model.fit(train).score(frames, np.repeat(test.subjects, test.sizes))


def accuracy(name, joined=False, folds=None):
    sets, splits = sets_of(name)
    with_stills = "still" in sets.scenarios
    methods, test = ([SDA, SFDL], unseen) if with_stills else ([SFDL], single_frames)
    models = {"mean cosine": Cosine(descriptor="sface", pooling="mean")}
    models["Cosine"] = Cosine(descriptor="sface")
    for descriptor in ["sface", *["rich-texture", "sface+rich-texture"] * joined]:
        models |= {f"{kind.__name__} {descriptor}": kind(descriptor=descriptor) for kind in methods}
    print(f"| {name}: people who train | {' | '.join(models)} |")
    for count in PEOPLE[name]:
        found = []
        for fold, training in enumerate(splits[:folds]):
            people = np.random.default_rng(fold).permutation(np.unique(sets.subjects[training]))
            train = sets[training & np.isin(sets.subjects, people[:count])]
            found.append([test(model, train, sets[~training]) for model in models.values()])
        figures = " | ".join(f"{100 * mean:.2f}" for mean in np.mean(found, axis=0))
        print(f"| {count} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=", ".join(PEOPLE))
    parser.add_argument("--joined", action="store_true")
    parser.add_argument("--folds", type=int, help="Only the first so many splits.")
    args = parser.parse_args()
    for workload in args.workloads:
        accuracy(workload, args.joined, args.folds)
    if not args.workloads:
        speed()
