"""MATLAB cell arrays of sets, as image-set papers pass their data around."""

import math
import re
from pathlib import Path

import numpy as np

from sfdl_dask.data.experiment import Experiment
from sfdl_dask.data.ingest.arrays import Array
from sfdl_dask.data.ingest.clips import Clip, Found, Request
from sfdl_dask.data.ingest.lists import as_text
from sfdl_dask.data.ingest.matlab import load_mat
from sfdl_dask.data.ingest.readers.numpy_files import one_for_each
from sfdl_dask.data.published import published_experiment
from sfdl_dask.errors import InputError

_LABELS = re.compile(r"label|subject|class|identit|gnd|(^|[._])(ids?|y)$", re.I)


def _holds_sets(value: np.ndarray) -> bool:
    if value.dtype.kind != "O":
        return False
    cells = [np.asarray(cell) for cell in value.flat]
    return any(c.size > 1 for c in cells) and all(c.dtype.kind in "biuf" for c in cells if c.size)


def _subjects(variables: dict[str, np.ndarray], name: str, path: Path, given: object) -> list[str]:
    cells = variables[name]
    if given is not None:
        return one_for_each(given, "--labels", cells.size, path)
    named = [other for other in variables if other != name and _LABELS.search(other)]
    fitting = [other for other in named if variables[other].size == cells.size]
    if len(fitting) == 1:
        return as_text(variables[fitting[0]])
    if not fitting and cells.ndim == 2 and min(cells.shape) > 1:
        rows = next((variables[n] for n in named if variables[n].size == len(cells)), None)
        return as_text(np.arange(1, len(cells) + 1) if rows is None else rows) * cells.shape[1]
    raise InputError(
        f"{path} has {cells.size} sets in {name!r}, and no single variable that labels them "
        f"(it has {list(variables)}). Give --labels FILE, with a subject for each set."
    )


def _looks_like_pixels(columns: np.ndarray, side: int) -> bool:
    """Whole grey levels, or values that change as smoothly across a square as a picture's do."""
    if columns.min() < 0 or columns.max() > 255:
        return False
    if (columns % 1 == 0).all():
        return bool(np.median(columns) > 8)  # histogram counts are whole too, but mostly small
    squares = columns.reshape(side, side, -1).astype(float)
    return all(np.diff(squares, axis=axis).var() < squares.var() / 2 for axis in (0, 1))


def _image_size(columns: np.ndarray, request: Request, path: Path) -> tuple[int, int] | None:
    side = math.isqrt(len(columns))
    if request.layout == "mat-features":
        return None
    if request.size and math.prod(request.size) == len(columns):
        return request.size
    if side**2 == len(columns) and _looks_like_pixels(columns, side):
        return side, side
    if request.size:
        raise InputError(
            f"{path} has {len(columns)} values a frame, which are no "
            f"{request.size[0]}x{request.size[1]} image. Leave out --size to keep them as features."
        )
    return None


def _frames(cells: list[np.ndarray], request: Request, path: Path) -> list[np.ndarray]:
    """Cells are features x frames, or height x width x frames, with pixels in column order."""
    if any(cell.ndim > 2 for cell in cells):  # MATLAB drops the last dimension of a single frame
        return [np.moveaxis(np.atleast_3d(cell), -1, 0) for cell in cells]
    if len({len(cell) for cell in cells}) > 1:
        if len({cell.shape[1] for cell in cells}) > 1:
            return [cell.T for cell in cells]  # the store refuses them, and names the set
        cells = [cell.T for cell in cells]
    size = _image_size(cells[0], request, path)
    if size is None:
        return [cell.T for cell in cells]
    return [cell.T.reshape(-1, size[1], size[0]).transpose(0, 2, 1) for cell in cells]


def _protocol(cells: np.ndarray, subjects: list[str], request: Request) -> str | None:
    if request.layout in ("honda", "mobo", "ytc"):
        return request.layout
    if cells.shape in ((25, 4), (24, 4)):
        return "mobo"
    return {(59, 20): "honda", (1910, 47): "ytc"}.get((cells.size, len(set(subjects))))


def read_cells(path: Path, request: Request) -> Found:
    """A list of cells needs labels. In a table of cells, each row is a subject."""
    variables = load_mat(path)
    names = [name for name, value in variables.items() if _holds_sets(value)]
    if len(names) != 1:
        shapes = {name: value.shape for name, value in variables.items()}
        raise InputError(f"{path} should hold one cell array of sets; it has {shapes}.")
    table = variables[names[0]]
    subjects = _subjects(variables, names[0], path, request.labels)
    cells = [np.asarray(cell) for cell in table.ravel("F")]
    sources = [f"{path}:{names[0]}{{{i + 1}}}" for i in range(len(cells))]
    by_row = np.arange(table.size).reshape(table.shape, order="F").ravel()
    filled = [i for i in by_row if cells[i].size]
    frames = _frames([cells[i] for i in filled], request, path)
    clips = [
        Clip("", subjects[i], sources[i], Array.of(values, sources[i]))
        for i, values in zip(filled, frames, strict=True)
    ]
    experiment = Experiment()
    if protocol := _protocol(table, subjects, request):
        shape = "x".join(map(str, frames[0].shape[1:]))
        kind = f"faces of {shape} pixels" if frames[0].ndim > 2 else f"{shape} features a frame"
        departure = f"The sets are ready-made {kind}; the paper detects faces of 30x30."
        experiment = published_experiment(protocol, departure)
    empty = [source for source, cell in zip(sources, cells, strict=True) if not cell.size]
    return Found("mat", clips, experiment=lambda _: experiment, ignored=empty)
