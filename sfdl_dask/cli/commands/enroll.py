"""`sfdl enroll`"""

from typing import Annotated, Any

from typer import Argument, Option

from sfdl_dask.cli import options
from sfdl_dask.cli.commands.ingest import Cropped, Detect, Detector, Network
from sfdl_dask.cli.output import note, print_json, printable
from sfdl_dask.cli.running import running
from sfdl_dask.errors import InputError

_SOURCE = "A store, a tree of subject/set, or files that are named for their subjects."


def enroll(
    model: Annotated[str, Argument(metavar="MODEL", help="A model's path or URL.")],
    sources: Annotated[list[str] | None, Argument(metavar="SOURCE", help=_SOURCE)] = None,
    new: Annotated[
        bool, Option("--new", help="Make MODEL from the sources, by a network and no training.")
    ] = False,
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
    network: Network = None,
    cluster: options.Cluster = options.THREADS,
    as_json: options.Json = False,
) -> None:
    """Add people to a model, or remove them, without training. Or make a model with --new."""
    from sfdl_dask.data.ingest.probes import read_probes
    from sfdl_dask.data.ingest.settling import DEFAULT_NETWORK, crop_choice
    from sfdl_dask.decisions.calibration import calibrate_on_strangers
    from sfdl_dask.decisions.galleries import enroll_new, read_people, some_of
    from sfdl_dask.decisions.scores import stock_threshold
    from sfdl_dask.methods.persistence import changing, check_destination, describe_model
    from sfdl_dask.runtime.storage import without_secrets

    for wrong, message in (
        (new and not sources, "--new needs a SOURCE."),
        (new and (forget or out), "--new makes MODEL itself. Drop --forget and --out."),
        (network and not new, "--network goes with --new. A model keeps its own."),
        (not (sources or forget or strangers), "Name a SOURCE to enrol, or someone to --forget."),
        ((far is None) != (strangers is None), "--far and --strangers go together."),
        (subject is not None and not sources, "--subject needs a SOURCE."),
    ):
        if wrong:
            raise InputError(message)
    crop_choice(detect, cropped, detector)  # refuses --detect with --cropped
    target, overwrite = out or model, overwrite or not (out or new)
    cropping: dict[str, Any] = {"cropped": cropped, "detector": detector}
    with changing(target):
        trained = None if new else _enrolling(model)
        check_destination(target, overwrite=overwrite)
        before, people = set(trained.calibration_.saved() if trained else ()), []
        with running(cluster):
            if trained is None:
                chosen = network or DEFAULT_NETWORK
                trained = enroll_new(sources or (), subject=subject, network=chosen, **cropping)
                people = trained.classes_.tolist()
            elif sources:
                sets = read_people(sources, trained.recipe_, subject, detect=detect, **cropping)
                people = sets.subjects.tolist()
            for name in dict.fromkeys(forget or ()):
                trained.forget(name)
            if sources and not new:
                trained.enroll(sets)
            if strangers is not None and far is not None:
                cropping |= {"detect": detect, "gallery": True}
                unknown = read_probes(strangers, trained.recipe_, **cropping)
                calibrate_on_strangers(trained, unknown, far=far)
        trained.save(target, overwrite=overwrite)

    if people:
        note(f"Enrolled {some_of(people)}.")
    dropped = before - set(trained.calibration_.saved())
    if "open_set" in dropped:
        note("The threshold for unknown people is dropped. Renew it with --far and --strangers.")
    if "verification" in dropped:
        note("The threshold of `sfdl verify` is dropped: its scores depend on the subjects.")
    if new and far is None and stock_threshold(trained) is None:
        note("No threshold is published for these features. Set one with --far and --strangers.")
    if as_json:
        print_json(describe_model(target))
    else:
        count = len(trained.classes_)
        print(f"{printable(without_secrets(target))}: {count:,} subject{'s' * (count > 1)}")


def _enrolling(location: str) -> Any:
    from sfdl_dask.methods.interfaces import Enrols, Matches, supports
    from sfdl_dask.methods.persistence import is_model
    from sfdl_dask.methods.registry import load_model

    try:
        model = load_model(location)
    except InputError as error:
        raise (
            error if is_model(location) else InputError(f"{error} Or make one with --new.")
        ) from None
    if not supports(model, Enrols):
        remedy = " Give `sfdl identify` a --gallery." if supports(model, Matches) else ""
        raise InputError(f"The method {model.name} cannot enrol people.{remedy}")
    return model
