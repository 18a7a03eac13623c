"""YuNet (Wu, Peng and Yu, 2023) in ONNX Runtime: faces with five landmarks and a score."""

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
    found = []
    for level, stride in enumerate(_STRIDES):
        is_face, is_object, boxes, marks = (output[0] for output in outputs[4 * level :][:4])
        scores = np.sqrt(is_face.clip(0, 1) * is_object.clip(0, 1))
        hits = np.flatnonzero(scores >= lowest)
        cells = np.column_stack(np.divmod(hits, fed.shape[3] // stride)[::-1])
        places = [boxes[hits, :2] + cells, np.exp(boxes[hits, 2:]), marks[hits] + np.tile(cells, 5)]
        found.append(np.hstack([scores[hits], np.hstack(places) * stride]))
    return np.concatenate(found)
