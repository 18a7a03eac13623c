"""YuNet (Wu, Peng and Yu, 2023) in ONNX Runtime: faces with five landmarks and a score."""

from functools import lru_cache

import numpy as np

from sfdl_dask.data.networks.files import Network
from sfdl_dask.data.networks.running import session

_STRIDES = (8, 16, 32)
_OUTPUTS = [f"{kind}_{stride}" for stride in _STRIDES for kind in ("cls", "obj", "bbox", "kps")]


def candidates(network: Network, pixels: np.ndarray, lowest: float) -> np.ndarray:
    """Rows of score, centre x and y, width, height and five landmarks, in RGB or grey `pixels`.

    Several rows show each face. Those that score under `lowest` are left out.
    """
    height, width = pixels.shape[:2]
    fed = np.zeros((1, 3, height + -height % 32, width + -width % 32), np.float32)
    fed[0, :, :height, :width] = pixels.transpose(2, 0, 1)[::-1] if pixels.ndim == 3 else pixels
    loaded = session(network, free_size=True)
    outputs = loaded.run(_OUTPUTS, {loaded.get_inputs()[0].name: fed})
    is_face, is_object, boxes, marks = (np.hstack(outputs[i::4])[0] for i in range(4))
    squares = (is_face * is_object).ravel()
    hits = np.flatnonzero(squares >= lowest**2)
    corners, strides = (values[hits] for values in _grid(*fed.shape[2:]))
    rows = np.hstack([squares[hits, None], boxes[hits], marks[hits]], dtype=float)
    rows[:, 3:5] = np.exp(rows[:, 3:5])
    rows = rows * strides + corners
    rows[:, 0] = np.sqrt(squares[hits])
    return rows


@lru_cache(maxsize=8)
def _grid(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of the network's outputs, what to add to its row and to multiply it by."""
    levels = [np.mgrid[:height:step, :width:step][::-1].reshape(2, -1).T for step in _STRIDES]
    places, strides = np.vstack(levels), np.repeat(_STRIDES, list(map(len, levels)))[:, None]
    return np.hstack([0 * strides, places, 0 * places, np.tile(places, 5)], dtype=np.int32), strides
