"""The package as a stranger gets it: built, installed elsewhere, with its declared dependencies.

    pytest -m slow tests/test_installation.py

It needs uv and a package index. A Python that uv does not find on PATH is skipped.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from media import faces, save, scene, write_video

ROOT = Path(__file__).parents[1]
ORDINARY = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")]


def uv(*args):
    subprocess.run(["uv", "--quiet", "--no-python-downloads", *args], check=True)


def set_folder_modes(root, mode):
    for folder, _, _ in os.walk(root):
        Path(folder).chmod(mode)


@pytest.fixture
def place():
    """A folder that another user can enter, unlike pytest's own."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


def write_sources(home):
    for person, frames in enumerate(faces()):
        for i, face in enumerate(frames[:8]):
            save(home / f"crops/p{person}/{i // 4}/{i}.png", face)
        scenes = [scene((face, 90, 10, 96)) for face in frames]
        write_video(home / f"videos/p{person}/take.mp4", scenes[:8])
    write_video(home / "unknown.mp4", scenes[8:])
    save(home / "unknown.png", frames[-1])


@pytest.mark.parametrize("route", ["wheel", "git"])
@pytest.mark.parametrize("python", ["3.11", "3.13"])
def test_an_ordinary_user_works_with_a_read_only_install(python, route, place):
    if subprocess.run(["uv", "python", "find", "--no-project", python]).returncode:
        pytest.skip(f"needs Python {python}")
    env, home = place / "env", place / "home"
    source = f"git+{ROOT.as_uri()}"
    if route == "wheel":
        uv("build", "--wheel", "--out-dir", place, ROOT)
        source = next(place.glob("*.whl")).as_uri()
    uv("venv", "--no-project", "--python", python, env)

    try:
        subprocess.run([env / "bin/python", "--version"], **ORDINARY)
    except PermissionError:
        pytest.skip(f"needs a Python {python} that other users may run")

    def install(extras):
        set_folder_modes(env, 0o755)
        uv("pip", "install", "--compile-bytecode", "-p", env, f"sfdl_dask{extras} @ {source}")
        set_folder_modes(env, 0o555)

    def sfdl(*args, status=0):
        ran = subprocess.run(
            [env / "bin/sfdl", *args], cwd=home, env={"HOME": str(home), "PATH": os.defpath},
            capture_output=True, text=True, **ORDINARY,
        )  # fmt: skip
        assert ran.returncode == status, ran.stderr
        assert "Traceback" not in ran.stderr and "Warning" not in ran.stderr, ran.stderr
        return ran

    def identify(model, probe):
        compiled = sorted(home.rglob("*.nbc"))
        (found,) = json.loads(sfdl("identify", model, probe, "--json").stdout)
        assert compiled
        compiled_late.extend(path.name for path in home.rglob("*.nbc") if path not in compiled)
        return found["subject"]

    compiled_late = []
    write_sources(home)
    home.chmod(0o777)
    install("")
    sfdl("ingest", "crops", "crops.zarr")
    sfdl("train", "crops.zarr", "first.zarr")
    assert identify("first.zarr", "unknown.png") == "p3"
    assert json.loads(sfdl("demo", "--json").stdout)["mean"] > 0.9
    assert "[video]" in sfdl("ingest", "videos", "faces.zarr", "--detect", status=2).stderr

    install("[video]")
    sfdl("ingest", "videos", "faces.zarr", "--detect")
    sfdl("train", "faces.zarr", "second.zarr")
    assert identify("second.zarr", "unknown.mp4") == "p3"
    assert compiled_late == []


# A sample of the tests, which between them reach every dependency.
ON_THE_LOWEST = [
    "data/ingest/test_arrays_and_matlab.py", "data/ingest/test_image_trees.py",
    "data/ingest/test_video.py", "data/store/test_store.py",
    "deploy/test_cluster_file.py", "evaluation/test_evaluate.py", "report/test_report_page.py",
    "runtime/test_tasks.py", "test_released_formats.py", "test_workarounds.py",
]  # fmt: skip


@pytest.mark.timeout(1800)
def test_the_lowest_versions_that_are_allowed_work(tmp_path):
    python, lowest = tmp_path / "env/bin/python", tmp_path / "lowest.txt"
    extras = [
        f"--extra={name}" for name in ("video", "matlab", "report", "s3", "slurm", "dashboard")
    ]
    uv("venv", "--no-project", "--python", "3.11", tmp_path / "env")
    uv(
        "pip", "compile", "-p", python, "--resolution=lowest-direct", "--only-binary=:all:",
        *extras, "-o", lowest, ROOT / "pyproject.toml",
    )  # fmt: skip
    uv("pip", "install", "-p", python, "-r", lowest, f"sfdl_dask[test] @ {ROOT.as_uri()}")
    command = [python, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'tests'}", *ON_THE_LOWEST]
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    ran = subprocess.run(command, cwd=ROOT / "tests", env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-8000:] + ran.stderr
