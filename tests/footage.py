"""Real frames from the research data, for tests of the networks' route."""

from functools import cache

import numpy as np
from PIL import Image

PEOPLE = ("0004", "0005", "0007", "0009")
WALL = np.full((160, 160, 3), 120, np.uint8)


@cache
def take(shared, person, name="take02"):
    """Twenty RGB frames of 160x160, which show this person alone."""
    paths = sorted(
        (shared / "data/webcam" / person / name).glob("*.jpg"), key=lambda p: int(p.stem)
    )
    return [np.asarray(Image.open(p).crop((110, 30, 530, 450)).resize((160, 160))) for p in paths]


def film(path, frames, **options):
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as file:
        stream = file.add_stream(
            "libx264", 10, options={"preset": "ultrafast", "crf": "18"} | options
        )
        stream.height, stream.width = frames[0].shape[:2]
        for frame in frames:
            file.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24"))
            )
        file.mux(stream.encode())
    return path
