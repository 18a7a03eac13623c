"""Finding faces with OpenCV: Viola-Jones, or a YuNet model that the user names."""

import hashlib
import threading
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.recipe import Recipe
from sfdl_dask.errors import InputError, require

# Pictures are searched at these lengths of their shorter side, until one shows a face.
_SIDES = (240, 720)
_CASCADE = "haarcascade_frontalface_alt2.xml"

_local = threading.local()  # OpenCV's detectors keep scratch state


def model_digest(path: str) -> str:
    try:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:32]
    except OSError as error:
        raise InputError(
            f"Cannot read the YuNet model {path}: {error.strerror}. Name it with --detector."
        ) from error


def load_detector(recipe: Recipe) -> Any:
    loaded, key = vars(_local), f"{recipe.detector} {recipe.detector_digest}"
    if key not in loaded:
        cv2 = require("cv2", "video")
        cv2.setNumThreads(1)  # Dask supplies the parallelism
        loaded[key] = _yunet(cv2, recipe.detector, recipe) if recipe.detector else _cascade(cv2)
    return loaded[key]


def _cascade(cv2: Any) -> Any:
    if not hasattr(cv2, "CascadeClassifier"):
        raise InputError(
            f"OpenCV {cv2.__version__} has no Viola-Jones detector. Name a YuNet model with "
            '--detector, or run: pip install "opencv-python-headless<5"'
        )
    return cv2.CascadeClassifier(cv2.data.haarcascades + _CASCADE)


def _yunet(cv2: Any, path: str, recipe: Recipe) -> Any:
    if model_digest(path) != recipe.detector_digest:
        raise InputError(f"{path} has changed since it prepared the frames. Give --detector.")
    try:
        detector = cv2.FaceDetectorYN.create(path, "", (64, 64), 0.8)
        detector.detect(np.zeros((64, 64, 3), np.uint8))
    except cv2.error as error:
        raise InputError(f"{path} is not a YuNet model that OpenCV can run.") from error
    return detector


def _search(pixels: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Rows of left, top, width and height."""
    detector = load_detector(recipe)
    if not recipe.detector:
        found = detector.detectMultiScale(pixels, scaleFactor=1.1, minNeighbors=4)
        return np.array(found, float).reshape(-1, 4)
    detector.setInputSize(pixels.shape[::-1])
    found = detector.detect(np.repeat(pixels[:, :, None], 3, axis=2))[1]
    return np.empty((0, 4)) if found is None else found[:, :4].astype(float)


def detect(pixels: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Square boxes as rows of centre x, centre y, width and height, largest first."""
    cv2 = require("cv2", "video")
    for side in _SIDES:
        scale = min(side / min(pixels.shape), 1)
        smaller = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        found = _search(smaller, recipe) / scale
        if len(found) or scale == 1:
            break
    x, y = (found[:, :2] + found[:, 2:] / 2).T
    sides = np.sqrt(found[:, 2] * found[:, 3])
    return np.stack([x, y, sides, sides], axis=1)[np.lexsort((y, x, -sides))]
