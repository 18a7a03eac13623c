"""Options that several commands share."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Context, Option

from sfdl_dask.errors import InputError

_TRAINING = "sfdl_dask.methods.sfdl.paper.solver", "zarr"
_TESTING = "sfdl_dask.methods.sfdl.estimator", "sfdl_dask.evaluation.sweeps.attempts", "zarr"
_WORKER_MODULES = {
    "ingest": ("sfdl_dask.data.ingest.writer", "zarr"),
    "scan": ("sfdl_dask.decisions.scanning.scan",),
    "train": _TRAINING,
    **dict.fromkeys(("demo", "evaluate", "sweep"), _TESTING),
}


def warm_workers(context: Context, workers: int | None) -> int | None:
    """Let the workers import on another core while this process does."""
    if workers:
        from sfdl_dask.runtime.cluster.launch import warm_up

        warm_up(*_WORKER_MODULES.get(context.info_name or "", ()))
    return workers


Preset = Annotated[
    str | None, Option("--preset", metavar="paper", help="Use the published configuration.")
]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="Seed of every random choice.")]
Fold = Annotated[int | None, Option("--fold", min=0, metavar="N", help="One fold, counted from 0.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing store or model.")]
Tls = Annotated[
    Path | None,
    Option("--tls", metavar="FOLDER", help="The cluster's certificates. Default: $SFDL_TLS."),
]
Interface = Annotated[
    str | None, Option("--interface", metavar="NAME", help="Listen on this network, such as ib0.")
]
Checkpoint = Annotated[
    str | None, Option("--checkpoint", metavar="DIR", help="Where running fits are saved.")
]
TimeLimit = Annotated[
    str | None,
    Option("--time-limit", metavar="TIME", help="Stop, resumably, after 90s, 30m, 2h or 1:30:00."),
]


class Cluster(NamedTuple):
    """Where a command's tasks run: the arguments of `connect`, and a file for their profile."""

    workers: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            callback=warm_workers,
            help="Start N local workers. Default: use threads.",
        ),
    ] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use a running Dask scheduler.")
    ] = None
    file: Annotated[
        Path | None, Option("--cluster", metavar="FILE.toml", help="Use the cluster in this file.")
    ] = None
    profile: Annotated[
        str | None, Option(metavar="FILE.html", help="Write Dask's performance report.")
    ] = None

    @property
    def is_local(self) -> bool:
        return bool(self.workers) and self == Cluster(self.workers)


class Method(NamedTuple):
    """The estimator that a command builds."""

    name: Annotated[
        str, Option("--method", metavar="NAME", help="sfdl, sda, a baseline, or module:Class.")
    ] = "sfdl"
    preset: Preset = None
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set a parameter. Repeatable.")
    ] = None

    @property
    def params(self) -> dict[str, Any]:
        return parse_settings(self.settings)


THREADS, DEFAULT_METHOD = Cluster(), Method()


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """Values are read as in a sweep file, but text needs no quotes."""
    params: dict[str, Any] = {}
    for setting in settings or ():
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE; got {setting!r}.")
        try:
            params[name] = tomllib.loads(f"value = {text}")["value"]
            json.dumps(params[name])  # TOML has dates, and parameters have none
        except (tomllib.TOMLDecodeError, TypeError):
            params[name] = {"true": True, "false": False, "none": None}.get(text.lower(), text)
    return params
