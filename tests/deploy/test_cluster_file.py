import os

import dask.config
import pytest
from deploy_support import ROOT

from sfdl_dask import InputError, connect
from sfdl_dask.runtime.cluster.file import SlurmJobs, read_cluster_file

NEEDED = {"cores": "4", "memory": '"8GB"', "walltime": '"02:00:00"'}


def read(folder, **lines):
    text = "\r\n".join(f"{key} = {value}" for key, value in (NEEDED | lines).items() if value)
    (folder / "cluster.toml").write_text(text, encoding="utf-8-sig")
    return read_cluster_file(folder / "cluster.toml")


def test_the_template_is_read_with_its_optional_lines_too(tmp_path):
    template = ROOT / "deploy" / "slurm.toml"
    assert read_cluster_file(template).jobs == 4
    lines = [line.removeprefix("# ") for line in template.read_text().splitlines() if " = " in line]
    (tmp_path / "all.toml").write_text("\n".join(lines))
    assert read_cluster_file(tmp_path / "all.toml") == SlurmJobs.model_construct(
        jobs=4, cores=16, memory=64 * 10**9, walltime=120, queue="compute",
        account="vision", interface="ib0", tls=tmp_path / "certs", folder=tmp_path / "sfdl-jobs",
        setup=("module load python",), directives=("--constraint=avx512",),
    )  # fmt: skip


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("walltime", "02:30:00", 150),
        ("walltime", '"1-12:00:00"', 2160),
        ("walltime", '"1.5 H"', 90),
        ("walltime", '"2h"', 120),
        ("memory", '"8 GiB"', 8 * 2**30),
        ("memory", '"1.5g"', 1_500_000_000),
        ("cores", '"16"', 16),
        ("account", "4711", "4711"),
        (
            "setup",
            '"""\nmodule purge\nmodule load python\n"""',
            ("module purge", "module load python"),
        ),
        ("tls", "true", None),
    ],
)
def test_values_as_people_type_them(tmp_path, key, typed, meant):
    assert getattr(read(tmp_path, **{key: typed}), key) == meant


@pytest.mark.parametrize(
    ("key", "typed", "message"),
    [
        ("wall_time", '"2h"', "Did you mean 'walltime'"),
        ("walltime", '"1:30"', "walltime takes"),
        ("walltime", "90", "walltime takes"),
        ("walltime", None, "walltime is missing"),
        ("memory", "16", "with its unit"),
        ("memory", '"500MB"', "shared by 4 worker"),
        ("cores", "0", "at least 1"),
        ("jobs", "true", "whole number"),
        ("queue", '"a\\nb"', "queue takes a name"),
        ("tls", "false", "cannot be turned off"),
        ("memory", "8GB", "not a TOML file"),
    ],
)
def test_mistakes_are_named(tmp_path, key, typed, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **{key: typed})


def test_our_file_wins_over_the_users_jobqueue_file(tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text(f"#!/bin/sh\ncat >'{tmp_path}/script'\nexit 1\n")
    (tmp_path / "sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    read(tmp_path, queue='"ours"', interface='"lo"')
    theirs = {
        "job-cpu": 1, "job-mem": "4GB", "queue": "theirs", "account": "lab", "interface": "ib9",
        "job-directives-skip": ["-t"], "log-directory": str(tmp_path / "logs"),
    }  # fmt: skip
    with (
        dask.config.set({f"jobqueue.slurm.{key}": value for key, value in theirs.items()}),
        pytest.raises(InputError, match="Slurm refuses"),
        connect(cluster=tmp_path / "cluster.toml"),
    ):
        pass
    lines = (tmp_path / "script").read_text().splitlines()
    assert [line.removeprefix("#SBATCH ") for line in lines if line.startswith("#SBATCH")] == [
        "-J sfdl-worker", "-p ours", "-A lab", "-n 1", "--cpus-per-task=4", "--mem=8G", "-t 120",
        f'--output="{tmp_path}/sfdl-jobs/%j.log"',
    ]  # fmt: skip
