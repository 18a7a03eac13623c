"""Running a face network on crops, in the calling thread."""

from functools import lru_cache
from threading import Lock
from typing import Any

import numpy as np

from sfdl_dask.data.networks.files import Network, split_options
from sfdl_dask.errors import InputError
from sfdl_dask.kernels.images import resize

CROP_SIDE = 112
# Where a crop has the eyes, the tip of the nose and the corners of the mouth, as (x, y).
LANDMARKS = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655),
     (70.7299, 92.2041)]
)  # fmt: skip

_loading = Lock()


def embed(network: Network, crops: np.ndarray) -> np.ndarray:
    """Describe aligned faces.

    Parameters
    ----------
    network : Network
        A face network, from `find_network`.
    crops : ndarray
        Faces with their landmarks at `LANDMARKS`, and levels from 0 to 255: RGB shaped
        (face, 112, 112, 3), or grey shaped (face, 112, 112).

    Returns
    -------
    ndarray of float32, shaped (face, value)
        The network's own output, not scaled to unit length.
    """
    with _loading:
        runner = _runner(network)
    return runner.run(crops)


def session_of(graph: bytes) -> Any:
    """An ONNX Runtime session that works in the calling thread; Dask supplies the parallelism."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # errors are raised
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # unpack weights once
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


class _Runner:
    def __init__(self, network: Network) -> None:
        content = network.read()
        from sfdl_dask.data.networks.graphs import prepared

        _, self.bgr, levels = split_options(network.name)
        try:
            graph, scales_itself = prepared(content)
            self.session = session_of(graph)
            self.levels = levels or ((0, 255) if scales_itself else (-1, 1))
            (self.input,) = self.session.get_inputs()
            _, *sides = (n if isinstance(n, int) else CROP_SIDE for n in self.input.shape)
            self.channels_last = sides[0] not in (1, 3)
            self.channels = sides.pop(2 if self.channels_last else 0)
            self.height, self.width = sides
            self.run(np.zeros((1, CROP_SIDE, CROP_SIDE), np.uint8))
        except Exception as error:  # the libraries' errors share no other base
            raise InputError(
                f"{network.name} is not an ONNX network that turns one image into a vector: {error}"
            ) from error

    def run(self, crops: np.ndarray) -> np.ndarray:
        rows = [self.session.run(None, {self.input.name: self._fed(crop)})[0] for crop in crops]
        return np.array(rows, np.float32).reshape(len(crops), -1)

    def _fed(self, crop: np.ndarray) -> np.ndarray:
        planes = crop.transpose(2, 0, 1) if crop.ndim == 3 else crop[None].repeat(3, axis=0)
        planes = resize(planes, (self.height, self.width)).astype(np.float32)
        if self.channels == 1:
            planes = np.tensordot(np.array([[0.299, 0.587, 0.114]], np.float32), planes, 1)
        black, white = self.levels
        planes = planes[:: -1 if self.bgr else 1] * np.float32((white - black) / 255) + black
        return np.ascontiguousarray(planes.transpose(1, 2, 0) if self.channels_last else planes)[
            None
        ]


_runner = lru_cache(maxsize=4)(_Runner)
