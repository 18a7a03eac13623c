"""`sfdl verify`"""

from typing import Annotated

from typer import Argument

from sfdl_dask.cli import options
from sfdl_dask.cli.commands.ingest import Cropped, Detect, Detector
from sfdl_dask.cli.output import note, print_json, print_table
from sfdl_dask.cli.running import running
from sfdl_dask.errors import InputError

_DECISIONS = {True: "same", False: "different", None: "no decision"}
_SET = "A video, a photo, a folder of frames or an array."


def verify(
    model: Annotated[str, Argument(metavar="MODEL", help="A model's path or URL.")],
    first: Annotated[str, Argument(metavar="A", help=_SET)],
    second: Annotated[str, Argument(metavar="B", help=_SET)],
    detect: Detect = False,
    cropped: Cropped = False,
    detector: Detector = None,
    cluster: options.Cluster = options.THREADS,
    as_json: options.Json = False,
) -> None:
    """Score whether A and B show one person, and decide if the model has a threshold."""
    import numpy as np

    from sfdl_dask.data.ingest.probes import read_probes
    from sfdl_dask.data.sets import join
    from sfdl_dask.decisions import verify as verification
    from sfdl_dask.methods.scorer import load_scorer
    from sfdl_dask.runtime.storage import without_secrets

    trained, sides = load_scorer(model, "pairs"), []
    with running(cluster):
        for path in (first, second):
            side = read_probes(
                path, trained.recipe_, detect=detect, cropped=cropped, detector=detector
            )
            if len(side) != 1:
                raise InputError(f"{path} holds {len(side)} sets. Name one on each side.")
            sides.append(side)
        found = verification.verify(trained, join(sides), np.array([[0, 1]]))

    (score,), (threshold,), (reason,) = found.scores, found.thresholds, found.reasons
    same = None if threshold is None else bool(score > threshold)
    if as_json:
        known = trained.calibration_.verification
        print_json({
            "first": without_secrets(first), "second": without_secrets(second), "score": score,
            "same": same, "threshold": threshold, "far": known and known.far, "reason": reason,
        })  # fmt: skip
    elif found.accepted is None:
        print_table(["score"], [[f"{score:.4f}"]])
    else:
        limit = "" if threshold is None else f"{threshold:.4f}"
        print_table(("score", "threshold", "decision"), [(f"{score:.4f}", limit, _DECISIONS[same])])
    if reason:
        note(reason)
