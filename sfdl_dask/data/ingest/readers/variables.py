"""Array files as papers pass them around: stacks of pictures, matrices and cell arrays of sets."""

import math
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from sfdl_dask.data.experiment import Experiment, Split
from sfdl_dask.data.ingest.arrays.axes import Arrangement, is_smooth
from sfdl_dask.data.ingest.arrays.files import ArrayFile, NumpyFile, contents, open_arrays
from sfdl_dask.data.ingest.arrays.frames import Levels, array_clip
from sfdl_dask.data.ingest.arrays.matlab import is_cells
from sfdl_dask.data.ingest.clips import Found, Request
from sfdl_dask.data.ingest.labels import label_variables, snake_case, subjects_in
from sfdl_dask.data.ingest.readers.numpy_files import FRAMES, read_packed
from sfdl_dask.data.published import published_experiment
from sfdl_dask.errors import InputError

_USUAL = re.compile(r"(^|_)(x|x?fea|dat|im|face|frame|embed|x(tr|t[est]|val))")
_ROLES = {
    "train": re.compile(r"train|gallery|(^|_)[xy]?trn?(ls)?(_|$)"),
    "test": re.compile(r"test|probe|query|(^|_)[xy]?t(e|t|s|st)(ls)?(_|$)"),
    "validation": re.compile(r"valid|(^|_)[xy]?val(_|$)"),
}


def _role(name: str) -> str | None:
    return next((role for role, form in _ROLES.items() if form.search(snake_case(name))), None)


def _as_table(value: np.ndarray) -> np.ndarray:
    """A cell of sets for each subject becomes a table with a row for each. The rest stay."""
    if not (is_cells(value) and value.size > 1 and all(map(is_cells, value.flat))):
        return value
    table = np.empty((value.size, max(2, *(row.size for row in value.flat))), object)
    table.fill(np.empty((0, 0)))
    for row, sets in zip(table, value.flat, strict=True):
        row[: sets.size] = sets.ravel("F")
    return table


def _holds_sets(value: np.ndarray) -> bool:
    if not is_cells(value):
        return value.dtype.kind in "biufO" and value.ndim > 1 and value.size > max(value.shape)
    cells = [cell for cell in map(np.asarray, _as_table(value).flat) if cell.size]
    return any(c.size > 1 for c in cells) and all(c.dtype.kind in "biuf" for c in cells)


def _candidates(file: ArrayFile) -> list[str]:
    names = [name for name, value in file.outline.items() if _holds_sets(value)]
    names = [name for name in names if name not in label_variables(file)] or names
    return names or [name for name in file.outline if name == "array" or name in FRAMES]


def _data_variables(file: ArrayFile, chosen: list[str]) -> list[str]:
    """The variable that holds the sets, or those of a split, with the training sets first."""
    if absent := [name for name in chosen if name not in file.outline]:
        raise InputError(f"{file.path} has no variable {absent[0]!r}. It holds {contents(file)}.")
    names = chosen or _candidates(file)
    if not chosen:
        cells = [name for name in names if is_cells(file.outline[name])]
        usual = [name for name in names if _USUAL.search(snake_case(name.rpartition(".")[2]))]
        names = cells or [name for name in FRAMES if name in names][:1] or usual or names
    roles = list(map(_role, names))
    if len(set(roles)) == len(roles) > 1 and None not in roles:
        return sorted(names, key=lambda name: list(_ROLES).index(_role(name) or ""))
    if len(names) == 1 or len(chosen) == 2:
        return names
    ranks = {file.outline[name].ndim: name for name in names}
    if len(ranks) == len(names) and len({file.outline[name].size for name in names}) == 1:
        return [ranks[max(ranks)]]  # the same pixels, as pictures and as rows
    raise InputError(
        f"{file.path} holds {contents(file)}. Name the one with the pictures or features, as "
        "--variables NAME, or those to train and to test on, as --variables TRAIN,TEST."
    )


def _label_axis(file: ArrayFile, name: str, axes: list[int]) -> int:
    """One of the `axes` that are as long as the labels. MATLAB's users take the first or last."""
    value = file.outline[name]
    if len(axes) > 1 and not (isinstance(file, NumpyFile) or is_cells(value) or "fea" in name):
        rest = {2: "d", 3: "hw"}.get(value.ndim, "hwc")
        raise InputError(
            f"{file.path}:{name} can be read in two ways: with a label for each place on its first "
            f"axis (give --axes n{rest}), or on its last (give --axes {rest}n)."
        )
    return axes[0]


def _spread(labels: list[str], parts: list[np.ndarray], axis: int) -> list[str] | None:
    """A label for each set of the parts. They may share labels, and so may a table's columns."""
    counts = [part.size if is_cells(part) else part.shape[axis] for part in parts]
    if len(labels) == sum(counts):
        return labels
    tables = all(is_cells(part) and len(part) == len(labels) > 1 for part in parts)
    return labels * (sum(counts) // len(labels)) if tables or {*counts} == {len(labels)} else None


def _subjects(file: ArrayFile, names: list[str], request: Request) -> tuple[list[str], int]:
    """A subject for each set, and the axis that counts the sets of a stack."""
    parts = {name: _as_table(file.outline[name]) for name in names}
    axes = [request.axes.index("n")] if request.axes and "n" in request.axes else [0, -1]

    def fitting(labels: list[str], among: list[str] = names) -> list[int]:
        chosen = [parts[name] for name in among]
        return [a for a in axes if a < chosen[0].ndim and _spread(labels, chosen, a)]

    own = [name for name in label_variables(file) if name not in names]
    groups = [([name], [one for one in own if _role(one) == _role(name)]) for name in names]
    if request.labels is not None or not all(ones for _, ones in groups):
        groups = [(names, [one for one in own if not _role(one)])]
    labels: list[str] = []
    for among, ones in groups:
        labels += subjects_in(file, request.labels, ones, partial(fitting, among=among))
    first = parts[names[0]]
    if not labels and is_cells(first) and first.ndim == 2 and min(first.shape) > 1:
        labels = [str(row + 1) for row in range(len(first))]
    if not (labels and fitting(labels)):
        fault = f"The {len(labels)} labels do not fit" if labels else "No variable labels"
        raise InputError(
            f"{fault} {' and '.join(names)} of {file.path}, which holds {contents(file)}. Give "
            "--labels with a variable's name, or with a file that has a subject for each set"
            f"{', training sets first' * (len(names) > 1)}."
        )
    axis = _label_axis(file, names[0], fitting(labels))
    return _spread(labels, list(parts.values()), axis) or [], axis


def _looks_like_pixels(rows: np.ndarray, side: int) -> bool:
    """Whole grey levels, or values that change as smoothly across a square as a picture's do."""
    if 0 <= rows.min() <= rows.max() <= 255 and not (rows % 1).any():
        return bool(np.median(rows) > 8)  # histogram counts are whole too, but mostly small
    return side > 1 and is_smooth(rows.reshape(-1, side, side))


def _folded(sets: list[np.ndarray], request: Request, path: Path, order: str) -> list[np.ndarray]:
    """Rows of pixels as images. MATLAB lists pixels by column, and its squares are recognised."""
    length, size = sets[0].shape[-1], request.size
    if request.layout == "mat-features" or {one.shape[1:] for one in sets} != {(length,)}:
        return sets
    if not (size and math.prod(size) == length):
        side, sample = math.isqrt(length), np.concatenate([one[:16] for one in sets[:16]])
        if order == "F" and side**2 == length and _looks_like_pixels(sample.astype(float), side):
            size = side, side
        elif size:
            raise InputError(
                f"{path} has {length} values a frame, which are no {size[0]}x{size[1]} image. "
                "Leave out --size to keep them as features."
            )
        else:
            return sets
    return [one.reshape(len(one), *size, order=order) for one in sets]  # type: ignore[call-overload]


def _place(path: Path, name: str) -> str:
    return str(path) if name == "array" else f"{path}:{name}"


def _items(value: np.ndarray, source: str, axis: int) -> list[tuple[str, np.ndarray]]:
    """Each labelled array with its place, in the order of the labels."""
    if is_cells(value):
        cells = _as_table(value).ravel("F")
        return [(f"{source}{{{i + 1}}}", np.asarray(cell)) for i, cell in enumerate(cells)]
    return [(f"{source}[{i}]", item) for i, item in enumerate(np.moveaxis(value, axis, 0))]


def _arrangement(source: str, parts: list[np.ndarray], axis: int, axes: str | None) -> Arrangement:
    """Refuses parts whose declared shapes are past the limits."""
    if not is_cells(parts[0]):
        arrangement = Arrangement(source, axes, axis % parts[0].ndim, matlab=axis != 0)
        declared = [np.moveaxis(part, axis, 0)[0] for part in parts]
    else:
        arrangement = Arrangement(source, axes, matlab=True)
        declared = [cell for part in parts for _, cell in _items(part, "", 0) if cell.size]
        if not axes and any(cell.ndim > 3 for cell in declared):
            arrangement = replace(arrangement, axes="hwct")
        elif not axes and {cell.ndim for cell in declared} == {2, 3}:  # single frames among them
            arrangement = replace(arrangement, axes="hwt")
        elif not axes and len({len(c) for c in declared}) > 1 == len(
            {c.shape[1:] for c in declared}
        ):
            arrangement = replace(arrangement, axes="td")
    for array in declared:
        arrangement.check(array)
    return arrangement


def _experiment(
    table: np.ndarray, subjects: list[str], frames: np.ndarray, request: Request
) -> Experiment:
    """The paper's, if these are a well-known copy of one of its data sets."""
    protocol = request.layout if request.layout in ("honda", "mobo", "ytc") else None
    if not protocol and is_cells(table):
        known = {(59, 20): "honda", (1910, 47): "ytc"}.get((len(subjects), len(set(subjects))))
        protocol = "mobo" if table.shape in ((25, 4), (24, 4)) else known
    if not protocol:
        return Experiment()
    shape = "x".join(map(str, frames.shape[1:3]))
    kind = f"faces of {shape} pixels" if frames.ndim > 2 else f"{shape} features a frame"
    departure = f"The sets are ready-made {kind}; the paper detects faces of 30x30."
    return published_experiment(protocol, departure)


def read_array_file(path: Path, request: Request) -> Found:
    """A set for each label. In a table of cells without labels, each row is a subject."""
    file = open_arrays(path)
    if isinstance(file, NumpyFile) and "set_size" in file.outline:
        return read_packed(file, request)
    names = _data_variables(file, [n for text in request.variables for n in text.split(",")])
    declared, source = [file.outline[name] for name in names], _place(path, ",".join(names))
    if is_cells(declared[0]):  # their limits do not depend on the labels
        _arrangement(source, declared, 0, request.axes)
    subjects, axis = _subjects(file, names, request)
    arrangement = _arrangement(source, declared, axis, request.axes)

    places, arrays, parts, rows = [], [], [], []
    for part, (name, value) in enumerate(file.load(names).items()):
        items = _items(value, _place(path, name), axis)
        height = len(_as_table(value)) if is_cells(value) else len(items)
        for i, (place, array) in enumerate(items):
            places.append(place)
            arrays.append(array)
            parts.append(part)
            rows.append(i % height)
    filled = [i for i in np.lexsort((rows, parts)) if arrays[i].size]
    layout = "npz" if isinstance(file, NumpyFile) else "mat"
    sets = arrangement.sets([arrays[i] for i in filled])
    sets = _folded(sets, request, path, "F" if layout == "mat" else "C")
    levels = Levels.of(one for one in sets if one.ndim > 2)
    clips = [
        array_clip(frames, subjects[i], places[i], levels, request.skip_bad)
        for i, frames in zip(filled, sets, strict=True)
    ]
    experiment = _experiment(declared[0], subjects, sets[0], request)
    if len(names) > 1:
        part_of = np.array(parts)[filled]
        experiment = replace(experiment, splits={"0": Split(part_of == 0, part_of == 1)})
    ignored = [place for place, array in zip(places, arrays, strict=True) if not array.size]
    ignored += [f"{path}:{name}" for name in _candidates(file) if name not in names]
    return Found(layout, clips, experiment=lambda _: experiment, ignored=ignored)
