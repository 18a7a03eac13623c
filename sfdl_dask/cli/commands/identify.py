"""`sfdl identify`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sfdl_dask.cli import options
from sfdl_dask.cli.commands.ingest import Cropped, Detect, Detector
from sfdl_dask.cli.output import note, print_json, print_table
from sfdl_dask.cli.running import running
from sfdl_dask.errors import InputError

if TYPE_CHECKING:
    from sfdl_dask.data.ingest.probes import Probe
    from sfdl_dask.decisions.identify import Identity

DECISIONS = {True: "match", False: "unknown", None: "nearest only"}
Gallery = Annotated[
    str | None,
    Option(metavar="STILLS", help="Choose among these people instead of the trained ones."),
]


def identify(
    model: Annotated[str, Argument(metavar="MODEL", help="A model's path or URL.")],
    probes: Annotated[
        list[str], Argument(metavar="PROBE", help="Videos, folders, photos or stores.")
    ],
    gallery: Gallery = None,
    top: Annotated[int, Option(min=1, metavar="K", help="Show the K nearest subjects.")] = 1,
    sheet: Annotated[
        Path | None,
        Option(metavar="FILE.png", help="Draw each person's frames, with their name."),
    ] = None,
    detect: Detect = False,
    cropped: Cropped = False,
    detector: Detector = None,
    cluster: options.Cluster = options.THREADS,
    as_json: options.Json = False,
) -> None:
    """Name the nearest subject of each probe, and say whether it is a match."""
    from sfdl_dask.data.ingest.probes import read_footage
    from sfdl_dask.data.sheets import check_sheet, draw_sheet
    from sfdl_dask.decisions.galleries import read_gallery
    from sfdl_dask.decisions.identify import Identifying
    from sfdl_dask.methods.scorer import load_scorer

    trained = load_scorer(model, "own people" if gallery is None else "gallery")
    if sheet:
        check_sheet(sheet)
    cropping: dict[str, Any] = {"detect": detect, "cropped": cropped, "detector": detector}
    with running(cluster):
        stills = read_gallery(trained, gallery, **cropping)
        footage = read_footage(probes, trained.recipe_, **cropping)
        found = Identifying(trained, stills)(footage, top)
    if as_json:
        print_json([{"probe": one.probe, **_record(one)} for one in found])
    else:
        header = ("probe", "nearest subject", "score", "decision", "frames used")
        print_table(header, [line for one in found for line in _lines(one)])
    _note_reasons(found)
    if not any(one.candidates for one in found):
        where = found[0].probe if len(found) == 1 else "any probe"
        raise InputError(f"No face was found in {where}. If it is cropped already, give --cropped.")
    if sheet:
        draw_sheet(_pictures(found, footage), sheet, like=model)


def _record(one: "Identity") -> dict[str, Any]:
    names = ("subject", "score", "accepted", "threshold", "reason", "frames_used", "frames_read")
    return {name: getattr(one, name) for name in names} | {
        "candidates": [candidate._asdict() for candidate in one.candidates],
        "others": list(map(_record, one.others)),
    }


def _lines(one: "Identity", also: str = "") -> list[tuple[Any, ...]]:
    frames = f"best {one.frames_used}" if also else f"{one.frames_used} of {one.frames_read}"
    lines = [
        (
            also or one.probe,
            subject,
            f"{score:.4f}",
            *((f"rank {i + 1}", "") if i else (DECISIONS[one.accepted], frames)),
        )
        for i, (subject, score) in enumerate(one.candidates)
    ] or [(one.probe, "", "", "no face", frames)]
    return lines + [line for other in one.others for line in _lines(other, "  also seen")]


def _note_reasons(found: list["Identity"]) -> None:
    from sfdl_dask.decisions.galleries import some_of

    probes: dict[str, list[str]] = {}
    for one in found:
        for reason in filter(None, (person.reason for person in (one, *one.others))):
            probes.setdefault(reason, []).append(one.probe)
    for reason, names in probes.items():
        note(f"No decision for {some_of(names, 3)}. {reason}")


def _pictures(found: list["Identity"], footage: list["Probe"]) -> list[tuple[str, Any]]:
    from sfdl_dask.data.sets import join
    from sfdl_dask.data.sheets import SHEET_FRAMES
    from sfdl_dask.data.views import thinned

    rows = []
    for one, probe in zip(found, footage, strict=True):
        if probe.sets:
            frames = thinned(join([probe.sets, probe.others]), SHEET_FRAMES).read(colour=True)
            for person, own in zip((one, *one.others), frames, strict=True):
                decision = f"{DECISIONS[person.accepted]}, {person.score:.2f}"
                name = "unknown" if person.accepted is False else person.subject
                rows.append((f"{one.probe}\n{name}\n{decision}", own))
    return rows
