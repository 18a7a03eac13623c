"""Figures quoted from the two papers, and the rows beside which they may stand.

SFDL: Lu, Wang, Deng and Moulin, "Simultaneous Feature and Dictionary Learning for Image Set Based
Face Recognition", ECCV 2014. SDA: Chen, Wang, Xiao and Cai, "Scenario Oriented Discriminant
Analysis for Still-to-Video Face Recognition".
"""

import json
from typing import Any, NamedTuple

from sfdl_dask.data.published import PUBLISHED
from sfdl_dask.report.comparisons import Condition, Row

_LU, _CHEN = "of the SFDL paper (Lu et al., 2014)", "of the SDA paper (Chen et al.)"

_DATA_SETS = ("honda", "mobo", "ytc", "ytf")
_COMPARISON = {  # Table 2
    "msm": (92.5, 85.5, 61.5, 62.5),
    "dcc": (94.9, 88.1, 64.8, 70.8),
    "mmd": (94.9, 91.7, 66.7, 65.0),
    "mda": (97.4, 94.4, 68.1, 72.5),
    "ahisd": (89.5, 94.1, 66.5, 66.5),
    "chisd": (92.5, 95.8, 67.4, 66.3),
    "sanp": (93.6, 96.1, 68.3, 63.7),
    "cdl": (97.4, 87.5, 69.7, 74.5),
    "dfrv": (97.4, 94.4, 74.5, 78.6),
    "lmkml": (98.5, 96.3, 78.2, 77.8),
    "sfdl": (100.0, 96.7, 76.7, 80.2),
}
_IFDL = (98.3, 94.1, 74.3, 78.5)  # Table 3. Table 4's shared dictionary is illegible in our copy.

# Table 5, on YTC. Our copy lacks the names; these ten rows have Table 2's order and its figures
# for the original sets. The remaining row has 62.8 where MSM has 61.5, and is left out.
_NOISES = ("ntr", "nte", "ntt")
_NOISY = {
    "dcc": (58.7, 49.9, 54.2),
    "mmd": (62.5, 46.4, 55.4),
    "mda": (65.8, 52.5, 53.4),
    "ahisd": (62.5, 44.5, 35.6),
    "chisd": (66.8, 42.5, 38.5),
    "sanp": (67.2, 47.5, 39.4),
    "cdl": (68.4, 54.5, 58.4),
    "dfrv": (71.1, 60.8, 62.1),
    "lmkml": (76.1, 64.5, 66.1),
    "sfdl": (76.3, 64.8, 67.2),
}
_SECONDS = {  # Table 6, on YTC: training, and testing one video
    "msm": (None, 2.7),
    "dcc": (98.6, 2.5),
    "mmd": (None, 3.5),
    "mda": (185.3, 3.2),
    "ahisd": (None, 8.7),
    "chisd": (None, 6.7),
    "sanp": (None, 48.6),
    "cdl": (68.5, 12.8),
    "dfrv": (8656.5, 5.4),
    "lmkml": (4232.8, 210.6),
    "sfdl": (7532.5, 6.5),
}

_VIDEOS = ("video1", "video2", "video3", "video4")
_DESCRIPTORS = {  # the SDA paper's Table 2
    "pixels": (58.29, 75.00, 15.71, 47.91),
    "lpq": (58.57, 80.14, 24.29, 66.57),
    "gabor": (67.29, 83.57, 26.86, 61.29),
    "gabor+lpq": (76.0, 87.43, 35.14, 73.71),
}
_STILL_TO_VIDEO = {  # its Table 3
    "lda": (47.57, 68.28, 20.00, 49.85),
    "lpp": (47.43, 68.57, 20.12, 49.14),
    "lfda": (21.86, 44.00, 3.29, 16.14),
    "cdef": (8.14, 12.99, 6.57, 5.00),
    "palo-lda": (52.43, 73.00, 22.00, 56.71),
}

_NOT_OF_THE_METHOD = ("random_state", "block_size", "cache")


class Quote(NamedTuple):
    text: str  # with the paper's own number of decimals
    source: str


def _changes(row: Row) -> dict[str, Any] | None:
    """How the row's parameters differ from the paper's, or None if it is another experiment."""
    from sfdl_dask.methods.registry import METHODS, build

    name, data_set = row.group["estimator"], row.group["dataset"]
    if data_set != row.group["protocol"] or data_set not in (*_DATA_SETS, "cox-s2v"):
        return None
    if row.summary["selected"] or row.summary["exploratory"] or name not in METHODS:
        return None
    sild = name == "sfdl" and data_set == "ytf"
    if row.condition.max_frames or row.summary["far"]:
        return None
    if sild != (row.summary["scoring"] == "sild"):
        return None
    published = build(name, "paper", PUBLISHED[data_set].parameters.get(name))
    paper = json.loads(json.dumps(published.get_params()))  # as results hold them
    ours = row.given if row.summary["preset"] else row.summary["parameters"]
    return {k: v for k, v in ours.items() if k not in _NOT_OF_THE_METHOD and v != paper.get(k)}


def accuracy(row: Row) -> Quote | None:
    """The paper's accuracy in % for this data set, method, configuration and noise."""
    name, data_set, noise = row.group["estimator"], row.group["dataset"], row.condition.noise
    if data_set not in _DATA_SETS:
        return None
    changes, column = _changes(row), _DATA_SETS.index(data_set)
    if noise == "none" and changes == {} and name in _COMPARISON:
        return Quote(f"{_COMPARISON[name][column]:.1f}", f"Table 2 {_LU}")
    if noise == "none" and changes == {"joint": False} and name == "sfdl":
        return Quote(f"{_IFDL[column]:.1f}", f"Table 3 {_LU}")
    if noise != "none" and changes == {} and name in _NOISY and data_set == "ytc":
        return Quote(f"{_NOISY[name][_NOISES.index(noise)]:.1f}", f"Table 5 {_LU}")
    return None


def by_video(row: Row) -> dict[str, Quote]:
    """The paper's rank-1 accuracy in % for each kind of COX-S2V video."""
    name, changes = row.group["estimator"], _changes(row)
    if changes is None or row.group["dataset"] != "cox-s2v":
        return {}
    figures, table = None, 3
    fused = "+".join(sorted(str(row.summary["parameters"].get("descriptor")).split("+")))
    if name == "sda" and changes.keys() <= {"descriptor"}:
        figures, table = _DESCRIPTORS.get(fused), 2
    elif changes.keys() == {"descriptor"} and fused == "gabor+lpq":  # the rivals get SDA's
        figures = _STILL_TO_VIDEO.get(name)
    pairs = zip(_VIDEOS, figures, strict=True) if figures else ()
    return {video: Quote(f"{figure:.2f}", f"Table {table} {_CHEN}") for video, figure in pairs}


def seconds(row: Row) -> tuple[Quote | None, ...]:
    """The paper's seconds to train on YTC, and to test one of its videos."""
    matches = row.group["dataset"] == "ytc" and row.condition == Condition() and _changes(row) == {}
    figures = _SECONDS.get(row.group["estimator"], (None, None)) if matches else (None, None)
    source = f"Table 6 {_LU}, in MATLAB on a 2.8 GHz CPU"
    return tuple(None if figure is None else Quote(f"{figure:.1f}", source) for figure in figures)
