"""`sfdl train` as the people grow in number: its time, CPU time, peak memory and accuracy.

    python benchmarks/people.py [400 4000 20000] [--release FOLDER] [--set whitening=10]

The embeddings are simulated: 128 values, three sets of four a person, and a fourth as the probe.
`--release` names a checkout of another version, which runs beside this one up to `--release-most`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

WIDTH, SETS, FRAMES, PROBES = 128, 3, 4, 2000
SCORE = """
import numpy as np, sfdl_dask
model, probes = sfdl_dask.load_model("model"), np.load("../probes.npz")
print(np.mean(model.predict(list(probes["frames"])).astype(int) == probes["subject"]))
"""


def simulate(people, folder):
    """People come in twelve kinds, and each set has a condition that lies in ten directions."""
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    faces = normal(people, WIDTH) * np.linspace(1.4, 0.4, WIDTH, dtype=np.float32)
    faces += 0.7 * normal(12, WIDTH)[rng.integers(12, size=people)]
    conditions = 0.5 * normal(10, WIDTH)

    def sets_of(subject):
        count = len(subject)
        means = faces[subject] + normal(count, 10) @ conditions + 1.3 * normal(count, WIDTH)
        return means[:, None] + 1.3 * normal(count, FRAMES, WIDTH)

    subject, asked = np.arange(people).repeat(SETS), np.arange(PROBES) * people // PROBES
    frames, sizes = sets_of(subject).reshape(-1, WIDTH), np.full(len(subject), FRAMES)
    np.savez(folder / "sets.npz", frames=frames, set_size=sizes, subject=subject)
    np.savez(folder / "probes.npz", frames=sets_of(asked), subject=asked)


def python(checkout, folder, *arguments):
    """The output, the seconds and the resources of a process that imports this checkout."""
    began, environment = time.perf_counter(), os.environ | {"PYTHONPATH": str(checkout)}
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.PIPE
    ) as process:
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed.")
    return output, time.perf_counter() - began, usage


def measure(checkout, folder, options):
    folder.mkdir()
    python(checkout, folder, "-m", "sfdl_dask", "ingest", "../sets.npz", "store")
    _, seconds, usage = python(
        checkout, folder, "-m", "sfdl_dask", "train", "store", "model", *options
    )
    accuracy = float(python(checkout, folder, "-c", SCORE)[0])
    return (
        f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU s, "
        f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB, {accuracy:.2%} right"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("people", type=int, nargs="*", default=[400, 4000])
    parser.add_argument("--release", type=Path)
    parser.add_argument("--release-most", type=int, default=4000, help="people")
    parser.add_argument("--set", action="append", default=[], help="passed to sfdl train")
    args = parser.parse_args()
    options = [f"--set={one}" for one in args.set]
    for people in args.people:
        checkouts = {"this": Path(__file__).parents[1]}
        if args.release and people <= args.release_most:
            checkouts["release"] = args.release
        with tempfile.TemporaryDirectory() as folder:
            # In a process of its own, since a child's peak memory starts at its parent's.
            with ProcessPoolExecutor(1) as aside:
                aside.submit(simulate, people, Path(folder)).result()
            for name, checkout in checkouts.items():
                found = measure(checkout.resolve(), Path(folder, name), options)
                print(f"{people:,} people, {name}: {found}", flush=True)


if __name__ == "__main__":
    main()
