"""MATLAB files, v5 and v7.3 alike, as arrays with MATLAB's own shapes."""

import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from sfdl_dask.data.ingest.clips import Unreadable
from sfdl_dask.errors import InputError, require


def load_mat(path: Path, file: IO[bytes] | None = None) -> dict[str, np.ndarray]:
    """Variables by name. A cell array is an object array; a struct's field is `struct.field`."""
    from scipy.io import matlab

    source = file or str(path)
    try:
        if matlab.matfile_version(source)[0] == 2:
            with require("h5py", "matlab").File(source, "r") as hdf:
                return _variables_of_group(hdf, "")
        loaded = matlab.loadmat(source)
    except InputError:
        raise
    except (matlab.MatReadError, OSError, ValueError, TypeError, IndexError, zlib.error) as error:
        raise Unreadable(str(path), f"it is damaged or no MATLAB file ({error})") from error
    return _flattened({name: v for name, v in loaded.items() if not name.startswith("__")})


def _flattened(variables: dict[str, Any]) -> dict[str, np.ndarray]:
    flat: dict[str, np.ndarray] = {}
    for name, value in variables.items():
        if fields := value.dtype.names:  # a struct array becomes a cell array for each field
            members = {f: value[f].item() if value.size == 1 else value[f] for f in fields}
            flat |= _flattened({f"{name}.{f}": np.asarray(v) for f, v in members.items()})
        else:
            flat[name] = np.asarray(value)
    return flat


def _variables_of_group(group: Any, prefix: str) -> dict[str, np.ndarray]:
    variables = {}
    for name, node in group.items():
        if name.startswith("#"):
            continue
        if hasattr(node, "dtype"):
            variables[prefix + name] = _value(node)
        else:
            variables |= _variables_of_group(node, f"{prefix}{name}.")
    return variables


def _value(node: Any) -> np.ndarray:
    if not hasattr(node, "dtype") or node.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    array = np.asarray(node[()]).T  # HDF5 lists MATLAB's dimensions in reverse
    if array.dtype.kind == "O":
        cells = np.empty(array.shape, object)
        for position, reference in np.ndenumerate(array):
            cells[position] = _value(node.file[reference])
        return cells
    if node.attrs.get("MATLAB_class") == b"char":
        return np.array(["".join(map(chr, row)) for row in np.atleast_2d(array)])
    return array
