"""Pictures of faces, which are drawn only on request: misidentified sets, and atoms."""

import io
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from sfdl_dask.data.sets import STILL, Sets
from sfdl_dask.data.store.contents import is_store, open_store
from sfdl_dask.errors import InputError
from sfdl_dask.report.comparisons import Comparison
from sfdl_dask.report.figures.charts import data_url
from sfdl_dask.runtime.storage import Location, without_secrets

_MOST_SETS, _PROBE_FRAMES, _EXAMPLE_FRAMES = 12, 5, 2
_MOST_SUBJECTS, _MOST_ATOMS = 24, 12
_TALLEST = 96  # pixels


class Strip(NamedTuple):
    name: str
    images: list[str]


class Mistake(NamedTuple):
    probe: Strip
    subject: Strip
    predicted: Strip
    folds: int


class Atoms(NamedTuple):
    model: str
    strips: list[Strip]
    n_subjects: int


def _png(frame: np.ndarray) -> str:
    if frame.dtype != np.uint8:
        frame = (255 * (frame - frame.min()) / (np.ptp(frame) or 1)).round().astype(np.uint8)
    image, content = Image.fromarray(frame), io.BytesIO()
    image.thumbnail((_TALLEST, _TALLEST))
    image.save(content, "png")
    return data_url("png", content.getvalue())


def _strip(name: str, sets: Sets, position: int, count: int) -> Strip:
    (frames,) = sets.take([position]).read()
    chosen = np.unique(np.linspace(0, len(frames) - 1, count).round().astype(int))
    return Strip(name, list(map(_png, frames[chosen])))


def _tested_sets(comparison: Comparison, stores: Sequence[Location]) -> Sets:
    """A store is known by its digest, so that no other person's face stands under a name."""
    recorded = comparison.group["store_url"]
    for location in (*stores, *filter(None, [recorded])):
        if location in stores or is_store(location):
            sets = open_store(location).sets
            if sets.key == comparison.group["data_digest"]:
                return sets
    raise InputError(
        f"Faces need the store that {comparison.title} was tested on, unchanged"
        + (f"; it was at {recorded}" if recorded else "")
        + ". Give its place with --store."
    )


def mistakes(comparison: Comparison, stores: Sequence[Location]) -> list[Mistake]:
    """The sets that the first method of the ranking gets wrong in the most folds."""
    if (row := comparison.leader) is None or comparison.task == "verification":
        return []
    wrong = row.values("rank") > 1
    found = Counter(zip(row.values("probe")[wrong], row.values("predicted")[wrong], strict=True))
    sets = _tested_sets(comparison, stores)
    if len(sets.sources[0].shape) != 3:
        return []  # features, not images

    def example(subject: str, probe: str) -> Strip:
        others = np.flatnonzero((sets.subjects == subject) & (sets.names != probe))
        still_first = others[np.argmax(sets.scenarios[others] == STILL)]
        return _strip(subject, sets, int(still_first), _EXAMPLE_FRAMES)

    shown = []
    for (probe, predicted), folds in found.most_common(_MOST_SETS):
        for position in np.flatnonzero(sets.names == probe).tolist():
            strip, subject = _strip(probe, sets, position, _PROBE_FRAMES), sets.subjects[position]
            shown.append(Mistake(strip, example(subject, probe), example(predicted, probe), folds))
    return shown


def atoms(location: Location) -> Atoms:
    """The first subjects' atoms, mapped back to pixels by the projection's transpose."""
    from sfdl_dask.methods.registry import load_model

    model, shown = load_model(location), without_secrets(location)
    if model.name != "sfdl":
        raise InputError(f"Atoms are drawn from an SFDL model; {shown} is {model.name}.")
    features = model.model_.features
    if features.descriptor != "pixels" or len(features.shape) != 2:
        raise InputError(
            f"The atoms of {shown} are no pictures, since it was not trained on pixels. "
            "A model from `sfdl train --preset paper` on images has atoms to draw."
        )
    strips = []
    owners = list(zip(model.classes_, model.dictionaries_, strict=True))
    for number, (subject, own) in enumerate(owners[:_MOST_SUBJECTS], 1):
        images = (own[:_MOST_ATOMS] @ model.projection_).reshape(-1, *features.shape)
        images *= np.where(images.sum(axis=(1, 2), keepdims=True) < 0, -1, 1)  # either sign fits
        name = str(subject) if model.structured else f"shared, part {number}"
        strips.append(Strip(name, list(map(_png, images))))
    return Atoms(shown, strips, len(owners))
