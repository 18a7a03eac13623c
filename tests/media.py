"""Pictures, trees and videos for tests of the readers. The faces are simulated."""

from fractions import Fraction
from functools import cache

import numpy as np
from PIL import Image

from sfdl_dask import simulate
from sfdl_dask.data.inputs import as_sets

BACKDROP = 51
ENCODERS = {
    "libx264": {"crf": "12", "threads": "1"},
    "libx265": {"crf": "12", "x265-params": "log-level=none"},
    "libvpx-vp9": {"crf": "8", "deadline": "realtime"},
    "mpeg4": {"qmax": "3"},
}


@cache
def faces():
    """Four people's clips of 64x64 frames, which Viola-Jones takes for faces."""
    sets = simulate("memory://media", subjects=4, clips=1, frames=16, size=(64, 64), overwrite=True)
    return [frames[:12] for frames in as_sets(sets).read()]


def pattern(seed, size=(24, 20)):
    """A smooth picture without symmetry, which survives lossy compression."""
    coarse = np.random.default_rng(seed).integers(30, 226, (4, 4), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(size[::-1], Image.Resampling.BILINEAR))


def scene(*placed, size=(120, 280)):
    """Faces on a backdrop, each given as (face, left, top, side)."""
    picture = Image.new("L", size[::-1], BACKDROP)
    for face, left, top, side in placed:
        picture.paste(Image.fromarray(face).resize((side, side)), (left, top))
    return np.asarray(picture)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **{"quality": 95} | options)
    return path


def write_tree(root, subjects=("ann", "bob"), sets=("a", "b"), frames=3):
    """subject/set/n.png, and each set's frames by name."""
    written = {}
    for subject in subjects:
        for name in sets:
            seed = list(f"{subject}/{name}".encode())
            written[f"{subject}/{name}"] = np.array([pattern([*seed, n]) for n in range(frames)])
            for n, frame in enumerate(written[f"{subject}/{name}"]):
                save(root / subject / name / f"{n}.png", frame)
    return written


def write_video(
    path, frames, *, times=None, codec="libx264", pixels="yuv420p", turn=0, mirror=False, **options
):
    """`times` are in seconds. Players turn it `turn` degrees left, and then `mirror` it."""
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    base = Fraction(1, 10 if times is None else 1000)
    ticks = range(len(frames)) if times is None else [round(1000 * time) for time in times]
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=10)
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape
        encoder.pix_fmt, encoder.time_base = pixels, base
        encoder.options = ENCODERS[codec]
        if turn or mirror:
            stream.set_display_rotation(turn, hflip=mirror)
        for tick, grey in zip(ticks, frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.dstack([grey] * 3), "rgb24")
            frame.pts, frame.time_base = tick, base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def contents(dataset):
    """Each set's frames by name."""
    sets = as_sets(dataset)
    return dict(zip(sets.names.tolist(), sets.read(), strict=True))


def assert_same_sets(found, expected):
    assert list(found) == list(expected)
    for name, frames in expected.items():
        np.testing.assert_array_equal(found[name], frames, err_msg=name)


def difference(a, b):
    """The mean absolute difference in grey levels."""
    assert np.shape(a) == np.shape(b)
    return np.abs(np.asarray(a, float) - b).mean()
