"""Options that several commands share."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from sfdl_dask.errors import InputError

_TRAINING = "sfdl_dask.methods.sfdl.paper.solver", "zarr"
_TESTING = "sfdl_dask.methods.sfdl.estimator", "sfdl_dask.evaluation.sweeps.attempts", "zarr"
_WORKER_MODULES = {
    "ingest": ("sfdl_dask.data.ingest.writer", "zarr"),
    "train": _TRAINING,
    **dict.fromkeys(("demo", "evaluate", "sweep"), _TESTING),
}


def warm_workers(context: Context, workers: int | None) -> int | None:
    """Let the workers import on another core while this process does."""
    if workers:
        from sfdl_dask.runtime.cluster.launch import warm_up

        warm_up(*_WORKER_MODULES.get(context.info_name or "", ()))
    return workers


MethodName = Annotated[str, Option("--method", metavar="NAME", help="sfdl, sda or a baseline.")]
Preset = Annotated[
    str | None, Option("--preset", metavar="paper", help="Use the published configuration.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set a parameter. Repeatable.")
]
Seed = Annotated[int, Option("--seed", min=0, metavar="N", help="Seed of every random choice.")]
Fold = Annotated[int | None, Option("--fold", min=0, metavar="N", help="One fold, counted from 0.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing store or model.")]
Workers = Annotated[
    int | None,
    Option(
        "--workers",
        min=1,
        metavar="N",
        callback=warm_workers,
        help="Start N local workers. Default: use threads.",
    ),
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Use a running Dask scheduler.")
]
Cluster = Annotated[
    Path | None, Option("--cluster", metavar="FILE.toml", help="Use the cluster in this file.")
]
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
