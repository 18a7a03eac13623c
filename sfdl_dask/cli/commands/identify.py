"""`sfdl identify`"""

from functools import partial
from typing import Annotated

from typer import Argument, Option

from sfdl_dask.cli import options
from sfdl_dask.cli.commands.ingest import Cropped, Detect, Detector
from sfdl_dask.cli.output import note, print_json, print_table
from sfdl_dask.cli.running import running
from sfdl_dask.errors import InputError

_DECISIONS = {True: "match", False: "unknown", None: "nearest only"}


def identify(
    model: Annotated[str, Argument(metavar="MODEL", help="A model's path or URL.")],
    probes: Annotated[
        list[str], Argument(metavar="PROBE...", help="Videos, folders, photos or stores.")
    ],
    gallery: Annotated[
        str | None,
        Option(metavar="STILLS", help="Choose among these people instead of the trained ones."),
    ] = None,
    top: Annotated[int, Option(min=1, metavar="K", help="Show the K nearest subjects.")] = 1,
    detect: Detect = False,
    cropped: Cropped = False,
    detector: Detector = None,
    cluster: options.Cluster = options.THREADS,
    as_json: options.Json = False,
) -> None:
    """Name the nearest subject of each probe, and say whether it is a match."""
    import numpy as np

    from sfdl_dask.data.ingest.probes import read_probes
    from sfdl_dask.data.sets import STILL
    from sfdl_dask.decisions import identify as open_set
    from sfdl_dask.methods.registry import load_model

    trained = load_model(model)
    if gallery is None and not hasattr(trained, "decision_function"):
        raise InputError(f"The method {trained.name} matches against stills. Give --gallery.")
    if gallery is not None and not hasattr(trained, "match"):
        raise InputError(f"The method {trained.name} knows its own subjects only. Drop --gallery.")
    read = partial(
        read_probes, recipe=trained.recipe_, detect=detect, cropped=cropped, detector=detector
    )
    with running(cluster):
        stills = None if gallery is None else read(gallery, gallery=True)
        if stills is not None:  # people who have a still are known by their stills alone
            still = stills.scenarios == STILL
            stills = stills.take(still | ~np.isin(stills.subjects, stills.subjects[still]))
        found = open_set.identify(trained, read(probes), gallery=stills, top=top)
    if as_json:
        print_json([
            {
                "probe": one.probe, **one.candidates[0]._asdict(), "accepted": one.accepted,
                "threshold": one.threshold, "reason": one.reason,
                "candidates": [c._asdict() for c in one.candidates],
            }
            for one in found
        ])  # fmt: skip
        return
    lines = [
        (one.probe, subject, f"{score:.4f}", f"rank {i + 1}" if i else _DECISIONS[one.accepted])
        for one in found
        for i, (subject, score) in enumerate(one.candidates)
    ]
    print_table(("probe", "nearest subject", "score", "decision"), lines)
    for reason in dict.fromkeys(one.reason for one in found if one.reason):
        note(reason)
