"""`sfdl scan` against a loop of OpenCV's YuNet and SFace: time from start to exit, and accuracy.

    SFDL_NETWORKS=FOLDER python benchmarks/scan.py [--seconds 60] [--sizes 480p 720p 1080p]

The videos are simulated: a grid in which the six people of `webcam` come, go and replace each other
in their second day's frames. Four are enrolled from the first day's, and two are strangers. Both
sides look at ten frames a second, on two cores, with SFace's stock threshold. The loop detects at
no more than 540 lines, which is much quicker and finds these faces as well; with --full-size it
detects in whole frames.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

RATE, ENROLLED, THRESHOLD = 10, 4, 0.363
# width, height, frames a second, columns and rows of the grid
SIZES = {
    "480p": (640, 480, 10, 2, 2),
    "720p": (1280, 720, 25, 3, 2),
    "1080p": (1920, 1080, 30, 3, 2),
}


def opencv_loop(video, gallery, lines):
    """Prints a row of time, centre and name for every face. `gallery` holds mean embeddings."""
    import cv2

    detector, recogniser = opencv_networks(cv2)
    known = np.load(gallery)
    names, means = list(known), np.array(list(known.values()))
    capture, rows, slot = cv2.VideoCapture(video), [], -1
    while capture.grab():
        time = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
        if int((time + 0.002) * RATE) == slot:
            continue
        slot, frame = int((time + 0.002) * RATE), capture.retrieve()[1]
        for face, embedding in opencv_faces(cv2, detector, recogniser, frame, int(lines)):
            scores = means @ embedding
            name = names[scores.argmax()] if scores.max() > THRESHOLD else "unknown"
            rows.append((time, *(face[:2] + face[2:4] / 2).tolist(), float(face[3]), name))
    print(json.dumps(rows))


def opencv_networks(cv2):
    cv2.setNumThreads(2)
    folder = Path(os.environ["SFDL_NETWORKS"])
    yunet = str(folder / "face_detection_yunet_2023mar.onnx")
    sface = str(folder / "face_recognition_sface_2021dec_int8bq.onnx")
    return cv2.FaceDetectorYN.create(yunet, "", (64, 64), 0.8), cv2.FaceRecognizerSF.create(
        sface, ""
    )


def opencv_faces(cv2, detector, recogniser, frame, lines):
    scale = min(lines / len(frame), 1)
    smaller = cv2.resize(frame, None, fx=scale, fy=scale) if scale < 1 else frame
    detector.setInputSize(smaller.shape[1::-1])
    found = detector.detect(smaller)[1]
    for face in () if found is None else found / scale:
        embedding = recogniser.feature(recogniser.alignCrop(frame, face)).ravel()
        yield face, embedding / np.linalg.norm(embedding)


def takes(webcam, take):
    return {
        person.name: sorted((person / take).glob("*.jpg"), key=lambda path: int(path.stem))
        for person in sorted(webcam.iterdir())
        if person.is_dir()
    }


def script(people, cells, steps):
    """Who is in each cell in each tenth of a second, or "". Nobody is in two at once."""
    rng, shown = np.random.default_rng(0), np.full((steps, cells), "", object)
    free_at = np.zeros(cells, int)
    while (start := free_at.min()) < steps:
        cell, stop = free_at.argmin(), start + rng.integers(20, 80)
        absent = sorted(set(people) - set(shown[max(start - 15, 0) : stop].ravel()))
        if absent and rng.random() < 0.8:
            shown[start:stop, cell] = rng.choice(absent)
        free_at[cell] = stop
    return shown


def film(path, frames, shown, size):
    import av
    import cv2

    width, height, rate, columns, rows = size
    cell = (width // columns, height // rows)
    wide = min(round(480 * cell[0] / cell[1]), 640)
    tiles = {
        person: [
            cv2.resize(cv2.imread(str(p))[:, 320 - wide // 2 :][:, :wide], cell) for p in paths
        ]
        for person, paths in frames.items()
    }
    with av.open(partial := path.with_suffix(".partial"), "w", format="mp4") as file:
        stream = file.add_stream("libx264", rate, options={"preset": "veryfast"})
        stream.width, stream.height = width, height
        for number in range(len(shown) * rate // RATE):
            step, picture = number * RATE // rate, np.full((height, width, 3), 110, np.uint8)
            for i, person in enumerate(shown[step]):
                if person:  # forwards and backwards through the take
                    tile = tiles[person][abs((step + 7 * i) % 38 - 19)]
                    top, left = i // columns * cell[1], i % columns * cell[0]
                    picture[top : top + cell[1], left : left + cell[0]] = tile
            file.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))
        file.mux(stream.encode())
    partial.rename(path)


def judged(rows, shown, size, enrolled):
    """The shares of frames in which a cell's largest face is named right, and wrong."""
    width, height, _, columns, grid_rows = size
    said = np.full(shown.shape, "", object)
    for time, x, y, _, name in sorted(rows, key=lambda row: row[3]):
        column, row = min(int(x * columns / width), columns - 1), int(y * grid_rows / height)
        said[int((time + 0.002) * RATE), min(row, grid_rows - 1) * columns + column] = name
    truth = np.where(np.isin(shown, enrolled), shown, "unknown")
    there, named = shown != "", ~np.isin(said, ["", "unknown"])
    return (said == truth)[there].mean(), (named & (said != truth)).sum() / there.sum()


def enrol(webcam, model, gallery):
    import cv2

    from sfdl_dask import ingest
    from sfdl_dask.baselines import Cosine

    first_day = dict(list(takes(webcam, "take01").items())[:ENROLLED])
    manifest = model.with_suffix(".csv")
    rows = (f"{paths[0].parent.absolute()},{person}\n" for person, paths in first_day.items())
    manifest.write_text("path,subject\n" + "".join(rows))
    sets = ingest(manifest, model.with_suffix(".zarr"), network="sface", overwrite=True)
    Cosine().fit(sets).save(model, overwrite=True)
    networks, means = opencv_networks(cv2), {}
    for person, paths in first_day.items():
        faces = (opencv_faces(cv2, *networks, cv2.imread(str(path)), 480) for path in paths)
        total = sum(max(found, key=lambda one: one[0][3])[1] for found in faces)
        means[person] = total / np.linalg.norm(total)
    np.savez(gallery, **means)
    return list(first_day)


def main():
    from common import CACHE, CORES, show, timed
    from sources import VARIABLE, Simulator, data_path

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["480p", "1080p"])
    parser.add_argument("--full-size", action="store_true")
    given = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    if os.environ.get(VARIABLE):
        cache, webcam = CACHE, data_path("webcam")
    else:
        print(f"{VARIABLE} is not set. The heads are drawn, and SFace takes them all for one.")
        cache, webcam = CACHE / "simulator", Simulator().webcam(CACHE / "simulator/webcam")
    cache.mkdir(parents=True, exist_ok=True)
    model, gallery = cache / "scan.model", cache / "scan.npz"
    enrolled, frames = enrol(webcam, model, gallery), takes(webcam, "take02")

    def run(*command):
        before = os.times()
        seconds, output = timed(
            lambda: subprocess.check_output([sys.executable, *command], cwd=cache)
        )
        return seconds, sum(os.times()[2:4]) - sum(before[2:4]), json.loads(output)

    for name in given.sizes:
        size, video = SIZES[name], cache / f"scan-{name}-{given.seconds}.mp4"
        shown = script(list(frames), size[3] * size[4], given.seconds * RATE)
        if not video.exists():
            film(video, frames, shown, size)
        *ours, appearances = run("-m", "sfdl_dask", "scan", model, video, "--json")
        boxes = [
            (
                b["time"],
                b["left"] + b["width"] / 2,
                b["top"] + b["height"] / 2,
                b["height"],
                subject,
            )
            for subject, own in ((row["subject"], row["boxes"]) for row in appearances)
            for b in own
        ]
        lines = str(size[1] if given.full_size else 540)
        *theirs, rows = run(Path(__file__).absolute(), "loop", video, gallery, lines)
        arrives = shown != np.vstack([[""] * shown.shape[1], shown[:-1]])
        print(
            f"{name}, {given.seconds} s at {size[2]} frames a second, "
            f"{(shown != '').sum(axis=1).mean():.1f} people at a time: "
            f"{sum(row['accepted'] is True for row in appearances)} named rows for "
            f"{np.isin(shown[arrives], enrolled).sum()} visits of enrolled people"
        )
        for side, (wall, cpu), found in (("sfdl scan", ours, boxes), ("OpenCV", theirs, rows)):
            right, wrong = judged(found, shown, size, enrolled)
            print(
                f"  {side:9}  {wall:5.1f} s ({cpu:5.1f} s of CPU), "
                f"{given.seconds / wall:4.1f} times real time; "
                f"faces right {right:.1%}, misnamed {wrong:.1%}"
            )
        show(f"{name}: times as fast as OpenCV", theirs[0] / ours[0])


if __name__ == "__main__":
    opencv_loop(*sys.argv[2:]) if sys.argv[1:2] == ["loop"] else main()
