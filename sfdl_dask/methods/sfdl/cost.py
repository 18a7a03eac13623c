"""The time and memory of a fit, predicted from the sizes of its data alone."""

import numpy as np

from sfdl_dask.data.sets import Sets
from sfdl_dask.methods.features.extraction import Features
from sfdl_dask.methods.sfdl.margin.rivals import FEW_PEOPLE, RIVALS, ROWS_MET, TEAM
from sfdl_dask.methods.sfdl.paper.neighbors import BAND
from sfdl_dask.methods.sfdl.whitening import count_sums, has_few_frames
from sfdl_dask.runtime.resources import OPERATIONS_A_SECOND, Cost
from sfdl_dask.runtime.tasks import FAN_IN

# Measured on simulated video (benchmarks/scale.py).
_NON_ZEROS, _SECONDS_A_FRAME, _SECONDS_A_PAIR = 60, 2.5e-5, 3e-10
_SECONDS_TO_DESCRIBE, _MATRICES, _POINTS, _LEAST_POINTS = 3e-4, 5, 24, 10
_SEARCH_BYTES = 1.1e9  # beyond this, the descent remembers fewer steps


def predict_cost(sets: Sets, features: Features, n_atoms: int, k: int, iterations: int) -> Cost:
    frames_each = np.bincount(np.unique(sets.subjects, return_inverse=True)[1], sets.sizes)
    n, d = float(frames_each.sum()), features.width
    k = min(k, d, int(n))
    atoms = float(np.minimum(frames_each, min(n_atoms, k)).sum())
    iteration = 4 * n * k * d / OPERATIONS_A_SECOND + n * _SECONDS_A_FRAME
    graph = n * (_SECONDS_A_FRAME + n * _SECONDS_A_PAIR)
    side = min(n, d)
    spectrum = (2 * n * d * side + 12 * side**3) / OPERATIONS_A_SECOND
    frames, projected, codes = 4 * n * d, 4 * n * k, 8 * n * min(_NON_ZEROS, atoms)
    return Cost(
        seconds=spectrum + graph + (iterations + 1) * iteration,
        memory=frames + projected + 4 * codes,  # codes: old, new, and twice in the post
        memory_each=max(12 * 4 * atoms * k + 4 * min(n, 2 * BAND) * d, 32 * side**2),
    )


def predict_embedded_cost(
    sets: Sets, features: Features, n_atoms: int, k: int, iterations: int
) -> Cost:
    """Of the default: descriptors, whitening, and iterations on the embedded frames."""
    frames_each = np.bincount(np.unique(sets.subjects, return_inverse=True)[1], sets.sizes)
    n, d = float(frames_each.sum()), features.width
    k = min(k, d)
    atoms = float(np.minimum(frames_each, min(n_atoms, k)).sum())
    side, sums = (n + k, 0) if has_few_frames(n, d, k) else (d, min(count_sums(n), FAN_IN))
    whitening = n * d * side + side**3 / 2 + 12 * side**2 * k + 2 * n * d * k
    people, point = len(frames_each), 4 * (atoms + k) * k
    exemplars = float(np.minimum(frames_each, ROWS_MET).sum())
    iteration = n * k * (6 * atoms + 4 * k)
    if people > FEW_PEOPLE:
        iteration = (n + exemplars * RIVALS / TEAM) * k * (6 * TEAM * atoms / people + 4 * k)
    operations = whitening + (iterations + 2) * iteration
    search = min(_POINTS * point, max(_LEAST_POINTS * point, _SEARCH_BYTES))
    return Cost(
        seconds=operations / OPERATIONS_A_SECOND + n * _SECONDS_TO_DESCRIBE * features.costly,
        memory=4 * n * (d + k),
        memory_each=max((_MATRICES + sums) * 4 * side * d, search),
    )
