"""People from files: as a gallery to choose among, or as a model that needs no training."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sfdl_dask.data.ingest.probes import read_probes
from sfdl_dask.data.ingest.settling import DEFAULT_NETWORK, chosen_recipe, crop_choice
from sfdl_dask.data.inputs import as_sets
from sfdl_dask.data.sets import STILL, Sets
from sfdl_dask.decisions.scores import check_can_choose
from sfdl_dask.errors import InputError
from sfdl_dask.runtime.storage import Location

if TYPE_CHECKING:
    from sfdl_dask.methods.baselines.cosine import Cosine

Sources = Location | Sequence[Location]


def read_gallery(model: Any, source: Sources | None, **cropping: Any) -> Sets | None:
    """The gallery to choose among, if any. People who have a still are known by stills alone."""
    check_can_choose(model, gallery=source is not None)
    if source is None:
        return None
    sets = read_probes(source, model.recipe_, gallery=True, **cropping)
    still = sets.scenarios == STILL
    return sets.take(still | ~np.isin(sets.subjects, sets.subjects[still]))


def read_people(
    sources: Sources, recipe: dict[str, Any], subject: str | None, **cropping: Any
) -> Sets:
    """Sets to enrol, labelled as `subject` or else by their folders' and files' names."""
    sets = read_probes(sources, recipe, gallery=subject is None, **cropping)
    if subject is not None:
        return as_sets(sets, [subject] * len(sets))
    named = zip(sets.subjects.tolist(), map(Path, sets.names), strict=True)
    loose = [own for own, path in named if path.suffix and path.stem == own != path.parent.name]
    if len({re.sub(r"\d+", "0", own) for own in loose}) < len(set(loose)):
        raise InputError(
            f"Files such as {some_of(loose, 3)} differ only by number, so they may show one "
            "person. Give --subject NAME, or put each person's files in a folder of their name."
        )
    folders = (
        [] if isinstance(sources, str | PathLike) else [s for s in sources if Path(s).is_dir()]
    )
    if len(folders) > 1 and len(loose) == len(sets) and len(set(loose)) == 1:
        raise InputError(
            f"Every file in {some_of(folders, 3)} is named {loose[0]}. If each folder is a person, "
            "give the folder that holds them. If all show one person, give --subject NAME."
        )
    return sets


def some_of(subjects: list[Any], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = list(dict.fromkeys(map(str, subjects)))
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def enroll_new(
    sources: Sources,
    *,
    subject: str | None = None,
    cropped: bool = False,
    detector: Location | None = None,
    network: Location = DEFAULT_NETWORK,
) -> "Cosine":
    """Make a model from photos or clips, with no training. One photo of one person is enough.

    It compares faces by a network's cosine, and decides by the network's published threshold.

    Parameters
    ----------
    sources : path or list of paths
        Trees of subject/file or subject/set/frame, stores, or files named for their subjects.
    subject : str, optional
        The one person whom all the sources show.
    cropped : bool
        Whether the pictures are faces already. Otherwise faces are detected.
    detector : path, optional
        A YuNet file to detect with.
    network : str or path
        "sface", or an ONNX face network. Only "sface" has a published threshold.

    Returns
    -------
    Cosine
        A fitted model, for `identify`, `verify`, `scan`, `enroll` and `save`.
    """
    from sfdl_dask.methods.baselines.cosine import Cosine  # a scan needs no scikit-learn

    recipe = chosen_recipe(crop_choice(not cropped, cropped, detector, network), {})
    if not recipe.network:
        raise InputError("A model without training needs a network. Use `sfdl train` without one.")
    sets = read_people(sources, recipe.saved(), subject, cropped=cropped)
    if len(next(iter(sets.frame_shapes))) == 1:  # features, which no network has described
        return Cosine().fit(replace(sets, recipe={}))
    return Cosine().fit(sets)
