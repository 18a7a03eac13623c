"""What the frames themselves show: how many differ, and whether calibration saw their like."""

from typing import Any, NamedTuple

import numpy as np

from sfdl_dask.data.networks.alignment import shows_a_face
from sfdl_dask.data.sets import Sets
from sfdl_dask.data.views import evenly, thinned
from sfdl_dask.kernels.images import resize, unit_rows
from sfdl_dask.methods.calibration import Footage
from sfdl_dask.methods.features.embeddings import YUNET, as_bytes, has_yunet
from sfdl_dask.runtime.resources import in_place_if_few
from sfdl_dask.runtime.tasks import compute, task

LONGEST = 64  # frames; more change no threshold
_SIDE, _REGIONS = 32, 8
_MOST_SETS, _MOST_FRAMES, _FRAMES_FOR_A_TASK = 400, 3000, 4096
_STEP = 0.05  # conditions are kept on a lattice, so that they are nobody's own
_LEAST_REACH, _MOST_AGREEMENT, _FEW_PEOPLE = 0.3, 0.17, 10
_FRAMES_SEARCHED = 4  # of a set, for a face
_ADVICE = "Calibrate on footage like it, or use a face network."


class _Looks(NamedTuple):
    """A row for each frame. Features are their own outlines, and have no conditions."""

    outlines: np.ndarray
    conditions: np.ndarray | None


def are_pictures(sets: Sets) -> bool:
    return {len(shape) for shape in sets.frame_shapes} == {2}


def levels_of(frames: np.ndarray, side: int) -> np.ndarray:
    """Square frames, on the scale of bytes whatever their type."""
    levels = resize(frames.astype(np.float32), (side, side))
    levels = levels - min(levels.min(), 0)
    return np.asarray(255 * levels if frames.dtype != np.uint8 and levels.max() <= 1 else levels)


def _looks(frames: np.ndarray) -> _Looks:
    """Which way edges run in each region; and the logarithms of light, contrast and sharpness."""
    if frames.ndim == 2:
        return _Looks(unit_rows(frames.astype(np.float64)), None)
    levels = levels_of(frames, _SIDE)
    contrast = levels.std(axis=(1, 2)) + 1
    conditions = [levels.mean(axis=(1, 2)) + 1, contrast]
    for side in (_SIDE, _SIDE // 2, _SIDE // 4):
        steps = (np.abs(np.diff(_pooled(levels, side), axis=axis)) for axis in (1, 2))
        conditions.append((sum(step.mean(axis=(1, 2)) for step in steps) + 0.1) / contrast)

    down, across = np.gradient(np.log(levels + 10), axis=(1, 2))
    edges = (across + 1j * down) ** 2  # opposite slopes are one direction
    edges /= np.abs(edges) + np.median(np.abs(edges), axis=(1, 2), keepdims=True) + 1e-9
    edges = _pooled(edges, _REGIONS).reshape(len(frames), -1)
    edges -= edges.mean(axis=1, keepdims=True)
    return _Looks(unit_rows(np.hstack([edges.real, edges.imag])), np.log(conditions).T)


def _pooled(images: np.ndarray, side: int) -> np.ndarray:
    return images.reshape(-1, side, _SIDE // side, side, _SIDE // side).mean(axis=(2, 4))


def _distances(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist  # slow to import, and most scans never come here

    return np.asarray(cdist(some, others))


def _between(rows: np.ndarray) -> np.ndarray:
    return _distances(rows, rows)[np.triu_indices(len(rows), 1)]


def _looks_of(sets: Sets) -> list[_Looks]:
    return list(map(_looks, sets.read()))


def survey(sets: Sets, *, sees_the_room: bool) -> Footage:
    """What these labelled sets are like."""
    sets = sets.take(evenly(len(sets), _MOST_SETS))
    sets = thinned(sets, min(LONGEST, _MOST_FRAMES // len(sets)))
    (looks,) = compute([task("footage", _looks_of, sets)])
    outlines = np.concatenate([one.outlines for one in looks])
    within = np.concatenate([_between(one.outlines) for one in looks])
    spacing = float(np.median(within if len(within) else _between(outlines))) / 2
    if not sees_the_room or looks[0].conditions is None:
        return Footage(spacing=spacing)

    conditions = np.concatenate([one.conditions for one in looks])
    owners, people = np.repeat(sets.subjects, sets.sizes), len(np.unique(sets.subjects))
    usual = np.concatenate([_usual(one.conditions) for one in looks])
    others = owners[:, None] != owners[usual]
    apart = np.where(others, _distances(conditions, conditions[usual]), np.inf).min(axis=1)
    # One person who was filmed otherwise than the rest must not vouch for all that lies between.
    reach = np.quantile(apart, 1 - max(0.005, 1.5 / people)) if people >= _FEW_PEOPLE else 0
    outline = unit_rows(outlines.mean(axis=0, keepdims=True))[0]
    return Footage(
        spacing=spacing,
        conditions=_STEP * np.unique(np.rint(conditions[usual] / _STEP), axis=0),
        reach=max(_LEAST_REACH, float(reach)),
        outline=outline,
        least=min(_MOST_AGREEMENT, float(np.median(outlines @ outline)) / 3),
    )


def _usual(conditions: Any) -> np.ndarray:
    """A mask without the fifth of a set's frames that are least like the rest."""
    apart = np.linalg.norm(conditions - np.median(conditions, axis=0), axis=1)
    return np.asarray(apart <= np.quantile(apart, 0.8, method="higher"))


def appraise(footage: Footage, sets: Sets) -> tuple[np.ndarray, np.ndarray]:
    """Each set's number of distinct frames, and why no threshold holds for it, or else None."""
    lengths, doubts = np.ones(len(sets)), np.full(len(sets), None)
    asked = (sets.sizes > 1) | (footage.conditions is not None)
    if asked.any():
        batches = thinned(sets.take(asked), LONGEST).batches(_FRAMES_FOR_A_TASK)
        with in_place_if_few(sets.sizes.sum()):
            parts = compute(task("footage", _appraised, batch, footage) for batch in batches)
        lengths[asked], doubts[asked] = zip(*(one for part in parts for one in part), strict=True)
    return lengths, doubts


def _appraised(sets: Sets, footage: Footage) -> list[tuple[float, str | None]]:
    return [(_length(one, footage), _doubt(one, footage)) for one in _looks_of(sets)]


def _length(looks: _Looks, footage: Footage) -> float:
    repeats = _distances(looks.outlines, looks.outlines) <= footage.spacing
    return float(np.sum(1 / repeats.sum(axis=1)))


def _doubt(looks: _Looks, footage: Footage) -> str | None:
    if footage.conditions is None or looks.conditions is None:
        return None
    if np.median(looks.outlines @ footage.outline) < footage.least:
        return "It does not look like the faces that set the threshold."
    if np.median(_distances(looks.conditions, footage.conditions).min(axis=1)) > footage.reach:
        return f"Its light or sharpness is unlike all that set the threshold. {_ADVICE}"
    return None


def doubt_faceless(model: Any, sets: Sets, doubts: np.ndarray) -> np.ndarray:
    """`doubts`, and one for each set that shows no face. To SFace, all such sets look alike."""
    networks = getattr(model, "networks_", [])
    if not (are_pictures(sets) and any(network.threshold for network in networks) and has_yunet()):
        return doubts
    batches = thinned(sets, _FRAMES_SEARCHED).batches(_FRAMES_FOR_A_TASK)
    with in_place_if_few(len(sets)):
        parts = compute(task("footage", _show_faces, batch) for batch in batches)
    return np.where(np.concatenate(parts), doubts, "It shows no face.")


def _show_faces(sets: Sets) -> list[bool]:
    return [any(shows_a_face(as_bytes(frame), YUNET) for frame in own) for own in sets.read()]
