"""Every command and every estimator, through Python and the command line, on simulated clips.

    python benchmarks/interfaces.py [start] [commands] [footage] [estimators] [dask] [--subjects N]

Python times are of a call in a process that has made it before. A command's floor is that call
plus a process that only imports the libraries. The peer is scikit-learn's PCA and LDA on the same
frames' pixels, a far simpler model, or for ingest a loop over Pillow. `footage` runs the face
networks on whole scenes; scan.py and networks.py have its peers. Each part takes minutes.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir, nullcontext
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np
import scan
from common import CORES, show, timed
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sources import Simulator

import sfdl_dask as api
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.store.contents import open_store
from sfdl_dask.data.store.inspection import describe_store
from sfdl_dask.decisions.calibration import set_thresholds
from sfdl_dask.methods.registry import METHODS, build
from sfdl_dask.runtime.tasks import inline

SIZES = ("tiny", "large")
STORING, LEARNING = "zarr, dask", "zarr, dask, numba, sklearn.base"
EVALUATING = f"{LEARNING}, xarray, dask.array"
SCANNING = "zarr, dask, numba, av, cv2, onnxruntime"
SWEEP = '[[method]]\nname = "sfdl"\ngrid = { n_atoms = [6, 12] }\n'
_numbers = count()


def fresh():
    return f"out{next(_numbers)}"


def emptied(path):
    shutil.rmtree(path, ignore_errors=True)
    return path


def uncached(function):
    for folder in Path().glob("*.descriptors"):
        shutil.rmtree(folder)
    return function()


def python(*args, **variables):
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables
    ran = subprocess.run([sys.executable, *args], capture_output=True, text=True, env=env)
    if ran.returncode:
        sys.exit(ran.stderr)
    return ran


def seconds(function, repeats=1):
    return timed(function, repeats)[0]


def command(line, repeats=1):
    """NEW stands for a path that does not exist yet."""
    return seconds(
        lambda: python("-m", "sfdl_dask", *line.replace("NEW", fresh()).split()), repeats
    )


@cache
def imports(modules):
    return seconds(lambda: python("-c", f"import {modules}"), 3)


def row(*cells):
    texts = (f"{cell:.3f}" if isinstance(cell, float) else cell for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def prepare(seed, subjects, length):
    for size, people, frames in (("tiny", 6, 8), ("large", subjects, length)):
        shape = {"subjects": people, "clips": 4, "frames": frames, "size": (44, 36), "seed": seed}
        api.simulate(f"{size}.stills", stills=True, splits=1, **shape)
        sets = as_sets(api.simulate(size, splits=1, **shape))
        for name, clip in zip(sets.names, sets.read(), strict=True):
            Path(f"{size}.tree", name).mkdir(parents=True)
            for i, frame in enumerate(clip):
                Image.fromarray(frame).save(f"{size}.tree/{name}/{i}.jpg", quality=92)
        shutil.copytree(f"{size}.tree/person000/0", f"{size}.clip")
        print(f"{size}: {people} people, {len(sets)} clips, {sets.sizes.sum():,} frames of 44x36")
    Path("sweep.toml").write_text(SWEEP)
    Path("halving.toml").write_text(f'select = "inner"\nsearch = "halving"\n{SWEEP}')


def pixels(sets):
    sets = as_sets(sets)
    frames = np.concatenate(sets.read()).astype(np.float32)
    return frames.reshape(len(frames), -1), np.repeat(sets.subjects, sets.sizes)


def peer_train(sets):
    steps = PCA(50, random_state=0), LinearDiscriminantAnalysis()
    return make_pipeline(*steps).fit(*pixels(sets))


def peer_evaluate(store):
    sets = api.open_sets(store)
    training = sets["splits"].values[0]
    return peer_train(sets.isel(set=training)).score(*pixels(sets.isel(set=~training)))


def peer_ingest(tree):
    np.save(fresh(), [np.asarray(Image.open(path)) for path in Path(tree).rglob("*.jpg")])


def calls(size):
    """A command line, the same in Python, the libraries that it needs, and the peer.

    The Python calls leave the model and the results that later lines read.
    """
    model, tree, clip, results = (f"{size}.{end}" for end in ("model", "tree", "clip", "results"))
    peer = peer_train(size)

    def on_clips(call, paths):
        trained = api.load_model(model)
        return call(trained, api.read_probes(paths, trained.recipe_))

    def enroll(trained, sets):
        trained.enroll(sets, ["new"]).save(fresh())

    def train_with_rate():
        trained = api.SFDL().fit(size)
        set_thresholds(trained, as_sets(size), far=0.2, pair_far=0.2)
        trained.save(fresh())

    return [
        (f"ingest {tree} NEW", lambda: api.ingest(tree, fresh()), STORING,
         lambda: peer_ingest(tree)),
        (f"info {size}", lambda: describe_store(open_store(size)), "zarr", None),
        (f"train {size} NEW", lambda: api.SFDL().fit(size).save(emptied(model)), LEARNING,
         lambda: peer_train(size)),
        (f"train {size} NEW --far 0.2", train_with_rate, LEARNING, None),
        (f"identify {model} {clip}", lambda: on_clips(api.identify, clip), LEARNING, None),
        (f"identify {model} {size}", lambda: api.identify(api.load_model(model), size), LEARNING,
         lambda: peer.predict(pixels(size)[0])),
        (f"verify {model} {clip} {clip}",
         lambda: on_clips(partial(api.verify, pairs=[[0, 1]]), [clip, clip]), LEARNING, None),
        (f"enroll {model} {clip} --subject new --out NEW", lambda: on_clips(enroll, clip),
         LEARNING, None),
        (f"sweep sweep.toml NEW --store {size}",
         lambda: api.sweep("sweep.toml", emptied(results), stores=[size]), EVALUATING, None),
        (f"sweep halving.toml NEW --store {size}",
         lambda: api.sweep("halving.toml", fresh(), stores=[size]), EVALUATING, None),
        (f"report {results} NEW.html", lambda: api.write_report(results, f"{fresh()}.html"),
         "xarray, matplotlib.figure", None),
        (f"report {results} NEW.html --faces",
         lambda: api.write_report(results, f"{fresh()}.html", faces=True),
         "zarr, xarray, matplotlib.figure", None),
    ]  # fmt: skip


def footage_calls(size):
    """As `calls`, on photos of 640×480 and a video in which people come and go."""
    people, frames, length, kind = (4, 2, 2, "480p") if size == "tiny" else (23, 9, 17, "720p")
    names = ("photos", "mp4", "faces", "new", "sfdl")
    photos, video, store, new, trained = (f"{size}.{end}" for end in names)
    Simulator().webcam(Path(photos), people, frames)
    cast, shape = scan.takes(Simulator().webcam(Path("cast")), "take02"), scan.SIZES[kind]
    shown = scan.script(list(cast), shape[3] * shape[4], length * scan.RATE)
    scan.film(Path(video), cast, shown, shape)
    photo = f"{photos}/p0/take01/1.jpg"
    print(f"| {size}: {2 * people * frames} photos of {people} people; {length} s of {kind} |")

    def on_files(call, paths, read=api.read_footage):
        model = api.load_model(new)
        return call(model, read(paths, model.recipe_))

    def train():
        api.SFDL().fit(store).save(emptied(trained))

    return [
        (f"ingest {photos} NEW --detect --network sface",
         lambda: api.ingest(photos, emptied(store), detect=True, network="sface"), SCANNING, None),
        (f"train {store} NEW", train, LEARNING, None),
        (f"enroll NEW {photos} --new", lambda: api.enroll_new(photos).save(emptied(new)),
         f"{SCANNING}, sklearn.base", None),
        (f"identify {new} {photo}", lambda: on_files(api.identify, photo), SCANNING, None),
        (f"identify {new} {video}", lambda: on_files(api.identify, video), SCANNING, None),
        (f"verify {new} {photo} {photo}",
         lambda: on_files(partial(api.verify, pairs=[[0, 1]]), [photo, photo], api.read_probes),
         SCANNING, None),
        *((f"scan {model} {video}", lambda m=model: api.scan(api.load_model(m), video), SCANNING,
           None) for model in (new, trained)),
    ]  # fmt: skip


def compare(calls_of):
    header("Command", "Python s", "Peer s", "Command s", "Floor s", "Command / floor")
    for size in SIZES:
        for line, call, modules, peer in calls_of(size):
            if size == "tiny":
                call()
            own, whole = (uncached(way) for way in (partial(seconds, call), partial(command, line)))
            floor = own + imports(modules)
            row(f"`{line}`", own, seconds(peer) if peer else "", whole, floor, whole / floor)


def footage():
    compare(footage_calls)


def commands():
    compare(calls)
    others = {"demo": f"{EVALUATING}, distributed", "certificates NEW": "cryptography.x509"}
    for line, modules in others.items():
        row(f"`{line}`", "", "", command(line), imports(modules), "")


def estimators(only=()):
    """`sfdl evaluate`: one fit, and the test of as many clips."""
    header("Estimator", *(f"{size}: {way} s" for size in SIZES for way in ("Python", "command")))
    floors = [seconds(partial(peer_evaluate, size)) for size in SIZES]
    row("peer; the libraries' imports", *(s for f in floors for s in (f, imports(EVALUATING))))
    for ending in ("", ".stills"):
        api.simulate(f"long{ending}", subjects=4, clips=2, frames=40, splits=1, stills=bool(ending))
    for name, preset in [("sfdl", "paper"), ("sda", "paper"), *((name, None) for name in METHODS)]:
        if only and name not in only:
            continue
        estimator, figures = build(name, preset), []
        ending = "" if hasattr(estimator, "decision_function") else ".stills"
        options = f"--method {name}" + (f" --preset {preset}" if preset else "")
        for warm_up in ("tiny", "long"):  # each reaches kernels that the other does not
            api.evaluate(estimator, warm_up + ending)
        for store in (size + ending for size in SIZES):
            figures.append(uncached(partial(seconds, partial(api.evaluate, estimator, store))))
            figures.append(uncached(partial(command, f"evaluate {store} {options}")))
        row(f"{name} {preset or ''}".strip(), *figures)


def dask():
    """Tiny jobs in Python, alone and through Dask, and as a command without and with workers."""
    clip = as_sets("tiny").take([0]).read()
    presets, figures = (None, "paper"), defaultdict(list)
    for way in (inline, nullcontext, partial(api.connect, CORES)):
        with way():
            for preset in presets:
                model = build("sfdl", preset)
                figures["fit", preset].append(seconds(partial(model.fit, "tiny"), 7))
                figures["predict", preset].append(seconds(partial(model.predict, clip), 7))
    for preset in presets:
        line = "train tiny NEW" + (f" --preset {preset}" if preset else "")
        figures["fit", preset] += [command(line), command(f"{line} --workers {CORES}")]
        figures["predict", preset] += ["", ""]
    header("Tiny job", "One thread s", "Threads s", "Running cluster s", "train s", "--workers s")
    for (call, preset), found in figures.items():
        row(f"{call}, {preset or 'default'}", *found)


def start():
    print()
    command("--help")
    ratio = command("--help", 7) / seconds(lambda: python("-c", "import numpy"), 7)
    show("sfdl --help / import numpy", ratio)

    def installed(name, line):
        """In the installation of that name: seconds, kernels compiled, and modules imported."""
        cache = Path(f"{name}.kernels").absolute()
        before = len(list(cache.rglob("*.nbc")))
        args = "-X", "importtime", "-m", "sfdl_dask", *line.split()
        took, ran = timed(partial(python, *args, NUMBA_CACHE_DIR=str(cache)))
        return took, len(list(cache.rglob("*.nbc"))) - before, ran.stderr

    header("A new installation", "First train s", "Then identify s", "A copied model's first s")
    compiled, log = 0, ""
    for name, store, options in (
        ("sfdl", "tiny", ""), ("sda", "tiny.stills", "--gallery tiny.stills"), ("chisd", "tiny", "")
    ):  # fmt: skip
        trained = installed(name, f"train {store} {name}.first --method {name}")
        then, copied = (
            installed(place, f"identify {name}.first tiny.clip {options}")
            for place in (name, fresh())
        )
        compiled, log = compiled + then[1], log + then[2]
        row(name, trained[0], then[0], copied[0])
    show("\nKernels that identify compiles after train", compiled)
    show("Modules of distributed that it imports", log.count(" distributed"))


def main():
    parts = {part.__name__: part for part in (start, commands, footage, estimators, dask)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--seed", type=int, default=271)
    parser.add_argument("--subjects", type=int, default=103, help="people in the large input")
    parser.add_argument("--frames", type=int, default=123, help="mean length of its clips")
    parser.add_argument("--methods", nargs="+", default=(), help="the only estimators to time")
    args = parser.parse_args()
    parts["estimators"] = partial(estimators, args.methods)
    chosen = [parts[name] for name in args.parts or parts]
    os.environ.pop("SFDL_CACHE", None)  # every run starts with no cached descriptors
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        prepare(args.seed, args.subjects, args.frames)
        for part in chosen:
            part()


if __name__ == "__main__":
    main()
