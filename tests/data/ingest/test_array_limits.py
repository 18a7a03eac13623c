"""Small files that declare more than they may. Each is refused in a process with little memory."""

import io
import struct
import subprocess
import sys
import tarfile
import zipfile
import zlib

import h5py
import numpy as np
import pytest
from numpy.lib import format as npy

INGEST_EACH = """
import resource, sys, time
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from sfdl_dask import InputError, ingest
for path in sys.argv[1:]:
    start = time.process_time()
    try:
        ingest(path, path + ".zarr", labels=["a", "b"] if path.endswith(".npy") else None)
    except InputError as error:
        print(time.process_time() - start, error)
"""


def version_73(path, fill):
    with h5py.File(path, "w", userblock_size=512) as hdf:
        hdf["labels"] = [[1.0], [2.0]]
        fill(hdf)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def unwritten_sets(shape):
    def fill(hdf):
        sets = [hdf.create_dataset(f"#refs#/{i}", shape, "f8", chunks=True).ref for i in (0, 1)]
        hdf.create_dataset("sets", data=[sets], dtype=h5py.ref_dtype)

    return fill


def cell_in_itself(hdf):
    cell = hdf.create_dataset("sets", (1, 1), h5py.ref_dtype)
    cell[0, 0] = cell.ref


def struct_in_itself(hdf):
    group = hdf.create_group("data")
    group["again"] = group


def element(kind, data):
    return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)


def matrix(group, shape, body, name=b""):
    head = element(6, struct.pack("<II", group, 0)) + element(5, np.int32(shape).tobytes())
    return element(14, head + element(1, name) + body)


def version_5(path, variable, compressed=True):
    labels = matrix(9, (1, 2), element(2, b"\1\2"), b"labels")
    if compressed:
        packed = zlib.compress(variable, 1)
        variable = struct.pack("<II", 15, len(packed)) + packed
    path.write_bytes(b"MATLAB 5.0 MAT-file".ljust(124) + b"\0\1IM" + labels + variable)


def nested(group, fields=b""):
    value = matrix(9, (1, 1), element(2, b"\1"))
    for _ in range(2000):
        value = matrix(group, (1, 1), fields + value, b"sets")
    return value


def header(shape, dtype="|u1"):
    content = io.BytesIO()
    npy.write_array_header_1_0(content, {"descr": dtype, "fortran_order": False, "shape": shape})
    return content.getvalue()


def npz(path, declared, **arrays):
    np.savez(path, **arrays)
    with zipfile.ZipFile(path, "a") as archive:
        for name, content in declared.items():
            archive.writestr(f"{name}.npy", content)


def tar(path, kind=tarfile.REGTYPE, size=3 << 30, repeats=1):
    member = tarfile.TarInfo("aligned_images_DB/Ann/0/aligned_detect_0.1.jpg")
    member.type, member.size = kind, size
    path.write_bytes(member.tobuf() * repeats + bytes(2048))


LONG = matrix(9, (4, 400_000), element(2, bytes(1_600_000)))
FIELD = element(5, struct.pack("<i", 8)) + element(1, b"inner\0\0\0")
PACKED = {"set_size": [1, 1], "subject": ["a", "b"]}
CASES = {
    "long.mat": (lambda p: version_73(p, unwritten_sets((400_000, 400))), "limit is 100,000"),
    "wide.mat": (lambda p: version_73(p, unwritten_sets((2, 12_000, 12_000))), "120,000,000 pix"),
    "hollow.mat": (lambda p: version_73(p, unwritten_sets((90_000, 4000))), "its size can hold"),
    "cell.mat": (lambda p: version_73(p, cell_in_itself), "contains itself"),
    "struct.mat": (lambda p: version_73(p, struct_in_itself), "contains itself"),
    "link.mat": (
        lambda p: version_73(p, lambda hdf: hdf.update(x=h5py.ExternalLink("long.mat", "sets"))),
        "refers to other files",
    ),
    "long5.mat": (lambda p: version_5(p, matrix(1, (1, 2), LONG * 2, b"x")), "limit is 100,000"),
    "cells5.mat": (lambda p: version_5(p, matrix(1, (40_000, 40_000), b"", b"x")), "1,000,000"),
    "wide5.mat": (
        lambda p: version_5(p, matrix(9, (12_000, 12_000, 2), element(2, b"\0"), b"x")),
        "120,000,000 pixels",
    ),
    "deep5.mat": (lambda p: version_5(p, nested(1)), "nested past the limit"),
    "structs5.mat": (lambda p: version_5(p, nested(2, FIELD), False), "nested past the limit"),
    "wide.npz": (
        lambda p: npz(p, {"frames": header((2, 12_000, 12_000))}, **PACKED),
        "120,000,000 pixels",
    ),
    "stack.npz": (
        lambda p: npz(p, {"x": header((2, 12_000, 12_000))}, y=[1, 1]),
        "120,000,000 pixels",
    ),
    "names.npz": (
        lambda p: npz(p, {"subject": header((2,), "<U500000000")}, set_size=[2], frames=np.eye(2)),
        "its size can hold",
    ),
    "long.npy": (lambda p: p.write_bytes(header((2, 400_000, 64, 64))), "limit is 100,000"),
    "hollow.npy": (lambda p: p.write_bytes(header((2, 90_000, 200, 200))), "its size can hold"),
    "ytf.tar": (tar, "limit for one folder"),
    "name.tar": (lambda p: tar(p, tarfile.GNUTYPE_LONGNAME), "limit is 1,000,000"),
    "attributes.tar": (lambda p: tar(p, tarfile.XHDTYPE), "limit is 1,000,000"),
    "names.tar": (lambda p: tar(p, tarfile.GNUTYPE_LONGNAME, 0, 2000), "damaged"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (write, _) in CASES.items():
        write(folder / name)
    command = [sys.executable, "-c", INGEST_EACH, *(str(folder / name) for name in CASES)]
    ended = subprocess.run(command, capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr
    return dict(zip(CASES, ended.stdout.splitlines(), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_a_file_past_a_limit_is_refused_before_it_is_read(refusals, name):
    seconds, _, message = refusals[name].partition(" ")
    assert CASES[name][1] in message
    assert name in message
    assert float(seconds) < 15
