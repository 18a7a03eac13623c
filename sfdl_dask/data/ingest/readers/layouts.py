"""Telling what a source is, and calling its reader."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sfdl_dask.data.files import Listing, listing
from sfdl_dask.data.ingest.arrays.axes import check_axes
from sfdl_dask.data.ingest.clips import Clip, Found, Request
from sfdl_dask.data.ingest.labels import read_labels
from sfdl_dask.data.ingest.readers import cox, footage, ytf
from sfdl_dask.data.ingest.readers.manifest import MANIFEST, read_flat_folder, read_manifest
from sfdl_dask.data.ingest.readers.numpy_files import ArrayFiles, read_arrays
from sfdl_dask.data.ingest.readers.tree import read_tree
from sfdl_dask.data.ingest.readers.variables import read_array_file
from sfdl_dask.data.names import Roll, set_name_of
from sfdl_dask.data.sets import Sets
from sfdl_dask.errors import InputError, unknown
from sfdl_dask.runtime.storage import Location, expanded, without_secrets

# Each data set's reader, which gives None for a folder that is not its own, and what it expects.
_DATA_SETS = {
    "ytf": (ytf.read_ytf, "aligned_images_DB, frame_images_DB or descriptors_DB"),
    "cox-s2v": (cox.read_cox_s2v, "COX-S2V-Still and COX-S2V-Video"),
    "cox-face-db": (cox.read_cox_face_db, "still and video/cam1, as under data1/face_48_60"),
    "ytc": (footage.read_ytc, "clips named like 0188_03_021_al_pacino.avi"),
    "honda": (footage.read_honda, "Training/videos/<name>/<name>.avi"),
    "mobo": (footage.read_mobo, "moboJpg/<subject>/slowWalk/<camera>"),
}
_OF_FILES = {
    "manifest": r".*\.(csv|tsv|txt)",
    "npz": r".*\.np[yz]",
    "mat": r".*\.mat",
    "ytf": r".*\.(tar(\.(gz|bz2|xz))?|tgz)",
}
LAYOUTS = sorted({"tree", "mat-features", *_DATA_SETS, *_OF_FILES, *ytf.FOLDERS})


def _read_file(path: Path, request: Request) -> Found:
    kinds = (kind for kind, form in _OF_FILES.items() if re.fullmatch(form, path.name, re.I))
    kind = next(kinds, request.layout)
    fitting = {"mat": ("mat-features", "honda", "mobo", "ytc"), "ytf": ytf.FOLDERS}
    if kind not in _OF_FILES:
        raise InputError(
            f"{path} does not say whom it shows. Give a folder with a folder for each subject, a "
            "CSV manifest, a .npz, .npy or .mat file, or YTF's tar archive."
        )
    if request.layout not in (None, kind, *fitting.get(kind, ())):
        raise InputError(f"--layout {request.layout} does not fit the file {path}.")
    if kind == "manifest":
        return read_manifest(path, request.labels)
    return (ytf.read_ytf_archive if kind == "ytf" else read_array_file)(path, request)


def _read_folder(root: Listing, request: Request) -> Found:
    if request.layout == "tree":
        return read_tree(root)
    named = "ytf" if request.layout in ytf.FOLDERS else request.layout
    if named and named not in _DATA_SETS:
        raise InputError(f"--layout {named} reads a file, but {root.path} is a folder.")
    # Unpacking an archive often wraps the data set in one more folder.
    wrapped = [listing(root.folders[0])] if len(root.folders) == 1 and not root.media else []
    for folder in (root, *wrapped):
        for name, (read, _) in _DATA_SETS.items():
            if named in (None, name) and (found := read(folder, request)):
                return found
    if named:
        entries = [folder.name for folder in root.folders] + root.media + root.others
        raise InputError(
            f"{root.path} is not laid out as {request.layout}. Expected "
            f"{ytf.FOLDERS.get(request.layout or '') or _DATA_SETS[named][1]}; found {entries[:5]}."
        )
    if MANIFEST in root.others or root.is_flat:
        return read_flat_folder(root, request.labels)
    return read_tree(root)


def read_source(source: Any, request: Request, stored: Sets | None = None) -> Found:
    """The clips of a folder, a file or a list of arrays, named as the `stored` sets are."""
    if request.layout not in (None, *LAYOUTS):
        raise unknown("layout", request.layout, LAYOUTS)
    if request.axes is not None:
        check_axes(request.axes)
    request = replace(request, labels=read_labels(request.labels))
    if isinstance(source, str | os.PathLike):
        found = _read_path(source, request)
    else:
        found = read_arrays(source, request)
    of_arrays = found.layout in ("npz", "arrays", "mat")
    if request.labels is not None and not (of_arrays or found.layout == "manifest"):
        raise InputError(f"--labels is for .mat, .npy and .npz files; {source} names its subjects.")
    if request.variables and found.layout not in ("npz", "mat"):
        raise InputError("--variables is for .mat and .npz files.")
    if request.crop == "detect" and of_arrays:
        raise InputError("--detect reads image and video files. Arrays must be faces already.")

    old = (stored.subjects, stored.names, stored.scenarios) if stored else np.empty((3, 0))
    subjects, names, scenarios = (Roll(column.tolist()) for column in old)

    def settled(clip: Clip) -> Clip:
        if not ((subject := subjects.admit(clip.subject, clip.source)) or of_arrays):
            raise InputError(f"{clip.source}: the subject's name is blank.")
        name, content = names.admit(set_name_of(clip.name), clip.source), clip.content
        if isinstance(content, ArrayFiles):
            content = replace(content, axes=request.axes)
        return Clip(
            name, subject, clip.source, content, scenarios.admit(clip.scenario, clip.source)
        )

    clips = map(settled, found.clips)
    return replace(found, clips=list(clips) if isinstance(found.clips, list) else clips)


def _read_path(source: Location, request: Request) -> Found:
    if "://" in os.fspath(source):
        raise InputError(f"The source must be on a disk, not at {without_secrets(source)}.")
    path = Path(os.path.abspath(expanded(source)))  # noqa: PTH100  (keeps links' names)
    if not path.exists():
        raise InputError(f"{source} does not exist.")
    if (path / "zarr.json").exists():
        raise InputError(f"{source} is a Zarr folder already. The order is SOURCE, then STORE.")
    return _read_folder(listing(path), request) if path.is_dir() else _read_file(path, request)
