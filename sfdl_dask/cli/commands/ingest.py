"""`sfdl ingest`, and the options that say how raw files are prepared."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sfdl_dask.cli import options
from sfdl_dask.cli.output import note, print_json, printable
from sfdl_dask.cli.running import running
from sfdl_dask.errors import InputError

Detect = Annotated[bool, Option("--detect", help="Find and follow a face in video and photos.")]
Cropped = Annotated[bool, Option("--cropped", help="The images and video are faces already.")]
Detector = Annotated[
    Path | None,
    Option("--detector", metavar="FILE.onnx", help="Detect with this YuNet model."),
]
Network = Annotated[
    str | None,
    Option(
        "--network",
        metavar="sface|FILE.onnx|none",
        help="The face network to align faces for. Default with --detect: sface, if it can be had.",
    ),
]

_EXAMPLES = 10


def _parse_size(text: str) -> tuple[int, int]:
    if not (sides := re.fullmatch(r"(\d+)(?: ?[x×,] ?(\d+))?", text.strip().lower())):
        raise InputError(f"--size takes HEIGHTxWIDTH, such as 64x64; got {text!r}.")
    return int(sides[1]), int(sides[2] or sides[1])


def _note_some(title: str, entries: list[str], total: int) -> None:
    if total:
        more = [f"and {total - _EXAMPLES} more"] if total > _EXAMPLES else []
        note("\n  ".join([f"{title}:", *map(printable, entries[:_EXAMPLES]), *more]))


def _note_what_is_left_out(record: dict[str, Any]) -> None:
    last, skipped = record["ingests"][-1], record["skipped"]
    faceless = last["frames_without_face"]
    _note_some(
        f"Left out {sum(faceless.values())} frames in which the face was not found",
        [f"{name}: {frames}" for name, frames in faceless.items()],
        len(faceless),
    )
    _note_some(
        "These sets also showed other people, who are left out (`sfdl scan` follows everyone)",
        [f"{name}: {people} more" for name, people in last["other_people"].items()],
        len(last["other_people"]),
    )
    _note_some("Skipped", [f"{e['path']}: {e['reason']}" for e in skipped], len(skipped))
    _note_some("Not part of any set", last["first_ignored"], last["ignored"])
    _note_some("Departures", record["departures"], len(record["departures"]))
    if last["already_stored"]:
        note(f"{last['already_stored']} sets were in the store already, and are not added again.")


def ingest(
    source: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="A folder, a CSV manifest, a .npz, .npy or .mat file, or YTF's archive.",
        ),
    ],
    store: Annotated[
        str, Argument(metavar="STORE", help="Where the store goes: a path or an fsspec URL.")
    ],
    detect: Detect = False,
    cropped: Cropped = False,
    detector: Detector = None,
    network: Network = None,
    size: Annotated[
        str | None, Option(metavar="HxW", help="Stored frame size. Default: chosen by the source.")
    ] = None,
    rate: Annotated[
        float | None,
        Option(metavar="FPS", help="Frames taken from a second of video; 0 for all. Default: 10."),
    ] = None,
    max_frames: Annotated[
        int | None, Option(metavar="N", help="Most frames a set. Default: 400 for a video.")
    ] = None,
    sets_of: Annotated[
        int | None, Option(metavar="N", help="Cut each person's pictures into sets of N, in order.")
    ] = None,
    layout: Annotated[
        str | None, Option(metavar="NAME", help="The source's kind. Default: recognise it.")
    ] = None,
    labels: Annotated[
        str | None,
        Option(
            metavar="FILE|NAME",
            help="Subjects: a file that lists them, or the variable or column that holds them.",
        ),
    ] = None,
    variables: Annotated[
        list[str] | None,
        Option(metavar="NAME[,NAME]", help="An array file's sets, or its training and test sets."),
    ] = None,
    axes: Annotated[
        str | None,
        Option(metavar="LETTERS", help="What an array's axes mean, such as nhw, nchw or ntd."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Leave out files or folders, such as '*_Ambient.pgm'."),
    ] = None,
    pairs: Annotated[Path | None, Option(metavar="FILE", help="A pair list to store.")] = None,
    append: Annotated[bool, Option("--append", help="Add the sets to an existing store.")] = False,
    overwrite: options.Overwrite = False,
    skip_bad: Annotated[
        bool, Option("--skip-bad", help="Skip unreadable files, and list them in the store.")
    ] = False,
    cluster: options.Cluster = options.THREADS,
    time_limit: options.TimeLimit = None,
    as_json: options.Json = False,
) -> None:
    """Read images, video or features into a store."""
    from sfdl_dask.data.ingest.clips import Request
    from sfdl_dask.data.ingest.run import fill_store
    from sfdl_dask.data.ingest.settling import crop_choice
    from sfdl_dask.data.store.inspection import describe_store
    from sfdl_dask.runtime.storage import without_secrets

    choices = crop_choice(detect, cropped, detector, network)
    choices |= {"size": _parse_size(size) if size else None, "rate": rate, "max_frames": max_frames}
    request = Request(
        layout, labels=labels, variables=variables or [], axes=axes, exclude=exclude or [],
        sets_of=sets_of, pairs=pairs, skip_bad=skip_bad,
    )  # fmt: skip
    with running(cluster, time_limit):
        written = fill_store(source, store, choices, request, append=append, overwrite=overwrite)
    _note_what_is_left_out(written.record)
    facts = describe_store(written)
    if as_json:
        print_json(facts)
    else:
        print(
            f"{printable(without_secrets(store))}: {facts['sets']:,} sets of {facts['subjects']:,} "
            f"subjects, {facts['frames']:,} frames of {' and '.join(facts['frames_by_shape'])}"
        )
