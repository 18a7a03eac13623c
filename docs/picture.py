"""Draw the README's picture: what its first two commands find in a simulated video."""

import runpy
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import av
from matplotlib import pyplot

from sfdl_dask import enroll_new, scan

DOCS = Path(__file__).resolve().parent
MOMENTS = (0.5, 1.5, 5.0)

with TemporaryDirectory() as folder, chdir(folder):
    runpy.run_path(str(DOCS.parent / "examples/simulated_videos.py"), run_name="__main__")
    appearances = scan(enroll_new("people"), "entrance.mp4")
    with av.open("entrance.mp4") as video:
        frames = {round(frame.time, 1): frame.to_image() for frame in video.decode()}

figure, axes = pyplot.subplot_mosaic(
    [list(MOMENTS), ["times"] * len(MOMENTS)],
    figsize=(7, 2.4),
    height_ratios=(5, 3),
    layout="constrained",
)
for moment in MOMENTS:
    axes[moment].imshow(frames[moment])
    axes[moment].set(xticks=[], yticks=[])
    axes[moment].set_title(f"{moment} s", fontsize=9)
for number, seen in enumerate(appearances):
    colour = f"C{number}"
    axes["times"].barh(seen.subject, seen.end - seen.start, left=seen.start, color=colour)
    for time, left, top, width, height in seen.boxes:
        if shown := axes.get(round(time, 1)):
            shown.add_patch(pyplot.Rectangle((left, top), width, height, fill=False, color=colour))
            shown.text(left + 3, top + height - 5, seen.subject, color="w", fontsize=9)
axes["times"].set(xlabel="seconds", xlim=0)
axes["times"].invert_yaxis()
axes["times"].spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "picture.png", dpi=100)
