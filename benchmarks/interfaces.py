"""Every command and every estimator, through Python and the command line, on simulated clips.

    python benchmarks/interfaces.py [start] [commands] [estimators] [dask] [--seed N] [--subjects N]

Python times are of a call in a process that has made it before. A command's floor is that call
plus a process that only imports the libraries. The peer is scikit-learn's PCA and LDA on the same
frames' pixels, a far simpler model, or for ingest a loop over Pillow.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, nullcontext
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np
from common import CORES, timed, verdict
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

import sfdl_dask as api
from sfdl_dask.data.inspection import describe_store
from sfdl_dask.data.sets import as_sets
from sfdl_dask.data.store import open_store
from sfdl_dask.methods.registry import METHODS, build
from sfdl_dask.runtime.tasks import inline

SIZES = ("tiny", "large")
STORING, LEARNING = "zarr, dask", "zarr, dask, numba, sklearn.base"
EVALUATING = f"{LEARNING}, xarray, dask.array"
SWEEP = '[[method]]\nname = "sfdl"\ngrid = { n_atoms = [6, 12] }\n'
_numbers = count()


def fresh():
    return f"out{next(_numbers)}"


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


def prepare(seed, subjects):
    for size, people, frames in (("tiny", 6, 8), ("large", subjects, 44)):
        shape = {"subjects": people, "clips": 4, "frames": frames, "size": (44, 36), "seed": seed}
        api.simulate(f"{size}.stills", stills=True, splits=1, **shape)
        sets = as_sets(api.simulate(size, splits=1, **shape))
        for name, clip in zip(sets.names, sets.read(), strict=True):
            Path(f"{size}.tree", name).mkdir(parents=True)
            for i, frame in enumerate(clip):
                Image.fromarray(frame).save(f"{size}.tree/{name}/{i}.jpg", quality=92)
        shutil.copytree(f"{size}.tree/person000/0", f"{size}.clip")
        api.SFDL().fit(size).save(f"{size}.model")
        print(f"{size}: {people} people, {len(sets)} clips, {sets.sizes.sum():,} frames of 44x36")
    Path("sweep.toml").write_text(SWEEP)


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
    """A command line, the same in Python, the libraries that it needs, and the peer."""
    model, tree, clip, results = (f"{size}.{end}" for end in ("model", "tree", "clip", "results"))
    peer = peer_train(size)
    api.sweep("sweep.toml", results, stores=[size])

    def on_clips(call, paths):
        trained = api.load_model(model)
        return call(trained, api.read_probes(paths, trained.recipe_))

    def enroll(trained, sets):
        trained.enroll(sets, ["new"]).save(fresh())

    return [
        (f"ingest {tree} NEW", lambda: api.ingest(tree, fresh()), STORING,
         lambda: peer_ingest(tree)),
        (f"info {size}", lambda: describe_store(open_store(size)), "zarr", None),
        (f"train {size} NEW", lambda: api.SFDL().fit(size).save(fresh()), LEARNING,
         lambda: peer_train(size)),
        (f"identify {model} {clip}", lambda: on_clips(api.identify, clip), LEARNING, None),
        (f"identify {model} {size}", lambda: api.identify(api.load_model(model), size), LEARNING,
         lambda: peer.predict(pixels(size)[0])),
        (f"verify {model} {clip} {clip}",
         lambda: on_clips(partial(api.verify, pairs=[[0, 1]]), [clip, clip]), LEARNING, None),
        (f"enroll {model} {clip} --subject new --out NEW", lambda: on_clips(enroll, clip),
         LEARNING, None),
        (f"sweep sweep.toml NEW --store {size}",
         lambda: api.sweep("sweep.toml", fresh(), stores=[size]), EVALUATING, None),
        (f"report {results} NEW.html", lambda: api.write_report(results, f"{fresh()}.html"),
         "xarray, matplotlib.figure", None),
    ]  # fmt: skip


def commands():
    header("Command", "Python s", "Peer s", "Command s", "Floor s", "Command / floor")
    for size in SIZES:
        for line, call, modules, peer in calls(size):
            if size == "tiny":
                call()
            own, whole = seconds(call), command(line)
            floor = own + imports(modules)
            row(f"`{line}`", own, seconds(peer) if peer else "", whole, floor, whole / floor)
    others = {"demo": f"{EVALUATING}, distributed", "certificates NEW": "cryptography.x509"}
    for line, modules in others.items():
        row(f"`{line}`", "", "", command(line), imports(modules), "")


def estimators():
    """`sfdl evaluate`: one fit, and the test of as many clips."""
    header("Estimator", *(f"{size}: {way} s" for size in SIZES for way in ("Python", "command")))
    floors = [seconds(partial(peer_evaluate, size)) for size in SIZES]
    row("peer; the libraries' imports", *(s for f in floors for s in (f, imports(EVALUATING))))
    for name, preset in [("sfdl", "paper"), ("sda", "paper"), *((name, None) for name in METHODS)]:
        estimator, figures = build(name, preset), []
        ending = "" if hasattr(estimator, "decision_function") else ".stills"
        options = f"--method {name}" + (f" --preset {preset}" if preset else "")
        api.evaluate(estimator, f"tiny{ending}")
        for store in (size + ending for size in SIZES):
            figures.append(seconds(partial(api.evaluate, estimator, store)))
            figures.append(command(f"evaluate {store} {options}"))
        row(f"{name} {preset or ''}".strip(), *figures)


def dask():
    header("Tiny fit", "One thread s", "Threads s", "Running cluster s", "train s", "--workers s")
    for preset in (None, "paper"):
        figures = []
        for way in (inline, nullcontext, partial(api.connect, CORES)):
            with way():
                figures.append(seconds(partial(build("sfdl", preset).fit, "tiny"), 5))
        line = "train tiny NEW" + (f" --preset {preset}" if preset else "")
        row(preset or "default", *figures, command(line), command(f"{line} --workers {CORES}"))


def start():
    print()
    command("--help")
    ratio = command("--help", 7) / seconds(lambda: python("-c", "import numpy"), 7)
    verdict("sfdl --help / import numpy", ratio, at_most=3)
    anew = partial(python, NUMBA_CACHE_DIR=str(Path("kernels").absolute()))
    first = seconds(lambda: anew("-m", "sfdl_dask", "train", "tiny", fresh()))
    compiled = set(Path("kernels").rglob("*.nbc"))
    print(f"An installation's first train: {first:.1f} s, compiling {len(compiled)} kernels")
    log = anew(
        "-X", "importtime", "-m", "sfdl_dask", "identify", "large.model", "large.clip"
    ).stderr
    verdict(
        "Kernels that identify then compiles",
        len(set(Path("kernels").rglob("*.nbc")) - compiled),
        at_most=0,
    )
    verdict("Modules of distributed that it imports", log.count(" distributed"), at_most=0)


def main():
    parts = {part.__name__: part for part in (start, commands, estimators, dask)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--seed", type=int, default=271)
    parser.add_argument("--subjects", type=int, default=31, help="people in the large input")
    args = parser.parse_args()
    chosen = [parts[name] for name in args.parts or parts]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        prepare(args.seed, args.subjects)
        for part in chosen:
            part()


if __name__ == "__main__":
    main()
