"""`sfdl enroll`"""

import re
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sfdl_dask.cli import options
from sfdl_dask.cli.commands.ingest import Cropped, Detect, Detector
from sfdl_dask.cli.output import note, print_json, printable
from sfdl_dask.cli.running import running
from sfdl_dask.errors import InputError

if TYPE_CHECKING:
    from sfdl_dask.data.sets import Sets

_SOURCE = "A store, a tree of subject/set, or files that are named for their subjects."


def enroll(
    model: Annotated[str, Argument(metavar="MODEL", help="An SFDL model's path or URL.")],
    sources: Annotated[list[str] | None, Argument(metavar="[SOURCE]...", help=_SOURCE)] = None,
    subject: Annotated[
        str | None, Option(metavar="NAME", help="Every set in the sources shows this person.")
    ] = None,
    forget: Annotated[
        list[str] | None, Option(metavar="NAME", help="First remove this person. Repeatable.")
    ] = None,
    far: Annotated[
        float | None, Option(metavar="RATE", help="Calibrate for this false accept rate.")
    ] = None,
    strangers: Annotated[
        str | None, Option(metavar="SOURCE", help="People whom the model does not know, for --far.")
    ] = None,
    out: Annotated[
        str | None, Option(metavar="MODEL", help="Write here, and leave MODEL as it is.")
    ] = None,
    overwrite: options.Overwrite = False,
    detect: Detect = False,
    cropped: Cropped = False,
    detector: Detector = None,
    cluster: options.Cluster = options.THREADS,
    as_json: options.Json = False,
) -> None:
    """Add people to a model, or remove them, without training it again."""
    from sfdl_dask.data.ingest.probes import read_probes
    from sfdl_dask.decisions.calibration import calibrate_on_strangers
    from sfdl_dask.methods.persistence import changing, check_destination, describe_model
    from sfdl_dask.methods.registry import load_model
    from sfdl_dask.runtime.storage import without_secrets

    if not (sources or forget or strangers):
        raise InputError("Name a SOURCE to enrol, or someone to --forget.")
    if (far is None) != (strangers is None):
        raise InputError("--far and --strangers go together.")
    if subject is not None and not sources:
        raise InputError("--subject needs a SOURCE.")
    target, overwrite = out or model, overwrite or not out
    with changing(target):
        trained = load_model(model)
        if not hasattr(trained, "enroll"):
            remedy = " Give `sfdl identify` a --gallery." if hasattr(trained, "match") else ""
            raise InputError(f"The method {trained.name} cannot enrol people.{remedy}")
        check_destination(target, overwrite=overwrite)
        before = set(trained.calibration_.saved())
        read = partial(
            read_probes, recipe=trained.recipe_, detect=detect, cropped=cropped, detector=detector
        )
        with running(cluster):
            for name in dict.fromkeys(forget or ()):
                trained.forget(name)
            if sources:
                sets = read(sources, gallery=subject is None)
                labels = _own_labels(sets) if subject is None else [subject] * len(sets)
                trained.enroll(sets, labels)
            if strangers is not None and far is not None:
                calibrate_on_strangers(trained, read(strangers, gallery=True), far=far)
        trained.save(target, overwrite=overwrite)

    if sources:
        note(f"Enrolled {len(sets):,} set(s) of {_named(labels)}.")
    dropped = before - set(trained.calibration_.saved())
    if "open_set" in dropped:
        note("The threshold for unknown people is dropped. Renew it with --far and --strangers.")
    if "verification" in dropped:
        note("The threshold of `sfdl verify` is dropped: its scores depend on the subjects.")
    if as_json:
        print_json(describe_model(target))
    else:
        print(f"{printable(without_secrets(target))}: {len(trained.classes_):,} subjects")


def _named(subjects: list[str], most: int = 5) -> str:
    names = list(dict.fromkeys(map(str, subjects)))
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def _own_labels(sets: "Sets") -> list[str]:
    """Loose files are named for their subjects, but numbered ones may be one person's frames."""
    labels = sets.subjects.tolist()
    loose = [own for own, name in zip(labels, sets.names, strict=True) if own == Path(name).stem]
    if len({re.sub(r"\d+", "0", own) for own in loose}) < len(set(loose)):
        raise InputError(
            f"Files such as {_named(loose, 3)} differ only by number, so they may show one person. "
            "Give --subject NAME, or put each person's files in a folder of their name."
        )
    return labels
