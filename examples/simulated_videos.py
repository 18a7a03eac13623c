"""Write photos and videos of drawn faces into this folder, to try the commands without footage.

    people/NAME.jpg        one photo of each person
    videos/NAME/N.mp4      three clips of each
    visitor.mp4            another clip of cleo
    entrance.mp4           ada, who is joined by ben; then cleo alone

They show no real person. It needs the `video` extra.
"""

from pathlib import Path

import av
from PIL import Image

from sfdl_dask import as_sets, simulate

NAMES = ("ada", "ben", "cleo", "dev")
SIDE, RATE, BACKDROP = 96, 10, 51


def scene(*faces):
    """A picture with these faces side by side. None leaves a place empty."""
    picture = Image.new("L", ((SIDE + 48) * len(faces), SIDE + 48), BACKDROP)
    for place, face in enumerate(faces):
        if face is not None:
            picture.paste(Image.fromarray(face), (24 + (SIDE + 48) * place, 24))
    return picture


def film(path, *places):
    """Each place is a list with a face, or None, for each frame."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pictures = [scene(*faces) for faces in zip(*places, strict=True)]
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", RATE, options={"crf": "12"})
        stream.codec_context.width, stream.codec_context.height = pictures[0].size
        for picture in pictures:
            file.mux(stream.encode(av.VideoFrame.from_image(picture)))
        file.mux(stream.encode())


def main():
    for name in ("people", "videos", "visitor.mp4", "entrance.mp4"):
        if Path(name).exists():
            raise SystemExit(f"{name} exists, and may be yours. Run this in an empty folder.")
    store = simulate(
        "memory://drawn", subjects=len(NAMES), clips=4, frames=28, size=(SIDE, SIDE), stills=True,
        seed=4, overwrite=True,
    )  # fmt: skip
    sets, later = iter(as_sets(store)), {}
    Path("people").mkdir()
    for name in NAMES:
        scene(next(sets)[0]).save(f"people/{name}.jpg", quality=95)
        for take in (1, 2, 3):
            film(f"videos/{name}/{take}.mp4", next(sets)[::4])
        later[name] = list(next(sets)[:20])
    nobody = [None] * 10
    film("visitor.mp4", later["cleo"])
    film(
        "entrance.mp4",
        later["ada"] + nobody * 2 + later["cleo"],
        nobody + later["ben"] + nobody * 3,
    )


if __name__ == "__main__":
    main()
