"""`sfdl identify`"""

from typing import Annotated

from typer import Argument, Option

from sfdl_dask.cli import options
from sfdl_dask.cli.ingest import Cropped, Detect, Detector
from sfdl_dask.cli.output import print_json, print_table
from sfdl_dask.cli.running import running
from sfdl_dask.errors import InputError


def identify(
    model: Annotated[str, Argument(metavar="MODEL", help="A model's path or URL.")],
    probes: Annotated[
        list[str], Argument(metavar="PROBE...", help="Videos, folders, photos or stores.")
    ],
    gallery: Annotated[
        str | None,
        Option(metavar="STILLS", help="Choose among these people instead of the trained ones."),
    ] = None,
    detect: Detect = False,
    cropped: Cropped = False,
    detector: Detector = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
) -> None:
    """Name the nearest subject of each probe."""
    from functools import partial

    from sfdl_dask.data.probes import read_probes
    from sfdl_dask.methods.persistence import load_model

    trained = load_model(model)
    if gallery is None and not hasattr(trained, "decision_function"):
        raise InputError(f"The method {trained.name} matches against stills. Give --gallery.")
    if gallery is not None and not hasattr(trained, "match"):
        raise InputError(f"The method {trained.name} knows its own subjects only. Drop --gallery.")
    read = partial(
        read_probes, recipe=trained.recipe_, detect=detect, cropped=cropped, detector=detector
    )
    with running(workers, scheduler, cluster):
        sets = read(probes)
        if gallery is None:
            subjects, scores = trained.classes_, trained.decision_function(sets)
        else:
            stills = read(gallery, gallery=True)
            if "still" in stills.scenarios:
                stills = stills.take(stills.scenarios == "still")
            subjects, scores = stills.subjects, trained.match(stills, sets)
    rows = [
        {"probe": name, "subject": subjects[row.argmax()], "score": float(row.max())}
        for name, row in zip(sets.names, scores, strict=True)
    ]
    if as_json:
        print_json(rows)
    else:
        lines = [(row["probe"], row["subject"], f"{row['score']:.4f}") for row in rows]
        print_table(("probe", "nearest subject", "score"), lines)
